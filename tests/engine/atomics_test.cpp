// Every atomic operation on every type, against the compiler's own arithmetic, and vectors of them.
#include <gtest/gtest.h>

#include <complex>
#include <numeric>

#include "base/half.hpp"
#include "tests/engine/network.hpp"

namespace spindrift::test {
namespace {

template <typename T>
constexpr bool kIsInteger = requires(T value) {
    ~value;
};
template <typename T>
constexpr bool kIsOrdered = requires(T left, T right) {
    left < right;
};

// Nothing if the type lacks the operation.
template <typename T>
std::optional<T> expected(int operation, T target, T value, T compare) {
    const auto truth = [](bool holds) { return holds ? T(1) : T(0); };
    if constexpr (kIsInteger<T>) {
        if (operation == SPINDRIFT_AND) return static_cast<T>(target & value);
        if (operation == SPINDRIFT_OR) return static_cast<T>(target | value);
        if (operation == SPINDRIFT_XOR) return static_cast<T>(target ^ value);
        if (operation == SPINDRIFT_MASKED_SWAP) return static_cast<T>((target & compare) ^ value);
    }
    if constexpr (kIsOrdered<T>) {
        if (operation == SPINDRIFT_MIN) return std::min(target, value);
        if (operation == SPINDRIFT_MAX) return std::max(target, value);
        if (operation == SPINDRIFT_SWAP_IF_LESS_OR_EQUAL) return compare <= target ? value : target;
        if (operation == SPINDRIFT_SWAP_IF_LESS) return compare < target ? value : target;
        if (operation == SPINDRIFT_SWAP_IF_GREATER_OR_EQUAL) return compare >= target ? value : target;
        if (operation == SPINDRIFT_SWAP_IF_GREATER) return compare > target ? value : target;
    }
    switch (operation) {
        case SPINDRIFT_ADD: return static_cast<T>(target + value);
        case SPINDRIFT_SUBTRACT: return static_cast<T>(target - value);
        case SPINDRIFT_MULTIPLY: return static_cast<T>(target * value);
        case SPINDRIFT_LOGICAL_AND: return truth(target != T{} && value != T{});
        case SPINDRIFT_LOGICAL_OR: return truth(target != T{} || value != T{});
        case SPINDRIFT_LOGICAL_XOR: return truth((target != T{}) != (value != T{}));
        case SPINDRIFT_LOAD:
        case SPINDRIFT_INVALIDATE: return target;
        case SPINDRIFT_SWAP: return value;
        case SPINDRIFT_COMPARE_SWAP: return compare == target ? value : target;
        case SPINDRIFT_SWAP_IF_NOT_EQUAL: return compare != target ? value : target;
        default: return std::nullopt;
    }
}

struct AtomicTypes : testing::Test {
    template <typename T>
    static spindrift_op vector_of(spindrift_verb verb, int operation, spindrift_type type, std::vector<T>& operands,
                                  std::size_t count, std::uint64_t key) {
        return {.verb = static_cast<std::uint8_t>(verb),
                .atomic = static_cast<std::uint8_t>(operation),
                .type = static_cast<std::uint8_t>(type),
                .flags = SPINDRIFT_VECTOR,
                .buffer = operands.data(),
                .length = count * sizeof(T),
                .key = key};
    }
    template <typename T>
    std::uint64_t expose(std::vector<T>& memory) {
        return net[1]
            .engine
            .add_region(std::as_writable_bytes(std::span{memory}), SPINDRIFT_REMOTE_READ | SPINDRIFT_REMOTE_WRITE)
            .value();
    }

    // Every choice of target, operand and compare value among `values`, as one vector. `store` gives a value's form in
    // memory.
    template <typename T, typename Stored = T>
    void check(
        spindrift_type type, const std::vector<T>& values, Stored (*store)(T) = [](T value) { return value; }) {
        for (int operation = SPINDRIFT_ADD; operation <= SPINDRIFT_MASKED_SWAP; ++operation) {
            SCOPED_TRACE(testing::Message() << "type " << type << ", operation " << operation);
            const std::size_t count = values.size() * values.size() * values.size();
            std::vector<Stored> before, operands(2 * count), after;
            for (std::size_t index = 0; index < count; ++index) {
                const T target = values[index % values.size()];
                const T value = values[index / values.size() % values.size()];
                const T compare = values[index / values.size() / values.size()];
                before.push_back(store(target));
                operands[index] = store(value);
                operands[count + index] = store(compare);
                if (const std::optional<T> result = expected(operation, target, value, compare))
                    after.push_back(store(*result));
            }
            std::vector<Stored> memory = before;
            const std::uint64_t key = expose(memory);
            if (after.empty()) {
                EXPECT_EQ(engine::check(vector_of(SPINDRIFT_ATOMIC, operation, type, operands, count, key)),
                          SPINDRIFT_INVALID_ARGUMENT);
            } else {
                if constexpr (sizeof(Stored) <= 8) check_one_by_one(type, operation, memory, operands, after, key);
                for (const spindrift_verb verb : {SPINDRIFT_ATOMIC, SPINDRIFT_FETCH_ATOMIC}) {
                    std::ranges::copy(before, memory.begin());
                    EXPECT_EQ(net.perform(vector_of(verb, operation, type, operands, count, key)).status, SPINDRIFT_OK);
                    EXPECT_TRUE(memory == after);
                }
                EXPECT_TRUE(std::ranges::equal(std::span{operands}.first(count), before));
            }
            net[1].engine.revoke(key);
        }
    }

    template <typename Stored>
    void check_one_by_one(spindrift_type type, int operation, std::vector<Stored>& memory,
                          const std::vector<Stored>& operands, const std::vector<Stored>& after, std::uint64_t key) {
        const auto bits = [](Stored value) {
            std::uint64_t word = 0;
            std::memcpy(&word, &value, sizeof value);
            return word;
        };
        for (std::size_t index = 0; index < memory.size(); ++index) {
            const std::uint64_t old = bits(memory[index]);
            const spindrift_completion done = net.perform({.verb = SPINDRIFT_FETCH_ATOMIC,
                                                           .atomic = static_cast<std::uint8_t>(operation),
                                                           .type = static_cast<std::uint8_t>(type),
                                                           .key = key,
                                                           .offset = index * sizeof(Stored),
                                                           .value = bits(operands[index]),
                                                           .compare = bits(operands[memory.size() + index])});
            EXPECT_EQ(done.value, old);
        }
        EXPECT_TRUE(memory == after);
    }

    Network net;
};

TEST_F(AtomicTypes, Integers) {
    check<std::int8_t>(SPINDRIFT_INT8, {0, -128, 127});
    check<std::uint8_t>(SPINDRIFT_UINT8, {0, 200, 77});
    check<std::int16_t>(SPINDRIFT_INT16, {0, -300, 0x1234});
    check<std::uint16_t>(SPINDRIFT_UINT16, {0, 0x8001, 0x1234});
    check<std::int32_t>(SPINDRIFT_INT32, {0, -3, 0x1234});
    check<std::uint32_t>(SPINDRIFT_UINT32, {0, 0xffff'fff0, 0x1234});
    check<std::int64_t>(SPINDRIFT_INT64, {0, -3, 0x1234'5678});
    check<std::uint64_t>(SPINDRIFT_UINT64, {0, ~std::uint64_t{5}, 0x1234'5678'9abc});
    check<__int128_t>(SPINDRIFT_INT128, {0, -3, __int128_t{0x123} << 52});
    check<__uint128_t>(SPINDRIFT_UINT128, {0, ~__uint128_t{5}, __uint128_t{0x123} << 70});
}

TEST_F(AtomicTypes, FloatingPoint) {
    check<float>(SPINDRIFT_FLOAT, {0, -1.5F, 3e10F});
    check<double>(SPINDRIFT_DOUBLE, {0, -1.5, 1.0 / 3});
    check<long double>(SPINDRIFT_LONG_DOUBLE, {0, -1.5, 1.0L / 3});
    check<float, std::uint16_t>(SPINDRIFT_BFLOAT16, {0, -1.5F, 258}, to_bfloat16);
    check<float, std::uint16_t>(SPINDRIFT_FLOAT16, {0, -1.5F, 2050}, to_float16);
}

TEST_F(AtomicTypes, Complex) {
    check<std::complex<float>>(SPINDRIFT_FLOAT_COMPLEX, {{}, {0, 2}, {-1.5F, 3}});
    check<std::complex<double>>(SPINDRIFT_DOUBLE_COMPLEX, {{}, {0, 2}, {-1.5, 3}});
    check<std::complex<long double>>(SPINDRIFT_LONG_DOUBLE_COMPLEX, {{}, {0, 2}, {1.0L / 3, 4}});
}

TEST_F(AtomicTypes, ComponentsTravelBigEndianAndALongDoubleAsBinary128) {
    Buffer payload;
    net.filter = [&](Frame& frame) {
        if (frame.is_request()) payload.assign(frame.packet().payload.begin(), frame.packet().payload.end());
        return true;
    };
    std::vector<std::complex<float>> pair{{1, -2}};
    net.perform(vector_of(SPINDRIFT_ATOMIC, SPINDRIFT_ADD, SPINDRIFT_FLOAT_COMPLEX, pair, 1, 1));
    EXPECT_EQ(load_be<std::uint64_t>(payload.data()), 0x3f80'0000'c000'0000U);
    std::vector<long double> wide{-1.5};
    net.perform(vector_of(SPINDRIFT_ATOMIC, SPINDRIFT_ADD, SPINDRIFT_LONG_DOUBLE, wide, 1, 1));
    EXPECT_EQ(load_be<std::uint64_t>(payload.data()), 0xbfff'8000'0000'0000U);
    EXPECT_EQ(load_be<std::uint64_t>(&payload.at(8)), 0U);
}

TEST_F(AtomicTypes, LongVectorsApplyEachElementOnceUnderFaults) {
    net.faults = {.loss = 0.05, .duplicate = 0.05, .reorder = 0.1};
    std::vector<std::uint32_t> memory(20'000);
    const std::uint64_t key = expose(memory);
    std::uint32_t rounds = 0;
    for (const unsigned order : {0U, unsigned{SPINDRIFT_ORDERED}}) {
        for (const spindrift_verb verb : {SPINDRIFT_ATOMIC, SPINDRIFT_FETCH_ATOMIC}) {
            std::vector<std::uint32_t> operands(memory.size());
            std::iota(operands.begin(), operands.end(), 0);
            spindrift_op add = vector_of(verb, SPINDRIFT_ADD, SPINDRIFT_UINT32, operands, operands.size(), key);
            add.flags = static_cast<std::uint16_t>(add.flags | order);
            ASSERT_EQ(net.perform(add).status, SPINDRIFT_OK);
            ++rounds;
            for (std::uint32_t index = 0; index < memory.size(); ++index) {
                ASSERT_EQ(memory[index], rounds * index);
                ASSERT_EQ(operands[index], verb == SPINDRIFT_ATOMIC ? index : (rounds - 1) * index);
            }
        }
    }
    EXPECT_TRUE(net.drains());
}

TEST_F(AtomicTypes, AVectorThatOverrunsItsRegionChangesNothing) {
    std::vector<std::uint64_t> memory(2000);
    std::vector<std::uint64_t> ones(memory.size() + 1, 1);
    const std::uint64_t key = expose(memory);
    for (const unsigned order : {0U, unsigned{SPINDRIFT_ORDERED}}) {
        for (const spindrift_verb verb : {SPINDRIFT_ATOMIC, SPINDRIFT_FETCH_ATOMIC}) {
            spindrift_op add = vector_of(verb, SPINDRIFT_ADD, SPINDRIFT_UINT64, ones, ones.size(), key);
            add.flags = static_cast<std::uint16_t>(add.flags | order);
            EXPECT_EQ(net.perform(add).status, SPINDRIFT_BAD_RANGE);
        }
    }
    EXPECT_EQ(std::ranges::count(memory, 0U), 2000);
}

TEST_F(AtomicTypes, AnInjectedVectorIsCopiedAtItsPost) {
    std::vector<std::uint16_t> memory(128);
    std::vector<std::uint16_t> operands(128, 7);
    spindrift_op add = vector_of(SPINDRIFT_ATOMIC, SPINDRIFT_ADD, SPINDRIFT_UINT16, operands, 128, expose(memory));
    add.flags |= SPINDRIFT_INJECT;
    net.post(add);
    std::ranges::fill(operands, 9);
    EXPECT_EQ(net.await().status, SPINDRIFT_OK);
    EXPECT_EQ(std::ranges::count(memory, 7), 128);
}

TEST_F(AtomicTypes, ALoadNeedsOnlyTheRightToReadAndStoresNothing) {
    alignas(16) static constexpr std::array<std::uint64_t, 4> kReadOnly{1, 2, 3, 4};
    const MutableBytes memory{reinterpret_cast<std::byte*>(const_cast<std::uint64_t*>(kReadOnly.data())),
                              sizeof kReadOnly};
    const std::uint64_t key = net[1].engine.add_region(memory, SPINDRIFT_REMOTE_READ).value();
    for (const spindrift_type type : {SPINDRIFT_UINT8, SPINDRIFT_UINT64, SPINDRIFT_UINT128}) {
        std::vector<std::uint64_t> loaded(4);
        EXPECT_EQ(net.perform(vector_of(SPINDRIFT_FETCH_ATOMIC, SPINDRIFT_LOAD, type, loaded, 4, key)).status,
                  SPINDRIFT_OK);
        EXPECT_TRUE(std::ranges::equal(loaded, kReadOnly));
        EXPECT_EQ(net.perform(vector_of(SPINDRIFT_FETCH_ATOMIC, SPINDRIFT_OR, type, loaded, 4, key)).status,
                  SPINDRIFT_NO_RIGHT);
    }
}

TEST_F(AtomicTypes, AnOrderedVectorWhoseOffsetWrapsChangesNothing) {
    std::vector<std::uint64_t> memory(2);
    std::vector<std::uint64_t> operands(2, 1);
    spindrift_op add = vector_of(SPINDRIFT_FETCH_ATOMIC, SPINDRIFT_ADD, SPINDRIFT_UINT64, operands, 2, expose(memory));
    add.flags |= SPINDRIFT_ORDERED;
    add.offset = UINT64_MAX - 7;
    EXPECT_EQ(net.perform(add).status, SPINDRIFT_BAD_RANGE);
    EXPECT_EQ(std::ranges::count(memory, 0U), 2);
}

// Their old values do not fit a kept response, and there are more of them than the target has shared room for.
TEST_F(AtomicTypes, TheWidestElementsAreFetchedOnceUnderFaults) {
    using Widest = std::complex<long double>;
    net.faults = {.loss = 0.05, .duplicate = 0.05, .reorder = 0.1};
    std::vector<Widest> memory(6000);
    for (std::size_t index = 0; index < memory.size(); ++index) memory[index] = {1.0L / 3, 0.5L * index};
    const std::vector<Widest> before = memory;
    std::vector<Widest> operands(memory.size(), {0, 1});
    ASSERT_EQ(net.perform(vector_of(SPINDRIFT_FETCH_ATOMIC, SPINDRIFT_ADD, SPINDRIFT_LONG_DOUBLE_COMPLEX, operands,
                                    operands.size(), expose(memory)))
                  .status,
              SPINDRIFT_OK);
    EXPECT_EQ(operands, before);
    EXPECT_EQ(memory.back(), before.back() + Widest(0, 1));
    EXPECT_TRUE(net.drains());
}

TEST_F(AtomicTypes, ALoadCountsAsARead) {
    std::vector<std::uint64_t> memory(1);
    const std::uint64_t key = expose(memory);
    engine::Engine& target = net[1].engine;
    for (const unsigned access : {SPINDRIFT_REMOTE_READ, SPINDRIFT_REMOTE_WRITE}) {
        const spindrift_op_counter counter = target.open_counter();
        ASSERT_TRUE(target.count_region(key, access, counter));
        net.perform({.verb = SPINDRIFT_FETCH_ATOMIC, .atomic = SPINDRIFT_LOAD, .key = key});
        EXPECT_EQ(target.read_counter(counter).value().successes, access == SPINDRIFT_REMOTE_READ ? 1U : 0U);
    }
}

TEST_F(AtomicTypes, BadVectorsAreRefused) {
    std::vector<std::uint64_t> words(2);
    const spindrift_op good = vector_of(SPINDRIFT_ATOMIC, SPINDRIFT_ADD, SPINDRIFT_UINT64, words, 2, 1);
    const std::vector<void (*)(spindrift_op&)> faults{
        [](spindrift_op& op) { op.length = 0; },
        [](spindrift_op& op) { op.length = 12; },
        [](spindrift_op& op) { op.length = std::uint64_t{1} << 32; },
        [](spindrift_op& op) { op.buffer = nullptr; },
        [](spindrift_op& op) { op.flags |= SPINDRIFT_INJECT, op.verb = SPINDRIFT_FETCH_ATOMIC; },
        [](spindrift_op& op) { op.flags = 0, op.type = SPINDRIFT_INT128; }};
    EXPECT_EQ(engine::check(good), SPINDRIFT_OK);
    for (const auto& fault : faults) {
        spindrift_op bad = good;
        fault(bad);
        EXPECT_EQ(engine::check(bad), SPINDRIFT_INVALID_ARGUMENT);
    }
}

}  // namespace
}  // namespace spindrift::test
