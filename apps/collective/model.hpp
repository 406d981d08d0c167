#pragma once

#include "apps/collective/sweep.hpp"
#include "fabric/scenario.hpp"

namespace spindrift::apps {

// Runs each workload in place of the scenario's, and prints as nccl-tests do. Gives the exit status.
int sweep_in_model(fabric::Scenario scenario, std::span<const collective::Workload> workloads, bool json);

}  // namespace spindrift::apps
