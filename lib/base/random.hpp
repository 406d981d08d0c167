#pragma once

#include <cstdint>

namespace spindrift {

// Spreads every input bit over the whole output (the SplitMix64 finaliser).
constexpr std::uint64_t mix_bits(std::uint64_t value) {
    value = (value ^ (value >> 30)) * 0xbf58'476d'1ce4'e5b9;
    value = (value ^ (value >> 27)) * 0x94d0'49bb'1331'11eb;
    return value ^ (value >> 31);
}

// SplitMix64. Unlike the standard distributions, a seed gives the same run with every library. Not for secrets.
class Random {
public:
    explicit constexpr Random(std::uint64_t seed) : state_{mix_bits(seed)} {}

    constexpr std::uint64_t next() { return mix_bits(state_ += 0x9e37'79b9'7f4a'7c15); }
    constexpr std::uint32_t below(std::uint32_t bound) {
        return static_cast<std::uint32_t>(((next() >> 32) * bound) >> 32);
    }
    constexpr double fraction() { return static_cast<double>(next() >> 11) * 0x1p-53; }  // from 0, and below 1
    constexpr bool chance(double probability) { return fraction() < probability; }

private:
    std::uint64_t state_;
};

}  // namespace spindrift
