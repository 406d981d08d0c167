#include <gtest/gtest.h>

#include "tests/support/process.hpp"

namespace spindrift::testing {
namespace {

const std::string kSmall = "sim --hosts 8 --hosts-per-leaf 4 --spines 2 ";

TEST(SimCommand, ReadsASpreadsheetsFileLikeAPattern) {
    const TemporaryFolder folder;
    const std::string flows = folder.write("flows.csv", "\xef\xbb\xbfSRC;DST;BYTES\r\n4;0;65536\r\n\r\n5;0;65536\r\n");
    const Outcome run = run_tool(kSmall + "--json --flows " + flows);
    ASSERT_EQ(run.status, 0) << run;
    EXPECT_EQ(run.out, run_tool(kSmall + "--json --pattern incast --senders 2 --size 64KiB").out);
    const Json result = run.json();
    EXPECT_EQ(result["flows"].count(), 2U);
    EXPECT_EQ(result["completed"].count(), 2U);
    EXPECT_EQ(result["mismatches"].count() + result["trims"].count() + result["drops"].count() +
                  result["retransmits"].count(),
              0U);
    EXPECT_GE(result["makespan_us"].number(), result["ideal_us"].number());
    EXPECT_GE(result["max_fct_us"].number(), result["mean_fct_us"].number());
}

TEST(SimCommand, ReadsHtsimsFilesLikeFlags) {
    const TemporaryFolder folder;
    const std::string tier = "Downlink_speed_Gbps 100\nDownlink_Latency_ns 1000\n";
    const std::string topology =
        folder.write("t.topo", "Nodes 8\nTiers 2\nPodsize 8\nTier 0\nRadix_Down 4\nRadix_Up 2\nOversubscribed 2\n" +
                                   tier + "Tier 1\nRadix_Down 2\n" + tier);
    const std::string flows =
        folder.write("m.cm", "Nodes 8\nConnections 2\n4->0 start 0 size 65536\n5->0 start 0 size 65536\n");
    const Outcome run = run_tool("sim --json --link-gbps 400 --topology " + topology + " --flows " + flows);
    ASSERT_EQ(run.status, 0) << run;
    EXPECT_EQ(run.out, run_tool(kSmall + "--json --link-gbps 400 --pattern incast --senders 2 --size 64KiB").out);
}

TEST(SimCommand, BadInputExitsTwoAndSaysWhere) {
    const TemporaryFolder folder;
    for (const auto& [arguments, message] : std::initializer_list<std::pair<std::string, std::string_view>>{
             {"--flows " + folder.write("a.csv", "src,dst,bytes\n0,1,5\n0,999,5\n"), "line 3: there is no host 999"},
             {"--flows " + folder.path("absent.csv"), "cannot read"},
             {"--pattern incast --fabric " + folder.write("a.toml", "\nspine = 4\n"),
              "a.toml:2: a fabric has no 'spine'. Did you mean 'spines'?"},
             {"--pattern incast --hosts 100000", "8192"},
             {"--collective alltoall --ranks 256 --size 16GiB", "this machine can spare"},
             {"--flows " + folder.write("b.csv", "0,1,5\n"), "has no header"},
             {"--pattern incast --cc nsc", "nscc"},
             {"", "--flows FILE.csv"},
         }) {
        const Outcome run = run_tool("sim " + arguments);
        EXPECT_EQ(run.status, 2) << run;
        EXPECT_TRUE(run.says(message)) << run;
    }
}

TEST(SimCommand, NamesStuckFlowsAndExitsOne) {
    const Outcome run = run_tool(kSmall + "--json --pattern incast --senders 1 --fail-spine 0@5us --fail-spine 1@5us");
    EXPECT_EQ(run.status, 1) << run;
    EXPECT_TRUE(run.says("flow 1, host 4 to host 0")) << run;
    EXPECT_EQ(run.json()["stuck"].items().size(), 1U);
}

TEST(SimCommand, ComparesControllers) {
    const std::string scenario = kSmall + "--pattern incast --size 64KiB ";
    const Outcome table = run_tool(scenario + "--compare");
    ASSERT_EQ(table.status, 0) << table;
    for (const auto* word :
         {"surge", "nscc+rccc", "dcqcn", "x ideal", "fairness", "peak queue", "utilisation", "trims", "resends"}) {
        EXPECT_TRUE(table.prints(word)) << word << table;
    }
    EXPECT_EQ(run_tool(scenario + "--json --cc nscc,swift --paths reps,ecmp --seeds 2").json()["runs"].items().size(),
              8U);
}

TEST(SimCommand, RunsTheSampleFabricsAndLetsFlagsBeatThem) {
    for (const std::string name : {"leaf-spine", "faulty", "lossless"}) {
        const Outcome run = run_tool("sim --json --pattern permutation --size 64KiB --hosts 20 --fabric " +
                                     source_path("config/fabrics/" + name + ".toml"));
        ASSERT_EQ(run.status, 0) << run;
        EXPECT_EQ(run.json()["completed"].count(), 20U);
    }
}

}  // namespace
}  // namespace spindrift::testing
