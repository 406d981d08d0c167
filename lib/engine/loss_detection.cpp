#include "engine/loss_detection.hpp"

#include "engine/lifecycle.hpp"
#include "engine/mismatch.hpp"
#include "engine/outbound.hpp"
#include "engine/replies.hpp"
#include "engine/security.hpp"

namespace spindrift::engine {
namespace {

using namespace std::chrono_literals;
using wire::ControlType;
using State = Pdc::State;

constexpr Duration kLongestPause = 2ms;
constexpr Duration kNotPolling = 1ms;  // a timer this late shows that we were away, and could not have heard the peer
constexpr std::uint8_t kProbesAlone = 4;
constexpr int kProbesPerDoubling = 3;
// A probe needs the target's id. Before that is known, we ask about a PSN from before the PDC's first, with no
// id. Any peer refuses that with a NACK, which shows just what a probe's answer would: it has seen what we sent before.
constexpr std::uint32_t kPingPsns = 0x1'0000;
Psn first_ping_psn(const Pdc& pdc) { return pdc.start - 1 - kPingPsns; }

// A probe condemns nothing before its time, so the first leaves as soon as the last packet is overdue and ACKs have
// stopped. Later ones back off gently: a sender that an incast has shut out should be back soon after there is room.
Time probe_time(const Core& core, const Pdc& pdc) {
    const pds::RoundTrip& round_trip = pdc.ccc.congestion.round_trip();
    const Duration longest = core.config.peer_timeout / 16 + 1ns;
    if (pdc.probes == 0) {
        return std::max(pdc.last_sent + std::min(round_trip.overdue(), longest),
                        pdc.last_heard + std::min(round_trip.margin(), longest));
    }
    const int doublings = std::min(pdc.probes / kProbesPerDoubling, 24);
    return std::max(pdc.last_sent, pdc.last_heard) +
           std::min(round_trip.patience() * (std::int64_t{1} << doublings), longest);
}

void find_losses(Core& core, Pdc& pdc, Time now) {
    const auto on_loss = [&](const pds::Sent& sent, bool is_tail) { report_loss(core, pdc, sent, is_tail, now); };
    pds::SendWindow& window = pdc.out;
    const std::uint32_t lost_before = window.lost_count();
    // One round trip that spanned a long pause of the peer must not put off recovery until the PDC has failed.
    const Duration patience = std::min(pdc.ccc.congestion.round_trip().patience(), core.config.peer_timeout / 8);
    pdc.loss_check = window.find_losses(now, patience, on_loss);
    if (pdc.ordered && window.lost_count() != lost_before) go_back(pdc, window.first_lost());
}

// The last resort, for a peer that answers no question of any kind.
void resend_blindly(Core& core, Pdc& pdc) {
    const Psn psn = pdc.out.oldest();
    if (!pdc.out.in_flight(psn)) return;
    ++core.counters.timeouts;
    pdc.out[psn].doubted = true;
    pdc.out.mark_lost(psn);
    pdc.ccc.congestion.withdraw(pdc.out[psn].size);
}

void probe(Core& core, Pdc& pdc, Time now) {
    pds::SendWindow& window = pdc.out;
    pdc.last_sent = now;
    if (pdc.probes < UINT8_MAX) ++pdc.probes;
    if (pdc.awaits_close()) return send_close(core, pdc);
    if (window.owes_clear()) send_clear(core, pdc);
    // There is nothing to ask if only a clear was owed, or if all that is missing already waits to be resent.
    if (window.empty() && pdc.reads_due == 0 && pdc.probes == 1) return;
    if (window.lost_count() > 0 && pdc.ccc.congestion.in_flight() == 0) return;

    ++core.counters.probes;
    const std::uint16_t number = window.number_probe();
    if (pdc.state == State::opening) {
        queue_control(
            core, pdc,
            {.control_type = ControlType::ack_request, .ack_requested = true, .psn = first_ping_psn(pdc) + number});
    } else {
        queue_control(core, pdc,
                      {.control_type = ControlType::probe,
                       .ack_requested = true,
                       .probe_opaque = number,
                       .payload = window.oldest().raw});
        // A peer that has restarted drops a probe, but refuses this. To any other it is harmless.
        if (pdc.probes > kProbesAlone) {
            queue_control(core, pdc,
                          {.control_type = ControlType::ack_request, .ack_requested = true, .psn = window.clear_psn()});
        }
    }
    if (now - std::max(pdc.last_heard, pdc.last_progress) >= core.config.peer_timeout / 2) {
        resend_blindly(core, pdc);
    }
}

// A peer that answers small packets and never gets a large one sits behind a path that drops them.
spindrift_status diagnose(const Core& core, const Pdc& pdc) {
    const Duration half = core.config.peer_timeout / 2;
    if (pdc.last_refused - pdc.last_progress > half) return SPINDRIFT_PEER_BUSY;
    if (pdc.last_heard - std::max(pdc.last_progress, pdc.last_silent) > half) {
        bool large = pdc.reads_due != 0;
        pdc.out.for_each_open([&](const pds::Sent& sent, bool) { large |= sent.size > kAlwaysFits; });
        return large ? SPINDRIFT_MTU_MISMATCH : SPINDRIFT_PEER_TIMEOUT;
    }
    return keys_differ(core, pdc) ? SPINDRIFT_KEY_MISMATCH : SPINDRIFT_PEER_TIMEOUT;
}

// The recovery timer of a busy PDC fires every few round trips, so what is rarely due is looked for then.
void inspect(Core& core, Pdc& pdc, Time now) {
    Ccc& ccc = pdc.ccc;
    const pds::RoundTrip& round_trip = ccc.congestion.round_trip();
    if (ccc.watch.wants_sample(now) && round_trip.least() != Duration::zero()) {
        const bool pinned = ccc.congestion.window() < 2 * core.congestion.link.mtu && !ccc.ready.empty();
        ccc.watch.on_sample(core.anomalies, ccc.peer.address.ip, {round_trip.smoothed(), pinned}, now);
    }
    // Read data takes one PSN for each request, so the initiator's count covers both directions.
    if (core.security && pdc.initiates() &&
        pdc.out.next().raw - pdc.start.raw >= core.config.security.psns_per_connection) {
        pdc.paused |= ses::SendQueue::kRenewing;
        resume_if_quiet(core, pdc, now);
    }
}

}  // namespace

void report_loss(Core& core, Pdc& pdc, const pds::Sent& sent, bool is_tail, Time now) {
    Ccc& ccc = pdc.ccc;
    update_demand(core, ccc);
    ccc.congestion.round_trip().note_loss();
    ccc.count(&FlowCounters::losses, &PathCounters::losses, sent.entropy);
    ccc.congestion.on_missing({.kind = is_tail ? SPINDRIFT_CC_TIMEOUT : SPINDRIFT_CC_LOSS,
                               .flags = pds::flag_if(sent.resent, SPINDRIFT_CC_RESENT),
                               .bytes = sent.size,
                               .entropy = sent.entropy},
                              now);
    if (pdc.state != State::opening) pdc.probes = 0;
}

void watch(Core& core, Pdc& pdc) {
    const Time resume = pdc.paused_until == Time{} ? kNever : pdc.paused_until;
    core.recovery_timers.arm_by(
        pdc, std::min({probe_time(core, pdc), pdc.loss_check, resume, pdc.last_progress + core.config.peer_timeout}));
}

void on_recovery_timer(Core& core, Pdc& pdc, Time deadline, Time now) {
    inspect(core, pdc, now);
    if (pdc.paused_until <= now || !pdc.waiting()) pdc.paused_until = {};
    if (pdc.waiting()) {
        // An opening gets no such allowance: the target may have executed it and forgotten, and would execute it again.
        if (now - deadline > kNotPolling && pdc.state != State::opening)
            pdc.last_progress = std::min(now, pdc.last_progress + (now - deadline));
        if (now - deadline > core.config.peer_timeout / 16 ||
            now - std::max(pdc.last_heard, pdc.last_progress) > core.config.peer_timeout / 4)
            pdc.last_silent = now;
        if (now - pdc.last_progress >= core.config.peer_timeout) return fail_pdc(core, pdc, diagnose(core, pdc), now);
        if (is_behind_narrow_hop(core, pdc, now)) return fail_pdc(core, pdc, SPINDRIFT_MTU_MISMATCH, now);
        find_losses(core, pdc, now);
        if (probe_time(core, pdc) <= now) probe(core, pdc, now);
        watch(core, pdc);
    }
    reschedule(core, pdc, now);
}

void follow_up(Core& core, Pdc& pdc, Time now) {
    find_losses(core, pdc, now);
    // The next request carries the clear, but one may not be coming.
    if (pdc.out.waits_on_clear() && !has_packet(core, pdc)) send_clear(core, pdc);
    watch(core, pdc);
}

bool was_sent_while_opening(const Pdc& pdc, Psn psn) {
    return pdc.state == State::opening && (psn.raw - first_ping_psn(pdc).raw < kPingPsns || pdc.out.contains(psn));
}

bool take_ping_answer(Core& core, Pdc& pdc, Psn psn, Time now) {
    const std::uint32_t number = psn.raw - first_ping_psn(pdc).raw;
    if (number >= kPingPsns || pdc.out.is_outstanding_or_clear(psn)) return false;
    if (pdc.state != State::opening) return true;
    pdc.last_heard = now;
    pdc.out.note_probe_answered(static_cast<std::uint16_t>(number));
    follow_up(core, pdc, now);
    reschedule(core, pdc, now);
    return true;
}

void pause(Core& core, Pdc& pdc, Time now) {
    if (pdc.paused_until != Time{}) return;
    const Duration round_trip = pdc.ccc.congestion.round_trip().smoothed();
    pdc.paused_until = now + std::min(round_trip * (1 << pdc.pauses), std::max(kLongestPause, round_trip));
    if (pdc.pauses < 16) ++pdc.pauses;
    watch(core, pdc);
}

void send_clear(Core& core, const Pdc& pdc) {
    queue_control(core, pdc, {.control_type = ControlType::clear_command, .payload = pdc.out.clear_psn().raw});
}

}  // namespace spindrift::engine
