#include "tests/support/two_hosts.hpp"

#include <fmt/core.h>

namespace spindrift::testing {
namespace {

std::string address_of(int host, const std::string& port, bool ipv6) {
    return fmt::format("{}{}", ipv6 ? "fd00:1::" : "198.18.1.", port == "udp" ? 100 + host : host);
}

std::string flags_of(int host, const std::string& port, bool ipv6, const TemporaryFolder& folder) {
    std::string argument = ":eth0";
    if (port == "udp") argument = "";
    if (port == "tap") argument = ":tap0";
    if (port == "memif") argument = ':' + folder.path("memif.socket");
    return fmt::format("--port {}{} --address {}/{}", port, argument, address_of(host, port, ipv6), ipv6 ? 64 : 24);
}

}  // namespace

TwoHosts::TwoHosts() {
    server.cable("eth0", client, "eth0");
    server.shell("ip address add 198.18.1.101/24 dev eth0; ip address add fd00:1::101/64 dev eth0 nodad");
    client.shell("ip address add 198.18.1.102/24 dev eth0; ip address add fd00:1::102/64 dev eth0 nodad");
}

std::string TwoHosts::server_flags(const std::string& port, bool ipv6) const { return flags_of(1, port, ipv6, folder); }

std::string TwoHosts::client_flags(const std::string& port, bool ipv6) const {
    return flags_of(2, port, ipv6, folder) + " --peer " + address_of(1, port, ipv6);
}

}  // namespace spindrift::testing
