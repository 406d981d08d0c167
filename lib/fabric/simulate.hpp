#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "base/counters.hpp"
#include "fabric/egress.hpp"
#include "fabric/scenario.hpp"

namespace spindrift::fabric {

struct FlowResult {
    Picoseconds start{0};                        // later than the scenario's, if it waited for a trigger
    Picoseconds alone{0};                        // its completion time on a healthy fabric without other traffic
    std::optional<Picoseconds> completion_time;  // from its start until its source had a successful completion
    std::string failure;                         // why there is none
    bool mismatch = false;                       // it completed, yet its bytes were wrong

    double slowdown() const { return in_microseconds(completion_time.value()) / in_microseconds(alone); }
};

struct CollectiveResult {
    spindrift_algorithm algorithm = SPINDRIFT_ANY_ALGORITHM;  // that was used
    Picoseconds time{0};                                      // from the posts, all at once, to the last completion
    std::uint64_t bytes_sent_per_rank = 0;  // of the rank that sent most meanwhile: whole frames, ACKs and flows too
    std::uint64_t mismatches = 0;           // wrong elements, on all ranks together
    std::uint32_t failed_ranks = 0;
    std::string failure;  // of the first of those
};

// The fabric at one moment. What is counted runs from time zero.
struct Sample {
    Picoseconds at{0};
    std::uint64_t deepest_queue = 0;  // the bytes of one class at one switch port
    std::uint64_t bytes_delivered = 0;
    std::uint64_t running = 0;  // flows
    std::uint64_t marks = 0, trims = 0, drops = 0;
    std::vector<double> spine_bytes;  // sent to each spine by the leaves, in all planes
    // The congestion windows of flows with packets in flight, a few from each host; all zero if there are none.
    std::uint64_t least_window = 0, median_window = 0, largest_window = 0;
};

inline constexpr std::size_t kMostSamples = 256;  // unless the scenario has a step of its own
inline constexpr std::size_t kMostSamplesAtStep = 1 << 16;

struct Result {
    std::vector<FlowResult> flows;  // in the scenario's order
    std::size_t completed = 0;
    std::size_t mismatches = 0;
    std::optional<CollectiveResult> collective;

    Picoseconds makespan{0};  // from time zero to the last flow's completion
    Picoseconds ideal{0};     // a lower bound on the makespan
    Picoseconds max_fct{0}, mean_fct{0}, p99_fct{0};
    Picoseconds base_rtt{0};     // of the longest path, unloaded
    double fairness = 0;         // Jain's index of the completed flows' mean rates
    double utilisation = 0;      // the share of the makespan for which the busiest link was sending
    double throughput_gbps = 0;  // the completed flows' payload over the makespan
    // What a data packet that arrived whole had waited in all switches together.
    Picoseconds p50_queue_delay{0}, p99_queue_delay{0}, max_queue_delay{0};

    std::uint64_t data_packets = 0;  // sent by hosts, resends included
    std::uint64_t link_losses = 0;   // frames that a lossy or dead link swallowed
    std::uint64_t pauses = 0;
    std::uint64_t watchdog_trips = 0;
    EgressCounters switches;  // of all ports together
    Counters hosts;           // of all engines together
    std::string fault;        // the name of a congestion program that an engine had to replace
    std::vector<Sample> trace;

    bool succeeded() const {
        return completed == flows.size() && mismatches == 0 &&
               (!collective || (collective->failed_ranks == 0 && collective->mismatches == 0));
    }
    double ratio_to_ideal() const { return in_microseconds(makespan) / in_microseconds(ideal); }
};

struct Progress {
    Picoseconds now;
    std::size_t flows_ended;
    std::uint64_t bytes_delivered;  // payload, duplicates included
};

// It is called many times a second, and stops the run by returning false.
using ProgressHandler = std::function<bool(const Progress&)>;

// Roughly, for a valid scenario.
std::uint64_t memory_needed(const Scenario& scenario);

// Runs until every flow and rank has ended or can no longer end. One scenario gives one result, bit for bit.
// Threads may run scenarios at the same time. Throws InputError.
Result simulate(const Scenario& scenario, const ProgressHandler& report = {});

}  // namespace spindrift::fabric
