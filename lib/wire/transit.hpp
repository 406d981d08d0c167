#pragma once

#include "wire/csig.hpp"
#include "wire/envelope.hpp"

// What a switch, or a faulty link, does to a frame in place. Each takes the view that parse_forwarding() or
// parse_envelope() gave for that frame; a change leaves the view stale.
namespace spindrift::wire {

// UDP and the largest PDS request header. A TSS header comes on top.
inline constexpr std::size_t kDefaultTrimSize = 24;

// Sets CE. False, with no change, if the packet is not ECN-capable.
bool mark_congested(std::byte* frame, const IpView& ip);

// Cuts the IP payload to at most `keep` bytes, sets the DSCP that says so and freezes a CSIG tag. Gives the frame's new
// length, padded: the buffer holds at least kMinFrame bytes.
std::uint32_t trim(std::byte* frame, const IpView& ip, std::uint8_t dscp, std::size_t keep);
// The same, keeping what the receiver needs to name the packet in a NACK.
std::uint32_t trim(std::byte* frame, const Envelope& envelope, std::uint8_t dscp);

// Takes one from the hop limit of a UFH_32 frame. False, with no change, if the frame must be dropped instead.
bool take_hop(std::byte* frame, const IpView& view);

// Of a frame with a CSIG tag: writes the bucket and the locator if they are news. An untouched tag takes a bucket
// that is no worse too, so that a sender can tell an idle path from one that ignores the tag.
void update_csig(std::byte* frame, const IpView& view, std::uint32_t bucket, std::uint16_t locator);
// Removes the tag of a frame that has one. Gives the new length, padded.
std::uint32_t strip_csig(MutableBytes frame, const IpView& view);

// What equal-cost routing hashes: addresses, protocol, and the ports or the entropy header.
std::uint64_t flow_hash(const IpView& ip, std::uint64_t salt);

}  // namespace spindrift::wire
