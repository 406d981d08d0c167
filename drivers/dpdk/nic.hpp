#pragma once

#include "drivers/dpdk/device.hpp"
#include "settings/settings.hpp"

namespace spindrift::dpdk {

// Starts a NIC, or any other device that the user has named, and proves that it works. Throws InputError.
// A further rail takes frames for the first one's MAC address.
port::LinkEnd open_nic(const settings::Settings& settings, std::shared_ptr<Device> device, bool further_rail);

}  // namespace spindrift::dpdk
