#pragma once

#include "port/port.hpp"
#include "settings/settings.hpp"

namespace spindrift::packet {

// Whole frames on a packet socket of the kernel's, on any interface. Throws InputError.
port::LinkEnd open_af_packet(const settings::Settings& settings, std::string_view name);

}  // namespace spindrift::packet
