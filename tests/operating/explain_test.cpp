#include <numeric>

#include "apps/traffic/breakdown.hpp"
#include "tests/end-to-end/expect.hpp"
#include "tests/engine/network.hpp"

namespace spindrift::testing {
namespace {

using namespace std::chrono_literals;
using apps::Breakdown;

// Real engines on a virtual clock, where nothing but the injected fault can delay an operation.
class Explain : public ::testing::Test {
protected:
    std::string_view cause(std::size_t size, const std::function<void(test::Network&, int)>& before_each = {}) {
        config_.explain = true;
        test::Network network{config_};
        test::Buffer memory(size);
        test::Buffer data = test::pattern(size);
        const spindrift_op transfer = test::transfer(verb_, data, network.expose(memory));
        Breakdown breakdown;
        for (int i = 0; i < 300; ++i) {
            if (before_each) before_each(network, i);
            const Time began = network.now();
            EXPECT_EQ(network.perform(transfer).status, SPINDRIFT_OK);
            ses::Explanation explanation{};
            EXPECT_EQ(network[0].engine.explain({&explanation, 1}), 1U);
            breakdown.record(explanation, began, network.now());
        }
        for (const Breakdown::Split& split : breakdown.splits()) {
            EXPECT_NEAR(std::accumulate(split.parts.begin(), split.parts.end(), 0.0), split.total, 0.05 * split.total);
        }
        return Breakdown::kKeys.at(breakdown.cause());
    }

    engine::Config config_ = test::Network::small_config();
    spindrift_verb verb_ = SPINDRIFT_WRITE;
};

TEST_F(Explain, BlamesTheWireWhenNothingIsWrong) { EXPECT_EQ(cause(8), "wire"); }

TEST_F(Explain, BlamesLoss) {
    for (const std::size_t size : {8, 64 << 10}) {
        EXPECT_EQ(cause(size, [](test::Network& network, int) { network.faults.loss = 0.02; }), "loss") << size;
    }
}

TEST_F(Explain, BlamesASmallWindow) {
    config_.controller = cc::controller("fixed:window=4096");
    EXPECT_EQ(cause(64 << 10), "window");
}

TEST_F(Explain, BlamesAStalledTarget) {
    for (const Duration stall : std::array<Duration, 3>{100us, 2ms, 50ms}) {
        for (const std::size_t size : {8, 64 << 10}) {
            const auto stall_once = [&](test::Network& network, int i) {
                if (i == 200) network[1].stalled_until = network.now() + stall;
            };
            EXPECT_EQ(cause(size, stall_once), "target") << stall.count() << " ns, " << size << " B";
        }
    }
}

TEST_F(Explain, BlamesHeavyLoss) {
    config_.peer_timeout = 60s;
    EXPECT_EQ(cause(8, [](test::Network& network, int) { network.faults.loss = 0.3; }), "loss");
}

TEST_F(Explain, BlamesASlowPacerAsItDoesTheWindow) {
    config_.controller = cc::controller("fixed:window=4096,rate-mbps=10");
    EXPECT_EQ(cause(64 << 10), "window");
}

TEST_F(Explain, BlamesAStalledTargetForARead) {
    verb_ = SPINDRIFT_READ;
    const auto stall_once = [](test::Network& network, int i) {
        if (i == 200) network[1].stalled_until = network.now() + 100ms;
    };
    EXPECT_EQ(cause(8, stall_once), "target");
}

TEST(Breakdown, AddsWhatOnlyTheCallerKnowsAndTellsAFewFromMost) {
    Breakdown breakdown;
    for (int i = 0; i < 1000; ++i)
        breakdown.record({.completed = time_at(100), .wire = 100ns}, time_at(0), time_at(100));
    for (int i = 0; i < 10; ++i) breakdown.record({.completed = time_at(900), .wire = 100ns}, time_at(0), time_at(900));
    breakdown.record({.completed = time_at(100), .wire = 100ns}, time_at(0), time_at(1'000'000));

    EXPECT_EQ(breakdown.splits().at(0).total, 100);
    EXPECT_EQ(breakdown.splits().at(1).parts[0], 800);
    EXPECT_EQ(breakdown.sentence(),
              "The slowest 1 % of operations spent 99 % of their time not being polled. A few long delays cause that "
              "figure: 91 % of these operations spent more time queued locally than on any other step.");
}

TEST(Breakdown, OnePauseOfTheMachineDoesNotDecideALongRun) {
    Breakdown breakdown;
    for (int i = 0; i < 40'000; ++i)
        breakdown.record({.completed = time_at(100), .wire = 100ns}, time_at(0), time_at(100));
    for (int i = 0; i < 50; ++i) breakdown.record({.completed = Time{1ms}, .target = 1ms}, time_at(0), Time{1ms});
    breakdown.record({.completed = time_at(100), .wire = 100ns}, time_at(0), Time{100ms});
    EXPECT_EQ(Breakdown::kKeys.at(breakdown.cause()), "target");
    EXPECT_EQ(breakdown.splits().at(3).total, 100e6);
}

// On a real clock another program may take the core, and is then rightly blamed. So the cause of each fault is tested
// above, and this tests what holds however the threads run.
TEST(PerfExplain, ThePartsAddUpUnderEachFault) {
    for (const std::string arguments :
         {"write --loss 0.3 --verify", "write --size 64K --cc fixed:window=4096,rate-mbps=10",
          "read --stall-target 10ms --rate 2000 --depth 64"}) {
        const Outcome run =
            run_tool("perf " + arguments + " --seconds 0.3 --warm-up 0 --peer-timeout 60s --explain --json");
        ASSERT_TRUE(is_clean(run));
        const Json explain = run.json()["explain"];
        for (const auto& [split, percentile] : {std::pair{"median", "p50"}, {"p99", "p99"}, {"max", "max"}}) {
            const Json parts = explain[split]["parts_ns"];
            double sum = 0;
            for (const std::string& part : parts.keys()) sum += parts[part].number();
            EXPECT_NEAR(sum / run.json()["latency_ns"][percentile].number(), 1, 0.05) << split << '\n' << run;
        }
    }
}

TEST(PerfExplain, SpeaksInASentenceAndOnlyWhenAsked) {
    const Outcome run = run_tool("perf send --seconds 0.02 --depth 8 --progress worker --explain");
    EXPECT_TRUE(run.status == 0 && run.prints("held by the window") &&
                run.prints("The slowest 1 % of operations spent"))
        << run;
    EXPECT_FALSE(run_tool("perf write --seconds 0.01 --json").json().has("explain"));
    EXPECT_TRUE(is_refused(run_tool("perf raw --explain"), {"--explain"}));
    EXPECT_TRUE(is_refused(run_tool("perf write --stall-target 1ms --progress worker"), {"--stall-target"}));
}

}  // namespace
}  // namespace spindrift::testing
