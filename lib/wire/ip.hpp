#pragma once

#include <algorithm>
#include <optional>

#include "base/address.hpp"
#include "wire/codes.hpp"
#include "wire/field.hpp"
#include "wire/reject.hpp"

// Ethernet, IP and UDP, for any traffic.
namespace spindrift::wire {

inline constexpr std::size_t kEthernetSize = 14;
inline constexpr std::size_t kVlanTagSize = 4;
inline constexpr std::size_t kCompactCsigSize = 4;
inline constexpr std::size_t kWideCsigSize = 8;
inline constexpr std::size_t kIpv4Size = 20;
inline constexpr std::size_t kIpv6Size = 40;
inline constexpr std::size_t kUdpSize = 8;
inline constexpr std::size_t kMinFrame = 60;  // without the FCS

inline constexpr std::uint16_t kEtherTypeIpv4 = 0x0800;
inline constexpr std::uint16_t kEtherTypeArp = 0x0806;
inline constexpr std::uint16_t kEtherTypeVlan = 0x8100;
inline constexpr std::uint16_t kEtherTypeIpv6 = 0x86dd;
inline constexpr std::uint16_t kEtherTypeCsigCompact = 0x88b5;  // IEEE's two for experiments: UE assigns none
inline constexpr std::uint16_t kEtherTypeCsigWide = 0x88b6;
inline constexpr std::uint16_t kEtherTypeUfh = 0xe790;
inline constexpr std::uint8_t kProtocolIcmp = 1;
inline constexpr std::uint8_t kProtocolUdp = 17;
inline constexpr std::uint8_t kProtocolIcmpV6 = 58;

namespace ip_field {
inline constexpr Field<std::uint8_t, 0, 0, 4> kVersion{"ip.version"};

inline constexpr Field<std::uint8_t, 0, 4, 4> kHeaderWords{"ip.hdr_len"};
inline constexpr Field<std::uint8_t, 1> kTos{"ip.dsfield"};
inline constexpr Field<std::uint16_t, 2> kTotalLength{"ip.len"};
inline constexpr Field<bool, 6, 1> kDontFragment{"ip.flags.df"};
inline constexpr Field<std::uint16_t, 6, 2, 14> kFragment{"ip.fragment"};  // "more fragments" and the offset
inline constexpr Field<std::uint8_t, 8> kTtl{"ip.ttl"};
inline constexpr Field<std::uint8_t, 9> kProtocol{"ip.proto"};
inline constexpr Field<std::uint16_t, 10> kChecksum{"ip.checksum"};
inline constexpr std::size_t kIpv4AddressesAt = 12;

inline constexpr Field<std::uint8_t, 0, 4, 8> kTrafficClass{"ipv6.tclass"};
inline constexpr Field<std::uint16_t, 4> kPayloadLength{"ipv6.plen"};
inline constexpr Field<std::uint8_t, 6> kNextProtocol{"ipv6.nxt"};
inline constexpr Field<std::uint8_t, 7> kHopLimit{"ipv6.hlim"};
inline constexpr std::size_t kIpv6AddressesAt = 8;

inline constexpr Field<std::uint16_t, 0> kSourcePort{"udp.src_port"};
inline constexpr Field<std::uint16_t, 2> kDestinationPort{"udp.dst_port"};
inline constexpr Field<std::uint16_t, 4> kUdpLength{"udp.length"};
inline constexpr Field<std::uint16_t, 6> kUdpChecksum{"udp.checksum"};
}  // namespace ip_field

constexpr std::uint8_t traffic_class_of(std::uint8_t dscp, Ecn ecn) {
    return static_cast<std::uint8_t>(dscp << 2 | static_cast<int>(ecn));
}

// The Internet checksum, from a plain sum of big-endian 16-bit words.
constexpr std::uint16_t finish_checksum(std::uint32_t sum) {
    return static_cast<std::uint16_t>(~(sum + std::rotl(sum, 16)) >> 16);
}

// That plain sum, of at most 64 KiB. An odd last byte is the high half of a word.
std::uint32_t sum_words(Bytes bytes);

struct EthernetView {
    std::uint16_t ether_type;  // after the tags
    std::uint8_t csig_size;    // of the tag just before the EtherType; zero without one
    std::size_t size;          // with the tags
};

// Skips up to two VLAN tags, and then one CSIG tag.
[[gnu::always_inline]] inline Reject parse_ethernet(Bytes frame, EthernetView& out) {
    out.csig_size = 0;
    for (out.size = kEthernetSize;;) {
        if (frame.size() < out.size) [[unlikely]]
            return Reject::truncated;
        out.ether_type = load_be<std::uint16_t>(frame.data() + out.size - 2);
        if (out.ether_type == kEtherTypeIpv4 || out.csig_size != 0) [[likely]]
            return Reject::none;
        if (out.ether_type == kEtherTypeVlan) {
            if (out.size == kEthernetSize + 2 * kVlanTagSize) return Reject::foreign;
            out.size += kVlanTagSize;
        } else if (out.ether_type == kEtherTypeCsigCompact || out.ether_type == kEtherTypeCsigWide) {
            out.csig_size =
                static_cast<std::uint8_t>(out.ether_type == kEtherTypeCsigWide ? kWideCsigSize : kCompactCsigSize);
            out.size += out.csig_size;
        } else {
            return Reject::none;
        }
    }
}

// The id in the outer tag, if the frame has one.
inline std::optional<std::uint16_t> vlan_of(Bytes frame) {
    if (frame.size() < kEthernetSize + 2 || load_be<std::uint16_t>(&frame[12]) != kEtherTypeVlan) return std::nullopt;
    return load_be<std::uint16_t>(&frame[kEthernetSize]) & 0xfff;
}

// A frame without a tag may be on any: the NIC or the kernel may have removed it.
inline bool may_be_on_vlan(Bytes frame, std::optional<std::uint16_t> vlan) {
    const std::uint16_t id = vlan_of(frame).value_or(0);
    return id == 0 || id == vlan;
}

enum class Ufh : std::uint8_t { none, ufh32, ufh16 };

namespace detail {
[[gnu::pure]] IpAddress ufh_source(const std::byte* header, Ufh size);
[[gnu::pure]] IpAddress ufh_destination(const std::byte* header, Ufh size);
}  // namespace detail

// An IP header, or the forwarding header of ufh.hpp that takes its place. That has no protocol, and its addresses
// show as IPv4 addresses: a short one as 0.0.x.y.
struct IpView {
    const std::byte* header;
    const std::byte* payload;
    std::size_t payload_size;  // from the IP length, so without Ethernet's padding; never past the frame
    std::uint8_t traffic_class;
    std::uint8_t protocol;
    bool v4;
    bool v6;
    Ufh ufh;
    std::uint8_t csig_size;  // of the frame's CSIG tag; zero without one
    bool plain;              // neither a fragment nor with options
    bool whole;              // the frame holds all that the IP length claims

    // The source address, followed by the destination. Not of UFH.
    const std::byte* addresses() const {
        return header + (v6 ? ip_field::kIpv6AddressesAt : ip_field::kIpv4AddressesAt);
    }
    [[gnu::always_inline]] IpAddress source() const {
        if (v4) [[likely]]
            return IpAddress::v4_at(header + ip_field::kIpv4AddressesAt);
        return v6 ? IpAddress::v6_at(addresses()) : detail::ufh_source(header, ufh);
    }
    [[gnu::always_inline]] IpAddress destination() const {
        if (v4) [[likely]]
            return IpAddress::v4_at(header + ip_field::kIpv4AddressesAt + 4);
        return v6 ? IpAddress::v6_at(addresses() + 16) : detail::ufh_destination(header, ufh);
    }
    std::uint8_t dscp() const { return traffic_class >> 2; }
    Ecn ecn() const { return static_cast<Ecn>(traffic_class & 3); }
    bool marked() const { return ecn() == Ecn::congested; }

    // For a plain header. One's-complement addition is addition modulo 0xffff, in either byte order and any word size.
    bool checksum_holds() const {
        if (!v4) return true;
        std::uint64_t sum = 0;
#pragma GCC unroll 5
        for (std::size_t at = 0; at < kIpv4Size; at += 4) {
            std::uint32_t word;
            std::memcpy(&word, header + at, sizeof word);
            sum += word;
        }
        return sum % 0xffff == 0;
    }
};

// Accepts a cut packet too, as long as its header is there, so that the caller can still tell whose it was.
[[gnu::always_inline]] inline Reject parse_ip(Bytes frame, IpView& out) {
    using namespace ip_field;
    EthernetView ethernet;
    if (const Reject reason = parse_ethernet(frame, ethernet); reason != Reject::none) [[unlikely]]
        return reason;
    const std::byte* const ip = frame.data() + ethernet.size;
    const std::size_t present = frame.size() - ethernet.size;
    std::size_t header_size = kIpv4Size;
    std::size_t total = 0;
    if (ethernet.ether_type == kEtherTypeIpv4) [[likely]] {
        if (present < kIpv4Size) [[unlikely]]
            return Reject::truncated;
        out.plain = kFragment.read(ip) == 0;
        if (ip[0] != std::byte{0x45}) [[unlikely]] {
            header_size = std::size_t{4} * kHeaderWords.read(ip);
            if (kVersion.read(ip) != 4 || header_size < kIpv4Size) return Reject::bad_ip_header;
            if (present < header_size) return Reject::truncated;
            out.plain = false;
        }
        total = kTotalLength.read(ip);
        if (total < header_size) [[unlikely]]
            return Reject::bad_ip_header;
        out.traffic_class = kTos.read(ip);
        out.protocol = kProtocol.read(ip);
        out.v6 = false;
    } else if (ethernet.ether_type == kEtherTypeIpv6) {
        header_size = kIpv6Size;
        if (present < kIpv6Size) [[unlikely]]
            return Reject::truncated;
        if (kVersion.read(ip) != 6) [[unlikely]]
            return Reject::bad_ip_header;
        total = kIpv6Size + kPayloadLength.read(ip);
        out.traffic_class = kTrafficClass.read(ip);
        out.protocol = kNextProtocol.read(ip);
        out.v6 = true;
        out.plain = true;  // An extension header shows as another protocol.
    } else {
        return Reject::foreign;
    }
    out.v4 = !out.v6;
    out.ufh = Ufh::none;
    out.csig_size = ethernet.csig_size;
    out.header = ip;
    out.payload = ip + header_size;
    out.payload_size = std::min(total, present) - header_size;
    out.whole = total <= present;
    return Reject::none;
}

// Ethernet sends no frame under 60 bytes. Gives the new length.
inline std::uint32_t pad_frame(std::byte* frame, std::size_t length) {
    if (length >= kMinFrame) [[likely]]
        return static_cast<std::uint32_t>(length);
    std::memset(frame + length, 0, kMinFrame - length);
    return kMinFrame;
}

}  // namespace spindrift::wire
