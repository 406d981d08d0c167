// Spindrift beside and against the kernel's own stack, between network namespaces.
#include <gtest/gtest.h>

#include <csignal>

#include "tests/support/network.hpp"

namespace spindrift::testing {
namespace {

class Server {
public:
    Server(const Host& host, const std::string& flags) : process_{host.tool("perf serve --idle sleep " + flags)} {
        if (!process_.await("Serving at")) throw std::runtime_error{process_.wait().err};
    }
    Outcome stop(int signal = SIGINT) {
        process_.signal(signal);
        return process_.wait();
    }

private:
    Process process_;
};

Outcome perf(const Host& host, const std::string& flags) {
    return run(host.tool("perf " + flags + " --verify --seconds 0.1 --json"));
}

void expect_success(const Outcome& outcome) {
    ASSERT_EQ(outcome.status, 0) << outcome;
    EXPECT_GT(outcome.json()["count"].count(), 0U) << outcome;
}

void expect_refusal(const Outcome& outcome, std::string_view cause) {
    EXPECT_EQ(outcome.status, 2) << outcome;
    EXPECT_TRUE(outcome.says(cause)) << outcome;
}

void expect_ping(const Host& from, const std::string& address) {
    const Outcome ping = run(from.inside(words("ping -c 1 -w 20 -s 333 " + address)));
    EXPECT_EQ(ping.status, 0) << ping;
}

bool has_xdp_program(const Host& host) { return host.shell("ip link show eth0").find("prog/xdp") != std::string::npos; }

class TwoHosts : public ::testing::Test {
protected:
    void SetUp() override {
        SKIP_WITHOUT_HOSTS();
        a_.emplace();
        b_.emplace();
        a_->cable("eth0", *b_, "eth0");
        a_->shell("ip addr add 198.18.1.1/24 dev eth0; ip addr add fd00::1/64 dev eth0 nodad");
        b_->shell("ip addr add 198.18.1.2/24 dev eth0; ip addr add fd00::2/64 dev eth0 nodad");
    }

    void expect_verbs_survive_loss(const std::string& flags) const {
        for (const char* work : {"write --size 100K", "read --size 100K", "fetch-add --depth 16"}) {
            expect_success(perf(*a_, std::string{work} + " --loss 0.02 " + flags));
        }
    }

    std::optional<Host> a_, b_;
};

TEST_F(TwoHosts, UdpReachesAnotherHost) {
    const Server v4{*b_, "--port udp --address 198.18.1.2"};
    expect_verbs_survive_loss("--port udp --address 198.18.1.1 --peer 198.18.1.2 --corrupt 0.01");
    const Server v6{*b_, "--port udp --address fd00::2"};
    expect_success(perf(*a_, "write --size 100K --port udp --address fd00::1 --peer fd00::2"));
}

TEST_F(TwoHosts, XdpSharesTheKernelsAddressAndTakesOnlyUet) {
    Server server{*b_, "--port af_xdp:eth0:native"};
    EXPECT_TRUE(has_xdp_program(*b_));
    expect_verbs_survive_loss("--port af_xdp:eth0 --peer 198.18.1.2");
    expect_ping(*a_, "198.18.1.2");
    expect_ping(*a_, "fd00::2");

    // Even on UET's port number.
    Process listener{b_->inside({"perl", "-MIO::Socket::INET", "-e", R"(
        $| = 1; my $socket = IO::Socket::INET->new(LocalAddr => "198.18.1.2:4793", Listen => 1) or die;
        print "listening\n"; print length readline $socket->accept)"})};
    ASSERT_TRUE(listener.await("listening"));
    a_->shell(R"(perl -MIO::Socket::INET -e 'IO::Socket::INET->new("198.18.1.2:4793")->print("x" x 300000)')");
    EXPECT_TRUE(listener.wait().prints("300000"));

    EXPECT_EQ(server.stop().status, 0);
    EXPECT_FALSE(has_xdp_program(*b_));
}

TEST_F(TwoHosts, XdpSharesAnIpv6AddressWithoutUdp) {
    const std::string port = " --port af_xdp:eth0 --encapsulation ip --ip-protocol 254";
    const Server server{*b_, "--address fd00::2" + port};
    expect_success(perf(*a_, "write --size 100K --address fd00::1 --peer fd00::2" + port));
    expect_ping(*a_, "fd00::2");
}

TEST_F(TwoHosts, AnAddressOfOurOwnAnswersTheKernelAndIsDefended) {
    for (const std::string prefix : {"198.18.1.", "fd00::"}) {
        const Server server{*b_, "--port af_xdp:eth0 --address " + prefix + "20"};
        expect_ping(*a_, prefix + "20");
        expect_ping(*a_, prefix + "2");
        expect_success(
            perf(*a_, "read --size 100K --port af_packet:eth0 --address " + prefix + "10 --peer " + prefix + "20"));
        for (const char* taken : {"20", "2"}) {
            expect_refusal(run(a_->tool("perf serve --seconds 1 --port af_xdp:eth0 --address " + prefix + taken)),
                           "is in use by");
        }
    }
}

TEST_F(TwoHosts, OnlyTheSameVlanIsReached) {
    const Server server{*b_, "--port af_xdp:eth0 --address 198.18.7.2 --vlan 7"};
    const std::string client = "write --port af_xdp:eth0 --address 198.18.7.1 --peer 198.18.7.2 --vlan ";
    expect_success(perf(*a_, client + "7"));
    EXPECT_EQ(perf(*a_, client + "8 --peer-timeout 200ms").status, 1);
}

TEST_F(TwoHosts, XdpReceivesOnEveryQueueOfTheNic) {
    for (const Host* host : {&*a_, &*b_}) host->shell("ethtool -L eth0 rx 2 tx 2");
    const Server server{*b_, "--port af_xdp:eth0:native --address 198.18.1.20"};
    // A bridge hashes each frame's ports to choose a queue, as a NIC would.
    const Host client;
    client.cable("eth0", *a_, "eth1");
    a_->shell("ip link add br0 up type bridge; ip link set eth0 master br0; ip link set eth1 master br0");
    expect_success(perf(client, "write --size 1M --port af_xdp:eth0:native --address 198.18.1.10 --peer 198.18.1.20"));
    const std::string statistics = b_->shell("ethtool -S eth0");
    for (const std::string count : {"rx_queue_0_xdp_redirect: ", "rx_queue_1_xdp_redirect: "}) {
        EXPECT_GT(std::stoul(statistics.substr(statistics.find(count) + count.size())), 10U) << statistics;
    }
}

TEST_F(TwoHosts, XdpIsGoneAfterAKillAndStartsAgain) {
    Server killed{*b_, "--port af_xdp:eth0"};
    expect_refusal(run(b_->tool("perf serve --seconds 1 --port af_xdp:eth0 --address 198.18.1.9")),
                   "another XDP program");
    expect_refusal(run(b_->tool("perf serve --seconds 1 --port af_packet:eth0 --address 198.18.1.2")),
                   "in use by another process");
    EXPECT_TRUE(has_xdp_program(*b_));
    killed.stop(SIGKILL);
    EXPECT_TRUE(eventually([&] { return !has_xdp_program(*b_); }));
    const Server restarted{*b_, "--port af_xdp:eth0"};
    expect_success(perf(*a_, "write --port af_xdp:eth0 --peer 198.18.1.2"));
}

TEST_F(TwoHosts, XdpNeverFallsBackToGenericInSilence) {
    a_->shell("ip link add br0 up type bridge");
    const std::string serve = "perf serve --seconds 0.01 --address 198.18.9.1 --port af_xdp:br0";
    const Outcome warned = run(a_->tool(serve));
    EXPECT_EQ(warned.status, 0) << warned;
    EXPECT_TRUE(warned.says("slower generic mode")) << warned;
    expect_refusal(run(a_->tool(serve + ":native")), "cannot attach");
}

TEST_F(TwoHosts, XdpStaysNativeWithJumboFrames) {
    for (const Host* host : {&*a_, &*b_}) host->shell("ip link set eth0 mtu 9000");
    const Server server{*b_, "--port af_xdp:eth0:native --address 198.18.7.2"};
    const Outcome written =
        run(a_->tool("perf write --size 300K --seconds 0.1 --verify --json --port af_xdp:eth0 "
                     "--address 198.18.7.1 --peer 198.18.7.2"));
    ASSERT_EQ(written.status, 0) << written;
    EXPECT_TRUE(written.prints("native XDP") && written.prints("payload 2944 B")) << written;
    EXPECT_EQ(written.json()["counters"]["payload_mtu_lowered"].count(), 0U);
}

TEST_F(TwoHosts, XdpOpensTheVlanFilterOnlyWhileItRuns) {
    const auto promiscuous = [&] {
        return b_->shell("ip -d link show eth0").find("promiscuity 1") != std::string::npos;
    };
    {
        const Server server{*b_, "--port af_xdp:eth0 --address 198.18.7.2 --vlan 7"};
        EXPECT_TRUE(promiscuous());
    }
    EXPECT_TRUE(eventually([&] { return !promiscuous(); }));
}

TEST_F(TwoHosts, XdpNamesWhatIsMissing) {
    const std::string serve = "perf serve --seconds 1 --port af_xdp:";
    expect_refusal(run(a_->tool(serve + "eth9")), "no interface 'eth9'");
    expect_refusal(run(a_->tool(serve + "eth0:fast")), "native or generic");
    expect_refusal(run(a_->inside(words("setpriv --bounding-set -net_admin") + tool(serve + "eth0"))), "CAP_NET_ADMIN");
    a_->shell("ip addr flush eth0");
    expect_refusal(run(a_->tool(serve + "eth0")), "has no address");
}

TEST(Routed, TheGatewayCarriesTrafficEvenOverANarrowHop) {
    SKIP_WITHOUT_HOSTS();
    const Host a, router, b;
    a.cable("eth0", router, "left");
    b.cable("eth0", router, "right");
    router.shell(R"(echo 1 > /proc/sys/net/ipv4/ip_forward; echo 1 > /proc/sys/net/ipv6/conf/all/forwarding
        ip addr add 198.18.1.254/24 dev left; ip addr add fd01::254/64 dev left nodad
        ip addr add 198.18.2.254/24 dev right; ip addr add fd02::254/64 dev right nodad
        ip addr add fe80::1/64 dev left nodad; ip addr add fe80::2/64 dev right nodad)");
    // For IPv4 the client shares the kernel's address, so it only overhears the router.
    a.shell("ip addr add 198.18.1.1/24 dev eth0");
    for (const auto& [left, right] :
         {std::pair<std::string, std::string>{"198.18.1.", "198.18.2."}, {"fd01::", "fd02::"}}) {
        const Server server{b, "--port af_xdp:eth0 --address " + right + "1 --gateway " + right + "254"};
        const std::string client = "write --size 100K --port af_xdp:eth0 --address " + left + "1 --gateway " + left +
                                   "254 --peer " + right + "1";
        router.shell("ip link set right mtu 1500");
        expect_success(perf(a, client));
        router.shell("ip link set right mtu 1300");
        expect_success(perf(a, client));
        Process owner{a.tool("share --port af_xdp:eth0 --address " + left + "1 --gateway " + left + "254")};
        ASSERT_TRUE(owner.await("Sharing"));
        expect_success(perf(a, "write --size 100K --port shared --peer " + right + "1"));
        EXPECT_EQ(owner.stop().status, 0);
    }
}

}  // namespace
}  // namespace spindrift::testing
