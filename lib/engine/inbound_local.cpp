// The part of Inbound that takes the frames of the Unified Local profile.
#include "engine/inbound.hpp"

namespace spindrift::engine {

using pds::LocalArrival;
using wire::Carrier;
using wire::PdsType;
using wire::Reject;

inline void Inbound::settle_packs(const pds::Settled& settled, Time now) {
    if (ses_.timelines) [[unlikely]]
        ses_.timelines->set_answer(pdcs_.timing());
    for (const pds::PacketDescriptor& pack : settled.packets)
        &pack == settled.answered ? ses_.packer.settle(pack, responses_, now) : ses_.packer.settle(pack, now);
}

[[gnu::always_inline]] inline void Inbound::take_local_ack(const wire::Ack& ack, Bytes responses,
                                                           const LocalArrival& arrival) {
    ++counters_.acks_received;
    Pdc* pdc = pdcs_.find_local(ack.dpdcid, ack.spdcid, arrival, true);
    if (pdc == nullptr) return;

    settle_packs(pdc->rodl().take_ack(ack, responses, responses_, arrival), arrival.now);
    map_.follow_ack(*pdc, arrival.now);
}

[[gnu::always_inline]] inline void Inbound::take_local_request(Pdc& pdc, const wire::RodlRequest& header,
                                                               Bytes messages, const LocalArrival& arrival) {
    pds::Rodl& rodl = pdc.rodl();
    pds::Rodl::Requests requests;
    if (!rodl.admit(header, messages, requests, arrival)) return;
    const pds::Settled settled =
        header.carries_cack ? rodl.take_reverse_cack(header.reverse_cack, arrival) : pds::Settled{};
    if (!settled.packets.empty()) settle_packs(settled, arrival.now);

    if (Pool<pds::Answers>* answers = rodl.room_for(header, arrival.now)) {
        // A notification shows its sender to the program, so that needs a place among the peers.
        Peer& peer = PdcMap::peer_of(pdc);
        const bool may_notify = peer.counted || peers_.has_room() ||
                                (std::ranges::any_of(requests, wire::has_notice) && peers_.make_room());
        ses::TargetState& state = PdcMap::state_of(pdc).target;
        const ses::Target::PackResult result = ses_.target.execute(state, requests, *answers, may_notify);
        if (state.peer_reported && !peer.counted) peers_.find_or_add(peer.address);
        for (std::uint32_t each = 0; each < result.bad_keys; ++each) pdc.note_bad_key(arrival.now);
        rodl.accept(header, result.answers);
    }
    if (!settled.packets.empty()) map_.follow_ack(pdc, arrival.now);
}

// A NACK or a control packet, which has its ordinary header behind any carrier.
void Inbound::take_unpacked(Bytes body, const LocalArrival& arrival) {
    static_assert(wire::Nack::kSize == wire::Control::kSize);
    if (body.size() < wire::Nack::kSize) {
        ++counters_.drop_truncated;
    } else if (wire::pds_field::kType.read(body.data()) == PdsType::nack) {
        map_.update(pdcs_.take_local_nack(wire::NackView{body.data()}, arrival), arrival.now);
    } else {
        map_.update(pdcs_.take_local_control(wire::ControlView{body.data()}, arrival), arrival.now);
    }
}

[[gnu::always_inline]] inline void Inbound::take_short_frame(const RxPacket& frame, std::size_t ethernet_size,
                                                             Time now) {
    wire::Ufh16View view;
    const Reject reject = security_ != nullptr ? Reject::cleartext : parse_ufh16(frame.frame, ethernet_size, view);
    if (reject != Reject::none || view.destination() != short_address_) [[unlikely]] {
        ++(counters_.*(reject != Reject::none ? wire::counter_of(reject) : &Counters::drop_other_address));
        return;
    }
    const LocalArrival arrival{wire::in_block_of(address_, view.source()), Carrier::ufh16,
                               static_cast<std::uint8_t>(view.traffic_class() >> 2), frame.arrived, now};
    if (view.type() != wire::kRodlRequest) {
        if (!view.crc_holds()) return static_cast<void>(++counters_.drop_crc);
        return view.type() == PdsType::ack ? take_local_ack(view.ack(), view.body, arrival)
                                           : take_unpacked(view.body, arrival);
    }
    wire::RodlRequest header = view.request();
    if (header.syn) [[unlikely]] {
        if (view.hidden_psn(header.psn) != header.psn) return static_cast<void>(++counters_.drop_crc);
        map_.update(pdcs_.take_hello(header, view.body, arrival), now);
    } else if (Pdc* pdc = pdcs_.find_local(header.dpdcid, header.spdcid, arrival)) {
        header.psn = view.hidden_psn(pdc->rodl().expected());
        take_local_request(*pdc, header, view.body, arrival);
    }
}

// For a packet whose CRC or tag holds. Gives whether it was of this profile. An engine without it refuses a hello.
bool Inbound::take_local_packet(const wire::Envelope& envelope, Time arrived, Time now) {
    const Bytes body = envelope.body;
    if (!envelope.is_whole() || !pds::is_local(body)) return false;
    if (!pdcs_.settings().local) {
        if (!wire::is_hello(body)) return false;
        ++counters_.drop_unsupported;
        pdcs_.replies().refuse_stray(envelope, wire::NackCode::pdc_mode_mismatch, now);
        return true;
    }
    const LocalArrival arrival{envelope.source(), envelope.ufh == wire::Ufh::none ? Carrier::ip : Carrier::ufh32,
                               envelope.dscp(), arrived, now};
    const PdsType type = wire::pds_field::kType.read(body.data());
    const Bytes messages = body.subspan(wire::RodlRequest::kSize);
    if (type == PdsType::ack) {
        take_local_ack(wire::AckView{body.data()}.plain(), messages, arrival);
    } else if (type != wire::kRodlRequest) {
        take_unpacked(body, arrival);
    } else if (wire::pds_field::kNextHeader.read(body.data()) != wire::kUnifiedRequests) {
        ++counters_.drop_malformed;
    } else if (const wire::RodlRequest header = wire::RodlRequestView{body.data()}.header(); header.syn) {
        map_.update(pdcs_.take_hello(header, messages, arrival), now);
    } else if (Pdc* pdc = pdcs_.find_local(header.dpdcid, header.spdcid, arrival)) {
        take_local_request(*pdc, header, messages, arrival);
    }
    return true;
}

[[gnu::noinline]] void Inbound::take_ufh32_frame(const RxPacket& frame, Time now) {
    if (format_.form == wire::Form::ufh32) return take_frame(frame, now);
    wire::Envelope envelope{};
    if (open_frame(frame.frame, format_of(pdcs_.settings(), Carrier::ufh32), envelope, now) &&
        (security_ == nullptr || decrypt(envelope, now)) && !take_local_packet(envelope, frame.arrived, now)) {
        ++counters_.drop_unsupported;
    }
}

void Inbound::take_local_burst(std::span<const RxPacket> burst, Time now) {
    for (const RxPacket& frame : burst) {
        const std::size_t ufh_at = ufh_header_size(frame.frame);
        if (ufh_at == 0) {
            take_ordinary({&frame, 1}, now);
            continue;
        }
        counters_.rx_bytes += frame.frame.size();
        wire::is_ufh16(frame.frame, ufh_at) ? take_short_frame(frame, ufh_at, now) : take_ufh32_frame(frame, now);
    }
}

}  // namespace spindrift::engine
