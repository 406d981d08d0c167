#pragma once

#include <span>

#include "fabric/egress.hpp"
#include "fabric/scenario.hpp"

namespace spindrift::fabric {

inline Picoseconds time_to_send(std::uint64_t bytes, double gbps) {
    return Picoseconds{static_cast<std::int64_t>(static_cast<double>(bytes) * 8000 / gbps)};
}

// What follows from a fabric's description.
struct Dimensions {
    // The sizes are those of real frames; the fabric's header_bytes replaces both. Throws InputError.
    Dimensions(const Fabric& fabric, std::uint32_t data_header_bytes, std::uint32_t ack_bytes);

    // The rules of a port that runs at this share of the fabric's speed.
    EgressRules rules_at(double share) const;

    std::uint32_t header_bytes;
    std::uint32_t control_bytes;
    std::uint32_t packet_bytes;
    Picoseconds base_rtt;  // of the longest path, unloaded
    EgressRules rules;
    std::uint64_t pause_bytes = 0;  // under PFC, what a switch holds of one neighbour and class before it pauses it
};

// The fabric's link changes, with its degraded spines, in order of time.
std::vector<LinkChange> changes_in_order(const Fabric& fabric);
bool affects_host_link(const LinkChange& change, std::uint32_t host);
bool affects_spine_link(const LinkChange& change, std::uint32_t leaf, std::uint32_t spine);

// No transport can end the flows sooner: the time that the busiest link, or a leaf's uplinks together, need for their
// packets, and then the last packet's way. Each link counts at the best speed that it ever has.
Picoseconds ideal_makespan(const Fabric& fabric, const Dimensions& dimensions, std::span<const Flow> flows);

}  // namespace spindrift::fabric
