#pragma once

#include "api/api.hpp"

namespace spindrift::api {

// A node for spindrift::Node, from settings that are loaded already. Throws InputError.
std::shared_ptr<spindrift_node> open_node(const settings::Settings& settings);

}  // namespace spindrift::api
