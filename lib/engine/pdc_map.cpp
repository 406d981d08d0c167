#include "engine/pdc_map.hpp"

namespace spindrift::engine {
namespace {

constexpr Duration kFirstRetry = std::chrono::microseconds{100};
constexpr std::uint8_t kLeastPings = 8;  // time for which we were not polled is not the peer's silence

}  // namespace

PdcMap::PdcMap(const Config& config, pds::PdcTable& pdcs, ses::Sublayer& ses, Peers& peers)
    : pdcs_{pdcs}, ses_{ses}, peers_{peers}, ping_mask_{static_cast<std::uint32_t>(mix_bits(config.seed))} {
    for (std::size_t index = 0; index < config.classes.size(); ++index)
        unlimited_classes_ |= config.classes.at(index).max_gbps == 0 ? 1U << index : 0;
}

void PdcMap::reschedule(Pdc& pdc, Time now) const { pdc.reschedule(has_packet(pdc), now); }

void PdcMap::adopt(Pdc* pdc) {
    if (pdc == nullptr || pdc->has_demands()) return;
    ses::LocalState* const local = pdc->mode() == pds::Mode::rodl ? local_states_.acquire() : nullptr;
    ses::PdcState& state = local != nullptr ? *local : *states_.acquire();
    pds::Demand& second = local != nullptr ? static_cast<pds::Demand&>(local->bulk) : state.target;
    state.pdc = second.pdc = pdc;
    state.target.peer = peer_of(*pdc).id;
    state.target.traffic_class = pdc->ccc().traffic_class;
    state.target.ordered = pdc->mode() == pds::Mode::rod;
    pdc->set_demands(state, second);
    follow_peer(*pdc);
}

void PdcMap::follow_peer(Pdc& pdc) const {
    const pds::Settings& settings = pdcs_.settings();
    const pds::PeerAddress& address = peer_of(pdc).address;
    ses::PdcState& state = state_of(pdc);
    state.target_endpoint = address.endpoint;
    state.target_index = address.has_index() ? address.index : 0;
    if (pdc.is_connectionless()) state.paused |= ses::SendQueue::kConnectionless;
    if (pdc.is_standard()) state.paused |= ses::SendQueue::kStandard;
    if (pdc.is_standard() && pdc.mode() == pds::Mode::rod) state.paused |= ses::SendQueue::kOneAtATime;
    // A standard peer has one set of group numbers for each IP address. And a full packet has no room for both
    // a group and a credit target.
    const bool served = !pdc.is_standard() || (settings.sync_groups && settings.endpoint == 0);
    state.has_groups = served && pdc.mode() == pds::Mode::rud && !pdc.ccc().congestion.wants_credit();
}

void PdcMap::update(Pdc* pdc, Time now) {
    adopt(pdc);
    if (pdc != nullptr) reschedule(*pdc, now);
    carry_out_fates(now);
}

void PdcMap::carry_out_fates(Time now) {
    using Scope = ses::Initiator::Scope;
    while (Pdc* pdc = pdcs_.take_ended()) {
        ses::PdcState& state = state_of(*pdc);
        pdc->send_window().for_each_open([&](const pds::Sent& sent, bool) {
            if (pdc->mode() == pds::Mode::rodl) return ses_.packer.drop(sent.descriptor);
            if (!pdc->initiates()) ses_.target.settle(state.target, sent.descriptor);
        });
        const bool reopens = pdc->fate() == Pdc::Fate::reopen;
        const Scope scope = reopens ? Scope::begun : Scope::all;
        ses::LocalState* const local = pdc->mode() == pds::Mode::rodl ? &local_state_of(*pdc) : nullptr;
        ses_.initiator.fail(state, scope, pdc->status());
        if (local != nullptr) ses_.initiator.fail(local->bulk, scope, pdc->status());
        if (reopens) state.start_afresh();

        Peer& peer = peer_of(*pdc);
        if (pdcs_.carry_out_fate(*pdc, now)) {
            reschedule(*pdc, now);
            continue;
        }
        ses_.target.abandon(state.target);
        ses_.messages.abandon(state.target, SPINDRIFT_PEER_RESET);
        if (state.target.peer_reported) peer.know(Peer::Known::shown);
        local != nullptr ? local_states_.release(*local) : states_.release(state);
        peers_.forget_if_unused(peer);
        if (ses::Backlog* next = starved_.pop_front()) ses_.initiator.wake(*next);
    }
}

void PdcMap::end_peer(Peer& peer, Time now) {
    peer.gone = true;
    ses_.messages.fail_watchers(peer.id, kNever, SPINDRIFT_PEER_GONE);
    ses_.initiator.end_back_offs(peer.ordering);
    if (peer.ordering.backlog != nullptr) ses_.initiator.wake(*peer.ordering.backlog);
    pds::find_pdc_with(peer, [](Pdc& pdc) {
        pdc.give_up(SPINDRIFT_PEER_GONE);
        return false;
    });
    carry_out_fates(now);
}

// Ends an initiator's PDC that is between messages and waits for nothing, and opens it again for what is queued.
void PdcMap::renew_if_quiet(Pdc& pdc, Time now) const {
    ses::PdcState& state = state_of(pdc);
    if (!state.mid_message() && pdc.renew(now)) state.start_afresh();
}

void PdcMap::resume_if_quiet(Pdc& pdc, Time now) const {
    ses::PdcState& state = state_of(pdc);
    if (pdc.mode() == pds::Mode::rodl) return;
    if ((state.paused & ses::SendQueue::kRenewing) != 0) return renew_if_quiet(pdc, now);
    if (pdc.send_window().empty() && !state.mid_message()) state.start_afresh();
}

void PdcMap::expire(Time now) {
    pdcs_.expire(now, [this, now](Pdc& pdc, Pdc::Lapse lapse) {
        if (lapse == Pdc::Lapse::silent_initiator) ses_.target.free_receives(state_of(pdc).target);
        if (lapse == Pdc::Lapse::psn_limit) state_of(pdc).paused |= ses::SendQueue::kRenewing;
        if (lapse == Pdc::Lapse::psn_limit || lapse == Pdc::Lapse::stalled) renew_if_quiet(pdc, now);
        update(&pdc, now);
    });
    backlog_timers_.expire(now, [&](ses::Backlog& backlog, Time) { ses_.initiator.wake(backlog); });
}

bool PdcMap::has_answered(const Peer& peer, Time now) const {
    const Time since = now - ses_.settings.peer_timeout / 8;
    const ses::Backlog* backlog = peer.ordering.backlog;
    return (backlog != nullptr && backlog->answered > std::max(since, Time{})) || heard_since(peer, since);
}

// Gives whether it has started.
bool PdcMap::try_start(Peer& peer, ses::Operation& operation, Time now) {
    if (peer.gone) return false;
    const spindrift_op& request = operation.request;
    const auto current = [&](pds::Kind kind) { return pds::PdcTable::current(peer, request.traffic_class, kind, now); };
    const bool local = peer.in_pod && is_local(request) && (pdcs_.has_short_id() || current(pds::kLocal) != nullptr);
    const pds::Kind kind = local                               ? pds::kLocal
                           : operation.asks_after_rendezvous() ? pds::kSmall
                                                               : kind_of(peer, request, operation.size);
    peer.know(Peer::Known::used);
    Pdc* pdc = current(kind);
    if (pdc == nullptr) adopt(pdc = pdcs_.open(peer, request.traffic_class, kind, has_answered(peer, now), now));
    if (pdc == nullptr) return false;
    if (ses_.timelines)
        ses_.timelines->posted(ses_.initiator.index_of(operation), pdc->ccc().time_held(now), operation.posted);
    ses_.initiator.start_waiting(operation, queue_on(*pdc, request, operation.size));
    return true;
}

void PdcMap::start_flag(const Peer& peer, ses::Backlog& backlog, Time now) {
    ses::Operation* const flag = ses::Initiator::flag_behind_fence(backlog);
    if (flag == nullptr) return;
    std::array<ses::SendQueue*, 3> send_queues{};
    std::size_t count = 0;
    for (const pds::Kind kind : {pds::kSmall, pds::kMedium, pds::kBulk}) {
        if (const Pdc* pdc = pds::PdcTable::current(peer, flag->request.traffic_class, kind, now))
            send_queues.at(count++) = &state_of(*pdc);
    }
    // Its timeline would lack the wait for the fence.
    if (!ses_.timelines) ses_.initiator.start_flag(backlog, *flag, {send_queues.data(), count});
}

// Gives whether the peer is worth waiting for.
bool PdcMap::keep_waiting(const Peer& peer, ses::Backlog& backlog, Time now) {
    const Duration timeout = ses_.settings.peer_timeout;
    if (backlog.starved_since == kNever) {
        backlog.starved_since = now;
        backlog.pings = 0;
    }
    const bool answers = has_answered(peer, now);
    answers ? starved_.ensure(backlog) : starved_.discard(backlog);
    if (backlog.timer.armed()) return true;
    if (answers) {
        backlog.answered = std::max(backlog.answered, now - timeout / 8);
        backlog.pings = 0;
    } else if (backlog.pings >= kLeastPings && now - std::max(backlog.starved_since, backlog.answered) >= timeout) {
        return false;
    } else {
        pdcs_.ping(peer, {peer.id ^ ping_mask_});
        if (backlog.pings < kLeastPings) ++backlog.pings;
    }
    const Duration wait = std::max({kFirstRetry, pdcs_.settings().base_rtt, (now - backlog.starved_since) / 2});
    backlog_timers_.arm_by(backlog, now + std::min(wait, timeout / 16) + Duration{1});
    return true;
}

void PdcMap::start_waiting(ses::Backlog& backlog, Time now) {
    Peer& peer = *peers_.find(backlog.peer);
    ses::Operation* resuming = nullptr;
    while ((resuming = backlog.resuming.front()) != nullptr && try_start(peer, *resuming, now)) {
    }
    ses::Operation* held = nullptr;
    while ((held = ses_.initiator.next_held(backlog)) != nullptr && try_start(peer, *held, now)) {
    }
    if (resuming != nullptr || held != nullptr) {
        if (!peer.gone && keep_waiting(peer, backlog, now)) return;
        const bool keys_differ = pdcs_.settings().format.secured() && !peer.has_our_key;
        ses_.initiator.fail_waiting(backlog, peer.gone     ? SPINDRIFT_PEER_GONE
                                             : keys_differ ? SPINDRIFT_KEY_MISMATCH
                                                           : SPINDRIFT_PEER_TIMEOUT);
    }
    start_flag(peer, backlog, now);
    backlog.starved_since = kNever;
    starved_.discard(backlog);
    backlog_timers_.disarm(backlog);
    ses_.initiator.release_if_done(backlog);
}

void PdcMap::take_ping_answer(const IpAddress& source, wire::Psn psn, Time now) {
    const Peer* peer = peers_.find(psn.raw ^ ping_mask_);
    ses::Backlog* backlog = peer != nullptr && peer->address.ip == source ? peer->ordering.backlog : nullptr;
    if (backlog == nullptr) return;
    backlog->answered = now;
    ses_.initiator.wake(*backlog);
}

}  // namespace spindrift::engine
