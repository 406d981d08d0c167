#pragma once

#include "engine/core.hpp"

namespace spindrift::engine {

// Checks a frame and acts on it. Whatever it holds, the worst outcome is a drop with a counter.
void take_frame(Core& core, const RxPacket& frame, Time now);

}  // namespace spindrift::engine
