#pragma once

#include "engine/core.hpp"

// Finding what the network lost, and deciding that a peer is gone.
//
// A packet is resent on evidence: a NACK, or word that something sent after it has arrived. Silence is no evidence,
// since on a shared host a peer may lose its core for milliseconds. It is met with probes, whose answers are.
namespace spindrift::engine {

// A valid packet came from the PDC's peer. `peer_id` may be zero.
inline void hear(Pdc& pdc, std::uint16_t peer_id, Time now) {
    pdc.last_heard = now;
    if (pdc.state != Pdc::State::opening || peer_id == 0) [[likely]]
        return;
    pdc.state = Pdc::State::open;
    pdc.peer_id = peer_id;
    pdc.ccc.peer.alive_by = std::min(pdc.ccc.peer.alive_by, now);
}

// Arms the timer of a PDC that is waiting().
void watch(Core& core, Pdc& pdc);
void on_recovery_timer(Core& core, Pdc& pdc, Time deadline, Time now);

// Tells the counters and the controller of a packet that has been marked lost.
void report_loss(Core& core, Pdc& pdc, const pds::Sent& sent, bool is_tail, Time now);

// After an ACK that leaves the PDC waiting.
void follow_up(Core& core, Pdc& pdc, Time now);
bool was_sent_while_opening(const Pdc& pdc, Psn psn);  // as a request or a ping

// Gives whether a fatal NACK of this PSN was only the answer to a ping.
bool take_ping_answer(Core& core, Pdc& pdc, Psn psn, Time now);
// The peer is short of something, so give it time.
void pause(Core& core, Pdc& pdc, Time now);
void send_clear(Core& core, const Pdc& pdc);

}  // namespace spindrift::engine
