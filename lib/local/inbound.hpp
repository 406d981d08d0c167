#pragma once

#include "local/pod.hpp"

// Frames of the Unified Local profile, as they arrive: whose they are, and what they are.
namespace spindrift::local {

// For a frame that is_ufh16().
void take_short_frame(Pod& pod, Bytes frame, std::size_t ethernet_size, Time earliest, Time now);

// Whether a packet behind UFH_32 or IP belongs to this profile, by its type or by the id that it names.
bool is_local(Bytes body);
void take_packet(Pod& pod, Bytes body, const Arrival& arrival);

// Which of the endpoints at an address a packet is for. Nothing has verified it, and the number may be too large.
std::uint32_t owner_of(const wire::Ufh16View& frame, std::uint16_t endpoints);
std::uint32_t owner_of(Bytes body, std::uint16_t endpoints);

}  // namespace spindrift::local
