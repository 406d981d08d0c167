#pragma once

#include "wire/crc.hpp"
#include "wire/format.hpp"
#include "wire/ufh.hpp"

// The first step of parsing: what surrounds the PDS header and all that follows it.
namespace spindrift::wire {

inline constexpr std::size_t kEntropyHeaderSize = 4;
inline constexpr std::size_t kCrcSize = 4;
inline constexpr std::size_t kNominalOverhead = 40;  // what congestion control charges for Ethernet and IP
inline constexpr std::uint16_t kRocePort = 4791;

inline constexpr Field<std::uint16_t, 0> kEntropy{"pds.entropy"};  // where UDP has its source port

struct Envelope : IpView {
    enum class Kind : std::uint8_t { whole, whole_ufh, trimmed, trimmed_last_hop, cnp };

    Bytes body;  // from the PDS header, or a CNP's BTH, up to the trailer
    Kind kind;

    bool is_whole() const { return kind <= Kind::whole_ufh; }
    bool is_cnp() const { return kind == Kind::cnp; }
    bool trimmed() const { return kind == Kind::trimmed || kind == Kind::trimmed_last_hop; }
    bool trimmed_at_last_hop() const { return kind == Kind::trimmed_last_hop; }
    bool over_udp() const { return protocol == kProtocolUdp; }
    std::uint16_t entropy() const { return kEntropy.read(payload); }
    std::uint32_t nominal_size() const { return static_cast<std::uint32_t>(payload_size + kNominalOverhead); }
};

// What lies between a forwarding header and the PDS or TSS header.
inline std::size_t entropy_header_size(const IpView& view) {
    if (view.protocol == kProtocolUdp) [[likely]]
        return kUdpSize;
    return view.ufh == Ufh::none ? kEntropyHeaderSize : kUfhEntropySize;
}

// The rare cases, kept out of line. They take the envelope by value so that the common case can hold it in registers.
namespace detail {
Reject check_cnp_shape(IpView ip);
bool cnp_crc_holds(IpView ip);
bool crc_holds_without_udp_checksum(IpView ip);
struct ParsedEnvelope {
    Envelope envelope;
    Reject reject;
};
ParsedEnvelope parse_ufh32_envelope(Bytes frame, const Format& format);
bool ufh32_crc_holds(IpView ufh);
}  // namespace detail

// Checks every length, but no checksum: a switch needs none, and an endpoint calls verify() next.
[[gnu::always_inline]] inline Reject parse_envelope(Bytes frame, const Format& format, Envelope& out) {
    if (const Reject reason = parse_ip(frame, out); reason != Reject::none) [[unlikely]] {
        if (reason != Reject::foreign || format.form != Form::ufh32) return reason;
        const detail::ParsedEnvelope parsed = detail::parse_ufh32_envelope(frame, format);
        out = parsed.envelope;
        return parsed.reject;
    }
    const bool udp = out.over_udp();
    if (!udp && (format.form != Form::ip_only || out.protocol != format.ip_protocol)) return Reject::foreign;
    if (!out.plain) [[unlikely]]
        return Reject::fragment_or_options;
    const std::size_t header_size = udp ? kUdpSize : kEntropyHeaderSize;
    if (out.payload_size < header_size) [[unlikely]]
        return Reject::truncated;
    std::size_t body_size = out.payload_size - header_size;

    out.kind = Envelope::Kind::whole;
    if (udp && (ip_field::kDestinationPort.read(out.payload) != format.udp_port || format.form != Form::udp))
        [[unlikely]] {
        if (const Reject reason = detail::check_cnp_shape(out); reason != Reject::none) return reason;
        out.kind = Envelope::Kind::cnp;
        body_size -= kCrcSize;
    } else if (!out.whole) [[unlikely]] {
        return Reject::truncated;
    } else if (out.dscp() == format.trimmed_dscp) [[unlikely]] {
        // The DSCP is the only sign of trimming: the UDP length is stale and the trailer is gone.
        out.kind = Envelope::Kind::trimmed;
    } else if (out.dscp() == format.trimmed_last_hop_dscp) [[unlikely]] {
        out.kind = Envelope::Kind::trimmed_last_hop;
    } else {
        if (udp && ip_field::kUdpLength.read(out.payload) != out.payload_size) [[unlikely]]
            return Reject::bad_udp_length;
        if (format.protection == Protection::crc) {
            if (body_size < kCrcSize) [[unlikely]]
                return Reject::truncated;
            body_size -= kCrcSize;
        }
    }
    out.body = {out.payload + header_size, body_size};
    return Reject::none;
}

// Whether the CRC of a whole packet, or the ICRC of a CNP, is right. True if the packet carries neither.
[[gnu::always_inline]] inline bool trailer_holds(const Envelope& envelope, const Format& format) {
    if (envelope.kind != Envelope::Kind::whole) [[unlikely]] {
        if (envelope.kind == Envelope::Kind::whole_ufh) return format.secured() || detail::ufh32_crc_holds(envelope);
        return envelope.trimmed() || detail::cnp_crc_holds(envelope);
    }
    if (format.protection != Protection::crc) return true;
    const std::byte* const trailer = envelope.body.data() + envelope.body.size();
    if (Crc32c{}.add({envelope.addresses(), trailer}).value() == load_be<std::uint32_t>(trailer)) [[likely]]
        return true;
    return detail::crc_holds_without_udp_checksum(envelope);
}

// Checks the trailer, and the IPv4 header checksum, which alone guards the DSCP and the ECN mark.
[[gnu::always_inline]] inline Reject verify(const Envelope& envelope, const Format& format) {
    if (!trailer_holds(envelope, format)) [[unlikely]]
        return Reject::bad_crc;
    return envelope.checksum_holds() ? Reject::none : Reject::bad_ip_checksum;
}

}  // namespace spindrift::wire
