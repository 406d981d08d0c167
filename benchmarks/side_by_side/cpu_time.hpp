#pragma once

#include "benchmarks/side_by_side/rounds.hpp"

namespace spindrift::bench {

// The same contender, whose results also give Figure::cpu. That is all the time for which the two ends' CPUs were not
// idle, so it includes spinning and the kernel's work, in whichever thread or interrupt that is done.
Contender with_cpu_time(Contender contender);

}  // namespace spindrift::bench
