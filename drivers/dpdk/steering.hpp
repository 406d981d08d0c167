#pragma once

#include "drivers/dpdk/device.hpp"
#include "settings/settings.hpp"

// Which frames a NIC gives to Spindrift, and on which queue. These are control calls.
namespace spindrift::dpdk {

// The RSS types that spread our frames over the queues. Zero if the NIC has none.
std::uint64_t rss_types(const rte_eth_dev_info& device, const wire::Format& format, bool v4);

// Has a started NIC, with those types, put each packet on the queue of the endpoint that its source port names.
// Gives words for what the NIC does then.
std::string_view steer(const Device& device, std::uint64_t types, bool v4);

// For an isolated NIC, which leaves the kernel all that no flow rule takes. Throws InputError.
void take_own_traffic(const Device& device, const settings::Settings& settings, const port::PortInfo& info,
                      std::uint64_t types);

}  // namespace spindrift::dpdk
