#pragma once

#include <cstdint>

#include "wire/format.hpp"

// How the processes at one address divide its endpoint numbers and its UDP ports. An extension.
//
// Each process has a slot. The first has UET's own port and the numbers below 64, and each further one the next port
// and the next eight numbers.
namespace spindrift::wire {

inline constexpr std::uint16_t kEndpointsOfFirstSlot = 64;
inline constexpr std::uint16_t kEndpointsOfSlot = 8;
inline constexpr std::uint16_t kSlots = 1 + (4096 - kEndpointsOfFirstSlot) / kEndpointsOfSlot;
inline constexpr std::uint32_t kLifeMask = 0xff'ffff;

constexpr std::uint16_t slot_of_endpoint(std::uint16_t endpoint) {
    if (endpoint < kEndpointsOfFirstSlot) return 0;
    return static_cast<std::uint16_t>(1 + (endpoint - kEndpointsOfFirstSlot) / kEndpointsOfSlot);
}
constexpr std::uint16_t first_endpoint_of(std::uint16_t slot) {
    return slot == 0 ? 0 : static_cast<std::uint16_t>(kEndpointsOfFirstSlot + (slot - 1) * kEndpointsOfSlot);
}

// The format of frames for that endpoint.
constexpr Format format_towards(Format format, std::uint16_t endpoint) {
    format.udp_port = static_cast<std::uint16_t>(format.udp_port + slot_of_endpoint(endpoint));
    return format;
}

// The format of frames in shared memory, where nothing can corrupt or mark them. A key still protects them.
constexpr Format shared_memory_format(const Format& format) {
    return {.protection = format.protection == Protection::crc ? Protection::none : format.protection,
            .trimmed_dscp = format.trimmed_dscp,
            .trimmed_last_hop_dscp = format.trimmed_last_hop_dscp};
}

}  // namespace spindrift::wire
