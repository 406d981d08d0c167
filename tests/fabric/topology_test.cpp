#include "fabric/topology.hpp"

#include <gtest/gtest.h>

#include <set>

#include "fabric/simulate.hpp"
#include "fabric/traffic.hpp"

namespace spindrift::fabric {
namespace {

using namespace std::chrono_literals;

const Fabric kTree{.hosts = 16, .hosts_per_leaf = 4, .spines = 2, .pods = 2, .cores = 4, .header_bytes = 64};

Fabric random_tree(Random& random) {
    Fabric fabric{.hosts_per_leaf = 1 + random.below(3), .spines = 1 + random.below(3), .pods = 2 + random.below(2)};
    fabric.hosts = fabric.pods * (1 + random.below(3)) * fabric.hosts_per_leaf;
    fabric.cores = fabric.spines * (1 + random.below(2));
    fabric.planes = 1 + random.below(2);
    fabric.spine_tier = {1 + random.below(2), 50.0 * (1 + random.below(4))};
    fabric.core_tier = {1 + random.below(2), 50.0 * (1 + random.below(4)), 1us * random.below(4),
                        100ns * random.below(3)};
    return fabric;
}

TEST(Topology, EveryRouteIsAShortestOneAndEveryLinkIsUsed) {
    Random random{1};
    for (int round = 0; round < 40; ++round) {
        const Fabric fabric = random_tree(random);
        const Topology topology{fabric};
        std::set<std::uint32_t> used;
        for (int packet = 0; packet < 20'000; ++packet) {
            const std::uint32_t from = random.below(fabric.hosts), plane = random.below(fabric.planes);
            const std::uint32_t to = (from + 1 + random.below(fabric.hosts - 1)) % fabric.hosts;
            const auto hash = static_cast<std::uint32_t>(random.next());
            std::uint32_t port = topology.host_port(from, plane);
            for (std::uint32_t hop = 0; hop < 2 * top_tier(tiers_of(fabric), from, to) + 1; ++hop) {
                used.insert(port);
                const std::uint32_t at = topology.switch_of(Topology::opposite(port));
                port = topology.route(at, to, hash);
                ASSERT_EQ(topology.switch_of(port), at);
            }
            ASSERT_EQ(port, Topology::opposite(topology.host_port(to, plane)));
            used.insert(port);
        }
        EXPECT_EQ(used.size(), 2 * topology.links().size());
    }
}

TEST(Topology, NoRunBeatsTheIdeal) {
    Random random{2};
    for (int round = 0; round < 20; ++round) {
        const Fabric fabric = random_tree(random);
        const Result result =
            simulate({fabric, all_to_all(fabric, 1 + random.below(100'000), 2 + random.below(fabric.hosts - 1))});
        EXPECT_TRUE(result.succeeded());
        EXPECT_GE(result.makespan + 10ns, result.ideal) << round;
        for (const FlowResult& flow : result.flows) EXPECT_GT(flow.slowdown(), 0.995) << round;
    }
}

TEST(Topology, APacketTakesEachTiersSpeedAndLatency) {
    Fabric fabric = kTree;
    fabric.core_tier = {.gbps = 50, .link_latency = 3us, .switch_latency = 500ns};
    const Result result = simulate({fabric, {{0, 1, 4096}, {0, 4, 4096, 50us}, {0, 8, 4096, 100us}}});
    const Picoseconds both_ways{337'920};  // of a packet and its ACK on one link at 100 Gb/s
    const std::array times{2 * both_ways + 4us, 4 * both_ways + 8us, 8 * both_ways + 21us};
    for (std::size_t flow = 0; flow < times.size(); ++flow) {
        EXPECT_EQ(result.flows[flow].completion_time, times[flow]);
        EXPECT_EQ(result.flows[flow].alone, times[flow]);
    }
}

TEST(Topology, TheIdealKnowsAThinCoreAndABundleWidensIt) {
    Fabric fabric = kTree;
    fabric.spines = 4;
    fabric.core_tier.gbps = 25;
    std::vector<Flow> flows;
    for (std::uint32_t host = 0; host < 8; ++host) flows.push_back({host, 8 + host, 1 << 20});
    const Result thin = simulate({fabric, flows});
    EXPECT_NEAR(in_microseconds(thin.ideal), 8 * 256 * 4160 * 8 / 100e3, 20);
    fabric.core_tier.bundle = 2;
    const Result wide = simulate({fabric, flows});
    EXPECT_NEAR(in_microseconds(wide.ideal), 8 * 256 * 4160 * 8 / 200e3, 20);
    EXPECT_LT(std::max(thin.ratio_to_ideal(), wide.ratio_to_ideal()), 1.2);
}

TEST(Topology, OneFlowUsesEveryPlaneAndOutlivesOne) {
    Fabric fabric = kTree;
    const std::vector<Flow> flow{{0, 8, 8 << 20}};
    const Picoseconds one = simulate({fabric, flow}).makespan;
    fabric.planes = 4;
    EXPECT_LT(simulate({fabric, flow}).makespan, one / 3);
    fabric.changes = {{.plane = 1, .loss = 1, .at = 30us}};
    const Result result = simulate({fabric, flow});
    EXPECT_TRUE(result.succeeded());
    EXPECT_GT(result.link_losses, 0U);
    EXPECT_LT(result.makespan, one * 2 / 3);
}

TEST(Topology, ADeadCoreHurtsOnlyFlowsBetweenPods) {
    Fabric fabric = kTree;
    fabric.changes = {{.core = 1, .loss = 1}};
    EXPECT_EQ(simulate({fabric, {{0, 4, 1 << 20}}}).link_losses, 0U);
    const Result across = simulate({fabric, {{0, 8, 1 << 20}}});
    EXPECT_TRUE(across.succeeded());
    EXPECT_GT(across.link_losses, 0U);
}

}  // namespace
}  // namespace spindrift::fabric
