// NACKs, and what else a receiver may tell of trouble: marks, reflected CSIG tags and spurious resends.
#include "pds/acks.hpp"

namespace spindrift::pds {
namespace {

using wire::NackCode;

static_assert(SPINDRIFT_CC_CSIG_BANDWIDTH == static_cast<int>(wire::CsigSignal::bandwidth) &&
              SPINDRIFT_CC_CSIG_QUEUE == static_cast<int>(wire::CsigSignal::queue));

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

// Gives the flag for the controller, if it has something to read. A tag that no switch wrote to would pass for an idle
// path.
std::uint32_t Pdc::take_reflection(std::uint8_t ccx_type, std::uint64_t reflection) {
    const std::optional<wire::CsigTag> tag = wire::reflected_tag(reflection);
    if (!wire::carries_reflection(ccx_type) || !tag || tag->locator == 0 || !wire::is_known(tag->signal)) return 0;
    const wire::CsigScale scale{shared_.settings.link_gbps, shared_.settings.base_rtt, shared_.settings.trimming};
    ccc_.congestion.set_csig(static_cast<std::uint32_t>(tag->signal), tag->locator, scale.lower_edge(*tag));
    return SPINDRIFT_CC_CSIG;
}

void Pdc::take_marks_and_losses(bool marked, std::uint32_t spurious, std::uint32_t entropy, Duration rtt, Time now) {
    Counters& counters = shared_.counters;
    cc::RoundTrip& round_trip = ccc_.congestion.round_trip();
    if (marked) {
        ++counters.marks_echoed;
        ccc_.count(&cc::FlowCounters::marks, &cc::PathCounters::marks, entropy);
        if (rtt != Duration::zero() && ccc_.watch.on_mark(shared_.anomalies, peer_ip_, rtt, round_trip.least(), now))
            ++counters.marks_without_delay;
    }
    counters.spurious_retransmits += spurious;
    if (spurious > 0) round_trip.note_spurious_loss();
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
    using namespace wire::pds_field;
    const std::byte* const state = nack.data() + wire::Nack::kSize;
    const bool reflects = kType.read(nack.data()) == wire::PdsType::nack_ccx;
    const std::uint32_t reflected = reflects ? take_reflection(kNccxType.read(state), kNccxStateLow.read(state)) : 0;
    const cc::Signal signal{
        .kind = SPINDRIFT_CC_NACK,
        .flags = SPINDRIFT_CC_TRIMMED | reflected | cc::flag_if(nack.marked(), SPINDRIFT_CC_MARKED) |
                 cc::flag_if(sent.resent, SPINDRIFT_CC_RESENT) |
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
    const Psn psn = nack.psn();
    // That is what some call a window that an opening packet has overrun.
    const bool overran = nack.code() == NackCode::invalid_syn && nack.vendor_code() == 0 && nack.spdcid() != 0 &&
                         psn.raw - start_.raw >= wire::kPacketsPerMpr;
    const NackCode code = overran ? NackCode::psn_out_of_window : nack.code();
    ++shared_.counters.nacks_received;
    if (is_connectionless()) return static_cast<void>(take_ping_answer(nack, now));

    if (code == NackCode::new_start_psn && take_new_start(nack, now)) return;
    if (code == NackCode::invalid_syn && nack.vendor_code() == wire::kCrcDiffers && was_sent_while_opening(psn))
        return fail(SPINDRIFT_CRC_MISMATCH, now);
    // Its payload is the target's job. If that is ours, what differed was the life.
    if (code == NackCode::invalid_syn && nack.vendor_code() == wire::kOtherLife && was_sent_while_opening(psn))
        return fail(nack.payload() == shared_.settings.job ? SPINDRIFT_PEER_GONE : SPINDRIFT_BAD_JOB, now);
    // Some say this of read data that comes before our first ACK, which their own resend will draw again.
    if (code == NackCode::pdc_header_mismatch && standard_ && !initiates()) return;
    if (is_fatal(code) && !nack.of_rudi()) {
        // The target has freed a PDC whose close we had to repeat.
        if (is_closing() && psn == out_.next()) return end_closed();
        if (take_ping_answer(nack, now)) return;
        if (waiting() && !is_closing() && out_.is_outstanding_or_clear(psn)) {
            const bool mtu = code == NackCode::closing_in_error && nack.vendor_code() == wire::kLargePacketsLost;
            return fail(mtu ? SPINDRIFT_MTU_MISMATCH : SPINDRIFT_PEER_RESET, now);
        }
    }
    if (code == NackCode::rod_out_of_order && mode_ == Mode::rod) return take_gap_report(nack, now);
    const bool trimmed = code == NackCode::trimmed || code == NackCode::trimmed_last_hop;
    if (nack.of_rudi() || !(trimmed || is_shortage(code) || asks_for_resend(code)) || !out_.in_flight(psn) ||
        (!asks_for_resend(code) && out_[psn].resent != nack.retx() && (trimmed || !standard_))) {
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
        if (code == NackCode::psn_out_of_window) out_.narrow_to_exclude(psn);
        if (code == NackCode::psn_out_of_window && state_ == State::open) send_clear();  // the last may have been lost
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
