#pragma once

#include "tests/support/network.hpp"

namespace spindrift::testing {

// A server and a client, joined by a veth pair whose ends are both named eth0.
struct TwoHosts {
    static constexpr std::string_view kServerKernel = "198.18.1.101";

    TwoHosts();

    // The tool's flags for a kind of port (memif, af_xdp, af_packet, tap or udp) on each host; the client's name the
    // server as its peer. The kernels' addresses end in 101 and 102, which udp shares; the other ports take 1 and 2.
    std::string server_flags(const std::string& port, bool ipv6 = false) const;
    std::string client_flags(const std::string& port, bool ipv6 = false) const;

    Host server;
    Host client;
    TemporaryFolder folder;
};

}  // namespace spindrift::testing
