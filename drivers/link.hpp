#pragma once

#include "port/port.hpp"
#include "settings/settings.hpp"

namespace spindrift::drivers {

// Opens the bare ports that the settings `port` and `eal` name. Throws InputError.
port::Link open_link(const settings::Settings& settings);

}  // namespace spindrift::drivers
