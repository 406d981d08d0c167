#pragma once

#include "runtime/port.hpp"
#include "runtime/settings.hpp"

namespace spindrift::drivers {

// Opens the bare ports that the settings `port` and `eal` name. Throws InputError.
runtime::Link open_link(const runtime::Settings& settings);

}  // namespace spindrift::drivers
