#pragma once

#include <cstdint>
#include <string>

namespace spindrift::tss {

inline constexpr unsigned kCounterBits = 48;
inline constexpr std::uint64_t kReservedCounters = 1 << 28;

// Gives the first of kReservedCounters values of `tss.counter` that no earlier user of this file has had, in any
// process or before any restart. Throws InputError.
std::uint64_t reserve_counters(const std::string& path);

}  // namespace spindrift::tss
