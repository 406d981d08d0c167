#pragma once

#include <cstdint>
#include <string_view>

#include "base/counters.hpp"

namespace spindrift::wire {

// Why a frame is dropped.
enum class [[nodiscard]] Reject : std::uint8_t{
    none,    foreign,          fragment_or_options,  truncated,       bad_ip_header, bad_ip_checksum, bad_udp_length,
    bad_crc, unknown_pds_type, unknown_control_type, bad_next_header, encrypted,     cleartext,       unknown_key,
    bad_tag, too_long,
};

std::string_view describe(Reject reason);

// The counter that a drop for this reason adds to. Not for `none`.
std::uint64_t Counters::*counter_of(Reject reason);

}  // namespace spindrift::wire
