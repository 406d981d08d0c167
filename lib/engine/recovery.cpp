#include "engine/recovery.hpp"

#include "engine/lifecycle.hpp"
#include "engine/mismatch.hpp"
#include "engine/outbound.hpp"
#include "engine/replies.hpp"
#include "engine/security.hpp"

namespace spindrift::engine {
namespace {

using namespace std::chrono_literals;
using wire::ControlType;
using State = Connection::State;

constexpr Duration kLongestPause = 2ms;
constexpr Duration kNotPolling = 1ms;  // a timer this late shows that we were away, and could not have heard the peer
constexpr std::uint8_t kProbesAlone = 4;
constexpr int kProbesPerDoubling = 3;
// A probe needs the target's id. Before that is known, we ask about a PSN from before the connection's first, with no
// id. Any peer refuses that with a NACK, which shows just what a probe's answer would: it has seen what we sent before.
constexpr std::uint32_t kPingPsns = 0x1'0000;
Psn first_ping_psn(const Connection& connection) { return connection.start - 1 - kPingPsns; }

// A probe condemns nothing before its time, so the first leaves as soon as the last packet is overdue and ACKs have
// stopped. Later ones back off gently: a sender that an incast has shut out should be back soon after there is room.
Time probe_time(const Core& core, const Connection& connection) {
    const pds::RoundTrip& round_trip = connection.flow.congestion.round_trip();
    const Duration longest = core.config.peer_timeout / 16 + 1ns;
    if (connection.probes == 0) {
        return std::max(connection.last_sent + std::min(round_trip.overdue(), longest),
                        connection.last_heard + std::min(round_trip.margin(), longest));
    }
    const int doublings = std::min(connection.probes / kProbesPerDoubling, 24);
    return std::max(connection.last_sent, connection.last_heard) +
           std::min(round_trip.patience() * (std::int64_t{1} << doublings), longest);
}

void find_losses(Core& core, Connection& connection, Time now) {
    const auto on_loss = [&](const pds::Sent& sent, bool is_tail) {
        report_loss(core, connection, sent, is_tail, now);
    };
    pds::SendWindow& window = connection.out;
    const std::uint32_t lost_before = window.lost_count();
    // One round trip that spanned a long pause of the peer must not put off recovery until the connection has failed.
    const Duration patience =
        std::min(connection.flow.congestion.round_trip().patience(), core.config.peer_timeout / 8);
    connection.loss_check = window.find_losses(now, patience, on_loss);
    if (connection.ordered && window.lost_count() != lost_before) go_back(connection, window.first_lost());
}

// The last resort, for a peer that answers no question of any kind.
void resend_blindly(Core& core, Connection& connection) {
    const Psn psn = connection.out.oldest();
    if (!connection.out.in_flight(psn)) return;
    ++core.counters.timeouts;
    connection.out[psn].doubted = true;
    connection.out.mark_lost(psn);
    connection.flow.congestion.withdraw(connection.out[psn].size);
}

void probe(Core& core, Connection& connection, Time now) {
    pds::SendWindow& window = connection.out;
    connection.last_sent = now;
    if (connection.probes < UINT8_MAX) ++connection.probes;
    if (connection.awaits_close()) return send_close(core, connection);
    if (window.owes_clear()) send_clear(core, connection);
    // There is nothing to ask if only a clear was owed, or if all that is missing already waits to be resent.
    if (window.empty() && connection.reads_due == 0 && connection.probes == 1) return;
    if (window.lost_count() > 0 && connection.flow.congestion.in_flight() == 0) return;

    ++core.counters.probes;
    const std::uint16_t number = window.number_probe();
    if (connection.state == State::opening) {
        queue_control(core, connection,
                      {.control_type = ControlType::ack_request,
                       .ack_requested = true,
                       .psn = first_ping_psn(connection) + number});
    } else {
        queue_control(core, connection,
                      {.control_type = ControlType::probe,
                       .ack_requested = true,
                       .probe_opaque = number,
                       .payload = window.oldest().raw});
        // A peer that has restarted drops a probe, but refuses this. To any other it is harmless.
        if (connection.probes > kProbesAlone) {
            queue_control(core, connection,
                          {.control_type = ControlType::ack_request, .ack_requested = true, .psn = window.clear_psn()});
        }
    }
    if (now - std::max(connection.last_heard, connection.last_progress) >= core.config.peer_timeout / 2) {
        resend_blindly(core, connection);
    }
}

// A peer that answers small packets and never gets a large one sits behind a path that drops them.
spindrift_status diagnose(const Core& core, const Connection& connection) {
    const Duration half = core.config.peer_timeout / 2;
    if (connection.last_refused - connection.last_progress > half) return SPINDRIFT_PEER_BUSY;
    if (connection.last_heard - std::max(connection.last_progress, connection.last_silent) > half) {
        bool large = connection.reads_due != 0;
        connection.out.for_each_open([&](const pds::Sent& sent, bool) { large |= sent.size > kAlwaysFits; });
        return large ? SPINDRIFT_MTU_MISMATCH : SPINDRIFT_PEER_TIMEOUT;
    }
    return keys_differ(core, connection) ? SPINDRIFT_KEY_MISMATCH : SPINDRIFT_PEER_TIMEOUT;
}

// The recovery timer of a busy connection fires every few round trips, so what is rarely due is looked for then.
void inspect(Core& core, Connection& connection, Time now) {
    Flow& flow = connection.flow;
    const pds::RoundTrip& round_trip = flow.congestion.round_trip();
    if (flow.watch.wants_sample(now) && round_trip.least() != Duration::zero()) {
        const bool pinned = flow.congestion.window() < 2 * core.congestion.link.mtu && !flow.ready.empty();
        flow.watch.on_sample(core.anomalies, flow.peer.address.ip, {round_trip.smoothed(), pinned}, now);
    }
    // Read data takes one PSN for each request, so the initiator's count covers both directions.
    if (core.security && connection.initiates() &&
        connection.out.next().raw - connection.start.raw >= core.config.security.psns_per_connection) {
        connection.paused |= ses::Lane::kRenewing;
        resume_if_quiet(core, connection, now);
    }
}

}  // namespace

void report_loss(Core& core, Connection& connection, const pds::Sent& sent, bool is_tail, Time now) {
    Flow& flow = connection.flow;
    update_demand(core, flow);
    flow.congestion.round_trip().note_loss();
    flow.count(&FlowCounters::losses, &PathCounters::losses, sent.entropy);
    flow.congestion.on_missing({.kind = is_tail ? SPINDRIFT_CC_TIMEOUT : SPINDRIFT_CC_LOSS,
                                .flags = pds::flag_if(sent.resent, SPINDRIFT_CC_RESENT),
                                .bytes = sent.size,
                                .entropy = sent.entropy},
                               now);
    if (connection.state != State::opening) connection.probes = 0;
}

void watch(Core& core, Connection& connection) {
    const Time resume = connection.paused_until == Time{} ? kNever : connection.paused_until;
    core.recovery_timers.arm_by(connection, std::min({probe_time(core, connection), connection.loss_check, resume,
                                                      connection.last_progress + core.config.peer_timeout}));
}

void on_recovery_timer(Core& core, Connection& connection, Time deadline, Time now) {
    inspect(core, connection, now);
    if (connection.paused_until <= now || !connection.waiting()) connection.paused_until = {};
    if (connection.waiting()) {
        if (now - deadline > kNotPolling)
            connection.last_progress = std::min(now, connection.last_progress + (now - deadline));
        if (now - deadline > core.config.peer_timeout / 16 ||
            now - std::max(connection.last_heard, connection.last_progress) > core.config.peer_timeout / 4)
            connection.last_silent = now;
        // By now the target may have forgotten an opening packet that it executed, so that one must not go again.
        const bool stale = connection.state == State::opening && now - connection.last_sent >= core.config.peer_timeout;
        if (stale || now - connection.last_progress >= core.config.peer_timeout) {
            return fail_connection(core, connection, diagnose(core, connection), now);
        }
        if (is_behind_narrow_hop(core, connection, now))
            return fail_connection(core, connection, SPINDRIFT_MTU_MISMATCH, now);
        find_losses(core, connection, now);
        if (probe_time(core, connection) <= now) probe(core, connection, now);
        watch(core, connection);
    }
    reschedule(core, connection, now);
}

void follow_up(Core& core, Connection& connection, Time now) {
    find_losses(core, connection, now);
    // The next request carries the clear, but one may not be coming.
    if (connection.out.waits_on_clear() && !has_packet(core, connection)) send_clear(core, connection);
    watch(core, connection);
}

bool was_sent_while_opening(const Connection& connection, Psn psn) {
    return connection.state == State::opening &&
           (psn.raw - first_ping_psn(connection).raw < kPingPsns || connection.out.contains(psn));
}

bool take_ping_answer(Core& core, Connection& connection, Psn psn, Time now) {
    const std::uint32_t number = psn.raw - first_ping_psn(connection).raw;
    if (number >= kPingPsns || connection.out.is_outstanding_or_clear(psn)) return false;
    if (connection.state != State::opening) return true;
    connection.last_heard = now;
    connection.out.note_probe_answered(static_cast<std::uint16_t>(number));
    follow_up(core, connection, now);
    reschedule(core, connection, now);
    return true;
}

void pause(Core& core, Connection& connection, Time now) {
    if (connection.paused_until != Time{}) return;
    const Duration round_trip = connection.flow.congestion.round_trip().smoothed();
    connection.paused_until =
        now + std::min(round_trip * (1 << connection.pauses), std::max(kLongestPause, round_trip));
    if (connection.pauses < 16) ++connection.pauses;
    watch(core, connection);
}

void send_clear(Core& core, const Connection& connection) {
    queue_control(core, connection,
                  {.control_type = ControlType::clear_command, .payload = connection.out.clear_psn().raw});
}

}  // namespace spindrift::engine
