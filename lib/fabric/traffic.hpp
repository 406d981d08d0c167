#pragma once

#include <vector>

#include "fabric/scenario.hpp"

namespace spindrift::fabric {

// Patterns of writes that start at time zero. `count` hosts send, or all if it is zero. They throw InputError.

// Each of the first `count` hosts sends one flow and receives one, between leaves where the leaves allow it.
std::vector<Flow> permutation(const Fabric& fabric, std::uint64_t bytes, std::uint32_t count = 0,
                              std::uint64_t seed = 1);
// Into host 0, from other leaves in turn and only then from its own.
std::vector<Flow> incast(const Fabric& fabric, std::uint64_t bytes, std::uint32_t count = 0);
// Among evenly spaced hosts.
std::vector<Flow> all_to_all(const Fabric& fabric, std::uint64_t bytes, std::uint32_t count = 0);

}  // namespace spindrift::fabric
