#pragma once

#include "apps/sim/flow_list.hpp"

namespace spindrift::apps::sim {

struct MatrixOptions {
    bool sets_hosts = false;                        // its Nodes; otherwise those must be the fabric's hosts
    std::optional<fabric::Picoseconds> start_unit;  // unless given, microseconds where that is not in doubt
};

// Reads htsim's .cm format, and adds its failures to the fabric. Throws InputError, which starts with `name`.
FlowList parse_connection_matrix(std::string_view text, std::string_view name, const MatrixOptions& options,
                                 fabric::Fabric& fabric);

}  // namespace spindrift::apps::sim
