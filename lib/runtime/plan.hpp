#pragma once

#include "port/port.hpp"
#include "settings/settings.hpp"

namespace spindrift::runtime {

// Fills in what the settings leave to the port. Each throws InputError.

// With two ends, the second takes the address after the first's.
IpPrefix address_of_end(const settings::Settings& settings, const port::Link& link, std::size_t end);
// For endpoint 0 at that end.
engine::Config engine_config(const settings::Settings& settings, const port::PortInfo& port, const IpAddress& address);

}  // namespace spindrift::runtime
