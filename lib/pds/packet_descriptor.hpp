#pragma once

#include <cstdint>

namespace spindrift::pds {

// What the layer above needs to build a packet again. No copy of the packet is kept.
struct PacketDescriptor {
    void* owner;
    std::uint32_t piece;
    std::uint32_t offset;  // in the message
    std::uint32_t length;  // of the message
    std::uint16_t message_id;
    std::uint8_t kind;
};

}  // namespace spindrift::pds
