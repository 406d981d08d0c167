// The part of Replies that answers a peer whose frames are protected in another way than ours.
#include "pds/replies.hpp"
#include "wire/packet.hpp"
#include "wire/unified_extensions.hpp"

namespace spindrift::pds {
namespace {

constexpr std::size_t kHelloSize =
    wire::RodlRequest::kSize + wire::UnifiedRequest::kSize + wire::extension_size(wire::Hello::kEhl);

PeerAddress sender_of(const wire::Envelope& envelope, Bytes body) {
    wire::Packet packet;
    if (parse_body(body, false, packet) == wire::Reject::none) return {envelope.source(), sending_endpoint(packet)};
    if (!wire::is_hello(body) || body.size() < kHelloSize) return {envelope.source()};
    const wire::Hello hello = wire::Hello::at(&body[wire::RodlRequest::kSize + wire::UnifiedRequest::kSize]);
    return {envelope.source(), static_cast<std::uint16_t>(hello.source_endpoint & 0xfff)};
}

}  // namespace

// In its sender's own format.
void Replies::refuse_crc(const wire::Envelope& envelope, Bytes body, wire::Protection theirs, Time now) {
    if (!may_answer_stray(envelope.source(), now)) return;
    const PeerAddress sender = sender_of(envelope, body);
    const wire::SequencedView header{envelope.body.data()};
    add_nack({sender}, framer_to(settings_, sender, theirs),
             {.code = wire::NackCode::invalid_syn,
              .vendor_code = wire::kCrcDiffers,
              .psn = header.psn(),
              .dpdcid = header.spdcid()},
             envelope.entropy());
}

// Only opening packets are tried for a CRC. Without a PDC, no others are acted on.
bool Replies::refuse_opening_with_crc(const wire::Envelope& envelope, Time now) {
    if (envelope.kind != wire::Envelope::Kind::whole || envelope.body.size() < wire::Request::kSize + wire::kCrcSize)
        return false;
    const wire::PdsType type = wire::pds_field::kType.read(envelope.body.data());
    if ((!is_request(type) && type != wire::kRodlRequest) || !wire::SequencedView{envelope.body.data()}.syn())
        return false;
    wire::Envelope shorter = envelope;
    shorter.body = envelope.body.first(envelope.body.size() - wire::kCrcSize);
    if (!wire::trailer_holds(shorter, {})) return false;
    ++counters_.drop_crc;
    refuse_crc(envelope, shorter.body, wire::Protection::crc, now);
    return true;
}

// A missing CRC looks like a wrong one, except in a ping or a hello, whose size is fixed.
void Replies::answer_if_without_crc(const wire::Envelope& envelope, Time now) {
    if (envelope.kind != wire::Envelope::Kind::whole || envelope.destination() != settings_.address ||
        !envelope.checksum_holds()) {
        return;
    }
    const Bytes whole{envelope.body.data(), envelope.body.size() + wire::kCrcSize};
    const bool is_ping = whole.size() == wire::Control::kSize &&
                         wire::pds_field::kType.read(whole.data()) == wire::PdsType::control &&
                         wire::ControlView{whole.data()}.dpdcid() == 0;
    if (is_ping || (whole.size() == kHelloSize && wire::is_hello(whole)))
        refuse_crc(envelope, whole, wire::Protection::none, now);
}

// A peer without a key cannot read this, and so learns that we have one. It says nothing, and nothing of the frame
// that drew it: whoever could choose its fields could have us sign a NACK.
void Replies::hint_at_key(const wire::Envelope& envelope, Time now) {
    wire::Packet packet{};
    const bool opens = wire::is_hello(envelope.body) || (parse_packet(envelope, packet) == wire::Reject::none &&
                                                         is_request(packet.type) && packet.request().syn());
    if (!opens || !settings_.allows(envelope.source()) || !hints_.take(now)) return;
    const PeerAddress sender = sender_of(envelope, envelope.body);
    add_nack({sender}, framer_to(settings_, sender), {.code = wire::NackCode::invalid_syn}, envelope.entropy());
}

}  // namespace spindrift::pds
