#include "engine/inbound.hpp"

#include "engine/acks.hpp"
#include "engine/cnp.hpp"
#include "engine/lifecycle.hpp"
#include "engine/loss_detection.hpp"
#include "engine/mismatch.hpp"
#include "engine/outbound.hpp"
#include "engine/pod.hpp"
#include "engine/replies.hpp"
#include "engine/rod.hpp"
#include "engine/security.hpp"
#include "wire/csig.hpp"

namespace spindrift::engine {
namespace {

using wire::ControlType;
using wire::NackCode;
using wire::PdsType;
using State = Pdc::State;

pds::Trigger trigger_of(const wire::Envelope& envelope, wire::SequencedView header, Time arrived) {
    return {.psn = header.psn(),
            .entropy = envelope.entropy(),
            .arrived = arrived,
            .marked = envelope.marked(),
            .retx = header.retx()};
}

// The PDC of a request or control packet, if it has one already.
[[gnu::always_inline]] inline Pdc* find_pdc(const Core& core, const wire::Envelope& envelope,
                                            wire::SequencedView header) {
    if (header.syn()) [[unlikely]]
        return find_opened(core, envelope.source(), header);
    Pdc* pdc = core.pdc_for(header.dpdcid(), envelope);
    if (pdc == nullptr) return nullptr;
    if (pdc->state != State::opening) [[likely]]
        return pdc->peer_id == header.spdcid() ? pdc : nullptr;
    // The target's packet has overtaken the ACK that would have told us its id, so its PSN must vouch for it.
    return header.spdcid() != 0 && header.psn().raw - pdc->in.cack().raw <= pds::kWindowPsns ? pdc : nullptr;
}

void refuse_stray(Core& core, const wire::Envelope& envelope, wire::SequencedView header, Time now) {
    if (header.dpdcid() != 0) ++core.counters.drop_no_connection;  // without an id it is a ping, and this is its answer
    const bool id_in_use = core.pdcs.find(core.ids.slot_of(header.dpdcid())) != nullptr;
    queue_stray_nack(core, envelope, header, id_in_use ? NackCode::pdc_header_mismatch : NackCode::invalid_dpdcid, now);
}

void ask_credit(Core& core, Pdc& pdc, std::uint8_t ccc_id, std::uint32_t target, const pds::Signal& signal, Time now) {
    Ccc& ccc = pdc.ccc;
    ccc.credit_route = &pdc;
    if (core.credit.on_request(ccc, ccc_id, target, signal, now)) queue_credit(core, ccc);
}

void take_credit_target(Core& core, Pdc& pdc, const wire::Envelope& envelope, const wire::Packet& packet, Time now) {
    const pds::Signal signal{.kind = SPINDRIFT_CC_DATA,
                             .flags = pds::flag_if(envelope.marked(), SPINDRIFT_CC_MARKED) |
                                      pds::flag_if(envelope.trimmed(), SPINDRIFT_CC_TRIMMED) |
                                      pds::flag_if(envelope.trimmed_at_last_hop(), SPINDRIFT_CC_LAST_HOP),
                             .bytes = core.charge_for(envelope.nominal_size(), packet.payload.size())};
    ask_credit(core, pdc, packet.request_credit().ccc_id(), packet.request_credit().credit_target(), signal, now);
}

// Nothing has verified a trimmed packet, so it opens nothing and marks nothing as received.
[[gnu::noinline]] void take_trimmed(Core& core, const wire::Envelope& envelope, const wire::Packet& packet, Time now) {
    ++core.counters.trims_received;
    const wire::RequestView header = packet.request();
    const NackCode code = envelope.trimmed_at_last_hop() ? NackCode::trimmed_last_hop : NackCode::trimmed;
    Pdc* pdc = find_pdc(core, envelope, header);
    if (pdc == nullptr || pdc->state == State::opening) {
        if (header.syn() || !core.security) return queue_stray_nack(core, envelope, header, code, now);
        ++core.counters.drop_no_connection;
        return;
    }
    const pds::Arrival arrival = pdc->in.classify(header.psn());
    if (arrival == pds::Arrival::beyond_window || arrival == pds::Arrival::cleared) {
        ++core.counters.drop_out_of_window;
        return;
    }
    if (!pdc->ccc.trim_replies.take(now)) {
        ++core.counters.replies_suppressed;
        return;
    }
    // It may be the packet that asked for an ACK, and its resend may be waiting for the room that this gives.
    if (!pdc->unreported.empty()) queue_ack(core, *pdc, now);
    queue_nack(core, *pdc, code, trigger_of(envelope, header, now), wire::reflection_of(envelope));
    // A credit target lasts, so under TSS it is taken only from a packet that proves it.
    if (asks_credit(packet.type) && !core.security) take_credit_target(core, *pdc, envelope, packet, now);
}

// Answers a PSN that was executed before, with the response that it had then.
void repeat_ack(Core& core, Pdc& pdc, const pds::Trigger& trigger, Time now) {
    if (!pdc.unreported.empty()) queue_ack(core, pdc, now);
    pdc.unreported.add(trigger, 0, true, pdc.in);
    queue_ack(core, pdc, now, pdc.in.stored(trigger.psn));
}

// Gives whether the PSN is new, and deals with it if it is not.
[[gnu::always_inline]] inline bool screen(Core& core, Pdc& pdc, const pds::Trigger& trigger, Time now) {
    const pds::Arrival arrival = pdc.in.classify(trigger.psn);
    if (arrival == pds::Arrival::fresh) [[likely]] {
        if (pdc.ordered) return arrives_in_order(core, pdc, trigger);
        if (!pdc.unreported.can_add(trigger.psn, pdc.in)) queue_ack(core, pdc, now);
        return true;
    }
    ++(arrival == pds::Arrival::beyond_window ? core.counters.drop_out_of_window : core.counters.duplicates);
    if (arrival == pds::Arrival::duplicate) repeat_ack(core, pdc, trigger, now);
    return false;
}

[[gnu::always_inline]] inline void acknowledge(Core& core, Pdc& pdc, const pds::Trigger& trigger, std::uint32_t size,
                                               bool asked, const pds::Response* guaranteed, Time now) {
    if (guaranteed != nullptr) {
        pdc.in.accept(trigger.psn, *guaranteed);
    } else {
        pdc.in.accept(trigger.psn);
    }
    pdc.received_bytes += size;
    const bool due = pdc.unreported.add(trigger, size, asked, pdc.in);
    // While a stored response holds CACK back, only an ACK of its own can settle a packet.
    if (trigger.marked || trigger.retx || pdc.in.stores_responses()) {
        queue_ack(core, pdc, now, guaranteed);
    } else if (due) {
        core.ack_pending.ensure(pdc);
    }
}

[[gnu::always_inline]] inline bool try_fast_path(Core& core, Pdc& pdc, const wire::Packet& packet, Time now) {
    if (pdc.throttled || !core.target.try_fast_path(pdc.target_state, packet)) return false;
    if (!pdc.target_state.unsent.empty() && !pdc.ready.linked()) reschedule(core, pdc, now);
    return true;
}

// A read or a receipt under such a key may overtake the ACK that says that the message was deferred.
void note_deferral(Core& core, const Peer& peer, std::uint64_t key) {
    const Pdc* ours = core.pdcs.find(core.ids.slot_of(static_cast<std::uint16_t>(key >> 32)));
    const Psn psn{static_cast<std::uint32_t>(key)};
    if (ours != nullptr && &ours->ccc.peer == &peer && ours->initiates() && ours->out.is_open(psn))
        core.initiator.defer(ours->out[psn].descriptor, ses::deferred_key(ours->id, psn));
}

// Gives whether the packet was accepted.
[[gnu::noinline]] bool execute(Core& core, Pdc& pdc, const wire::Packet& packet, pds::Trigger& trigger,
                               std::uint32_t size, Time now) {
    const Ccc& ccc = pdc.ccc;
    if (pdc.throttled && !core.admission.may_try_key(ccc.peer.address.ip, now)) [[unlikely]] {
        ++core.counters.requests_throttled;
        queue_nack(core, pdc, NackCode::no_resource, trigger);
        return false;
    }
    // A receipt for a rendezvous is a no-op on whichever PDC its sender has at hand.
    const bool of_message =
        pdc.ordered ? ses::Messages::owns(pdc.target_state, packet) : ses::Messages::is_signal(packet);
    if (!pdc.ordered && packet.next_header == wire::NextHeader::request_standard &&
        ses::is_deferred_key(packet.standard_request().match_bits())) [[unlikely]] {
        note_deferral(core, ccc.peer, packet.standard_request().match_bits());
    }
    pds::Response response;
    const bool oldest = trigger.psn == pdc.in.cack() + 1;
    const bool can_store = pdc.in.can_store(trigger.psn);
    const ses::Verdict verdict = !can_store   ? ses::Verdict::busy
                                 : of_message ? core.messages.execute(pdc.target_state, packet, response, now)
                                              : core.target.execute(pdc.target_state, packet, oldest, response);
    if (verdict == ses::Verdict::busy) [[unlikely]] {
        ++core.counters.drop_no_resource;
        const NackCode code = !can_store   ? NackCode::no_guaranteed_delivery_available
                              : of_message ? NackCode::no_ses_message_available
                                           : NackCode::no_resource;
        queue_nack(core, pdc, code, trigger);
        return false;
    }
    if (response.code != wire::ReturnCode::ok) [[unlikely]] {
        using enum wire::ReturnCode;
        const bool mere_retry = wire::is_one_of<no_match, initiator_error, cancelled>(response.code);
        core.counters.requests_refused += mere_retry ? 0 : 1;
        if (response.code == wire::ReturnCode::bad_key) {
            pdc.throttled = true;
            core.admission.note_bad_key(ccc.peer.address.ip, now);
        }
    }
    if (of_message && core.ack_pending.empty() && !packet.ses_request().delivery_complete())
        core.delayed_ack = trigger.psn;
    const bool asked = packet.request().ack_requested() || packet.request().syn();
    acknowledge(core, pdc, trigger, size, asked, verdict == ses::Verdict::guaranteed ? &response : nullptr, now);
    if (!pdc.target_state.unsent.empty() && !pdc.ready.linked()) reschedule(core, pdc, now);
    if (of_message) reschedule_woken(core, now);
    return true;
}

void take_read_data(Core& core, Pdc& pdc, const wire::Packet& packet, const pds::Trigger& trigger, std::uint32_t size,
                    Time now) {
    if (core.timelines) [[unlikely]] {
        const Duration least = pdc.ccc.congestion.round_trip().least();
        const Duration unpolled = now - trigger.arrived;
        core.timelines->set_answer({now, least + unpolled, least, {}, unpolled, trigger.retx});
    }
    if (core.initiator.place(pdc, packet, now)) {
        pdc.last_progress = now;
    } else {
        ++core.counters.drop_malformed;
    }
    acknowledge(core, pdc, trigger, size, packet.request().ack_requested(), nullptr, now);
    reschedule_woken(core, now);
}

// The PDC of a packet that takes a PSN. An opening packet makes one.
[[gnu::always_inline]] inline Pdc* pdc_of(Core& core, const wire::Envelope& envelope, const wire::Packet& packet,
                                          Time now) {
    const wire::SequencedView header = packet.sequenced();
    if (Pdc* pdc = find_pdc(core, envelope, header)) [[likely]]
        return pdc;
    if (header.syn()) return accept_pdc(core, envelope, packet, now);
    refuse_stray(core, envelope, header, now);
    return nullptr;
}

[[gnu::noinline]] void take_request(Core& core, const wire::Envelope& envelope, const wire::Packet& packet,
                                    Time arrived, Time now) {
    const wire::RequestView header = packet.request();
    const bool forward = wire::is_ses_request(packet.next_header);
    // Requests go from initiator to target, and may open a PDC. Read data goes the other way, and may not.
    if (!forward && header.syn()) [[unlikely]] {
        ++core.counters.drop_malformed;
        return;
    }
    Pdc* pdc = pdc_of(core, envelope, packet, now);
    if (pdc == nullptr) [[unlikely]]
        return;
    if (pdc->initiates() == forward) [[unlikely]] {
        ++core.counters.drop_malformed;
        return;
    }
    if (pdc->ordered != is_ordered(packet.type)) [[unlikely]] {
        ++core.counters.drop_malformed;
        return queue_stray_nack(core, envelope, header, NackCode::pdc_mode_mismatch, now);
    }
    hear(*pdc, header.spdcid(), now);

    pds::Trigger trigger = trigger_of(envelope, header, arrived);
    if (packet.next_header == wire::NextHeader::request_standard)
        trigger.message_id = packet.standard_request().message_id();
    if (!screen(core, *pdc, trigger, now)) return;
    pdc->in.clear_through(header.clear_psn());
    if (envelope.csig_size != 0) [[unlikely]]
        pdc->reflection = wire::reflection_of(envelope);
    if (!forward) {
        take_read_data(core, *pdc, packet, trigger, envelope.nominal_size(), now);
    } else if (!pdc->target_state.failed && try_fast_path(core, *pdc, packet, now)) {
        acknowledge(core, *pdc, trigger, envelope.nominal_size(), header.ack_requested() || header.syn(), nullptr, now);
    } else if (!execute(core, *pdc, packet, trigger, envelope.nominal_size(), now)) {
        return;
    }
    if (trigger.marked) [[unlikely]]
        note_mark(core, *pdc, trigger.psn, now);
    if (asks_credit(packet.type)) take_credit_target(core, *pdc, envelope, packet, now);
}

void take_ack_request(Core& core, Pdc& pdc, const pds::Trigger& trigger, Time now) {
    const pds::Arrival arrival = pdc.in.classify(trigger.psn);
    if (arrival == pds::Arrival::duplicate) repeat_ack(core, pdc, trigger, now);
    if (arrival == pds::Arrival::fresh) queue_nack(core, pdc, NackCode::packet_not_received, trigger);
}

void take_close(Core& core, Pdc& pdc, const pds::Trigger& trigger, Time now) {
    if (pdc.initiates() || pdc.in.classify(trigger.psn) != pds::Arrival::fresh) {
        ++core.counters.drop_out_of_window;
        return;
    }
    repeat_ack(core, pdc, trigger, now);
    release_closed(core, pdc, now);
}

[[gnu::noinline]] void take_control(Core& core, const wire::Envelope& envelope, const wire::Packet& packet,
                                    Time arrived, Time now) {
    using enum ControlType;
    const wire::ControlView header = packet.control();
    const ControlType type = header.control_type();
    const bool may_open = type == noop || type == negotiation;
    if (may_open ? header.is_rod() : header.syn()) {
        ++core.counters.drop_unsupported;
        return;
    }
    const bool has_psn = may_open || wire::is_one_of<ack_request, close_command, close_request>(type);
    Pdc* found = has_psn ? pdc_of(core, envelope, packet, now) : core.pdc_for(header.dpdcid(), envelope);
    if (!has_psn && found != nullptr && found->state == State::opening) {
        // The first credit often overtakes the first ACK. It is taken, but without a PSN it cannot vouch for an id.
        if (type == credit) take_credit(core, found->ccc, header.payload() >> 8, now);
        return;
    }
    if (!has_psn && (found == nullptr || found->peer_id != header.spdcid())) {
        ++core.counters.drop_no_connection;
        return;
    }
    if (found == nullptr) return;
    Pdc& pdc = *found;
    hear(pdc, header.spdcid(), now);
    pds::Trigger trigger = trigger_of(envelope, header, arrived);
    trigger.has_response = type == ack_request;

    switch (type) {
        case noop:
        case negotiation:
        case close_request:
            if (screen(core, pdc, trigger, now)) acknowledge(core, pdc, trigger, 0, true, nullptr, now);
            if (type == close_request) retire(core, pdc, now);
            return;
        case ack_request:
            trigger.message_id = static_cast<std::uint16_t>(header.payload() | header.payload() >> 16);
            return take_ack_request(core, pdc, trigger, now);
        case clear_command:
            // The sender may be waiting for the CACK that this frees.
            pdc.in.clear_through(Psn{header.payload()});
            return queue_status(core, pdc, wire::AckRequest::none);
        case clear_request: return send_clear(core, pdc);
        case close_command: return take_close(core, pdc, trigger, now);
        case probe: return queue_probe_answer(core, pdc, header, trigger.entropy, now);
        case credit: return take_credit(core, pdc.ccc, header.payload() >> 8, now);
        case credit_request:
            return ask_credit(core, pdc, static_cast<std::uint8_t>(header.payload() >> 24),
                              header.payload() & 0xff'ffff, {.kind = SPINDRIFT_CC_DATA}, now);
    }
}

[[gnu::noinline]] void take_frame(Core& core, const RxPacket& frame, Time now) {
    const Config& config = core.config;
    wire::Envelope envelope;
    wire::Packet packet;
    wire::Reject reject = parse_envelope(frame.frame, config.format, envelope);
    if (reject == wire::Reject::none) reject = verify(envelope, config.format);
    if (reject != wire::Reject::none) [[unlikely]] {
        if (reject == wire::Reject::bad_crc) answer_if_without_crc(core, envelope, now);
        return refuse_frame(core, envelope, reject, now);
    }
    if (envelope.destination() != config.address || envelope.v6 == envelope.source().is_v4()) [[unlikely]] {
        ++core.counters.drop_other_address;
        return;
    }
    if (envelope.is_cnp()) [[unlikely]]
        return take_cnp(core, envelope, now);
    if (config.format.protection == wire::Protection::none && refuse_opening_with_crc(core, envelope, now)) return;
    if (core.security) {
        if (!open_packet(core, envelope, packet, frame.arrived, now)) return;
    } else if (reject = parse_packet(envelope, packet); reject != wire::Reject::none) [[unlikely]] {
        return refuse_packet(core, envelope, reject, frame.arrived, now);
    }

    if (is_request(packet.type)) {
        if (envelope.trimmed()) [[unlikely]]
            return take_trimmed(core, envelope, packet, now);
        return take_request(core, envelope, packet, frame.arrived, now);
    }
    if (envelope.trimmed()) [[unlikely]] {
        ++core.counters.drop_truncated;
        return;
    }
    if (packet.type != PdsType::ack_cc && core.pod != nullptr && take_local_packet(core, envelope, frame.arrived, now))
        return;
    switch (packet.type) {
        case PdsType::ack:
        case PdsType::ack_cc:
        case PdsType::ack_ccx: return take_ack(core, envelope.source(), packet, frame.arrived, now);
        case PdsType::nack:
        case PdsType::nack_ccx: return take_nack(core, envelope, packet.nack(), frame.arrived, now);
        case PdsType::control: return take_control(core, envelope, packet, frame.arrived, now);
        default: ++core.counters.drop_unsupported;  // RUDI and UUD have no way to be told
    }
}

// An open, unordered PDC on which the packet goes the right way, or null.
[[gnu::always_inline]] inline Pdc* fast_path_pdc(const Core& core, const wire::Envelope& envelope,
                                                 wire::RequestView header, bool forward) {
    Pdc* pdc = core.pdc_for(header.dpdcid(), envelope);
    if (pdc == nullptr || pdc->peer_id != header.spdcid() || pdc->state != State::open || pdc->initiates() == forward ||
        pdc->ordered) [[unlikely]] {
        return nullptr;
    }
    return pdc;
}

// Nearly every request or piece of read data is new, succeeds, and can share its ACK with others. Then most of
// take_request() has nothing to decide. Gives false, having done nothing, for any other.
template <wire::NextHeader Next>
[[gnu::always_inline]] inline bool take_on_fast_path(Core& core, const wire::Envelope& envelope, Time arrived,
                                                     Time now) {
    constexpr bool kForward = wire::is_ses_request(Next);
    constexpr std::size_t kHeaders =
        wire::Request::kSize + (kForward ? wire::StandardRequest::kSize : wire::DataResponse::kSize);
    const std::byte* const pds = envelope.body.data();
    if (envelope.body.size() < kHeaders) return false;
    const wire::Packet packet{PdsType::rud_request,       Next,           pds,
                              pds + wire::Request::kSize, pds + kHeaders, envelope.body.subspan(kHeaders)};
    const wire::RequestView header = packet.request();
    Pdc* pdc = fast_path_pdc(core, envelope, header, kForward);
    if (pdc == nullptr) [[unlikely]]
        return false;
    pds::ReceiveWindow& window = pdc->in;
    const bool is_next = window.is_next(header.psn());
    if (!is_next && (window.classify(header.psn()) != pds::Arrival::fresh || window.stores_responses() ||
                     !pdc->unreported.can_add(header.psn(), window))) [[unlikely]] {
        return false;
    }
    std::uint16_t message_id = 0;
    if constexpr (kForward) {
        if (!try_fast_path(core, *pdc, packet, now)) [[unlikely]]
            return false;
        message_id = packet.standard_request().message_id();
    } else {
        if (core.timelines || !core.initiator.place(*pdc, packet, now)) [[unlikely]]
            return false;
        pdc->last_progress = now;
    }
    pdc->last_heard = now;
    pdc->received_bytes += envelope.nominal_size();
    const pds::Trigger trigger{header.psn(), envelope.entropy(), message_id, arrived};
    bool due = false;
    if (is_next) [[likely]] {
        window.accept_next(header.clear_psn());
        due = pdc->unreported.add_next(trigger, envelope.nominal_size(), header.ack_requested());
    } else {
        window.clear_through(header.clear_psn());
        window.accept(trigger.psn);
        due = pdc->unreported.add(trigger, envelope.nominal_size(), header.ack_requested(), window);
    }
    if (due) core.ack_pending.ensure(*pdc);
    if constexpr (!kForward) reschedule_woken(core, now);
    return true;
}

// The same for a request whose ACK carries data, and so must be stored until the sender has it.
[[gnu::always_inline]] inline bool answer_on_fast_path(Core& core, const wire::Envelope& envelope, Time arrived,
                                                       Time now) {
    wire::Packet packet;
    if (parse_body(envelope.body, false, packet) != wire::Reject::none) [[unlikely]]
        return false;
    const wire::RequestView header = packet.request();
    Pdc* pdc = fast_path_pdc(core, envelope, header, true);
    if (pdc == nullptr || pdc->throttled) [[unlikely]]
        return false;
    const pds::Response* response = pdc->in.try_accept_last(
        header.psn(), [&](pds::Response& into) { return core.target.try_answer(packet, into); });
    if (response == nullptr) [[unlikely]]
        return false;
    pdc->last_heard = now;
    // A sender cannot have the result of this very packet.
    if (header.psn() - header.clear_psn() > 0) pdc->in.clear_through(header.clear_psn());
    pdc->received_bytes += envelope.nominal_size();
    pdc->unreported.add_next({header.psn(), envelope.entropy(), response->message_id, arrived}, envelope.nominal_size(),
                             header.ack_requested());
    queue_ack(core, *pdc, now, response);
    return true;
}

[[gnu::always_inline]] inline bool may_want_answer(Bytes body) {
    if (body.size() < wire::Request::kSize + wire::StandardRequest::kSize) [[unlikely]]
        return false;
    const wire::StandardRequestView header{body.data() + wire::Request::kSize};
    return header.opcode() == wire::Opcode::fetching_atomic ||
           (header.opcode() == wire::Opcode::read && header.request_length() <= pds::kMaxAckData);
}

// For a whole, unmarked packet without a CSIG tag. Gives false, having done nothing, if it needs take_request().
[[gnu::always_inline]] inline bool take_fast_path_request(Core& core, const wire::Envelope& envelope, Time arrived,
                                                          Time now) {
    using namespace wire::pds_field;
    using enum wire::NextHeader;
    constexpr wire::Field<std::uint16_t, 0> kLead{};  // the type, the next header and the flags
    constexpr auto kLeadOf = [](PdsType type, wire::NextHeader next) {
        return static_cast<unsigned>(type) << 11 | static_cast<unsigned>(next) << 7;
    };
    constexpr unsigned kAskedBit = 1U << (16 - kAckRequested.kEnd);

    const unsigned lead = kLead.read(envelope.body.data()) & ~kAskedBit;  // the CRC follows even an empty body
    if (lead == kLeadOf(PdsType::rud_request, request_standard)) {
        if (may_want_answer(envelope.body)) return answer_on_fast_path(core, envelope, arrived, now);
        return take_on_fast_path<request_standard>(core, envelope, arrived, now);
    }
    return lead == kLeadOf(PdsType::rud_request, response_data) &&
           take_on_fast_path<response_data>(core, envelope, arrived, now);
}

// The short way for a frame of the default format.
[[gnu::always_inline]] inline void take_default_frame(Core& core, const RxPacket& frame, Time now) {
    wire::Envelope envelope;
    if (!wire::parse_default_envelope(frame.frame, core.config.format, envelope) || envelope.marked() ||
        envelope.destination() != core.config.address || !envelope.checksum_holds() ||
        !wire::default_crc_holds(envelope)) [[unlikely]] {
        return take_frame(core, frame, now);
    }
    if (take_fast_path_request(core, envelope, frame.arrived, now)) return;
    wire::Packet packet;
    if (parse_body(envelope.body, false, packet) == wire::Reject::none) [[likely]] {
        if (packet.type == PdsType::ack_cc) return take_ack(core, envelope.source(), packet, frame.arrived, now);
        // A copy, so that the envelope can stay in registers on the ways above.
        if (is_request(packet.type)) return take_request(core, wire::Envelope{envelope}, packet, frame.arrived, now);
    }
    take_frame(core, frame, now);
}

}  // namespace

void take_frames(Core& core, std::span<const RxPacket> burst, Time now) {
    core.counters.rx_packets += burst.size();
    const bool has_crc = core.config.format.protection == wire::Protection::crc;
    for (const RxPacket& frame : burst) {
        core.counters.rx_bytes += frame.frame.size();
        has_crc ? take_default_frame(core, frame, now) : take_frame(core, frame, now);
    }
}

}  // namespace spindrift::engine
