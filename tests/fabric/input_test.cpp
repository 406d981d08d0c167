#include <gtest/gtest.h>

#include <set>

#include "apps/flow_list.hpp"
#include "base/error.hpp"
#include "fabric/dimensions.hpp"
#include "fabric/options.hpp"
#include "fabric/traffic.hpp"

namespace spindrift::fabric {
namespace {

using namespace std::chrono_literals;

std::vector<Flow> parse(std::string_view text) { return apps::parse_flow_list(text, "flows.csv", 128); }

template <typename Action>
void expect_refusal(Action action, std::string_view part) {
    try {
        action();
        ADD_FAILURE() << "accepted; expected: " << part;
    } catch (const InputError& error) {
        EXPECT_NE(std::string_view{error.what()}.find(part), std::string_view::npos) << error.what();
    }
}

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
    expect_refusal([] { parse("0,1,2,0\n"); }, "has no header");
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
    EXPECT_TRUE(affects_spine_link(fabric.changes[0], 1, 3));
    EXPECT_FALSE(affects_spine_link(fabric.changes[0], 0, 3));
    EXPECT_EQ(fabric.changes[0].gbps, 25);
    EXPECT_EQ(fabric.changes[0].at, 50us);
    EXPECT_TRUE(affects_host_link(fabric.changes[1], 7));
    EXPECT_EQ(fabric.changes[1].loss, 0.01);
    EXPECT_TRUE(affects_host_link(fabric.changes[2], 9) && affects_spine_link(fabric.changes[2], 2, 2));
    for (const auto* text : {"spine3", "rack1=dead", "=dead", "host1-spine2=dead", "spine1=slow"}) {
        expect_refusal([text] { with("link", text); }, "is not a link change");
    }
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
        return in_microseconds(ideal_makespan(fabric, {fabric, 64, 64}, flows));
    };
    EXPECT_NEAR(ideal({}, {{0, 16, 2'000'000}}), 171.523, 0.001);
    EXPECT_NEAR(ideal({}, {{0, 16, 2'000'000}, {1, 16, 2'000'000, 1ms}}), 1171.523, 0.001);
    EXPECT_NEAR(ideal({}, incast({}, 1'000'000)), 10323.7, 0.05);
    EXPECT_NEAR(ideal({.spines = 4}, permutation({}, 2'000'000)), 659.0, 0.05);
    EXPECT_NEAR(ideal({.degraded_spines = 2}, permutation({}, 2'000'000)), 188.3, 0.05);
}

}  // namespace
}  // namespace spindrift::fabric
