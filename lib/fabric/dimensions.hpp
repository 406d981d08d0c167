#pragma once

#include "fabric/egress.hpp"
#include "fabric/topology.hpp"

namespace spindrift::fabric {

inline Picoseconds time_to_send(std::uint64_t bytes, double gbps) {
    return Picoseconds{static_cast<std::int64_t>(static_cast<double>(bytes) * 8000 / gbps)};
}

// What follows from a fabric's description.
struct Dimensions {
    // The sizes are those of real frames; the fabric's header_bytes replaces both. Throws InputError.
    Dimensions(const Fabric& fabric, std::uint32_t data_header_bytes, std::uint32_t ack_bytes);

    // Of a frame that turns at that tier, unloaded.
    Picoseconds one_way(std::uint32_t top_tier, std::uint64_t bytes) const;
    // The rules of a port that runs at this speed.
    EgressRules rules_at(double gbps) const;

    std::array<Tier, kTiers> tiers;
    std::uint32_t header_bytes;
    std::uint32_t control_bytes;
    std::uint32_t packet_bytes;
    Picoseconds base_rtt;        // of the longest path, unloaded
    std::uint64_t pipe_packets;  // what a host's link carries in that time
    EgressRules rules;
    std::uint64_t pause_bytes;  // under PFC, what a switch holds of one neighbour and class before it pauses it
};

}  // namespace spindrift::fabric
