#include "engine/acks.hpp"

#include "engine/backlog.hpp"
#include "engine/lifecycle.hpp"
#include "engine/loss_detection.hpp"
#include "engine/outbound.hpp"
#include "engine/replay.hpp"
#include "wire/csig.hpp"

namespace spindrift::engine {
namespace {

using wire::NackCode;
using State = Pdc::State;

constexpr std::uint16_t kServiceTooLong = 0xffff;

// Until the target's id is known, any will do, and the PSNs alone vouch for the packet.
Pdc* pdc_of(Core& core, const IpAddress& source, wire::ConnectedView header, bool may_lack_id) {
    Pdc* pdc = core.pdc_for(header.dpdcid(), source);
    if (pdc != nullptr) [[likely]] {
        if (header.spdcid() == 0 ? may_lack_id : header.spdcid() == pdc->peer_id || pdc->state == State::opening) {
            return pdc;
        }
    }
    ++core.counters.drop_no_connection;
    return nullptr;
}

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
[[gnu::noinline]] std::uint32_t take_reflection(Core& core, Ccc& ccc, std::uint8_t ccx_type, std::uint64_t reflection) {
    const std::optional<wire::CsigTag> tag = wire::reflected_tag(reflection);
    if (!wire::carries_reflection(ccx_type) || !tag || tag->locator == 0 || !wire::is_known(tag->signal)) return 0;
    const wire::CsigScale scale{core.config.link_gbps, core.config.base_rtt, core.config.trimming};
    ccc.congestion.set_csig(static_cast<std::uint32_t>(tag->signal), tag->locator, scale.lower_edge(*tag));
    return SPINDRIFT_CC_CSIG;
}

std::uint32_t take_reflection(Core& core, Ccc& ccc, wire::NackView nack) {
    using namespace wire::pds_field;
    if (kType.read(nack.data()) != wire::PdsType::nack_ccx) return 0;
    const std::byte* const state = nack.data() + wire::Nack::kSize;
    return take_reflection(core, ccc, kNccxType.read(state), kNccxStateLow.read(state));
}

// Zero if the peer does not measure it. One too long for its field is taken to be all of the round trip.
Duration service_time(const wire::Packet& ack, Duration round_trip) {
    const std::uint16_t units = has_nscc_state(ack) ? ack.cc_state().service_time() : 0;
    return units == kServiceTooLong ? round_trip : Duration{128 * units};
}

// What the ACK says of the one packet that caused it.
void describe_trigger(Core& core, Pdc& pdc, const wire::Packet& packet, Time arrived, Time now, pds::Signal& signal,
                      pds::Arrivals& arrivals) {
    const wire::AckView ack = packet.ack();
    const pds::Sent& sent = pdc.out[ack.ack_psn()];
    if (has_nscc_state(packet)) signal.penalty = packet.cc_state().window_penalty();
    if (packet.type == wire::PdsType::ack_ccx) [[unlikely]]
        signal.flags |= take_reflection(core, pdc.ccc, packet.sack().ccx_type(), packet.extended_state().low());
    if (sent.resent) [[unlikely]] {
        signal.flags |= SPINDRIFT_CC_RESENT;
        arrivals.spurious += sent.doubted && !ack.retx() ? 1 : 0;
    }
    if (!sent.answered_by(ack.retx())) [[unlikely]]
        return;
    pdc.out.note_delivered(sent);

    Ccc& ccc = pdc.ccc;
    const Duration measured = std::max(now - sent.at, Duration{1});
    const Duration floored = std::max(measured, core.config.min_rtt);
    const Duration service = service_time(packet, floored);
    core.counters.rtt_samples_floored += service >= floored ? 1 : 0;
    signal.rtt = ccc.congestion.round_trip().sample(measured, service + (now - arrived), core.config.min_rtt);
    signal.entropy = sent.entropy;
    if (ccc.by_path != nullptr) {
        PathCounters& path = (*ccc.by_path)[sent.entropy];
        ++path.acks;
        path.rtt_ns = static_cast<std::uint32_t>(ccc.congestion.round_trip().observed().latest.count());
    }
}

void explain_ack(Core& core, const Pdc& pdc, const wire::Packet& packet, bool has_trigger, Time arrived, Time now) {
    const Duration least = pdc.ccc.congestion.round_trip().observed().least;
    const pds::Sent* sent = has_trigger ? &pdc.out[packet.ack().ack_psn()] : nullptr;
    const Duration round_trip = sent != nullptr ? now - sent->at : least;
    // An ACK that answers no packet completes an operation only in place of one that was lost.
    core.timelines->set_answer(
        {now, round_trip, least, service_time(packet, round_trip), now - arrived, sent == nullptr || sent->resent});
}

// The response goes first, so that the cumulative ACK cannot pass an error off as a success.
void settle(Core& core, Pdc& pdc, const wire::Packet& packet, bool has_trigger, Time now, pds::Arrivals& arrivals) {
    const wire::AckView ack = packet.ack();
    pds::SendWindow& window = pdc.out;
    const auto by_default = [&](const pds::PacketDescriptor& descriptor) {
        if (pdc.initiates()) return core.initiator.settle(descriptor, now);
        core.target.settle(pdc.target_state, descriptor);
    };
    // CACK says all that a default response to a packet behind it does.
    const bool implied = packet.next_header == wire::NextHeader::response && ack.ack_psn() - ack.cack_psn() <= 0 &&
                         packet.response().is_default();
    if (has_trigger && !implied && packet.next_header != wire::NextHeader::none &&
        (packet.ses_response().opcode() != wire::ResponseOpcode::no_response ||
         !ses::is_success(packet.ses_response().return_code()))) {
        // Older packets first, or operations would complete out of order on a link that keeps it.
        if (ack.ack_psn() != window.oldest() && ack.ack_psn() - ack.cack_psn() <= 0) {
            window.settle_through(ack.ack_psn() - 1, arrivals, by_default);
        }
        window.settle(ack.ack_psn(), arrivals, [&](const pds::PacketDescriptor& descriptor) {
            if (pdc.initiates()) return core.initiator.settle(descriptor, packet, now);
            by_default(descriptor);
        });
    }
    const bool selective = packet.type != wire::PdsType::ack;
    window.note_cack(ack.cack_psn(), selective ? packet.sack().mpr() : 0);
    window.settle_through(ack.cack_psn(), arrivals, by_default);
    if (selective && window.has_sent(ack.cack_psn() + 1))
        window.sack(packet.sack().sack_psn(ack.cack_psn()), packet.sack().bitmap(), arrivals);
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

void take_trim(Core& core, Pdc& pdc, wire::NackView nack, Time arrived, Time now) {
    const pds::Sent& sent = pdc.out[nack.psn()];
    ++core.counters.trims_echoed;
    pdc.ccc.count(&FlowCounters::trims, &PathCounters::trims, sent.entropy);
    const pds::Signal signal{
        .kind = SPINDRIFT_CC_NACK,
        .flags = SPINDRIFT_CC_TRIMMED | take_reflection(core, pdc.ccc, nack) |
                 pds::flag_if(nack.marked(), SPINDRIFT_CC_MARKED) | pds::flag_if(sent.resent, SPINDRIFT_CC_RESENT) |
                 pds::flag_if(nack.code() == NackCode::trimmed_last_hop, SPINDRIFT_CC_LAST_HOP),
        .bytes = sent.size,
        .entropy = sent.entropy,
        // A trimmed packet jumps the queues, so its time tells the controller of the path and is no guide to loss.
        .rtt = now == arrived && sent.answered_by(nack.retx()) ? std::max(now - sent.at, core.config.min_rtt)
                                                               : Duration{}};
    pdc.out.mark_lost(nack.psn());
    update_demand(core, pdc.ccc);
    pdc.ccc.congestion.on_missing(signal, now);
}

}  // namespace

void take_ack(Core& core, IpAddress source, const wire::Packet& packet, Time arrived, Time now) {
    const wire::AckView ack = packet.ack();
    Pdc* found = pdc_of(core, source, ack, false);
    if (found == nullptr) return;
    Pdc& pdc = *found;
    pds::SendWindow& window = pdc.out;
    ++core.counters.acks_received;
    if (pdc.awaits_close()) [[unlikely]] {
        if (!ack.probe() && ack.ack_psn() == window.next()) release_closed(core, pdc, now);
        return;
    }
    if (!window.is_recent(ack.cack_psn()) || (!ack.probe() && !window.has_sent(ack.ack_psn()))) [[unlikely]] {
        ++core.counters.drop_stale_feedback;
        return;
    }
    hear(pdc, ack.spdcid(), now);

    pds::Signal signal{.kind = SPINDRIFT_CC_ACK};
    pds::Arrivals arrivals;
    const bool has_trigger = !ack.probe() && window.is_open(ack.ack_psn());
    if (has_trigger) describe_trigger(core, pdc, packet, arrived, now, signal, arrivals);
    if (ack.probe()) window.note_probe_answered(ack.probe_opaque());
    if (core.timelines) [[unlikely]]
        explain_ack(core, pdc, packet, has_trigger, arrived, now);
    settle(core, pdc, packet, has_trigger, now, arrivals);
    // Once the target has all our requests, only it can tell whether their data is stuck or just waits its turn.
    if (window.advance() || (ack.probe() && window.empty())) {
        pdc.last_progress = now;
        pdc.pauses = 0;
    }

    Ccc& ccc = pdc.ccc;
    if (ack.marked()) {
        ++core.counters.marks_echoed;
        ccc.count(&FlowCounters::marks, &PathCounters::marks, signal.entropy);
        signal.flags |= SPINDRIFT_CC_MARKED;
        if (signal.rtt != Duration::zero() && ccc.watch.on_mark(core.anomalies, ccc.peer.address.ip, signal.rtt,
                                                                ccc.congestion.round_trip().least(), now)) {
            ++core.counters.marks_without_delay;
        }
    }
    if (arrivals.spurious > 0) [[unlikely]] {
        core.counters.spurious_retransmits += arrivals.spurious;
        ccc.congestion.round_trip().note_spurious_loss();
    }
    // An ACK with no news is a copy, and each transmission feeds congestion control once.
    if (arrivals.bytes > 0 || has_trigger) {
        signal.bytes = arrivals.bytes;
        update_demand(core, ccc);
        ccc.congestion.on_ack(signal, now);
        pdc.probes = 0;
    }
    if (has_credit_state(packet)) [[unlikely]] {
        take_credit(core, ccc, packet.cc_state().credit(), now);
    }
    if (pdc.paused != 0) [[unlikely]]
        resume_if_quiet(core, pdc, now);
    if (pdc.waiting()) follow_up(core, pdc, now);
    if (!pdc.is_drained() || !ccc.ready.empty() || ccc.congestion.next_timer() != kNever) reschedule(core, pdc, now);
    reschedule_woken(core, now);
    if (ack.request() == wire::AckRequest::close || pdc.retiring) [[unlikely]]
        retire(core, pdc, now);
}

void take_nack(Core& core, const wire::Envelope& envelope, wire::NackView nack, Time arrived, Time now) {
    if (nack.spdcid() == 0) take_starved_ping_answer(core, envelope.source(), nack.psn(), now);
    Pdc* found = pdc_of(core, envelope.source(), nack, true);
    if (found == nullptr) return;
    Pdc& pdc = *found;
    const NackCode code = nack.code();
    const Psn psn = nack.psn();
    ++core.counters.nacks_received;

    if (code == NackCode::new_start_psn && take_new_start(core, pdc, nack, now)) return;
    if (code == NackCode::invalid_syn && nack.vendor_code() == wire::kCrcDiffers && was_sent_while_opening(pdc, psn))
        return fail_pdc(core, pdc, SPINDRIFT_CRC_MISMATCH, now);
    if (is_fatal(code) && !nack.of_rudi()) {
        // The target has freed a PDC whose close we had to repeat.
        if (pdc.awaits_close() && psn == pdc.out.next()) return release_closed(core, pdc, now);
        if (take_ping_answer(core, pdc, psn, now)) return;
        if (pdc.waiting() && !pdc.awaits_close() && pdc.out.is_outstanding_or_clear(psn)) {
            const bool mtu = code == NackCode::closing_in_error && nack.vendor_code() == wire::kLargePacketsLost;
            return fail_pdc(core, pdc, mtu ? SPINDRIFT_MTU_MISMATCH : SPINDRIFT_PEER_RESET, now);
        }
    }
    if (code == NackCode::rod_out_of_order && pdc.ordered) return take_gap_report(core, pdc, nack, now);
    const bool trimmed = code == NackCode::trimmed || code == NackCode::trimmed_last_hop;
    if (nack.of_rudi() || !(trimmed || is_shortage(code) || asks_for_resend(code)) || !pdc.out.in_flight(psn) ||
        (!asks_for_resend(code) && pdc.out[psn].resent != nack.retx())) {
        ++core.counters.drop_stale_feedback;
        return;
    }

    hear(pdc, nack.spdcid(), now);
    pdc.probes = 0;
    if (trimmed) {
        take_trim(core, pdc, nack, arrived, now);
    } else {
        pdc.out[psn].doubted |= asks_for_resend(code);
        pdc.out.mark_lost(psn);
        pdc.ccc.congestion.withdraw(pdc.out[psn].size);
        if (is_shortage(code)) pause(core, pdc, now);
    }
    if (pdc.ordered) go_back(pdc, psn);
    // A refusal is no progress. But a message may wait for its receiver for as long as that lives, and a peer whose
    // PDCs are all taken needs peer-timeout to find out that some are dead.
    if (!asks_for_resend(code)) pdc.last_refused = now;
    if (code == NackCode::no_pdc_available) pdc.ccc.peer.alive_by = std::min(pdc.ccc.peer.alive_by, now);
    if ((code == NackCode::no_ses_message_available && pdc.ordered) ||
        (code == NackCode::no_pdc_available && now - pdc.opened < core.config.peer_timeout)) {
        pdc.last_progress = now;
    }
    reschedule(core, pdc, now);
}

void take_credit(Core& core, Ccc& ccc, std::uint32_t units, Time now) {
    ++core.counters.credits_received;
    update_demand(core, ccc);
    ccc.congestion.on_credit(units, now);
    reschedule(core, ccc, now);
}

}  // namespace spindrift::engine
