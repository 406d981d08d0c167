#pragma once

#include "benchmarks/side_by_side/rounds.hpp"
#include "benchmarks/side_by_side/series.hpp"
#include "tests/support/network.hpp"

namespace spindrift::bench {

// Confines a command to `count` of the caller's CPUs, from the one with index `first`. Throws Unavailable.
testing::Words on_cpus(std::size_t first, std::size_t count);

void require_hosts();  // throws Unavailable

// Whether a TCP socket listens on that port, in the network namespace of this process.
bool listens(const testing::Process& process, unsigned port);

// Where the two processes of a run go. Each has a CPU to itself, and the two hosts may be the same.
struct Ends {
    const testing::Host& server;
    const testing::Host& client;

    testing::Words at_server(const testing::Words& command) const;
    testing::Words at_client(const testing::Words& command) const;
};

// Called once the client has started.
using Meanwhile = std::function<void()>;

// The two halves of a run of `spindrift perf`.
testing::Process start_perf_server(const Ends& ends, const std::string& flags);
Json run_perf_client(const Ends& ends, testing::Process& server, const std::string& arguments,
                     std::chrono::seconds patience, const Meanwhile& meanwhile = {});
// The payload bits of completed operations, from the result of a run with --interval.
Series bits_completed(const Json& result);

}  // namespace spindrift::bench
