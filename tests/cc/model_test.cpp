// Programs on real engines, in the fabric model.

#include <gtest/gtest.h>

#include "fabric/simulate.hpp"
#include "fabric/traffic.hpp"
#include "tests/cc/objects.hpp"

namespace spindrift::cc::testing {
namespace {

using namespace std::chrono_literals;
using fabric::Result;
using fabric::Scenario;

const fabric::Fabric kSmall{.hosts = 16, .hosts_per_leaf = 4, .spines = 4, .header_bytes = 64};

Result run(Scenario scenario, const ProgramPtr& program) {
    (program->path != nullptr ? scenario.paths : scenario.controller) = program;
    return fabric::simulate(scenario);
}

// An incast across a permutation, over a slow spine and a lossy one: every kind of event.
Scenario rough_weather() {
    Scenario scenario{.fabric = kSmall, .flows = fabric::permutation(kSmall, 300'000), .seed = 7};
    for (const fabric::Flow& flow : fabric::incast(kSmall, 200'000, 8)) scenario.flows.push_back(flow);
    scenario.fabric.degraded_spines = 1;
    scenario.fabric.changes = {{.spine = 1, .loss = 0.02}};
    return scenario;
}

TEST(InTheModel, EachObjectGivesExactlyItsBuiltInsResult) {
    for (const ProgramPtr& builtin : builtins()) {
        SCOPED_TRACE(builtin->name);
        const Result native = run(rough_weather(), builtin);
        const Result loaded = run(rough_weather(), program(shipped(builtin->name)));
        ASSERT_TRUE(native.succeeded());
        EXPECT_EQ(native.fault + loaded.fault, "");
        EXPECT_EQ(loaded.data_packets, native.data_packets);
        EXPECT_EQ(loaded.switches.marks, native.switches.marks);
        for (std::size_t i = 0; i < native.flows.size(); ++i) {
            EXPECT_TRUE(loaded.flows[i].completion_time == native.flows[i].completion_time) << "flow " << i;
        }
    }
}

TEST(InTheModel, AbsurdWindowsAreClamped) {
    for (const char* value : {":value=0", ":value=-1"}) {
        const Result result = run(rough_weather(), program(faulty("window") + value));
        EXPECT_TRUE(result.succeeded()) << value;
        EXPECT_EQ(result.fault, "") << value;
    }
}

TEST(InTheModel, AProgramThatFaultsOrStallsIsReplacedAndLosesNothing) {
    for (const char* name : {"divide", "entropy", "hold"}) {
        for (const char* after : {"0", "5"}) {
            const std::string value = std::string_view{name} == "entropy" ? "256" : "0";
            const Result result = run(rough_weather(), program(faulty(name) + ":value=" + value + ",after=" + after));
            EXPECT_TRUE(result.succeeded()) << name << " after " << after;
            EXPECT_EQ(result.fault, faulty(name));
            EXPECT_GT(result.hosts.program_faults, 0U);
        }
    }
}

TEST(InTheModel, ReferenceControllersShareAnIncastAndFillALongPath) {
    for (const char* name : {"nscc", "rccc", "nscc+rccc", "dcqcn", "swift"}) {
        const Result incast = run({.fabric = kSmall, .flows = fabric::incast(kSmall, 2'000'000, 8)}, program(name));
        EXPECT_TRUE(incast.succeeded()) << name;
        // DCQCN's first cuts overshoot, and its timers take over a millisecond to make up for them.
        EXPECT_LT(incast.ratio_to_ideal(), std::string_view{name} == "dcqcn" ? 2 : 1.1) << name;
        EXPECT_GT(incast.fairness, 0.97) << name;

        Scenario lone{.fabric = kSmall, .flows = {{.source = 0, .destination = 4, .bytes = 8'000'000}}};
        lone.fabric.link_latency = 10us;
        EXPECT_LT(run(lone, program(name)).ratio_to_ideal(), 1.15) << name;
    }
}

TEST(InTheModel, PoliciesThatListenLoseLessToADeadSpine) {
    Scenario scenario{.fabric = kSmall,
                      .flows = {{.source = 0, .destination = 4, .bytes = 16'000'000}},
                      .controller = controller("nscc")};
    scenario.fabric.changes = {{.spine = 0, .loss = 1, .at = 50us}};
    const std::uint64_t blind = run(scenario, program("oblivious")).link_losses;
    for (const char* name : {"reps", "bitmap", "mixed"}) {
        const Result result = run(scenario, program(name));
        EXPECT_TRUE(result.succeeded()) << name;
        EXPECT_LT(result.link_losses, blind * 2 / 3) << name;
    }
}

}  // namespace
}  // namespace spindrift::cc::testing
