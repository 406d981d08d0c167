#include "benchmarks/side_by_side/routed.hpp"

#include <fmt/core.h>

#include <fstream>

#include "benchmarks/side_by_side/contenders.hpp"

namespace spindrift::bench {

using namespace testing;

Method for_routers(const Method& method) { return {(method.rounds + 2) / 3, std::max(method.seconds, 0.7)}; }

Json write_through(const RoutedHosts& hosts, const std::string& port, double seconds, const std::string& flags,
                   const Meanwhile& meanwhile) {
    const Ends ends{hosts.server, hosts.client};
    Process server = start_perf_server(ends, RoutedHosts::server_flags(port));
    const std::string arguments =
        fmt::format("{} --seconds {} {} {}", kLargeWrites.arguments(), seconds, flags, RoutedHosts::client_flags(port));
    return run_perf_client(ends, server, arguments, Method{.seconds = seconds}.patience(), meanwhile);
}

std::string conditions(const Method& method, double seconds) {
    std::string controller;
    std::ifstream{"/proc/sys/net/ipv4/tcp_congestion_control"} >> controller;
    return fmt::format("\nRounds: {}, of {} s each. Every queue holds {} KiB, and TCP uses {}.\n", method.rounds,
                       seconds, Paths{}.queue_bytes >> 10, controller);
}

}  // namespace spindrift::bench
