// Programs that others wrote, unchanged. They listen on every address, so each runs on a host of its own.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <filesystem>

#include "tests/support/two_hosts.hpp"

namespace spindrift::testing {
namespace {

constexpr std::string_view kMpi = "--mca pml cm --mca mtl ofi --mca opal_common_ofi_provider_include spindrift";
constexpr std::string_view kOverMessages = "--mca btl self --mca osc pt2pt";
constexpr std::string_view kOverRma = "--mca btl self,ofi --mca osc rdma";
constexpr std::chrono::seconds kLongPatience{600};  // ranks that yield crawl on a busy machine

std::size_t occurrences(std::string_view text, std::string_view phrase) {
    std::size_t count = 0;
    for (std::size_t at = 0; (at = text.find(phrase, at)) != std::string_view::npos; ++at) ++count;
    return count;
}

// What a program needs in order to load the provider. A sanitizer's runtime has to come before all else.
Words with_provider() {
    Words variables{"env", "FI_PROVIDER_PATH=" + build_path(""), "FI_PROVIDER=spindrift"};
    if (std::string_view{SANITIZER_RUNTIME}.empty()) return variables;
    return variables + Words{"LD_PRELOAD=" SANITIZER_RUNTIME, "ASAN_OPTIONS=detect_leaks=0:exitcode=70"};
}

std::string coarray_program(std::string_view name) {
    const Outcome found = run({"sh", "-c", fmt::format("dpkg -L libcoarrays-openmpi-dev | grep '/{}$'", name)});
    EXPECT_EQ(found.status, 0) << found;
    return found.out.substr(0, found.out.find('\n'));
}

class Programs : public ::testing::Test {
protected:
    void SetUp() override { SKIP_WITHOUT_HOSTS(); }

    Words program(std::string_view line) const {
        return with_provider() + Words{"SPINDRIFT_STATS_DIR=" + folder.path("stats")} + words(line);
    }

    Words mpirun(std::string_view flags) const {
        return words(
            fmt::format("env TMPDIR={0} mpirun --allow-run-as-root --oversubscribe --bind-to none --wdir {0} "
                        "--mca mpi_yield_when_idle 1 {1} {2}",
                        folder.path(), kMpi, flags));
    }

    Outcome run_ranks(int ranks, std::string_view flags, std::string_view line) const {
        const Host host;
        return Process{host.inside(mpirun(flags) + Words{"-n", std::to_string(ranks)} + program(line))}.wait(
            kLongPatience);
    }

    Outcome run_on(const TwoHosts& hosts, const Words& first, const Words& second) const {
        // The second rank reaches mpirun through the cable too.
        const Words launcher = words(
            "env PMIX_MCA_ptl_tcp_remote_connections=1 PMIX_MCA_ptl_tcp_if_include=eth0 "
            "PMIX_MCA_ptl_base_if_include=eth0");
        const Words both =
            mpirun(kOverMessages) + words("-n 1") + first + words(": -n 1") + hosts.client.inside(second);
        return Process{hosts.server.inside(launcher + both)}.wait(kLongPatience);
    }

    // Open MPI can pass without touching a provider, so every process must have left its counts.
    void expect_counted(std::size_t processes, const std::string& counter, std::uint64_t least) const {
        const std::vector<Json> ranks = counters_of_ranks();
        for (const Json& counters : ranks) EXPECT_GE(counters[counter].count(), least) << counter;
        EXPECT_EQ(ranks.size(), processes);
    }

    std::vector<Json> counters_of_ranks() const {
        std::vector<Json> all;
        for (const auto& file : std::filesystem::directory_iterator{folder.path("stats")})
            all.push_back(Json::parse(folder.read("stats/" + file.path().filename().string()))["counters"]);
        return all;
    }

    std::string write_script(std::string_view name, std::string_view text) const {
        std::string path = folder.write(name, text);
        std::filesystem::permissions(path, std::filesystem::perms::owner_all);
        return path;
    }

    // For a small problem.
    void write_hpcc_input(int ranks) const {
        const int rows = ranks % 2 == 0 ? 2 : 1;
        const std::string edits =
            fmt::format("s/^1000 *Ns/128 Ns/; s/^2 *Ps/{} Ps/; s/^2 *Qs/{} Qs/", rows, ranks / rows);
        folder.write("hpccinf.txt", run({"sed", edits, "/usr/share/doc/hpcc/examples/_hpccinf.txt"}).out);
    }

    void ping_pong(const std::string& variables, const std::string& mode) const {
        const Host host;
        const std::string line =
            fmt::format("{} fi_pingpong -p spindrift -e rdm -c -m {} -I 100 -S 1024", variables, mode);
        Process server{host.inside(program(line))};
        ASSERT_TRUE(eventually([&] { return !host.shell("ss -Hltn sport = 47592").empty(); })) << server.wait();
        const Outcome client = run(host.inside(program(line + " 127.0.0.1")));
        EXPECT_EQ(client.status, 0) << client;
        const Outcome served = server.wait();
        EXPECT_EQ(served.status, 0) << served;
        expect_counted(2, "rx_packets", 100);
    }

    void expect_intact(const Outcome& netpipe) const {
        EXPECT_EQ(netpipe.status, 0) << netpipe;
        EXPECT_GE(occurrences(netpipe.out + netpipe.err, "Integrity check passed"), 30U) << netpipe;
        EXPECT_EQ(occurrences(netpipe.out + netpipe.err, "failed"), 0U) << netpipe;
        expect_counted(2, "rx_packets", 1000);
    }

    TemporaryFolder folder;
};

TEST(FiInfo, ListsTheProviderAndLogsWhyHintsFail) {
    const Outcome listed = run(with_provider() + words("fi_info -p spindrift"));
    EXPECT_TRUE(listed.status == 0 && listed.prints("provider: spindrift\n") && listed.prints("FI_EP_RDM")) << listed;
    const Outcome refused = run(with_provider() + words("FI_LOG_LEVEL=warn fi_info -p spindrift -c FI_MSG|FI_HMEM"));
    EXPECT_TRUE(refused.status != 0 && refused.says("caps asks for FI_HMEM")) << refused;
}

TEST_F(Programs, PingPongWithMessagesOverUdp) { ping_pong("", "msg"); }

TEST_F(Programs, PingPongWithTagsOverMemif) { ping_pong("SPINDRIFT_PORT=memif:" + folder.path("socket"), "tagged"); }

TEST_F(Programs, PingPongWithoutIpHeadersOverMemif) {
    ping_pong("SPINDRIFT_ENCAPSULATION=ufh32 SPINDRIFT_PORT=memif:" + folder.path("socket"), "msg");
}

TEST_F(Programs, PingPongOverUdpWhateverTheEncapsulation) { ping_pong("SPINDRIFT_ENCAPSULATION=ufh32", "msg"); }

TEST_F(Programs, HpccSucceedsOnThreeRanks) {
    write_hpcc_input(3);
    const Outcome hpcc = run_ranks(3, kOverMessages, "hpcc");
    EXPECT_EQ(hpcc.status, 0) << hpcc;
    EXPECT_EQ(occurrences(folder.read("hpccoutf.txt"), "Success=1"), 1U);
    expect_counted(3, "rx_packets", 1000);
}

TEST_F(Programs, NetpipeIsIntactWithSynchronousSendsAnySourceLossAndAKey) {
    ASSERT_EQ(run_tool("keygen " + folder.path("key")).status, 0);
    expect_intact(run_ranks(2, kOverMessages,
                            fmt::format("SPINDRIFT_LOSS=1% SPINDRIFT_KEY_FILE={} NPopenmpi -i -n 2 -u 4194304 -S -a -z",
                                        folder.path("key"))));
    expect_counted(2, "link_lost", 1);
}

TEST_F(Programs, NetpipeIsIntactOverAfXdp) {
    const TwoHosts hosts;
    const Words rank = program("SPINDRIFT_PORT=af_xdp:eth0 NPopenmpi -i -n 2 -u 1048576");
    expect_intact(run_on(hosts, rank, rank));
    EXPECT_GE(hosts.client.statistic("eth0", "rx_packets"), 1000U);
}

TEST_F(Programs, RanksWhoseNamesWouldLeadElsewhereAreRefusedWithTheCause) {
    const TwoHosts hosts;
    const std::string config = "SPINDRIFT_CONFIG=" + folder.write("job.toml", "interface = \"lo\"\n");
    const std::vector<std::pair<std::string, std::string>> set_ups{
        {config, config},
        {"SPINDRIFT_ADDRESS=198.18.1.101", "SPINDRIFT_ADDRESS=198.18.1.101"},
        {"SPINDRIFT_ADDRESS=127.0.1.1", "SPINDRIFT_ADDRESS=127.0.1.2"},
        {"SPINDRIFT_PORT=ring SPINDRIFT_ADDRESS=198.18.0.1", "SPINDRIFT_PORT=ring SPINDRIFT_ADDRESS=198.18.0.2"},
    };
    for (const auto& [first, second] : set_ups) {
        const Outcome job =
            run_on(hosts, program(first + " NPopenmpi -n 2 -u 8"), program(second + " NPopenmpi -n 2 -u 8"));
        EXPECT_TRUE(job.status != 0 && job.says("holds only within its own host or process")) << job;
        EXPECT_TRUE(job.says("SPINDRIFT_INTERFACE")) << job;
    }
}

// Several ranks on each of two hosts, started as mpirun starts them on a cluster.
class TwoHostJob : public Programs {
protected:
    Outcome run_job(const TwoHosts& hosts, int ranks_each, std::string_view line) const {
        // Stands in for ssh. A host has its own name, temporary folder and /dev/shm.
        const std::string launcher = write_script(
            "launch", fmt::format(R"(#!/bin/sh
host=$1
shift
export TMPDIR=$TMPDIR/$host
mkdir "$TMPDIR"
case $host in one) enter='{}' ;; two) enter='{}' ;; esac
exec $enter unshare --uts --ipc --mount sh -c "hostname $host; mount -t tmpfs tmpfs /dev/shm; $*"
)",
                                  fmt::join(hosts.server.inside({}), " "), fmt::join(hosts.client.inside({}), " ")));
        const std::string flags = fmt::format(
            "{0} --host one:{1},two:{1} -n {2} --mca plm_rsh_agent {3} --mca plm_rsh_no_tree_spawn 1 "
            "--mca oob_tcp_if_include eth0 --mca rtc ^hwloc",
            kOverMessages, ranks_each, 2 * ranks_each, launcher);
        return Process{hosts.server.inside(mpirun(flags) + program(line))}.wait(kLongPatience);
    }

    void expect_hpcc_to_succeed(const TwoHosts& hosts, int ranks_each, const std::string& variables) const {
        write_hpcc_input(2 * ranks_each);
        const Outcome hpcc = run_job(hosts, ranks_each, variables + " hpcc");
        ASSERT_EQ(hpcc.status, 0) << hpcc;
        EXPECT_EQ(occurrences(folder.read("hpccoutf.txt"), "Success=1"), 1U);
        expect_counted(2 * static_cast<std::size_t>(ranks_each), "shared_memory_tx_packets", 1);
        for (const Json& counters : counters_of_ranks())
            EXPECT_GT(counters["tx_packets"].count(), counters["shared_memory_tx_packets"].count());
        EXPECT_GE(hosts.client.statistic("eth0", "rx_packets"), 1000U);
    }
};

TEST_F(TwoHostJob, TwoRanksOnEachSumWithNoSetting) {
    const TwoHosts hosts;
    const Outcome test = run_job(hosts, 2, coarray_program("co_sum_test"));
    ASSERT_TRUE(test.status == 0 && test.prints("Test passed")) << test;
    expect_counted(4, "rx_packets", 10);
}

// These take long, and `./dev mpi` runs them.
using SlowJob = TwoHostJob;

TEST_F(SlowJob, HpccSucceedsWithFourRanksEachAndNoSetting) { expect_hpcc_to_succeed(TwoHosts{}, 4, ""); }

TEST_F(SlowJob, HpccSucceedsWithFourRanksEachAndAKey) {
    ASSERT_EQ(run_tool("keygen " + folder.path("key")).status, 0);
    expect_hpcc_to_succeed(TwoHosts{}, 4, "SPINDRIFT_KEY_FILE=" + folder.path("key"));
}

TEST_F(SlowJob, HpccSucceedsWithTwoRanksAtEachHostsSetAddress) {
    const std::string script = write_script("rank", R"(#!/bin/sh
[ $(hostname) = one ] && last=101 || last=102
SPINDRIFT_ADDRESS=198.18.1.$last exec "$@"
)");
    expect_hpcc_to_succeed(TwoHosts{}, 2, script);
}

TEST_F(SlowJob, HpccSucceedsWithTwoRanksEachOverASharedAfXdpPort) {
    const TwoHosts hosts;
    Process first{hosts.server.tool("share " + hosts.server_flags("af_xdp"))};
    Process second{hosts.client.tool("share --port af_xdp:eth0 --address 198.18.1.2/24")};
    for (Process* const owner : {&first, &second}) ASSERT_TRUE(owner->await("Sharing")) << owner->wait();
    expect_hpcc_to_succeed(hosts, 2, "SPINDRIFT_PORT=shared");
}

class Coarrays : public Programs, public ::testing::WithParamInterface<const char*> {};

// On one host Open MPI keeps windows in shared memory. So this stands in for ssh, and gives each rank a host name.
constexpr std::string_view kLauncher = R"(#!/bin/sh
host=$1
shift
mkdir "$TMPDIR/$host"
export SPINDRIFT_CAPTURE=$TMPDIR/$host.pcap TMPDIR=$TMPDIR/$host
exec unshare --uts sh -c "hostname $host; $*"
)";

TEST_P(Coarrays, PassOverRma) {
    const std::string launcher = write_script("launch", kLauncher);
    const std::string flags = fmt::format(
        "{} --host one,two --mca plm_rsh_agent {} --mca plm_rsh_no_tree_spawn 1 "
        "--mca oob_tcp_if_include lo --mca rtc ^hwloc",
        kOverRma, launcher);
    const Outcome test = run_ranks(2, flags, coarray_program(GetParam()));
    EXPECT_TRUE(test.status == 0 && test.prints("Test passed")) << test;
    expect_counted(2, "rx_packets", 10);
    const Outcome frames = run(Words{build_path("spindrift"), "decode", "--json", folder.path("one.pcap")});
    for (const std::string_view opcode : {"2", "3", "4"}) {  // read, atomic and fetching atomic
        EXPECT_TRUE(frames.prints(fmt::format(R"("ses.opcode":{},"ses.version":0,"ses.dc")", opcode))) << opcode;
    }
}

// get_array and send_array run the same way, but take minutes on a busy machine.
INSTANTIATE_TEST_SUITE_P(Libcoarrays, Coarrays, ::testing::Values("atomics", "co_sum_test"));

}  // namespace
}  // namespace spindrift::testing
