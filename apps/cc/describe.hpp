#pragma once

#include "apps/frame/json.hpp"
#include "cc/program.hpp"

namespace spindrift::apps {

// A program's name, kind, parameters and exports.
Json to_json(const cc::Program& program);
void print_description(const cc::Program& program);

}  // namespace spindrift::apps
