#pragma once

#include "drivers/dpdk/device.hpp"
#include "drivers/dpdk/nic_state.hpp"

namespace spindrift::dpdk {

// The most buffers that a queue holds for itself: its cache, those ready to lend, and a burst each way.
inline constexpr std::uint32_t kBuffersHeldByQueue = 256;

std::unique_ptr<port::Port> make_queue(std::shared_ptr<Device> device, std::uint16_t rx, std::uint16_t tx);
std::unique_ptr<port::Port> make_nic_queue(std::shared_ptr<Device> device, std::shared_ptr<NicState> state,
                                           std::uint16_t queue);

// Frees what is left in the first receive queues of a ring port, which the driver would leak.
void discard_waiting_frames(std::uint16_t port, std::uint16_t queues);

}  // namespace spindrift::dpdk
