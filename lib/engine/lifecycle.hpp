#pragma once

#include "engine/core.hpp"

// Opening, closing and failing connections, and the flows that hold them.
namespace spindrift::engine {

// The vendor code with which a target gives up on read data that the path drops for its size. An extension.
inline constexpr std::uint8_t kLargePacketsLost = 1;

// Null if the pool is empty; an idle connection then starts to close, to make room.
Connection* open_connection(Core& core, Peer& peer, std::uint8_t traffic_class, Flow::Kind kind, Time now);

// The connection for a new operation.
inline Connection* lane_for(Core& core, Peer& peer, std::uint8_t traffic_class, Flow::Kind kind, Time now) {
    const Flow* flow = peer.flows[traffic_class];
    Connection* connection = flow != nullptr ? flow->lanes[kind] : nullptr;
    if (connection != nullptr &&
        (connection->operations != 0 || now - connection->last_sent < core.config.idle_timeout)) [[likely]] {
        return connection;
    }
    return open_connection(core, peer, traffic_class, kind, now);
}

// A peer's connection is named by its address, its id and its first PSN, so a new life of the peer never meets its old
// one.
Connection* find_opened(const Core& core, const IpAddress& source, wire::SequencedView header);
// Null, with a NACK or a counter, if it is refused.
Connection* accept_connection(Core& core, const wire::Envelope& envelope, const wire::Packet& packet, Time now);

void on_idle_timer(Core& core, Connection& connection, Time now);
// Asks the initiator of a connection to close it, because we have shut down.
void ask_to_leave(Core& core, Connection& connection, Time now);
void close_if_at_rest(Core& core, Connection& connection, Time now);
// Ends an initiator's connection that is between messages and waits for nothing, and opens it again for what is queued.
void renew_if_quiet(Core& core, Connection& connection, Time now);
void send_close(Core& core, const Connection& connection);

// Each of these may free the connection and its flow.
void release_closed(Core& core, Connection& connection, Time now);
void fail_connection(Core& core, Connection& connection, spindrift_status status, Time now);
// Fails all operations to a peer, on either profile, unless it has been heard lately. Gives whether it did.
bool give_up_if_silent(Core& core, Peer& peer, spindrift_status status, Time now);
// Fails every operation of an initiator's connection, begun or not, and tells the target if `politely`.
void abort_connection(Core& core, Connection& connection, spindrift_status status, bool politely, Time now);

}  // namespace spindrift::engine
