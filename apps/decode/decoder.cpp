#include "apps/decode/decoder.hpp"

#include "wire/endpoints.hpp"

namespace spindrift::apps {

using wire::Reject;

namespace {

Reject parse_short(Bytes frame, Decoded& out) {
    const auto ethernet_size = static_cast<std::size_t>(out.envelope.payload - frame.data());
    wire::Ufh16View view{};
    if (const Reject reason = wire::parse_ufh16(frame, ethernet_size, view); reason != Reject::none) return reason;
    out.envelope.body = view.body;
    if (view.type() == wire::kRodlRequest || view.type() == wire::PdsType::ack)
        return wire::parse_local(view, out.local.emplace());
    if (!view.crc_holds()) return Reject::bad_crc;
    static_assert(wire::Nack::kSize == wire::Control::kSize);
    return wire::parse_body(view.body.first(wire::Nack::kSize), false, out.packet);
}

Reject parse_body(Decoded& out) {
    if (out.envelope.trimmed() || !wire::is_local_body(out.envelope.body))
        return wire::parse_packet(out.envelope, out.packet);
    return wire::parse_local(out.envelope.body, out.local.emplace());
}

// Where a key protects the whole frame, its fragments have no CRC. Their length shows which it is.
Reject parse_fragment(Bytes frame, wire::Format format, Decoded& out) {
    const wire::Fragment fragment = wire::Fragment::at(out.envelope.body.data());
    if (fragment.offset() >= fragment.total) return Reject::truncated;
    const std::size_t size = wire::Fragment::kSize + fragment.length();
    if (out.envelope.body.size() == size) format.protection = wire::Protection::none;
    if (const Reject reason = wire::parse_envelope(frame, format, out.envelope); reason != Reject::none) return reason;
    if (!wire::trailer_holds(out.envelope, format)) return Reject::bad_crc;
    if (out.envelope.body.size() < size) return Reject::truncated;
    out.fragment = fragment;
    return Reject::none;
}

}  // namespace

std::size_t Decoded::payload_size() const {
    if (fragment) return fragment->length();
    return local ? local->payload_size() : packet.payload.size();
}

std::vector<wire::ListedField> Decoded::fields() const {
    if (fragment) return wire::list_fragment_fields(envelope);
    if (envelope.is_cnp()) return wire::list_cnp_fields(envelope);
    return local ? wire::list_fields(envelope, *local) : wire::list_fields(envelope, packet);
}

std::string Decoded::name_of(const IpAddress& address) const {
    if (envelope.ufh != wire::Ufh::ufh16) return address.to_string();
    return std::to_string(load_be<std::uint32_t>(address.bytes().data()));
}

Decoder::Decoder(const wire::Format& format, const tss::DomainPtr& keys) : format_{format} {
    constexpr std::uint32_t kSenders = 1024;
    if (keys == nullptr) return;
    keyring_ = std::make_unique<tss::Keyring>(*keys);
    opener_ = std::make_unique<tss::Opener>(*keyring_, kSenders, 0);
}

Decoded Decoder::decode(const CapturedFrame& frame) {
    Decoded decoded;
    const Reject reason = parse(frame, decoded);
    if (reason == Reject::truncated && frame.cut) {
        decoded.error = "cut short by the capture's snapshot length";
    } else if (reason != Reject::none) {
        decoded.error = wire::describe(reason);
        if (reason == Reject::encrypted && !opener_) decoded.error += "; give its key with --key-file";
    }
    return decoded;
}

Reject Decoder::parse(const CapturedFrame& captured, Decoded& out) {
    // An endpoint takes one form. A capture may hold all, and the EtherType and the IP protocol tell them apart.
    const Bytes frame = captured.bytes;
    if (const Reject reason = wire::parse_forwarding(frame, out.envelope); reason != Reject::none) return reason;
    wire::Format format = format_;
    format.form = out.envelope.over_udp() ? wire::Form::udp : wire::Form::ip_only;
    if (out.envelope.ufh != wire::Ufh::none) {
        if (captured.cut) return Reject::truncated;  // which no length in the frame would show
        if (out.envelope.ufh == wire::Ufh::ufh16) return parse_short(frame, out);
        format.form = wire::Form::ufh32;
    }
    if (format.form == wire::Form::udp && out.envelope.payload_size >= wire::kUdpSize) {
        const std::uint16_t port = wire::ip_field::kDestinationPort.read(out.envelope.payload);
        if (port > format.udp_port && port - format.udp_port < wire::kSlots) {
            format.udp_port = port;
            return parse_for_slot(frame, format, out);
        }
    }
    return parse_as(frame, format, out);
}

// Other protocols use the slots' ports too. A CRC or a tag proves that a port is UET's. For a frame that has none to
// check, the sign is that UET leaves the UDP checksum zero.
Reject Decoder::parse_for_slot(Bytes frame, wire::Format format, Decoded& out) {
    const std::pair slot{out.destination(), format.udp_port};
    const bool has_checksum = wire::ip_field::kUdpChecksum.read(out.envelope.payload) != 0;
    const std::byte* const end = out.envelope.payload + out.envelope.payload_size;
    const Reject reason = parse_as(frame, format, out);
    if (reason == Reject::none && !out.envelope.trimmed() && out.envelope.body.data() + out.envelope.body.size() != end)
        slots_.insert(slot);
    const bool plausible = !has_checksum && (reason == Reject::none || reason == Reject::encrypted);
    return plausible || slots_.contains(slot) ? reason : Reject::foreign;
}

Reject Decoder::parse_as(Bytes frame, wire::Format format, Decoded& out) {
    wire::Format bare = format;
    bare.protection = wire::Protection::none;
    if (wire::parse_envelope(frame, bare, out.envelope) == Reject::none && wire::is_fragment(out.envelope))
        return parse_fragment(frame, format, out);
    if (const Reject reason = wire::parse_envelope(frame, format, out.envelope); reason != Reject::none) return reason;

    if (!out.envelope.is_cnp() && wire::starts_with_tss(out.envelope.body)) {
        if (!opener_) return Reject::encrypted;
        format.protection = wire::Protection::tss;
        Reject reason = wire::parse_envelope(frame, format, out.envelope);
        if (reason == Reject::none) reason = opener_->open(out.envelope);
        return reason == Reject::none ? parse_body(out) : reason;
    }
    const Reject shape = out.envelope.is_cnp() ? Reject::none : parse_body(out);
    // The IPv4 checksum goes unchecked: a capture is often taken before the NIC fills it in.
    return wire::trailer_holds(out.envelope, format) ? shape : Reject::bad_crc;
}

}  // namespace spindrift::apps
