#include <gtest/gtest.h>

#include <array>
#include <complex>
#include <csignal>
#include <numeric>
#include <thread>

#include "tests/libfabric/server.hpp"

namespace spindrift::testing {
namespace {

constexpr std::uint64_t kBoth = FI_REMOTE_READ | FI_REMOTE_WRITE;
constexpr std::uint64_t kAllOrders =
    FI_ORDER_ATOMIC_RAR | FI_ORDER_ATOMIC_RAW | FI_ORDER_ATOMIC_WAR | FI_ORDER_ATOMIC_WAW;
constexpr auto kDifference = static_cast<fi_op>(19);  // FI_DIFF, from libfabric 2.0
__extension__ using Int128 = __int128;

Info ask_for_orders(std::uint64_t orders) {
    const Info hints = hints_for(FI_ATOMIC);
    hints->tx_attr->msg_order = orders;
    return ask(hints);
}

// As fi_atomic(3) defines them. Nothing for a function that the type does not have.
template <typename Value>
std::optional<Value> applied(fi_op operation, Value target, Value operand, Value compare) {
    const auto truth = [](bool holds) { return static_cast<Value>(holds ? 1 : 0); };
    const Value zero{};
    if (operation == kDifference) return static_cast<Value>(target - operand);
    if (operation == FI_SUM) return static_cast<Value>(target + operand);
    if (operation == FI_PROD) return static_cast<Value>(target * operand);
    if (operation == FI_LOR) return truth(target != zero || operand != zero);
    if (operation == FI_LAND) return truth(target != zero && operand != zero);
    if (operation == FI_LXOR) return truth((target != zero) != (operand != zero));
    if (operation == FI_ATOMIC_READ) return target;
    if (operation == FI_ATOMIC_WRITE) return operand;
    if (operation == FI_CSWAP) return compare == target ? operand : target;
    if (operation == FI_CSWAP_NE) return compare != target ? operand : target;
    if constexpr (requires { target < operand; }) {
        if (operation == FI_MIN) return std::min(target, operand);
        if (operation == FI_MAX) return std::max(target, operand);
        if (operation == FI_CSWAP_LE) return compare <= target ? operand : target;
        if (operation == FI_CSWAP_LT) return compare < target ? operand : target;
        if (operation == FI_CSWAP_GE) return compare >= target ? operand : target;
        if (operation == FI_CSWAP_GT) return compare > target ? operand : target;
    }
    if constexpr (requires { ~target; }) {
        if (operation == FI_BOR) return static_cast<Value>(target | operand);
        if (operation == FI_BAND) return static_cast<Value>(target & operand);
        if (operation == FI_BXOR) return static_cast<Value>(target ^ operand);
        if (operation == FI_MSWAP) return static_cast<Value>((operand & compare) | (target & ~compare));
    }
    return std::nullopt;
}

// Small numbers of either sign, among which there are zeros and ties.
template <typename Value>
std::vector<Value> numbers(std::size_t count, unsigned seed) {
    std::vector<Value> values;
    for (const char byte : pattern(count, seed))
        values.push_back(static_cast<Value>(static_cast<std::int8_t>(byte) % 4));
    return values;
}

struct Atomics : ::testing::Test {
    template <typename Value>
    void check(fi_datatype type, fi_op operation, bool fetches, std::size_t count) {
        SCOPED_TRACE(::testing::Message{} << "type " << type << ", function " << operation << ", count " << count);
        std::vector target = numbers<Value>(count, operation + 1);
        const std::vector before = target;
        const std::vector operands = numbers<Value>(count, operation + 100);
        const std::vector compares = numbers<Value>(count, operation + 200);
        std::vector<Value> results(count + 1, Value{9});
        const Owned<fid_mr> region = bob.expose(target.data(), count * sizeof(Value), kBoth);

        fid_ep* const endpoint = alice.endpoint.get();
        std::size_t most = 0;
        int verdict = 0;
        ssize_t posted = 0;
        if (!fetches) {
            verdict = fi_atomicvalid(endpoint, type, operation, &most);
            posted =
                fi_atomic(endpoint, operands.data(), count, nullptr, to_bob, 0, region->key, type, operation, nullptr);
        } else if (operation >= FI_CSWAP && operation <= FI_MSWAP) {
            verdict = fi_compare_atomicvalid(endpoint, type, operation, &most);
            posted = fi_compare_atomic(endpoint, operands.data(), count, nullptr, compares.data(), nullptr,
                                       results.data(), nullptr, to_bob, 0, region->key, type, operation, nullptr);
        } else {
            verdict = fi_fetch_atomicvalid(endpoint, type, operation, &most);
            posted = fi_fetch_atomic(endpoint, operands.data(), count, nullptr, results.data(), nullptr, to_bob, 0,
                                     region->key, type, operation, nullptr);
        }
        const bool must_fetch = operation == FI_ATOMIC_READ || (operation >= FI_CSWAP && operation <= FI_MSWAP);
        const bool exists = applied<Value>(operation, {}, {}, {}) && (fetches || !must_fetch);
        ASSERT_EQ(verdict, exists ? 0 : -FI_EOPNOTSUPP);
        ASSERT_EQ(posted, verdict);
        if (!exists) return;
        EXPECT_GE(most, count);
        ASSERT_EQ(alice.next().err, 0);
        for (std::size_t i = 0; i < count; ++i) {
            ASSERT_TRUE(target[i] == applied(operation, before[i], operands[i], compares[i])) << i;
            ASSERT_TRUE(results[i] == (fetches ? before[i] : Value{9})) << i;
        }
        EXPECT_TRUE(results.back() == Value{9});
    }

    template <typename Value>
    void check_all(fi_datatype type) {
        for (int operation = 0; operation <= kDifference; ++operation) {
            for (const std::size_t count : {1, 300}) {
                for (const bool fetches : {false, true})
                    check<Value>(type, static_cast<fi_op>(operation), fetches, count);
            }
        }
    }

    Rank alice{FI_ATOMIC};
    Rank bob{FI_ATOMIC};
    fi_addr_t to_bob = alice.add(bob);
};

TEST_F(Atomics, EveryFunctionComputesOnEveryTypeAloneAndInVectors) {
    check_all<std::int8_t>(FI_INT8);
    check_all<std::uint8_t>(FI_UINT8);
    check_all<std::int16_t>(FI_INT16);
    check_all<std::int32_t>(FI_INT32);
    check_all<std::uint32_t>(FI_UINT32);
    check_all<std::int64_t>(FI_INT64);
    check_all<std::uint64_t>(FI_UINT64);
    check_all<Int128>(FI_INT128);
    check_all<float>(FI_FLOAT);
    check_all<double>(FI_DOUBLE);
    check_all<long double>(FI_LONG_DOUBLE);
    check_all<std::complex<float>>(FI_FLOAT_COMPLEX);
    check_all<std::complex<double>>(FI_DOUBLE_COMPLEX);
    check_all<std::complex<long double>>(FI_LONG_DOUBLE_COMPLEX);
}

TEST_F(Atomics, TheHalfWidthTypesOfLaterVersionsAdd) {
    struct Sum {
        int type;
        std::uint16_t one;
        std::uint16_t two;
    };
    for (const auto [type, one, two] : {Sum{16, 0x3c00, 0x4000}, Sum{17, 0x3f80, 0x4000}}) {  // FP16 and BF16
        std::uint16_t target = one;
        const Owned<fid_mr> region = bob.expose(&target, sizeof target, kBoth);
        must(fi_atomic(alice.endpoint.get(), &one, 1, nullptr, to_bob, 0, region->key, static_cast<fi_datatype>(type),
                       FI_SUM, nullptr));
        EXPECT_EQ(alice.next().err, 0);
        EXPECT_EQ(target, two);
    }
}

TEST_F(Atomics, EachVectorOfACallHasItsOwnPieces) {
    using Four = std::array<std::int32_t, 4>;
    Four first{1, 2, 3, 4};
    Four second{5, 6, 7, 8};
    const Owned<fid_mr> first_region = bob.expose(&first, sizeof first, kBoth);
    const Owned<fid_mr> second_region = bob.expose(&second, sizeof second, kBoth);
    Four values{10, 20, 30, 40};
    Four compares{3, 0, 5, 6};
    Four results{};
    const std::array<fi_rma_ioc, 2> targets{{{8, 2, first_region->key}, {0, 2, second_region->key}}};
    const std::array<fi_ioc, 3> value_pieces{{{&values[3], 1}, {&values[1], 2}, {values.data(), 1}}};
    const std::array<fi_ioc, 2> compare_pieces{{{compares.data(), 1}, {&compares[1], 3}}};
    std::array<fi_ioc, 2> result_pieces{{{&results[1], 3}, {results.data(), 1}}};
    const fi_msg_atomic message{value_pieces.data(), nullptr, 3, to_bob, targets.data(), 2, FI_INT32, FI_CSWAP};
    const auto post = [&](std::size_t pieces_of_results) {
        return fi_compare_atomicmsg(alice.endpoint.get(), &message, compare_pieces.data(), nullptr, 2,
                                    result_pieces.data(), nullptr, pieces_of_results, 0);
    };
    EXPECT_EQ(post(1), -FI_EINVAL);
    ASSERT_EQ(post(2), 0);
    EXPECT_EQ(alice.next().err, 0);
    EXPECT_EQ(std::tie(first, second, results), std::tuple(Four{1, 2, 40, 4}, Four{30, 10, 7, 8}, Four{6, 3, 4, 5}));
    EXPECT_TRUE(alice.is_quiet());
}

TEST_F(Atomics, AnInjectedVectorIsCopiedAndAnUnorderedReadNeedsNoRightToWrite) {
    std::array<std::uint64_t, 32> target{};
    std::array<std::uint64_t, 33> operands{};
    std::iota(operands.begin(), operands.end(), 1);
    const Owned<fid_mr> region = bob.expose(&target, sizeof target, kBoth);
    const Owned<fid_mr> readable = bob.expose(&target, sizeof target, FI_REMOTE_READ);
    for (const std::uint64_t orders : {std::uint64_t{}, kAllOrders}) {
        const Rank carol{ask_for_orders(orders)};
        fid_ep* const endpoint = carol.endpoint.get();
        const fi_addr_t address = carol.add(bob);
        std::array lent = operands;
        EXPECT_EQ(fi_inject_atomic(endpoint, &lent, 33, address, 0, region->key, FI_UINT64, FI_ATOMIC_WRITE),
                  -FI_EMSGSIZE);
        ASSERT_EQ(fi_inject_atomic(endpoint, &lent, 32, address, 0, region->key, FI_UINT64, FI_ATOMIC_WRITE), 0);
        lent = {};
        fi_ioc results{&lent, 32};
        const fi_rma_ioc source{0, 32, (orders == 0 ? readable : region)->key};
        const fi_msg_atomic read{
            .addr = address, .rma_iov = &source, .rma_iov_count = 1, .datatype = FI_UINT64, .op = FI_ATOMIC_READ};
        ASSERT_EQ(fi_fetch_atomicmsg(endpoint, &read, &results, nullptr, 1, FI_FENCE), 0);
        EXPECT_EQ(carol.next().err, 0);
        EXPECT_TRUE(std::equal(lent.begin(), lent.end() - 1, operands.begin()));
        target = {};
    }
}

TEST(AtomicOrders, AreOfferedWithoutOrderingWrites) {
    const Info info = ask_for_orders(FI_ORDER_ATOMIC_RAW);
    EXPECT_EQ(info->tx_attr->msg_order, FI_ORDER_SAS | kAllOrders);
    EXPECT_GT(std::min(info->ep_attr->max_order_raw_size, info->ep_attr->max_order_war_size), 0U);
    EXPECT_EQ(ask(info)->tx_attr->msg_order, info->tx_attr->msg_order);
    EXPECT_NE(ask_for_orders(kAllOrders | FI_ORDER_RMA_WAW)->tx_attr->msg_order & FI_ORDER_WAW, 0U);
    EXPECT_FALSE(ask_for_orders(FI_ORDER_RMA_RAW));
}

TEST(AtomicOrders, HoldOnALinkThatLosesPackets) {
    constexpr std::size_t kRounds = 100;
    constexpr std::size_t kCount = 1500;  // several packets
    const Variable loss{"SPINDRIFT_LOSS", "5%"};
    const Server server;
    const Rank self{ask_for_orders(kAllOrders)};
    const fi_addr_t address = self.add(server.name());
    std::vector<std::vector<std::uint64_t>> written;
    std::vector<std::uint64_t> read(kRounds);
    for (std::size_t round = 0; round < kRounds; ++round) {
        const std::uint64_t* const values = written.emplace_back(kCount, round + 1).data();
        must(fi_atomic(self.endpoint.get(), values, kCount, nullptr, address, 0, kPeerWordsKey, FI_UINT64,
                       FI_ATOMIC_WRITE, nullptr));
        const std::uint64_t offset = round % 2 * (kCount - 1) * sizeof *values;
        must(fi_fetch_atomic(self.endpoint.get(), nullptr, 1, nullptr, &read[round], nullptr, address, offset,
                             kPeerWordsKey, FI_UINT64, FI_ATOMIC_READ, nullptr));
    }
    for (std::size_t i = 0; i < 2 * kRounds; ++i) ASSERT_EQ(self.next().err, 0);
    for (std::size_t round = 0; round < kRounds; ++round) EXPECT_EQ(read[round], round + 1);
}

TEST(AnInjectedVector, ArrivesThoughItsSenderClosesWhileTheTargetIsStopped) {
    const Server server;
    const std::array<std::uint64_t, 2> sent{7, 8};
    std::array<std::uint64_t, 2> read{};
    const auto read_back = [&](const Rank& self) {
        must(fi_fetch_atomic(self.endpoint.get(), nullptr, 2, nullptr, &read, nullptr, self.add(server.name()), 0,
                             kPeerWordsKey, FI_UINT64, FI_ATOMIC_READ, nullptr));
        must(-self.next().err);
    };
    std::jthread resuming;
    {
        const Rank self{FI_ATOMIC};
        read_back(self);
        server.process.signal(SIGSTOP);
        resuming = std::jthread{[&] {
            std::this_thread::sleep_for(std::chrono::milliseconds{1200});  // longer than an endpoint's own wait
            server.process.signal(SIGCONT);
        }};
        must(fi_inject_atomic(self.endpoint.get(), &sent, 2, self.add(server.name()), 0, kPeerWordsKey, FI_UINT64,
                              FI_SUM));
    }
    read_back(Rank{FI_ATOMIC});
    EXPECT_EQ(read, sent);
}

}  // namespace
}  // namespace spindrift::testing
