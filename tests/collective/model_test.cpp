#include <gtest/gtest.h>

#include "fabric/simulate.hpp"

namespace spindrift::fabric {
namespace {

using namespace std::chrono_literals;

CollectiveResult run(const Fabric& fabric, const collective::Workload& workload) {
    CollectiveResult result = simulate({.fabric = fabric, .collective = {{workload, fabric.hosts}}}).collective.value();
    EXPECT_EQ(result.failed_ranks, 0U) << result.failure;
    EXPECT_EQ(result.mismatches, 0U);
    return result;
}

TEST(CollectiveModel, AReducingSwitchBeatsARingThatFillsItsLinks) {
    constexpr std::uint64_t kBytes = 16 << 20;
    const Fabric fabric{.hosts = 16};
    const CollectiveResult ring = run(fabric, {.algorithm = SPINDRIFT_RING, .in_place = true, .bytes = kBytes});
    const CollectiveResult network =
        run(fabric, {.algorithm = SPINDRIFT_IN_NETWORK, .in_place = true, .bytes = kBytes});
    EXPECT_EQ(ring.algorithm, SPINDRIFT_RING);
    EXPECT_EQ(network.algorithm, SPINDRIFT_IN_NETWORK);

    const double vector_at_line_rate_us = kBytes * 8 / fabric.link_gbps / 1000;
    EXPECT_GE(vector_at_line_rate_us * 2 * 15 / 16 / in_microseconds(ring.time), 0.85);
    EXPECT_GE(in_microseconds(network.time), vector_at_line_rate_us);
    EXPECT_GE(in_microseconds(ring.time) / in_microseconds(network.time), 1.7);
    EXPECT_GE(network.bytes_sent_per_rank, kBytes);
    EXPECT_LE(network.bytes_sent_per_rank, kBytes * 11 / 10);
}

TEST(CollectiveModel, LossyLinksChangeNoBitAndASeedRepeats) {
    const Fabric fabric{.hosts = 5, .changes = {{.loss = 0.02}}};
    const collective::Workload workload{.reduction = {SPINDRIFT_BFLOAT16, SPINDRIFT_ADD}, .bytes = 600'002};
    const CollectiveResult result = run(fabric, workload);
    EXPECT_EQ(result.algorithm, SPINDRIFT_IN_NETWORK);
    EXPECT_GT(simulate({.fabric = fabric, .collective = {{workload, 5}}}).link_losses, 0U);
    EXPECT_EQ(run(fabric, workload).time, result.time);
}

TEST(CollectiveModel, CountsNothingOfAGroupsForming) {
    for (const Fabric& fabric : {Fabric{.hosts = 16}, Fabric{.hosts = 16, .hosts_per_leaf = 8, .spines = 1}}) {
        Scenario scenario{.fabric = fabric, .collective = {{{.bytes = 4096}, 16}}};
        const Result whole = simulate(scenario);
        EXPECT_LT(whole.max_queue_delay, whole.collective.value().time);
        scenario.time_limit = 1ns;
        const Result start = simulate(scenario);
        EXPECT_LE(start.hosts.tx_packets, 16U);
        EXPECT_EQ(start.hosts.rx_packets + start.switches.forwarded + start.switches.peak_queue_bytes, 0U);
    }
}

TEST(CollectiveModel, RanksOnSeveralLeavesUseTheHosts) {
    const Fabric fabric{.hosts = 6, .hosts_per_leaf = 2, .spines = 2};
    EXPECT_EQ(run(fabric, {.algorithm = SPINDRIFT_IN_NETWORK, .bytes = 100'000}).algorithm, SPINDRIFT_DIRECT);
}

TEST(CollectiveModel, ADeadLinkFailsEveryRank) {
    for (const spindrift_algorithm algorithm : {SPINDRIFT_RING, SPINDRIFT_IN_NETWORK}) {
        const Scenario scenario{.fabric = {.hosts = 4, .changes = {{.host = 2, .loss = 1, .at = 100us}}},
                                .peer_timeout = 10ms,
                                .collective = {{{.algorithm = algorithm, .bytes = 2 << 20}, 4}}};
        const CollectiveResult result = simulate(scenario).collective.value();
        EXPECT_EQ(result.failed_ranks, 4U);
        EXPECT_NE(result.failure.find("silent"), std::string::npos) << result.failure;
    }
}

}  // namespace
}  // namespace spindrift::fabric
