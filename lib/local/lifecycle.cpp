#include "local/lifecycle.hpp"

#include "local/receiver.hpp"
#include "wire/unified_extensions.hpp"

namespace spindrift::local {
namespace {

using namespace std::chrono_literals;
using wire::NackCode;
using wire::ReturnCode;
using State = Connection::State;
using Scope = ses::Initiator::Scope;

constexpr Duration kNotPolling = 1ms;  // a timer this late shows that we were away, and could not have heard the peer
constexpr std::uint32_t kAlwaysFits = 512;  // no path drops a packet of this size for its size
constexpr std::uint32_t kInboundPerPeer = 32;
constexpr std::uint32_t kUnconfirmedPerPeer = 2 * SPINDRIFT_TRAFFIC_CLASSES;
constexpr std::uint8_t kHellosAlone = 3;

void start_at(Connection& connection, Psn start, Time now) {
    connection.start = start;
    connection.out = Outgoing{start};
    connection.in = Incoming{start};
    connection.probes = 0;
    connection.last_request = connection.last_sent = connection.last_heard = connection.last_progress = now;
}

// Ids go round, so that late packets of a connection rarely find another under its id. The pool must have room.
Connection& add_connection(Pod& pod, const Address& peer, std::uint8_t traffic_class, Time now) {
    Connection& connection = *pod.connections.acquire(
        peer, traffic_class, pod.path_to(peer.ip, pod.carrier_to(peer.ip)), pod.config.base_rtt);
    const auto ids = static_cast<std::uint32_t>(pod.by_id.size());
    while (pod.by_id[pod.next_id] != nullptr) pod.next_id = (pod.next_id + 1) % ids;
    pod.by_id[pod.next_id] = &connection;
    connection.id = static_cast<std::uint16_t>(pod.first_id + pod.next_id);
    pod.next_id = (pod.next_id + 1) % ids;
    pod.by_peer.insert(pod.hash(peer), connection);
    pod.idle_timers.arm_by(connection, now + pod.config.idle_timeout);
    return connection;
}

void take_no_more(Pod& pod, Connection& connection) {
    connection.retired = true;
    if (!connection.name) return;
    Pod::Recent& recent = pod.recent_for(*connection.name, connection.traffic_class);
    if (recent.connection == &connection) recent = {};
}

void leave_inbound(Pod& pod, Connection& connection) {
    if (connection.initiates) return;
    --pod.inbound;
    --pod.inbound_from(connection.peer.ip);
    pod.unconfirmed.discard(connection);
}

void fail_operations(Pod& pod, Connection& connection, Scope scope, spindrift_status status) {
    drop_window(pod, connection);
    pod.initiator.fail(connection.small, scope, status);
    pod.initiator.fail(connection.bulk, scope, status);
    reschedule(pod, connection);
}

// Any operations that it still has end with the status.
void release(Pod& pod, Connection& connection, spindrift_status status) {
    take_no_more(pod, connection);
    fail_operations(pod, connection, Scope::all, status);
    drop_answers(pod, connection);
    pod.recovery_timers.disarm(connection);
    pod.idle_timers.disarm(connection);
    pod.by_peer.remove(pod.hash(connection.peer), connection);
    pod.by_id[connection.id - pod.first_id] = nullptr;
    leave_inbound(pod, connection);
    pod.connections.release(connection);
}

void give_up(Pod& pod, Connection& connection, spindrift_status status) {
    ++pod.counters.connections_failed;
    release(pod, connection, status);
}

void abort(Pod& pod, Connection& connection, spindrift_status status, Time now) {
    fail_operations(pod, connection, Scope::all, status);
    retire(pod, connection, now);
}

void send_hello_by(Pod& pod, const Connection& connection, const Path& path) {
    const auto job = static_cast<std::uint8_t>(pod.settings.job);
    pod.reply([&](std::byte* frame) {
        std::byte* at = write(path.requests(frame), wire::UnifiedRequest{.job_id = job, .ehl = wire::Hello::kEhl});
        at =
            write(at, wire::Hello{pod.settings.job, pod.settings.endpoint, connection.peer.endpoint, connection.nonce});
        const wire::RodlRequest header{.retx = connection.probes > 0,
                                       .ack_requested = true,
                                       .syn = true,
                                       .psn = connection.start,
                                       .spdcid = connection.id};
        return path.seal(frame, at, header, pod.config.classes[connection.traffic_class].dscp);
    });
}

// A peer on the ip profile may never see a frame without its MAC address, so one that is silent is asked over IP too.
void send_hello(Pod& pod, Connection& connection) {
    send_hello_by(pod, connection, connection.path);
    if (connection.probes >= kHellosAlone && connection.path.carrier() != Carrier::ip)
        send_hello_by(pod, connection, pod.path_to(connection.peer.ip, Carrier::ip));
}

void begin_opening(Pod& pod, Connection& connection, Time now) {
    const auto psn = static_cast<std::uint32_t>(pod.random.next());
    start_at(connection, {connection.path.is_short() ? psn & wire::Ufh16Request::kMaxPsn : psn}, now);
    connection.state = State::opening;
    connection.peer_id = 0;
    connection.peer_origin.reset();
    connection.asked_to_close = false;
    connection.peer_had_profile.reset();
    connection.nonce = pod.random.next();
    ++pod.counters.connections_opened;
    send_hello(pod, connection);
    watch(pod, connection);
}

void send_close(Pod& pod, const Connection& connection) {
    const wire::Control close{.control_type = wire::ControlType::close_command,
                              .is_rod = true,
                              .retx = connection.probes > 0,
                              .ack_requested = true,
                              .psn = connection.out.next,
                              .spdcid = connection.id,
                              .dpdcid = connection.peer_id};
    pod.reply([&](std::byte* frame) { return connection.path.seal(frame, close, pod.config.control_dscp); });
}

// Anyone can send a hello, so no proven connection gives way while an unconfirmed one is there. Otherwise each attempt
// looks at the next connection. A busy one goes too, once it has drained, so that peers take turns.
void make_room(Pod& pod, Time now) {
    if (Connection* oldest = pod.unconfirmed.front()) {
        if (now - oldest->last_request > pod.settings.peer_timeout / 8) give_up(pod, *oldest, SPINDRIFT_PEER_TIMEOUT);
        return;
    }
    pod.next_to_evict = (pod.next_to_evict + 1) % pod.connections.capacity();
    Connection* victim = pod.connections.find(pod.next_to_evict);
    if (victim != nullptr && victim->state == State::open) retire(pod, *victim, now);
}

std::uint8_t class_of(const Config& config, std::uint8_t dscp) {
    const auto* found = std::ranges::find(config.classes, dscp, &TrafficClass::dscp);
    return found == config.classes.end() ? 0 : static_cast<std::uint8_t>(found - config.classes.begin());
}

// Without a connection, it is a refusal.
void send_welcome(Pod& pod, const Path& path, const wire::RodlRequest& header, std::uint16_t id, ReturnCode code,
                  wire::Welcome welcome) {
    ++pod.counters.acks_sent;
    const wire::Ack ack{.type = wire::PdsType::ack,
                        .next_header = wire::kUnifiedResponses,
                        .retx = header.retx,
                        .cack_psn = header.psn,
                        .spdcid = id,
                        .dpdcid = header.spdcid};
    pod.reply([&](std::byte* frame) {
        std::byte* at = write(path.responses(frame), wire::UnifiedResponse{.opcode = wire::ResponseOpcode::response,
                                                                           .return_code = code,
                                                                           .ehl = wire::Welcome::kEhl});
        return path.seal(frame, write(at, welcome), ack, pod.config.control_dscp);
    });
}

bool may_reply_to_stray(Pod& pod, Time now) {
    if (pod.stray_replies.take(now)) return true;
    ++pod.counters.replies_suppressed;
    return false;
}

// Peers may take three quarters of the pool, so that they can never keep us from opening our own connections. The last
// quarter of that is not for an address that holds much of it, however many endpoints it claims.
bool find_room(Pod& pod, const Address& peer, Time now) {
    std::uint32_t its_own = 0;
    std::uint32_t unconfirmed = 0;
    Connection* oldest = nullptr;
    pod.find_with(peer, [&](Connection& each) {
        its_own += each.initiates ? 0 : 1;
        unconfirmed += each.state == State::unconfirmed ? 1 : 0;
        if (each.state == State::unconfirmed) oldest = &each;  // the chain has the latest first
        return false;
    });
    // Old hellos, recorded or merely late, must not lock their sender out.
    if (unconfirmed >= kUnconfirmedPerPeer) {
        give_up(pod, *oldest, SPINDRIFT_PEER_TIMEOUT);
        return true;
    }
    const std::uint32_t room = pod.connections.capacity() - pod.connections.capacity() / 4;
    const std::uint32_t left = room - pod.inbound;
    if (its_own >= kInboundPerPeer || (pod.inbound_from(peer.ip) > room / 4 && left <= room / 4)) return false;
    if (left > 0 && !pod.connections.full()) return true;
    make_room(pod, now);
    return false;
}

Connection* accept(Pod& pod, const Address& peer, const wire::RodlRequest& header, std::uint64_t nonce,
                   const Arrival& arrival) {
    Connection* known = pod.find_with(peer, [&](const Connection& each) {
        return !each.initiates && each.nonce == nonce && each.peer_id == header.spdcid && each.start == header.psn;
    });
    if (known != nullptr) return known;
    if (!find_room(pod, peer, arrival.now)) {
        ++pod.counters.drop_no_resource;
        refuse(pod, arrival, NackCode::no_pdc_available, header.psn, header.spdcid);
        return nullptr;
    }
    Connection& connection = add_connection(pod, peer, class_of(pod.config, arrival.dscp), arrival.now);
    start_at(connection, header.psn, arrival.now);
    connection.state = State::unconfirmed;
    connection.initiates = false;
    connection.retired = pod.shut;
    connection.peer_id = header.spdcid;
    connection.nonce = nonce;
    connection.cookie = pod.random.next();
    connection.peer_origin = arrival.origin;
    connection.in.suspect = !pod.host.may_try_key(peer.ip, arrival.now);
    ++pod.inbound;
    ++pod.inbound_from(peer.ip);
    pod.unconfirmed.push_back(connection);
    ++pod.counters.connections_opened;
    return &connection;
}

// The peer has restarted or given the connection up. What was under way may have been applied; the rest starts afresh.
void reset(Pod& pod, Connection& connection, Time now) {
    fail_operations(pod, connection, Scope::begun, SPINDRIFT_PEER_RESET);
    if (connection.operations() == 0) return give_up(pod, connection, SPINDRIFT_PEER_RESET);
    ++pod.counters.connections_failed;
    drop_answers(pod, connection);
    leave_inbound(pod, connection);
    connection.initiates = true;
    begin_opening(pod, connection, now);
    reschedule(pod, connection);
}

void time_out(Pod& pod, Connection& connection, Time now) {
    if (connection.state == State::closing) return give_up(pod, connection, SPINDRIFT_PEER_TIMEOUT);
    const Duration half = pod.settings.peer_timeout / 2;
    const bool opening = connection.state == State::opening;
    if (connection.last_refused - connection.last_progress > half ||
        (opening && connection.last_refused > connection.last_request))
        return abort(pod, connection, SPINDRIFT_PEER_BUSY, now);
    if (opening && connection.peer_had_profile && now - *connection.peer_had_profile < half)
        return give_up(pod, connection, SPINDRIFT_PROFILE_MISMATCH);
    if (connection.last_heard - std::max(connection.last_progress, connection.last_silent) > half) {
        // A peer that answers probes and never gets a large packet sits behind a path that drops them.
        const bool large = !opening && connection.out.window.front()->size > kAlwaysFits;
        return abort(pod, connection, large ? SPINDRIFT_MTU_MISMATCH : SPINDRIFT_PEER_TIMEOUT, now);
    }
    const Address peer = connection.peer;
    const spindrift_status status =
        pod.host.keys_differ(peer, !opening, connection.last_heard) ? SPINDRIFT_KEY_MISMATCH : SPINDRIFT_PEER_TIMEOUT;
    give_up(pod, connection, status);
    pod.host.on_silence(peer, status, now);
}

void on_recovery_timer(Pod& pod, Connection& connection, Time deadline, Time now) {
    Outgoing& out = connection.out;
    // Another copy of a refused packet may have got through, and without a packet nothing would arm this timer again.
    if (out.paused_until <= now || !connection.waiting()) out.paused_until = {};
    if (!connection.waiting()) {
        if (out.owes_clear()) send_clear(pod, connection);
        return reschedule(pod, connection);
    }
    if (now - deadline > kNotPolling)
        connection.last_progress = std::min(now, connection.last_progress + (now - deadline));
    if (out.in_flight == 0 && !out.due.empty()) connection.last_sent = now;  // it waits for the port, not the peer
    if (now - deadline > pod.settings.peer_timeout / 16 ||
        now - std::max(connection.last_heard, connection.last_progress) > pod.settings.peer_timeout / 4)
        connection.last_silent = now;
    if (now - connection.last_progress >= pod.settings.peer_timeout) return time_out(pod, connection, now);
    if (out.paused_until == Time{} && probe_time(pod, connection) <= now) {
        if (connection.probes < UINT8_MAX) ++connection.probes;
        connection.last_sent = now;
        switch (connection.state) {
            case State::opening: send_hello(pod, connection); break;
            case State::closing: send_close(pod, connection); break;
            default: send_probe(pod, connection, now);
        }
    }
    watch(pod, connection);
    reschedule(pod, connection);
    // Well before its PSNs can repeat. The timer of a busy connection fires every few round trips.
    if (out.next.raw - connection.start.raw >= pod.config.psns_per_connection) retire(pod, connection, now);
}

// The initiator closes an idle connection. If it does not, it is asked to, and then taken for dead.
void on_idle_timer(Pod& pod, Connection& connection, Time now) {
    const Duration timeout = pod.config.idle_timeout;
    if (connection.operations() != 0 || connection.waiting()) {
        pod.idle_timers.arm_by(connection, now + timeout);
        // Its operations wait for a higher class, and the peer must not give it up meanwhile.
        if (!connection.waiting()) send_probe(pod, connection, now);
        return;
    }
    const Time idle_at = connection.initiates ? connection.last_request + timeout : connection.last_heard + 2 * timeout;
    if (now < idle_at) {
        connection.asked_to_close = false;
        return pod.idle_timers.arm_by(connection, idle_at);
    }
    if (connection.asked_to_close && connection.last_heard <= connection.last_sent)
        return give_up(pod, connection, SPINDRIFT_PEER_TIMEOUT);
    connection.asked_to_close = !connection.initiates;
    connection.last_sent = now;
    pod.idle_timers.arm_by(connection, now + pod.settings.peer_timeout);
    retire(pod, connection, now);
}

}  // namespace

Connection* find_or_open(Pod& pod, spindrift_peer name, const Address& peer, std::uint8_t traffic_class, Time now) {
    Connection* connection = nullptr;
    if (pod.contains(peer.ip) && pod.config.classes[traffic_class].carried) {
        connection = pod.find_with(peer, [&](const Connection& each) {
            return each.traffic_class == traffic_class && !each.retired && each.state != State::unconfirmed &&
                   is_current(pod, each, now);
        });
        // Ends whose pools were full of their own openings would refuse each other until all of those timed out.
        const std::uint32_t capacity = pod.connections.capacity();
        const bool has_its_share =
            pod.connections.size() - pod.inbound >= std::max(capacity - std::max(capacity / 16, 1U), 1U);
        if (connection == nullptr && (pod.connections.full() || has_its_share)) {
            make_room(pod, now);
            return nullptr;
        }
        if (connection == nullptr) {
            connection = &add_connection(pod, peer, traffic_class, now);
            begin_opening(pod, *connection, now);
        }
        connection->name = name;
    }
    pod.recent_for(name, traffic_class) = {Pod::tag_of(name, traffic_class), connection};
    return connection;
}

void take_hello(Pod& pod, const wire::RodlRequest& header, Bytes messages, const Arrival& arrival) {
    wire::Packed<wire::PackedRequest> requests;
    if (parse_requests(messages, requests) != wire::Reject::none || requests.count != 1 || header.spdcid == 0 ||
        header.spdcid > kLastId || requests.messages[0].opcode != wire::Opcode::no_op ||
        requests.messages[0].ehl != wire::Hello::kEhl) {
        ++pod.counters.drop_unsupported;
        return;
    }
    if (!pod.host.allows(arrival.source)) {
        ++pod.counters.drop_not_allowed;
        return;
    }
    if (!pod.contains(arrival.source)) {
        ++pod.counters.drop_unsupported;
        return refuse(pod, arrival, NackCode::pdc_mode_mismatch, header.psn, header.spdcid);
    }
    if (arrival.carrier != pod.carrier_to(arrival.source))
        return refuse(pod, arrival, NackCode::invalid_syn, header.psn, header.spdcid);
    const wire::Hello hello = wire::Hello::at(requests.messages[0].extension().data());
    if (hello.job_id != pod.settings.job || hello.target_endpoint != pod.settings.endpoint) {
        ++pod.counters.requests_refused;
        if (!may_reply_to_stray(pod, arrival.now)) return;
        const ReturnCode code = hello.job_id != pod.settings.job ? ReturnCode::bad_job_id : ReturnCode::bad_pid;
        return send_welcome(pod, pod.path_to(arrival.source, arrival.carrier), header, 0, code, {0, hello.nonce});
    }
    const Address peer{arrival.source, static_cast<std::uint16_t>(hello.source_endpoint & 0xfff)};
    const Connection* connection = accept(pod, peer, header, hello.nonce, arrival);
    if (connection == nullptr || connection->state != State::unconfirmed) return;
    send_welcome(pod, connection->path, header, connection->id, ReturnCode::ok, {connection->cookie, hello.nonce});
}

void take_welcome(Pod& pod, Connection& connection, const wire::Ack& ack, Bytes responses, const Arrival& arrival) {
    wire::Packed<wire::PackedResponse> parsed;
    const wire::PackedResponse& response = parsed.messages[0];
    if (ack.next_header != wire::kUnifiedResponses || ack.cack_psn != connection.start || ack.spdcid > kLastId ||
        parse_responses(responses, parsed) != wire::Reject::none ||
        response.extension().size() != wire::extension_size(wire::Welcome::kEhl) ||
        wire::Welcome::at(response.extension().data()).nonce != connection.nonce) {
        ++pod.counters.drop_stale_feedback;
        return;
    }
    // It has taken our question over IP for the real thing, so its port carries no UFH.
    if (arrival.carrier != connection.path.carrier()) return give_up(pod, connection, SPINDRIFT_PROFILE_MISMATCH);
    if (response.return_code() != ReturnCode::ok || ack.spdcid == 0) {
        const spindrift_status status = ses::status_of(response.return_code(), {});
        return give_up(pod, connection, status == SPINDRIFT_OK ? SPINDRIFT_REMOTE_ERROR : status);
    }
    if (connection.probes == 0)
        connection.round_trip.sample(arrival.now - connection.last_sent, arrival.now - arrival.earliest);
    connection.state = State::open;
    connection.peer_id = ack.spdcid;
    connection.cookie = wire::Welcome::at(response.extension().data()).cookie;
    connection.peer_origin = arrival.origin;
    connection.probes = 0;
    connection.last_heard = connection.last_progress = arrival.now;
    watch(pod, connection);
    reschedule(pod, connection);
    // Only a request confirms it, and until then the peer may give it up.
    if (connection.operations() == 0) retire(pod, connection, arrival.now);
}

bool confirm(Pod& pod, Connection& connection, const wire::PackedRequest& first, Time now) {
    if (first.opcode != wire::Opcode::no_op || first.ehl != wire::Selection::kEhl ||
        wire::Selection::at(first.extension().data()).cookie != connection.cookie) {
        return false;
    }
    connection.state = State::open;
    pod.unconfirmed.remove(connection);
    // The peer has left its earlier connection, or that one is of an earlier life. Our operations must not go there.
    pod.find_with(connection.peer, [&](Connection& each) {
        if (&each != &connection && !each.initiates && each.state == State::open &&
            each.traffic_class == connection.traffic_class) {
            retire(pod, each, now);
        }
        return false;
    });
    return true;
}

void refuse(Pod& pod, const Arrival& arrival, NackCode code, Psn psn, std::uint16_t sender_id) {
    if (!may_reply_to_stray(pod, arrival.now)) return;
    ++pod.counters.nacks_sent;
    const Path path = pod.path_to(arrival.source, arrival.carrier);
    pod.reply([&](std::byte* frame) {
        return path.seal(frame, wire::Nack{.code = code, .psn = psn, .dpdcid = sender_id}, pod.config.control_dscp);
    });
}

// Nothing but its PSN vouches for a NACK from a peer that has no connection.
void take_refusal(Pod& pod, Connection& connection, wire::NackView nack, Time now) {
    if (connection.state == State::opening && nack.psn() == connection.start) {
        if (nack.code() == NackCode::pdc_mode_mismatch) return give_up(pod, connection, SPINDRIFT_PROFILE_MISMATCH);
        if (nack.vendor_code() == wire::kCrcDiffers) {
            if (connection.path.carrier() == Carrier::ip) give_up(pod, connection, SPINDRIFT_CRC_MISMATCH);
            return;
        }
        // Its answer to a hello over IP: the fault, if the other hellos stay unanswered, lies with their header.
        connection.peer_had_profile = nack.code() == NackCode::invalid_syn ? std::optional{now} : std::nullopt;
        if (nack.code() != NackCode::no_pdc_available) return;
        connection.last_heard = connection.last_refused = now;
        // It needs peer-timeout to find out that some of its connections are dead.
        if (now - connection.last_request < pod.settings.peer_timeout) connection.last_progress = now;
    } else if (connection.state != State::opening && nack.code() == NackCode::invalid_dpdcid &&
               connection.out.next.raw - nack.psn().raw <= kWindow + 1) {
        connection.state == State::closing ? release_closed(pod, connection) : reset(pod, connection, now);
    } else if (nack.psn() != connection.start) {
        ++pod.counters.drop_stale_feedback;
    }
}

// While we have operations of our own on it, the initiator gets a plain ACK, and asks again.
void take_close(Pod& pod, Connection& connection, Psn psn, const Arrival& arrival) {
    if (connection.initiates || psn.raw - connection.in.expected.raw > kWindow) {
        ++pod.counters.drop_out_of_window;
        return;
    }
    if (connection.operations() != 0) return retire(pod, connection, arrival.now);
    ++pod.counters.acks_sent;
    const wire::Ack ack{
        .type = wire::PdsType::ack, .cack_psn = psn, .spdcid = connection.id, .dpdcid = connection.peer_id};
    const Path& path = connection.path;
    pod.reply([&](std::byte* frame) { return path.seal(frame, path.responses(frame), ack, pod.config.control_dscp); });
    release_closed(pod, connection);
}

void retire(Pod& pod, Connection& connection, Time now) {
    take_no_more(pod, connection);
    connection.initiates ? close_if_done(pod, connection, now) : owe_ack(pod, connection);
}

void close_if_done(Pod& pod, Connection& connection, Time now) {
    if (!connection.retired || !connection.initiates || connection.operations() != 0) return;
    if (connection.state == State::opening) return release_closed(pod, connection);
    if (connection.state == State::closing) return;
    connection.state = State::closing;
    connection.probes = 0;
    connection.last_sent = connection.last_progress = now;
    send_close(pod, connection);
    watch(pod, connection);
}

void release_closed(Pod& pod, Connection& connection) {
    ++pod.counters.connections_closed;
    release(pod, connection, SPINDRIFT_PEER_RESET);
}

void expire(Pod& pod, Time now) {
    pod.idle_timers.expire(now, [&](Connection& connection, Time) { on_idle_timer(pod, connection, now); });
    pod.recovery_timers.expire(now,
                               [&](Connection& connection, Time due) { on_recovery_timer(pod, connection, due, now); });
}

void abort_operations(Pod& pod, spindrift_status status, Time now) {
    pod.connections.for_each([&](Connection& connection) { abort(pod, connection, status, now); });
}

bool heard_since(const Pod& pod, const Address& peer, Time since) {
    const auto heard = [since](const Connection& each) {
        return each.state != State::opening && each.last_heard > since;
    };
    return pod.find_with(peer, heard) != nullptr;
}

void give_up_on(Pod& pod, const Address& peer, spindrift_status status) {
    const auto busy = [](const Connection& each) { return each.operations() != 0; };
    while (Connection* connection = pod.find_with(peer, busy)) give_up(pod, *connection, status);
}

void give_up_all(Pod& pod, spindrift_status status) {
    pod.connections.for_each([&](Connection& connection) { give_up(pod, connection, status); });
}

bool is_closing(const Pod& pod) {
    bool unanswered = false;
    pod.connections.for_each([&](const Connection& connection) { unanswered |= connection.state == State::closing; });
    return unanswered;
}

}  // namespace spindrift::local
