#include <fmt/core.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <csignal>
#include <list>
#include <numeric>
#include <set>

#include "spindrift/collective.hpp"
#include "tests/support/process.hpp"

namespace spindrift::testing {
namespace {

using namespace std::chrono_literals;

std::string loopback(int host) { return fmt::format("127.{}.{}.{}", 1 + getpid() / 256 % 254, getpid() % 256, host); }

void expect_right(const Outcome& run, std::string_view algorithm) {
    ASSERT_EQ(run.status, 0) << run;
    EXPECT_EQ(run.json()["algorithm"].text(), algorithm) << run;
    EXPECT_EQ(run.json()["mismatches"].count(), 0U) << run;
    EXPECT_GT(run.json()["time_us"].number(), 0) << run;
}

Words udp_rank(int host, std::string_view arguments) {
    return tool(fmt::format("collective {} --port udp --idle sleep --address {} --peers {},{},{}", arguments,
                            loopback(host), loopback(1), loopback(2), loopback(3)));
}

TEST(CollectiveApi, CompletesThroughPollAmongTheApplicationsOperations) {
    for (const char* progress : {"inline", "auto", "worker"}) {
        Node node{{{"progress", progress}}};
        std::array endpoints{node.open_endpoint(), node.open_endpoint()};
        const std::vector<std::string> addresses{endpoints[0].address(), endpoints[1].address()};
        std::array groups{Group{endpoints[0], {addresses, 0}}, Group{endpoints[1], {addresses, 1}}};
        std::vector<std::vector<std::int64_t>> vectors(2, std::vector<std::int64_t>(100'003));
        for (std::size_t rank = 0; rank < 2; ++rank) {
            std::iota(vectors[rank].begin(), vectors[rank].end(), rank);
            Collective sum = op::all_reduce(vectors[rank].data(), vectors[rank].data(), vectors[rank].size());
            sum.context = 7;
            ASSERT_EQ(groups.at(rank).post(sum), SPINDRIFT_OK);
        }
        std::array<std::byte, 8> memory{};
        const Region region = endpoints[1].expose(memory);
        ASSERT_EQ(endpoints[0].post(op::write_notify(endpoints[0].import_region(region.handle()), 0, memory, 1)),
                  SPINDRIFT_OK);

        std::multiset<std::pair<int, std::uint64_t>> seen;
        for (const auto end = std::chrono::steady_clock::now() + kPatience;
             seen.size() < 4 && std::chrono::steady_clock::now() < end;) {
            for (Endpoint& endpoint : endpoints) {
                if (Completion done; endpoint.poll({&done, 1}) == 1) {
                    EXPECT_EQ(done.status, SPINDRIFT_OK);
                    seen.emplace(done.verb, done.context);
                }
            }
        }
        EXPECT_EQ(seen, (std::multiset<std::pair<int, std::uint64_t>>{{SPINDRIFT_WRITE_NOTIFY, 0},
                                                                      {SPINDRIFT_NOTIFICATION, region.key()},
                                                                      {SPINDRIFT_COLLECTIVE, 7},
                                                                      {SPINDRIFT_COLLECTIVE, 7}}));
        EXPECT_EQ(vectors[0], vectors[1]);
        EXPECT_EQ(vectors[0].back(), 2 * 100'002 + 1);
    }
}

TEST(CollectiveApi, EachHelperDescribesItsKind) {
    Node node;
    std::array endpoints{node.open_endpoint(), node.open_endpoint()};
    const std::vector<std::string> addresses{endpoints[0].address(), endpoints[1].address()};
    std::array groups{Group{endpoints[0], {addresses, 0}}, Group{endpoints[1], {addresses, 1}}};
    const auto perform = [&](const std::array<Collective, 2>& both) {
        for (std::size_t rank = 0; rank < 2; ++rank) ASSERT_EQ(groups.at(rank).post(both.at(rank)), SPINDRIFT_OK);
        const auto end = std::chrono::steady_clock::now() + kPatience;
        for (std::size_t ended = 0, turn = 0; ended < 2; ++turn) {
            ASSERT_LT(std::chrono::steady_clock::now(), end);
            Completion done{};
            ended += endpoints.at(turn % 2).poll({&done, 1});
            ASSERT_EQ(done.status, SPINDRIFT_OK);
        }
    };
    using Four = std::array<std::int16_t, 4>;
    const Four a{1, 2, 3, 4};
    const Four b{-9, 10, 11, 12};
    Four x{};
    Four y{};
    perform({op::reduce(a.data(), nullptr, 4, 1, SPINDRIFT_AVERAGE),
             op::reduce(b.data(), y.data(), 4, 1, SPINDRIFT_AVERAGE)});
    EXPECT_EQ(y, (Four{-4, 6, 7, 8}));
    perform({op::gather(a.data(), x.data(), 2, 0), op::gather(b.data(), nullptr, 2, 0)});
    EXPECT_EQ(x, (Four{1, 2, -9, 10}));
    perform({op::scatter(nullptr, x.data(), 2, 1), op::scatter(b.data(), y.data(), 2, 1)});
    EXPECT_EQ(std::tie(x[0], x[1], y[0], y[1]), std::tuple(-9, 10, 11, 12));
    const std::array<std::uint64_t, 8> shares{1, 3, 1, 3, /* rank 1: */ 3, 1, 3, 1};
    perform({op::all_to_all_v(a.data(), x.data(), shares.data()), op::all_to_all_v(b.data(), y.data(), &shares[4])});
    EXPECT_EQ(std::tie(x, y), std::tuple(Four{1, -9, 10, 11}, Four{2, 3, 4, 12}));
    std::array truths{true, false};
    perform({op::all_reduce(truths.data(), truths.data(), 1), op::all_reduce(&truths[1], &truths[1], 1)});
    EXPECT_EQ(truths, (std::array{true, true}));
}

TEST(CollectiveApi, EndsByDeadlineCancelOrShutDown) {
    Node node;
    Endpoint alice = node.open_endpoint();
    const Endpoint bob = node.open_endpoint();
    const auto status_after = [&](std::uint32_t id, std::uint64_t timeout_ns, const std::function<void()>& act) {
        Group group{alice, {{alice.address(), bob.address()}, 0, id}};
        Collective barrier = op::barrier();
        barrier.timeout_ns = timeout_ns;
        EXPECT_EQ(group.post(barrier), SPINDRIFT_OK);
        act();
        return alice.wait(kPatience).value().status;
    };
    EXPECT_EQ(status_after(0, 1'000'000, [] {}), SPINDRIFT_TIMED_OUT);
    EXPECT_EQ(status_after(1, 0, [&] { EXPECT_EQ(alice.cancel(0), SPINDRIFT_OK); }), SPINDRIFT_CANCELLED);
    EXPECT_EQ(status_after(2, 0, [&] { alice.shut_down(); }), SPINDRIFT_CLOSED);
}

TEST(CollectiveApi, AFailureThatIsKeptForTheProgramStillFailsAFence) {
    Node node{{{"progress", "inline"}}};
    Endpoint alice = node.open_endpoint();
    Endpoint bob = node.open_endpoint();
    const Group group{alice, {{alice.address()}, 0}};
    Op write = op::write({alice.add_peer(bob.address()), 0, 1, 0}, 0, {});
    Error::unless_ok(spindrift_op_counter_open(alice.get(), &write.counter));
    ASSERT_EQ(alice.post(write), SPINDRIFT_OK);
    spindrift_counts counts{};
    for (int turn = 0; turn < 1'000'000 && counts.failures == 0; ++turn) {
        bob.poll({});
        alice.poll({});
        spindrift_op_counter_read(alice.get(), write.counter, &counts);
    }
    ASSERT_EQ(alice.post(op::fence(write.peer)), SPINDRIFT_OK);
    EXPECT_EQ(alice.wait(kPatience).value().status, SPINDRIFT_BAD_KEY);
    EXPECT_EQ(alice.wait(kPatience).value().status, SPINDRIFT_DEPENDENCY_FAILED);
}

TEST(CollectiveApi, ClosingAnEndpointOrItsNodeClosesItsGroups) {
    for (const bool closes_node : {false, true}) {
        const auto open_node = [](const std::string& address) {
            const std::array<spindrift_setting, 4> settings{
                {{"port", "udp"}, {"address", address.c_str()}, {"telemetry", "off"}, {"peer-timeout", "100s"}}};
            const spindrift_node_options options{sizeof options, settings.data(), settings.size()};
            spindrift_node* node = nullptr;
            Error::unless_ok(spindrift_node_open(&options, &node));
            return std::unique_ptr<spindrift_node, void (*)(spindrift_node*)>{node, spindrift_node_close};
        };
        const std::vector<std::string> addresses{loopback(1), loopback(2)};
        Endpoint stayer = Node{{{"port", "udp"}, {"address", addresses[1]}, {"telemetry", "off"}}}.open_endpoint();
        Group group{stayer, {addresses, 1}};

        auto node = open_node(addresses[0]);
        spindrift_endpoint* leaver = nullptr;
        ASSERT_EQ(spindrift_endpoint_open(node.get(), &leaver), SPINDRIFT_OK);
        const std::array names{addresses[0].c_str(), addresses[1].c_str()};
        const spindrift_group_options options{.size = sizeof options, .addresses = names.data(), .ranks = 2};
        spindrift_group* left_open = nullptr;
        ASSERT_EQ(spindrift_group_open(leaver, &options, &left_open), SPINDRIFT_OK);
        closes_node ? node.reset() : spindrift_endpoint_close(leaver);

        ASSERT_EQ(group.post(op::barrier()), SPINDRIFT_OK);
        EXPECT_EQ(stayer.wait(kPatience).value().status, SPINDRIFT_PEER_RESET);
        EXPECT_EQ(group.describe(), "failed: rank 0 has closed the group");
    }
}

TEST(CollectiveApi, TheGroupsQueuesAndContextsAreRefusedToTheApplication) {
    Node node;
    Endpoint endpoint = node.open_endpoint();
    const Group alone{endpoint, {{endpoint.address()}}};
    constexpr std::uint64_t kOfTheGroup = 0xc011'0000'0008'0a00;  // of its receive for other ranks' aborts
    EXPECT_EQ(endpoint.post({.verb = SPINDRIFT_MESSAGE_RECEIVE, .queue = 4095}), SPINDRIFT_INVALID_ARGUMENT);
    EXPECT_EQ(endpoint.post({.verb = SPINDRIFT_RECEIVE, .context = kOfTheGroup}), SPINDRIFT_INVALID_ARGUMENT);
    EXPECT_EQ(endpoint.cancel(kOfTheGroup), SPINDRIFT_NOT_FOUND);
    EXPECT_EQ(endpoint.post({.verb = SPINDRIFT_MESSAGE_RECEIVE, .queue = 4093, .context = 0xc011'1234'5678'0000}),
              SPINDRIFT_OK);
}

TEST(CollectiveApi, BadOptionsNameTheCause) {
    Node node;
    const Endpoint endpoint = node.open_endpoint();
    const std::string own = endpoint.address();
    const std::vector<std::pair<Group::Options, std::string>> cases{
        {{{}}, "1 to 1024 ranks"},       {{{own}, 1}, "the ranks are 0 to 0"},
        {{{own, own}}, "twice"},         {{{"198.18.0.9", own}}, "rank 0 is at 198.18.0.9"},
        {{{own, "nowhere"}}, "nowhere"}, {{{own}, 0, 0, 4}, "traffic classes"},
    };
    for (const auto& [options, cause] : cases) {
        EXPECT_THROW(Group(endpoint, options), Error);
        EXPECT_NE(std::string{spindrift_last_error()}.find(cause), std::string::npos) << spindrift_last_error();
    }
    Group alone{endpoint, {{own}}};
    EXPECT_EQ(alone.post(op::broadcast<float>(nullptr, 0, 1)), SPINDRIFT_INVALID_ARGUMENT);
}

TEST(CollectiveTool, TheExampleSums) {
    const Outcome example = run({build_path("apps/examples/sum")});
    EXPECT_TRUE(example.status == 0 && example.prints("ok: 2 4 1")) << example;
}

TEST(CollectiveTool, TheModelGivesTheKeysAndTheColumns) {
    const Outcome one = run_tool("sim --collective allreduce --ranks 4 --size 64K --algorithm in-network --json");
    expect_right(one, "in-network");
    EXPECT_GT(one.json()["bytes_sent_per_rank"].count(), 65536U);

    const Outcome sweep = run_tool("sim --collective all-gather --ranks 3 --size 12,3K --algorithm in-network");
    EXPECT_EQ(sweep.status, 0) << sweep;
    for (const char* text : {"size", "time", "algbw", "busbw", "#wrong", "3072", "direct"})
        EXPECT_TRUE(sweep.prints(text)) << sweep;
    EXPECT_TRUE(sweep.says("All ranks use the direct algorithm")) << sweep;
}

TEST(CollectiveTool, BadFlagsExitWithTwo) {
    for (const char* line :
         {"sim --collective scan", "sim --collective reduce --reduction xor", "sim --collective allreduce --ranks 1",
          "sim --pattern incast --ranks 4", "sim --collective allreduce --senders 4",
          "sim --collective broadcast --ranks 4 --root 4", "sim --collective allreduce --ranks 256 --size 16GiB",
          "collective", "collective alltoall --in-place", "collective barrier --port ring",
          "collective barrier --peers 127.0.0.2 --port udp"}) {
        const Outcome refused = run_tool(line);
        EXPECT_TRUE(refused.status == 2 && refused.out.empty() && !refused.err.empty()) << refused;
    }
}

TEST(CollectiveTool, ProcessesGetTheRightResultsUnderLoss) {
    for (const char* algorithm : {"direct", "ring", "in-network"}) {
        expect_right(
            run_tool(fmt::format("collective allreduce --ranks 3 --size 100002 --type fp16 --iterations 2 --warm-up 0 "
                                 "--loss 0.01 --json --algorithm {}",
                                 algorithm)),
            algorithm);
    }
}

TEST(CollectiveTool, ProcessesThatDisagreeAllFail) {
    std::list<Process> ranks;
    for (int host = 1; host <= 3; ++host)
        ranks.emplace_back(udp_rank(host, host == 2 ? "allreduce --size 8K" : "allreduce --size 4K"));
    for (Process& rank : ranks) {
        const Outcome ended = rank.wait();
        EXPECT_TRUE(ended.status == 1 && (ended.says("posted allreduce of") || ended.says("the ranks differ")))
            << ended;
    }
}

TEST(CollectiveTool, AKilledProcessFailsTheOthers) {
    std::list<Process> ranks;
    for (int host = 1; host <= 3; ++host)
        ranks.emplace_back(udp_rank(host, "allreduce --size 8,16MiB --iterations 300 --peer-timeout 1s"));
    ASSERT_TRUE(ranks.back().await("#wrong")) << ranks.back().output();
    ranks.back().signal(SIGKILL);
    ranks.pop_back();
    for (Process& rank : ranks) {
        const Outcome ended = rank.wait();
        EXPECT_TRUE(ended.status == 1 && ended.says("silent")) << ended;
    }
}

TEST(CollectiveTool, TheSwitchReduces) {
    const TemporaryFolder folder;
    const auto port = [&](int host) { return "memif:" + folder.path(std::to_string(host)); };
    Process switching{
        tool(fmt::format("switch --port {},{},{} --reducer 198.18.1.100/24 --json", port(1), port(2), port(3)))};
    ASSERT_TRUE(switching.await("Switching")) << switching.output();
    std::list<Process> ranks;
    for (int host = 1; host <= 3; ++host) {
        ranks.emplace_back(
            tool(fmt::format("collective allreduce --size 300000 --iterations 2 --warm-up 0 --port {} --address "
                             "198.18.1.{}/24 --idle sleep "
                             "--trimming on --peers 198.18.1.1,198.18.1.2,198.18.1.3 --reducer 198.18.1.100 --json",
                             port(host), host)));
    }
    for (Process& rank : ranks) expect_right(rank.wait(), "in-network");
    const Outcome device = switching.stop();
    ASSERT_EQ(device.status, 0) << device;
    EXPECT_EQ(device.json()["reducer"]["groups"].count(), 1U) << device;
    EXPECT_GE(device.json()["reducer"]["chunks"].count(), 3 * 300000 / 4096U) << device;
}

}  // namespace
}  // namespace spindrift::testing
