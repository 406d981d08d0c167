#include "tests/support/routed_hosts.hpp"

#include <fmt/core.h>

namespace spindrift::testing {
namespace {

// A side's host is in 198.18.SIDE.0/24, and its leaf meets a spine in 198.19.PATH.(4 * SIDE)/30.
constexpr unsigned kServerSide = 1;
constexpr unsigned kClientSide = 2;

constexpr std::string_view kFailure = "priority 1 blackhole";

// A new namespace may inherit the machine's reverse-path filter, which refuses what comes back from a delay line.
void make_router(const Host& router) {
    router.shell(
        "cd /proc/sys/net/ipv4; echo 1 >ip_forward; echo 0 >conf/all/rp_filter; echo 0 >conf/default/rp_filter");
}

void attach(const Host& host, const Host& leaf, unsigned side) {
    make_router(leaf);
    host.cable("eth0", leaf, "host");
    host.shell(
        fmt::format("ip address add 198.18.{0}.10{0}/24 dev eth0; ip route add default via 198.18.{0}.254", side));
    // Policy 1 would reuse the hash of the sender's socket, which crosses a veth pair but no wire. This one hashes the
    // same fields, from the packet: the addresses, the protocol and the ports.
    leaf.shell(fmt::format(R"(ip address add 198.18.{}.254/24 dev host
                              echo 0x37 >/proc/sys/net/ipv4/fib_multipath_hash_fields
                              echo 3 >/proc/sys/net/ipv4/fib_multipath_hash_policy)",
                           side));
}

// Gives the leaf's next hop.
std::string join(const Host& leaf, unsigned side, const Host& spine, unsigned path, const Paths& paths) {
    const std::string up = fmt::format("path{}", path);
    const std::string down = side == kServerSide ? "to-server" : "to-client";
    const auto address = [&](unsigned end) { return fmt::format("198.19.{}.{}", path, 4 * side + end); };
    // The bucket holds half a millisecond, so that a late timer does not cost the path its rate.
    const unsigned burst_bytes = std::max(paths.megabits_per_s * 500 / 8, 4096U);
    leaf.cable(up, spine, down);
    // veth would pass a sender's 64 KiB segments whole, and a queue would then keep or drop them whole.
    leaf.shell(fmt::format("ip link set {0} gso_max_segs 1; ip address add {1}/30 dev {0}", up, address(1)));
    spine.shell(fmt::format(R"(ip address add {1}/30 dev {0}
                               ip route add 198.18.{2}.0/24 via {3}
                               tc qdisc add dev {0} root tbf rate {4}mbit burst {5} limit {6})",
                            down, address(2), side, address(1), paths.megabits_per_s, burst_bytes, paths.queue_bytes));
    return " nexthop via " + address(2);
}

std::string address_of(unsigned side, const std::string& port) {
    return fmt::format("198.18.{}.{}", side, port == "udp" ? 100 + side : side);
}

std::string flags_of(unsigned side, const std::string& port) {
    if (port == "udp") return fmt::format("--port udp --address {}/24", address_of(side, port));
    return fmt::format("--port {}:eth0 --address {}/24 --gateway 198.18.{}.254", port, address_of(side, port), side);
}

}  // namespace

RoutedHosts::RoutedHosts(const Paths& paths) {
    attach(server, server_leaf_, kServerSide);
    attach(client, client_leaf_, kClientSide);
    std::string from_server;
    std::string from_client;
    for (unsigned path = 0; path < paths.count; ++path) {
        const Host& spine = spines_.emplace_back();
        make_router(spine);
        from_server += join(server_leaf_, kServerSide, spine, path, paths);
        from_client += join(client_leaf_, kClientSide, spine, path, paths);
        if (paths.round_trip.count() == 0) continue;
        delays_.emplace_back(spine, "delay", paths.round_trip / 2);
        spine.shell(R"(ip route add default dev delay table 1
                       ip rule add priority 2 iif to-server table 1
                       ip rule add priority 2 iif to-client table 1)");
    }
    server_leaf_.shell(fmt::format("ip route add 198.18.{}.0/24{}", kClientSide, from_server));
    client_leaf_.shell(fmt::format("ip route add 198.18.{}.0/24{}", kServerSide, from_client));
}

std::string RoutedHosts::server_flags(const std::string& port) { return flags_of(kServerSide, port); }

std::string RoutedHosts::client_flags(const std::string& port) {
    return flags_of(kClientSide, port) + " --peer " + address_of(kServerSide, port);
}

// Only what the hosts send is dropped, so that the spine still answers its neighbours' ARP.
void RoutedHosts::fail(unsigned path) const {
    spine(path).shell(fmt::format("ip rule add from 198.18.0.0/16 {}", kFailure));
}

void RoutedHosts::repair(unsigned path) const { spine(path).shell(fmt::format("ip rule delete {}", kFailure)); }

}  // namespace spindrift::testing
