#include <gtest/gtest.h>
#include <poll.h>

#include <atomic>
#include <future>
#include <set>
#include <thread>

#include "spindrift/collective.hpp"

namespace spindrift::testing {
namespace {

using namespace std::chrono_literals;

constexpr auto kPatience = 30s;
constexpr std::uint64_t kContext = 42;

Collective with_context(Collective collective) {
    collective.context = kContext;
    return collective;
}

// The parameter is the setting progress.
struct GroupThreads : ::testing::TestWithParam<const char*> {
    // The first completion of a rank, which a thread awaits from before this returns.
    std::future<std::optional<Completion>> start_waiting(std::size_t rank, bool polls = false) {
        auto first = std::async(std::launch::async, [this, rank, polls]() -> std::optional<Completion> {
            if (!polls) return endpoints.at(rank).wait(kPatience);
            const auto end = std::chrono::steady_clock::now() + kPatience;
            for (Completion done; std::chrono::steady_clock::now() < end; std::this_thread::yield()) {
                if (endpoints.at(rank).poll({&done, 1}) == 1) return done;
            }
            return std::nullopt;
        });
        std::this_thread::sleep_for(20ms);
        return first;
    }

    static void expect_collective(std::future<std::optional<Completion>>& awaited, spindrift_status status) {
        ASSERT_EQ(awaited.wait_for(kPatience / 2), std::future_status::ready);
        const Completion done = awaited.get().value();
        EXPECT_EQ(std::tie(done.verb, done.context, done.status), std::tuple(SPINDRIFT_COLLECTIVE, kContext, status));
    }

    // Not on a ring pair, whose synchronisation lies in DPDK, where ThreadSanitizer cannot see it.
    static Endpoint open() {
        return Node{{{"port", "udp"},
                     {"progress", GetParam()},
                     {"idle", "sleep"},
                     {"peer-timeout", "60s"},
                     {"telemetry", "off"}}}
            .open_endpoint();
    }

    std::array<Endpoint, 2> endpoints{open(), open()};
    std::vector<std::string> addresses{endpoints[0].address(), endpoints[1].address()};
};

TEST_P(GroupThreads, ThoseThatWaitOrPollBeforeTheFirstGroupSeeOnlyItsCollective) {
    std::array awaited{start_waiting(0), start_waiting(1, true)};
    std::array groups{Group{endpoints[0], {addresses, 0}}, Group{endpoints[1], {addresses, 1}}};
    for (Group& group : groups) ASSERT_EQ(group.post(with_context(op::barrier())), SPINDRIFT_OK);
    for (auto& each : awaited) expect_collective(each, SPINDRIFT_OK);
}

TEST_P(GroupThreads, OneThatWaitsSeesAFirstCollectiveThatNeedsNoPacket) {
    auto awaited = start_waiting(0);
    Group alone{endpoints[0], {{addresses[0]}}};
    ASSERT_EQ(alone.post(with_context(op::barrier())), SPINDRIFT_OK);
    expect_collective(awaited, SPINDRIFT_OK);
}

TEST_P(GroupThreads, OneThatWaitsSeesACloseOrACancelAndNothingAfterIt) {
    for (const std::uint32_t id : {0, 1}) {
        std::optional<Group> group{std::in_place, endpoints[0], Group::Options{addresses, 0, id}};
        ASSERT_EQ(group->post(with_context(op::barrier())), SPINDRIFT_OK);
        auto awaited = start_waiting(0);
        if (id == 0) {
            group.reset();
        } else {
            EXPECT_EQ(endpoints[0].cancel(kContext), SPINDRIFT_OK);
        }
        expect_collective(awaited, SPINDRIFT_CANCELLED);
    }
    EXPECT_FALSE(endpoints[1].wait(20ms));
    EXPECT_FALSE(endpoints[0].wait(20ms));
}

struct BackgroundGroups : GroupThreads {
    // With a worker, this lets the thread act.
    void SetUp() override { ASSERT_EQ(endpoints[0].poll({}), 0U); }

    void post_sums() {
        for (std::uint32_t rank = 0; rank < 2; ++rank) {
            std::vector<std::uint32_t>& vector = vectors.at(rank) = std::vector<std::uint32_t>(300'000, 1 + rank);
            ASSERT_EQ(groups.at(rank).post(with_context(op::all_reduce(vector.data(), vector.data(), vector.size()))),
                      SPINDRIFT_OK);
        }
    }

    std::array<std::vector<std::uint32_t>, 2> vectors;
    std::array<Group, 2> groups{Group{endpoints[0], {addresses, 0}}, Group{endpoints[1], {addresses, 1}}};
};

TEST_P(BackgroundGroups, ARankThatDoesNotPollDoesItsPartAndLosesNoCompletion) {
    std::array<std::byte, 8> memory{};
    const Region region = endpoints[1].expose(memory);
    // The second finds the thread asleep.
    for (const auto pause : {0ms, 300ms}) {
        std::this_thread::sleep_for(pause);
        ASSERT_EQ(
            endpoints[0].post(op::read(endpoints[0].import_region(region.handle()), 0, std::span{memory}.first(0))),
            SPINDRIFT_OK);
        post_sums();
        auto other = start_waiting(1);
        expect_collective(other, SPINDRIFT_OK);
        std::multiset<int> verbs;
        for (int count = 0; count < 2; ++count) verbs.insert(endpoints[0].wait(kPatience).value().verb);
        EXPECT_EQ(verbs, (std::multiset<int>{SPINDRIFT_READ, SPINDRIFT_COLLECTIVE}));
        EXPECT_EQ(vectors[0], std::vector<std::uint32_t>(300'000, 3));
    }
}

TEST_P(BackgroundGroups, TheDescriptorTellsOfWhatEndedMeanwhile) {
    pollfd ready{.events = POLLIN};
    ASSERT_EQ(spindrift_endpoint_descriptor(endpoints[0].get(), &ready.fd), SPINDRIFT_OK);
    Collective barrier = with_context(op::barrier());
    barrier.timeout_ns = 20'000'000;
    ASSERT_EQ(groups[0].post(barrier), SPINDRIFT_OK);
    while (!groups[0].describe().starts_with("failed")) std::this_thread::sleep_for(1ms);
    ASSERT_EQ(::poll(&ready, 1, 0), 1);
    EXPECT_EQ(endpoints[0].wait(kPatience).value().status, SPINDRIFT_TIMED_OUT);
}

// For each rank one thread waits, one opens groups, sums and closes them, and one posts writes.
TEST_P(GroupThreads, GroupsComeAndGoBesideTheApplicationsOperations) {
    constexpr std::uint32_t kRounds = 6;
    constexpr std::uint32_t kWrites = 200;
    std::array<std::array<std::byte, 8>, 2> targets{};
    const std::array regions{endpoints[1].expose(targets[1]), endpoints[0].expose(targets[0])};
    std::array<std::atomic<std::uint32_t>, 2> sums{};
    std::atomic<unsigned> finished{0};
    std::vector<std::jthread> threads;
    for (std::uint32_t rank = 0; rank < 2; ++rank) {
        // With a worker, only an endpoint that has had a group lets two threads post.
        const Group first{endpoints.at(rank), {{addresses[rank]}, 0, kRounds}};
        threads.emplace_back([&, rank] {
            for (std::uint32_t count = 0; count < kRounds + kWrites; ++count) {
                const Completion done = endpoints.at(rank).wait(kPatience).value();
                EXPECT_EQ(std::tie(done.context, done.status), std::tuple(kContext, SPINDRIFT_OK));
                if (done.verb != SPINDRIFT_COLLECTIVE) continue;
                ++sums.at(rank);
                sums.at(rank).notify_one();
            }
            // The other rank may still need this one's answers.
            for (++finished; finished != 2;) EXPECT_FALSE(endpoints.at(rank).wait(1ms));
        });
        threads.emplace_back([&, rank] {
            for (std::uint32_t round = 0; round < kRounds; ++round) {
                Group group{endpoints.at(rank), {addresses, rank, round}};
                std::vector<std::uint32_t> vector(round % 2 == 0 ? 10 : 5000, rank + round);
                ASSERT_EQ(group.post(with_context(op::all_reduce(vector.data(), vector.data(), vector.size()))),
                          SPINDRIFT_OK);
                sums.at(rank).wait(round);
                EXPECT_EQ(vector, std::vector(vector.size(), 2 * round + 1));
            }
        });
        threads.emplace_back([&, rank] {
            static constexpr std::array<std::byte, 8> kBytes{};
            Op write = op::write(endpoints.at(rank).import_region(regions.at(rank).handle()), 0, kBytes);
            write.context = kContext;
            for (std::uint32_t count = 0; count < kWrites; ++count) {
                EXPECT_EQ(endpoints.at(rank).post(write), SPINDRIFT_OK);
                std::this_thread::sleep_for(50us);
            }
        });
    }
}

INSTANTIATE_TEST_SUITE_P(Progress, GroupThreads, ::testing::Values("inline", "auto", "worker"));
INSTANTIATE_TEST_SUITE_P(Progress, BackgroundGroups, ::testing::Values("auto", "worker"));

}  // namespace
}  // namespace spindrift::testing
