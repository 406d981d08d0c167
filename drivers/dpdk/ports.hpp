#pragma once

#include "runtime/port.hpp"
#include "runtime/settings.hpp"

// Each kind of port that DPDK drives. All throw InputError.
namespace spindrift::dpdk {

runtime::Link open_ring_pair(const runtime::Settings& settings);
runtime::Link open_tap_pair(const runtime::Settings& settings);
// The devices among the EAL arguments, as testpmd would use them. Empty if there are none.
runtime::Link open_eal_devices(const runtime::Settings& settings);

runtime::LinkEnd open_tap(const runtime::Settings& settings, std::string_view interface);
runtime::LinkEnd open_af_packet(const runtime::Settings& settings, std::string_view interface);
runtime::LinkEnd open_memif(const runtime::Settings& settings, std::string_view socket);
runtime::LinkEnd open_named(const runtime::Settings& settings, std::string_view device);  // a PCI address or a vdev

// If this is a PCI address, the one spelling of it that DPDK and the kernel know a device by.
std::optional<std::string> pci_name(std::string_view text);

// A port that is only memory has no rate, delay or MTU of its own. These keep a window large enough to cover a burst
// on each core and one between them, and small enough to stay in cache.
std::uint32_t memory_port_mtu(const runtime::Settings& settings);
void describe_memory_port(runtime::PortInfo& info);

}  // namespace spindrift::dpdk
