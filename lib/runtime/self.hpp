#pragma once

#include "runtime/inbox.hpp"

namespace spindrift::runtime {

// Keeps frames for the endpoint's own address off the wire, which would not bring them back.
std::unique_ptr<Port> with_delivery_to_self(std::unique_ptr<Port> lower, const engine::Config& config, Inboxes& inboxes,
                                            FindOwner find_owner);

}  // namespace spindrift::runtime
