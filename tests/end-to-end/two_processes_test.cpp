// `perf serve` and `perf --peer` on hosts that are network namespaces. Tests wait for events, never for a time.
#include <fmt/core.h>

#include <csignal>
#include <list>

#include "tests/end-to-end/expect.hpp"
#include "tests/support/incast.hpp"
#include "tests/support/two_hosts.hpp"

namespace spindrift::testing {
namespace {

const std::string kBrief = " --seconds 0.05 --warm-up 0 --json ";
const std::string kEndless = " --seconds 600 --warm-up 0 --json ";

class Serving : public Process {
public:
    Serving(const Host& host, const std::string& flags) : Process{host.tool("perf serve --json " + flags)} {
        if (!await("Serving")) throw std::runtime_error{wait().err};
    }
};

void expect_verified_verbs(const Host& client, const std::string& flags) {
    for (const char* work :
         {"write --size 8,100000 --depth 4", "read --size 8,100000 --depth 4", "fetch-add --depth 16"}) {
        EXPECT_TRUE(is_clean(run(client.tool(fmt::format("perf {} --verify{}{}", work, kBrief, flags)))));
    }
}

// Whether that interface goes on to send some hundreds of frames, which is far more than a kernel does by itself.
bool carries_traffic(const Host& host, const std::string& interface) {
    const std::uint64_t enough = host.statistic(interface, "tx_packets") + 300;
    return eventually([&] { return host.statistic(interface, "tx_packets") > enough; });
}

class TwoProcesses : public ::testing::Test {
protected:
    void SetUp() override {
        SKIP_WITHOUT_HOSTS();
        hosts.emplace();
    }
    Words perf(const std::string& arguments, const std::string& port) const {
        return hosts->client.tool("perf " + arguments + hosts->client_flags(port));
    }

    std::optional<TwoHosts> hosts;
};

class EachPort : public TwoProcesses, public ::testing::WithParamInterface<std::string> {
protected:
    void SetUp() override {
        TwoProcesses::SetUp();
        if (IsSkipped() || GetParam() != "tap") return;
        for (const Host* host : {&hosts->server, &hosts->client}) {
            host->shell(
                "ip tuntap add tap0 mode tap multi_queue; ip link add br0 up type bridge; "
                "ip link set tap0 up master br0; ip link set eth0 master br0");
        }
    }
};
INSTANTIATE_TEST_SUITE_P(TwoProcesses, EachPort, ::testing::Values("memif", "af_xdp", "af_packet", "tap", "udp"),
                         case_name);

TEST_P(EachPort, CarriesVerifiedVerbsAtTwoPercentLossAndThenRawFrames) {
    Serving server{hosts->server, hosts->server_flags(GetParam())};
    expect_verified_verbs(hosts->client, hosts->client_flags(GetParam()) + " --loss 0.02");
    EXPECT_TRUE(is_clean(run(perf("raw --size 8,100000 --depth 4 --verify" + kBrief, GetParam()))));
    const Outcome served = server.stop();
    ASSERT_EQ(served.status, 0) << served;
    EXPECT_EQ(served.json()["clients"].count(), 7U);
}

TEST_P(EachPort, CarriesTheLocalProfileAndServesAPeerWithoutIt) {
    const Serving server{hosts->server, hosts->server_flags(GetParam()) + " --profile local"};
    for (const char* work : {"read --size 100000 --depth 4 --loss 0.02", "fetch-add --depth 16 --loss 0.02"}) {
        const Outcome local = run(perf(work + kBrief + "--verify --profile local ", GetParam()));
        ASSERT_TRUE(is_clean(local));
        EXPECT_GT(counter(local, "local_packets_sent"), 0U);
    }
    EXPECT_TRUE(is_clean(run(perf("write --verify" + kBrief, GetParam()))));
}

TEST_F(TwoProcesses, MismatchedProfilesGiveAnErrorThatNamesTheProfile) {
    const Serving server{hosts->server, hosts->server_flags("af_xdp")};
    const Outcome refused = run(perf("write --profile local --seconds 0.05 --peer-timeout 60s ", "af_xdp"));
    EXPECT_EQ(refused.status, 1) << refused;
    EXPECT_TRUE(refused.says("profile = local") || refused.prints("profile = local")) << refused;
}

TEST_P(EachPort, WorksOverIpv6) {
    const Serving server{hosts->server, hosts->server_flags(GetParam(), true)};
    const std::string flags = hosts->client_flags(GetParam(), true);
    EXPECT_TRUE(is_clean(run(hosts->client.tool("perf write --size 100000 --verify --loss 0.02" + kBrief + flags))));
}

TEST_P(EachPort, FailsWhenTheServerIsKilledAndWorksOnceItIsRestarted) {
    Serving first_life{hosts->server, hosts->server_flags(GetParam())};
    Process client{perf("write --verify --peer-timeout 1s" + kEndless, GetParam())};
    ASSERT_TRUE(first_life.await("write, size 8")) << client.wait();
    first_life.signal(SIGKILL);
    const Outcome failed = client.wait();
    ASSERT_EQ(failed.status, 1) << failed;
    EXPECT_GT(failed.json()["errors"].count(), 0U);

    const Serving second_life{hosts->server, hosts->server_flags(GetParam())};
    EXPECT_TRUE(is_clean(run(perf("write --verify" + kBrief, GetParam()))));
}

TEST_F(TwoProcesses, ARunningClientCarriesOnWithARestartedServer) {
    Serving first_life{hosts->server, hosts->server_flags("udp")};
    Process client{perf("fetch-add --verify --peer-timeout 60s" + kEndless, "udp")};
    ASSERT_TRUE(carries_traffic(hosts->client, "eth0")) << client.stop();
    first_life.signal(SIGKILL);
    first_life.wait();

    Serving second_life{hosts->server, hosts->server_flags("udp")};
    ASSERT_TRUE(second_life.await("fetch-add")) << client.stop();
    EXPECT_TRUE(carries_traffic(hosts->client, "eth0"));
    const Outcome run = client.stop();
    ASSERT_EQ(run.status, 1) << run;
    EXPECT_EQ(run.json()["errors"].count(), 1U);
    EXPECT_EQ(run.json()["mismatches"].count(), 0U);
}

TEST_F(TwoProcesses, AnUnreachablePeerFails) {
    for (const char* port : {"udp", "af_packet"}) {
        const Outcome unanswered = run(perf("write --peer-timeout 200ms" + kEndless, port));
        EXPECT_EQ(unanswered.status, 1) << unanswered;
        EXPECT_TRUE(unanswered.says("peer-timeout")) << unanswered;
    }
}

TEST_F(TwoProcesses, SetUpFaultsAreRefusedWithTheirFix) {
    const auto serve = [&](const std::string& flags) {
        return hosts->server.tool("perf serve --seconds 0.1 " + flags);
    };
    EXPECT_TRUE(is_refused(run(serve("--port af_packet:eth9 --address 198.18.1.1/24")), {"eth9"}));
    EXPECT_TRUE(is_refused(run(serve("--port af_xdp:eth9 --address 198.18.1.1/24")), {"eth9"}));
    for (const char* port : {"af_packet", "af_xdp", "tap"}) {
        const Words unprivileged =
            words("setpriv --bounding-set -all") + tool("perf serve --seconds 0.1 " + hosts->server_flags(port));
        EXPECT_TRUE(is_refused(run(hosts->server.inside(unprivileged)), {"CAP_"}));
    }
    EXPECT_TRUE(is_refused(run(hosts->client.tool("perf write " + hosts->server_flags("af_packet"))), {"--peer"}));
    EXPECT_TRUE(is_refused(run(hosts->client.tool("perf write --peer nonsense " + hosts->server_flags("af_packet"))),
                           {"nonsense"}));

    const Serving server{hosts->server, hosts->server_flags("udp") + " --max-memory 4MiB"};
    EXPECT_PRED_FORMAT2(::testing::IsSubstring, "--peer '198.18.1.101#64@", run(serve(hosts->server_flags("udp"))).err);
    EXPECT_TRUE(is_refused(run(perf("write --size 8MiB" + kBrief, "udp")), {"--max-memory"}));
}

TEST_F(TwoProcesses, OneServerTakesSeveralClientsAtOnce) {
    Serving server{hosts->server, hosts->server_flags("udp")};
    std::list<Process> clients;
    // The last needs larger receives than those that the first is using.
    for (const auto& [operation, size] : {std::pair{"send", 100}, {"cswap", 8}, {"send", 50000}}) {
        const std::string address = fmt::format("198.18.1.{}/24", 110 + clients.size());
        hosts->client.shell("ip address add " + address + " dev eth0");
        clients.emplace_back(perf(fmt::format("{} --size {} --depth 4 --verify{}", operation, size, kEndless), "udp") +
                             words("--address " + address));
        ASSERT_TRUE(server.await(fmt::format("{}, size {}", operation, size))) << clients.back().stop();
    }
    EXPECT_TRUE(is_clean(run(perf("read --size 100000 --verify" + kBrief, "udp"))));
    EXPECT_TRUE(is_refused(run(perf("raw" + kBrief, "udp")), {"alone"}));
    for (Process& client : clients) EXPECT_TRUE(is_clean(client.stop()));
    EXPECT_EQ(server.stop().status, 0);
}

TEST_F(TwoProcesses, EachWorkerOfAServerHasItsOwnAddress) {
    const Serving server{hosts->server, hosts->server_flags("af_packet") + " --workers 2"};
    for (const char* peer : {"198.18.1.1", "198.18.1.1#1"}) {
        EXPECT_TRUE(is_clean(run(perf("write --size 64K --verify" + kBrief, "af_packet") + Words{"--peer", peer})));
    }
}

TEST_F(TwoProcesses, NoOperationFailsWhenARailIsCutAndTheRailIsUsedAgainAfterRepair) {
    hosts->server.cable("eth1", hosts->client, "eth1");
    const std::string rails = " --port af_packet:eth0,af_packet:eth1";
    const Serving server{hosts->server, hosts->server_flags("af_packet") + rails};
    Process client{perf("write --size 64K --depth 4 --verify" + kEndless, "af_packet") + words(rails)};
    for (const auto& [cut, other] : {std::pair{"eth1", "eth0"}, {"eth0", "eth1"}}) {
        ASSERT_TRUE(carries_traffic(hosts->client, cut)) << client.stop();
        hosts->server.shell(fmt::format("ip link set {} down", cut));
        for (int i = 0; i < 5; ++i) ASSERT_TRUE(carries_traffic(hosts->client, other)) << client.stop();
        hosts->server.shell(fmt::format("ip link set {} up", cut));
        ASSERT_TRUE(carries_traffic(hosts->client, cut)) << client.stop();
    }
    EXPECT_TRUE(is_clean(client.stop()));
}

TEST(Switched, ThreeSendersAreMarkedAndTrimmedAndNoByteIsWrong) {
    const Incast incast{0.5};
    for (const Outcome& sender : incast.senders) EXPECT_TRUE(is_clean(sender));
    ASSERT_EQ(incast.receiver.status, 0) << incast.receiver;
    ASSERT_EQ(incast.device.status, 0) << incast.device;
    EXPECT_GT(incast.device.json()["marks"].count(), 0U);
    EXPECT_GT(incast.device.json()["trims"].count(), 0U);
    EXPECT_GT(counter(incast.receiver, "marks_received"), 0U);
    EXPECT_GT(counter(incast.receiver, "trims_received"), 0U);
}

TEST(Routed, BothEqualCostPathsCarryVerifiedTraffic) {
    SKIP_WITHOUT_HOSTS();
    const std::array<Host, 2> ends;
    const std::array<Host, 2> routers;
    routers[0].cable("path0", routers[1], "path0");
    routers[0].cable("path1", routers[1], "path1");
    for (int side = 0; side < 2; ++side) {
        routers.at(side).cable("edge", ends.at(side), "eth0");
        routers.at(side).shell(
            fmt::format("echo 1 > /proc/sys/net/ipv4/ip_forward; echo 1 > /proc/sys/net/ipv4/fib_multipath_hash_policy;"
                        "ip address add 198.18.{0}.254/24 dev edge;"
                        "ip address add 198.19.0.{0}/24 dev path0; ip address add 198.19.1.{0}/24 dev path1;"
                        "ip route add 198.18.{1}.0/24 nexthop via 198.19.0.{1} nexthop via 198.19.1.{1}",
                        1 + side, 2 - side));
    }
    const Serving server{ends[0], "--port af_packet:eth0 --address 198.18.1.1/24 --gateway 198.18.1.254"};
    const std::string flags = "--port af_packet:eth0 --address 198.18.2.1/24 --gateway 198.18.2.254 --peer 198.18.1.1";
    expect_verified_verbs(ends[1], flags + " --loss 0.02");

    Process client{ends[1].tool("perf write --size 64K --depth 4 --verify" + kEndless + flags)};
    ASSERT_TRUE(carries_traffic(routers[1], "path0")) << client.stop();
    EXPECT_TRUE(carries_traffic(routers[1], "path1"));
    EXPECT_TRUE(is_clean(client.stop()));
}

}  // namespace
}  // namespace spindrift::testing
