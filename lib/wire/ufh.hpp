#pragma once

#include <array>

#include "wire/ip.hpp"

// The Unified Forwarding Header: short addresses, DSCP and ECN in the place of the two MAC addresses, and no IP header.
// This is what a switch reads of both sizes. The offsets of UFH_32 are Spindrift's own.
namespace spindrift::wire {

inline constexpr std::size_t kUfhSize = 12;  // up to the tags or the EtherType
inline constexpr std::size_t kUfhEntropySize = 2;
inline constexpr std::uint8_t kUfhHops = 15;

namespace ufh_field {
inline constexpr Field<std::uint8_t, 0> kLead{"ufh.lead"};
inline constexpr Field<bool, 0, 1> kShort{"ufh.w"};
inline constexpr Field<bool, 0, 7> kMulticast{"ufh.m"};
inline constexpr Field<std::uint32_t, 2> kDestination32{"ufh.destination"};
inline constexpr Field<std::uint16_t, 4, 4, 12> kDestination16{"ufh.destination"};
inline constexpr Field<std::uint8_t, 6, 0, 4> kHopLimit{"ufh.hop_limit"};
inline constexpr Field<std::uint8_t, 6, 4, 4> kLocalMac{"ufh.local_mac"};
inline constexpr Field<std::uint8_t, 7> kTrafficClass{"ufh.traffic_class"};
inline constexpr Field<std::uint32_t, 8> kSource32{"ufh.source"};
inline constexpr Field<std::uint16_t, 10, 4, 12> kSource16{"ufh.source"};

// To a bridge, both halves of the header look like locally administered MAC addresses.
inline constexpr std::uint8_t kLocallyAdministered = 0x02;
inline constexpr std::uint8_t kFixedLeadBits = 0x8e;
}  // namespace ufh_field

// Either size, by its EtherType and first byte. The payload is all that follows the EtherType, since no field gives
// a length. Only for a port that is configured for UFH.
Reject parse_ufh(Bytes frame, IpView& out);

// Whatever the frame is forwarded by: IP or UFH.
[[gnu::always_inline]] inline Reject parse_forwarding(Bytes frame, IpView& out) {
    const Reject reason = parse_ip(frame, out);
    return reason == Reject::foreign ? parse_ufh(frame, out) : reason;
}

// A UFH_32 header and its EtherType as the CRC and TSS cover them: without tags, hop limit, DSCP and ECN.
std::array<std::byte, kEthernetSize> invariant_part(const std::byte* ufh32);

}  // namespace spindrift::wire
