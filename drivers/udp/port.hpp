#pragma once

#include "port/port.hpp"
#include "settings/settings.hpp"

namespace spindrift::udp {

// UET in the kernel's own UDP datagrams, which needs no privilege. `argument` is empty, or stands for the setting
// udp-port. Throws InputError.
//
// An end whose address is one of this host's network addresses reaches other hosts. Every other end stays on
// loopback, where an address stands at 127.x.y.z, from its last three bytes. Without `address` or `interface`,
// an end takes the first free one from 127.0.0.1 up. Each further process at an address takes the next free UDP port.
port::LinkEnd open_udp(const settings::Settings& settings, std::string_view argument);

}  // namespace spindrift::udp
