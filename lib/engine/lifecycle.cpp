#include "engine/lifecycle.hpp"

#include "engine/backlog.hpp"
#include "engine/outbound.hpp"
#include "engine/pod.hpp"
#include "engine/recovery.hpp"
#include "engine/replay.hpp"
#include "engine/replies.hpp"
#include "engine/security.hpp"

namespace spindrift::engine {
namespace {

using Role = Connection::Role;
using State = Connection::State;
using Scope = ses::Initiator::Scope;

constexpr std::uint32_t kInboundPerFlow = 64;
constexpr Duration kFirstReminder = std::chrono::milliseconds{1};

std::uint64_t opening_hash(const Core& core, const IpAddress& source, std::uint16_t peer_id, Psn start) {
    return source.hash(core.salt ^ (std::uint64_t{peer_id} << 32 | start.raw));
}

Psn random_psn(Core& core) { return {static_cast<std::uint32_t>(core.random.next())}; }

// The caller has seen that a connection is free, and there are as many flows as connections.
Connection& add_connection(Core& core, Peer& peer, std::uint8_t traffic_class, Role role, Psn start, Time now) {
    Flow*& flow = peer.flows[traffic_class];
    if (flow == nullptr) {
        const IpAddress& ip = peer.address.ip;
        flow = core.flows.acquire(peer, traffic_class, wire::Framer{core.route_to(ip), core.config.format},
                                  core.congestion, core.controllers.find(ip), core.path_policies.find(ip), now);
        flow->first_port = static_cast<std::uint16_t>(kDynamicPorts | (core.random.next() & 0x3f00));
        flow->by_path = core.path_tables.acquire();
        flow->dscp = core.config.classes[traffic_class].dscp;
        flow->context_id = static_cast<std::uint8_t>(core.random.next());
    }
    Connection& connection = *core.connections.acquire(*flow, role, start, core.sent_pages, core.response_pages);
    connection.id = core.ids.id_of(core.connections.index_of(connection));
    connection.target_endpoint = peer.address.endpoint;
    connection.obeyed_psn = connection.gap = start - 1;

    connection.opened = connection.last_sent = connection.last_heard = connection.last_progress = now;
    flow->connections.push_back(connection);
    core.idle_timers.arm_by(connection, now + core.config.idle_timeout);
    ++core.counters.connections_opened;
    return connection;
}

// Forgets the packets that are outstanding. Their operations are the caller's to fail.
void drop_window(Core& core, Connection& connection, Psn next) {
    connection.out.for_each_open([&](const pds::Sent& sent, bool in_flight) {
        if (in_flight) connection.flow.congestion.withdraw(sent.size);
        if (!connection.initiates()) core.target.settle(connection.inbox, sent.cargo);
    });
    connection.out.restart(next);
    connection.loss_check = kNever;
    connection.paused_until = {};
    connection.probes = connection.pauses = 0;
    connection.flow.ready.discard(connection);
}

void leave_lanes(Connection& connection) {
    std::ranges::replace(connection.flow.lanes, &connection, static_cast<Connection*>(nullptr));
}

void release_flow(Core& core, Flow& flow) {
    Peer& peer = flow.peer;
    core.scheduler.remove(flow);
    core.flow_timers.disarm(flow);
    core.credit.remove(flow);
    if (flow.by_path != nullptr) core.path_tables.release(*flow.by_path);
    peer.flows[flow.traffic_class] = nullptr;
    core.flows.release(flow);
    core.peers.forget_if_unused(peer);
}

void release(Core& core, Connection& connection, Time now) {
    Flow& flow = connection.flow;
    drop_window(core, connection, connection.start);
    if (!connection.initiates()) {
        const std::uint64_t hash = opening_hash(core, flow.peer.address.ip, connection.peer_id, connection.start);
        core.by_opening.remove(hash, connection);
        core.ended.add(hash);
        core.target.abandon(connection.inbox);
        core.messages.abandon(connection.inbox, SPINDRIFT_PEER_RESET);
        if (connection.inbox.peer_reported) flow.peer.know(Peer::Known::shown);
        --flow.inbound;
        core.admission.closed(flow.peer.address.ip);
    }
    leave_lanes(connection);
    if (flow.credit_route == &connection) flow.credit_route = nullptr;
    flow.connections.remove(connection);
    core.owing.discard(connection);
    core.recovery_timers.disarm(connection);
    core.idle_timers.disarm(connection);
    core.cnp_timers.disarm(connection);
    core.connections.release(connection);
    if (ses::Backlog* next = core.starved.pop_front()) core.initiator.wake(*next);
    if (flow.connections.empty()) return release_flow(core, flow);
    reschedule(core, flow, now);
}

// Starts the connection again under a new first PSN, for operations that have sent nothing yet.
void reopen(Core& core, Connection& connection, Time now) {
    connection.start = random_psn(core);
    drop_window(core, connection, connection.start);
    connection.in.restart(connection.start);
    connection.unreported = {};
    connection.state = State::opening;
    connection.peer_id = 0;
    connection.peer_origin.reset();
    connection.paused = 0;
    connection.failed_message.reset();
    if (core.security) connection.out.send_one_first();
    connection.received_bytes = 0;
    connection.obeyed_psn = connection.gap = connection.start - 1;
    connection.opened = connection.last_sent = connection.last_progress = now;
    core.owing.discard(connection);
    core.cnp_timers.disarm(connection);
    ++core.counters.connections_opened;
    reschedule(core, connection, now);
}

// Ends an initiator's connection that is between messages and waits for nothing, and opens it again for what is queued.
void renew_if_quiet(Core& core, Connection& connection, Time now) {
    if (connection.state == State::open && !connection.waiting() && !connection.mid_message()) {
        send_close(core, connection);
        ++core.counters.connections_closed;
        reopen(core, connection, now);
    }
}

// For an initiator with no operations. The close command takes the next PSN, and clears all before it.
void begin_close(Core& core, Connection& connection, Time now) {
    if (connection.state == State::opening) return release_closed(core, connection, now);
    drop_window(core, connection, connection.out.next());
    leave_lanes(connection);
    connection.state = State::closing;
    connection.last_sent = connection.last_progress = now;
    core.idle_timers.disarm(connection);
    send_close(core, connection);
    watch(core, connection);
    reschedule(core, connection.flow, now);
}

// Gives false, and does not ask again, if the peer has been silent for peer-timeout since it was asked.
bool ask_to_close(Core& core, Connection& connection, Time now) {
    if (connection.asked_to_close < connection.last_heard) connection.asked_to_close = now;
    if (now - connection.asked_to_close >= core.config.peer_timeout) return false;
    queue_status(core, connection, wire::AckRequest::close);
    return true;
}

// Each attempt looks at the next connection.
void make_room(Core& core, Time now) {
    core.next_to_evict = (core.next_to_evict + 1) % core.connections.capacity();
    Connection* victim = core.connections.find(core.next_to_evict);
    if (victim == nullptr) return;
    if (victim->initiates()) return retire(core, *victim, now);
    if (!ask_to_close(core, *victim, now)) fail_connection(core, *victim, SPINDRIFT_PEER_TIMEOUT, now);
}

std::uint8_t class_of(const Config& config, std::uint8_t dscp) {
    const auto* found = std::ranges::find(config.classes, dscp, &TrafficClass::dscp);
    return found == config.classes.end() ? 0 : static_cast<std::uint8_t>(found - config.classes.begin());
}

// One peer's death must not cost each of its connections, and each fence, another timeout.
void abort_peer(Core& core, const Peer& peer, spindrift_status status, Time now) {
    for (std::size_t traffic_class = 0; traffic_class < peer.flows.size(); ++traffic_class) {
        for (const Flow::Kind kind : {Flow::kSmall, Flow::kBulk, Flow::kOrdered}) {
            const Flow* flow = peer.flows[traffic_class];
            if (flow != nullptr && flow->lanes[kind] != nullptr)
                abort_connection(core, *flow->lanes[kind], status, false, now);
        }
    }
}

// The initiator closes an idle connection. If it does not, it is asked to, and then taken for dead.
void on_target_idle(Core& core, Connection& connection, Time now) {
    const Time ask_at = connection.last_heard + 2 * core.config.idle_timeout;
    if (core.shut && now - core.shut_at < core.config.idle_timeout) {
        ask_to_leave(core, connection, now);
    } else if (now < ask_at) {
        core.idle_timers.arm_by(connection, ask_at);
    } else if (ask_to_close(core, connection, now)) {
        core.target.free_receives(connection.inbox);
        core.idle_timers.arm_by(connection, connection.asked_to_close + core.config.peer_timeout);
    } else {
        fail_connection(core, connection, SPINDRIFT_PEER_TIMEOUT, now);
    }
}

}  // namespace

Peer* find_or_add_peer(Core& core, const PeerAddress& address, std::uint32_t effort) {
    return core.peers.find_or_add(address, effort, [&](Peer& peer) {
        const ses::Ordering& ordering = peer.ordering;
        const auto any = [](const local::Connection&) { return true; };
        return peer.flows == decltype(peer.flows){} && ordering.under_way + ordering.inactive == 0 &&
               !core.messages.has_message_from(peer.id) &&
               (core.pod == nullptr || core.pod->find_with({peer.address.ip, peer.address.endpoint}, any) == nullptr) &&
               (ordering.backlog == nullptr || core.initiator.release_if_empty(*ordering.backlog));
    });
}

Connection* open_connection(Core& core, Peer& peer, std::uint8_t traffic_class, Flow::Kind kind, Time now) {
    peer.know(Peer::Known::used);
    if (const Flow* flow = peer.flows[traffic_class]; flow != nullptr && flow->lanes[kind] != nullptr) {
        if (flow->lanes[kind]->operations != 0) return nullptr;
        // It is retiring, or we were not polled while it went idle, so that the target may have given it up.
        begin_close(core, *flow->lanes[kind], now);
    }
    const std::uint32_t taken = core.connections.size();
    const std::uint32_t most = core.connections.capacity() - connection_reserve(core);
    if (taken != 0 && taken + connection_reserve(core) >= most && !has_answered(core, peer, now)) return nullptr;
    if (core.connections.full() || taken - core.admission.connections() >= most) {
        make_room(core, now);
        return nullptr;
    }
    Connection& connection = add_connection(core, peer, traffic_class, Role::initiator, random_psn(core), now);
    connection.flow.lanes[kind] = &connection;
    connection.ordered = kind == Flow::kOrdered;
    if (core.security) connection.out.send_one_first();
    return &connection;
}

bool heard_since(const Peer& peer, Time since) {
    return std::ranges::any_of(peer.flows, [&](const Flow* flow) {
        const Connection* each = flow != nullptr ? flow->connections.front() : nullptr;
        while (each != nullptr && (each->state == State::opening || each->last_heard <= since))
            each = each->sibling.next;
        return each != nullptr;
    });
}

Connection* find_opened(const Core& core, const IpAddress& source, wire::SequencedView header) {
    return core.by_opening.find(opening_hash(core, source, header.spdcid(), header.start_psn()),
                                [&](const Connection& each) {
                                    return each.start == header.start_psn() && each.peer_id == header.spdcid() &&
                                           each.flow.peer.address.ip == source;
                                });
}

Connection* accept_connection(Core& core, const wire::Envelope& envelope, const wire::Packet& packet, Time now) {
    const wire::SequencedView header = packet.sequenced();
    const IpAddress source = envelope.source();
    if (!core.admission.allows(source)) {
        ++core.counters.drop_not_allowed;
        return nullptr;
    }
    const std::uint64_t hash = opening_hash(core, source, header.spdcid(), header.start_psn());
    if (header.spdcid() == 0 || core.ended.surely_has(hash)) {
        ++core.counters.drop_no_connection;
        queue_stray_nack(core, envelope, header, wire::NackCode::invalid_syn, now);
        return nullptr;
    }
    const bool must_start_fresh = core.security || core.ended.may_have(hash);
    if (must_start_fresh && !starts_fresh(core, envelope, header, now)) return nullptr;

    const PeerAddress address{source, ses::sending_endpoint(packet)};
    const Peer* known = core.peers.find(address);
    const bool room = !core.connections.full() &&
                      core.admission.has_room_for(source, known != nullptr && known->known != Peer::Known::no);
    const std::uint8_t traffic_class = class_of(core.config, envelope.dscp());
    Peer* peer = room ? find_or_add_peer(core, address) : nullptr;
    if (peer == nullptr ||
        (peer->flows[traffic_class] != nullptr && peer->flows[traffic_class]->inbound == kInboundPerFlow)) {
        ++core.counters.drop_no_resource;
        queue_stray_nack(core, envelope, header, wire::NackCode::no_pdc_available, now);
        if (!room) make_room(core, now);
        return nullptr;
    }
    Connection& connection = add_connection(core, *peer, traffic_class, Role::target, header.start_psn(), now);
    connection.state = State::open;
    connection.peer_id = header.spdcid();
    connection.inbox.peer = peer->id;
    peer->first_heard = std::min(peer->first_heard, now);
    connection.inbox.traffic_class = traffic_class;
    connection.inbox.ordered = connection.ordered = is_ordered(packet.type);
    core.by_opening.insert(hash, connection);
    ++connection.flow.inbound;
    core.admission.opened(source);
    connection.suspect = !core.admission.may_try_key(source, now);
    if (must_start_fresh) confirm_start(core, connection);
    if (core.shut) core.idle_timers.arm_by(connection, now + kFirstReminder);
    return &connection;
}

void on_idle_timer(Core& core, Connection& connection, Time now) {
    if (!connection.initiates()) return on_target_idle(core, connection, now);
    const Time idle_at = connection.last_sent + core.config.idle_timeout;
    core.idle_timers.arm_by(connection, now < idle_at ? idle_at : now + core.config.idle_timeout);
    if (now < idle_at) return;
    if (connection.operations == 0) return begin_close(core, connection, now);
    // Its operations wait for a rate limit or a higher class, for so long that the target may give the connection up.
    renew_if_quiet(core, connection, now);
}

// Again and again, ever more seldom: a peer that misses it would use the connection on our next life, and be refused.
void ask_to_leave(Core& core, Connection& connection, Time now) {
    queue_status(core, connection, wire::AckRequest::close);
    core.idle_timers.arm_by(connection, now + std::max(now - core.shut_at, kFirstReminder));
}

void resume_if_quiet(Core& core, Connection& connection, Time now) {
    if ((connection.paused & ses::Lane::kRenewing) != 0) return renew_if_quiet(core, connection, now);
    if (!connection.out.empty() || connection.mid_message()) return;
    connection.paused = 0;
    connection.failed_message.reset();
}

void retire(Core& core, Connection& connection, Time now) {
    if (!connection.initiates() || connection.state != State::open) return;
    connection.retiring = true;
    if (connection.operations == 0) begin_close(core, connection, now);
}

void send_close(Core& core, const Connection& connection) {
    queue_control(core, connection,
                  {.control_type = wire::ControlType::close_command,
                   .retx = connection.probes > 0,
                   .ack_requested = true,
                   .psn = connection.out.next()});
}

void release_closed(Core& core, Connection& connection, Time now) {
    ++core.counters.connections_closed;
    release(core, connection, now);
}

bool give_up_if_silent(Core& core, Peer& peer, spindrift_status status, Time now) {
    const Time since = now - core.config.peer_timeout / 2;
    const local::Address address{peer.address.ip, peer.address.endpoint};
    if (heard_since(peer, since) || (core.pod != nullptr && heard_since(*core.pod, address, since))) return false;
    peer.has_our_key = false;
    if (core.pod != nullptr) give_up_on(*core.pod, address, status);
    abort_peer(core, peer, status, now);
    return true;
}

void fail_connection(Core& core, Connection& connection, spindrift_status status, Time now) {
    if (!connection.initiates() && status == SPINDRIFT_MTU_MISMATCH) {
        queue_nack(core, connection.flow.framer,
                   {.code = wire::NackCode::closing_in_error,
                    .vendor_code = wire::kLargePacketsLost,
                    .psn = connection.in.cack(),
                    .spdcid = connection.id,
                    .dpdcid = connection.peer_id},
                   connection.flow.first_port);
    }
    Peer& peer = connection.flow.peer;
    const bool silent = status == SPINDRIFT_PEER_TIMEOUT || status == SPINDRIFT_KEY_MISMATCH;
    if (!connection.initiates() || connection.awaits_close()) {
        ++core.counters.connections_failed;
        release(core, connection, now);
    } else if (silent && give_up_if_silent(core, peer, status, now)) {
        return;
    } else if (status != SPINDRIFT_PEER_RESET || connection.state == State::opening) {
        abort_connection(core, connection, status, true, now);
    } else {
        ++core.counters.connections_failed;
        core.initiator.fail(connection, Scope::begun, status);
        reopen(core, connection, now);
        reschedule_woken(core, now);
    }
}

void abort_connection(Core& core, Connection& connection, spindrift_status status, bool politely, Time now) {
    core.initiator.fail(connection, Scope::all, status);
    if (politely) {
        begin_close(core, connection, now);
    } else {
        ++core.counters.connections_failed;
        release(core, connection, now);
    }
    reschedule_woken(core, now);
}

}  // namespace spindrift::engine
