// The part of Inbound that tells which endpoint at its address a frame is for.
#include "engine/inbound.hpp"

namespace spindrift::engine {
namespace {

using wire::PdsType;
using wire::Reject;

std::optional<std::uint32_t> named_by_hello(Bytes messages, std::uint32_t first) {
    constexpr std::size_t kHelloAt = wire::UnifiedRequest::kSize;
    if (messages.size() < kHelloAt + wire::extension_size(wire::Hello::kEhl)) return std::nullopt;
    return wire::Hello::at(&messages[kHelloAt]).target_endpoint - first;
}

}  // namespace

std::optional<std::uint32_t> Inbound::named_endpoint(Bytes frame) {
    const pds::Settings& settings = pdcs_.settings();
    const std::uint32_t first = settings.first_endpoint;
    const std::uint32_t reserved = settings.local ? pds::kLastShortId : 0;
    const auto by_id = [&](std::uint32_t id) {
        return id <= reserved && settings.local
                   ? (id - 1) / (reserved / settings.endpoints)
                   : wire::PdcIds::endpoint_of(static_cast<std::uint16_t>(id), settings.endpoints, reserved);
    };

    const std::size_t ufh_at = ufh_header_size(frame);
    if (ufh_at != 0 && wire::is_ufh16(frame, ufh_at)) {
        wire::Ufh16View view{};
        if (parse_ufh16(frame, ufh_at, view) != Reject::none) return std::nullopt;
        if (view.type() == PdsType::ack) return by_id(view.ack().dpdcid);
        if (view.type() != wire::kRodlRequest) return by_id(wire::ConnectedView{view.body.data()}.dpdcid());
        return view.request().syn ? named_by_hello(view.body, first) : by_id(view.request().dpdcid);
    }

    wire::Envelope envelope{};
    if (parse_envelope(frame, ufh_at != 0 ? format_of(settings, wire::Carrier::ufh32) : format_, envelope) !=
        Reject::none)
        return std::nullopt;
    if (envelope.is_cnp()) return by_id(wire::CnpView{envelope}.destination_qp() & 0xffff);
    if (is_fragment(envelope)) return wire::Fragment::at(envelope.body.data()).endpoint - first;
    // The owner checks the tag. A forgery can choose no more than which engine drops it.
    if (security_ != nullptr && security_->peek(envelope) != Reject::none) return std::nullopt;
    if (settings.local && envelope.is_whole() && pds::is_local(envelope.body)) {
        return wire::is_hello(envelope.body) ? named_by_hello(envelope.body.subspan(wire::RodlRequest::kSize), first)
                                             : by_id(wire::ConnectedView{envelope.body.data()}.dpdcid());
    }

    wire::Packet packet;
    if (parse_packet(envelope, packet) != Reject::none) return std::nullopt;
    if (packet.type == PdsType::rudi_response) return packet.rudi().packet_id() >> pds::kPacketCountBits;
    if (is_ack(packet.type) || is_nack(packet.type) || (!is_connectionless(packet.type) && !packet.sequenced().syn()))
        return by_id(packet.connected().dpdcid());
    // All opening packets of a PDC must meet in one engine, even those for an endpoint that does not exist.
    if (envelope.trimmed()) return std::nullopt;
    const bool named =
        wire::is_ses_request(packet.next_header) && packet.ses_request().pid_on_fep() - first < settings.endpoints;
    return named ? packet.ses_request().pid_on_fep() - first : 0;
}

}  // namespace spindrift::engine
