#pragma once

#include <chrono>
#include <map>

#include "apps/frame/command.hpp"
#include "apps/frame/json.hpp"

// What running processes say on their telemetry sockets. drivers/dpdk/telemetry.cpp has the other side.
namespace spindrift::apps::monitor {

using Counts = std::map<std::string, std::uint64_t>;

struct Latency {
    std::vector<std::uint64_t> bounds_ns;  // each bucket's highest value
    std::vector<std::uint64_t> counts;
    std::uint64_t samples = 0;
    std::uint64_t sum_ns = 0;
};

// The first rows of a table.
struct Rows {
    std::uint64_t total = 0;
    std::vector<Json> first;
};

struct PortReading {
    std::string process;  // its socket's short name, such as rte:1, which a restarted process takes again
    std::uint64_t pid = 0;
    std::uint64_t port = 0;
    std::chrono::steady_clock::time_point at;
    Json info;
    std::map<std::uint64_t, Counts> queues;
    Latency latency;
    Rows peers, paths, anomalies;

    Counts counters() const;  // of all queues
};

// The most rows to read of each port.
struct Extent {
    std::size_t peers, paths;
};

// Which processes to read: by default, all of this user's that have a Spindrift port open.
class Selection {
public:
    void declare(Flags& flags);

    // Leaves out a process that has gone, or does not answer within a second.
    std::vector<PortReading> read(Extent extent) const;
    std::string why_nothing() const;

private:
    std::vector<std::string> sockets() const;

    std::uint32_t pid_ = 0;
    std::string socket_;
};

}  // namespace spindrift::apps::monitor
