#include <gtest/gtest.h>

#include "apps/sim/figures.hpp"
#include "tests/end-to-end/expect.hpp"

// Workloads, sweeps and their results, through the tool.
namespace spindrift::testing {
namespace {

const std::string kSmall = "sim --hosts 8 --hosts-per-leaf 4 --spines 4 ";
const std::string kArrivals =
    kSmall + "--pattern poisson --duration 200us --sizes " + source_path("config/sizes/mixed.csv");

Json result_of(const std::string& command) {
    const Outcome run = run_tool(command + " --json");
    EXPECT_EQ(run.status, 0) << run;
    return run.json();
}

TEST(Estimate, IsStudentsInterval) {
    using apps::sim::estimate;
    EXPECT_EQ(estimate(std::array{1.0, 2.0, 6.0}).to_string(2), "3.00±6.57");
    EXPECT_EQ(estimate(std::array{1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0, 10.0}).to_string(3), "5.500±2.166");
    EXPECT_EQ(estimate(std::array{4.0}).to_string(1), "4.0");
    EXPECT_EQ(estimate({}).to_string(1), "-");
}

TEST(Study, AFlowWaitsForThoseThatItIsAfter) {
    const TemporaryFolder folder;
    const std::string file =
        folder.write("f.csv", "id,src,dst,bytes,after,start_us\nc,2,6,8,a b\na,0,4,400000\nb,1,5,4000\nd,3,7,8,b,90\n");
    const std::vector<Json> flows = result_of(kSmall + "--per-flow --flows " + file)["per_flow"].items();
    EXPECT_EQ(flows.at(0)["id"].text(), "c");
    EXPECT_EQ(flows[0]["start_us"].number(), flows[1]["fct_us"].number());
    EXPECT_EQ(flows[3]["start_us"].number(), 90);
    const Outcome broken = run_tool(kSmall + "--link host0=dead --peer-timeout 1ms --flows " + file);
    EXPECT_EQ(broken.status, 1);
    EXPECT_TRUE(broken.says("flow c, host 2 to host 6, write of 8 bytes: a flow that it waits for did not complete"))
        << broken;
}

TEST(Study, AFlowRunsTheControllerOfItsRow) {
    const TemporaryFolder folder;
    for (const std::string name : {"csig", "rccc", "dcqcn"}) {
        const std::string rows = fmt::format("4,0,400000,{0}\n5,0,400000,{0}\n", name);
        const double own =
            result_of(kSmall + "--flows " + folder.write("f.csv", "src,dst,bytes,cc\n" + rows))["mean_fct_us"].number();
        const std::string plain = kSmall + "--flows " + folder.write("g.csv", "src,dst,bytes,note\n" + rows);
        EXPECT_EQ(own, result_of(plain + " --cc " + name)["mean_fct_us"].number()) << name;
        EXPECT_NE(own, result_of(plain)["mean_fct_us"].number()) << name;
    }
}

TEST(Study, ACollectiveAndTheFlowsBesideItSlowEachOther) {
    const std::string collective = " --collective allreduce --algorithm ring --collective-size 512K";
    const std::string flows = " --pattern permutation --size 1M";
    const Json both = result_of(kSmall + flows + collective);
    EXPECT_GT(both["time_us"].number(), 1.2 * result_of(kSmall + collective)["time_us"].number());
    EXPECT_GT(both["makespan_us"].number(), 1.2 * result_of(kSmall + flows)["makespan_us"].number());
    const std::vector<Json> summary = result_of(kSmall + collective + " --cc nscc,swift --seeds 2")["summary"].items();
    ASSERT_EQ(summary.size(), 2U);
    EXPECT_GT(summary[1]["time_us"]["ci95"].number(), 0);
}

TEST(Study, ASweepGivesWhatSingleRunsGiveOnAnyNumberOfCores) {
    const std::string sweep = kArrivals + " --sweep load=0.2,60% --sweep no-trimming=off,on --seeds 2";
    const Json result = result_of(sweep + " --jobs 3");
    EXPECT_EQ(result.dump(), result_of(sweep + " --jobs 1").dump());
    const std::vector<Json> runs = result["runs"].items();
    ASSERT_EQ(runs.size(), 8U);
    EXPECT_EQ(runs[7]["sweep"].dump(), R"({"load":"60%","no-trimming":"on"})");
    EXPECT_EQ(runs[7]["counters"].dump(),
              result_of(kArrivals + " --load 0.6 --no-trimming --seed 2")["counters"].dump());
    const double one = runs[6]["mean_fct_us"].number(), other = runs[7]["mean_fct_us"].number();
    const Json mean = result["summary"].items().at(3)["mean_fct_us"];
    EXPECT_DOUBLE_EQ(mean["mean"].number(), (one + other) / 2);
    EXPECT_NEAR(mean["ci95"].number(), 12.706 * std::abs(one - other) / 2, 1e-6);
}

TEST(Study, ASweptValueReplacesTheFlagsAndAFabricFileLeavesOpenWhatItOmits) {
    const TemporaryFolder folder;
    const Json result =
        result_of("sim --cc swift --sweep cc=surge,nscc --fabric " + folder.write("f.toml", "link-gbps = 400\n") +
                  " --flows " + folder.write("m.cm", "Nodes 4\nConnections 1\n0->3 start 0 size 8\n"));
    const std::vector<Json> runs = result["runs"].items();
    ASSERT_EQ(runs.size(), 2U);
    EXPECT_EQ(runs[1]["cc"].text(), "nscc");
    EXPECT_LT(runs[1]["base_rtt_us"].number(), 4.2) << "one switch, at 400 Gb/s";
}

TEST(Study, SlowdownIsByEachFlowsOwnSize) {
    const TemporaryFolder folder;
    const std::string file = folder.write("f.csv", "src,dst,bytes\n1,2,1024\n4,0,1M\n5,0,1M\n");
    const std::vector<Json> classes = result_of(kSmall + "--flows " + file)["slowdown_by_size"].items();
    ASSERT_EQ(classes.size(), 2U);
    EXPECT_EQ(classes[0]["up_to_bytes"].count(), 1024U);
    EXPECT_NEAR(classes[0]["mean"].number(), 1, 0.01);
    EXPECT_EQ(classes[1]["flows"].count(), 2U);
    EXPECT_NEAR(classes[1]["p99"].number(), 1.95, 0.1);
}

TEST(Study, WritesTimeSeriesASummaryAndAFigure) {
    const TemporaryFolder folder;
    const Json result = result_of(
        fmt::format("{} --pattern incast --senders 1 --seeds 2 --series-step 20us --series {} --summary {} --figure {}",
                    kSmall, folder.path("t.csv"), folder.path("s.csv"), folder.path("f.svg")));
    const std::string series = folder.read("t.csv");
    const std::vector<std::string_view> rows = split(series, "\n");
    ASSERT_EQ(rows.size(), 13U) << "a heading, and for each seed five steps and the end";
    EXPECT_TRUE(rows[0].starts_with("controller,paths,seed,time_us,running_flows,bytes_delivered,throughput_gbps"));
    EXPECT_EQ(split(rows[3], ",").at(3), "40");
    EXPECT_NEAR(parse_number(split(rows[3], ",").at(6), 0, 200), 97, 3);
    EXPECT_EQ(split(rows[12], ",").at(5), "1048576");
    const double mean = result["summary"].items().at(0)["makespan_us"]["mean"].number();
    EXPECT_NE(folder.read("s.csv").find(fmt::format("surge,drift,makespan_us,,2,{:.10g},", mean)), std::string::npos);
    EXPECT_TRUE(folder.read("f.svg").starts_with("<svg xmlns"));
}

TEST(Study, RefusesWhatItCannotDoBeforeItRuns) {
    const TemporaryFolder folder;
    const std::string flows = folder.write("f.csv", "src,dst,bytes,cc\n0,1,8,cubic\n");
    const std::string good = folder.write("g.csv", "src,dst,bytes\n0,1,8\n");
    for (const auto& [arguments, message] : std::initializer_list<std::pair<std::string, std::string>>{
             {"--pattern incast --sweep spine=1,2", "Did you mean 'spines'?"},
             {"--pattern incast --sweep spines=1,x", "--sweep spines: 'x'"},
             {"--pattern incast --sweep spines", "is not a flag and its values"},
             {"--pattern incast --sweep seed=1..4M --sweep spines=1..256 --sweep hosts=2..8K",
              "over 1000 combinations"},
             {"--sweep flows=" + good + " --summary " + good, "would overwrite"},
             {"--pattern incast --sweep size=1K,2K;4K", "is several sizes"},
             {"--pattern poisson --sweep load=0.2..0.8", "list other values"},
             {"--pattern incast --load 0.5", "need --pattern poisson"},
             {"--pattern poisson --duration 1h", "the model takes 1 to 1048576"},
             {"--flows " + flows, "f.csv, line 2: cc: "},
             {"--flows " + good + " --series " + good, "would overwrite"},
         }) {
        EXPECT_TRUE(is_refused(run_tool(kSmall + arguments), {message}));
    }
    EXPECT_EQ(folder.read("g.csv"), "src,dst,bytes\n0,1,8\n");
}

}  // namespace
}  // namespace spindrift::testing
