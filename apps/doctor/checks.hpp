#pragma once

#include "drivers/machine.hpp"
#include "settings/settings.hpp"

namespace spindrift::apps {

using drivers::Finding;
using drivers::Machine;

// Checks what the ports in the settings need; if they name none, what any port might. Only reads.
// Throws InputError for a port of no known kind.
std::vector<Finding> examine(const Machine& machine, const settings::Settings& settings);

}  // namespace spindrift::apps
