#pragma once

#include <string_view>

#include "fabric/scenario.hpp"

namespace spindrift::apps::sim {

// Gives the fabric the shape, speeds and latencies of htsim's .topo format. Throws InputError, which starts with
// `name`.
void parse_topology(std::string_view text, std::string_view name, fabric::Fabric& fabric);

}  // namespace spindrift::apps::sim
