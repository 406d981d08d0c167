#pragma once

#include "base/bytes.hpp"
#include "base/time.hpp"

// Frames as they pass between a port and an engine.
namespace spindrift::wire {

struct RxPacket {
    Bytes frame;
    // The earliest that it can have arrived: the port's timestamp, or when its queue was last seen empty.
    // The time since then is the host's, and is kept out of congestion and loss decisions.
    Time arrived;
};

struct TxSlot {
    std::byte* data;            // lent by the port; holds at least Engine::max_frame() bytes
    std::uint32_t length;       // set by the engine
    std::uint32_t payload = 0;  // set by the engine: the user's bytes among them
};

}  // namespace spindrift::wire
