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
inline constexpr std::uint8_t kCnpOpcode = 0x81;  // no PDS header starts so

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
    bool has_udp_checksum() const { return over_udp() && ip_field::kUdpChecksum.read(payload) != 0; }
    bool starts_as_cnp() const { return payload_size > kUdpSize && payload[kUdpSize] == std::byte{kCnpOpcode}; }
    std::uint16_t entropy() const { return kEntropy.read(payload); }
    std::uint32_t nominal_size() const { return static_cast<std::uint32_t>(payload_size + kNominalOverhead); }
};

// What lies between a forwarding header and the PDS or TSS header.
inline std::size_t entropy_header_size(const IpView& view) {
    if (view.protocol == kProtocolUdp) [[likely]]
        return kUdpSize;
    return view.ufh == Ufh::none ? kEntropyHeaderSize : kUfhEntropySize;
}

// The rare cases are kept out of line.
namespace detail {
Reject check_cnp_shape(IpView ip);
bool cnp_crc_holds(IpView ip);
bool crc_holds_without_udp_checksum(IpView ip);
bool ufh32_crc_holds(IpView ufh);
Reject parse_ufh32_envelope(Bytes frame, const Format& format, Envelope& out);
Reject parse_any_envelope(Bytes frame, const Format& format, Envelope& out);

}  // namespace detail

// Takes nearly every frame, with fixed offsets: a whole packet in UDP and one version of IP, on a VLAN or not.
template <bool V6>
[[gnu::always_inline]] inline bool parse_udp_envelope(Bytes frame, const Format& format, Envelope& out) {
    using namespace ip_field;
    constexpr std::size_t kIpSize = V6 ? kIpv6Size : kIpv4Size;
    if (frame.size() < kEthernetSize + kVlanTagSize + kIpSize + kUdpSize) [[unlikely]]
        return false;
    const std::byte* ip = frame.data() + kEthernetSize;
    std::uint32_t start = load_be<std::uint32_t>(ip - sizeof kEtherTypeIpv4);
    const auto is_ours = [&start] {
        return V6 ? start >> 12 == (kEtherTypeIpv6 << 4 | 6) : start >> 8 == (kEtherTypeIpv4 << 8 | 0x45);
    };
    if (!is_ours()) {
        if (start >> 16 != kEtherTypeVlan) return false;
        ip += kVlanTagSize;
        start = load_be<std::uint32_t>(ip - sizeof kEtherTypeIpv4);
        if (!is_ours()) return false;
    }
    const std::byte* const udp = ip + kIpSize;
    const std::size_t size = kUdpLength.read(udp);
    const auto traffic_class = static_cast<std::uint8_t>(V6 ? start >> 4 : start);
    const bool is_udp =
        V6 ? kNextProtocol.read(ip) == kProtocolUdp && kPayloadLength.read(ip) == size
           : kFragment.read(ip) == 0 && kProtocol.read(ip) == kProtocolUdp && kTotalLength.read(ip) == kIpv4Size + size;
    if (!is_udp || kDestinationPort.read(udp) != format.udp_port || size < kUdpSize + kCrcSize ||
        size > static_cast<std::size_t>(frame.data() + frame.size() - udp) ||
        traffic_class >> 2 == format.trimmed_dscp || traffic_class >> 2 == format.trimmed_last_hop_dscp) [[unlikely]] {
        return false;
    }
    out = {{ip, udp, size, traffic_class, kProtocolUdp, !V6, V6, Ufh::none, 0, true, true},
           {udp + kUdpSize, size - kUdpSize - (format.protection == Protection::crc ? kCrcSize : 0)},
           Envelope::Kind::whole};
    return true;
}

// For a whole packet over IP, in a format with a CRC.
[[gnu::always_inline]] inline bool ip_crc_holds(const Envelope& envelope) {
    if (envelope.has_udp_checksum()) return detail::crc_holds_without_udp_checksum(envelope);
    const std::byte* const trailer = envelope.body.data() + envelope.body.size();
    return Crc32c{}.add({envelope.addresses(), trailer}).value() == load_be<std::uint32_t>(trailer);
}

// Checks every length, but no checksum: a switch needs none, and an endpoint calls verify() next.
[[gnu::always_inline]] inline Reject parse_envelope(Bytes frame, const Format& format, Envelope& out) {
    if (format.form == Form::udp && parse_udp_envelope<false>(frame, format, out) && !out.starts_as_cnp())
        return Reject::none;
    return detail::parse_any_envelope(frame, format, out);
}

// Whether the CRC of a whole packet, or the ICRC of a CNP, is right. True if the packet carries neither.
[[gnu::always_inline]] inline bool trailer_holds(const Envelope& envelope, const Format& format) {
    if (envelope.kind != Envelope::Kind::whole) [[unlikely]] {
        if (envelope.kind == Envelope::Kind::whole_ufh) return format.secured() || detail::ufh32_crc_holds(envelope);
        return envelope.trimmed() || detail::cnp_crc_holds(envelope);
    }
    if (format.protection != Protection::crc) return true;
    return ip_crc_holds(envelope);
}

// Checks the trailer, and the IPv4 header checksum, which alone guards the DSCP and the ECN mark.
[[gnu::always_inline]] inline Reject verify(const Envelope& envelope, const Format& format) {
    if (!trailer_holds(envelope, format)) [[unlikely]]
        return Reject::bad_crc;
    return envelope.checksum_holds() ? Reject::none : Reject::bad_ip_checksum;
}

}  // namespace spindrift::wire
