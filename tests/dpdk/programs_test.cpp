// The examples and the installed library, and ports that need a process or a host of their own.
#include <gtest/gtest.h>
#include <rte_config.h>

#include <csignal>

#include "tests/support/network.hpp"

namespace spindrift::testing {
namespace {

Words example(const std::string& name, std::string_view variables = {}) {
    return words("env") + words(variables) + Words{build_path("apps/examples/" + name)};
}

void expect_output(const Words& command, std::string_view text) {
    const Outcome outcome = run(command);
    EXPECT_EQ(outcome.status, 0) << outcome;
    EXPECT_TRUE(outcome.prints(text)) << outcome;
}

constexpr std::string_view kGreeting = "ok: Hello over Ultra Ethernet";

TEST(Examples, EachDoesWhatItSays) {
    expect_output(example("hello"), kGreeting);
    expect_output(example("counter", "SPINDRIFT_LOSS=0.2"), "the counter is 10");
    expect_output(example("guest"), "ok: read 42\nthe program's own port still works");
    expect_output(example("swap", "SPINDRIFT_CC=nscc") + Words{build_path("cc/fixed.bpf.o")}, "rolled back: nscc");
}

TEST(Examples, TwoProgramsExchangeAHandle) {
    const TemporaryFolder folder;
    const Outcome outcome =
        run(Words{"env", "SPINDRIFT_PORT=memif:" + folder.path("m"), "bash", "-o", "pipefail", "-c",
                  "SPINDRIFT_ADDRESS=198.18.1.1 \"$0\"/board | SPINDRIFT_ADDRESS=198.18.1.2 \"$0\"/pin 'a note'",
                  build_path("apps/examples")});
    EXPECT_EQ(outcome.status, 0) << outcome;
    EXPECT_TRUE(outcome.says("the board says: a note")) << outcome;
}

// The examples leave SIGXFSZ as it is, as most programs do.
TEST(Examples, OutliveALimitOnTheSizeOfFiles) {
    const TemporaryFolder folder;
    const auto limited = [](const std::string& bytes) { return Words{"prlimit", "--fsize=" + bytes}; };
    expect_output(limited("40960000") + example("counter", "SPINDRIFT_PORT=ring"), "the counter is 10");

    const std::string capture = folder.path("frames.pcap");
    const Outcome captured = run(limited("1000") + example("counter", "SPINDRIFT_CAPTURE=" + capture));
    EXPECT_TRUE(captured.status == 0 && captured.says("is incomplete: raise ulimit -f")) << captured;
    EXPECT_EQ(run_tool("decode " + capture).status, 0) << "it ends with a whole frame";

    const Outcome counted = run(limited("1000") + example("counter", "SPINDRIFT_STATS_DIR=" + folder.path()));
    EXPECT_TRUE(counted.status == 0 && counted.says("File too large")) << counted;

    const std::string port = " --port memif:" + folder.path("m");
    Process server{tool("perf serve --address 198.18.1.1" + port)};
    ASSERT_TRUE(server.await("198.18.1.1")) << server.stop();
    const Outcome client = run(limited("1000000") + tool("perf write --address 198.18.1.2 --peer 198.18.1.1" + port));
    EXPECT_TRUE(client.status == 2 && client.says("raise ulimit -f")) << client;
}

TEST(Examples, WrongEalArgumentsAreAnErrorAndNotAnExit) {
    const Outcome outcome = run(example("counter", "SPINDRIFT_EAL=--no-such-option"));
    EXPECT_TRUE(outcome.says("EAL did not start with --no-such-option")) << outcome;
}

TEST(Library, ExportsOnlyItsCInterface) {
    const Outcome symbols =
        run(words("nm -D --defined-only --format=just-symbols") + Words{build_path("libspindrift.so")});
    ASSERT_TRUE(symbols.prints("spindrift_node_open@@SPINDRIFT_0")) << symbols;
    for (const char* inner : {"_Z", "spindrift_cc_", "rte_"}) EXPECT_FALSE(symbols.prints(inner)) << symbols;
}

#if !defined(__SANITIZE_ADDRESS__)  // its shadow memory would be counted, and its runtime would have to be linked

TEST(Library, LinksFromCWithTheFlagsOfItsPkgConfigFile) {
    const TemporaryFolder folder;
    expect_output(Words{"env", "PKG_CONFIG_PATH=" + build_path("meson-private"), "sh", "-ec", R"(
        cc -I"$0/include" "$0/apps/examples/counter.c" -o "$2" -L"$1" \
            $(pkg-config --static --libs-only-l spindrift | sed 's/-lspindrift/-l:libspindrift.a/')
        "$2")",
                        source_path(""), build_path(""), folder.path("counter")},
                  "the counter is 10");
}

// Without the code of libraries, which depends on how many drivers DPDK has here.
std::size_t peak_mib_of_loopback(const std::string& perturb) {
    Process loopback{
        Words{"env", "MALLOC_PERTURB_=" + perturb, build_path("spindrift"), "loopback", "--seconds", "60"}};
    EXPECT_TRUE(loopback.await("RX-packets"));
    const Outcome peak = run(Words{"awk", "/VmHWM/ { peak = $2 } /RssFile/ { print peak - $2 }",
                                   "/proc/" + std::to_string(loopback.pid()) + "/status"});
    return std::stoul(peak.out) / 1024;
}

TEST(Library, AnEndpointPairFitsIn232MiB) { EXPECT_LT(peak_mib_of_loopback("0"), 232U); }

// MALLOC_PERTURB_ makes every allocation resident, as if every pool had been full.
TEST(Library, AnEndpointPairWithEveryPoolFullFitsIn300MiB) {
    std::size_t mib = peak_mib_of_loopback("1");
#ifdef RTE_MAX_LCORE_VAR  // DPDK's room for lcore variables is no pool of ours, and no load fills it
    mib -= (std::size_t{RTE_MAX_LCORE} * RTE_MAX_LCORE_VAR) >> 20;
#endif
    EXPECT_LT(mib, 300U);
}

#endif

TEST(Tap, APairIsJoinedAndThenRemoved) {
    SKIP_WITHOUT_HOSTS();
    const Host host;
    expect_output(host.inside(example("hello", "SPINDRIFT_PORT=tap")), kGreeting);
    expect_output(host.tool("loopback --no-huge --vdev=net_tap0 --vdev=net_tap1 -- --seconds 0.1 --workers 2"),
                  "RX-packets");
    EXPECT_EQ(host.shell("ls /sys/class/net | grep -c -e tap -e spindrift || true"), "0\n");
}

TEST(Tap, TheNextStartRemovesWhatAKilledOneLeftAndNothingElse) {
    SKIP_WITHOUT_HOSTS();
    const Host host;
    host.shell("ip link add theirs type bridge");
    Process killed{host.tool("loopback --port tap --seconds 60")};
    ASSERT_TRUE(killed.await("RX-packets"));
    expect_output(host.inside(example("hello", "SPINDRIFT_PORT=tap")), kGreeting);
    killed.signal(SIGKILL);
    killed.wait();
    EXPECT_EQ(host.shell("ls /sys/class/net | grep -e spindrift -e theirs"), "spindrift-br0\ntheirs\n");
    expect_output(host.inside(example("hello", "SPINDRIFT_PORT=tap")), kGreeting);
    EXPECT_EQ(host.shell("ls /sys/class/net | grep -e spindrift -e theirs"), "theirs\n");
}

TEST(Tap, WithoutThePrivilegeTheFixIsNamed) {
    SKIP_WITHOUT_HOSTS();
    const Host host;
    const Outcome outcome = run(host.inside(words("setpriv --bounding-set -net_admin") + tool("loopback --port tap")));
    EXPECT_EQ(outcome.status, 2) << outcome;
    EXPECT_TRUE(outcome.says("needs CAP_NET_ADMIN")) << outcome;
}

}  // namespace
}  // namespace spindrift::testing
