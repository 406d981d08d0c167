// UFH_32 and CSIG from end to end: real engines, through the model's switches.

#include <gtest/gtest.h>

#include <set>

#include "fabric/simulate.hpp"
#include "fabric/traffic.hpp"
#include "tests/tss/insider.hpp"

namespace spindrift::fabric {
namespace {

using namespace std::chrono_literals;
using wire::CsigForm;
using wire::CsigSignal;

const Fabric kSmall{.hosts = 8, .hosts_per_leaf = 4, .spines = 2};

TEST(ScaleUp, EveryVerbSurvivesLossAndTrimmingWithEachHeaderAndTag) {
    for (unsigned kind = 0; kind < 12; ++kind) {
        SCOPED_TRACE(kind);
        Scenario scenario{.fabric = kSmall, .flows = incast(kSmall, 200'000, 6)};
        scenario.fabric.encapsulation = (kind & 1) != 0 ? wire::Form::ufh32 : wire::Form::udp;
        scenario.fabric.keys = (kind & 2) != 0 ? test::public_keys() : nullptr;
        scenario.fabric.csig = static_cast<CsigForm>(kind / 4);
        scenario.fabric.changes = {{.loss = 0.01}};
        for (const Verb verb : {Verb::write, Verb::read, Verb::send}) {
            for (const std::uint64_t bytes : {0, 1, 7, 17, 4097, 4103})
                scenario.flows.push_back({1, 5, bytes, {}, 0, verb});
        }
        for (const Verb verb : {Verb::add, Verb::fetch_add, Verb::compare_swap})
            scenario.flows.push_back({2, 6, 8, {}, 0, verb});

        const Result result = simulate(scenario);
        EXPECT_TRUE(result.succeeded());
        EXPECT_GT(result.hosts.trims_echoed, 0U);
        EXPECT_GT(result.hosts.marks_echoed, 0U);
        EXPECT_EQ(result.hosts.drop_crc + result.hosts.drop_malformed + result.hosts.drop_bad_tag, 0U);
        EXPECT_EQ(result.hosts.csig_reflected > 0, scenario.fabric.csig != CsigForm::off);
    }
}

TEST(ScaleUp, TheLocalProfileReachesAllHostsOrThoseOfOneLeaf) {
    const auto local_packets = [](Profile profile, bool keys, std::uint32_t from, std::uint32_t to) {
        Scenario scenario{.fabric = {.hosts = 12, .hosts_per_leaf = 6, .spines = 2, .profile = profile}};
        scenario.fabric.keys = keys ? test::public_keys() : nullptr;
        scenario.fabric.changes = {{.loss = 0.01}};
        scenario.flows = {{from, to, 100'000},
                          {from, to, 5000, {}, 0, Verb::read},
                          {from, to, 8, {}, 0, Verb::fetch_add},
                          {from, to, 9, {}, 0, Verb::send}};
        const Result result = simulate(scenario);
        EXPECT_TRUE(result.succeeded());
        return result.hosts.local_packets_received;
    };
    for (const bool keys : {false, true}) {
        EXPECT_GT(local_packets(Profile::local, keys, 0, 11), 24U);
        EXPECT_GT(local_packets(Profile::hybrid, keys, 0, 5), 24U);
        EXPECT_GT(local_packets(Profile::hybrid, keys, 11, 6), 24U);
        EXPECT_EQ(local_packets(Profile::hybrid, keys, 5, 6), 0U);
    }
}

// What a controller with a fixed window of 1 MiB hears of the tags.
std::vector<spindrift_cc_event> signals_of(Scenario scenario) {
    static std::vector<spindrift_cc_event> heard;
    const auto listen = [](spindrift_cc_sender* cc) -> std::uint64_t {
        if ((cc->event.flags & SPINDRIFT_CC_CSIG) != 0) heard.push_back(cc->event);
        cc->window = 1 << 20;
        return SPINDRIFT_CC_OK;
    };
    scenario.controller = std::make_shared<cc::Program>(cc::Program{.sender = listen, .wants_csig = true});
    EXPECT_TRUE(simulate(scenario).succeeded());
    return std::exchange(heard, {});
}

TEST(Csig, TellsAControllerOfTheBottleneckByEachSignal) {
    // Host 4's link, on the second leaf, has a quarter of the speed. Its queue holds seven packets, 9.4 us.
    Scenario scenario{.fabric = kSmall, .flows = {{0, 4, 2'000'000}}};
    scenario.fabric.changes = {{.host = 4, .gbps = 25}};
    for (const CsigForm form : {CsigForm::compact, CsigForm::wide}) {
        for (const CsigSignal signal :
             {CsigSignal::bandwidth, CsigSignal::bandwidth_share, CsigSignal::delay, CsigSignal::queue}) {
            SCOPED_TRACE(testing::Message{} << static_cast<int>(form) << ' ' << static_cast<int>(signal));
            scenario.fabric.csig = form;
            scenario.fabric.csig_signal = signal;
            std::vector<spindrift_cc_event> events = signals_of(scenario);
            EXPECT_GT(std::erase_if(events, [](const auto& event) { return event.kind == SPINDRIFT_CC_NACK; }), 0U);
            ASSERT_GT(events.size(), 50U);
            const spindrift_cc_event& midway = events[events.size() / 2];
            EXPECT_EQ(midway.csig_signal, static_cast<std::uint32_t>(signal));
            EXPECT_EQ(midway.csig_locator, 2U);
            if (signal == CsigSignal::bandwidth) {
                EXPECT_NEAR(static_cast<double>(events[0].csig_value), 25e9 / 8, 2e6) << "before any traffic";
                EXPECT_LT(midway.csig_value, 100'000'000U);
            } else if (signal == CsigSignal::bandwidth_share) {
                EXPECT_GT(events[0].csig_value, 95U);
                EXPECT_LT(midway.csig_value, 4U);
            } else {
                EXPECT_NEAR(static_cast<double>(midway.csig_value), 8000, 2500);
            }
        }
    }
}

TEST(Csig, APathThatIgnoresTheTagGivesNoSignal) {
    Scenario scenario{.fabric = kSmall, .flows = {{0, 4, 100'000}}};
    scenario.fabric.csig_switches = CsigSwitches::none;
    EXPECT_TRUE(signals_of(scenario).empty());
    scenario.fabric.csig_switches = CsigSwitches::spines;
    std::set<std::uint32_t> switches;
    for (const spindrift_cc_event& event : signals_of(scenario)) switches.insert(event.csig_locator);
    EXPECT_EQ(switches, (std::set<std::uint32_t>{3, 4}));
}

Result sustained_incast(const char* controller, CsigSwitches switches = CsigSwitches::all) {
    const Fabric fabric{.hosts = 48, .csig_switches = switches};
    Result result =
        simulate({.fabric = fabric, .flows = incast(fabric, 2 << 20, 32), .controller = cc::controller(controller)});
    EXPECT_TRUE(result.succeeded());
    return result;
}

TEST(Csig, ItsControllerHalvesTheQueueOfNsccAtTheSameThroughput) {
    const Result nscc = sustained_incast("nscc");
    const Result csig = sustained_incast("csig");
    EXPECT_LE(csig.p99_queue_delay.count(), nscc.p99_queue_delay.count() / 2);
    EXPECT_GE(csig.throughput_gbps, 0.95 * nscc.throughput_gbps);
    EXPECT_GT(csig.fairness, 0.9);

    // Without word from the bottleneck it must neither take the path for idle, nor starve.
    for (const CsigSwitches switches : {CsigSwitches::none, CsigSwitches::spines}) {
        const Result blind = sustained_incast("csig", switches);
        EXPECT_GE(blind.throughput_gbps, 0.95 * nscc.throughput_gbps);
        EXPECT_LT(blind.switches.trims, nscc.switches.trims);
    }
}

TEST(QueueingDelay, IsWhatPacketsWaitForEachOther) {
    const Fabric fabric{.hosts = 4, .hosts_per_leaf = 4, .spines = 0, .header_bytes = 154};  // 340 ns a packet
    const Result alone = simulate({.fabric = fabric, .flows = {{1, 0, 409'600}}});
    EXPECT_EQ(alone.max_queue_delay.count(), 0);
    EXPECT_DOUBLE_EQ(alone.throughput_gbps, 409'600 * 8 / 1000.0 / in_microseconds(alone.makespan));
    const Result together = simulate({.fabric = fabric, .flows = incast(fabric, 4096, 3)});
    EXPECT_NEAR(in_microseconds(together.p50_queue_delay), 0.34, 0.004);
    EXPECT_NEAR(in_microseconds(together.p99_queue_delay), 0.68, 0.004);
}

}  // namespace
}  // namespace spindrift::fabric
