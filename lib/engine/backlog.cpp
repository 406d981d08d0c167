#include "engine/backlog.hpp"

#include "engine/lifecycle.hpp"
#include "engine/pod.hpp"
#include "engine/replies.hpp"
#include "engine/security.hpp"

namespace spindrift::engine {
namespace {

constexpr Duration kFirstRetry = std::chrono::microseconds{100};
constexpr std::uint8_t kLeastPings = 8;  // time for which we were not polled is not the peer's silence

std::uint32_t ping_mask(const Core& core) { return static_cast<std::uint32_t>(core.salt >> 32); }

// Its PSN names the peer. Its id only brings the answer back to this endpoint.
void ping(Core& core, const Peer& peer) {
    Reply* reply = next_reply(core);
    if (reply == nullptr) return;
    ++core.counters.probes;
    const wire::Framer framer{core.route_to(peer.address.ip), core.config.format};
    std::byte* const end =
        write(framer.body(reply->frame.data()), wire::Control{.control_type = wire::ControlType::ack_request,
                                                              .ack_requested = true,
                                                              .psn = Psn{peer.id ^ ping_mask(core)},
                                                              .spdcid = core.ids.id_of(core.pdcs.capacity())});
    const auto port = static_cast<std::uint16_t>(kDynamicPorts | core.random.next());
    reply->length = framer.finish(reply->frame.data(), end, {port, core.config.control_dscp});
}

// Gives whether it has started.
bool try_start(Core& core, Peer& peer, ses::Operation& operation, Time now) {
    const spindrift_op& request = operation.request;
    ses::SendQueue* send_queue = nullptr;
    Duration held{0};
    if (core.pod != nullptr && !operation.is_internal())
        send_queue = local_send_queue_for(core, request, peer, operation.size, now);
    if (send_queue == nullptr) {
        const Ccc::Kind kind = operation.asks_after_rendezvous() ? Ccc::kSmall : kind_of(core, request, operation.size);
        Pdc* pdc = current_pdc_for(core, peer, request.traffic_class, kind, now);
        if (pdc == nullptr) pdc = open_pdc(core, peer, request.traffic_class, kind, now);
        if (pdc == nullptr) return false;
        held = pdc->ccc.time_held(now);
        send_queue = pdc;
    }
    if (core.timelines) core.timelines->posted(core.initiator.index_of(operation), held, operation.posted);
    core.initiator.start_waiting(operation, *send_queue);
    return true;
}

// Gives whether the peer is worth waiting for.
bool keep_waiting(Core& core, const Peer& peer, ses::Backlog& backlog, Time now) {
    const Duration timeout = core.config.peer_timeout;
    if (backlog.starved_since == kNever) {
        backlog.starved_since = now;
        backlog.pings = 0;
    }
    const bool answers = has_answered(core, peer, now);
    answers ? core.starved.ensure(backlog) : core.starved.discard(backlog);
    if (backlog.timer.armed()) return true;

    if (answers) {
        backlog.answered = std::max(backlog.answered, now - timeout / 8);
        backlog.pings = 0;
    } else if (backlog.pings >= kLeastPings && now - std::max(backlog.starved_since, backlog.answered) >= timeout) {
        return false;
    } else {
        ping(core, peer);
        if (backlog.pings < kLeastPings) ++backlog.pings;
    }
    const Duration wait = std::max({kFirstRetry, core.config.base_rtt, (now - backlog.starved_since) / 2});
    core.backlog_timers.arm_by(backlog, now + std::min(wait, timeout / 16) + Duration{1});
    return true;
}

}  // namespace

void start_waiting(Core& core, ses::Backlog& backlog, Time now) {
    Peer& peer = *core.peers.find(backlog.peer);
    ses::Operation* resuming = nullptr;
    while ((resuming = backlog.resuming.front()) != nullptr && try_start(core, peer, *resuming, now)) {
    }
    ses::Operation* held = nullptr;
    while ((held = core.initiator.next_held(backlog)) != nullptr && try_start(core, peer, *held, now)) {
    }
    if (resuming != nullptr || held != nullptr) {
        if (keep_waiting(core, peer, backlog, now)) return;
        const bool keys_differ = core.security && !peer.has_our_key;
        core.initiator.fail_waiting(backlog, keys_differ ? SPINDRIFT_KEY_MISMATCH : SPINDRIFT_PEER_TIMEOUT);
    }
    backlog.starved_since = kNever;
    core.starved.discard(backlog);
    core.backlog_timers.disarm(backlog);
    core.initiator.release_if_done(backlog);
}

bool has_answered(const Core& core, const Peer& peer, Time now) {
    const Time since = now - core.config.peer_timeout / 8;
    const ses::Backlog* backlog = peer.ordering.backlog;
    return (backlog != nullptr && backlog->answered > std::max(since, Time{})) || heard_since(peer, since);
}

void take_starved_ping_answer(Core& core, const IpAddress& source, Psn psn, Time now) {
    const Peer* peer = core.peers.find(psn.raw ^ ping_mask(core));
    ses::Backlog* backlog = peer != nullptr && peer->address.ip == source ? peer->ordering.backlog : nullptr;
    if (backlog == nullptr) return;
    backlog->answered = now;
    core.initiator.wake(*backlog);
}

}  // namespace spindrift::engine
