#pragma once

#include "engine/core.hpp"

// Finding PDCs for the operations that had none when they were posted.
//
// Silent peers keep their PDCs for peer-timeout. So that they cannot take them all, the last of the pool is for
// peers that have answered lately. Any other is pinged first, which needs no PDC.
namespace spindrift::engine {

inline Ccc::Kind kind_of(const Core& core, const spindrift_op& request, std::uint32_t size) {
    if (ses::keeps_order(request)) return Ccc::kOrdered;
    return size <= core.config.payload_mtu && !ses::has_pieces(request) ? Ccc::kSmall : Ccc::kBulk;
}

void start_waiting(Core& core, ses::Backlog& backlog, Time now);

// A sixteenth of the pool is kept for peers that have answered, and another for the PDCs that peers open.
// Ends whose pools were full of their own openings would refuse each other until all of those timed out.
inline std::uint32_t pdc_reserve(const Core& core) {
    return std::min(std::max(core.pdcs.capacity() / 16, 1U), core.pdcs.capacity() - 1);
}

bool has_answered(const Core& core, const Peer& peer, Time now);
void take_starved_ping_answer(Core& core, const IpAddress& source, Psn psn, Time now);

}  // namespace spindrift::engine
