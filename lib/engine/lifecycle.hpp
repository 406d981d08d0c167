#pragma once

#include "engine/core.hpp"

// Opening, closing and failing PDCs, and the CCCs that hold them.
namespace spindrift::engine {

// Null if the peer table is full, and none of `effort` peers in it can be forgotten.
Peer* find_or_add_peer(Core& core, const PeerAddress& address, std::uint32_t effort = 256);

// The PDC for a new operation, if one is there and is fit for it.
inline Pdc* current_pdc_for(const Core& core, const Peer& peer, std::uint8_t traffic_class, Ccc::Kind kind, Time now) {
    const Ccc* ccc = peer.cccs[traffic_class];
    Pdc* pdc = ccc != nullptr ? ccc->initiated[kind] : nullptr;
    const bool fit =
        pdc != nullptr && !pdc->retiring && (pdc->operations != 0 || now - pdc->last_sent < core.config.idle_timeout);
    return fit ? pdc : nullptr;
}

// For when there is none. Null if the operation has to wait; another PDC may then start to close, to make room.
Pdc* open_pdc(Core& core, Peer& peer, std::uint8_t traffic_class, Ccc::Kind kind, Time now);

// A peer's PDC is named by its address, its id and its first PSN, so a new life of the peer never meets its old
// one.
Pdc* find_opened(const Core& core, const IpAddress& source, wire::SequencedView header);
// Null, with a NACK or a counter, if it is refused.
Pdc* accept_pdc(Core& core, const wire::Envelope& envelope, const wire::Packet& packet, Time now);

void on_idle_timer(Core& core, Pdc& pdc, Time now);
// Asks the initiator of a PDC to close it, because we have shut down.
void ask_to_leave(Core& core, Pdc& pdc, Time now);
// Closes an initiator's PDC, at once or when its operations have ended. It may free the PDC.
void retire(Core& core, Pdc& pdc, Time now);

// Lets a paused PDC go on, if it has become quiet.
void resume_if_quiet(Core& core, Pdc& pdc, Time now);
void send_close(Core& core, const Pdc& pdc);

// Each of these may free the PDC and its CCC.
void release_closed(Core& core, Pdc& pdc, Time now);
void fail_pdc(Core& core, Pdc& pdc, spindrift_status status, Time now);
bool heard_since(const Peer& peer, Time since);

// Fails all operations to a peer, on either profile, unless it has been heard lately. Gives whether it did.
bool give_up_if_silent(Core& core, Peer& peer, spindrift_status status, Time now);
// Fails every operation of an initiator's PDC, begun or not, and tells the target if `politely`.
void abort_pdc(Core& core, Pdc& pdc, spindrift_status status, bool politely, Time now);

}  // namespace spindrift::engine
