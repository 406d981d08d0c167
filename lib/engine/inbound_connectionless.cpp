// The part of Inbound that takes RUDI and UUD, for which a target keeps no state.
#include "engine/inbound.hpp"

namespace spindrift::engine {

// A read's data is looked up when its turn comes to be sent, so that a revoke stays final.
void Inbound::take_rudi_request(const wire::Envelope& envelope, const wire::Packet& packet, Time now) {
    const pds::Settings& settings = pdcs_.settings();
    pds::Replies& replies = pdcs_.replies();
    if (!pdcs_.admits_connectionless(envelope.source(), now)) return;
    // The other half is for the ACKs of PDCs.
    if (replies.is_half_full()) return static_cast<void>(++counters_.drop_no_resource);

    const pds::Recipient sender = pdcs_.recipient_at(pds::sender_of(envelope.source(), packet).place());
    const std::uint32_t payload_mtu = sender.ring != nullptr ? pds::kLargestPayload : settings.payload_mtu;
    const ses::RudiResult result = ses_.target.execute_idempotent(packet, !wire::says_extended(packet), payload_mtu);
    ses::count_refusal(counters_, result.code);
    if (result.code == wire::ReturnCode::bad_key) pdcs_.note_bad_key(envelope.source(), now);
    const bool served = result.code == wire::ReturnCode::ok;
    if (!served && !replies.may_answer_stray(envelope.source(), now)) return;

    ++counters_.rudi_requests;
    const wire::Connectionless header{
        .type = wire::PdsType::rudi_response,
        .next_header = result.data ? wire::NextHeader::response_data : wire::NextHeader::response,
        .marked = envelope.marked(),
        .retx = packet.rudi().retx(),
        .packet_id = packet.rudi().packet_id()};
    const std::uint16_t entropy = settings.source_ports.of(envelope.entropy());
    replies.add(sender, entropy, [&](std::byte* frame) -> std::uint32_t {
        if (result.data) {
            const RudiRead read{header, *result.data, settings.classes.at(settings.class_of(envelope.dscp())).dscp};
            static_assert(sizeof read <= pds::Reply::kLargest);
            std::memcpy(frame, &read, sizeof read);
            return 0;
        }
        const ses::Request request = ses::request_of(packet);
        const wire::Framer framer = framer_to(settings, sender);
        std::byte* const end = write(
            write(framer.body(frame), header),
            wire::Response{.opcode = served ? wire::ResponseOpcode::default_response : wire::ResponseOpcode::response,
                           .return_code = result.code,
                           .message_id = request.message_id,
                           .job_id = settings.job,
                           .modified_length = served ? request.length : 0});
        return framer.finish(frame, end, {entropy, settings.control_dscp});
    });
}

void Inbound::take_rudi_response(const IpAddress& source, const wire::Packet& packet, Time arrived, Time now) {
    pds::PacketDescriptor answered{};
    Pdc* const pdc = pdcs_.take_rudi_response(source, packet.rudi(), arrived, now, answered);
    if (pdc == nullptr) return;
    if (ses_.timelines) ses_.timelines->set_answer({.now = now, .unpolled = now - arrived});
    ses_.initiator.settle(answered, packet, now);
    map_.follow_ack(*pdc, now);
}

void Inbound::take_datagram(const IpAddress& source, const wire::Packet& packet, Time now) {
    if (!pdcs_.admits_connectionless(source, now)) return;
    const bool standard = !wire::says_extended(packet);
    Peer* const peer = peers_.find_or_add(peers_.resolve(pds::sender_of(source, packet)));
    if (peer != nullptr && ses_.messages.take_datagram(peer->id, standard, packet)) {
        if (peer->cccs == nullptr && standard) peer->standard = true;
        return peer->know(Peer::Known::shown);
    }
    ++counters_.drop_datagram;
    if (peer != nullptr) peers_.forget_if_unused(*peer);
}

}  // namespace spindrift::engine
