// The telemetry socket, and what reads it: dpdk-telemetry.py, top and the exporter.
#include <unistd.h>

#include <csignal>

#include "apps/monitor/metrics.hpp"
#include "apps/monitor/top_view.hpp"
#include "base/counters.hpp"
#include "tests/end-to-end/expect.hpp"
#include "tests/support/exporter.hpp"

namespace spindrift::testing {
namespace {

using namespace apps::monitor;

bool holds(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

// The example program `watch` on a lossy link, under a name that would mean something to a terminal or a parser.
class Watched : public ::testing::Test {
protected:
    static constexpr std::string_view kName = "w\"\\\x1b[2J\n\xc2\x9b";

    void SetUp() override { ASSERT_TRUE(watch_.await("p99")); }

    std::string renamed_example() const {
        std::string link = files_.path(kName);
        EXPECT_EQ(symlink(build_path("apps/examples/watch").c_str(), link.c_str()), 0);
        return link;
    }

    TemporaryFolder files_;
    RuntimeFolder folder_;
    Process watch_{folder_.command({"SPINDRIFT_LOSS=0.02", "SPINDRIFT_IDLE_TIMEOUT=60s", renamed_example(), "300"})};
};

TEST_F(Watched, DpdksOwnClientReadsEverything) {
    const Words questions{"list",        "stats,0", "stats,0,0", "peers,0",   "paths,0", "paths,0,1",   "latency,0",
                          "anomalies,0", "info,1",  "stats,7",   "stats,0,9", "peers,x", "peers,0,0,0", "info,-1"};
    std::string input;
    for (const std::string& question : questions) input += "/spindrift/" + question + '\n';
    const Outcome client = Process{folder_.command({"dpdk-telemetry.py"}), input}.wait();
    ASSERT_EQ(client.status, 0) << client;
    std::vector<Json> answers;
    for (const Json& line : client.json_lines()) answers.push_back(line[line.keys().at(0)]);
    ASSERT_EQ(answers.size(), questions.size()) << client;

    EXPECT_EQ(answers[0].dump(), "[0,1]");
    for (const CounterInfo& counter : kCounters) EXPECT_TRUE(answers[1].has(counter.name)) << counter.name;
    EXPECT_GT(answers[1]["tx_bytes"].count(), 100U << 16);
    EXPECT_GT(answers[2]["link_lost"].count(), 0U);
    EXPECT_EQ(answers[3]["0"]["peer"].text(), answers[8]["address"].text());
    EXPECT_GT(answers[3]["0"]["retransmits"].count(), 0U);
    EXPECT_GT(answers[4]["0"]["losses"].count(), 0U);
    EXPECT_TRUE(answers[5].has("1") && !answers[5].has("0"));
    EXPECT_GT(answers[6]["p50_ns"].count(), 0U);
    EXPECT_TRUE(answers[7].has("total"));
    for (std::size_t i = 9; i < answers.size(); ++i) EXPECT_EQ(answers[i].dump(), "null") << questions[i];
}

TEST_F(Watched, TopShowsItAndKeepsItsNameAsText) {
    const Outcome text = run(folder_.tool("top --interval 10ms --pid " + std::to_string(watch_.pid())));
    ASSERT_EQ(text.status, 0) << text;
    for (const char* part : {"w\"\\?[2J???", "198.18.0.2", "P99", "Slowest peers (", "Worst paths (", "Anomalies"}) {
        EXPECT_TRUE(text.prints(part)) << part << '\n' << text;
    }
    EXPECT_TRUE(eventually([&] {
        const Json port = run(folder_.tool("top --json --interval 250ms")).json()["ports"].items().at(0);
        return port["per_second"]["tx_packets"].number() > 0 && port["latency_ns"]["p99"].dump() != "null";
    }));
    EXPECT_TRUE(is_refused(run(folder_.tool("top --pid 1")), {"nothing to attach to", "PID 1"}));

    const Words terminal{"script", "-qec", tool().at(0) + " top", "/dev/null"};
    const Outcome live = Process{folder_.command(terminal), "q"}.wait();
    EXPECT_TRUE(live.status == 0 && live.prints("q quits") && live.prints("\x1b[?1049l")) << live;
}

TEST_F(Watched, PromtoolAcceptsTheExporterAndSlowScrapersHoldUpNothing) {
    const Exporter exporter{folder_};
    EXPECT_TRUE(exporter.url().starts_with("http://127.0.0.1:"));
    const std::array slow{exporter.send("GET /metr"), exporter.send("GET /metrics HTTP/1.0\r\n\r\n"),
                          exporter.send("GET /metrics HTTP/1.0\r\n\r\n")};

    const auto sent = [&] {
        const std::string series = R"(spindrift_tx_packets_total{process="rte",port="0",queue="0"} )";
        const std::string text = exporter.scrape();
        return holds(text, series) ? std::stod(text.substr(text.find(series) + series.size())) : 0;
    };
    const double before = sent();
    EXPECT_TRUE(eventually([&] { return sent() > before + 1000; }));

    const std::string metrics = exporter.scrape();
    const Outcome check = Process{words("promtool check metrics"), metrics}.wait();
    EXPECT_EQ(check.status, 0) << check;
    for (const char* part :
         {"spindrift_peer_rtt_seconds{", "reason=\"crc\"", "le=\"+Inf\"", R"(program="w\"\\?[2J???")"}) {
        EXPECT_TRUE(holds(metrics, part)) << part;
    }

    // Every metric that the sample rules use exists, but for the one that needs an anomaly.
    const std::string rules = run({"cat", source_path("config/alerts.yml")}).out;
    for (std::size_t at = 0; (at = rules.find("spindrift_", at + 1)) != std::string::npos;) {
        const std::string name = rules.substr(at, rules.find_first_of("[{ ", at) - at);
        EXPECT_TRUE(name == "spindrift_anomaly_age_seconds" || holds(metrics, '\n' + name)) << name;
    }
    const Outcome rule_check = run({"promtool", "check", "rules", source_path("config/alerts.yml")});
    EXPECT_EQ(rule_check.status, 0) << rule_check;

    const std::string port = exporter.url().substr(exporter.url().rfind(':') + 1);
    EXPECT_TRUE(is_refused(run(folder_.tool("exporter --listen " + port.substr(0, port.find('/')))), {"in use"}));
}

TEST_F(Watched, AProcessThatIsStoppedOrKilledIsLeftOut) {
    watch_.signal(SIGSTOP);
    EXPECT_TRUE(run(folder_.tool("exporter --once")).prints("\nspindrift_ports 0"));
    watch_.signal(SIGKILL);
    watch_.wait();
    ASSERT_EQ(access(folder_.socket().c_str(), F_OK), 0);
    EXPECT_TRUE(is_refused(run(folder_.tool("top")), {"nothing to attach to"}));
}

TEST(Monitor, APortWithoutDpdkHasTheSocketTooUnlessItIsTurnedOff) {
    for (const std::string telemetry : {"on", "off"}) {
        for (const std::string port : {"udp", "memif:"}) {
            const RuntimeFolder folder;
            const TemporaryFolder files;
            Process server{folder.tool("perf serve --idle sleep --telemetry " + telemetry + " --port " + port +
                                       (port == "memif:" ? files.path("socket") + " --address 198.18.0.1/24" : ""))};
            ASSERT_TRUE(server.await("Serving")) << server.wait();
            EXPECT_EQ(run(folder.tool("top --interval 10ms")).status, telemetry == "on" ? 0 : 2) << port;
        }
    }
}

TEST(Monitor, TrafficRunsWhereNoSocketCanBeMade) {
    const TemporaryFolder files;
    const std::string too_long = files.path(std::string(100, 'x'));
    ASSERT_EQ(run({"mkdir", too_long}).status, 0);
    for (const std::string& folder : {files.write("not-a-folder", ""), too_long}) {
        const Outcome perf =
            run(Words{"env", "RUNTIME_DIRECTORY=" + folder} + tool("perf write --seconds 0.01 --json"));
        EXPECT_TRUE(is_clean(perf));
        EXPECT_TRUE(perf.says("no telemetry socket")) << perf;
    }
}

TEST(Monitor, BadInputIsRefused) {
    const RuntimeFolder folder;
    EXPECT_TRUE(is_refused(run(folder.tool("top")), {"nothing to attach to", "spindrift loopback"}));
    EXPECT_TRUE(is_refused(run(folder.tool("top --socket " + folder.socket())), {"nothing to attach to"}));
    EXPECT_TRUE(is_refused(run(folder.tool("top --interval 1us")), {"--interval"}));
    for (const std::string address : {"70000", "nowhere:1", "::1:1", "1,2"}) {
        EXPECT_TRUE(is_refused(run(folder.tool("exporter --once --listen " + address)), {"--listen"}));
    }
    EXPECT_TRUE(run_tool("exporter --help").prints("127.0.0.1:9479"));
}

PortReading reading(std::uint64_t packets, std::vector<std::uint64_t> latency_counts, const Words& peers) {
    PortReading port{
        .process = "rte", .pid = 7, .queues = {{0, {{"tx_packets", packets}, {"drop_crc", packets / 100}}}}};
    port.info.set("program", "a\x1b]0;title\a").set("address", "x").set("version", "1");
    port.latency = {{1000, 2000, 8000}, std::move(latency_counts)};
    for (const std::string& name : peers) {
        Json peer = Json{}.set("peer", name).set("profile", "ip").set("controller", "\x9b\xc2\x9b");
        for (const std::string& key : words(
                 "class queue rtt_ns min_rtt_ns window in_flight packets bytes retransmits marks trims losses cnps")) {
            peer.set(key, 1 + port.peers.total);
        }
        port.peers.first.push_back(peer);
        ++port.peers.total;
    }
    port.anomalies = {1, {Json::parse(R"({"kind":"rtt-shift","peer":"p","count":2,"age_ns":3e9,"evidence":"why"})")}};
    return port;
}

TEST(Monitor, TopShowsTheIntervalAndNotAllTime) {
    const std::array before{reading(1000, {0, 0, 1'000'000}, {})};
    std::array now{reading(5000, {98, 2, 1'000'000}, {"fast", "slow"})};
    now[0].at += std::chrono::seconds{2};

    const Json port = top_json(before, now)["ports"].items().at(0);
    EXPECT_EQ(port["per_second"]["tx_packets"].number(), 2000);
    EXPECT_EQ(port["latency_ns"]["p50"].number(), 1000);
    EXPECT_EQ(port["latency_ns"]["p99"].number(), 2000);
    const std::string text = top_text(before, now);
    EXPECT_TRUE(holds(text, "drop_crc: 20 a second") && holds(text, "rtt-shift") && holds(text, "why")) << text;
    EXPECT_LT(text.find("  slow"), text.find("  fast"));
    EXPECT_EQ(text.find_first_of("\x1b\a\x9b"), std::string::npos);
}

TEST(Monitor, TheSlowestPeersOfEachScrapeGetSeriesHoweverManyCameBefore) {
    for (int scrape = 0; scrape < 50; ++scrape) {
        const std::string n = std::to_string(scrape);
        const std::array ports{reading(1, {0, 0, 0}, {"a" + n, "b" + n, "c" + n}),
                               reading(1, {0, 0, 0}, {"d" + n, "e" + n})};
        std::set<std::string> labelled;
        bool has_anomaly = false;
        for (const prometheus::MetricFamily& family : metrics_of(ports, 3)) {
            has_anomaly |= family.name == "spindrift_anomaly_age_seconds" && family.metric.at(0).gauge.value > 2.9;
            for (const prometheus::ClientMetric& metric : family.metric) {
                for (const auto& [name, value] : metric.label) {
                    if (name == "peer") labelled.insert(value);
                }
            }
        }
        EXPECT_TRUE(has_anomaly);
        EXPECT_EQ(labelled, (std::set{"b" + n, "c" + n, "e" + n}));
    }
}

TEST(Monitor, ARoundTripThatIsNotYetMeasuredIsLeftOut) {
    std::array ports{reading(1, {0, 0, 0}, {"silent"})};
    ports[0].peers.first[0].set("rtt_ns", 0U).set("min_rtt_ns", 0U);
    std::string names;
    for (const prometheus::MetricFamily& family : metrics_of(ports, 1)) names += family.name + ' ';
    EXPECT_TRUE(holds(names, "peer_window_bytes") && !holds(names, "rtt")) << names;
    const std::string text = top_text({}, ports);
    EXPECT_TRUE(holds(text.substr(text.find("silent")), " - ")) << text;
}

}  // namespace
}  // namespace spindrift::testing
