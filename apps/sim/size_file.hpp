#pragma once

#include <string_view>

#include "fabric/traffic.hpp"

namespace spindrift::apps::sim {

// Reads rows of a size and the share of flows that are no larger, as a fraction or in percent.
// Throws InputError, which starts with `name`.
fabric::SizeDistribution parse_size_distribution(std::string_view text, std::string_view name);

}  // namespace spindrift::apps::sim
