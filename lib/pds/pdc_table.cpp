#include "pds/pdc_table.hpp"

namespace spindrift::pds {
namespace {

using wire::NackCode;
using Role = Pdc::Role;
using State = Pdc::State;

constexpr std::uint32_t kInboundPerCcc = 64;

}  // namespace

PdcTable::PdcTable(Settings settings, const cc::Scheduler::Settings& of_scheduler, Counters& counters,
                   std::uint64_t seed, FindPeer find_peer)
    : shared_{std::move(settings), of_scheduler, counters, seed},
      first_short_id_{1 + shared_.settings.index() * (std::uint32_t{kLastShortId} / shared_.settings.endpoints)},
      next_short_id_{static_cast<std::uint32_t>(shared_.random.next())},
      cccs_{shared_.settings.connections},
      pdcs_{shared_.settings.connections},
      rodls_{shared_.settings.local ? std::uint32_t{kLastShortId} / shared_.settings.endpoints : 0},
      by_opening_{shared_.settings.connections},
      ended_{shared_.settings.connections},
      find_peer_{std::move(find_peer)} {}

// There are as many CCCs as PDCs.
Ccc& PdcTable::find_or_add_ccc(Peer& peer, std::uint8_t traffic_class, bool local, Time now) {
    if (Ccc* known = find_ccc(peer, traffic_class, local)) return *known;
    const Settings& settings = shared_.settings;
    cc::Scheduler& scheduler = shared_.scheduler;
    const IpAddress& ip = peer.address.ip;
    Ccc& ccc = *cccs_.acquire(peer, traffic_class, local, shared_,
                              local ? no_controller_ : scheduler.controllers().find(ip), now);
    peer.cccs = &ccc;
    if (local) {
        ccc.congestion.round_trip() = {settings.base_rtt, false};
    } else {
        scheduler.keep_path_statistics(ccc);
        if (!rings_.empty()) choose_routes(peer, now);
    }
    return ccc;
}

// The caller has seen that there is room.
Pdc& PdcTable::add(Peer& peer, std::uint8_t traffic_class, Mode mode, Role role, Psn start, Time now) {
    Ccc& ccc = find_or_add_ccc(peer, traffic_class, mode == Mode::rodl, now);
    Pdc& pdc = *pdcs_.acquire(shared_, ccc, mode, role, start, now);
    if (mode != Mode::rodl) {
        pdc.id_ = shared_.fresh_id();
    } else {
        // Ids go round, so that late packets of a PDC rarely find another under its id.
        do {
            pdc.id_ = static_cast<std::uint16_t>(first_short_id_ + ++next_short_id_ % rodls_.capacity());
        } while (shared_.by_id[pdc.id_] != nullptr);
        pdc.rodl_ = rodls_.acquire(pdc);
    }
    shared_.by_id[pdc.id_] = &pdc;
    ccc.pdcs.push_back(pdc);
    shared_.idle_timers.arm_by(pdc, now + shared_.settings.idle_timeout);
    return pdc;
}

// Opening costs no handshake, except under RODL: the first requests have the SYN flag.
Pdc* PdcTable::open(Peer& peer, std::uint8_t traffic_class, Kind kind, bool answered, Time now) {
    Ccc* const ccc = find_ccc(peer, traffic_class, kind == kLocal);
    if (ccc != nullptr && kind == kLocal) {
        // One that the peer has opened will do as well.
        for (Pdc* each = ccc->pdcs.front(); each != nullptr; each = each->sibling.next) {
            if (each->state_ != State::unconfirmed && each->takes_operations(now)) return ccc->initiated[kind] = each;
        }
    } else if (Pdc* old = ccc != nullptr ? ccc->initiated[kind] : nullptr) {
        if (old->operations() != 0) return nullptr;
        // It is retiring, or we were not polled while it went idle, so that the target may have given it up.
        old->begin_close(now);
    }

    // A sixteenth of the pool is kept for peers that have answered, and another for the PDCs that peers open.
    // Ends whose pools were full of their own openings would refuse each other until all of those timed out.
    const std::uint32_t reserve = std::min(std::max(pdcs_.capacity() / 16, 1U), pdcs_.capacity() - 1);
    const std::uint32_t most = pdcs_.capacity() - reserve;
    const std::uint32_t taken = pdcs_.size();
    if (taken != 0 && taken + reserve >= most && !answered) return nullptr;
    if (pdcs_.full() || taken - shared_.admission.connections() >= most) {
        make_room(false, now);
        return nullptr;
    }
    const Mode mode = mode_of(kind);
    Pdc& pdc = add(peer, traffic_class, mode, Role::initiator, shared_.random_start(mode, peer), now);
    pdc.ccc_.initiated[kind] = &pdc;
    if (mode == Mode::rodl) {
        pdc.rodl_->open();
    } else if (pdc.ccc_.ring == nullptr && shared_.settings.on_network_peer) {
        shared_.settings.on_network_peer(peer.address);
    }
    return &pdc;
}

void PdcTable::ping(const Peer& peer, Psn psn) {
    const Settings& settings = shared_.settings;
    ++shared_.counters.probes;
    shared_.replies.add_control(
        {peer.address}, framer_to(settings, peer.address),
        {.control_type = wire::ControlType::ack_request,
         .ack_requested = true,
         .probe_opaque = settings.endpoint,
         .psn = psn,
         .spdcid = shared_.ping_id},
        {static_cast<std::uint16_t>(wire::kDynamicPorts | shared_.random.next()), settings.control_dscp});
}

// A peer's PDC is named by its address, its id and its first PSN, so a new life of the peer never meets its old one.
Pdc* PdcTable::find_sequenced(const IpAddress& source, wire::SequencedView header) const {
    if (header.syn()) {
        return by_opening_.find(opening_hash(source, header.spdcid(), header.start_psn()), [&](const Pdc& each) {
            return each.start_ == header.start_psn() && each.peer_id_ == header.spdcid() && each.peer_ip_ == source;
        });
    }
    Pdc* pdc = find(header.dpdcid(), source);
    if (pdc == nullptr || pdc->is_connectionless()) return nullptr;
    if (pdc->state_ != State::opening) return pdc->peer_id_ == header.spdcid() ? pdc : nullptr;
    // The target's packet has overtaken the ACK that would have told us its id, so its PSN must vouch for it.
    return header.spdcid() != 0 && header.psn().raw - pdc->in_.cack().raw <= kWindowPsns ? pdc : nullptr;
}

Pdc* PdcTable::find_or_accept(const wire::Envelope& envelope, const wire::Packet& packet, Time now) {
    const wire::SequencedView header = packet.sequenced();
    const IpAddress source = envelope.source();
    if (Pdc* pdc = find_sequenced(source, header)) return pdc;
    Counters& counters = shared_.counters;
    const auto refuse = [&](NackCode code, std::uint32_t payload = 0, std::uint8_t vendor_code = 0) -> Pdc* {
        shared_.replies.refuse_stray(envelope, code, now, payload, vendor_code);
        return nullptr;
    };
    if (!header.syn()) {
        // Without an id it is a ping. An extension: its answer tells our payload MTU.
        if (header.dpdcid() == 0) return refuse(NackCode::invalid_dpdcid, shared_.settings.payload_mtu);
        ++counters.drop_no_connection;
        return refuse(shared_.by_id[header.dpdcid()] != nullptr ? NackCode::pdc_header_mismatch
                                                                : NackCode::invalid_dpdcid);
    }
    if (!shared_.settings.allows(source)) {
        ++counters.drop_not_allowed;
        return nullptr;
    }
    const std::uint64_t hash = opening_hash(source, header.spdcid(), header.start_psn());
    if (header.spdcid() == 0 || ended_.surely_has(hash)) {
        ++counters.drop_no_connection;
        return refuse(NackCode::invalid_syn);
    }
    if (has_lives(packet) && !shared_.settings.is_our_job(packet.ses_request().job_id())) {
        ++counters.requests_refused;
        return refuse(NackCode::invalid_syn, shared_.settings.job, wire::kOtherLife);
    }
    const bool must_start_fresh = shared_.settings.format.secured() || ended_.may_have(hash);
    if (must_start_fresh && !starts_fresh(envelope, header, now)) return nullptr;

    Pdc* pdc = accept(sender_of(source, packet), is_ordered(packet.type) ? Mode::rod : Mode::rud, envelope.dscp(),
                      header.spdcid(), header.start_psn(), now);
    if (pdc == nullptr) return refuse(NackCode::no_pdc_available);
    pdc->hear(header.spdcid(), now);
    by_opening_.insert(hash, *pdc);
    if (must_start_fresh) {
        shared_.starts.use_up(source, header.spdcid());
        pdc->bind_to_sender();
    }
    return pdc;
}

// Opens a PDC for a peer, if there is room.
Pdc* PdcTable::accept(const PeerAddress& address, Mode mode, std::uint8_t dscp, std::uint16_t peer_id, Psn start,
                      Time now) {
    const bool local = mode == Mode::rodl;
    const std::uint8_t traffic_class = shared_.settings.class_of(dscp);
    const Peer* known = find_peer_(address, Lookup::existing);
    const Ccc* ccc = known != nullptr ? find_ccc(*known, traffic_class, local) : nullptr;
    const bool room = !pdcs_.full() && (!local || has_short_id()) &&
                      shared_.admission.has_room_for(address.ip, known != nullptr && known->known != Peer::Known::no);
    const bool has_its_share = ccc != nullptr && ccc->inbound == kInboundPerCcc;
    Peer* peer = room && !has_its_share ? find_peer_(address, local ? Lookup::add_caller : Lookup::add) : nullptr;
    if (peer == nullptr) {
        ++shared_.counters.drop_no_resource;
        if (!room) make_room(local, now);
        return nullptr;
    }
    if (!local) peer->standard = address.has_index();
    Pdc& pdc = add(*peer, traffic_class, mode, Role::target, start, now);
    pdc.peer_id_ = peer_id;
    pdc.throttled_ = !shared_.admission.may_try_key(address.ip, now);
    pdc.choose_paths();
    ++pdc.ccc_.inbound;
    shared_.admission.opened(address.ip);
    if (shared_.shut_at != kNever) shared_.idle_timers.arm_by(pdc, now + kFirstReminder);
    return &pdc;
}

// Each attempt looks at the next PDC. A busy one goes too, once it has drained, so that peers take turns.
void PdcTable::make_room(bool for_hello, Time now) {
    // Anyone can send a hello, so no proven PDC gives way to one while an unconfirmed PDC is there.
    if (Pdc* oldest = shared_.unconfirmed.front()) {
        if (now - oldest->opened_ > shared_.settings.peer_timeout / 8) return oldest->give_up(SPINDRIFT_PEER_TIMEOUT);
        if (for_hello) return;
    }
    next_to_evict_ = (next_to_evict_ + 1) % pdcs_.capacity();
    Pdc* victim = pdcs_.find(next_to_evict_);
    if (victim == nullptr || victim->state_ != State::open || victim->fate_ != Pdc::Fate::none) return;
    if (victim->initiates()) return victim->retire(now);
    if (!victim->ask_to_close(now)) victim->fail(SPINDRIFT_PEER_TIMEOUT, now);
}

// Requests go from initiator to target, and read data goes the other way. A standard peer may send that in either mode.
bool PdcTable::fits(const Pdc& pdc, const wire::Envelope& envelope, const wire::Packet& packet, Time now) {
    const bool right_way = pdc.initiates() != wire::is_ses_request(packet.next_header);
    const bool right_mode = (pdc.mode_ == Mode::rod) == is_ordered(packet.type) || (pdc.initiates() && pdc.standard_);
    if (right_way && right_mode) return true;
    ++shared_.counters.drop_malformed;
    if (right_way) shared_.replies.refuse_stray(envelope, NackCode::pdc_mode_mismatch, now);
    return false;
}

Pdc* PdcTable::take_nack(const wire::Envelope& envelope, wire::NackView nack, Time arrived, Time now) {
    Pdc* pdc = find_answered(envelope.source(), nack, true);
    if (pdc != nullptr) pdc->take_nack(nack, arrived, now);
    return pdc;
}

Pdc* PdcTable::take_control(const wire::Envelope& envelope, const wire::Packet& packet, Time arrived, Time now) {
    using enum wire::ControlType;
    const wire::ControlView header = packet.control();
    const wire::ControlType type = header.control_type();
    const bool may_open = type == noop || type == negotiation;
    if (may_open ? header.is_rod() : header.syn()) {
        ++shared_.counters.drop_unsupported;
        return nullptr;
    }
    const bool has_psn = may_open || wire::is_one_of<ack_request, close_command, close_request>(type);
    Pdc* pdc = has_psn ? find_or_accept(envelope, packet, now) : find(header.dpdcid(), envelope.source());
    if (pdc != nullptr && pdc->state_ == State::opening) {
        // It may be an earlier PDC's, so it vouches for no id. But the first credit often overtakes the first ACK.
        if (type == credit) pdc->take_credit(header.payload() >> 8, now);
    } else if (!has_psn && (pdc == nullptr || pdc->peer_id_ != header.spdcid() || pdc->is_connectionless())) {
        ++shared_.counters.drop_no_connection;
    } else if (pdc != nullptr) {
        pdc->take_control(header, trigger_of(envelope, header, arrived), now);
    }
    return pdc;
}

// Nothing has verified a trimmed packet, so it opens nothing.
void PdcTable::take_trimmed(const wire::Envelope& envelope, const wire::Packet& packet, Time now) {
    ++shared_.counters.trims_received;
    const NackCode code = envelope.trimmed_at_last_hop() ? NackCode::trimmed_last_hop : NackCode::trimmed;
    Pdc* pdc = find_sequenced(envelope.source(), packet.request());
    if (pdc != nullptr && pdc->state_ != State::opening) {
        pdc->take_trimmed(envelope, packet, code, now);
    } else if (packet.request().syn() || !shared_.settings.format.secured()) {
        shared_.replies.refuse_stray(envelope, code, now);
    } else {
        ++shared_.counters.drop_no_connection;
    }
}

void PdcTable::take_cnp(const wire::Envelope& envelope, Time now) {
    const wire::CnpView cnp{envelope};
    Pdc* pdc = find(static_cast<std::uint16_t>(cnp.destination_qp()), envelope.source());
    if (pdc != nullptr && pdc->id_ == cnp.destination_qp()) return pdc->take_cnp(cnp, now);
    ++shared_.counters.drop_cnp_no_connection;
    shared_.anomalies.note(cc::Anomaly::Kind::refused_cnps, envelope.source(), {"matched no connection"}, now);
}

Pdc* PdcTable::take_local_nack(wire::NackView nack, const LocalArrival& arrival) {
    ++shared_.counters.nacks_received;
    if (Pdc* pdc = nack.spdcid() == 0 ? find(nack.dpdcid(), arrival.source, true) : nullptr) {
        pdc->rodl_->take_refusal(nack, arrival.now);
        return pdc;
    }
    Pdc* pdc = find_local(nack.dpdcid(), nack.spdcid(), arrival);
    if (pdc != nullptr) pdc->rodl_->take_nack(nack, arrival.now);
    return pdc;
}

// A request without a PDC draws no reply, since a corrupt one looks the same. The probe that follows it does.
Pdc* PdcTable::take_local_control(wire::ControlView control, const LocalArrival& arrival) {
    Pdc* pdc = find_local(control.dpdcid(), control.spdcid(), arrival);
    pdc != nullptr ? pdc->rodl_->take_control(control, arrival.now)
                   : refuse_local(arrival, control.probe_opaque() & 0xfff, NackCode::invalid_dpdcid, control.psn(),
                                  control.spdcid());
    return pdc;
}

void PdcTable::expire(Time now, const std::function<void(Pdc&, Pdc::Lapse)>& fired) {
    cc::Scheduler& scheduler = shared_.scheduler;
    shared_.idle_timers.expire(now, [&](Pdc& pdc, Time) { fired(pdc, pdc.on_idle_timer(now)); });
    shared_.recovery_timers.expire(now, [&](Pdc& pdc, Time due) { fired(pdc, pdc.on_recovery_timer(due, now)); });
    shared_.cnp_timers.expire(now, [&](Pdc& pdc, Time) { pdc.send_cnp(now); });
    const auto woken = [&](cc::Context& context) {
        Ccc& ccc = static_cast<Ccc&>(context);
        ccc.update_demand(scheduler);
        ccc.congestion.expire(now);
        ccc.reschedule(scheduler, now);
    };
    scheduler.expire(now, woken, [](cc::Context& granted) {
        if (const Pdc* route = static_cast<Ccc&>(granted).credit_route) route->send_credit();
    });
}

void PdcTable::shut_down(Time now) {
    shared_.shut_at = now;
    pdcs_.for_each([&](Pdc& pdc) {
        if (!pdc.initiates()) pdc.ask_to_leave(now);
        if (pdc.initiates() ? !pdc.is_closing() : pdc.operations() != 0) pdc.abort(SPINDRIFT_CLOSED);
    });
}

bool PdcTable::carry_out_fate(Pdc& pdc, Time now) {
    const Pdc::Fate fate = std::exchange(pdc.fate_, Pdc::Fate::none);
    const bool local = pdc.mode_ == Mode::rodl;
    if (fate == Pdc::Fate::release || (fate == Pdc::Fate::reopen && local && pdc.operations() == 0)) {
        release(pdc, now);
        return false;
    }
    if (fate == Pdc::Fate::reopen) {
        leave_inbound(pdc);
        pdc.reopen(now);
    } else if (local) {
        pdc.drop_window(pdc.out_.next());
        pdc.retire(now);
    } else {
        pdc.begin_close(now);
    }
    return true;
}

void PdcTable::leave_inbound(Pdc& pdc) {
    if (pdc.initiates()) return;
    --pdc.ccc_.inbound;
    shared_.admission.closed(pdc.peer_ip_);
    shared_.unconfirmed.discard(pdc);
    if (pdc.mode_ == Mode::rodl) return;
    const std::uint64_t hash = opening_hash(pdc.peer_ip_, pdc.peer_id_, pdc.start_);
    by_opening_.remove(hash, pdc);
    ended_.add(hash);
}

void PdcTable::release(Pdc& pdc, Time now) {
    Ccc& ccc = pdc.ccc_;
    pdc.drop_window(pdc.start_);
    pdc.take_no_more();
    if (pdc.holds_any()) shared_.early.remove_all(pdc);
    leave_inbound(pdc);
    shared_.by_id[pdc.id_] = nullptr;
    if (pdc.rodl_ != nullptr) rodls_.release(*pdc.rodl_);
    if (ccc.credit_route == &pdc) ccc.credit_route = nullptr;
    ccc.pdcs.remove(pdc);
    shared_.ack_pending.discard(pdc);
    shared_.recovery_timers.disarm(pdc);
    shared_.idle_timers.disarm(pdc);
    shared_.cnp_timers.disarm(pdc);
    pdcs_.release(pdc);
    if (!ccc.pdcs.empty()) return ccc.reschedule(shared_.scheduler, now);

    Ccc** link = &ccc.peer.cccs;
    while (*link != &ccc) link = &(*link)->next_of_peer;
    *link = ccc.next_of_peer;
    if (ccc.ring != nullptr) choose_routes(ccc.peer, now);
    shared_.scheduler.forget(ccc);
    cccs_.release(ccc);
}

cc::ProgramPtr PdcTable::set_program(bool of_paths, const IpPrefix& peers, cc::ProgramPtr program, Time now) {
    cc::Scheduler& scheduler = shared_.scheduler;
    cc::ProgramTable& table = of_paths ? scheduler.path_policies() : scheduler.controllers();
    const cc::ProgramTable before = table;
    cc::ProgramPtr replaced = table.set(peers, std::move(program));
    // There is one credit pacer, for all peers.
    if (!of_paths && peers.length == 0) scheduler.credit().set_program(table.for_all());
    cccs_.for_each([&](Ccc& ccc) {
        const cc::ProgramPtr& chosen = table.find(ccc.peer.address.ip);
        if (ccc.local || ccc.ring != nullptr || chosen == before.find(ccc.peer.address.ip)) return;
        of_paths ? ccc.congestion.set_paths(chosen, now) : ccc.set_controller(chosen, now);
        ccc.reschedule(scheduler, now);
    });
    return replaced;
}

}  // namespace spindrift::pds
