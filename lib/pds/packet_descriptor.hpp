#pragma once

#include "base/time.hpp"

// What passes between PDS and the layer above it.
namespace spindrift::pds {

// What that layer needs to build a packet again. No copy of the packet is kept.
struct PacketDescriptor {
    void* owner;
    std::uint32_t piece;
    std::uint32_t offset;  // in the message
    std::uint32_t length;  // of the message
    std::uint16_t message_id;
    std::uint8_t kind;
};

inline constexpr std::uint8_t kOpeningNoOp = 0xff;  // the `kind` of a packet that belongs to no operation

inline constexpr std::uint32_t kLeastPayload = 256;
inline constexpr std::uint32_t kLargestPayload = 8192;

class Pdc;

// What waits for one PDC. That layer keeps the counts, and PDS reads them.
struct Demand {
    Pdc* pdc = nullptr;
    std::uint64_t unsent_bytes = 0;  // that the queued messages move, either way
    std::uint64_t unsent_reads = 0;  // the part of those that comes back to us
    std::uint32_t queued = 0;        // operations
    std::uint32_t operations = 0;    // in any phase
    std::uint32_t reads_due = 0;     // packets
    std::uint16_t payload_mtu = 0;   // for new packets; PDS sets it
    bool oversize = false;           // some packets may be larger than that
    bool standard = false;           // the peer lacks Spindrift's extensions; PDS sets it
};

// What is known of a frame that may complete an operation, for an endpoint that explains them.
struct AnswerTiming {
    Time now{};
    Duration round_trip{0};  // of the packet that it answers
    Duration least{0};       // the shortest round trip of this path
    Duration service{0};     // at most this long at the target
    Duration unpolled{0};    // at most this long in our queue
    bool resent = false;
};

}  // namespace spindrift::pds
