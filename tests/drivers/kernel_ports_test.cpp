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

TEST(KernelPorts, MarksAndTrimsOfASwitchReachTheControllerOnUdp) {
    SKIP_WITHOUT_HOSTS();
    const Host a, between, b;
    a.cable("eth0", between, "left");
    b.cable("eth0", between, "right");
    a.shell("ip address add 198.18.1.1/24 dev eth0");
    b.shell("ip address add 198.18.1.2/24 dev eth0");
    Process switching{
        between.tool("switch --port af_packet:left,af_packet:right --rate-gbps 0.05 --queue-bytes 32KiB")};
    ASSERT_TRUE(switching.await("Switching")) << switching.wait();
    const std::string common = " --port udp --trimming on --cc dcqcn --link-gbps 10 --base-rtt 1ms";
    const Server server{b, "--address 198.18.1.2" + common};
    const Json counters = verified(a, "write --size 300K --warm-up 0 --address 198.18.1.1 --peer 198.18.1.2" + common);
    EXPECT_GT(counters["marks_echoed"].count(), 0U);
    EXPECT_GT(counters["trims_echoed"].count(), 0U);
    EXPECT_GT(counters["cnps_received"].count(), 0U);
}

}  // namespace
}  // namespace spindrift::testing
