// What the groups that send through routers share.
#pragma once

#include "benchmarks/side_by_side/ends.hpp"
#include "tests/support/routed_hosts.hpp"

namespace spindrift::bench {

inline constexpr testing::Paths kFourPaths{.count = 4, .megabits_per_s = 200};
inline const std::vector<std::string> kRoutedPorts{"udp", "af_packet"};

// A run must last for many round trips of a full queue. Such runs also vary less, so fewer will do.
Method for_routers(const Method& method);

// `spindrift perf` with 1 MiB writes, and no setting but the port and its addresses.
Json write_through(const testing::RoutedHosts& hosts, const std::string& port, double seconds, const std::string& flags,
                   const Meanwhile& meanwhile = {});

// The lines under a table.
std::string conditions(const Method& method, double seconds);

}  // namespace spindrift::bench
