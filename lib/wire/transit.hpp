#pragma once

#include "wire/envelope.hpp"

// What a switch, or a faulty link, does to a frame in place. Each takes the view that parse_ip() or parse_envelope()
// gave for that frame; a change leaves the view stale.
namespace spindrift::wire {

// UDP and the largest PDS request header. A TSS header comes on top.
inline constexpr std::size_t kDefaultTrimSize = 24;

// Sets CE. False, with no change, if the packet is not ECN-capable.
bool mark_congested(std::byte* frame, const IpView& ip);

// Cuts the IP payload to at most `keep` bytes and sets the DSCP that says so. Gives the frame's new length, padded:
// the buffer holds at least kMinFrame bytes.
std::uint32_t trim(std::byte* frame, const IpView& ip, std::uint8_t dscp, std::size_t keep);
// The same, keeping what the receiver needs to name the packet in a NACK.
std::uint32_t trim(std::byte* frame, const Envelope& envelope, std::uint8_t dscp);

// What equal-cost routing hashes: addresses, protocol, and the ports or the entropy header.
std::uint64_t flow_hash(const IpView& ip, std::uint64_t salt);

}  // namespace spindrift::wire
