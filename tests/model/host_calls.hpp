#pragma once

#include <cstdint>

namespace spindrift::model {

// The library's keys and first PSNs follow from this, so that a seed gives the same run each time.
void seed_entropy(std::uint64_t seed);

}  // namespace spindrift::model
