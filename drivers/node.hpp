#pragma once

#include "runtime/api.hpp"

namespace spindrift::drivers {

// A node for spindrift::Node, from settings that are loaded already. Throws InputError.
std::shared_ptr<spindrift_node> open_node(const runtime::Settings& settings);

}  // namespace spindrift::drivers
