#include <gtest/gtest.h>

#include <fstream>
#include <sstream>

#include "telemetry/snapshot.hpp"
#include "tests/runtime/harness.hpp"
#include "tests/support/process.hpp"

namespace spindrift::testing {
namespace {

Node node_with(const Node::Options& options, Duration step = {}) {
    return open_node(link_over({std::make_shared<Cable>()}), options, step);
}

TEST(Statistics, PeersAndPathsAccountForWhatTheEndpointCounted) {
    Node node = node_with({{"progress", "inline"}, {"loss", "0.03"}, {"mark", "0.1"}, {"cc", "nscc"}}, 2us);
    Pair pair{node};
    for (int i = 0; i < 40; ++i) ASSERT_TRUE(pair.round_trip(64 << 10));

    const std::vector<spindrift_flow> flows = pair.initiator.flows();
    ASSERT_EQ(flows.size(), 1U);
    const spindrift_flow& flow = flows[0];
    EXPECT_EQ(flow.peer, pair.target.address());
    EXPECT_GT(flow.retransmits, 0U);
    EXPECT_EQ(flow.retransmits, pair.count("retransmits"));
    EXPECT_GT(flow.marks, 0U);
    EXPECT_GE(flow.bytes, 40U << 16);
    EXPECT_GE(flow.smoothed_rtt_ns, flow.min_rtt_ns);
    EXPECT_NE(std::string{flow.exports}.find('='), std::string::npos);

    const std::vector<spindrift_path> paths = pair.initiator.paths();
    ASSERT_GT(paths.size(), 1U);
    EXPECT_GT(paths.front().losses, 0U) << "the worst comes first";
    std::uint64_t losses = 0;
    for (const spindrift_path& path : paths) losses += path.losses;
    EXPECT_EQ(losses, flow.losses);

    const std::uint64_t median = spindrift_latency_ns(pair.initiator.get(), 0.5);
    EXPECT_GT(median, 0U);
    EXPECT_GE(spindrift_latency_ns(pair.initiator.get(), 1), median);
    EXPECT_EQ(spindrift_latency_ns(pair.target.get(), 0.5), 0U);
}

TEST(Statistics, RoundTripsAreMeasuredWhateverBaseRttSays) {
    for (const char* profile : {"ip", "local"}) {
        Node node = node_with({{"progress", "inline"}, {"base-rtt", "100ms"}, {"profile", profile}}, 50ns);
        Pair pair{node};
        ASSERT_TRUE(pair.round_trip(8));
        ASSERT_FALSE(pair.initiator.flows().empty());
        for (const spindrift_flow& flow : pair.initiator.flows()) {
            EXPECT_GT(flow.min_rtt_ns, 0U) << profile;
            EXPECT_GE(flow.smoothed_rtt_ns, flow.min_rtt_ns) << profile;
            EXPECT_LT(flow.smoothed_rtt_ns, 100'000U) << profile;
        }
        for (const spindrift_path& path : pair.initiator.paths()) EXPECT_LT(path.rtt_ns, 100'000U) << profile;
    }
}

TEST(Statistics, TheFileOfAnotherProcessWithOurPidIsKept) {
    const TemporaryFolder folder;
    const std::string pid = std::to_string(getpid());
    folder.write(pid + ".json", "theirs");
    for (int life = 0; life < 2; ++life) runtime::add_to_stats_file(folder.path(), {5});
    EXPECT_EQ(folder.read(pid + ".json"), "theirs");
    EXPECT_EQ(Json::parse(folder.read(pid + "-2.json"))["counters"]["tx_packets"].count(), 10U);
}

TEST(Statistics, APortIsTheSumOfItsQueuesAndEveryPeerIsListed) {
    constexpr std::size_t kQueues = 20;  // more peers than one errand copies
    Node node = node_with({{"progress", "inline"},
                           {"endpoints", "20"},
                           {"max-operations", "64"},
                           {"max-peers", "64"},
                           {"max-connections", "64"},
                           {"idle-timeout", "60s"}},
                          50ns);
    std::vector<Endpoint> endpoints;
    while (endpoints.size() < 2 * kQueues) endpoints.push_back(node.open_endpoint());
    for (std::size_t queue = 0; queue < kQueues; ++queue) {
        ASSERT_TRUE(Pair(endpoints[0], endpoints[2 * queue + 1]).round_trip(8));
    }

    std::uint64_t sum = 0;
    for (std::size_t queue = 0; queue < kQueues; ++queue) sum += endpoints[2 * queue + 1].counters().at("tx_packets");
    std::uint64_t of_port = 0;
    ASSERT_STREQ(spindrift_counter_name(0), "tx_packets");
    spindrift_port_counters_read(endpoints[1].get(), &of_port, 1);
    EXPECT_GE(sum, 2 * kQueues);
    EXPECT_EQ(of_port, sum);

    const std::vector<spindrift_flow> flows = endpoints[0].flows();
    EXPECT_EQ(flows.size(), kQueues);
    EXPECT_TRUE(std::ranges::is_sorted(flows, std::greater{}, &spindrift_flow::smoothed_rtt_ns));
}

TEST(Statistics, ThePollingThreadDoesTheReading) {
    Node node = node_with({{"progress", "inline"}});
    Pair pair{node};
    std::atomic<bool> failed = false;
    const std::jthread poller{[&](const std::stop_token& stop) {
        while (!stop.stop_requested()) failed = failed || !pair.round_trip(4096);
    }};

    // A reader steps in while the poller has lost its core, so on a loaded machine this takes several tries.
    EXPECT_TRUE(eventually([&] {
        std::thread::id looker;
        pair.initiator.get()->endpoint.observe(
            [&](const engine::Engine&, Time) { looker = std::this_thread::get_id(); });
        return looker == poller.get_id();
    }));
    const auto read = [&] {
        for (std::uint64_t i = 0, last = 0; i < 20; ++i) {
            const std::uint64_t sent = pair.count("tx_packets");
            EXPECT_GE(sent, std::exchange(last, sent));
            pair.initiator.paths();
        }
    };
    std::jthread second_reader{read};
    read();
    second_reader.join();
    EXPECT_FALSE(failed);
}

TEST(Statistics, AQueueThatTakesNothingIsAnAnomalyAndASlowOneIsNot) {
    const auto cable = std::make_shared<Cable>();
    Node node = open_node(link_over({cable}), {{"progress", "inline"}}, 100us);
    Pair pair{node};
    const auto stalls = [&] {
        std::vector<spindrift_anomaly> all = pair.initiator.anomalies();
        std::erase_if(all, [](const auto& anomaly) { return std::string_view{anomaly.kind} != "transmit-stalled"; });
        return all;
    };
    const auto block_for = [&](int turns) {
        cable->room = 0;
        ASSERT_EQ(pair.initiator.post(op::atomic(pair.remote, 0, SPINDRIFT_ADD, 1)), SPINDRIFT_OK);
        for (int turn = 0; turn < turns; ++turn) pair.initiator.poll({});
        cable->room = port::kBurst;
        ASSERT_EQ(pair.next().status, SPINDRIFT_OK);
    };
    for (int i = 0; i < 10; ++i) block_for(300);
    EXPECT_TRUE(stalls().empty());
    block_for(3000);
    block_for(3000);
    ASSERT_EQ(stalls().size(), 1U);
    EXPECT_EQ(stalls()[0].count, 2U);
}

TEST(Statistics, TheEnginesAnomaliesNameThePeerAndTheEvidence) {
    Node node = node_with({{"progress", "inline"}, {"mark", "1"}, {"cc", "fixed"}}, 1us);
    Pair pair{node};
    for (int i = 0; i < 100; ++i) ASSERT_TRUE(pair.round_trip(8));
    const std::vector<spindrift_anomaly> anomalies = pair.initiator.anomalies();
    ASSERT_EQ(anomalies.size(), 1U);
    EXPECT_STREQ(anomalies[0].kind, "marks-without-delay");
    EXPECT_EQ(anomalies[0].peer, pair.target.address());
    EXPECT_PRED_FORMAT2(::testing::IsSubstring, "no queueing delay", anomalies[0].evidence);
}

TEST(Statistics, TheManualHasARowForEveryCounter) {
    std::ostringstream manual;
    manual << std::ifstream{source_path("docs/operating.md")}.rdbuf();
    const auto check = [text = manual.str()](const auto& counter) {
        EXPECT_NE(text.find("\n| `" + std::string{counter.name} + "` | "), std::string::npos)
            << "docs/operating.md lacks:\n| `" << counter.name << "` | " << counter.meaning << " |";
    };
    std::ranges::for_each(kCounters, check);
    std::ranges::for_each(port::kPortCounters, check);
}

}  // namespace
}  // namespace spindrift::testing
