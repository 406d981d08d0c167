#include "local/lifecycle.hpp"

#include "local/receiver.hpp"
#include "wire/unified_extensions.hpp"

namespace spindrift::local {
namespace {

using namespace std::chrono_literals;
using wire::NackCode;
using wire::ReturnCode;
using State = Pdc::State;
using Scope = ses::Initiator::Scope;

constexpr Duration kNotPolling = 1ms;  // a timer this late shows that we were away, and could not have heard the peer
constexpr std::uint32_t kAlwaysFits = 512;  // no path drops a packet of this size for its size
constexpr std::uint32_t kInboundPerPeer = 32;
constexpr std::uint32_t kUnconfirmedPerPeer = 2 * SPINDRIFT_TRAFFIC_CLASSES;
constexpr std::uint8_t kHellosAlone = 3;
constexpr std::uint8_t kAnswersToBlameUfh = 6;

void start_at(Pdc& pdc, Psn start, Time now) {
    pdc.start = start;
    pdc.out = Outgoing{start};
    pdc.in = Incoming{start};
    pdc.probes = 0;
    pdc.last_request = pdc.last_sent = pdc.last_heard = pdc.last_progress = now;
}

// Ids go round, so that late packets of a PDC rarely find another under its id. The pool must have room.
Pdc& add_pdc(Pod& pod, const Address& peer, std::uint8_t traffic_class, Time now) {
    Pdc& pdc =
        *pod.pdcs.acquire(peer, traffic_class, pod.path_to(peer.ip, pod.carrier_to(peer.ip)), pod.config.base_rtt);
    const auto ids = static_cast<std::uint32_t>(pod.by_id.size());
    while (pod.by_id[pod.next_id] != nullptr) pod.next_id = (pod.next_id + 1) % ids;
    pod.by_id[pod.next_id] = &pdc;
    pdc.id = static_cast<std::uint16_t>(pod.first_id + pod.next_id);
    pod.next_id = (pod.next_id + 1) % ids;
    pod.by_peer.insert(pod.hash(peer), pdc);
    pod.idle_timers.arm_by(pdc, now + pod.config.idle_timeout);
    return pdc;
}

void take_no_more(Pod& pod, Pdc& pdc) {
    pdc.retired = true;
    if (!pdc.name) return;
    Pod::Recent& recent = pod.recent_for(*pdc.name, pdc.traffic_class);
    if (recent.pdc == &pdc) recent = {};
}

void leave_inbound(Pod& pod, Pdc& pdc) {
    if (pdc.initiates) return;
    --pod.inbound;
    --pod.inbound_from(pdc.peer.ip);
    pod.unconfirmed.discard(pdc);
}

void fail_operations(Pod& pod, Pdc& pdc, Scope scope, spindrift_status status) {
    drop_window(pod, pdc);
    pod.initiator.fail(pdc.small, scope, status);
    pod.initiator.fail(pdc.bulk, scope, status);
    reschedule(pod, pdc);
}

// Any operations that it still has end with the status.
void release(Pod& pod, Pdc& pdc, spindrift_status status) {
    take_no_more(pod, pdc);
    fail_operations(pod, pdc, Scope::all, status);
    drop_answers(pod, pdc);
    pod.recovery_timers.disarm(pdc);
    pod.idle_timers.disarm(pdc);
    pod.by_peer.remove(pod.hash(pdc.peer), pdc);
    pod.by_id[pdc.id - pod.first_id] = nullptr;
    leave_inbound(pod, pdc);
    pod.pdcs.release(pdc);
}

void give_up(Pod& pod, Pdc& pdc, spindrift_status status) {
    ++pod.counters.connections_failed;
    release(pod, pdc, status);
}

void abort(Pod& pod, Pdc& pdc, spindrift_status status, Time now) {
    fail_operations(pod, pdc, Scope::all, status);
    retire(pod, pdc, now);
}

void send_hello_by(Pod& pod, const Pdc& pdc, const Path& path) {
    const auto job = static_cast<std::uint8_t>(pod.settings.job);
    pod.reply([&](std::byte* frame) {
        std::byte* at = write(path.requests(frame), wire::UnifiedRequest{.job_id = job, .ehl = wire::Hello::kEhl});
        at = write(at, wire::Hello{pod.settings.job, pod.settings.endpoint, pdc.peer.endpoint, pdc.nonce});
        const wire::RodlRequest header{
            .retx = pdc.probes > 0, .ack_requested = true, .syn = true, .psn = pdc.start, .spdcid = pdc.id};
        return path.finish(frame, at, header, pod.config.classes[pdc.traffic_class].dscp);
    });
}

// A peer on the ip profile may never see a frame without its MAC address, so one that is silent is asked over IP too.
void send_hello(Pod& pod, Pdc& pdc) {
    send_hello_by(pod, pdc, pdc.path);
    if (pdc.probes >= kHellosAlone && pdc.path.carrier() != Carrier::ip)
        send_hello_by(pod, pdc, pod.path_to(pdc.peer.ip, Carrier::ip));
}

void begin_opening(Pod& pod, Pdc& pdc, Time now) {
    const auto psn = static_cast<std::uint32_t>(pod.random.next());
    start_at(pdc, {pdc.path.is_short() ? psn & wire::Ufh16Request::kMaxPsn : psn}, now);
    pdc.state = State::opening;
    pdc.peer_id = 0;
    pdc.peer_origin.reset();
    pdc.asked_to_close = false;
    pdc.answers_over_ip = 0;
    pdc.nonce = pod.random.next();
    ++pod.counters.connections_opened;
    send_hello(pod, pdc);
    watch(pod, pdc);
}

void send_close(Pod& pod, const Pdc& pdc) {
    const wire::Control close{.control_type = wire::ControlType::close_command,
                              .is_rod = true,
                              .retx = pdc.probes > 0,
                              .ack_requested = true,
                              .psn = pdc.out.next,
                              .spdcid = pdc.id,
                              .dpdcid = pdc.peer_id};
    pod.reply([&](std::byte* frame) { return pdc.path.finish(frame, close, pod.config.control_dscp); });
}

// Anyone can send a hello, so no proven PDC gives way while an unconfirmed one is there. Otherwise each attempt
// looks at the next PDC. A busy one goes too, once it has drained, so that peers take turns.
void make_room(Pod& pod, Time now) {
    if (Pdc* oldest = pod.unconfirmed.front()) {
        if (now - oldest->last_request > pod.settings.peer_timeout / 8) give_up(pod, *oldest, SPINDRIFT_PEER_TIMEOUT);
        return;
    }
    pod.next_to_evict = (pod.next_to_evict + 1) % pod.pdcs.capacity();
    Pdc* victim = pod.pdcs.find(pod.next_to_evict);
    if (victim != nullptr && victim->state == State::open) retire(pod, *victim, now);
}

std::uint8_t class_of(const Config& config, std::uint8_t dscp) {
    const auto* found = std::ranges::find(config.classes, dscp, &TrafficClass::dscp);
    return found == config.classes.end() ? 0 : static_cast<std::uint8_t>(found - config.classes.begin());
}

// Without a PDC, it is a refusal.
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
        return path.finish(frame, write(at, welcome), ack, pod.config.control_dscp);
    });
}

bool may_reply_to_stray(Pod& pod, Time now) {
    if (pod.stray_replies.take(now)) return true;
    ++pod.counters.replies_suppressed;
    return false;
}

// Peers may take three quarters of the pool, so that they can never keep us from opening our own PDCs. The last
// quarter of that is not for an address that holds much of it, however many endpoints it claims.
bool find_room(Pod& pod, const Address& peer, Time now) {
    std::uint32_t its_own = 0;
    std::uint32_t unconfirmed = 0;
    Pdc* oldest = nullptr;
    pod.find_with(peer, [&](Pdc& each) {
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
    const std::uint32_t room = pod.pdcs.capacity() - pod.pdcs.capacity() / 4;
    const std::uint32_t left = room - pod.inbound;
    if (its_own >= kInboundPerPeer || (pod.inbound_from(peer.ip) > room / 4 && left <= room / 4)) return false;
    if (left > 0 && !pod.pdcs.full()) return true;
    make_room(pod, now);
    return false;
}

Pdc* accept(Pod& pod, const Address& peer, const wire::RodlRequest& header, std::uint64_t nonce,
            const Arrival& arrival) {
    Pdc* known = pod.find_with(peer, [&](const Pdc& each) {
        return !each.initiates && each.nonce == nonce && each.peer_id == header.spdcid && each.start == header.psn;
    });
    if (known != nullptr) return known;
    if (!find_room(pod, peer, arrival.now)) {
        ++pod.counters.drop_no_resource;
        refuse(pod, arrival, NackCode::no_pdc_available, header.psn, header.spdcid);
        return nullptr;
    }
    Pdc& pdc = add_pdc(pod, peer, class_of(pod.config, arrival.dscp), arrival.now);
    start_at(pdc, header.psn, arrival.now);
    pdc.state = State::unconfirmed;
    pdc.initiates = false;
    pdc.retired = pod.shut;
    pdc.peer_id = header.spdcid;
    pdc.nonce = nonce;
    pdc.cookie = pod.random.next();
    pdc.peer_origin = arrival.origin;
    pdc.in.throttled = !pod.host.may_try_key(peer.ip, arrival.now);
    ++pod.inbound;
    ++pod.inbound_from(peer.ip);
    pod.unconfirmed.push_back(pdc);
    ++pod.counters.connections_opened;
    return &pdc;
}

// The peer has restarted or given the PDC up. What was under way may have been applied; the rest starts afresh.
void reset(Pod& pod, Pdc& pdc, Time now) {
    fail_operations(pod, pdc, Scope::begun, SPINDRIFT_PEER_RESET);
    if (pdc.operations() == 0) return give_up(pod, pdc, SPINDRIFT_PEER_RESET);
    ++pod.counters.connections_failed;
    drop_answers(pod, pdc);
    leave_inbound(pod, pdc);
    pdc.initiates = true;
    begin_opening(pod, pdc, now);
    reschedule(pod, pdc);
}

void time_out(Pod& pod, Pdc& pdc, Time now) {
    if (pdc.state == State::closing) return give_up(pod, pdc, SPINDRIFT_PEER_TIMEOUT);
    const Duration half = pod.settings.peer_timeout / 2;
    const bool opening = pdc.state == State::opening;
    if (pdc.last_refused - pdc.last_progress > half || (opening && pdc.last_refused > pdc.last_request))
        return abort(pod, pdc, SPINDRIFT_PEER_BUSY, now);
    if (opening && pdc.answers_over_ip >= kAnswersToBlameUfh && now - pdc.answered_over_ip < half)
        return give_up(pod, pdc, SPINDRIFT_PROFILE_MISMATCH);
    if (pdc.last_heard - std::max(pdc.last_progress, pdc.last_silent) > half) {
        // A peer that answers probes and never gets a large packet sits behind a path that drops them.
        const bool large = !opening && pdc.out.window.front()->size > kAlwaysFits;
        return abort(pod, pdc, large ? SPINDRIFT_MTU_MISMATCH : SPINDRIFT_PEER_TIMEOUT, now);
    }
    const Address peer = pdc.peer;
    const spindrift_status status =
        pod.host.keys_differ(peer, !opening, pdc.last_heard) ? SPINDRIFT_KEY_MISMATCH : SPINDRIFT_PEER_TIMEOUT;
    give_up(pod, pdc, status);
    pod.host.on_silence(peer, status, now);
}

void on_recovery_timer(Pod& pod, Pdc& pdc, Time deadline, Time now) {
    Outgoing& out = pdc.out;
    // Another copy of a refused packet may have got through, and without a packet nothing would arm this timer again.
    if (out.paused_until <= now || !pdc.waiting()) out.paused_until = {};
    if (!pdc.waiting()) {
        if (out.owes_clear()) send_clear(pod, pdc);
        return reschedule(pod, pdc);
    }
    if (now - deadline > kNotPolling) pdc.last_progress = std::min(now, pdc.last_progress + (now - deadline));
    if (out.in_flight == 0 && !out.due.empty()) pdc.last_sent = now;  // it waits for the port, not the peer
    if (now - deadline > pod.settings.peer_timeout / 16 ||
        now - std::max(pdc.last_heard, pdc.last_progress) > pod.settings.peer_timeout / 4)
        pdc.last_silent = now;
    if (now - pdc.last_progress >= pod.settings.peer_timeout) return time_out(pod, pdc, now);
    if (out.paused_until == Time{} && probe_time(pod, pdc) <= now) {
        if (pdc.probes < UINT8_MAX) ++pdc.probes;
        pdc.last_sent = now;
        switch (pdc.state) {
            case State::opening: send_hello(pod, pdc); break;
            case State::closing: send_close(pod, pdc); break;
            default: send_probe(pod, pdc, now);
        }
    }
    watch(pod, pdc);
    reschedule(pod, pdc);
    // Well before its PSNs can repeat. The timer of a busy PDC fires every few round trips.
    if (out.next.raw - pdc.start.raw >= pod.config.psns_per_connection) retire(pod, pdc, now);
}

// The initiator closes an idle PDC. If it does not, it is asked to, and then taken for dead.
void on_idle_timer(Pod& pod, Pdc& pdc, Time now) {
    const Duration timeout = pod.config.idle_timeout;
    if (pdc.operations() != 0 || pdc.waiting()) {
        pod.idle_timers.arm_by(pdc, now + timeout);
        // Its operations wait for a higher class, and the peer must not give it up meanwhile.
        if (!pdc.waiting()) send_probe(pod, pdc, now);
        return;
    }
    const Time idle_at = pdc.initiates ? pdc.last_request + timeout : pdc.last_heard + 2 * timeout;
    if (now < idle_at) {
        pdc.asked_to_close = false;
        return pod.idle_timers.arm_by(pdc, idle_at);
    }
    if (pdc.asked_to_close && pdc.last_heard <= pdc.last_sent) return give_up(pod, pdc, SPINDRIFT_PEER_TIMEOUT);
    pdc.asked_to_close = !pdc.initiates;
    pdc.last_sent = now;
    pod.idle_timers.arm_by(pdc, now + pod.settings.peer_timeout);
    retire(pod, pdc, now);
}

}  // namespace

Pdc* find_or_open(Pod& pod, spindrift_peer name, const Address& peer, std::uint8_t traffic_class, Time now) {
    Pdc* pdc = nullptr;
    if (pod.contains(peer.ip) && pod.config.classes[traffic_class].carried) {
        pdc = pod.find_with(peer, [&](const Pdc& each) {
            return each.traffic_class == traffic_class && !each.retired && each.state != State::unconfirmed &&
                   is_current(pod, each, now);
        });
        // Ends whose pools were full of their own openings would refuse each other until all of those timed out.
        const std::uint32_t capacity = pod.pdcs.capacity();
        const bool has_its_share =
            pod.pdcs.size() - pod.inbound >= std::max(capacity - std::max(capacity / 16, 1U), 1U);
        if (pdc == nullptr && (pod.pdcs.full() || has_its_share)) {
            make_room(pod, now);
            return nullptr;
        }
        if (pdc == nullptr) {
            pdc = &add_pdc(pod, peer, traffic_class, now);
            begin_opening(pod, *pdc, now);
        }
        pdc->name = name;
    }
    pod.recent_for(name, traffic_class) = {Pod::tag_of(name, traffic_class), pdc};
    return pdc;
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
    const Pdc* pdc = accept(pod, peer, header, hello.nonce, arrival);
    if (pdc == nullptr || pdc->state != State::unconfirmed) return;
    send_welcome(pod, pdc->path, header, pdc->id, ReturnCode::ok, {pdc->cookie, hello.nonce});
}

void take_welcome(Pod& pod, Pdc& pdc, const wire::Ack& ack, Bytes responses, const Arrival& arrival) {
    wire::Packed<wire::PackedResponse> parsed;
    const wire::PackedResponse& response = parsed.messages[0];
    if (ack.next_header != wire::kUnifiedResponses || ack.cack_psn != pdc.start || ack.spdcid > kLastId ||
        parse_responses(responses, parsed) != wire::Reject::none ||
        response.extension().size() != wire::extension_size(wire::Welcome::kEhl) ||
        wire::Welcome::at(response.extension().data()).nonce != pdc.nonce) {
        ++pod.counters.drop_stale_feedback;
        return;
    }
    // It has taken our question over IP for the real thing, so its port carries no UFH.
    if (arrival.carrier != pdc.path.carrier()) return give_up(pod, pdc, SPINDRIFT_PROFILE_MISMATCH);
    if (response.return_code() != ReturnCode::ok || ack.spdcid == 0) {
        const spindrift_status status = ses::status_of(response.return_code(), {});
        return give_up(pod, pdc, status == SPINDRIFT_OK ? SPINDRIFT_REMOTE_ERROR : status);
    }
    if (pdc.probes == 0) pdc.round_trip.sample(arrival.now - pdc.last_sent, arrival.now - arrival.earliest);
    pdc.state = State::open;
    pdc.peer_id = ack.spdcid;
    pdc.cookie = wire::Welcome::at(response.extension().data()).cookie;
    pdc.peer_origin = arrival.origin;
    pdc.probes = 0;
    pdc.last_heard = pdc.last_progress = arrival.now;
    watch(pod, pdc);
    reschedule(pod, pdc);
    // Only a request confirms it, and until then the peer may give it up.
    if (pdc.operations() == 0) retire(pod, pdc, arrival.now);
}

bool confirm(Pod& pod, Pdc& pdc, const wire::PackedRequest& first, Time now) {
    if (first.opcode != wire::Opcode::no_op || first.ehl != wire::Selection::kEhl ||
        wire::Selection::at(first.extension().data()).cookie != pdc.cookie) {
        return false;
    }
    pdc.state = State::open;
    pod.unconfirmed.remove(pdc);
    // The peer has left its earlier PDC, or that one is of an earlier life. Our operations must not go there.
    pod.find_with(pdc.peer, [&](Pdc& each) {
        if (&each != &pdc && !each.initiates && each.state == State::open && each.traffic_class == pdc.traffic_class) {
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
        return path.finish(frame, wire::Nack{.code = code, .psn = psn, .dpdcid = sender_id}, pod.config.control_dscp);
    });
}

// Nothing but its PSN vouches for a NACK from a peer that has no PDC.
void take_refusal(Pod& pod, Pdc& pdc, wire::NackView nack, Time now) {
    if (pdc.state == State::opening && nack.psn() == pdc.start) {
        if (nack.code() == NackCode::pdc_mode_mismatch) return give_up(pod, pdc, SPINDRIFT_PROFILE_MISMATCH);
        if (nack.vendor_code() == wire::kCrcDiffers) {
            if (pdc.path.carrier() == Carrier::ip) give_up(pod, pdc, SPINDRIFT_CRC_MISMATCH);
            return;
        }
        // Its answer to a hello over IP: the fault, if the other hellos stay unanswered, lies with their header.
        if (nack.code() == NackCode::invalid_syn) {
            pdc.answers_over_ip = std::min<std::uint8_t>(pdc.answers_over_ip + 1, kAnswersToBlameUfh);
            pdc.answered_over_ip = now;
        }
        if (nack.code() != NackCode::no_pdc_available) return;
        pdc.last_heard = pdc.last_refused = now;
        // It needs peer-timeout to find out that some of its PDCs are dead.
        if (now - pdc.last_request < pod.settings.peer_timeout) pdc.last_progress = now;
    } else if (pdc.state != State::opening && nack.code() == NackCode::invalid_dpdcid &&
               pdc.out.next.raw - nack.psn().raw <= kWindow + 1) {
        pdc.state == State::closing ? release_closed(pod, pdc) : reset(pod, pdc, now);
    } else if (nack.psn() != pdc.start) {
        ++pod.counters.drop_stale_feedback;
    }
}

// While we have operations of our own on it, the initiator gets a plain ACK, and asks again.
void take_close(Pod& pod, Pdc& pdc, Psn psn, const Arrival& arrival) {
    if (pdc.initiates || psn.raw - pdc.in.expected.raw > kWindow) {
        ++pod.counters.drop_out_of_window;
        return;
    }
    if (pdc.operations() != 0) return retire(pod, pdc, arrival.now);
    ++pod.counters.acks_sent;
    const wire::Ack ack{.type = wire::PdsType::ack, .cack_psn = psn, .spdcid = pdc.id, .dpdcid = pdc.peer_id};
    const Path& path = pdc.path;
    pod.reply(
        [&](std::byte* frame) { return path.finish(frame, path.responses(frame), ack, pod.config.control_dscp); });
    release_closed(pod, pdc);
}

void retire(Pod& pod, Pdc& pdc, Time now) {
    take_no_more(pod, pdc);
    pdc.initiates ? close_if_done(pod, pdc, now) : owe_ack(pod, pdc);
}

void close_if_done(Pod& pod, Pdc& pdc, Time now) {
    if (!pdc.retired || !pdc.initiates || pdc.operations() != 0) return;
    if (pdc.state == State::opening) return release_closed(pod, pdc);
    if (pdc.state == State::closing) return;
    pdc.state = State::closing;
    pdc.probes = 0;
    pdc.last_sent = pdc.last_progress = now;
    send_close(pod, pdc);
    watch(pod, pdc);
}

void release_closed(Pod& pod, Pdc& pdc) {
    ++pod.counters.connections_closed;
    release(pod, pdc, SPINDRIFT_PEER_RESET);
}

void expire(Pod& pod, Time now) {
    pod.idle_timers.expire(now, [&](Pdc& pdc, Time) { on_idle_timer(pod, pdc, now); });
    pod.recovery_timers.expire(now, [&](Pdc& pdc, Time due) { on_recovery_timer(pod, pdc, due, now); });
}

void abort_operations(Pod& pod, spindrift_status status, Time now) {
    pod.pdcs.for_each([&](Pdc& pdc) { abort(pod, pdc, status, now); });
}

bool heard_since(const Pod& pod, const Address& peer, Time since) {
    const auto heard = [since](const Pdc& each) { return each.state != State::opening && each.last_heard > since; };
    return pod.find_with(peer, heard) != nullptr;
}

void give_up_on(Pod& pod, const Address& peer, spindrift_status status) {
    const auto busy = [](const Pdc& each) { return each.operations() != 0; };
    while (Pdc* pdc = pod.find_with(peer, busy)) give_up(pod, *pdc, status);
}

void give_up_all(Pod& pod, spindrift_status status) {
    pod.pdcs.for_each([&](Pdc& pdc) { give_up(pod, pdc, status); });
}

bool is_closing(const Pod& pod) {
    bool unanswered = false;
    pod.pdcs.for_each([&](const Pdc& pdc) { unanswered |= pdc.state == State::closing; });
    return unanswered;
}

}  // namespace spindrift::local
