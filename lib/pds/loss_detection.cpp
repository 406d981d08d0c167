// Finding what the network lost, and deciding that a peer is gone.
//
// A packet is resent on evidence: a NACK, or word that something sent after it has arrived. Silence is no evidence,
// since on a shared host a peer may lose its core for milliseconds. It is met with probes, whose answers are.
// Where probes are not to be had, or go unanswered, a retransmission timer does their work.
#include "pds/rud.hpp"

namespace spindrift::pds {
namespace {

using namespace std::chrono_literals;
using wire::ControlType;

constexpr Duration kLongestPause = 2ms;
constexpr Duration kNotPolling = 1ms;  // a timer this late shows that we were away, and could not have heard the peer
constexpr std::uint8_t kProbesAlone = 4;
constexpr int kProbesPerDoubling = 3;
// A probe needs the target's id. Before that is known, we ask about a PSN from before the PDC's first, with no
// id. Any peer refuses that with a NACK, which shows just what a probe's answer would: it has seen what we sent before.
constexpr std::uint32_t kPingPsns = 0x1'0000;
Psn first_ping_psn(Psn start) { return start - 1 - kPingPsns; }

}  // namespace

// A probe condemns nothing before its time, so the first leaves as soon as the last packet is overdue and ACKs have
// stopped. Later ones back off gently: a sender that an incast has shut out should be back soon after there is room.
Time Pdc::probe_time() const {
    const cc::RoundTrip& round_trip = ccc_.congestion.round_trip();
    const Duration longest = shared_.settings.peer_timeout / 16 + 1ns;
    if (mode_ == Mode::rodl && paused_until_ != Time{}) return kNever;
    if (!has_probes()) return retransmission_time();
    // The peer's requests say nothing of our packets, and may never stop.
    const Time answered = mode_ == Mode::rodl || !initiates() ? last_progress_ : last_heard_;
    if (probes_ == 0 && mode_ != Mode::rodl) {
        return std::max(last_sent_ + std::min(round_trip.overdue(), longest),
                        answered + std::min(round_trip.margin(), longest));
    }
    const int doublings = std::min(probes_ / kProbesPerDoubling, 24);
    return std::max(last_sent_, answered) + std::min(round_trip.patience() * (std::int64_t{1} << doublings), longest);
}

Time Pdc::retransmission_time() const {
    const Duration timeout = std::min(2 * ccc_.congestion.round_trip().patience() * (1 << std::min<int>(probes_, 24)),
                                      shared_.settings.peer_timeout / 16 + 1ns);
    const Psn psn = out_.first_in_flight();
    return std::max(psn != out_.next() && probes_ == 0 ? out_[psn].at : last_sent_, last_progress_) + timeout;
}

// At first one packet is enough, since its ACK is evidence against the others. But they may keep it out of the window.
void Pdc::retransmit_oldest(Time now) {
    const Psn psn = out_.first_in_flight();
    if (psn == out_.next()) return;
    ++shared_.counters.timeouts;
    out_[psn].doubted = true;
    out_.mark_lost(psn);
    const std::uint8_t timeouts = probes_;
    report_loss(out_[psn], true, now);
    probes_ = timeouts;
    if (timeouts > 1) go_back(psn);
    // An earlier clear may have been lost, and the packet may lie beyond the window without it.
    if (standard_ && state_ == State::open && !is_connectionless()) send_clear();
}

void Pdc::find_losses(Time now) {
    const auto on_loss = [&](const Sent& sent, bool is_tail) { report_loss(sent, is_tail, now); };
    const std::uint32_t lost_before = out_.lost_count();
    // One round trip that spanned a long pause of the peer must not put off recovery until the PDC has failed.
    const Duration patience = std::min(ccc_.congestion.round_trip().patience(), shared_.settings.peer_timeout / 8);
    loss_check_ = out_.find_losses(now, patience, on_loss);
    if (mode_ == Mode::rod && out_.lost_count() != lost_before) go_back(out_.first_lost());
}

void Pdc::probe(Time now) {
    last_sent_ = now;
    if (probes_ < UINT8_MAX) ++probes_;
    if (is_closing()) return send_close(now);
    if (mode_ == Mode::rodl) return rodl_->probe();
    if (out_.owes_clear()) send_clear();
    if (!has_probes()) return retransmit_oldest(now);
    // There is nothing to ask if only a clear was owed, or if all that is missing already waits to be resent.
    if (out_.empty() && demands_[0]->reads_due == 0 && probes_ == 1) return;
    if (out_.lost_count() > 0 && ccc_.congestion.in_flight() == 0) return;

    ++shared_.counters.probes;
    const std::uint16_t number = out_.number_probe();
    if (state_ == State::opening) {
        ping(number);
    } else {
        queue_control({.control_type = ControlType::probe,
                       .ack_requested = true,
                       .probe_opaque = number,
                       .payload = out_.oldest().raw});
        // A peer that has restarted drops a probe, but refuses this. To any other it is harmless.
        if (probes_ > kProbesAlone) {
            queue_control({.control_type = ControlType::ack_request, .ack_requested = true, .psn = out_.clear_psn()});
        }
    }
    // The timer is long for a peer that should answer probes, since it may just have lost its core.
    if (now - std::max(last_heard_, last_progress_) >= shared_.settings.peer_timeout / 2 &&
        out_.in_flight(out_.oldest())) {
        ++shared_.counters.timeouts;
        withdraw(out_.oldest(), true);
    }
}

void Pdc::ping(std::uint16_t number) const {
    if (out_.next() - start_ < 0) return;  // our own PSNs may have come round to those of pings
    queue_control(
        {.control_type = ControlType::ack_request, .ack_requested = true, .psn = first_ping_psn(start_) + number}, 0);
}

spindrift_status Pdc::diagnose(Time now) const {
    const Duration half = shared_.settings.peer_timeout / 2;
    if (had_stray_data_) return SPINDRIFT_REMOTE_ERROR;
    const bool says_hello = mode_ == Mode::rodl && state_ == State::opening;
    if (last_refused_ - last_progress_ > half || (says_hello && last_refused_ > opened_)) return SPINDRIFT_PEER_BUSY;
    if (says_hello && rodl_->is_heard_only_over_ip(now)) return SPINDRIFT_PROFILE_MISMATCH;
    // A peer that answers small packets and never gets a large one sits behind a path that drops them.
    if (last_heard_ - std::max(last_progress_, last_silent_) > half) {
        bool large = demands_[0]->reads_due != 0;
        out_.for_each_open([&](const Sent& sent, bool) { large |= sent.size > kAlwaysFits; });
        return large ? SPINDRIFT_MTU_MISMATCH : SPINDRIFT_PEER_TIMEOUT;
    }
    // A frame with a bad tag draws no reply, so a peer with another key is as silent as one that is not there.
    const bool keys_differ = (shared_.settings.format.secured() && !ccc_.peer.has_our_key) ||
                             shared_.anomalies.seen_after(cc::Anomaly::Kind::key_mismatch, peer_ip_, last_heard_ + 1ns);
    return keys_differ ? SPINDRIFT_KEY_MISMATCH : SPINDRIFT_PEER_TIMEOUT;
}

void Pdc::report_loss(const Sent& sent, bool is_tail, Time now) {
    ccc_.update_demand(shared_.scheduler);
    ccc_.congestion.round_trip().note_loss();
    ccc_.count(&cc::FlowCounters::losses, &cc::PathCounters::losses, sent.entropy);
    ccc_.congestion.on_missing({.kind = is_tail ? SPINDRIFT_CC_TIMEOUT : SPINDRIFT_CC_LOSS,
                                .flags = cc::flag_if(sent.resent, SPINDRIFT_CC_RESENT),
                                .bytes = sent.size,
                                .entropy = sent.entropy},
                               now);
    if (state_ != State::opening) probes_ = 0;
    if (&sent == &out_[out_.oldest()] && !standard_) suspect_size(sent, now);
}

void Pdc::watch() {
    const Time resume = paused_until_ == Time{} ? kNever : paused_until_;
    shared_.recovery_timers.arm_by(
        *this, earliest(probe_time(), loss_check_, resume, last_progress_ + shared_.settings.peer_timeout));
}

// The timer of a busy PDC fires every few round trips, so what is rarely due is looked for then too.
Pdc::Lapse Pdc::on_recovery_timer(Time deadline, Time now) {
    const Settings& settings = shared_.settings;
    const cc::RoundTrip& round_trip = ccc_.congestion.round_trip();
    if (mode_ != Mode::rodl && ccc_.watch.wants_sample(now) && round_trip.least() != Duration::zero()) {
        const bool pinned = ccc_.congestion.window() < 2 * shared_.scheduler.host().link.mtu && !ccc_.ready.empty();
        ccc_.watch.on_sample(shared_.anomalies, peer_ip_, round_trip.smoothed(), pinned, now);
    }
    // Another copy of a refused packet may have got through, and without a packet nothing would arm this timer again.
    if (paused_until_ <= now || !waiting()) paused_until_ = {};
    if (mode_ == Mode::rodl) rodl_->on_recovery_timer(now);

    if (waiting()) {
        // An opening gets no such allowance: the target may have executed it and forgotten, and would execute it again.
        if (now - deadline > kNotPolling && (state_ != State::opening || mode_ == Mode::rodl))
            last_progress_ = std::min(now, last_progress_ + (now - deadline));
        if (now - deadline > settings.peer_timeout / 16 ||
            now - std::max(last_heard_, last_progress_) > settings.peer_timeout / 4)
            last_silent_ = now;
        if (now - last_progress_ >= settings.peer_timeout) {
            fail(diagnose(now), now);
            return Lapse::none;
        }
        if (mode_ != Mode::rodl) find_losses(now);
        if (probe_time() <= now) probe(now);
        watch();
    }

    // Well before its PSNs can repeat. Read data takes one PSN for each request, so the initiator's count covers it.
    if (out_.next().raw - start_.raw < settings.psns_per_connection) return Lapse::none;
    if (mode_ == Mode::rodl) retire(now);
    return mode_ != Mode::rodl && initiates() && settings.format.secured() ? Lapse::psn_limit : Lapse::none;
}

// As a request or a ping.
bool Pdc::was_sent_while_opening(Psn psn) const {
    return state_ == State::opening && (psn.raw - first_ping_psn(start_).raw < kPingPsns || out_.contains(psn));
}

// Gives whether a fatal NACK of this PSN was only the answer to a ping.
bool Pdc::take_ping_answer(wire::NackView nack, Time now) {
    const Psn psn = nack.psn();
    const std::uint32_t number = psn.raw - first_ping_psn(start_).raw;
    if (number >= kPingPsns || out_.is_outstanding_or_clear(psn)) return false;
    ccc_.peer_told_size = true;
    if (nack.payload() != 0) narrow(nack.payload(), now);
    if (state_ != State::opening) return true;
    last_heard_ = now;
    out_.note_probe_answered(static_cast<std::uint16_t>(number));
    find_losses(now);
    watch();
    return true;
}

// The peer is short of something, so give it time.
void Pdc::pause(Time now) {
    if (paused_until_ != Time{}) return;
    const Duration round_trip = ccc_.congestion.round_trip().smoothed();
    paused_until_ = now + std::min(round_trip * (1 << pauses_), std::max(kLongestPause, round_trip));
    if (pauses_ < 16) ++pauses_;
    watch();
}

// A standard peer does not say that it has come.
void Pdc::send_clear() {
    queue_control({.control_type = ControlType::clear_command, .payload = out_.clear_psn().raw});
    if (standard_) out_.note_cack(out_.clear_psn(), 0);
}

}  // namespace spindrift::pds
