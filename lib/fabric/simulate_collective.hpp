#pragma once

#include "collective/trial.hpp"
#include "fabric/simulate.hpp"

namespace spindrift::fabric {

inline constexpr std::uint32_t kMaxRanks = 256;

struct CollectiveResult {
    spindrift_algorithm algorithm = SPINDRIFT_ANY_ALGORITHM;  // that was used
    Picoseconds time{0};                                      // from the posts, all at once, to the last completion
    std::uint64_t bytes_sent_per_rank = 0;                    // whole frames, ACKs too, of the rank that sent most
    std::uint64_t mismatches = 0;                             // wrong elements, on all ranks together
    std::uint32_t failed_ranks = 0;
    std::string failure;  // of the first of those
    Result network;       // its counters only
};

// Every host of the scenario's fabric is a rank; its flows are not used. `go_on` is as for simulate().
CollectiveResult simulate_collective(const Scenario& scenario, const collective::Workload& workload,
                                     const std::function<bool()>& go_on = {});

}  // namespace spindrift::fabric
