// Each way of making progress, with real threads and the real clock.
#include <gtest/gtest.h>

#include <set>

#include "tests/runtime/harness.hpp"
#include "tests/support/process.hpp"

namespace spindrift::testing {
namespace {

class Threads : public ::testing::TestWithParam<const char*> {
protected:
    void open(Node::Options options = {}, std::size_t queues = 1) {
        options.insert(options.end(), {{"progress", GetParam()}, {"idle", "sleep"}});
        while (cables.size() < queues) cables.push_back(std::make_shared<Cable>());
        node.emplace(open_node(link_over(cables), options));
    }
    // Only inline progress needs anyone to poll the target.
    Pair& add_pair() {
        Pair& pair = pairs.emplace_back(*node);
        pair.polls_target = false;
        if (std::string_view{GetParam()} != "inline") return pair;
        pollers.emplace_back([&pair](const std::stop_token& stop) {
            while (!stop.stop_requested()) pair.target.wait(std::span<Completion>{}, 10ms);
        });
        return pair;
    }

    std::vector<std::shared_ptr<Cable>> cables;
    std::optional<Node> node;
    std::deque<Pair> pairs;
    std::vector<std::jthread> pollers;
};

INSTANTIATE_TEST_SUITE_P(Progress, Threads, ::testing::Values("inline", "auto", "worker"),
                         [](const auto& mode) { return mode.param; });

TEST_P(Threads, ConcurrentFetchAddsFromSeveralEndpointsReturnEachValueOnce) {
    constexpr std::size_t kEach = 300;
    open({{"workers", "2"}, {"endpoints", "3"}, {"config", source_path("config/lossy.toml")}}, 2);
    for (int i = 0; i < 3; ++i) add_pair();
    std::array<std::vector<std::uint64_t>, 3> tickets;
    std::vector<std::jthread> clients;
    for (std::size_t i = 0; i < tickets.size(); ++i) {
        clients.emplace_back([&, i] {
            const Remote counter = pairs[i].initiator.import_region(pairs[1].region.handle());
            const std::vector adds(kEach, op::fetch_atomic(counter, 0, SPINDRIFT_ADD, std::uint64_t{1}));
            ASSERT_EQ(pairs[i].initiator.post(adds), kEach);
            while (tickets.at(i).size() < kEach) tickets.at(i).push_back(pairs[i].next().value);
        });
    }
    clients.clear();
    std::set<std::uint64_t> all;
    for (const auto& some : tickets) all.insert(some.begin(), some.end());
    EXPECT_EQ(all.size(), 3 * kEach);
    EXPECT_EQ(*all.rbegin(), 3 * kEach - 1);
}

TEST_P(Threads, AHundredSwapsUnderLossyTrafficFailNothing) {
    open({{"config", source_path("config/lossy.toml")}});
    Pair& pair = add_pair();
    std::atomic<unsigned> rounds = 0;
    const std::jthread traffic{[&](const std::stop_token& stop) {
        for (; !stop.stop_requested(); ++rounds) EXPECT_TRUE(pair.round_trip(40000));
    }};
    const std::array controllers{"nscc", "swift", "rccc", "dcqcn", "nscc+rccc", "fixed"};
    const std::array policies{"reps", "bitmap", "oblivious", "mixed", "ecmp"};
    for (unsigned swap = 0; swap < 100; ++swap) {
        while (rounds <= swap / 4) std::this_thread::sleep_for(100us);
        const std::string controller =
            swap % 20 == 19 ? build_path("cc/fixed.bpf.o") : controllers.at(swap % controllers.size());
        for (Endpoint* endpoint : {&pair.initiator, &pair.target}) {
            endpoint->swap_program(SPINDRIFT_CONTROLLER, controller);
            endpoint->swap_program(SPINDRIFT_PATH_POLICY, policies.at(swap % policies.size()), "198.18.0.0/16");
            if (swap % 7 == 6) endpoint->roll_back_program(SPINDRIFT_CONTROLLER);
        }
        std::this_thread::sleep_for(100us);
    }
    EXPECT_GT(pair.count("retransmits"), 0U);
    EXPECT_EQ(pair.count("program_faults"), 0U);
}

// The sanitizers report a byte that lands after the revoke.
TEST_P(Threads, NoByteLandsAfterARevoke) {
    open();
    Pair& pair = add_pair();
    const std::vector<std::byte> data = pattern(pair.memory.size(), 1);
    const std::vector writes(200, op::write(pair.remote, 0, data));
    ASSERT_EQ(pair.initiator.post(writes), writes.size());
    ASSERT_EQ(pair.next().status, SPINDRIFT_OK);
    pair.region.revoke();
    std::memset(pair.memory.data(), 0, pair.memory.size());
    pair.initiator.cancel(0);
    for (std::size_t left = writes.size() - 1; left > 0; --left) pair.next();
    EXPECT_TRUE(pair.memory == std::vector<std::byte>(data.size()));
}

TEST_P(Threads, AFullQueueSaysTryAgainAndEveryOperationCompletesOnce) {
    open({{"max-operations", "64"}});
    Pair& pair = add_pair();
    std::vector receives(100, op::receive({}));
    for (std::size_t i = 0; i < receives.size(); ++i) receives[i].context = i;
    Status why = SPINDRIFT_OK;
    ASSERT_EQ(pair.initiator.post(receives, &why), 64U);
    EXPECT_EQ(why, SPINDRIFT_TRY_AGAIN);

    EXPECT_EQ(pair.initiator.cancel(63), SPINDRIFT_OK);
    EXPECT_EQ(pair.next().status, SPINDRIFT_CANCELLED);
    EXPECT_EQ(pair.finish(Op{.verb = 99}).status, SPINDRIFT_INVALID_ARGUMENT);
    EXPECT_EQ(pair.finish(op::fence(12345)).status, SPINDRIFT_INVALID_ARGUMENT);
    pair.initiator.shut_down();
    std::set<std::uint64_t> closed;
    for (int i = 0; i < 63; ++i) {
        if (const Completion done = pair.next(); done.status == SPINDRIFT_CLOSED) closed.insert(done.context);
    }
    EXPECT_EQ(closed.size(), 63U);
    EXPECT_FALSE(pair.initiator.wait(1ms));
}

TEST_P(Threads, AnOperationThatWaitsForAConnectionCanBeCancelled) {
    open({{"max-connections", "2"}});
    Pair& pair = add_pair();
    for (std::uint64_t i = 0; i < 3; ++i) {
        Op write = op::write({pair.initiator.add_peer("198.18.9." + std::to_string(i + 1)), 0, 1, 0}, 0, {});
        write.context = i;
        ASSERT_EQ(pair.initiator.post(write), SPINDRIFT_OK);
    }
    EXPECT_EQ(pair.initiator.cancel(2), SPINDRIFT_OK);
    EXPECT_EQ(pair.next().status, SPINDRIFT_CANCELLED);
}

TEST_P(Threads, SilentPeersThatTakeEveryConnectionAndOperationHoldUpNoLiveOne) {
    open({{"max-connections", "16"}, {"max-operations", "64"}});
    Pair& pair = add_pair();
    for (int host = 1; host <= 64; ++host) {
        const Peer silent = pair.initiator.add_peer("198.18.9." + std::to_string(host));
        ASSERT_EQ(pair.initiator.post(op::write({silent, 0, 1, 0}, 0, {})), SPINDRIFT_OK);
    }
    for (int round = 0; round < 3; ++round) EXPECT_TRUE(pair.round_trip(100));
}

TEST_P(Threads, AFenceFailsUntilTheFailureBeforeItHasBeenPolled) {
    open();
    Pair& pair = add_pair();
    const std::vector<std::byte> flag = pattern(8, 1);
    Op refused = op::write(pair.remote, pair.memory.size(), flag);
    Error::unless_ok(spindrift_op_counter_open(pair.initiator.get(), &refused.counter));
    ASSERT_EQ(pair.initiator.post(refused), SPINDRIFT_OK);
    spindrift_counts counts{};
    for (const auto end = std::chrono::steady_clock::now() + 60s;
         counts.failures == 0 && std::chrono::steady_clock::now() < end;) {
        pair.initiator.poll({});
        if (pair.polls_target) pair.target.poll({});
        spindrift_op_counter_read(pair.initiator.get(), refused.counter, &counts);
    }
    ASSERT_EQ(pair.initiator.post(std::array{op::fence(pair.remote.peer), op::write(pair.remote, 0, flag)}), 2U);
    for (const Status status : {SPINDRIFT_BAD_RANGE, SPINDRIFT_DEPENDENCY_FAILED, SPINDRIFT_DEPENDENCY_FAILED})
        EXPECT_EQ(pair.next().status, status);
    EXPECT_EQ(pair.finish(op::fence(pair.remote.peer)).status, SPINDRIFT_OK);
    pair.region.revoke();
    EXPECT_EQ(pair.memory[0], std::byte{0});
}

TEST_P(Threads, ClosingWithWorkPendingForADeadPeerReturns) {
    open();
    Pair& pair = add_pair();
    ASSERT_TRUE(pair.round_trip(100));
    cables[0]->swallows = true;
    ASSERT_EQ(pair.initiator.post(op::write(pair.remote, 0, pair.memory)), SPINDRIFT_OK);
    pair.initiator.shut_down();
    const auto start = std::chrono::steady_clock::now();
    pollers.clear();
    pairs.clear();
    EXPECT_LT(std::chrono::steady_clock::now() - start, 30s);  // half the peer timeout
}

TEST_P(Threads, IdleThreadsGiveUpTheirCoresAndStillAnswer) {
    open();
    Pair& pair = add_pair();
    ASSERT_TRUE(pair.round_trip(100));
    const std::clock_t before = std::clock();
    std::this_thread::sleep_for(200ms);
    EXPECT_LT(std::clock() - before, CLOCKS_PER_SEC / 10);  // one spinning thread would use twice this
    EXPECT_TRUE(pair.round_trip(100));
}

}  // namespace
}  // namespace spindrift::testing
