#pragma once

#include "apps/collective/sweep.hpp"
#include "settings/settings.hpp"
#include "spindrift/collective.hpp"

namespace spindrift::apps {

struct RankPlan {
    Group::Options group;
    std::vector<collective::Workload> workloads;
    std::uint32_t iterations = 20;
    std::uint32_t warm_up = 5;
    Duration timeout = std::chrono::seconds{60};  // of each collective
    bool json = false;
    bool prints = true;
};

// One rank of the benchmark, in this process. Gives the exit status.
int run_rank(const settings::Settings& settings, const RankPlan& plan);

}  // namespace spindrift::apps
