#pragma once

#include "port/port.hpp"
namespace spindrift::port {

// A link whose only fault is loss. It copies no frame, so a rate measured through it shows the cost of recovery alone.
std::unique_ptr<Port> with_loss(std::unique_ptr<Port> lower, const Faults& faults, std::uint32_t frame_bytes);

}  // namespace spindrift::port
