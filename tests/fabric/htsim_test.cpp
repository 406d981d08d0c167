#include <regex>

#include "apps/sim/connection_matrix.hpp"
#include "apps/sim/topology_file.hpp"
#include "fabric/simulate.hpp"
#include "tests/fabric/refusal.hpp"

namespace spindrift::fabric {
namespace {

using namespace std::chrono_literals;
using namespace apps::sim;
using Cases =
    std::initializer_list<std::tuple<std::string, std::string, std::string_view>>;  // old, new and the message

const std::string kTree = R"(Nodes 24
Tiers 3
Podsize 8
Tier 0
Downlink_speed_Gbps 100
Downlink_Latency_ns 500
Radix_Down 4
Radix_Up 2
Oversubscribed 2
Tier 1
Downlink_speed_Gbps 100
Downlink_Latency_ns 500
Switch_Latency_ns 250
Radix_Down 2
Radix_Up 4
Tier 2
Downlink_speed_Gbps 50
Downlink_Latency_ns 2000
Radix_Down 6
Bundle 2
)";

const std::string kMatrix = R"(Nodes 6
Connections 4
Triggers 2
0->1 id 7 start 2.5 size 40000 send_done_trigger 1
2->3 id 8 start 0 size 80000 prio 5 send_done_trigger 1
4->5 id 9 trigger 1 size 4000 recv_done_trigger 2
5->0 trigger 2 size 4000
trigger id 1 barrier count 2
trigger id 2 oneshot
)";

std::string with(std::string text, const std::string& old, const std::string& replacement) {
    return text.replace(text.find(old), old.size(), replacement);
}

std::vector<std::string> as_people_save(const std::string& text) {
    const auto all = [&](const char* pattern, const char* replacement) {
        return std::regex_replace(text, std::regex{pattern}, replacement);
    };
    return {all(" ", "\t"),
            all(" ", "  "),
            all("\n", "\r\n"),
            all("\n", " # remark\n\n"),
            "My own title\n" + text,
            all("Nodes", "NODES"),
            text.substr(0, text.size() - 1)};
}

Fabric topology(const std::string& text) {
    Fabric fabric;
    parse_topology(text, "t.topo", fabric);
    validate(fabric);
    return fabric;
}

Scenario matrix(const std::string& text, MatrixOptions options = {.sets_hosts = true}, Fabric fabric = {}) {
    const FlowList list = parse_connection_matrix(text, "m.cm", options, fabric);
    return {.fabric = fabric, .flows = list.flows, .triggers = list.triggers};
}

Picoseconds end_of(const FlowResult& flow) { return flow.start + flow.completion_time.value(); }

TEST(TopologyFile, GivesEveryTierItsOwn) {
    for (const std::string& text : as_people_save(kTree)) {
        const Fabric fabric = topology(text);
        EXPECT_EQ((std::array{fabric.hosts, fabric.hosts_per_leaf, fabric.pods, fabric.spines, fabric.cores,
                              fabric.core_tier.bundle}),
                  (std::array{24U, 4U, 3U, 2U, 4U, 2U}))
            << text;
        EXPECT_EQ(fabric.link_latency, 500ns);
        EXPECT_EQ(fabric.spine_tier.switch_latency, 250ns);
        EXPECT_FALSE(fabric.spine_tier.gbps) << "so that --link-gbps changes it too";
        EXPECT_EQ(fabric.core_tier.gbps, 50);
        EXPECT_EQ(fabric.core_tier.link_latency, 2us);
    }
}

TEST(TopologyFile, NamesTheLineThatDoesNotFit) {
    for (const auto& [old, replacement, message] : Cases{
             {"Podsize 8", "Podsize 7", "t.topo, line 3: 24 nodes do not divide into pods of 7"},
             {"Radix_Down 4", "Radix_Down 3", "line 7: 8 hosts of a pod do not divide into leaves of 3"},
             {"Bundle 2", "Bundle 3", "line 20: 4 uplinks do not divide into bundles of 3"},
             {"Radix_Down 6", "Radix_Down 5", "line 19: Radix_Down is 5"},
             {"Oversubscribed 2", "Oversubscribed 3", "line 9: Oversubscribed is 3"},
             {"Tiers 3", "Tiers 2", "line 2: Tiers is 2, and the file has a tier 2"},
             {"Radix_Up 4\n", "", "line 10: tier 1 has no Radix_Up"},
             {"Bundle 2", "Bundel 2", "line 20: a tier has no 'Bundel'"},
             {"Bundle 2", "Radix_Down 6", "line 20: line 19 gives Radix_Down too"},
             {"Nodes 24", "Nodes 100000", "line 1: '100000' is not a number from 2 to 8192"},
         }) {
        expect_refusal([text = with(kTree, old, replacement)] { topology(text); }, message);
    }
}

TEST(ConnectionMatrix, ReadsAsPeopleSaveIt) {
    for (const std::string& text : as_people_save(kMatrix)) {
        const Scenario scenario = matrix(text);
        EXPECT_EQ(scenario.fabric.hosts, 6U);
        EXPECT_EQ(scenario.flows, (std::vector<Flow>{{0, 1, 40000, 2500ns}, {2, 3, 80000}, {4, 5, 4000}, {5, 0, 4000}}))
            << text;
    }
}

TEST(ConnectionMatrix, ABarrierWaitsForAllAndAnArrivalComesBeforeItsCompletion) {
    const Result result = simulate(matrix(kMatrix));
    ASSERT_TRUE(result.succeeded());
    EXPECT_EQ(result.flows[2].start, std::max(end_of(result.flows[0]), end_of(result.flows[1])));
    EXPECT_GT(result.flows[3].start, result.flows[2].start + 2us);
    EXPECT_LT(result.flows[3].start, end_of(result.flows[2]) - 1us);
    EXPECT_NEAR(result.ratio_to_ideal(), 1.01, 0.011);
}

TEST(ConnectionMatrix, AMultishotTriggerStartsOneFlowEachTime) {
    const Result result = simulate(matrix(R"(Nodes 4
Connections 3
Triggers 1
trigger id 1 multishot
0->1 start 0 size 9000 send_done_trigger 1
2->3 trigger 1 size 9000 send_done_trigger 1
1->0 trigger 1 size 9000 send_done_trigger 1)"));
    EXPECT_EQ(result.flows[1].start, end_of(result.flows[0]));
    EXPECT_EQ(result.flows[2].start, end_of(result.flows[1]));
}

TEST(ConnectionMatrix, NamesTheLineAndTheFault) {
    for (const auto& [old, replacement, message] : Cases{
             {"Connections 4", "Connections 40",
              "m.cm, line 2: the header declares 40 connections, and the file has 4"},
             {"Triggers 2\n", "", "line 7: the header declares 0 triggers, and the file has 2"},
             {"start 0", "trigger 2", "in a cycle of triggers"},
             {"start 2.5", "start 2500000", "line 4: the unit of start 2500000 is in doubt"},
             {"count 2", "count 3", "line 8: the barrier trigger 1 needs 3 activations, and the flows give it 2"},
             {"barrier count 2", "oneshot",
              "line 8: the oneshot trigger 1 needs 1 activation, and the flows give it 2"},
             {"id 2 oneshot", "id 3 oneshot", "line 6: trigger 2 is never declared"},
             {"id 8", "id 7", "line 5: line 4 has the id 7 too"},
             {"2->3", "2->6", "line 5: there is no host 6"},
             {" size 80000", "", "line 5: the flow has no size"},
             {"prio 5", "priority 5", "line 5: a flow has no 'priority'"},
             {"2 size 4000", "2 size", "line 7: 'size' needs a value"},
             {"trigger id 2", "triger id 2", "line 9: 'triger' starts no flow"},
         }) {
        expect_refusal([text = with(kMatrix, old, replacement)] { matrix(text); }, message);
    }
    expect_refusal([] { matrix(kMatrix, {}); }, "line 1: it is for 6 nodes, and the fabric has 128 hosts");
}

TEST(ConnectionMatrix, TakesTheUnitOfStartsAndMessagesOfOneConnection) {
    const std::string late = with(kMatrix, "start 2.5", "start 2500000");
    EXPECT_EQ(matrix(late, {true, Picoseconds{1}}).flows[0].start, 2500ns);
    EXPECT_EQ(matrix(late, {true, 1us}).flows[0].start, 2500ms);
    EXPECT_EQ(matrix(with(kMatrix, "id 8", "id 7 msg")).flows.size(), 4U);
}

TEST(ConnectionMatrix, AFailureKillsOneLinkToACore) {
    const std::string text =
        "Connections 1\nFailures 1\n0->23 start 0 size 2000000\nfailure switch_type AGG switch_id 1 link_id 1\n";
    const Scenario scenario = matrix(text, {}, topology(kTree));
    ASSERT_EQ(scenario.fabric.changes.size(), 1U);
    EXPECT_EQ(scenario.fabric.changes[0].core, 3U);
    expect_refusal([&] { matrix(with(text, "link_id 1", "link_id 0"), {}, topology(kTree)); },
                   "line 4: this fabric has no link spine1-core2");
}

}  // namespace
}  // namespace spindrift::fabric
