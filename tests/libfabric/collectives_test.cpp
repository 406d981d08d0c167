#include <gtest/gtest.h>

#include <deque>

#include "tests/libfabric/member.hpp"
#include "tests/libfabric/server.hpp"

namespace spindrift::testing {
namespace {

TEST(ThreeMembers, RunEveryCollectiveInGroupAfterGroupAndAreToldOfADisagreement) {
    const TemporaryFolder folder;
    std::deque<Process> members;
    for (const char* const rank : {"0", "1", "2"})
        members.emplace_back(Words{build_path("tests/libfabric/member"), rank, folder.path()});
    std::string each;
    for (const char* const kind : {"barrier", "all-reduce", "reduce", "reduce-scatter", "all-gather", "gather",
                                   "scatter", "all-to-all", "broadcast"})
        each += std::string{"right "} + kind + '\n';
    for (Process& member : members) {
        const Outcome outcome = member.wait();
        EXPECT_TRUE(outcome.status == 0 && outcome.out.starts_with(each + each)) << outcome;
        EXPECT_TRUE(outcome.prints(std::to_string(FI_EINVAL) + ": the ranks")) << outcome;
    }
}

struct Collectives : ::testing::Test, Member {
    // Those of the first addresses that a set holds. No call lists them, so this empties it.
    static std::vector<fi_addr_t> drain(const Owned<fid_av_set>& set) {
        std::vector<fi_addr_t> members;
        for (fi_addr_t address = 0; address < 8; ++address) {
            if (fi_av_set_remove(set.get(), address) == 0) members.push_back(address);
        }
        return members;
    }

    fi_addr_t own = self.add(self);
    Owned<fid_mc> group;
};

TEST_F(Collectives, SetsAreMadeFromRangesAndCombined) {
    using Addresses = std::vector<fi_addr_t>;
    ASSERT_EQ(fi_av_insertsym(self.addresses.get(), "127.0.0.9", 1, "7000", 5, nullptr, 0, nullptr), 5);
    const auto range = [&](fi_av_set_attr attributes) {
        fid_av_set* set = nullptr;
        fi_av_set(self.addresses.get(), &attributes, &set, nullptr);
        return Owned<fid_av_set>{set};
    };
    EXPECT_EQ(drain(range({.start_addr = 1, .end_addr = 99, .stride = 2})), (Addresses{1, 3, 5}));
    EXPECT_EQ(drain(range({.flags = FI_UNIVERSE})), (Addresses{0, 1, 2, 3, 4, 5}));
    EXPECT_FALSE(range({.start_addr = 0, .end_addr = 1, .stride = 0}));

    const auto combined = [&](auto combine) {
        const Owned<fid_av_set> set = set_of({1, 2, 3});
        must(combine(set.get(), set_of({3, 4}).get()));
        return drain(set);
    };
    EXPECT_EQ(combined(fi_av_set_union), (Addresses{1, 2, 3, 4}));
    EXPECT_EQ(combined(fi_av_set_intersect), (Addresses{3}));
    EXPECT_EQ(combined(fi_av_set_diff), (Addresses{1, 2}));
    for (const fi_addr_t refused : {1, 6}) EXPECT_EQ(fi_av_set_insert(set_of({1}).get(), refused), -FI_EINVAL);
}

TEST_F(Collectives, AJoinThatCannotWorkIsRefused) {
    const Rank neighbour{FI_COLLECTIVE};
    fi_addr_t by_service = 0;
    ASSERT_EQ(fi_av_insertsvc(self.addresses.get(), "127.0.0.9", "7000", &by_service, 0, nullptr), 1);
    EXPECT_EQ(begin_join(set_of({}).get(), group), -FI_EINVAL);
    EXPECT_EQ(begin_join(set_of({own, by_service}).get(), group), -FI_EINVAL);
    EXPECT_EQ(begin_join(set_of({own, self.add(neighbour)}).get(), group), -FI_EINVAL);
    fid_mc* unused = nullptr;
    EXPECT_EQ(fi_join_collective(neighbour.endpoint.get(), 0, set_of({own}).get(), 0, &unused, nullptr), -FI_ENOEQ);

    const auto on_a_groups_port = [] { return Rank{ask(hints_for(FI_MSG), nullptr, "8190", FI_SOURCE)}; };
    {
        const Rank in_the_way = on_a_groups_port();
        EXPECT_EQ(begin_join(set_of({own}).get(), group), -FI_EADDRINUSE);
    }
    group = join(set_of({own}).get());
    EXPECT_THROW(on_a_groups_port(), std::runtime_error);
}

TEST_F(Collectives, WhatTheQueryCallsValidWorksAndNoOther) {
    group = join(set_of({own}).get());
    fid_ep* const endpoint = self.endpoint.get();
    const fi_addr_t address = fi_mc_addr(group.get());
    alignas(32) const std::array<std::uint64_t, 4> input{1};
    int valid = 0;
    for (int type = 0; type <= 18; ++type) {
        for (int operation = 0; operation <= 19; ++operation) {
            fi_collective_attr asked{static_cast<fi_op>(operation), static_cast<fi_datatype>(type)};
            std::array<std::uint64_t, 4> output{};
            const int verdict = fi_query_collective(self.domain.get(), FI_ALLREDUCE, &asked, 0);
            ASSERT_EQ(fi_allreduce(endpoint, &input, 1, nullptr, &output, nullptr, address, asked.datatype, asked.op, 0,
                                   nullptr),
                      verdict);
            if (verdict != 0) continue;
            EXPECT_EQ(self.next().err, 0);
            EXPECT_EQ(output, input);
            EXPECT_EQ(asked.max_members, 1024U);
            ++valid;
        }
    }
    EXPECT_EQ(valid, 8 * 7 + 4 * 4);
    EXPECT_EQ(fi_barrier(endpoint, own, nullptr), -FI_EINVAL);
    EXPECT_EQ(fi_broadcast(endpoint, nullptr, 0, nullptr, address, own + 1, FI_INT8, 0, nullptr), -FI_EINVAL);
    EXPECT_EQ(fi_close(&endpoint->fid), -FI_EBUSY);
}

TEST(AGroup, CancelsAsItClosesWhatWaitsForAnAbsentMember) {
    const Server absent;
    const Member member;
    const Rank& self = member.self;
    Owned<fid_mc> group;
    ASSERT_EQ(member.begin_join(member.set_of({self.add(self), self.add(absent.name())}).get(), group), 0);
    ASSERT_EQ(fi_barrier(self.endpoint.get(), fi_mc_addr(group.get()), this), 0);
    EXPECT_TRUE(self.is_quiet());
    group.reset();
    const fi_cq_err_entry entry = self.next();
    EXPECT_EQ(std::tie(entry.err, entry.op_context), std::tuple(FI_ECANCELED, this));
    EXPECT_EQ(fi_eq_read(self.events.get(), nullptr, nullptr, 0, 0), -FI_EAGAIN);
}

TEST(AJoin, FailsOnTheEventQueueIfAMemberIsDead) {
    const Variable timeout{"SPINDRIFT_PEER_TIMEOUT", "200ms"};
    const Member member;
    Owned<fid_mc> group;
    ASSERT_EQ(
        member.begin_join(member.set_of({member.self.add(member.self), member.self.add(Server{}.name())}).get(), group),
        0);
    fi_eq_err_entry error{};
    ASSERT_EQ(fi_eq_sread(member.self.events.get(), nullptr, &error, sizeof error, kPatienceMs, 0), -FI_EAVAIL);
    must(fi_eq_readerr(member.self.events.get(), &error, 0));
    EXPECT_EQ(std::tie(error.fid, error.err), std::tuple(&group->fid, FI_ETIMEDOUT));
}

}  // namespace
}  // namespace spindrift::testing
