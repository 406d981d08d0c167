#pragma once

#include "engine/core.hpp"

// Finding what the network lost, and deciding that a peer is gone.
//
// A packet is resent on evidence: a NACK, or word that something sent after it has arrived. Silence is no evidence,
// since on a shared host a peer may lose its core for milliseconds. It is met with probes, whose answers are.
namespace spindrift::engine {

// A valid packet came from the connection's peer. `peer_id` may be zero.
inline void hear(Connection& connection, std::uint16_t peer_id, Time now) {
    connection.last_heard = now;
    if (connection.state != Connection::State::opening || peer_id == 0) [[likely]]
        return;
    connection.state = Connection::State::open;
    connection.peer_id = peer_id;
    connection.flow.peer.first_heard = std::min(connection.flow.peer.first_heard, now);
}

// Arms the timer of a connection that is waiting().
void watch(Core& core, Connection& connection);
void on_recovery_timer(Core& core, Connection& connection, Time deadline, Time now);

// Tells the counters and the controller of a packet that has been marked lost.
void report_loss(Core& core, Connection& connection, const pds::Sent& sent, bool is_tail, Time now);

// After an ACK that leaves the connection waiting.
void follow_up(Core& core, Connection& connection, Time now);
bool was_sent_while_opening(const Connection& connection, Psn psn);  // as a request or a ping

// Gives whether a fatal NACK of this PSN was only the answer to a ping.
bool take_ping_answer(Core& core, Connection& connection, Psn psn, Time now);
// The peer is short of something, so give it time.
void pause(Core& core, Connection& connection, Time now);
void send_clear(Core& core, const Connection& connection);

}  // namespace spindrift::engine
