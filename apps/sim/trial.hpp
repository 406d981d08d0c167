#pragma once

#include <map>

#include "apps/sim/request.hpp"
#include "fabric/simulate.hpp"

namespace spindrift::apps::sim {

// Completion times over those on an empty fabric.
struct Slowdowns {
    std::size_t flows = 0;
    double mean = 0, p50 = 0, p99 = 0;
};

struct Run {
    std::uint64_t seed = 0;
    fabric::Result result;
    std::vector<fabric::Flow> flows;  // empty, like the result's, where no output names them
    std::size_t flow_count = 0;
    std::uint64_t bytes = 0;
    bool succeeded = false;
    Slowdowns slowdowns;
    std::map<std::uint64_t, Slowdowns> by_size;  // up to each power of four, from 1 KiB
};

// One setup under one controller and path policy, with a run for each seed.
struct Trial {
    std::string name(std::size_t first_swept = 0) const;  // with the swept flags from that one on

    std::shared_ptr<const Setup> setup;
    Programs programs;
    std::vector<Run> runs;
};

// What is kept of the runs.
struct Detail {
    bool flows = false;
    std::uint32_t traced_seeds = 0;  // the first so many of each trial
    fabric::Picoseconds trace_step{0};
};

// Runs every seed of every trial, on up to `jobs` threads, and shows progress. The results do not depend on `jobs`.
// After an interrupt, the runs and trials that had not begun are left out. Throws InputError.
void run_trials(std::vector<Trial>& trials, const Detail& detail, std::uint32_t jobs);

}  // namespace spindrift::apps::sim
