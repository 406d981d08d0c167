#pragma once

#include "base/address.hpp"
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

// The port lends `data`, which holds at least Engine::max_frame() bytes. The engine sets the rest.
struct TxSlot {
    std::byte* data;
    std::uint32_t length;
    std::uint16_t payload = 0;  // the user's bytes among them
    std::uint16_t entropy = 0;  // frames with the same entropy must keep to one path
};

// The endpoint that frames are for. With this and the entropy, no port has to parse a frame that it sends.
struct Destination {
    IpAddress address;
    std::uint16_t endpoint = 0;
};

// Frames that follow each other to one destination.
struct TxRun {
    Destination to;
    std::span<TxSlot> frames;
};

}  // namespace spindrift::wire
