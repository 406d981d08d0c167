#pragma once

#include "engine/core.hpp"

// Finding connections for the operations that had none when they were posted.
//
// Silent peers keep their connections for peer-timeout. So that they cannot take them all, the last of the pool is for
// peers that have answered lately. Any other is pinged first, which needs no connection.
namespace spindrift::engine {

inline Flow::Kind kind_of(const Core& core, const spindrift_op& request, std::uint32_t size) {
    if (ses::keeps_order(request)) return Flow::kOrdered;
    return size <= core.config.payload_mtu && !ses::has_pieces(request) ? Flow::kSmall : Flow::kBulk;
}

void start_waiting(Core& core, ses::Backlog& backlog, Time now);

// A sixteenth of the pool is kept for peers that have answered, and another for the connections that peers open.
// Ends whose pools were full of their own openings would refuse each other until all of those timed out.
inline std::uint32_t connection_reserve(const Core& core) {
    return std::min(std::max(core.connections.capacity() / 16, 1U), core.connections.capacity() - 1);
}

bool has_answered(const Core& core, const Peer& peer, Time now);
void take_starved_ping_answer(Core& core, const IpAddress& source, Psn psn, Time now);

}  // namespace spindrift::engine
