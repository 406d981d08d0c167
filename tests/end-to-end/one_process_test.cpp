// `loopback` and `perf` with both ends in one process, as a user runs them. Nothing here asserts a speed.
#include <fmt/core.h>
#include <sched.h>
#include <unistd.h>

#include <filesystem>

#include "tests/end-to-end/expect.hpp"
#include "tests/support/network.hpp"

namespace spindrift::testing {
namespace {

const std::string kFaults = " --loss 0.05 --duplicate 0.02 --reorder 0.1 --corrupt 0.01";
const std::string kBriefLoopback = "loopback --seconds 0.05 --json";

std::string brief_perf(const std::string& arguments) {
    return "perf " + arguments + " --seconds 0.05 --warm-up 0 --json";
}
Outcome perf(const std::string& arguments) { return run_tool(brief_perf(arguments)); }
Words on_one_cpu() { return words(fmt::format("taskset -c {}", sched_getcpu())); }

TEST(BadInput, IsNamedWithTheNearestValidName) {
    const std::vector<std::pair<std::string, Words>> cases{
        {"lopback", {"lopback", "'loopback'"}},
        {"perf wirte", {"wirte", "'write'"}},
        {"perf", {"OP"}},
        {"perf write read", {"'read'"}},
        {"perf write --dept 4 --json", {"'--dept'", "'--depth'"}},
        {"perf --sise 8 write", {"'--sise'", "'--size'"}},
        {"loopback --peer-timout=1s", {"'--peer-timout'", "'--peer-timeout'"}},
        {"loopback --no-huge", {"--no-huge", "'--'"}},
        {"perf write --size", {"--size"}},
        {"perf write --size 4Q", {"--size", "4Q", "4KiB"}},
        {"perf write --size -1", {"--size", "-1"}},
        {"perf write --size 4GiB", {"--size", "4294967295"}},
        {"perf write --size 1M..8", {"--size", "smaller"}},
        {"perf cswap --size 16", {"--size", "4 or 8"}},
        {"perf write --size 1GiB --depth 64 --verify", {"--verify", "--depth"}},
        {"perf write --depth 0", {"--depth"}},
        {"perf write --rate 0", {"--rate"}},
        {"perf write --seconds 0", {"--seconds"}},
        {"perf write --seconds nan", {"--seconds"}},
        {"perf write --loss 1.5", {"--loss", "1.5"}},
        {"perf write --progress inlin", {"--progress", "'inline'"}},
        {"perf write --port rnig", {"rnig", "'ring'"}},
        {"perf write --cc nssc", {"nssc", "nscc"}},
        {"perf raw --loss 0.1", {"raw", "faults"}},
        {"perf write --peer 198.18.0.2", {"--peer", "--port"}},
        {"perf serve", {"--port"}},
        {"perf write --profile lokal", {"--profile", "'local'"}},
        {"perf write --pod 198.18.0.0/24", {"pod", "profile"}},
        {"perf write --profile local --pod fd00::/64", {"pod", "fd00::/64"}},
        {"perf write --encapsulation ufh32 --address fd00::1", {"ufh32", "IPv4"}},
    };
    for (const auto& [arguments, naming] : cases) EXPECT_TRUE(is_refused(run_tool(arguments), naming));
}

TEST(BadInput, IsTracedToTheFileOrTheVariable) {
    const TemporaryFolder folder;
    const std::string file = folder.write("settings.toml", "peer-timeot = \"1s\"\n");
    EXPECT_TRUE(is_refused(run_tool("loopback --config " + file), {"settings.toml", "peer-timeot", "'peer-timeout'"}));
    EXPECT_TRUE(is_refused(run(words("env SPINDRIFT_LOSS=2") + tool("loopback")), {"SPINDRIFT_LOSS"}));
}

TEST(BadInput, AnEmptyValueIsNotTakenForAMissingFlag) {
    for (const auto& [command, flag] : {std::pair{"loopback", "--config"},
                                        {"loopback", "--key-file"},
                                        {"loopback", "--allow-peers"},
                                        {"perf write", "--peer"},
                                        {"decode -", "--key-file"},
                                        {"sim --pattern incast", "--key-file"},
                                        {"sim --pattern incast", "--config"}}) {
        EXPECT_TRUE(is_refused(run(tool(command) + Words{flag, ""}), {flag, "empty"}));
    }
}

TEST(LocalProfile, VerifiesEveryVerbUnderFaults) {
    EXPECT_TRUE(is_clean(run_tool(kBriefLoopback + " --profile local" + kFaults)));
}

TEST(LocalProfile, SmallWritesTakeAtMost24FrameBytesEach) {
    const Outcome writes = perf("write --size 8 --depth 256 --profile local");
    ASSERT_TRUE(is_clean(writes));
    EXPECT_LE(counter(writes, "tx_bytes") + counter(writes, "rx_bytes"), 24 * writes.json()["count"].count() + 4096);
}

TEST(Settings, FlagsBeatVariablesWhichBeatTheFile) {
    const TemporaryFolder folder;
    const std::string file = folder.write("settings.toml", "\xef\xbb\xbfpayload-mtu = 512\r\n");
    const Words command = tool(brief_perf("write --config " + file));
    const Words variable = words("env SPINDRIFT_PAYLOAD_MTU=1K");
    EXPECT_TRUE(run(command).prints("payload 512 B"));
    EXPECT_TRUE(run(variable + command).prints("payload 1024 B"));
    EXPECT_TRUE(run(variable + command + words("--payload-mtu 2KiB")).prints("payload 2048 B"));
}

TEST(Help, ListsCommandsFlagsAndSettings) {
    EXPECT_TRUE(run_tool("--help").prints("perf serve"));
    const Outcome help = run_tool("perf --help");
    EXPECT_EQ(help.status, 0);
    EXPECT_TRUE(help.prints("--depth") && help.prints("--peer-timeout")) << help;
}

TEST(Loopback, ShowsLiveStatisticsAndEndsOnCtrlC) {
    Process loopback{tool("loopback --seconds 600")};
    ASSERT_TRUE(loopback.await("RX-packets:")) << loopback.wait();
    const Outcome run = loopback.stop();
    EXPECT_EQ(run.status, 0) << run;
    EXPECT_TRUE(run.prints("TX-packets:") && run.prints(" 0 errors, 0 mismatches")) << run;
}

TEST(Loopback, RunsTwiceAtOnceAsAnOrdinaryUser) {
    // The build folder may be out of that user's reach.
    const TemporaryFolder folder;
    ASSERT_EQ(run({"install", "-m", "755", build_path("spindrift"), folder.path("spindrift")}).status, 0);
    ASSERT_EQ(run({"chmod", "755", folder.path()}).status, 0);
    const Words as_nobody = words(geteuid() == 0 ? "setpriv --reuid 65534 --regid 65534 --clear-groups" : "env");
    const Words command = as_nobody + Words{folder.path("spindrift")} + words("loopback --seconds 0.5 --json");
    Process first{command};
    Process second{command};
    EXPECT_TRUE(is_clean(first.wait()));
    EXPECT_TRUE(is_clean(second.wait()));
}

TEST(Loopback, SurvivesAFaultyLink) {
    const Outcome run = run_tool(kBriefLoopback + kFaults);
    ASSERT_TRUE(is_clean(run));
    for (const char* name : {"retransmits", "link_lost", "link_duplicated", "link_reordered", "link_corrupted"}) {
        EXPECT_GT(counter(run, name), 0U) << name;
    }
}

TEST(Loopback, TakesTestpmdsArguments) {
    EXPECT_TRUE(is_clean(
        run_tool(fmt::format("loopback -l {} --no-huge --vdev=net_ring0 -- --seconds 0.05 --json", sched_getcpu()))));
    EXPECT_TRUE(is_clean(run_tool("perf --no-huge --vdev=net_ring0 -- raw --seconds 0.05 --json")));
}

TEST(Loopback, JoinsTapPortsAndLeavesNothingBehind) {
    SKIP_WITHOUT_HOSTS();
    const Host host;
    const std::string before = host.shell("ls /sys/class/net");
    for (const std::string& arguments :
         {kBriefLoopback + " --port tap", brief_perf("raw --port tap --size 64K --verify"),
          std::string{"loopback --no-huge --vdev=net_tap0 --vdev=net_tap1 -- --seconds 0.05 --json"}}) {
        EXPECT_TRUE(is_clean(run(host.tool(arguments))));
        EXPECT_EQ(host.shell("ls /sys/class/net"), before);
    }
}

TEST(Capture, DecodesAndSatisfiesTshark) {
    const TemporaryFolder folder;
    const std::string file = folder.path("capture.pcap");
    const std::string flags = " --rate 1000 --capture " + file;
    for (const char* work :
         {"write --size 10000", "read --size 10000 --address fd00::1/64 --vlan 7", "cswap --encapsulation ip"}) {
        const Outcome traffic = perf(work + flags);
        ASSERT_TRUE(is_clean(traffic));
        const std::vector<Json> frames = run_tool("decode --json " + file).json_lines();
        EXPECT_GE(frames.size(), counter(traffic, "tx_packets") + counter(traffic, "rx_packets"));
        for (const Json& frame : frames) ASSERT_TRUE(frame.has("fields")) << frame.dump();

        const Outcome accepted = run(
            words("tshark -n -o udp.ignore_ipv6_zero_checksum:TRUE -o ip.check_checksum:TRUE -T fields -e frame.number "
                  "-r " +
                  file) +
            Words{"-Y", "(ip.checksum.status == 1 || ipv6) && !_ws.malformed && !(_ws.expert.severity >= warning)"});
        EXPECT_EQ(words(accepted.out).size(), frames.size()) << accepted.err;
    }
}

TEST(Capture, IsReadableOnlyByItsOwnerEvenIfTheFileWasThere) {
    namespace fs = std::filesystem;
    const TemporaryFolder folder;
    const std::string old = folder.write("old.pcap", std::string(1 << 20, 'x'));
    fs::permissions(old, fs::perms::all);
    for (const std::string& file : {folder.path("new.pcap"), old}) {
        ASSERT_TRUE(is_clean(perf("write --rate 100 --capture " + file)));
        EXPECT_EQ(fs::status(file).permissions(), fs::perms::owner_read | fs::perms::owner_write);
        EXPECT_EQ(run_tool("decode " + file).status, 0);
    }
}

class EachOperation : public ::testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(Perf, EachOperation, ::testing::Values("write", "read", "fetch-add", "cswap", "send", "raw"),
                         case_name);

TEST_P(EachOperation, ReportsFiguresThatAgree) {
    const Outcome run = run_tool("perf " + GetParam() + " --depth 16 --seconds 0.05 --json");
    ASSERT_TRUE(is_clean(run));
    const Json result = run.json();
    EXPECT_EQ(result["op"].text(), GetParam());
    EXPECT_EQ(result["size"].count(), 8U);
    EXPECT_EQ(result["depth"].count(), 16U);
    const double rate = result["ops_per_s"].number();
    EXPECT_NEAR(rate * result["seconds"].number(), result["count"].number(), 0.5);
    EXPECT_NEAR(result["gbit_per_s"].number(), rate * 64e-9, 1e-9);
    std::uint64_t below = 1;
    for (const char* figure : {"p50", "p99", "p999", "max"}) {
        const std::uint64_t latency = result["latency_ns"][figure].count();
        EXPECT_GE(latency, std::exchange(below, latency)) << figure;
    }
    EXPECT_GE(counter(run, "tx_packets"), result["count"].count());
    EXPECT_GE(counter(run, "tx_bytes"), 60 * counter(run, "tx_packets"));
    EXPECT_GT(counter(run, "rx_packets"), 0U);
    EXPECT_EQ(counter(run, "cnps_sent") + counter(run, "cnps_received"), 0U) << run;
}

TEST_P(EachOperation, GivesTheRightBytesAtEverySizeDespiteFaults) {
    const bool atomic = GetParam() == "fetch-add" || GetParam() == "cswap";
    const std::string shape =
        atomic ? " --size 4,8 --depth 256" : " --size 0,1,7,4095,4096,4097,100000,16MiB --depth 2";
    const Outcome run = perf(GetParam() + shape + " --verify" + (GetParam() == "raw" ? "" : kFaults));
    ASSERT_TRUE(is_clean(run));
    const std::vector<Json> results = run.json().items();
    EXPECT_EQ(results.size(), atomic ? 2U : 8U);
    if (GetParam() != "raw") {
        EXPECT_GT(results.back()["counters"]["link_lost"].count(), 0U);
    }
}

TEST_P(EachOperation, WorksOnOneCpu) {
    EXPECT_TRUE(is_clean(run(on_one_cpu() + tool(brief_perf(GetParam() + " --verify")))));
}

class EachProgressMode : public ::testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(Loopback, EachProgressMode, ::testing::Values("inline", "worker", "auto"), case_name);

TEST_P(EachProgressMode, CarriesEveryVerbOnOneCpuOrMore) {
    const Words command = tool(kBriefLoopback + " --progress " + GetParam());
    EXPECT_TRUE(is_clean(run(command)));
    EXPECT_TRUE(is_clean(run(on_one_cpu() + command)));
}

class EachController : public ::testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(Loopback, EachController,
                         ::testing::Values("nscc", "rccc", "nscc+rccc", "dcqcn", "swift", "fixed"), case_name);

TEST_P(EachController, CompletesEveryVerb) { EXPECT_TRUE(is_clean(run_tool(kBriefLoopback + " --cc " + GetParam()))); }

TEST(Dcqcn, ReceivesCnpsOnlyWhenPacketsAreMarked) {
    const std::string writes = "write --size 1MiB --depth 8 --cc dcqcn";
    const Outcome clean = perf(writes);
    const Outcome marked = perf(writes + " --mark 0.5");
    ASSERT_TRUE(is_clean(clean));
    ASSERT_TRUE(is_clean(marked));
    EXPECT_EQ(counter(clean, "cnps_received"), 0U);
    EXPECT_GT(counter(marked, "cnps_received"), 0U);
}

TEST(Perf, ResendsNothingOnACleanLink) {
    for (const char* work :
         {"write --depth 256", "write --size 1MiB --depth 8", "read --size 1MiB --depth 8", "send --size 64K"}) {
        const Outcome run = perf(work);
        ASSERT_TRUE(is_clean(run));
        EXPECT_EQ(counter(run, "retransmits"), 0U) << run;
    }
}

TEST(Perf, StartsNoMoreOperationsThanAreDue) {
    const Outcome run = run_tool("perf write --rate 1000 --seconds 0.2 --json");
    ASSERT_TRUE(is_clean(run));
    EXPECT_LE(run.json()["count"].count(), 200U);
}

TEST(Perf, SweepsByDoubling) {
    const Outcome run = perf("send --size 3..20");
    ASSERT_TRUE(is_clean(run));
    std::vector<std::uint64_t> sizes;
    for (const Json& result : run.json().items()) sizes.push_back(result["size"].count());
    EXPECT_EQ(sizes, (std::vector<std::uint64_t>{3, 6, 12, 20}));
}

TEST(Perf, PrintsTheResultsSoFarOnCtrlC) {
    Process perf{tool("perf write --seconds 600")};
    ASSERT_TRUE(perf.await("round trip")) << perf.wait();
    const Outcome run = perf.stop();
    EXPECT_EQ(run.status, 0) << run;
    EXPECT_TRUE(run.prints("p999") && run.prints("tx_packets")) << run;
}

TEST(Perf, ExitsOneWithWholeJsonWhenTheLinkIsDead) {
    const Outcome run = perf("write --loss 1 --peer-timeout 100ms");
    ASSERT_EQ(run.status, 1) << run;
    EXPECT_GT(run.json()["errors"].count(), 0U);
    EXPECT_EQ(run.json()["ops_per_s"].number(), 0);
    EXPECT_TRUE(run.says("peer-timeout")) << run;
    EXPECT_TRUE(run.prints(R"("p50":null)")) << run;
    EXPECT_GT(counter(run, "link_lost"), 0U);
}

TEST(Perf, ShowsCountersAndNoFiguresForASweepThatFails) {
    const Outcome run = run_tool("perf write --sweep --loss 1 --peer-timeout 100ms");
    EXPECT_TRUE(run.status == 1 && run.prints("link_lost") && !run.prints("0.000")) << run;
}

TEST(Perf, SaysWhenItMissesTheRate) {
    const Outcome missed = perf("write --rate 1e9");
    EXPECT_TRUE(missed.says("was not reached") && missed.prints(R"("rate_met":false)")) << missed;
    const Outcome met = perf("write --rate 1");
    EXPECT_TRUE(!met.says("--rate") && met.prints(R"("rate_met":true)")) << met;
}

TEST(Perf, VerifyCatchesDamageThatTheLinkLetsThrough) {
    const Outcome run = perf("write --size 1MiB --depth 4 --verify --crc off --corrupt 0.01 --peer-timeout 1s");
    ASSERT_EQ(run.status, 1) << run;
    EXPECT_GT(run.json()["mismatches"].count(), 0U) << run;
}

}  // namespace
}  // namespace spindrift::testing
