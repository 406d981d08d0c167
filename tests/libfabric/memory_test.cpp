#include <gtest/gtest.h>

#include <array>

#include "tests/libfabric/rank.hpp"

namespace spindrift::testing {
namespace {

constexpr std::uint64_t kCaps = FI_MSG | FI_RMA | FI_ATOMIC | FI_RMA_EVENT | FI_FENCE;
constexpr std::uint64_t kBoth = FI_REMOTE_READ | FI_REMOTE_WRITE;

struct Memory : ::testing::Test {
    static void count_writes(Rank& rank) {
        must(fi_ep_bind(rank.endpoint.get(), &rank.open_counter()->fid, FI_REMOTE_WRITE));
    }

    int write(std::uint64_t offset, std::uint64_t key) {
        must(fi_write(alice.endpoint.get(), "x", 1, nullptr, to_bob, offset, key, nullptr));
        return alice.next().err;
    }

    // What the target holds after the operation, whose result must be what it held before.
    template <typename Value>
    Value after(Value target, fi_op operation, Value operand, fi_datatype type) {
        const Value before = target;
        const Owned<fid_mr> region = bob.expose(&target, sizeof target, kBoth);
        std::array<Value, 2> result{0, 99};
        must(fi_fetch_atomic(alice.endpoint.get(), &operand, 1, nullptr, result.data(), nullptr, to_bob, 0, region->key,
                             type, operation, nullptr));
        EXPECT_EQ(alice.next().flags, FI_ATOMIC | FI_READ);
        EXPECT_EQ(result, (std::array<Value, 2>{before, 99}));
        return target;
    }

    Rank alice{kCaps};
    Rank bob{ask(hints_for(kCaps)), {.before_enabling = count_writes}};
    fi_addr_t to_bob = alice.add(bob);
};

TEST_F(Memory, IsWrittenWithDataAndReadBack) {
    std::string target(50'010, 0);
    const Owned<fid_mr> region = bob.expose(target.data(), target.size(), kBoth);
    const std::string sent = pattern(50'000);
    ASSERT_EQ(
        fi_writedata(alice.endpoint.get(), sent.data(), sent.size(), nullptr, 42, to_bob, 10, region->key, nullptr), 0);
    const fi_cq_err_entry landed = bob.next();
    EXPECT_EQ(std::tie(landed.flags, landed.data), std::tuple(FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA, 42U));
    EXPECT_TRUE(target.ends_with(sent));
    EXPECT_EQ(alice.next().flags, FI_RMA | FI_WRITE);

    std::string back(sent.size(), 0);
    ASSERT_EQ(fi_read(alice.endpoint.get(), back.data(), back.size(), nullptr, to_bob, 10, region->key, nullptr), 0);
    EXPECT_EQ(alice.next().flags, FI_RMA | FI_READ);
    EXPECT_TRUE(back == sent);
}

TEST_F(Memory, RefusesWhatTheRegionDoesNotAllow) {
    char byte = 0;
    EXPECT_EQ(write(0, bob.expose(&byte, 1, FI_REMOTE_READ)->key), FI_EACCES);
    EXPECT_EQ(write(1, bob.expose(&byte, 1, FI_REMOTE_WRITE)->key), FI_EACCES);
    const std::uint64_t closed = bob.expose(&byte, 1, FI_REMOTE_WRITE)->key;
    EXPECT_EQ(write(0, closed), FI_ENOKEY);
    ASSERT_EQ(fi_inject_write(alice.endpoint.get(), "x", 1, to_bob, 0, closed), 0);
    const fi_cq_err_entry silent = alice.next();
    EXPECT_EQ(std::tie(silent.err, silent.flags), std::tuple(FI_ENOKEY, FI_RMA | FI_WRITE));
    EXPECT_EQ(byte, 0);
}

TEST_F(Memory, TakesTheProgramsOwnKeys) {
    const Info hints = hints_for(kCaps);
    hints->domain_attr->mr_mode = 0;
    const Rank carol{ask(hints)};
    to_bob = alice.add(carol);
    for (const std::uint64_t key : {0ULL, 0xc0deULL, 1ULL << 47}) {
        char byte = 0;
        const Owned<fid_mr> region = carol.expose(&byte, 1, FI_REMOTE_WRITE, key);
        EXPECT_EQ(write(0, key), 0);
        EXPECT_EQ(byte, 'x');
        fid_mr* second = nullptr;
        EXPECT_EQ(fi_mr_reg(carol.domain.get(), &byte, 1, kBoth, 0, key, 0, &second, nullptr), -FI_ENOKEY);
        EXPECT_EQ(fi_mr_reg(carol.domain.get(), &byte, 1, kBoth, 0, key | 1ULL << 48, 0, &second, nullptr),
                  -FI_EKEYREJECTED);
    }
}

TEST_F(Memory, DrawsItsOwnKeysWhateverIsRequested) {
    char byte = 0;
    for (const std::uint64_t key : {0, 1, 2, 255, 0xc0de}) {
        const Owned<fid_mr> region = bob.expose(&byte, 1, kBoth, key);
        EXPECT_NE(region->key, key);
        EXPECT_NE(region->key, bob.expose(&byte, 1, kBoth, key)->key);
        EXPECT_EQ(write(0, key), FI_ENOKEY);
    }
    EXPECT_EQ(byte, 0);
}

TEST_F(Memory, WritesAreCountedByRegionAndByEndpoint) {
    char byte = 0;
    fid_cntr* const of_region = bob.open_counter();
    const Owned<fid_mr> counted = bob.expose(&byte, 1, kBoth);
    const Owned<fid_mr> other = bob.expose(&byte, 1, kBoth);
    ASSERT_EQ(fi_mr_bind(counted.get(), &of_region->fid, FI_REMOTE_WRITE), 0);
    for (const std::uint64_t key : {counted->key, other->key, counted->key}) EXPECT_EQ(write(0, key), 0);
    EXPECT_EQ(fi_cntr_read(of_region), 2U);
    EXPECT_EQ(fi_cntr_read(bob.counters[0].get()), 3U);
}

TEST_F(Memory, AFencedMessageFollowsTheWriteBeforeIt) {
    const std::string sent = pattern(1 << 20);
    std::string target(sent.size(), 0);
    const Owned<fid_mr> region = bob.expose(target.data(), target.size(), kBoth);
    const fi_msg flag{.addr = to_bob};
    ASSERT_EQ(fi_recv(bob.endpoint.get(), nullptr, 0, nullptr, 0, nullptr), 0);
    ASSERT_EQ(fi_write(alice.endpoint.get(), sent.data(), sent.size(), nullptr, to_bob, 0, region->key, nullptr), 0);
    ASSERT_EQ(fi_sendmsg(alice.endpoint.get(), &flag, FI_FENCE), 0);
    EXPECT_EQ(bob.next().err, 0);
    EXPECT_TRUE(target == sent);
    for (const std::uint64_t flags : {FI_RMA | FI_WRITE, FI_MSG | FI_SEND}) EXPECT_EQ(alice.next().flags, flags);
}

TEST_F(Memory, WhatDependsOnAFailureThatIsStillUnreadIsNotApplied) {
    for (const bool by_order : {false, true}) {
        const Info hints = hints_for(kCaps);
        if (by_order) hints->tx_attr->msg_order = FI_ORDER_WAW;
        const Rank carol{ask(hints)};
        const fi_addr_t address = carol.add(bob);
        char flag = 0;
        const Owned<fid_mr> region = bob.expose(&flag, 1, kBoth);
        const auto write_at = [&](std::uint64_t offset, std::uint64_t flags) {
            const iovec one{const_cast<char*>("1"), 1};
            const fi_rma_iov target{offset, 1, region->key};
            const fi_msg_rma message{&one, nullptr, 1, address, &target, 1, &flag};
            must(fi_writemsg(carol.endpoint.get(), &message, flags));
        };
        write_at(1, 0);
        ASSERT_EQ(retry([&] { return fi_cq_read(carol.queue.get(), nullptr, 0); }), -FI_EAVAIL);
        write_at(0, by_order ? 0 : FI_FENCE);
        write_at(0, 0);
        EXPECT_EQ(carol.next().err, FI_EACCES);
        EXPECT_TRUE(bob.is_quiet());
        EXPECT_EQ(flag, 0);

        write_at(0, FI_FENCE);
        for (const int error : {FI_ECANCELED, FI_ECANCELED, 0}) {
            const fi_cq_err_entry entry = carol.next();
            EXPECT_EQ(std::tie(entry.err, entry.op_context), std::tuple(error, &flag));
        }
        EXPECT_EQ(flag, '1');
    }
}

TEST_F(Memory, OrderedWritesLandInTheOrderOfTheirPosts) {
    const Info hints = hints_for(kCaps);
    hints->tx_attr->msg_order = FI_ORDER_WAW;
    const Rank carol{ask(hints)};
    const std::string first = pattern(1 << 20);
    std::string target(first.size(), 0);
    const Owned<fid_mr> region = bob.expose(target.data(), target.size(), kBoth);
    ASSERT_EQ(
        fi_write(carol.endpoint.get(), first.data(), first.size(), nullptr, carol.add(bob), 0, region->key, nullptr),
        0);
    ASSERT_EQ(
        fi_write(carol.endpoint.get(), "last", 4, nullptr, carol.add(bob), first.size() - 4, region->key, nullptr), 0);
    for (int i = 0; i < 2; ++i) EXPECT_EQ(carol.next().err, 0);
    EXPECT_TRUE(target.ends_with("last"));
}

TEST_F(Memory, AtomicsComputeAsTheirTypesDo) {
    EXPECT_EQ(after<std::int32_t>(5, FI_MIN, -3, FI_INT32), -3);
    EXPECT_EQ(after<std::uint32_t>(5, FI_MAX, -3U, FI_UINT32), -3U);
    EXPECT_EQ(after<std::int64_t>(1LL << 40, FI_SUM, -1, FI_INT64), (1LL << 40) - 1);
    EXPECT_EQ(after<std::uint64_t>(12, FI_BAND, 10, FI_UINT64), 8U);
    EXPECT_EQ(after<std::uint64_t>(12, FI_BOR, 10, FI_UINT64), 14U);
    EXPECT_EQ(after<std::uint64_t>(12, FI_BXOR, 10, FI_UINT64), 6U);
    EXPECT_EQ(after(1.5, FI_SUM, 2.25, FI_DOUBLE), 3.75);
    EXPECT_EQ(after(1.5F, FI_ATOMIC_WRITE, 2.25F, FI_FLOAT), 2.25F);
    EXPECT_EQ(after(1.5F, FI_ATOMIC_READ, 2.25F, FI_FLOAT), 1.5F);

    std::uint32_t target = 7;
    const Owned<fid_mr> region = bob.expose(&target, sizeof target, kBoth);
    for (const std::uint32_t expected : {6, 7}) {
        const std::uint32_t wanted = 9;
        std::uint32_t old = 0;
        ASSERT_EQ(fi_compare_atomic(alice.endpoint.get(), &wanted, 1, nullptr, &expected, nullptr, &old, nullptr,
                                    to_bob, 0, region->key, FI_UINT32, FI_CSWAP, nullptr),
                  0);
        EXPECT_EQ(alice.next().err, 0);
        EXPECT_EQ(std::tie(old, target), std::tuple(7U, expected == 7 ? 9U : 7U));
    }
}

TEST_F(Memory, EveryAtomicThatIsCalledValidWorksAndNoOther) {
    alignas(32) std::array<std::uint64_t, 4> target{};
    const std::array<std::uint64_t, 4> operand{};
    const Owned<fid_mr> region = bob.expose(target.data(), sizeof target, kBoth);
    int valid = 0;
    for (int type = 0; type < FI_DATATYPE_LAST; ++type) {
        for (int operation = 0; operation < FI_ATOMIC_OP_LAST; ++operation) {
            const auto as_type = static_cast<fi_datatype>(type);
            const auto as_operation = static_cast<fi_op>(operation);
            std::size_t count = 0;
            fi_atomic_attr attributes{};
            const int verdict = fi_atomicvalid(alice.endpoint.get(), as_type, as_operation, &count);
            EXPECT_EQ(fi_query_atomic(alice.domain.get(), as_type, as_operation, &attributes, 0), verdict);
            ASSERT_EQ(fi_atomic(alice.endpoint.get(), &operand, 1, nullptr, to_bob, 0, region->key, as_type,
                                as_operation, nullptr),
                      verdict);
            if (verdict != 0) continue;
            EXPECT_EQ(std::tuple(alice.next().err, count), std::tuple(0, attributes.count));
            ++valid;
        }
    }
    EXPECT_EQ(valid, 8 * 11 + 3 * 8 + 3 * 6);
    EXPECT_EQ(fi_atomic(alice.endpoint.get(), &operand, 1U << 28, nullptr, to_bob, 0, region->key, FI_UINT64, FI_SUM,
                        nullptr),
              -FI_EMSGSIZE);
}

}  // namespace
}  // namespace spindrift::testing
