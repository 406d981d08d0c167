#pragma once

#include "engine/core.hpp"

namespace spindrift::engine {

// Checks each frame and acts on it. Whatever it holds, the worst outcome is a drop with a counter.
void take_frames(Core& core, std::span<const RxPacket> burst, Time now);

}  // namespace spindrift::engine
