#pragma once

#include <deque>

#include "tests/support/delay_line.hpp"
#include "tests/support/network.hpp"

namespace spindrift::testing {

struct Paths {
    unsigned count = 1;
    unsigned megabits_per_s = 200;            // of each path, in each direction
    unsigned queue_bytes = 256 << 10;         // a full queue drops what arrives
    std::chrono::microseconds round_trip{0};  // added to what the kernel takes
};

// A server and a client, each on eth0 behind a leaf router of its own. Every path between the leaves crosses one spine
// router, which limits the rate. The leaves choose a path by addresses and ports, and send only whole 1500 B frames.
// It carries IPv4.
class RoutedHosts {
public:
    static constexpr std::string_view kServerKernel = "198.18.1.101";

    explicit RoutedHosts(const Paths& paths);

    // As those of TwoHosts, for udp, af_packet or af_xdp.
    static std::string server_flags(const std::string& port);
    static std::string client_flags(const std::string& port);

    // Its interfaces are named to-server and to-client.
    const Host& spine(unsigned path) const { return spines_.at(path); }
    std::uint64_t bytes_towards_server(unsigned path) const { return spine(path).statistic("to-server", "tx_bytes"); }

    // A failed path drops everything, in both directions. Its links stay up, and nobody is told.
    void fail(unsigned path) const;
    void repair(unsigned path) const;

    Host server;
    Host client;

private:
    Host server_leaf_;
    Host client_leaf_;
    std::deque<Host> spines_;
    std::deque<DelayLine> delays_;
};

}  // namespace spindrift::testing
