#include "engine/inbound.hpp"

#include "pds/acks.hpp"
#include "wire/transit.hpp"

namespace spindrift::engine {
namespace {

using wire::NackCode;
using wire::NextHeader;
using wire::PdsType;
using wire::Reject;

// A void copy of the end has only its count left to show that.
bool ends_group(const wire::Packet& packet) {
    if (!wire::is_synchronised(packet.ses_request().opcode())) return false;
    const ses::Request request = ses::request_of(packet);
    return request.ends_group() || (request.synchronised && packet.sync_group().count() != 0);
}

}  // namespace

// Counts a frame that is dropped, and notes what points at a key.
void Inbound::refuse(const wire::Envelope& envelope, Reject reason, Time now) {
    using enum Reject;
    if (reason == bad_crc && !envelope.is_cnp() && wire::starts_with_tss(envelope.body)) reason = encrypted;
    if (reason == encrypted && security_ != nullptr) reason = unknown_pds_type;
    ++(counters_.*wire::counter_of(reason));
    if (wire::is_one_of<encrypted, cleartext, unknown_key, bad_tag>(reason) && envelope.destination() == address_)
        pdcs_.anomalies().note(Anomaly::Kind::key_mismatch, envelope.source(), {wire::describe(reason)}, now);
}

// Gives whether the packet is to be acted on.
bool Inbound::decrypt(wire::Envelope& envelope, Time now) {
    if (security_->is_stopped()) [[unlikely]] {
        ++counters_.drop_domain_stopped;
        return false;
    }
    const Reject reject = security_->open(envelope);
    if (reject == Reject::none) [[likely]] {
        pdcs_.set_origin(security_->origin());
        return true;
    }
    if (reject == Reject::cleartext && pdcs_.take_cleartext(envelope)) {
        ++counters_.drop_cleartext;
        map_.carry_out_fates(now);
        return false;
    }
    refuse(envelope, reject, now);
    if (reject == Reject::cleartext) pdcs_.replies().hint_at_key(envelope, now);
    if (security_->is_stopped()) {
        pdcs_.pdcs().for_each([](Pdc& pdc) { pdc.give_up(SPINDRIFT_DOMAIN_STOPPED); });
        map_.carry_out_fates(now);
        ses_.initiator.fail_without_pdc(SPINDRIFT_DOMAIN_STOPPED);
    }
    return false;
}

// A read or a receipt under such a key may overtake the ACK that says that the message was deferred.
void Inbound::note_deferral(const Pdc& pdc, std::uint64_t key) {
    const Pdc* ours = pdcs_.find(static_cast<std::uint16_t>(key >> 32), pdc.ccc().peer.address.ip);
    const wire::Psn psn{static_cast<std::uint32_t>(key)};
    if (ours != nullptr && &ours->ccc().peer == &pdc.ccc().peer && ours->initiates() &&
        ours->send_window().is_open(psn))
        ses_.initiator.defer(ours->send_window()[psn].descriptor, ses::deferred_key(ours->id(), psn));
}

// Any request whose PSN is new. Gives whether it was accepted.
[[gnu::noinline]] bool Inbound::execute(Pdc& pdc, const wire::Packet& packet, const pds::Trigger& trigger,
                                        std::uint32_t size, Time now) {
    const bool keeps_order = pdc.is_standard() ? pdc.mode() == pds::Mode::rod : ends_group(packet);
    if (keeps_order && pdc.is_early(trigger.psn)) {
        pdc.hold(packet, trigger, size);
        return false;
    }
    const bool accepted = execute_now(pdc, packet, trigger, size, now);
    if (pdc.holds_any()) execute_held(pdc, now);
    return accepted;
}

void Inbound::execute_held(Pdc& pdc, Time now) {
    const auto take = [this, &pdc, now](const wire::Packet& packet, const pds::Trigger& trigger, std::uint32_t size) {
        if (pdc.admit(packet.request(), trigger, now)) execute_now(pdc, packet, trigger, size, now);
    };
    while (pdc.holds_any() && pdc.release_held(std::cref(take))) {
    }
}

bool Inbound::execute_now(Pdc& pdc, const wire::Packet& packet, const pds::Trigger& trigger, std::uint32_t size,
                          Time now) {
    ses::TargetState& state = PdcMap::state_of(pdc).target;
    const auto put_off = [&](NackCode code) {
        pdc.refuse(code, trigger);
        return false;
    };
    if (pdc.is_throttled() && !pdc.may_try_key(now)) return put_off(NackCode::no_resource);
    // Asked before executing, since any packet may turn out to have a response that must be kept.
    if (!pdc.can_store(trigger.psn)) {
        ++counters_.drop_no_resource;
        return put_off(NackCode::no_guaranteed_delivery_available);
    }

    pds::Response response;
    // A receipt for a rendezvous is a no-op on whichever PDC its sender has at hand.
    const bool of_message = state.ordered ? ses::Messages::owns(state, packet) : ses::Messages::is_signal(packet);
    if (!state.ordered && packet.next_header == NextHeader::request_standard &&
        memory::is_deferred_key(packet.standard_request().match_bits())) [[unlikely]] {
        note_deferral(pdc, packet.standard_request().match_bits());
    }
    const ses::Verdict verdict = of_message
                                     ? ses_.messages.execute(state, packet, response, now)
                                     : ses_.target.execute(state, packet, pdc.is_oldest(trigger.psn), response, now);
    if (verdict == ses::Verdict::busy) [[unlikely]] {
        ++counters_.drop_no_resource;
        return put_off(of_message ? NackCode::no_ses_message_available : NackCode::no_resource);
    }
    if (response.code == wire::ReturnCode::bad_key) pdc.note_bad_key(now);
    if (of_message && !packet.ses_request().delivery_complete()) pdc.note_unawaited(trigger.psn);
    const bool asked = packet.request().ack_requested() || packet.request().syn();
    verdict == ses::Verdict::guaranteed ? pdc.answer(trigger, size, asked, response, now)
                                        : pdc.accept(trigger, size, asked, now);
    if (!state.unsent.empty() && !pdc.is_scheduled()) map_.reschedule(pdc, now);
    return true;
}

// A request, or read data, on its own PDC. `Common` promises that it is not marked, resent or opening, and that the PDC
// takes fast paths, which lets the compiler drop those tests. Gives whether it was accepted.
template <bool Common>
[[gnu::always_inline]] inline bool Inbound::take_request(Pdc& pdc, const wire::Envelope& envelope,
                                                         const wire::Packet& packet, Time arrived, Time now) {
    const wire::RequestView header = packet.request();
    const bool standard = packet.next_header == NextHeader::request_standard;
    const pds::Trigger trigger{.psn = header.psn(),
                               .entropy = envelope.entropy(),
                               .message_id = standard ? packet.standard_request().message_id() : std::uint16_t{0},
                               .arrived = arrived,
                               .marked = !Common && envelope.marked(),
                               .retx = !Common && header.retx()};
    if (!pdc.admit(header, trigger, now)) [[unlikely]]
        return false;
    if (!Common && envelope.csig_size != 0) pdc.reflect(envelope);

    ses::Sublayer& ses = ses_;
    ses::PdcState& state = PdcMap::state_of(pdc);
    if (!wire::is_ses_request(packet.next_header)) {
        if (ses.timelines) [[unlikely]] {
            const Duration least = pdc.ccc().congestion.round_trip().least();
            ses.timelines->set_answer({now, least + (now - arrived), least, {}, now - arrived, trigger.retx});
        }
        const bool asked_for = packet.next_header == NextHeader::response_data &&
                               ses.initiator.place(state, packet.data_response(), packet.payload, now);
        asked_for ? pdc.note_progress(now) : pdc.note_stray_data();
        if (!Common && pdc.is_standard() && packet.next_header == NextHeader::response_data) {
            pdc.accept_read_data(trigger.copy(), envelope.nominal_size(), packet.data_response(), now);
            return true;
        }
    } else if (!standard || !(Common || (fast_paths_ && pdc.takes_fast_paths()))) {
        return execute(pdc, packet.copy(), trigger.copy(), envelope.nominal_size(), now);
    } else if (is_ordered(packet.type) && ses.messages.try_fast_path(state.target, packet)) {
        if (!packet.ses_request().delivery_complete()) pdc.note_unawaited(trigger.psn);
    } else if (ses.target.try_fast_path(state.target, packet)) {
        if (!state.target.unsent.empty() && !pdc.is_scheduled()) map_.reschedule(pdc, now);
    } else if (pds::Response response;
               !pdc.can_store(trigger.psn) || !ses.target.try_answer(state.target, packet, response)) {
        return execute(pdc, packet.copy(), trigger.copy(), envelope.nominal_size(), now);
    } else if (response.header != NextHeader::response) {
        pdc.answer(trigger, envelope.nominal_size(), header.ack_requested(), response, now);
        return true;
    }
    pdc.accept(trigger, envelope.nominal_size(), header.ack_requested() || (!Common && header.syn()), now);
    return true;
}

void Inbound::take_any_request(const wire::Envelope& envelope, const wire::Packet& packet, Time arrived, Time now) {
    // Read data may not open a PDC.
    if (packet.request().syn() && !wire::is_ses_request(packet.next_header)) {
        ++counters_.drop_malformed;
        return;
    }
    Pdc* pdc = pdcs_.find_or_accept(envelope, packet, now);
    map_.adopt(pdc);
    if (pdc != nullptr && pdcs_.fits(*pdc, envelope, packet, now) &&
        take_request<false>(*pdc, envelope, packet, arrived, now)) {
        pdc->take_signals(envelope, packet, now);
        if (fragmented_to_ != 0) pdc->narrow(fragmented_to_, now);
    }
    map_.carry_out_fates(now);
}

// Gives false, having done nothing, unless the packet names an open PDC of its own mode and direction.
template <PdsType Type, NextHeader Next>
[[gnu::always_inline]] inline bool Inbound::try_common_request(const wire::Envelope& envelope, Time arrived, Time now) {
    wire::Packet packet;
    if (!wire::parse_as<Type, Next>(envelope.body, packet)) [[unlikely]]
        return false;
    Pdc* pdc = pdcs_.find_open(packet.request(), envelope.source(), is_ordered(Type) ? pds::Mode::rod : pds::Mode::rud,
                               wire::is_ses_request(Next) ? Pdc::Role::target : Pdc::Role::initiator);
    if (pdc == nullptr || (security_ != nullptr && !pdc->is_from_bound_sender())) [[unlikely]]
        return false;
    take_request<true>(*pdc, envelope, packet, arrived, now);
    return true;
}

template <bool Common>
[[gnu::always_inline]] inline void Inbound::take_ack(const IpAddress& source, const wire::Packet& packet, Time arrived,
                                                     Time now) {
    Pdc* pdc = pdcs_.find_answered(source, packet.ack(), false);
    if (pdc == nullptr) [[unlikely]]
        return;
    const pds::Settled settled = pdc->take_ack<Common>(packet, arrived, now);
    if (!Common && pdc->is_standard()) map_.follow_peer(*pdc);
    ses::Sublayer& ses = ses_;
    if (ses.timelines) [[unlikely]]
        ses.timelines->set_answer(pdcs_.timing());
    if (pdc->initiates()) {
        for (const pds::PacketDescriptor& each : settled.packets)
            &each == settled.answered ? ses.initiator.settle(each, packet, now) : ses.initiator.settle(each, now);
    } else {
        for (const pds::PacketDescriptor& each : settled.packets)
            ses.target.settle(PdcMap::state_of(*pdc).target, each);
    }
    map_.follow_ack(*pdc, now);
}

template <NextHeader Next>
[[gnu::noinline]] bool Inbound::try_common_ack(IpAddress source, Bytes body, Time arrived, Time now) {
    wire::Packet packet;
    if (!wire::parse_as<PdsType::ack_cc, Next>(body, packet) || !pds::is_common_state(packet.sack())) [[unlikely]]
        return false;
    if (security_ == nullptr || pdcs_.is_current(IpAddress{source}, packet.copy()))
        take_ack<true>(source, packet, arrived, now);
    return true;
}

// Any packet whose CRC or tag holds, or that was trimmed.
[[gnu::noinline]] void Inbound::take_packet(const wire::Envelope& envelope, Time arrived, Time now) {
    wire::Packet packet;
    const Reject reject = parse_packet(envelope, packet);
    // What is not UET 1.0 may yet be Unified Local.
    if ((reject != Reject::none || pdcs_.settings().local) && take_local_packet(envelope, arrived, now)) return;
    if (reject == Reject::none) return take_parsed(envelope, packet, arrived, now);
    is_fragment(envelope) && security_ == nullptr ? take_fragment(envelope, arrived, now)
                                                  : refuse(envelope, reject, now);
}

// Its sender has found the path narrow, so we ask for smaller read data too.
void Inbound::take_fragment(const wire::Envelope& envelope, Time arrived, Time now) {
    const std::optional<Bytes> frame =
        fragmented_to_ == 0 ? fragments_.add(envelope.source(), envelope.body) : std::nullopt;
    if (frame && frame->empty()) return;
    wire::IpView whole;
    if (!frame || parse_forwarding(*frame, whole) != Reject::none || whole.source() != envelope.source()) {
        ++counters_.drop_malformed;
        return;
    }
    if (envelope.marked()) wire::mark_congested(const_cast<std::byte*>(frame->data()), whole);
    fragmented_to_ = wire::Fragment::at(envelope.body.data()).payload_mtu;
    take_frame({*frame, arrived}, now);
    fragmented_to_ = 0;
}

void Inbound::take_parsed(const wire::Envelope& envelope, const wire::Packet& packet, Time arrived, Time now) {
    if (envelope.trimmed()) {
        return is_request(packet.type) ? pdcs_.take_trimmed(envelope, packet, now)
                                       : static_cast<void>(++counters_.drop_truncated);
    }
    if (security_ != nullptr && !pdcs_.is_current(envelope.source(), packet)) return;

    if (is_request(packet.type)) {
        take_any_request(envelope, packet, arrived, now);
    } else if (is_ack(packet.type)) {
        take_ack<false>(envelope.source(), packet, arrived, now);
    } else if (is_nack(packet.type)) {
        if (packet.nack().spdcid() == 0) map_.take_ping_answer(envelope.source(), packet.nack().psn(), now);
        map_.update(pdcs_.take_nack(envelope, packet.nack(), arrived, now), now);
    } else if (packet.type == PdsType::control) {
        Pdc* const pdc = pdcs_.take_control(envelope, packet, arrived, now);
        if (pdc != nullptr && pdc->fate() == Pdc::Fate::none) execute_held(*pdc, now);
        map_.update(pdc, now);
    } else if (packet.type == PdsType::rudi_request) {
        take_rudi_request(envelope, packet, now);
    } else if (packet.type == PdsType::rudi_response) {
        take_rudi_response(envelope.source(), packet, arrived, now);
    } else {
        take_datagram(envelope.source(), packet, now);
    }
}

// Gives whether it is whole and for us.
bool Inbound::open_frame(Bytes frame, const wire::Format& format, wire::Envelope& envelope, Time now) {
    Reject reject = parse_envelope(frame, format, envelope);
    if (reject == Reject::none) reject = verify(envelope, format);
    if (reject != Reject::none) {
        if (reject == Reject::bad_crc) pdcs_.replies().answer_if_without_crc(envelope, now);
        refuse(envelope, reject, now);
        return false;
    }
    if (envelope.destination() == address_ && envelope.v6 != envelope.source().is_v4()) return true;
    ++counters_.drop_other_address;
    return false;
}

// Any frame at all.
[[gnu::noinline]] void Inbound::take_frame(const RxPacket& frame, Time now) {
    wire::Envelope envelope;
    if (!open_frame(frame.frame, format_, envelope, now)) return;
    if (envelope.is_cnp()) return pdcs_.take_cnp(envelope, now);
    if (format_.protection == wire::Protection::none && pdcs_.replies().refuse_opening_with_crc(envelope, now)) return;
    if (security_ != nullptr && is_fragment(envelope)) return take_fragment(envelope, frame.arrived, now);
    if (security_ == nullptr || decrypt(envelope, now)) take_packet(envelope, frame.arrived, now);
}

// These two parse again what the loop below has parsed, so that it can keep its envelope in registers.
[[gnu::noinline]] std::optional<Bytes> Inbound::decrypt(const RxPacket& frame, Time now) {
    wire::Envelope envelope;
    if (parse_envelope(frame.frame, format_, envelope) != Reject::none) return std::nullopt;
    if (!is_fragment(envelope) && !envelope.is_cnp())
        return decrypt(envelope, now) ? std::optional{envelope.body} : std::nullopt;
    take_frame(frame, now);
    return std::nullopt;
}

[[gnu::noinline]] void Inbound::take_verified(const RxPacket& frame, Bytes body, Time now) {
    wire::Envelope envelope;
    if (parse_envelope(frame.frame, format_, envelope) != Reject::none) return;
    envelope.body = body;
    take_packet(envelope, frame.arrived, now);
}

// Gives false, having done nothing, unless the packet has the headers that nearly all have.
[[gnu::always_inline]] inline bool Inbound::try_common(const wire::Envelope& envelope, Time arrived, Time now) {
    using enum PdsType;
    using enum NextHeader;
    const unsigned lead = wire::lead_of(envelope.body);  // the buffer goes on after even an empty body
    const unsigned request = lead & ~wire::kAckRequestedBit;
    const unsigned answer = lead & ~wire::kClearRequestedBit;
    if (request == lead_of(rud_request, request_standard))
        return try_common_request<rud_request, request_standard>(envelope, arrived, now);
    if (answer == lead_of(ack_cc, response))
        return try_common_ack<response>(envelope.source(), envelope.body, arrived, now);
    if (answer == lead_of(ack_cc, response_data))
        return try_common_ack<response_data>(envelope.source(), envelope.body, arrived, now);
    if (request == lead_of(rod_request, request_standard))
        return try_common_request<rod_request, request_standard>(envelope, arrived, now);
    return request == lead_of(rud_request, response_data) &&
           try_common_request<rud_request, response_data>(envelope, arrived, now);
}

// The same steps, compiled for the envelope and the headers that nearly every frame has. Any other leaves the loop at
// the first step that finds it out.
template <bool V6>
[[gnu::noinline]] void Inbound::take_burst(std::span<const RxPacket> burst, Time now) {
    for (const RxPacket& frame : burst) {
        counters_.rx_bytes += frame.frame.size();
        wire::Envelope envelope;
        if (!wire::parse_udp_envelope<V6>(frame.frame, format_, envelope) || envelope.marked() ||
            envelope.destination() != address_ || (V6 && envelope.source().is_v4()) || !envelope.checksum_holds() ||
            (security_ == nullptr && !wire::ip_crc_holds(envelope))) [[unlikely]] {
            take_frame(frame, now);
            continue;
        }
        if (security_ != nullptr) {
            const std::optional<Bytes> plaintext = decrypt(frame, now);
            if (!plaintext) continue;
            envelope.body = *plaintext;
        }

        if (!try_common(envelope, frame.arrived, now)) [[unlikely]]
            take_verified(frame, envelope.body, now);
    }
}

// For a frame of which `copy` has at least the headers.
[[gnu::noinline]] void Inbound::take_copy(Bytes copy, const std::byte* original, Time arrived, Time now) {
    wire::Envelope envelope;
    if (parse_envelope(copy, ring_format_, envelope) != Reject::none ||
        (security_ != nullptr && !decrypt(envelope, now)))
        return;
    wire::Packet packet;
    if (const Reject reject = parse_packet(envelope, packet); reject != Reject::none)
        return refuse(envelope, reject, now);
    if (security_ == nullptr)
        packet.payload = {original + (packet.payload.data() - copy.data()), packet.payload.size()};
    take_parsed(envelope, packet, arrived, now);
}

// The peer can change its ring at any time. So all that is checked is copied first, and only a payload is read in
// place.
template <bool V6>
std::size_t Inbound::take_ring(const IpAddress& source, wire::RingReader& ring, Time arrived, Time now) {
    constexpr std::size_t kMost = 32;
    constexpr std::size_t kCopied = 256;  // more than any headers
    std::size_t count = 0;
    for (Bytes frame; count < kMost && !(frame = ring.next()).empty(); ++count) {
        counters_.rx_bytes += frame.size();
        copy_bytes(copy_.data(), security_ == nullptr ? frame.first(std::min(frame.size(), kCopied)) : frame);
        const Bytes copy{copy_.data(), frame.size()};
        wire::Envelope envelope;
        if (!wire::parse_udp_envelope<V6>(copy, ring_format_, envelope) || envelope.source() != source) [[unlikely]] {
            ++counters_.drop_malformed;
        } else if (frame.size() > kCopied || security_ != nullptr || !fast_paths_ ||
                   !try_common(envelope, arrived, now)) {
            take_copy(copy, frame.data(), arrived, now);
        }
    }
    ring.release();
    counters_.rx_packets += count;
    counters_.shared_memory_rx_packets += count;
    return count;
}
template std::size_t Inbound::take_ring<false>(const IpAddress&, wire::RingReader&, Time, Time);
template std::size_t Inbound::take_ring<true>(const IpAddress&, wire::RingReader&, Time, Time);

[[gnu::noinline]] void Inbound::take_one_by_one(std::span<const RxPacket> burst, Time now) {
    for (const RxPacket& frame : burst) {
        counters_.rx_bytes += frame.frame.size();
        take_frame(frame, now);
    }
}

void Inbound::take_ordinary(std::span<const RxPacket> burst, Time now) {
    if (!has_fixed_offsets_) return take_one_by_one(burst, now);
    v4_ ? take_burst<false>(burst, now) : take_burst<true>(burst, now);
}

}  // namespace spindrift::engine
