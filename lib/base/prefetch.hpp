#pragma once

#include "base/cpu.hpp"

namespace spindrift {

inline constexpr std::size_t kCacheLine = 64;

// Asks for the lines of a buffer that is about to be written. Stores ask for a few at a time, which is slow where the
// last reader was a distant core.
[[gnu::always_inline]] inline void claim_lines(const void* start, std::size_t size) {
#pragma GCC unroll 8
    for (std::size_t at = 0; at < size; at += kCacheLine) claim_line(static_cast<const std::byte*>(start)[at]);
}

}  // namespace spindrift
