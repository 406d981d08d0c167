// What a receiver says about the packets that we sent, under RUD and ROD.
#include "pds/rud.hpp"
#include "wire/csig.hpp"

namespace spindrift::pds {
namespace {

using wire::NackCode;

constexpr std::uint16_t kServiceTooLong = 0xffff;

constexpr std::uint8_t kPacketsPerAck = 16;  // the most that a receiver lets share one

// An ACK_CCX with a reflection starts with the state of an ACK_CC.
bool has_state(const wire::Packet& ack, wire::CcType type, std::uint8_t ccx_type) {
    if (ack.type == wire::PdsType::ack_cc) [[likely]]
        return ack.sack().cc_type() == type;
    return ack.type == wire::PdsType::ack_ccx && ack.sack().ccx_type() == ccx_type;
}
bool has_nscc_state(const wire::Packet& ack) { return has_state(ack, wire::CcType::nscc, wire::kCcxNsccCsig); }
bool has_credit_state(const wire::Packet& ack) { return has_state(ack, wire::CcType::credit, wire::kCcxCreditCsig); }

static_assert(SPINDRIFT_CC_CSIG_BANDWIDTH == static_cast<int>(wire::CsigSignal::bandwidth) &&
              SPINDRIFT_CC_CSIG_QUEUE == static_cast<int>(wire::CsigSignal::queue));

// Gives the flag for the controller, if it has something to read. A tag that no switch wrote to would pass for an idle
// path.
[[gnu::noinline]] std::uint32_t take_reflection(const Settings& settings, Ccc& ccc, std::uint8_t ccx_type,
                                                std::uint64_t reflection) {
    const std::optional<wire::CsigTag> tag = wire::reflected_tag(reflection);
    if (!wire::carries_reflection(ccx_type) || !tag || tag->locator == 0 || !wire::is_known(tag->signal)) return 0;
    const wire::CsigScale scale{settings.link_gbps, settings.base_rtt, settings.trimming};
    ccc.congestion.set_csig(static_cast<std::uint32_t>(tag->signal), tag->locator, scale.lower_edge(*tag));
    return SPINDRIFT_CC_CSIG;
}

std::uint32_t take_reflection(const Settings& settings, Ccc& ccc, wire::NackView nack) {
    using namespace wire::pds_field;
    if (kType.read(nack.data()) != wire::PdsType::nack_ccx) return 0;
    const std::byte* const state = nack.data() + wire::Nack::kSize;
    return take_reflection(settings, ccc, kNccxType.read(state), kNccxStateLow.read(state));
}

// Zero if the peer does not measure it. One too long for its field is taken to be all of the round trip.
Duration service_time(const wire::Packet& ack, Duration round_trip) {
    const std::uint16_t units = has_nscc_state(ack) ? ack.cc_state().service_time() : 0;
    return units == kServiceTooLong ? round_trip : Duration{128 * units};
}

// Whether the ACK has a response that says more than its CACK does.
bool has_own_response(const wire::Packet& packet) {
    if (packet.next_header == wire::NextHeader::none) return false;
    const wire::AckView ack = packet.ack();
    if (packet.next_header == wire::NextHeader::response && ack.ack_psn() - ack.cack_psn() <= 0 &&
        packet.response().is_default()) {
        return false;
    }
    return packet.ses_response().opcode() != wire::ResponseOpcode::no_response ||
           packet.ses_response().return_code() > wire::ReturnCode::ok;
}

bool is_fatal(NackCode code) {
    using enum NackCode;
    return code == experimental_fatal ||
           wire::is_one_of<invalid_dpdcid, pdc_header_mismatch, closing, closing_in_error,
                           guaranteed_response_unavailable, invalid_syn, pdc_mode_mismatch, unexpected_event>(code);
}

bool is_shortage(NackCode code) {
    using enum NackCode;
    return code == experimental_normal || code == experimental_error ||
           wire::is_one_of<no_pdc_available, no_ccc_available, no_bitmap, no_packet_buffer,
                           no_guaranteed_delivery_available, no_ses_message_available, no_resource, psn_out_of_window>(
               code);
}

bool asks_for_resend(NackCode code) {
    using enum NackCode;
    return wire::is_one_of<trimmed_ack, packet_not_received, ack_with_data, receiver_inferred_loss>(code);
}

}  // namespace

// What the ACK says of the one packet that caused it.
[[gnu::always_inline]] inline void Pdc::describe_trigger(const wire::Packet& packet, const Sent& sent, Time arrived,
                                                         Time now, cc::Signal& signal, Arrivals& arrivals) {
    const bool retx = packet.ack().retx();
    if (has_nscc_state(packet)) signal.penalty = packet.cc_state().window_penalty();
    if (packet.type == wire::PdsType::ack_ccx) [[unlikely]]
        signal.flags |=
            take_reflection(shared_.settings, ccc_, packet.sack().ccx_type(), packet.extended_state().low());
    if (sent.resent || retx) [[unlikely]] {
        signal.flags |= cc::flag_if(sent.resent, SPINDRIFT_CC_RESENT);
        arrivals.spurious += sent.resent && sent.doubted && !retx ? 1 : 0;
        if (!sent.answered_by(retx)) return;
    }
    out_.note_delivered(sent);

    cc::RoundTrip& round_trip = ccc_.congestion.round_trip();
    const Duration floor = shared_.settings.min_rtt;
    const Duration measured = std::max(now - sent.at, Duration{1});
    const Duration floored = std::max(measured, floor);
    const Duration service = service_time(packet, floored);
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
[[gnu::noinline]] void Pdc::time_answer(const wire::Packet& packet, const Sent* sent, Time arrived, Time now) const {
    const Duration least = ccc_.congestion.round_trip().observed().least;
    const Duration round_trip = sent != nullptr ? now - sent->at : least;
    shared_.timing = {
        now, round_trip, least, service_time(packet, round_trip), now - arrived, sent == nullptr || sent->resent};
}

// The response goes first, so that the cumulative ACK cannot pass an error off as a success.
[[gnu::always_inline]] inline Settled Pdc::settle(const wire::Packet& packet, bool has_trigger, Arrivals& arrivals) {
    const Psn psn = packet.ack().ack_psn();
    const Psn cack = packet.ack().cack_psn();
    PacketDescriptor* const first = shared_.settled.get();
    PacketDescriptor* next = first;
    const PacketDescriptor* answered = nullptr;
    const auto list = [&next](const PacketDescriptor& descriptor) { *next++ = descriptor; };
    if (has_trigger && has_own_response(packet)) {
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

[[gnu::noinline]] void Pdc::take_marks_and_losses(wire::AckView ack, const Arrivals& arrivals, cc::Signal& signal,
                                                  Time now) {
    Counters& counters = shared_.counters;
    cc::RoundTrip& round_trip = ccc_.congestion.round_trip();
    if (ack.marked()) {
        ++counters.marks_echoed;
        ccc_.count(&cc::FlowCounters::marks, &cc::PathCounters::marks, signal.entropy);
        signal.flags |= SPINDRIFT_CC_MARKED;
        if (signal.rtt != Duration::zero() &&
            ccc_.watch.on_mark(shared_.anomalies, peer_ip_, signal.rtt, round_trip.least(), now)) {
            ++counters.marks_without_delay;
        }
    }
    counters.spurious_retransmits += arrivals.spurious;
    if (arrivals.spurious > 0) round_trip.note_spurious_loss();
}

Settled Pdc::take_ack(const wire::Packet& packet, Time arrived, Time now) {
    const wire::AckView ack = packet.ack();
    const bool answers_probe = ack.probe();
    const Psn psn = ack.ack_psn();
    ++shared_.counters.acks_received;
    if (is_closing()) [[unlikely]] {
        if (!answers_probe && psn == out_.next()) end_closed();
        return {};
    }
    if (!out_.is_recent(ack.cack_psn()) || (!answers_probe && !out_.has_sent(psn))) [[unlikely]] {
        ++shared_.counters.drop_stale_feedback;
        return {};
    }
    hear(ack.spdcid(), now);
    if (ack.request() == wire::AckRequest::close && initiates()) [[unlikely]]
        retiring_ = true;

    cc::Signal signal{.kind = SPINDRIFT_CC_ACK};
    Arrivals arrivals;
    const Sent* const trigger = !answers_probe && out_.is_open(psn) ? &out_[psn] : nullptr;
    // An ACK that was sent only to carry fetched data tells congestion control no more than a shared one would have.
    const bool deferred = trigger != nullptr && trigger->awaits_response && !trigger->asked && psn == out_.oldest() &&
                          !ack.marked() && packet.type == wire::PdsType::ack_cc && has_nscc_state(packet) &&
                          packet.cc_state().window_penalty() == 0 && ++deferred_acks_ % kPacketsPerAck != 0;
    if (trigger != nullptr && !deferred) describe_trigger(packet, *trigger, arrived, now, signal, arrivals);
    if (answers_probe) out_.note_probe_answered(ack.probe_opaque());
    if (shared_.settings.explain) [[unlikely]]
        time_answer(packet, trigger, arrived, now);
    const Settled settled = settle(packet, trigger != nullptr, arrivals);
    // Once the target has all our requests, only it can tell whether their data is stuck or just waits its turn.
    if (out_.advance() || (answers_probe && out_.empty())) {
        last_progress_ = now;
        pauses_ = 0;
    }
    if (ack.marked() || arrivals.spurious > 0) [[unlikely]]
        take_marks_and_losses(ack, arrivals, signal, now);

    // An ACK with no news is a copy, and each transmission feeds congestion control once.
    if (arrivals.bytes > 0 || trigger != nullptr) probes_ = 0;
    if (deferred) {
        ccc_.congestion.defer_ack(arrivals.bytes);
        return settled;
    }
    if (arrivals.bytes > 0 || trigger != nullptr) {
        signal.bytes = arrivals.bytes;
        ccc_.update_demand(shared_.scheduler);
        ccc_.congestion.on_ack(signal, now);
    }
    if (has_credit_state(packet)) [[unlikely]]
        take_credit(packet.cc_state().credit(), now);
    if (waiting()) {
        find_losses(now);
        watch();
    }
    return settled;
}

// A packet in flight is to go again, for a reason that says nothing of congestion.
void Pdc::withdraw(Psn psn, bool may_still_arrive) {
    out_[psn].doubted |= may_still_arrive;
    out_.mark_lost(psn);
    ccc_.congestion.withdraw(out_[psn].size);
}

void Pdc::take_trim(wire::NackView nack, Time arrived, Time now) {
    const Sent& sent = out_[nack.psn()];
    ++shared_.counters.trims_echoed;
    ccc_.count(&cc::FlowCounters::trims, &cc::PathCounters::trims, sent.entropy);
    const cc::Signal signal{
        .kind = SPINDRIFT_CC_NACK,
        .flags = SPINDRIFT_CC_TRIMMED | take_reflection(shared_.settings, ccc_, nack) |
                 cc::flag_if(nack.marked(), SPINDRIFT_CC_MARKED) | cc::flag_if(sent.resent, SPINDRIFT_CC_RESENT) |
                 cc::flag_if(nack.code() == NackCode::trimmed_last_hop, SPINDRIFT_CC_LAST_HOP),
        .bytes = sent.size,
        .entropy = sent.entropy,
        // A trimmed packet jumps the queues, so its time tells the controller of the path and is no guide to loss.
        .rtt = now == arrived && sent.answered_by(nack.retx()) ? std::max(now - sent.at, shared_.settings.min_rtt)
                                                               : Duration{}};
    out_.mark_lost(nack.psn());
    ccc_.update_demand(shared_.scheduler);
    ccc_.congestion.on_missing(signal, now);
}

void Pdc::take_nack(wire::NackView nack, Time arrived, Time now) {
    const NackCode code = nack.code();
    const Psn psn = nack.psn();
    ++shared_.counters.nacks_received;

    if (code == NackCode::new_start_psn && take_new_start(nack, now)) return;
    if (code == NackCode::invalid_syn && nack.vendor_code() == wire::kCrcDiffers && was_sent_while_opening(psn))
        return fail(SPINDRIFT_CRC_MISMATCH, now);
    if (is_fatal(code) && !nack.of_rudi()) {
        // The target has freed a PDC whose close we had to repeat.
        if (is_closing() && psn == out_.next()) return end_closed();
        if (take_ping_answer(psn, now)) return;
        if (waiting() && !is_closing() && out_.is_outstanding_or_clear(psn)) {
            const bool mtu = code == NackCode::closing_in_error && nack.vendor_code() == wire::kLargePacketsLost;
            return fail(mtu ? SPINDRIFT_MTU_MISMATCH : SPINDRIFT_PEER_RESET, now);
        }
    }
    if (code == NackCode::rod_out_of_order && mode_ == Mode::rod) return take_gap_report(nack, now);
    const bool trimmed = code == NackCode::trimmed || code == NackCode::trimmed_last_hop;
    if (nack.of_rudi() || !(trimmed || is_shortage(code) || asks_for_resend(code)) || !out_.in_flight(psn) ||
        (!asks_for_resend(code) && out_[psn].resent != nack.retx())) {
        ++shared_.counters.drop_stale_feedback;
        return;
    }

    hear(nack.spdcid(), now);
    probes_ = 0;
    if (trimmed) {
        take_trim(nack, arrived, now);
    } else {
        withdraw(psn, asks_for_resend(code));
        if (is_shortage(code)) pause(now);
    }
    if (mode_ == Mode::rod) go_back(psn);
    // A refusal is no progress. But a message may wait for its receiver for as long as that lives, and a peer whose
    // PDCs are all taken needs peer-timeout to find out that some are dead.
    if (!asks_for_resend(code)) last_refused_ = now;
    if (code == NackCode::no_pdc_available) ccc_.peer.alive_by = std::min(ccc_.peer.alive_by, now);
    if ((code == NackCode::no_ses_message_available && mode_ == Mode::rod) ||
        (code == NackCode::no_pdc_available && now - opened_ < shared_.settings.peer_timeout)) {
        last_progress_ = now;
    }
}

}  // namespace spindrift::pds
