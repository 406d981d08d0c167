#pragma once

#include "engine/core.hpp"

// Opening, closing and failing connections, and the flows that hold them.
namespace spindrift::engine {

// Null if the peer table is full, and none of `effort` peers in it can be forgotten.
Peer* find_or_add_peer(Core& core, const PeerAddress& address, std::uint32_t effort = 256);

// The connection for a new operation, if one is there and is fit for it.
inline Connection* usual_lane_for(const Core& core, const Peer& peer, std::uint8_t traffic_class, Flow::Kind kind,
                                  Time now) {
    const Flow* flow = peer.flows[traffic_class];
    Connection* connection = flow != nullptr ? flow->lanes[kind] : nullptr;
    const bool fit = connection != nullptr && !connection->retiring &&
                     (connection->operations != 0 || now - connection->last_sent < core.config.idle_timeout);
    return fit ? connection : nullptr;
}

// For when there is none. Null if the operation has to wait; another connection may then start to close, to make room.
Connection* open_connection(Core& core, Peer& peer, std::uint8_t traffic_class, Flow::Kind kind, Time now);

// A peer's connection is named by its address, its id and its first PSN, so a new life of the peer never meets its old
// one.
Connection* find_opened(const Core& core, const IpAddress& source, wire::SequencedView header);
// Null, with a NACK or a counter, if it is refused.
Connection* accept_connection(Core& core, const wire::Envelope& envelope, const wire::Packet& packet, Time now);

void on_idle_timer(Core& core, Connection& connection, Time now);
// Asks the initiator of a connection to close it, because we have shut down.
void ask_to_leave(Core& core, Connection& connection, Time now);
// Closes an initiator's connection, at once or when its operations have ended. It may free the connection.
void retire(Core& core, Connection& connection, Time now);

// Lets a paused connection go on, if it has become quiet.
void resume_if_quiet(Core& core, Connection& connection, Time now);
void send_close(Core& core, const Connection& connection);

// Each of these may free the connection and its flow.
void release_closed(Core& core, Connection& connection, Time now);
void fail_connection(Core& core, Connection& connection, spindrift_status status, Time now);
bool heard_since(const Peer& peer, Time since);

// Fails all operations to a peer, on either profile, unless it has been heard lately. Gives whether it did.
bool give_up_if_silent(Core& core, Peer& peer, spindrift_status status, Time now);
// Fails every operation of an initiator's connection, begun or not, and tells the target if `politely`.
void abort_connection(Core& core, Connection& connection, spindrift_status status, bool politely, Time now);

}  // namespace spindrift::engine
