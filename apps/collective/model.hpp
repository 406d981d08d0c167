#pragma once

#include "apps/collective/sweep.hpp"
#include "fabric/scenario.hpp"

namespace spindrift::apps {

// `spindrift sim --collective`. Gives the exit status.
int sweep_in_model(const fabric::Scenario& scenario, std::span<const collective::Workload> workloads, bool json);

}  // namespace spindrift::apps
