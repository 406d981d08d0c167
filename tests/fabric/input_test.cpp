#include <gtest/gtest.h>

#include <cmath>
#include <set>

#include "apps/sim/flow_list.hpp"
#include "apps/sim/size_file.hpp"
#include "apps/sim/text_input.hpp"
#include "fabric/ideal.hpp"
#include "fabric/options.hpp"
#include "tests/fabric/refusal.hpp"

namespace spindrift::fabric {
namespace {

using namespace std::chrono_literals;
using namespace apps::sim;

FlowList list_of(std::string_view file) { return parse_flow_list(to_utf8(file), "flows.csv", 128).value(); }
std::vector<Flow> parse(std::string_view file) { return list_of(file).flows; }

Fabric with(std::string_view name, std::string_view text, Fabric fabric = {}) {
    std::ranges::find(options(), name, &Option::name)->apply(fabric, text);
    return fabric;
}

TEST(FlowList, ReadsAsSpreadsheetsSaveIt) {
    const std::vector<Flow> clean{{1, 2, 2'000'000, 0us}, {3, 4, 4096, 1500ns}};
    for (const std::string_view text : {
             "src,dst,bytes,start_us\n1,2,2000000,0\n3,4,4096,1.5\n",
             "SRC;DST;Bytes;Start (us)\r\n1;2;2.000.000;0\r\n;;;\r\n\r\n3;4;4096;1,5",
             "Flows of run 7,,,\n\n src , dst , bytes , start_us \n 1 , 2 , \"2,000,000\" , \n3,4,4KiB,1.50\n",
             "sep=\t\nbytes\tnote\tdst\tsrc\tstart_us\n2E+06\t\"a\nb\"\t2\t1\t0\n4096.0\t5\" disk\t4\t3\t1.5\n",
             "src  dst  bytes    start_us\n# the large one\n1    2    2000000  0\n3    4    4096     1.5\n",
             ",src,dst,bytes,start_us,\n,1,2,2000000,0,\n,src,dst,bytes,start_us,\n,3,4,4096,1.5,\n",
             "\xef\xbb\xbf\"src\"|dst|bytes|start_us\r1|2|2000000|0\r3|4|4096|1.5\r",
             "\"Run 7\nsrc,dst,bytes,start_us\n# the two,\"big\" ones\n1,2,2000000,0\n3,4,4096,1.5\n",
             "src,dst,bytes,start_us,note\n1,2,2000000,0,caf\xe9\n3,4,4096,1.5,\"a \"\"b\"\", c\"",
         }) {
        EXPECT_EQ(parse(text), clean) << text;
    }
}

TEST(FlowList, ReadsUtf16InEitherByteOrder) {
    std::string little = "\xff\xfe";
    std::string big = "\xfe\xff";
    for (const char letter : std::string_view{"src\tdst\tbytes\tstart_\xb5s\r\n1\t2\t4\xa0"
                                              "096\t3\r\n"}) {
        little += {letter, '\0'};
        big += {'\0', letter};
    }
    for (const std::string& text : {little, big}) EXPECT_EQ(parse(text), (std::vector<Flow>{{1, 2, 4096, 3us}}));
}

TEST(FlowList, TakesClassAndVerb) {
    EXPECT_EQ(parse("src,dst,bytes,class,verb\n0,1,8,3,Fetch_Add\n"),
              (std::vector<Flow>{{0, 1, 8, 0us, 3, Verb::fetch_add}}));
}

TEST(FlowList, NamesTheLineAndTheFault) {
    for (const auto& [row, message] : std::initializer_list<std::pair<std::string, std::string_view>>{
             {"0;128;1;0", "line 4: there is no host 128"},
             {"0;web1;1;0", "line 4: dst: 'web1'"},
             {"0;1;-5;0", "line 4: bytes: '-5' is negative"},
             {"0;1;5;-1", "line 4: start_us: '-1' is negative"},
             {"0;1;5GiB;0", "line 4: bytes: '5GiB' is over the limit"},
             {"0;1", "line 4: bytes: the cell is empty"},
             {"0;1;2;3;4", "line 4: it has 5 cells"},
             {"1;1;2;0", "line 4: host 1 sends to itself"},
             {"0;1;2;1.500", "line 4: start_us: '1.500' could hold"},
             {"0;1;\"2;0", "line 4: a quotation mark"},
         }) {
        expect_refusal([&text = row] { parse("src;dst;bytes;start_us\n0;1;1;0\n\n" + text); }, message);
    }
    expect_refusal([] { parse("src,dst,bytes,note\r\n0,1,8,\"a\r\nb\"\r\n0,1,8,\"big\" one\r\n0,1,8,\"c\"\r\n"); },
                   "line 4: a quotation mark");
    EXPECT_FALSE(parse_flow_list("0,1,2,0\n", "no header", 128));
    expect_refusal([] { parse("src,dst,bytes\n"); }, "no flows");
    expect_refusal([] { parse("src,dst,bytes,start_ms\n0,1,2,3\n"); }, "start_us");
}

TEST(FlowList, ASpreadsheetsErrorIsNoComment) {
    const std::string start = "src,dst,bytes\n0,1,8\n";
    for (const char* row : {"#N/A,2,8", "#REF!,#REF!,#REF!", "#DIV/0!,,", "#n/a", "\"#NAME?\",2,8", "#BEZUG!,2,8",
                            "#NV,#NV,#NV", "#####,2,8", "1,#VALUE!,8"}) {
        expect_refusal([&] { parse(start + row); }, "is a spreadsheet's error");
    }
    for (const char* row : {"#", "#####,,", "#1,2,8", "# 1,2,8", "#TODO", "#NOTE, these, are large", "#was,2,8"}) {
        EXPECT_EQ(parse(start + row).size(), 1U) << row;
    }
    EXPECT_EQ(parse("note,src,dst,bytes\n#N/A,0,1,8\n").size(), 1U) << "the user's own column may hold anything";
    expect_refusal([&] { parse(start + std::string(100'000, ',')); }, "line 3: it has over 16384 cells");
}

TEST(FlowList, AfterNamesIdsOrElsePlaces) {
    const auto awaited = [](std::string_view text) {
        std::vector<std::uint32_t> flows;
        const FlowList list = list_of(text);
        for (const Trigger::Cause& cause : list.triggers.at(0).causes) flows.push_back(cause.flow);
        return flows;
    };
    for (const char* text :
         {"src,dst,bytes,after\n0,1,8\n0,1,8,\"1, 3\"\n0,1,8,-\n", "src,dst,bytes,After\n0,1,8\n0,1,8,1.0;3.0\n0,1,8\n",
          "ID;src;dst;bytes;Depends on\n9;0;1;8\n;0;1;8;9 x\nx;0;1;8\n"}) {
        EXPECT_EQ(awaited(text), (std::vector{0U, 2U})) << text;
    }
    EXPECT_EQ(parse("id,src,dst,bytes\nx,0,1,8\nx,0,1,8\n").size(), 2U)
        << "ids that nothing refers to are the user's own";
    expect_refusal([] { parse("src,dst,bytes,after\n0,1,8\n0,1,8,0\n"); }, "line 3: after: there is no flow '0'");
    expect_refusal([] { parse("id,src,dst,bytes,after\nx,0,1,8\nx,0,1,8,x\n"); }, "line 3: id: line 2 has 'x' too");
    expect_refusal([] { parse("src,dst,bytes,after\n0,1,8,2\n0,1,8,2\n"); },
                   "line 3: after: this flow waits for itself");
    expect_refusal([] { parse("src,dst,bytes,cc\n0,1,8,nscc\n1,0,8\n0,1,8\n"); }, "line 4: cc: line 2 has another");
}

TEST(SizeFile, ReadsAsPeopleSaveIt) {
    for (const char* text :
         {"1000,0\n2000,0.5\n10000,1\n", "Sizes of run 7\r\nbytes;share\r\n1000;0\r\n;\r\n2000;0,5\r\n10000;1",
          "3750\n1000 0\n2000  50\n1e4 100\n", "Flow sizes\n1000\t0%\n2000\t50%\n10000\t100%",
          "cdf,flow size\n0,1000\n.5, 2000\n1,\"10,000\"\n"}) {
        const SizeDistribution sizes = parse_size_distribution(text, "sizes");
        EXPECT_EQ(sizes.mean(), 3750) << text;
        EXPECT_EQ(sizes.quantile(0.75), 6000U) << text;
    }
    const auto read = [](const char* text) { return [text] { parse_size_distribution(text, "sizes"); }; };
    expect_refusal(read("100,0.7\n200,0.3\n"), "sizes, line 2: the size or the share falls");
    expect_refusal(read("100,0.3\n200,0.7\n"), "line 2: the last share is 0.7");
    expect_refusal(read("6 1 0.15\n"), "line 1: a row has two numbers");
    expect_refusal(read("<1000,0.5\n9000,1\n"), "line 1: a row has two numbers");
    expect_refusal(read("Size (KB),CDF\n10,1\n"), "line 1: the heading gives sizes in kb");
    expect_refusal(read("size,cdf\n"), "it has no rows");
}

TEST(Patterns, PoissonArrivalsOfferTheLoad) {
    const Arrivals arrivals{{{{1000, 0.5}, {9000, 1}}}, 0.4, 2ms};
    const std::vector<Flow> flows = poisson({.hosts = 8}, arrivals, 0, 1);
    double bytes = 0, long_gaps = 0;
    const auto count = static_cast<double>(flows.size());
    for (std::size_t index = 1; index < flows.size(); ++index) {
        ASSERT_NE(flows[index].source, flows[index].destination);
        bytes += static_cast<double>(flows[index].bytes);
        long_gaps += in_microseconds(flows[index].start - flows[index - 1].start) > 2000 / count ? 1 : 0;
    }
    EXPECT_NEAR(bytes * 8 / 2e-3 / 800e9, 0.4, 0.01);
    EXPECT_NEAR(long_gaps / count, std::exp(-1), 0.01);
    EXPECT_NE(flows, poisson({.hosts = 8}, arrivals, 0, 2));
}

TEST(Patterns, PermutationCrossesLeavesAndUsesEachHostOnce) {
    const Fabric fabric{.hosts = 40};
    std::set<std::uint32_t> destinations;
    for (const Flow& flow : permutation(fabric, 1)) {
        EXPECT_NE(fabric.leaf_of(flow.source), fabric.leaf_of(flow.destination));
        destinations.insert(flow.destination);
    }
    EXPECT_EQ(destinations.size(), 40U);
    EXPECT_NE(permutation(fabric, 1, 0, 1), permutation(fabric, 1, 0, 2));
}

TEST(Patterns, RefuseWhatTheFabricCannotHold) {
    EXPECT_EQ(all_to_all({}, 1, 32).size(), 992U);
    expect_refusal([] { incast({}, 1, 128); }, "1 to 127 senders");
    expect_refusal([] { all_to_all({.hosts = 4096}, 1); }, "over the limit");
}

TEST(Options, ReadLinkChanges) {
    const Fabric fabric = with("link", "Leaf1-Spine3=25gbps@50us, host7=1%, all=dead@1ms");
    ASSERT_EQ(fabric.changes.size(), 3U);
    EXPECT_TRUE(affects(fabric.changes[0], {0, 1, 1, 3}));
    EXPECT_FALSE(affects(fabric.changes[0], {0, 1, 0, 3}));
    EXPECT_EQ(fabric.changes[0].gbps, 25);
    EXPECT_EQ(fabric.changes[0].at, 50us);
    EXPECT_TRUE(affects(fabric.changes[1], {0, 0, 7, 0}));
    EXPECT_EQ(fabric.changes[1].loss, 0.01);
    EXPECT_TRUE(affects(fabric.changes[2], {0, 0, 9, 0}) && affects(fabric.changes[2], {0, 1, 2, 2}));
    for (const auto* text : {"spine3", "rack1=dead", "=dead", "host1-spine2=dead", "spine1=slow"}) {
        expect_refusal([text] { with("link", text); }, "is not a link change");
    }
}

TEST(Options, NameAnyLinkOrSwitchOfAnyTier) {
    const Fabric tree{
        .hosts = 16, .hosts_per_leaf = 4, .spines = 2, .pods = 2, .cores = 4, .planes = 2, .core_tier = {2}};
    const auto links = [&](std::string_view flag, std::string_view text) {
        const Fabric fabric = with(flag, text, tree);
        validate(fabric);
        const Topology topology{fabric};
        return std::ranges::count_if(topology.links(), [&](const Link& link) {
            return std::ranges::any_of(fabric.changes, [&](const LinkChange& change) { return affects(change, link); });
        });
    };
    EXPECT_EQ(links("link", "plane1-spine3-core1-link0=dead"), 1);
    EXPECT_EQ(links("link", "spine3-core1=dead"), 4);
    EXPECT_EQ(links("link", "plane0=1%"), 16 + 8 + 16);
    EXPECT_EQ(links("link", "leaf1=dead"), 4) << "its uplinks";
    EXPECT_EQ(links("fail-switch", "plane0-leaf1"), 6);
    EXPECT_EQ(links("fail-switch", "spine2@1us"), 12);
    EXPECT_EQ(links("fail-switch", "core3"), 8);
    expect_refusal([&] { links("link", "leaf0-spine3=dead"); }, "no link leaf0-spine3");
    expect_refusal([&] { links("link", "host0-leaf3=dead"); }, "no link host0-leaf3");
    expect_refusal([&] { links("cores", "0"); }, "need cores");
    expect_refusal([] { validate(with("core-bundle", "2")); }, "cores is 0");
    expect_refusal([&] { links("fail-switch", "core4"); }, "no core 4");
    expect_refusal([&] { links("pods", "3"); }, "4 leaves do not divide into 3 pods");
}

TEST(Options, FabricsPastTheLimitsAreRefused) {
    expect_refusal([] { with("hosts", "1000000"); }, "2 to 8192");
    expect_refusal([] { validate(Fabric{.hosts = 8192, .hosts_per_leaf = 1}); }, "leaves times spines");
    expect_refusal([] { validate(Fabric{.spines = 0}); }, "spines is 0");
    expect_refusal([] { validate(with("fail-spine", "16@1us")); }, "no spine 16");
    expect_refusal([] { validate(with("pause-storm", "1@1us")); }, "--pfc");
    expect_refusal([] { Dimensions(Fabric{.queue_bytes = 100}, 64, 64); }, "two packets");
}

TEST(Dimensions, MatchThoseOfTheReferenceFabric) {
    const Dimensions trimming{Fabric{}, 64, 64};
    EXPECT_EQ(trimming.base_rtt, Picoseconds{9'351'680});
    EXPECT_EQ(trimming.rules.queue_bytes, 120'640U);
    EXPECT_EQ(trimming.rules.ecn_min_bytes, 24'960U);
    EXPECT_EQ(trimming.rules.ecn_max_bytes, 99'840U);
    EXPECT_EQ(Dimensions(Fabric{.trimming = false}, 64, 64).rules.queue_bytes, 603'200U);
}

TEST(Dimensions, IdealMatchesTheReferenceBounds) {
    const auto ideal = [](const Fabric& fabric, const std::vector<Flow>& flows) {
        return in_microseconds(ideal_makespan({fabric, flows}, {fabric, 64, 64}));
    };
    EXPECT_NEAR(ideal({}, {{0, 16, 2'000'000}}), 171.523, 0.001);
    EXPECT_NEAR(ideal({}, {{0, 16, 2'000'000}, {1, 16, 2'000'000, 1ms}}), 1171.523, 0.001);
    EXPECT_NEAR(ideal({}, incast({}, 1'000'000)), 10323.7, 0.05);
    EXPECT_NEAR(ideal({.spines = 4}, permutation({}, 2'000'000)), 659.0, 0.05);
    EXPECT_NEAR(ideal({.degraded_spines = 2}, permutation({}, 2'000'000)), 188.3, 0.05);
}

}  // namespace
}  // namespace spindrift::fabric
