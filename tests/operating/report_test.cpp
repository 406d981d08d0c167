#include <unistd.h>

#include <cmath>

#include "apps/frame/readable.hpp"
#include "apps/report/page.hpp"
#include "fabric/simulate.hpp"
#include "tests/end-to-end/expect.hpp"

namespace spindrift::testing {
namespace {

using namespace apps;

const std::string kSmallFabric = "sim --pattern permutation --hosts 8 --hosts-per-leaf 4 --spines 4 --size 256K";

std::size_t occurrences(std::string_view text, std::string_view part) {
    std::size_t count = 0;
    for (std::size_t at = text.find(part); at != std::string_view::npos; at = text.find(part, at + 1)) ++count;
    return count;
}

// The page as a browser holds it after loading with no network. Its console must stay empty.
std::string rendered(const std::string& path, std::size_t console_lines = 0) {
    const TemporaryFolder profile;
    Words command = words(
        "chromium-headless-shell --disable-gpu --disable-quic --no-first-run --disable-background-networking "
        "--disable-component-update --disable-sync --enable-logging=stderr --dump-dom");
    command.insert(command.end(), {"--host-resolver-rules=MAP * ~NOTFOUND", "--user-data-dir=" + profile.path()});
    if (geteuid() == 0) command.emplace_back("--no-sandbox");  // it does not start as root otherwise
    const Outcome browser = run(command + Words{"file://" + path});
    EXPECT_EQ(browser.status, 0) << browser.err;
    EXPECT_EQ(occurrences(browser.err, ":CONSOLE"), console_lines) << browser.err;
    for (const char* loader : {"<script", "<img", "<iframe", "url(", "http:", "https:"}) {
        EXPECT_EQ(occurrences(browser.out, loader), 0U) << loader;
    }
    return browser.out;
}

TEST(Report, OfASweepRendersWithItsSettingsAndMachine) {
    const TemporaryFolder folder;
    const std::string path = folder.write("perf.html", std::string(1 << 20, '~'));
    const std::string config = folder.write("<img src=x onerror=alert(1)>.toml", "cc = 'swift'\n");
    ASSERT_TRUE(is_clean(run(tool("perf write --size 0,8,4K --seconds 0.02 --explain --json --report " + path) +
                             Words{"--config", config})));
    const std::string page = rendered(path);
    EXPECT_EQ(occurrences(page, "<svg"), 4U);
    for (const char* part : {"Round trip by percentile", "Payload rate", "of operations spent", "<dd>swift</dd>",
                             "processor", "&lt;img src=x"}) {
        EXPECT_GT(occurrences(page, part), 0U) << part;
    }
    EXPECT_EQ(occurrences(page, "~~"), 0U) << "of the longer file that was there";
}

TEST(Report, OfTheModelSetsControllersSideBySide) {
    const TemporaryFolder folder;
    const std::string command = kSmallFabric + " --cc nscc,swift --json";
    const Outcome run = run_tool(command + " --report " + folder.path("sim.html"));
    ASSERT_EQ(run.status, 0) << run;
    EXPECT_EQ(run.out, run_tool(command).out) << "watching changes nothing";
    const std::string page = rendered(folder.path("sim.html"));
    EXPECT_EQ(occurrences(page, "<svg"), 8U);
    EXPECT_EQ(occurrences(page, "<polygon"), 8U) << "four spines, twice";
    EXPECT_EQ(occurrences(page, "<polyline"), 14U);
}

TEST(Report, OfASweepHasErrorBars) {
    const TemporaryFolder folder;
    const std::string command = kSmallFabric + " --collective barrier --sweep spines=1,2 --seeds 2";
    ASSERT_EQ(run_tool(command + " --report " + folder.path("sim.html")).status, 0);
    const std::string page = rendered(folder.path("sim.html"));
    EXPECT_GT(occurrences(page, "<figcaption>Collective"), 0U);
    EXPECT_GE(occurrences(page, "class=\"error\""), 8U);
}

TEST(Report, ChartsThatStandSideBySideShareTheirAxes) {
    using namespace report;
    const Axis time{Unit::nanoseconds}, bytes{Unit::bytes};
    const std::vector<std::string> drawn = to_svg(std::vector<Chart>{{"", time, bytes, {{"", {{10, 64}}}}},
                                                                     {"", time, bytes, {{"", {{500, 4096}}}}},
                                                                     {"", time, {Unit::count}, {{"", {{20, 3}}}}}});
    const auto axes = [&](std::size_t chart) { return drawn[chart].substr(0, drawn[chart].find("<g ")); };
    EXPECT_EQ(axes(0), axes(1));
    EXPECT_EQ(occurrences(axes(2), ">500 ns<"), 1U);
    EXPECT_EQ(occurrences(axes(2), ">3<"), 1U) << "another unit has its own range";
}

TEST(Report, TheBrowserCheckNoticesABrokenDrawing) {
    const TemporaryFolder folder;
    rendered(folder.write("bad.html", R"(<svg><polyline points="nan,1"/></svg>)"), 1);
}

TEST(Report, ThatCannotBeWrittenIsRefusedBeforeTheRun) {
    const TemporaryFolder folder;
    for (const std::string& path : {folder.path("absent/r.html"), folder.path()}) {
        EXPECT_TRUE(is_refused(run_tool("perf write --seconds 1000 --report " + path), {"--report", path}));
        EXPECT_TRUE(is_refused(run_tool(kSmallFabric + " --report " + path), {"--report", path}));
    }
    const Outcome full = run_tool(kSmallFabric + " --report /dev/full");
    EXPECT_TRUE(full.status != 0 && full.says("No space")) << full;
}

TEST(Report, OfARunThatNeverStartsLeavesThePathAsItWas) {
    const TemporaryFolder folder;
    folder.write("old.html", "old");
    for (const char* name : {"old.html", "new.html"}) {
        EXPECT_EQ(run_tool("perf write --cc nonsense --report " + folder.path(name)).status, 2);
    }
    EXPECT_EQ(folder.read("old.html"), "old");
    EXPECT_NE(access(folder.path("new.html").c_str(), F_OK), 0);
}

TEST(Report, OfAFailedRunSaysSo) {
    const TemporaryFolder folder;
    EXPECT_EQ(run_tool("perf write --loss 1 --peer-timeout 20ms --explain --report " + folder.path("r.html")).status,
              1);
    EXPECT_GT(occurrences(rendered(folder.path("r.html")), "operations failed"), 0U);
}

TEST(Report, EveryTextStaysTextAndEveryNumberCanBeDrawn) {
    using namespace report;
    const std::string text = "<x y='\"&\x1b\xff";
    Page page{text, text};
    page.headline({{text, text}});
    page.heading(text);
    page.warning(text);
    page.table({text}, {{text}});
    page.facts({{text, text}});
    page.bars(std::array{std::string_view{text}}, {{text, {1}}, {text, {0}}});
    for (const Scale scale : {Scale::linear, Scale::logarithmic, Scale::tail}) {
        const Axis axis{Unit::bytes, scale, text};
        page.charts(
            {{text, axis, axis, {{text, {{0, 0}, {NAN, 1}, {0.5, INFINITY}, {0.5, 0.5}}}}}, {text, axis, axis}});
    }
    const std::string html = page.html();
    for (const char* part : {"<x", "y='", "\x1b", "\xff", "nan,", ",nan", "inf,"})
        EXPECT_EQ(occurrences(html, part), 0U) << part;
}

TEST(Report, FiguresAndNamesAreReadable) {
    EXPECT_EQ(readable_time(999.7), "1 us");
    EXPECT_EQ(readable_time(12'345'678), "12.3 ms");
    EXPECT_EQ(readable_bytes(1000), "1000 B");
    EXPECT_EQ(readable_count(NAN), "-");
    EXPECT_EQ(printable("Zürich 東京"), "Zürich 東京");
    EXPECT_EQ(printable("\xc2\x9b\xc0\xaf\xe2\x82"), R"(\xc2\x9b\xc0\xaf\xe2\x82)");
}

TEST(Report, ATraceShowsASlowSpineAndStaysSmall) {
    fabric::Scenario scenario{.fabric = {.hosts = 4, .hosts_per_leaf = 2, .spines = 2, .degraded_spines = 1},
                              .traced = true};
    scenario.flows = {{0, 2, 4 << 20}, {1, 2, 4 << 20}, {3, 2, 4 << 20, std::chrono::milliseconds{2}}};
    const fabric::Result result = simulate(scenario);
    ASSERT_GT(result.trace.size(), 20U);
    EXPECT_LE(result.trace.size(), fabric::kMostSamples);
    const fabric::Sample& last = result.trace.back();
    EXPECT_NEAR(static_cast<double>(last.bytes_delivered), 12 << 20, 1 << 20);
    EXPECT_LT(2 * last.spine_bytes.at(0), last.spine_bytes.at(1));
    EXPECT_GT(result.trace.at(5).median_window, 0U);
    const std::uint64_t deepest = std::ranges::max(result.trace, {}, &fabric::Sample::deepest_queue).deepest_queue;
    EXPECT_TRUE(deepest > 0 && deepest <= result.switches.peak_queue_bytes);
}

}  // namespace
}  // namespace spindrift::testing
