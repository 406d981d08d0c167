#pragma once

#include <cstdint>

namespace spindrift::wire {

// A packet sequence number. PSNs wrap, so they have a distance but no total order, and hence no operator<.
struct Psn {
    std::uint32_t raw;

    friend constexpr bool operator==(Psn, Psn) = default;
    friend constexpr Psn operator+(Psn psn, std::int64_t n) { return {psn.raw + static_cast<std::uint32_t>(n)}; }
    friend constexpr Psn operator-(Psn psn, std::int64_t n) { return {psn.raw - static_cast<std::uint32_t>(n)}; }
    friend constexpr std::int32_t operator-(Psn a, Psn b) { return static_cast<std::int32_t>(a.raw - b.raw); }
    constexpr Psn& operator+=(std::int64_t n) { return *this = *this + n; }
    constexpr Psn& operator++() { return *this += 1; }
};

constexpr bool precedes(Psn a, Psn b) { return a - b < 0; }

static_assert(precedes(Psn{0xffff'ffff}, Psn{0}));

}  // namespace spindrift::wire
