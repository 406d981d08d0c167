#include "wire/envelope.hpp"

#include <array>

#include "wire/cnp.hpp"

namespace spindrift::wire {

std::uint32_t sum_words(Bytes bytes) {
    std::uint32_t sum = 0;
    for (; bytes.size() >= 2; bytes = bytes.subspan(2)) sum += load_be<std::uint16_t>(bytes.data());
    return bytes.empty() ? sum : sum + (std::to_integer<std::uint32_t>(bytes[0]) << 8);
}

Reject detail::parse_any_envelope(Bytes frame, const Format& format, Envelope& out) {
    if (const Reject reason = parse_ip(frame, out); reason != Reject::none) {
        return reason == Reject::foreign && format.form == Form::ufh32 ? parse_ufh32_envelope(frame, format, out)
                                                                       : reason;
    }
    const bool udp = out.over_udp();
    if (!udp && (format.form != Form::ip_only || out.protocol != format.ip_protocol)) return Reject::foreign;
    if (!out.plain) return Reject::fragment_or_options;
    const std::size_t header_size = udp ? kUdpSize : kEntropyHeaderSize;
    if (out.payload_size < header_size) return Reject::truncated;
    std::size_t body_size = out.payload_size - header_size;

    out.kind = Envelope::Kind::whole;
    const std::uint16_t port = ip_field::kDestinationPort.read(out.payload);
    const bool to_uet_port = port == format.udp_port && format.form == Form::udp;
    const bool is_cnp =
        udp && out.starts_as_cnp() && (port == kRocePort || (to_uet_port && body_size == Cnp::kSize + kCrcSize));
    if (udp && !to_uet_port && !is_cnp) return Reject::foreign;
    if (is_cnp) {
        if (const Reject reason = check_cnp_shape(out); reason != Reject::none) return reason;
        out.kind = Envelope::Kind::cnp;
        body_size -= kCrcSize;
    } else if (!out.whole) {
        return Reject::truncated;
    } else if (out.dscp() == format.trimmed_dscp) {
        // The DSCP is the only sign of trimming: the UDP length is stale and the trailer is gone.
        out.kind = Envelope::Kind::trimmed;
    } else if (out.dscp() == format.trimmed_last_hop_dscp) {
        out.kind = Envelope::Kind::trimmed_last_hop;
    } else {
        if (udp && ip_field::kUdpLength.read(out.payload) != out.payload_size) return Reject::bad_udp_length;
        if (format.protection == Protection::crc) {
            if (body_size < kCrcSize) return Reject::truncated;
            body_size -= kCrcSize;
        }
    }
    out.body = {out.payload + header_size, body_size};
    return Reject::none;
}

// The UDP checksum counts as zero, but segmentation needs one, and a NIC or a middlebox may have filled it in.
bool detail::crc_holds_without_udp_checksum(IpView ip) {
    constexpr std::array<std::byte, 2> kZero{};
    const std::byte* const body = ip.payload + kUdpSize;
    const std::byte* const trailer = ip.payload + ip.payload_size - kCrcSize;
    Crc32c crc;
    crc.add({ip.addresses(), body - kZero.size()}).add(kZero).add({body, trailer});
    return crc.value() == load_be<std::uint32_t>(trailer);
}

}  // namespace spindrift::wire
