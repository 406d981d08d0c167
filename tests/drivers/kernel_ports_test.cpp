// The ports on the kernel's sockets, against the others and through a switch.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <set>

#include "tests/support/two_hosts.hpp"

namespace spindrift::testing {
namespace {

struct Server : Process {
    Server(const Host& host, const std::string& flags) : Process{host.tool("perf serve --idle sleep " + flags)} {
        if (!await("Serving at")) throw std::runtime_error{wait().err};
    }
};

// Gives the client's counters.
Json verified(const Host& host, const std::string& flags) {
    const Outcome outcome = run(host.tool("perf " + flags + " --seconds 0.1 --verify --json"));
    if (outcome.status != 0) throw std::runtime_error{flags + ": " + outcome.out + outcome.err};
    return outcome.json()["counters"];
}

// The client's flags name a server on the same kind of port, so the peer is replaced.
std::string towards(const TwoHosts& hosts, const std::string& port, const std::string& server_port, bool ipv6) {
    const std::string own = hosts.client_flags(port, ipv6);
    const std::string other = hosts.client_flags(server_port, ipv6);
    return own.substr(0, own.find("--peer")) + other.substr(other.find("--peer"));
}

void expect_both_ways(const std::string& other_port, const std::string& flags, bool ipv6 = false) {
    const TwoHosts hosts;
    for (const auto& [server_port, client_port] :
         {std::pair<std::string, std::string>{"udp", other_port}, {other_port, "udp"}}) {
        Server server{hosts.server, hosts.server_flags(server_port, ipv6) + flags};
        const std::string client = towards(hosts, client_port, server_port, ipv6) + flags;
        for (const char* work : {"write --size 300K", "read --size 300K", "fetch-add --depth 64"}) {
            const Json counters = verified(hosts.client, fmt::format("{} {}", work, client));
            EXPECT_EQ(counters["drop_crc"].count() + counters["drop_bad_tag"].count(), 0U) << work << client;
            EXPECT_EQ(counters["payload_mtu_lowered"].count(), 0U) << work << client;
        }
        EXPECT_EQ(server.stop().status, 0);
    }
}

TEST(KernelPorts, UdpTalksToXdpWithAndWithoutAKey) {
    SKIP_WITHOUT_HOSTS();
    const TemporaryFolder folder;
    const std::string key = folder.path("key");
    ASSERT_EQ(run(tool("keygen " + key)).status, 0);
    expect_both_ways("af_xdp", "");
    expect_both_ways("af_xdp", " --key-file " + key);
}

TEST(KernelPorts, UdpTalksToAPacketSocketOverIpv4AndIpv6) {
    SKIP_WITHOUT_HOSTS();
    expect_both_ways("af_packet", "");
    expect_both_ways("af_packet", "", true);
}

TEST(KernelPorts, UdpSpraysBySourcePortAndSendsItsDscp) {
    SKIP_WITHOUT_HOSTS();
    const TwoHosts hosts;
    const std::string capture = hosts.folder.path("seen.pcap");
    Server server{hosts.server, hosts.server_flags("af_packet") + " --capture " + capture};
    verified(hosts.client, "write --size 2M --cc fixed:window=12000 --paths oblivious --class-dscp 26,18,10,34 " +
                               towards(hosts, "udp", "af_packet", false));
    server.stop();
    const Outcome fields = run(words("tshark -T fields -e udp.srcport -r " + capture) +
                               Words{"-Y", "ip.dsfield.dscp == 26 && ip.dsfield.ecn != 0 && ip.src == 198.18.1.102"});
    const Words seen = words(fields.out);
    const std::set<std::string> ports{seen.begin(), seen.end()};
    ASSERT_EQ(ports.size(), 32U) << fields;
    EXPECT_EQ(*ports.begin(), "61440");
}

TEST(KernelPorts, RunsComeBackAfterARouteHasRefusedThem) {
    SKIP_WITHOUT_HOSTS();
    const TwoHosts hosts;
    const Server server{hosts.server, hosts.server_flags("udp")};
    Process client{hosts.client.tool("perf write --size 1M --depth 4 --seconds 100 --cc fixed:window=60000000 " +
                                     hosts.client_flags("udp"))};
    const auto sends_runs = [&] {
        const std::uint64_t bytes = hosts.client.statistic("eth0", "tx_bytes");
        const std::uint64_t messages = hosts.client.statistic("eth0", "tx_packets");
        const std::uint64_t more_messages = hosts.client.statistic("eth0", "tx_packets") - messages;
        const std::uint64_t more_bytes = hosts.client.statistic("eth0", "tx_bytes") - bytes;
        return more_messages > 10 && more_bytes / more_messages > 20'000;
    };
    ASSERT_TRUE(eventually(sends_runs));
    hosts.client.shell("ip route add blackhole 198.18.1.101/32; sleep 0.1; ip route delete blackhole 198.18.1.101/32");
    EXPECT_TRUE(eventually(sends_runs));
}

// Two hosts with a slow switch between them. Their kernels check every UDP checksum that comes from it.
class Switched : public ::testing::Test {
protected:
    void SetUp() override {
        SKIP_WITHOUT_HOSTS();
        a_.emplace().cable("eth0", between_.emplace(), "left");
        b_.emplace().cable("eth0", *between_, "right");
        a_->shell("ip address add 198.18.1.1/24 dev eth0; ip address add fd00::1/64 dev eth0 nodad");
        b_->shell("ip address add 198.18.1.2/24 dev eth0; ip address add fd00::2/64 dev eth0 nodad");
        switch_.emplace(
            between_->tool("switch --port af_packet:left,af_packet:right --rate-gbps 0.05 --queue-bytes 32KiB"));
        ASSERT_TRUE(switch_->await("Switching")) << switch_->wait();
    }

    std::optional<Host> a_, between_, b_;
    std::optional<Process> switch_;
};

TEST_F(Switched, MarksTrimsAndCnpsReachTheControllerOnUdp) {
    const std::string common = " --trimming on --cc dcqcn --link-gbps 10 --base-rtt 1ms";
    for (const auto& [port, address] : {std::pair{"udp", "198.18.1.2"}, {"af_packet:eth0", "198.18.1.20"}}) {
        const Server server{*b_, fmt::format("--port {} --address {}{}", port, address, common)};
        const Json counters = verified(
            *a_,
            fmt::format("write --size 300K --warm-up 0 --port udp --address 198.18.1.1 --peer {}{}", address, common));
        for (const char* counter : {"marks_echoed", "trims_echoed", "cnps_received"})
            EXPECT_GT(counters[counter].count(), 0U) << port << ' ' << counter;
    }
    for (const Host* host : {&*a_, &*b_}) {
        EXPECT_EQ(words(host->shell("nstat -asz UdpInCsumErrors | tail -1")).at(1), "0");
    }
}

TEST_F(Switched, OtherProgramsDatagramsKeepAValidChecksum) {
    Process listener{b_->inside({"perl", "-MIO::Socket::IP", "-e", R"(
        $| = 1; my $socket = IO::Socket::IP->new(LocalAddr => "[fd00::2]:7000", Proto => "udp") or die;
        print "listening\n"; $socket->recv(my $text, 100); print $text)"})};
    ASSERT_TRUE(listener.await("listening"));
    a_->shell(
        R"(perl -MIO::Socket::IP -e 'IO::Socket::IP->new(PeerAddr => "[fd00::2]:7000", Proto => "udp")->send("hello")')");
    EXPECT_TRUE(listener.await("hello"));
}

}  // namespace
}  // namespace spindrift::testing
