#pragma once

#include <memory>

#include "benchmarks/side_by_side/ends.hpp"
#include "tests/support/two_hosts.hpp"

namespace spindrift::bench {

struct Work {
    std::string operation;  // as `spindrift perf` names it
    std::string size;
    unsigned depth;

    std::string arguments() const;  // for `spindrift perf`
    Work raw() const { return {"raw", size, depth}; }
};

inline const Work kOneWrite{"write", "8", 1};
inline const Work kOneFetchAdd{"fetch-add", "8", 1};
inline const Work kSmallWrites{"write", "8", 256};
inline const Work kLargeWrites{"write", "1MiB", 8};
inline const Work kLargeReads{"read", "1MiB", 8};

struct PingPong {
    unsigned bytes;
    bool one_host;
    // fi_pingpong takes a count and not a time. One that is too low would let making the connection weigh on the mean.
    double round_trips_per_second;
};

// Fresh keys, for as long as this object lives.
class KeyFile {
public:
    KeyFile() { require_success(testing::run_tool("keygen " + folder_.path("keys"))); }
    std::string flag() const { return "--key-file " + folder_.path("keys"); }

private:
    testing::TemporaryFolder folder_;
};

// `spindrift perf` with both ends in one process, on the ring pair, and confined to this many CPUs.
Contender on_ring(const Method& method, const Work& work, const std::string& label = {}, const std::string& flags = {},
                  std::size_t cpus = 2);

// Programs that share no code with Spindrift. The first does the work of kOneWrite, kSmallWrites or kLargeWrites.
Contender minimal_loop(const Method& method, const Work& work);
Contender cipher_alone(const Method& method);

// Contenders that take two processes. Each process has a CPU to itself, in a network namespace of the run's own.
// Those that use a network meet over one veth pair. They must not outlive this object.
class TwoProcesses {
public:
    explicit TwoProcesses(const Method& method) : method_{method} {}

    Contender spindrift(const Work& work, const std::string& port);
    Contender spindrift_on_one_host(const Work& work);  // on udp with no setting, which finds shared memory
    Contender tcp_stream(bool one_host = false);
    Contender ucx(const Work& work, const std::string& transport);  // tcp or sm
    Contender libfabric(const Work& work, const std::string& provider);
    // The mean round trip. Spindrift's provider gets no setting, unless a port is given.
    Contender fi_pingpong(const std::string& provider, const PingPong& game, const std::string& port = {});

    // The two halves of a run of `spindrift perf`.
    testing::Process serve(const std::string& port, const std::string& flags = {});
    Json ask(testing::Process& server, const std::string& port, const std::string& arguments);

private:
    enum class End : std::uint8_t { server, client };

    const testing::TwoHosts& hosts();  // throws Unavailable
    // Processes that share memory also share a host.
    Ends ends(bool one_host);
    testing::Words at(End end, bool one_host, const testing::Words& command);
    Json drive(const std::string& driver, const Work& work, bool one_host, const std::string& variables,
               const std::string& provider);
    Json ping_pong(const std::string& provider, const PingPong& game, const std::string& port);

    Method method_;
    std::unique_ptr<testing::TwoHosts> hosts_;
};

}  // namespace spindrift::bench
