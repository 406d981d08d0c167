#pragma once

#include "port/port.hpp"
#include "settings/settings.hpp"

// Each kind of port that DPDK drives. All throw InputError.
namespace spindrift::dpdk {

port::Link open_ring_pair(const settings::Settings& settings);
port::Link open_tap_pair(const settings::Settings& settings);
// The devices among the EAL arguments, as testpmd would use them. Empty if there are none.
port::Link open_eal_devices(const settings::Settings& settings);

port::LinkEnd open_tap(const settings::Settings& settings, std::string_view interface);
port::LinkEnd open_memif(const settings::Settings& settings, std::string_view socket);
port::LinkEnd open_named(const settings::Settings& settings, std::string_view device);  // a PCI address, or any other

// Jumbo frames only when asked for: the network may not carry them.
std::uint32_t nic_mtu(const settings::Settings& settings);

// A port that is only memory has no rate, delay or MTU of its own. These keep a window large enough to cover a burst
// on each core and one between them, and small enough to stay in cache.
std::uint32_t memory_port_mtu(const settings::Settings& settings);
void describe_memory_port(port::PortInfo& info);

}  // namespace spindrift::dpdk
