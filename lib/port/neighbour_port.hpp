#pragma once

#include "base/clock.hpp"
#include "port/neighbours.hpp"

namespace spindrift::port {

// A port that sends each frame to its next hop, and keeps ARP and ICMP to itself. Throws InputError.
std::unique_ptr<Port> with_neighbours(std::unique_ptr<Port> lower, NeighbourConfig config);

// Asks the link whether another host has this address, and throws InputError if one does.
// It takes 30 ms, and discards whatever else arrives on these queues meanwhile.
void require_address_free(std::span<const std::unique_ptr<Port>> queues, const wire::LinkAddress& self,
                          const Clock& clock);

}  // namespace spindrift::port
