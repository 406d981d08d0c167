#pragma once

#include "port/port.hpp"
#include "settings/settings.hpp"

namespace spindrift::xdp {

// With jumbo frames, a driver may spread what is longer over several buffers, which the socket does not take.
inline constexpr std::uint32_t kMtuOfFirstBuffer = 3050;

// A NIC that the kernel goes on using. `argument` is IFACE, IFACE:native or IFACE:generic. Throws InputError.
//
// With one of the kernel's addresses, which is the default, the port takes only UET and the kernel answers for the
// address. With any other, it takes all that is sent to that address.
port::LinkEnd open_af_xdp(const settings::Settings& settings, std::string_view argument);

}  // namespace spindrift::xdp
