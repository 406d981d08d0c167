#pragma once

#include "pds/rud.hpp"
#include "wire/csig.hpp"

// What an ACK does to a RUD or ROD sender, to be inlined into the engine's loop.
namespace spindrift::pds {

inline constexpr std::uint8_t kPacketsPerAck = 16;  // the most that a receiver lets share one

// An ACK_CCX with a reflection starts with the state of an ACK_CC.
inline bool has_state(const wire::Packet& ack, wire::CcType type, std::uint8_t ccx_type) {
    if (ack.type == wire::PdsType::ack_cc) return ack.sack().cc_type() == type;
    return ack.type == wire::PdsType::ack_ccx && ack.sack().ccx_type() == ccx_type;
}
inline bool is_common_state(wire::SackView sack) {
    return sack.cc_type() == wire::CcType::nscc && sack.cc_flags() == wire::kCcFlagExtended;
}
inline bool has_nscc_state(const wire::Packet& ack) { return has_state(ack, wire::CcType::nscc, wire::kCcxNsccCsig); }

// One too long for its field is taken to be all of the round trip.
constexpr Duration service_time(std::uint16_t units, Duration round_trip) {
    return units == 0xffff ? round_trip : Duration{128 * units};
}

// Whether the ACK has a response that says more than its CACK does.
[[gnu::always_inline]] inline bool has_own_response(const wire::Packet& ack, bool is_behind_cack) {
    if (ack.next_header == wire::NextHeader::none) return false;
    if (ack.next_header == wire::NextHeader::response && is_behind_cack && ack.response().is_default()) return false;
    return ack.ses_response().opcode() != wire::ResponseOpcode::no_response ||
           ack.ses_response().return_code() > wire::ReturnCode::ok;
}

// What the ACK says of the one packet that caused it.
template <bool Common>
[[gnu::always_inline]] inline void Pdc::describe_trigger(const wire::Packet& packet, const Sent& sent, Time arrived,
                                                         Time now, cc::Signal& signal, Arrivals& arrivals) {
    const bool retx = !Common && packet.ack().retx();
    const bool nscc = Common || has_nscc_state(packet);
    if (nscc) signal.penalty = packet.cc_state().window_penalty();
    if (packet.type == wire::PdsType::ack_ccx)
        signal.flags |= take_reflection(packet.sack().ccx_type(), packet.extended_state().low());
    if (sent.resent || retx) [[unlikely]] {
        signal.flags |= cc::flag_if(sent.resent, SPINDRIFT_CC_RESENT);
        // It may not say which copy it answers.
        if (standard_) return out_.note_delivered(sent);
        arrivals.spurious += sent.resent && sent.doubted && !retx ? 1 : 0;
        if (!sent.answered_by(retx)) return;
    }
    out_.note_delivered(sent);

    cc::RoundTrip& round_trip = ccc_.congestion.round_trip();
    const Duration floor = shared_.settings.min_rtt;
    const Duration measured = std::max(now - sent.at, Duration{1});
    const Duration floored = std::max(measured, floor);
    const Duration service = service_time(nscc ? packet.cc_state().service_time() : 0, floored);
    if (service >= floored) [[unlikely]]
        ++shared_.counters.rtt_samples_floored;
    signal.rtt = round_trip.sample(measured, service + (now - arrived), floor);
    signal.entropy = sent.entropy;
    if (ccc_.by_path != nullptr) {
        cc::PathCounters& path = (*ccc_.by_path)[sent.entropy];
        ++path.acks;
        path.rtt_ns = static_cast<std::uint32_t>(round_trip.observed().latest.count());
    }
}

// An ACK that answers no packet completes an operation only in place of one that was lost.
[[gnu::noinline]] inline void Pdc::time_answer(const Sent* sent, std::uint16_t service, Time arrived, Time now) const {
    const Duration least = ccc_.congestion.round_trip().observed().least;
    const Duration round_trip = sent != nullptr ? now - sent->at : least;
    shared_.timing = {
        now, round_trip, least, service_time(service, round_trip), now - arrived, sent == nullptr || sent->resent};
}

// The response goes first, so that the cumulative ACK cannot pass an error off as a success.
[[gnu::always_inline]] inline Settled Pdc::settle(const wire::Packet& packet, Psn psn, Psn cack, bool has_trigger,
                                                  Arrivals& arrivals) {
    PacketDescriptor* const first = shared_.settled.get();
    PacketDescriptor* next = first;
    const PacketDescriptor* answered = nullptr;
    const auto list = [&next](const PacketDescriptor& descriptor) { *next++ = descriptor; };
    if (has_trigger && has_own_response(packet, psn - cack <= 0)) {
        // Older packets first, or operations would complete out of order on a link that keeps it.
        if (psn != out_.oldest() && psn - cack <= 0) out_.settle_through(psn - 1, arrivals, list);
        answered = next;
        out_.settle(psn, arrivals, list);
    }
    const bool selective = packet.type != wire::PdsType::ack;
    out_.note_cack(cack, selective ? packet.sack().mpr() : 0);
    out_.settle_through(cack, arrivals, list);
    if (selective && out_.has_sent(cack + 1)) out_.sack(packet.sack().sack_psn(cack), packet.sack().bitmap(), arrivals);
    return {{first, next}, answered};
}

template <bool Common>
[[gnu::always_inline]] inline Settled Pdc::take_ack(const wire::Packet& packet, Time arrived, Time now) {
    const wire::AckView ack = packet.ack();
    const bool answers_probe = !Common && ack.probe();
    const bool marked = !Common && ack.marked();
    const bool nscc = Common || has_nscc_state(packet);
    const Psn psn = ack.ack_psn();
    const Psn cack = ack.cack_psn();
    ++shared_.counters.acks_received;
    if (is_closing()) [[unlikely]] {
        if (!answers_probe && psn == out_.next()) end_closed();
        return {};
    }
    if (!out_.is_recent(cack) || (!answers_probe && !out_.has_sent(psn))) [[unlikely]] {
        ++shared_.counters.drop_stale_feedback;
        return {};
    }
    if (!Common && initiates() && out_.oldest() == start_) learn_extensions(packet, now);
    hear(ack.spdcid(), now);
    if (!Common && ack.request() == wire::AckRequest::close && initiates()) retiring_ = true;

    cc::Signal signal{.kind = SPINDRIFT_CC_ACK, .flags = cc::flag_if(marked, SPINDRIFT_CC_MARKED)};
    Arrivals arrivals;
    const Sent* const trigger = !answers_probe && out_.is_open(psn) ? &out_[psn] : nullptr;
    // An ACK that was sent only to carry fetched data tells congestion control no more than a shared one would have.
    const bool deferred = packet.next_header == wire::NextHeader::response_data && trigger != nullptr &&
                          !trigger->asked && psn == out_.oldest() && !marked && packet.type == wire::PdsType::ack_cc &&
                          nscc && packet.cc_state().window_penalty() == 0 && ++deferred_acks_ % kPacketsPerAck != 0;
    if (trigger != nullptr && !deferred) describe_trigger<Common>(packet, *trigger, arrived, now, signal, arrivals);
    if (answers_probe) out_.note_probe_answered(ack.probe_opaque());
    if (shared_.settings.explain) [[unlikely]]
        time_answer(trigger, nscc ? packet.cc_state().service_time() : 0, arrived, now);
    const Settled settled = settle(packet, psn, cack, trigger != nullptr, arrivals);
    // Once the target has all our requests, only it can tell whether their data is stuck or just waits its turn.
    if (out_.advance() || (answers_probe && out_.empty() && !had_stray_data_)) {
        last_progress_ = now;
        pauses_ = 0;
    }
    if (marked || arrivals.spurious > 0) [[unlikely]]
        take_marks_and_losses(marked, arrivals.spurious, signal.entropy, signal.rtt, now);

    // An ACK with no news is a copy, and each transmission feeds congestion control once.
    if (arrivals.bytes > 0 || trigger != nullptr) {
        probes_ = 0;
        if (deferred) {
            ccc_.congestion.defer_ack(arrivals.bytes);
            return settled;
        }
        signal.bytes = arrivals.bytes;
        ccc_.update_demand(shared_.scheduler);
        ccc_.congestion.on_ack(signal, now);
    }
    if (!nscc && has_state(packet, wire::CcType::credit, wire::kCcxCreditCsig))
        take_credit(packet.cc_state().credit(), now);
    if (waiting()) {
        find_losses(now);
        watch();
    }
    return settled;
}

}  // namespace spindrift::pds
