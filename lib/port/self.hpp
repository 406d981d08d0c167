#pragma once

#include "port/handoff_ring.hpp"

namespace spindrift::port {

// Keeps frames for the endpoint's own address off the wire, which would not bring them back.
std::unique_ptr<Port> with_delivery_to_self(std::unique_ptr<Port> lower, const IpAddress& address,
                                            std::uint16_t endpoint, HandoffRings& rings, FindOwner find_owner);

}  // namespace spindrift::port
