#include "engine/lifecycle.hpp"

#include "engine/backlog.hpp"
#include "engine/loss_detection.hpp"
#include "engine/outbound.hpp"
#include "engine/pod.hpp"
#include "engine/replay.hpp"
#include "engine/replies.hpp"
#include "engine/security.hpp"

namespace spindrift::engine {
namespace {

using Role = Pdc::Role;
using State = Pdc::State;
using Scope = ses::Initiator::Scope;

constexpr std::uint32_t kInboundPerCcc = 64;
constexpr Duration kFirstReminder = std::chrono::milliseconds{1};

std::uint64_t opening_hash(const Core& core, const IpAddress& source, std::uint16_t peer_id, Psn start) {
    return source.hash(core.salt ^ (std::uint64_t{peer_id} << 32 | start.raw));
}

Psn random_psn(Core& core) { return {static_cast<std::uint32_t>(core.random.next())}; }

// The caller has seen that a PDC is free, and there are as many CCCs as PDCs.
Pdc& add_pdc(Core& core, Peer& peer, std::uint8_t traffic_class, Role role, Psn start, Time now) {
    Ccc*& ccc = peer.cccs[traffic_class];
    if (ccc == nullptr) {
        const IpAddress& ip = peer.address.ip;
        ccc = core.cccs.acquire(peer, traffic_class, wire::Framer{core.route_to(ip), core.config.format},
                                core.congestion, core.controllers.find(ip), core.path_policies.find(ip), now);
        ccc->first_port = static_cast<std::uint16_t>(kDynamicPorts | (core.random.next() & 0x3f00));
        ccc->by_path = core.path_tables.acquire();
        ccc->dscp = core.config.classes[traffic_class].dscp;
        ccc->context_id = static_cast<std::uint8_t>(core.random.next());
    }
    Pdc& pdc = *core.pdcs.acquire(*ccc, role, start, core.sent_pages, core.response_pages);
    pdc.id = core.ids.id_of(core.pdcs.index_of(pdc));
    pdc.target_endpoint = peer.address.endpoint;
    pdc.obeyed_psn = pdc.gap = start - 1;

    pdc.opened = pdc.last_sent = pdc.last_heard = pdc.last_progress = now;
    ccc->pdcs.push_back(pdc);
    core.idle_timers.arm_by(pdc, now + core.config.idle_timeout);
    ++core.counters.connections_opened;
    return pdc;
}

// Forgets the packets that are outstanding. Their operations are the caller's to fail.
void drop_window(Core& core, Pdc& pdc, Psn next) {
    pdc.out.for_each_open([&](const pds::Sent& sent, bool in_flight) {
        if (in_flight) pdc.ccc.congestion.withdraw(sent.size);
        if (!pdc.initiates()) core.target.settle(pdc.target_state, sent.descriptor);
    });
    pdc.out.restart(next);
    pdc.loss_check = kNever;
    pdc.paused_until = {};
    pdc.probes = pdc.pauses = 0;
    pdc.ccc.ready.discard(pdc);
}

void take_no_more(Pdc& pdc) { std::ranges::replace(pdc.ccc.initiated, &pdc, static_cast<Pdc*>(nullptr)); }

void release_ccc(Core& core, Ccc& ccc) {
    Peer& peer = ccc.peer;
    core.scheduler.remove(ccc);
    core.ccc_timers.disarm(ccc);
    core.credit.remove(ccc);
    if (ccc.by_path != nullptr) core.path_tables.release(*ccc.by_path);
    peer.cccs[ccc.traffic_class] = nullptr;
    core.cccs.release(ccc);
    core.peers.forget_if_unused(peer);
}

void release(Core& core, Pdc& pdc, Time now) {
    Ccc& ccc = pdc.ccc;
    drop_window(core, pdc, pdc.start);
    if (!pdc.initiates()) {
        const std::uint64_t hash = opening_hash(core, ccc.peer.address.ip, pdc.peer_id, pdc.start);
        core.by_opening.remove(hash, pdc);
        core.ended.add(hash);
        core.target.abandon(pdc.target_state);
        core.messages.abandon(pdc.target_state, SPINDRIFT_PEER_RESET);
        if (pdc.target_state.peer_reported) ccc.peer.know(Peer::Known::shown);
        --ccc.inbound;
        core.admission.closed(ccc.peer.address.ip);
    }
    take_no_more(pdc);
    if (ccc.credit_route == &pdc) ccc.credit_route = nullptr;
    ccc.pdcs.remove(pdc);
    core.ack_pending.discard(pdc);
    core.recovery_timers.disarm(pdc);
    core.idle_timers.disarm(pdc);
    core.cnp_timers.disarm(pdc);
    core.pdcs.release(pdc);
    if (ses::Backlog* next = core.starved.pop_front()) core.initiator.wake(*next);
    if (ccc.pdcs.empty()) return release_ccc(core, ccc);
    reschedule(core, ccc, now);
}

// Starts the PDC again under a new first PSN, for operations that have sent nothing yet.
void reopen(Core& core, Pdc& pdc, Time now) {
    pdc.start = random_psn(core);
    drop_window(core, pdc, pdc.start);
    pdc.in.restart(pdc.start);
    pdc.unreported = {};
    pdc.state = State::opening;
    pdc.peer_id = 0;
    pdc.peer_origin.reset();
    pdc.paused = 0;
    pdc.failed_message.reset();
    if (core.security) pdc.out.send_one_first();
    pdc.received_bytes = 0;
    pdc.obeyed_psn = pdc.gap = pdc.start - 1;
    pdc.opened = pdc.last_sent = pdc.last_progress = now;
    core.ack_pending.discard(pdc);
    core.cnp_timers.disarm(pdc);
    ++core.counters.connections_opened;
    reschedule(core, pdc, now);
}

// Ends an initiator's PDC that is between messages and waits for nothing, and opens it again for what is queued.
void renew_if_quiet(Core& core, Pdc& pdc, Time now) {
    if (pdc.state == State::open && !pdc.waiting() && !pdc.mid_message()) {
        send_close(core, pdc);
        ++core.counters.connections_closed;
        reopen(core, pdc, now);
    }
}

// For an initiator with no operations. The close command takes the next PSN, and clears all before it.
void begin_close(Core& core, Pdc& pdc, Time now) {
    if (pdc.state == State::opening) return release_closed(core, pdc, now);
    drop_window(core, pdc, pdc.out.next());
    take_no_more(pdc);
    pdc.state = State::closing;
    pdc.last_sent = pdc.last_progress = now;
    core.idle_timers.disarm(pdc);
    send_close(core, pdc);
    watch(core, pdc);
    reschedule(core, pdc.ccc, now);
}

// Gives false, and does not ask again, if the peer has been silent for peer-timeout since it was asked.
bool ask_to_close(Core& core, Pdc& pdc, Time now) {
    if (pdc.asked_to_close < pdc.last_heard) pdc.asked_to_close = now;
    if (now - pdc.asked_to_close >= core.config.peer_timeout) return false;
    queue_status(core, pdc, wire::AckRequest::close);
    return true;
}

// Each attempt looks at the next PDC.
void make_room(Core& core, Time now) {
    core.next_to_evict = (core.next_to_evict + 1) % core.pdcs.capacity();
    Pdc* victim = core.pdcs.find(core.next_to_evict);
    if (victim == nullptr) return;
    if (victim->initiates()) return retire(core, *victim, now);
    if (!ask_to_close(core, *victim, now)) fail_pdc(core, *victim, SPINDRIFT_PEER_TIMEOUT, now);
}

std::uint8_t class_of(const Config& config, std::uint8_t dscp) {
    const auto* found = std::ranges::find(config.classes, dscp, &TrafficClass::dscp);
    return found == config.classes.end() ? 0 : static_cast<std::uint8_t>(found - config.classes.begin());
}

// One peer's death must not cost each of its PDCs, and each fence, another timeout.
void abort_peer(Core& core, const Peer& peer, spindrift_status status, Time now) {
    for (std::size_t traffic_class = 0; traffic_class < peer.cccs.size(); ++traffic_class) {
        for (const Ccc::Kind kind : {Ccc::kSmall, Ccc::kBulk, Ccc::kOrdered}) {
            const Ccc* ccc = peer.cccs[traffic_class];
            if (ccc != nullptr && ccc->initiated[kind] != nullptr)
                abort_pdc(core, *ccc->initiated[kind], status, false, now);
        }
    }
}

// The initiator closes an idle PDC. If it does not, it is asked to, and then taken for dead.
void on_target_idle(Core& core, Pdc& pdc, Time now) {
    const Time ask_at = pdc.last_heard + 2 * core.config.idle_timeout;
    if (core.shut && now - core.shut_at < core.config.idle_timeout) {
        ask_to_leave(core, pdc, now);
    } else if (now < ask_at) {
        core.idle_timers.arm_by(pdc, ask_at);
    } else if (ask_to_close(core, pdc, now)) {
        core.target.free_receives(pdc.target_state);
        core.idle_timers.arm_by(pdc, pdc.asked_to_close + core.config.peer_timeout);
    } else {
        fail_pdc(core, pdc, SPINDRIFT_PEER_TIMEOUT, now);
    }
}

}  // namespace

Peer* find_or_add_peer(Core& core, const PeerAddress& address, std::uint32_t effort) {
    return core.peers.find_or_add(address, effort, [&](Peer& peer) {
        const ses::Ordering& ordering = peer.ordering;
        const auto any = [](const local::Pdc&) { return true; };
        return peer.cccs == decltype(peer.cccs){} && ordering.under_way + ordering.inactive == 0 &&
               !core.messages.has_message_from(peer.id) &&
               (core.pod == nullptr || core.pod->find_with({peer.address.ip, peer.address.endpoint}, any) == nullptr) &&
               (ordering.backlog == nullptr || core.initiator.release_if_empty(*ordering.backlog));
    });
}

Pdc* open_pdc(Core& core, Peer& peer, std::uint8_t traffic_class, Ccc::Kind kind, Time now) {
    peer.know(Peer::Known::used);
    if (const Ccc* ccc = peer.cccs[traffic_class]; ccc != nullptr && ccc->initiated[kind] != nullptr) {
        if (ccc->initiated[kind]->operations != 0) return nullptr;
        // It is retiring, or we were not polled while it went idle, so that the target may have given it up.
        begin_close(core, *ccc->initiated[kind], now);
    }
    const std::uint32_t taken = core.pdcs.size();
    const std::uint32_t most = core.pdcs.capacity() - pdc_reserve(core);
    if (taken != 0 && taken + pdc_reserve(core) >= most && !has_answered(core, peer, now)) return nullptr;
    if (core.pdcs.full() || taken - core.admission.connections() >= most) {
        make_room(core, now);
        return nullptr;
    }
    Pdc& pdc = add_pdc(core, peer, traffic_class, Role::initiator, random_psn(core), now);
    pdc.ccc.initiated[kind] = &pdc;
    pdc.ordered = kind == Ccc::kOrdered;
    if (core.security) pdc.out.send_one_first();
    return &pdc;
}

bool heard_since(const Peer& peer, Time since) {
    return std::ranges::any_of(peer.cccs, [&](const Ccc* ccc) {
        const Pdc* each = ccc != nullptr ? ccc->pdcs.front() : nullptr;
        while (each != nullptr && (each->state == State::opening || each->last_heard <= since))
            each = each->sibling.next;
        return each != nullptr;
    });
}

Pdc* find_opened(const Core& core, const IpAddress& source, wire::SequencedView header) {
    return core.by_opening.find(opening_hash(core, source, header.spdcid(), header.start_psn()), [&](const Pdc& each) {
        return each.start == header.start_psn() && each.peer_id == header.spdcid() &&
               each.ccc.peer.address.ip == source;
    });
}

Pdc* accept_pdc(Core& core, const wire::Envelope& envelope, const wire::Packet& packet, Time now) {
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
    const bool room =
        !core.pdcs.full() && core.admission.has_room_for(source, known != nullptr && known->known != Peer::Known::no);
    const std::uint8_t traffic_class = class_of(core.config, envelope.dscp());
    Peer* peer = room ? find_or_add_peer(core, address) : nullptr;
    if (peer == nullptr ||
        (peer->cccs[traffic_class] != nullptr && peer->cccs[traffic_class]->inbound == kInboundPerCcc)) {
        ++core.counters.drop_no_resource;
        queue_stray_nack(core, envelope, header, wire::NackCode::no_pdc_available, now);
        if (!room) make_room(core, now);
        return nullptr;
    }
    Pdc& pdc = add_pdc(core, *peer, traffic_class, Role::target, header.start_psn(), now);
    pdc.state = State::open;
    pdc.peer_id = header.spdcid();
    pdc.target_state.peer = peer->id;
    peer->alive_by = std::min(peer->alive_by, now);
    pdc.target_state.traffic_class = traffic_class;
    pdc.target_state.ordered = pdc.ordered = is_ordered(packet.type);
    core.by_opening.insert(hash, pdc);
    ++pdc.ccc.inbound;
    core.admission.opened(source);
    pdc.throttled = !core.admission.may_try_key(source, now);
    if (must_start_fresh) confirm_start(core, pdc);
    if (core.shut) core.idle_timers.arm_by(pdc, now + kFirstReminder);
    return &pdc;
}

void on_idle_timer(Core& core, Pdc& pdc, Time now) {
    if (!pdc.initiates()) return on_target_idle(core, pdc, now);
    const Time idle_at = pdc.last_sent + core.config.idle_timeout;
    core.idle_timers.arm_by(pdc, now < idle_at ? idle_at : now + core.config.idle_timeout);
    if (now < idle_at) return;
    if (pdc.operations == 0) return begin_close(core, pdc, now);
    // Its operations wait for a rate limit or a higher class, for so long that the target may give the PDC up.
    renew_if_quiet(core, pdc, now);
}

// Again and again, ever more seldom: a peer that misses it would use the PDC on our next life, and be refused.
void ask_to_leave(Core& core, Pdc& pdc, Time now) {
    queue_status(core, pdc, wire::AckRequest::close);
    core.idle_timers.arm_by(pdc, now + std::max(now - core.shut_at, kFirstReminder));
}

void resume_if_quiet(Core& core, Pdc& pdc, Time now) {
    if ((pdc.paused & ses::SendQueue::kRenewing) != 0) return renew_if_quiet(core, pdc, now);
    if (!pdc.out.empty() || pdc.mid_message()) return;
    pdc.paused = 0;
    pdc.failed_message.reset();
}

void retire(Core& core, Pdc& pdc, Time now) {
    if (!pdc.initiates() || pdc.state != State::open) return;
    pdc.retiring = true;
    if (pdc.operations == 0) begin_close(core, pdc, now);
}

void send_close(Core& core, const Pdc& pdc) {
    queue_control(core, pdc,
                  {.control_type = wire::ControlType::close_command,
                   .retx = pdc.probes > 0,
                   .ack_requested = true,
                   .psn = pdc.out.next()});
}

void release_closed(Core& core, Pdc& pdc, Time now) {
    ++core.counters.connections_closed;
    release(core, pdc, now);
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

void fail_pdc(Core& core, Pdc& pdc, spindrift_status status, Time now) {
    if (!pdc.initiates() && status == SPINDRIFT_MTU_MISMATCH) {
        queue_nack(core, pdc.ccc.framer,
                   {.code = wire::NackCode::closing_in_error,
                    .vendor_code = wire::kLargePacketsLost,
                    .psn = pdc.in.cack(),
                    .spdcid = pdc.id,
                    .dpdcid = pdc.peer_id},
                   pdc.ccc.first_port);
    }
    Peer& peer = pdc.ccc.peer;
    const bool silent = status == SPINDRIFT_PEER_TIMEOUT || status == SPINDRIFT_KEY_MISMATCH;
    if (!pdc.initiates() || pdc.awaits_close()) {
        ++core.counters.connections_failed;
        release(core, pdc, now);
    } else if (silent && give_up_if_silent(core, peer, status, now)) {
        return;
    } else if (status != SPINDRIFT_PEER_RESET || pdc.state == State::opening) {
        abort_pdc(core, pdc, status, true, now);
    } else {
        ++core.counters.connections_failed;
        core.initiator.fail(pdc, Scope::begun, status);
        reopen(core, pdc, now);
        reschedule_woken(core, now);
    }
}

void abort_pdc(Core& core, Pdc& pdc, spindrift_status status, bool politely, Time now) {
    core.initiator.fail(pdc, Scope::all, status);
    if (politely) {
        begin_close(core, pdc, now);
    } else {
        ++core.counters.connections_failed;
        release(core, pdc, now);
    }
    reschedule_woken(core, now);
}

}  // namespace spindrift::engine
