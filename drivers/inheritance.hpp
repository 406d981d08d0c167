#pragma once

#include <string>
#include <vector>

#include "base/close_on_fork.hpp"

// Keeps what DPDK and libxdp open from child processes, which would hold a device for as long as they live.
namespace spindrift::drivers {

// Covers the descriptor while the result is held, and its mappings. Let go before the library closes it.
CloseOnForkDescriptor keep_from_children(int descriptor);

// DPDK's driver does not tell its descriptors, so they have to be looked for.
std::vector<int> tap_descriptors(const std::string& interface);

}  // namespace spindrift::drivers
