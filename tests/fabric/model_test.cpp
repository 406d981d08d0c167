#include <gtest/gtest.h>

#include "fabric/simulate.hpp"
#include "fabric/traffic.hpp"

namespace spindrift::fabric {
namespace {

using namespace std::chrono_literals;

const Fabric kSmall{.hosts = 16, .hosts_per_leaf = 8, .spines = 8, .header_bytes = 64};

Result completed(const Scenario& scenario) {
    Result result = simulate(scenario);
    EXPECT_EQ(result.completed, scenario.flows.size());
    EXPECT_EQ(result.mismatches, 0U);
    EXPECT_EQ(result.fault, "");
    EXPECT_GE(result.makespan + 10ns, result.ideal);
    return result;
}

Fabric changed(Fabric fabric, std::vector<LinkChange> changes) {
    fabric.changes = std::move(changes);
    return fabric;
}

TEST(Model, ALoneFlowTakesExactlyTheIdealTime) {
    EXPECT_NEAR(in_microseconds(completed({kSmall, {{0, 8, 2'000'000}}}).makespan), 171.52, 0.2);
    Fabric slow = kSmall;
    slow.switch_latency = 500ns;
    const Result packet = completed({slow, {{0, 8, 4096, 7us}}});
    EXPECT_EQ(packet.max_fct, Picoseconds{12'351'680});
    EXPECT_EQ(packet.makespan, packet.max_fct + 7us);
}

TEST(Model, ChargesTheRealHeadersUnlessTold) {
    Fabric real = kSmall;
    real.header_bytes.reset();
    const std::vector<Flow> flow{{0, 8, 1'000'000}};
    const Result result = completed({real, flow});
    EXPECT_GT(result.makespan, completed({kSmall, flow}).makespan);
    EXPECT_LT(result.ratio_to_ideal(), 1.005);
}

TEST(Model, OneSeedGivesOneRun) {
    const auto times = [](std::uint64_t seed) {
        std::vector<Picoseconds> all;
        const Scenario scenario{changed(kSmall, {{.loss = 0.002}}), incast(kSmall, 100'000), nullptr, nullptr, seed};
        for (const FlowResult& flow : completed(scenario).flows) all.push_back(flow.completion_time.value_or(0us));
        return all;
    };
    EXPECT_EQ(times(7), times(7));
    EXPECT_NE(times(7), times(8));
}

TEST(Model, EveryControllerCompletesEveryVerb) {
    std::vector<Flow> flows;
    for (const Verb verb : {Verb::write, Verb::read, Verb::send}) {
        for (const std::uint64_t bytes : {0, 1, 4097, 1 << 20})
            flows.push_back({static_cast<std::uint32_t>(8 + flows.size() % 3), 0, bytes, 0us, 0, verb});
    }
    for (const Verb verb : {Verb::add, Verb::fetch_add, Verb::swap, Verb::compare_swap})
        flows.push_back({8, 0, 8, 0us, 0, verb});
    for (const cc::ProgramPtr& program : cc::builtins()) {
        SCOPED_TRACE(program->name);
        const bool is_policy = program->path != nullptr;
        completed({kSmall, flows, is_policy ? nullptr : program, is_policy ? program : nullptr});
    }
}

TEST(Model, NamesFlowsThatCannotFinish) {
    Scenario scenario{changed(kSmall, {{.host = 9, .loss = 1, .at = 10us}}), {{0, 8, 500'000}, {1, 9, 500'000}}};
    const Result result = simulate(scenario);
    EXPECT_TRUE(result.flows[0].completion_time);
    EXPECT_EQ(result.flows[1].failure, "the peer was silent for peer-timeout");
    scenario.time_limit = 20us;
    EXPECT_EQ(simulate(scenario).flows[0].failure, "the time limit was reached");
}

// Seven hosts of the second leaf and all of the third send to host 0. The eighth sends to host 1.
Scenario bystander(bool pfc) {
    Scenario scenario{{.hosts = 24, .hosts_per_leaf = 8, .spines = 4, .pfc = pfc, .header_bytes = 64},
                      {{15, 1, 500'000, 40us}}};
    for (std::uint32_t host = 8; host < 24; ++host) {
        if (host != 15) scenario.flows.push_back({host, 0, 500'000});
    }
    return scenario;
}

TEST(Pfc, AnIncastStallsABystanderOnlyWithIt) {
    const Scenario lossless = bystander(true);
    const Result paused = completed(lossless);
    EXPECT_GT(paused.pauses, 0U);
    EXPECT_EQ(paused.switches.drops + paused.switches.trims, 0U);

    const Picoseconds alone = completed({lossless.fabric, {lossless.flows[0]}}).max_fct;
    EXPECT_GT(paused.flows[0].completion_time, 3 * alone);
    EXPECT_LT(completed(bystander(false)).flows[0].completion_time, alone * 5 / 4);
}

TEST(Pfc, TheWatchdogFreesFlowsBehindAStorm) {
    Scenario scenario = bystander(true);
    scenario.fabric.storms = {{0, 0us}};
    scenario.time_limit = 3ms;
    scenario.fabric.pfc_watchdog = 0us;
    EXPECT_FALSE(simulate(scenario).flows[0].completion_time);
    scenario.fabric.pfc_watchdog = 300us;
    const Result result = simulate(scenario);
    EXPECT_TRUE(result.flows[0].completion_time);
    EXPECT_GT(result.watchdog_trips, 0U);
}

TEST(Classes, SmallWritesPassBulkInALowerClass) {
    const auto p99 = [](std::uint8_t traffic_class) {
        Scenario scenario{kSmall, {{8, 0, 2'000'000}, {9, 0, 2'000'000}}, cc::controller("fixed")};
        scenario.fabric.trimming = false;
        for (int index = 0; index < 200; ++index)
            scenario.flows.push_back({8, 0, 8, 20us + index * 1us, traffic_class});
        const Result result = completed(scenario);
        return result.p99_fct * 100 / result.base_rtt;
    };
    EXPECT_LT(p99(1), 120);
    EXPECT_GT(p99(0), 200);
}

TEST(Model, AShortFlowDoesNotWaitBehindALongOneToTheSamePeer) {
    for (const std::uint64_t bytes : {8192, 131'072}) {
        const Picoseconds alone = completed({kSmall, {{0, 8, bytes}}}).makespan;
        const Result beside =
            completed({kSmall, {{0, 8, 16 << 20}, {.source = 0, .destination = 8, .bytes = bytes, .start = 100us}}});
        EXPECT_LT(in_microseconds(beside.flows.at(1).completion_time.value()), 3 * in_microseconds(alone)) << bytes;
    }
}

// Each of the rest runs with trimming and without.
class Default : public testing::TestWithParam<bool> {
protected:
    Default() { fabric.trimming = GetParam(); }

    Fabric fabric = kSmall;
};
INSTANTIATE_TEST_SUITE_P(Fabric, Default, testing::Bool(),
                         [](const auto& test) { return test.param ? "Trimming" : "Dropping"; });

TEST_P(Default, SteersAroundASlowSpine) {
    fabric.degraded_spines = 1;
    Scenario scenario{fabric, permutation(fabric, 2'000'000)};
    double steered = 0;
    double blind = 0;
    for (scenario.seed = 1; scenario.seed <= 4; ++scenario.seed) {
        scenario.paths = nullptr;
        const double ratio = completed(scenario).ratio_to_ideal();
        EXPECT_LT(ratio, 1.15);
        steered += ratio;
        scenario.paths = cc::path_policy("oblivious");
        blind += completed(scenario).ratio_to_ideal();
    }
    // Trimming helps blind spraying too: what overflows the slow spine is reported at once, and resent on other paths.
    EXPECT_GT(blind, steered * (fabric.trimming ? 1.1 : 1.2));
}

TEST_P(Default, AvoidsADeadSpineAndReturnsAfterRepair) {
    const Result dead =
        completed({changed(fabric, {{.spine = 0, .loss = 1, .at = 50us}}), permutation(fabric, 2'000'000)});
    EXPECT_LT(dead.ratio_to_ideal(), 1.5);
    EXPECT_GT(dead.link_losses, 0U);
    EXPECT_LT(dead.link_losses, dead.data_packets / 25);

    // On the one spine that never fails, two flows would take twice the ideal time.
    fabric.spines = 2;
    const Fabric repaired = changed(fabric, {{.spine = 0, .loss = 1}, {.spine = 0, .loss = 0, .at = 100us}});
    // The ideal leaves out the outage, and after it only one packet in 64 tries a path that may be dead. Those cost
    // the same time whatever the flows' length, so the bound is a time and not a ratio.
    for (const std::uint64_t bytes : {8'000'000, 32'000'000}) {
        const Result result = completed({repaired, {{0, 8, bytes}, {1, 9, bytes}}});
        EXPECT_LT(result.makespan - result.ideal, 300us) << bytes;
    }
}

TEST_P(Default, SharesALinkFairlyEvenBelowOnePacketEach) {
    fabric.hosts = 72;
    fabric.link_gbps = 25;
    for (const std::uint32_t senders : {4, 64}) {
        const Result result = completed({fabric, incast(fabric, 32'000'000 / senders, senders)});
        EXPECT_GT(result.fairness, 0.97) << senders;
        EXPECT_LT(result.ratio_to_ideal(), 1.04) << senders;
        EXPECT_LT(result.hosts.retransmits, result.data_packets / 3) << senders;
    }
}

TEST_P(Default, LetsALatecomerGoFirstAndResendsLittle) {
    std::vector<Flow> flows = incast(fabric, 4 << 20, 4);
    flows.push_back({15, 0, 1 << 20, 600us});
    EXPECT_LT(completed({fabric, flows}).flows.back().slowdown(), 2.4) << "an equal share would give 4.5";
    const Result slow = completed({changed(fabric, {{.host = 0, .gbps = 25}}), flows});
    EXPECT_LT(slow.hosts.retransmits, slow.data_packets / 12);
}

TEST_P(Default, KeepsADeepQueueShortWithoutMarks) {
    fabric.queue_bytes = fabric.ecn_min_bytes = fabric.ecn_max_bytes = 2 << 20;
    const Result result = completed({fabric, incast(fabric, 8 << 20, 2)});
    EXPECT_LT(result.p99_queue_delay, 2 * result.base_rtt);
    EXPECT_LT(result.ratio_to_ideal(), 1.01);
}

TEST_P(Default, IsNotStarvedByNscc) {
    Scenario scenario{
        .fabric = fabric, .flows = incast(fabric, 4 << 20, 8), .flow_controllers = {cc::controller("nscc")}};
    for (std::size_t flow = 0; flow < 8; flow += 2) scenario.flows[flow].controller = 1;
    const Result result = completed(scenario);
    std::array<double, 2> times{};
    for (std::size_t flow = 0; flow < 8; ++flow)
        times[flow % 2] += in_microseconds(*result.flows[flow].completion_time);
    EXPECT_LT(times[1] / times[0], 1.5) << "2 would be after all of them";
}

TEST_P(Default, FillsALinkOfAnySpeedOrLength) {
    for (const auto& [gbps, latency] : {std::pair{1.0, 100us}, {100.0, 0us}, {800.0, 1us}}) {
        fabric.link_gbps = gbps;
        fabric.link_latency = latency;
        EXPECT_LT(completed({fabric, {{0, 8, 4'000'000}}}).ratio_to_ideal(), 1.01) << gbps;
    }
}

TEST_P(Default, ShrugsOffRandomLoss) {
    const Result result = completed({changed(fabric, {{.host = 0, .loss = 0.01}}), {{0, 8, 16'000'000}}});
    EXPECT_GT(result.hosts.retransmits, 20U);
    EXPECT_LT(result.ratio_to_ideal(), 1.06);
}

}  // namespace
}  // namespace spindrift::fabric
