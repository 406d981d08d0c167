#include "apps/decode/decoder.hpp"

namespace spindrift::apps {

using wire::Reject;

Decoder::Decoder(const wire::Format& format, const tss::DomainPtr& keys) : format_{format} {
    constexpr std::uint32_t kSenders = 1024;
    if (keys == nullptr) return;
    keyring_ = std::make_unique<tss::Keyring>(*keys);
    opener_ = std::make_unique<tss::Opener>(*keyring_, kSenders, 0);
}

Decoded Decoder::decode(const CapturedFrame& frame) {
    Decoded decoded;
    const Reject reason = parse(frame.bytes, decoded);
    if (reason == Reject::truncated && frame.cut) {
        decoded.error = "cut short by the capture's snapshot length";
    } else if (reason != Reject::none) {
        decoded.error = wire::describe(reason);
        if (reason == Reject::encrypted && !opener_) decoded.error += "; give its key with --key-file";
    }
    return decoded;
}

Reject Decoder::parse(Bytes frame, Decoded& out) {
    // An endpoint takes one form. A capture may hold both, and the IP protocol tells them apart.
    if (const Reject reason = wire::parse_ip(frame, out.envelope); reason != Reject::none) return reason;
    wire::Format format = format_;
    format.form = out.envelope.over_udp() ? wire::Form::udp : wire::Form::ip_only;
    if (const Reject reason = wire::parse_envelope(frame, format, out.envelope); reason != Reject::none) return reason;

    if (!out.envelope.is_cnp() && wire::starts_with_tss(out.envelope.body)) {
        if (!opener_) return Reject::encrypted;
        format.protection = wire::Protection::tss;
        Reject reason = wire::parse_envelope(frame, format, out.envelope);
        if (reason == Reject::none) reason = opener_->open(out.envelope);
        return reason == Reject::none ? wire::parse_packet(out.envelope, out.packet) : reason;
    }
    const Reject shape = out.envelope.is_cnp() ? Reject::none : wire::parse_packet(out.envelope, out.packet);
    // The IPv4 checksum goes unchecked: a capture is often taken before the NIC fills it in.
    return wire::trailer_holds(out.envelope, format) ? shape : Reject::bad_crc;
}

}  // namespace spindrift::apps
