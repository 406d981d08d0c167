#pragma once

#include "port/port.hpp"

namespace spindrift::port {

// Loses, repeats, delays, damages and marks frames in both directions. One seed gives one fate to each frame in turn.
// Loss alone copies no frame, so a rate measured through it shows the cost of recovery.
std::unique_ptr<Port> with_faults(std::unique_ptr<Port> lower, const Faults& faults, std::uint32_t frame_bytes);

}  // namespace spindrift::port
