#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

// The two 16-bit floating-point formats. Narrowing rounds to the nearest, and ties to even.
namespace spindrift {

constexpr std::uint32_t shift_to_nearest_even(std::uint32_t bits, int shift) {
    return (bits + (1U << (shift - 1)) - 1 + (bits >> shift & 1)) >> shift;
}

inline float from_bfloat16(std::uint16_t bits) { return std::bit_cast<float>(std::uint32_t{bits} << 16); }

inline std::uint16_t to_bfloat16(float value) {
    if (std::isnan(value)) return 0x7fc0;
    return static_cast<std::uint16_t>(shift_to_nearest_even(std::bit_cast<std::uint32_t>(value), 16));
}

inline float from_float16(std::uint16_t bits) {
    const std::uint32_t sign = (bits & 0x8000U) << 16;
    const std::uint32_t rest = bits & 0x7fffU;
    if (rest >= 0x7c00) return std::bit_cast<float>(sign | 0x7f80'0000 | rest << 13);
    if (rest >= 0x0400) return std::bit_cast<float>(sign | (rest + ((127 - 15) << 10)) << 13);
    return std::bit_cast<float>(sign | std::bit_cast<std::uint32_t>(static_cast<float>(rest) * 0x1p-24F));
}

inline std::uint16_t to_float16(float value) {
    if (std::isnan(value)) return 0x7e00;
    const auto bits = std::bit_cast<std::uint32_t>(value);
    const std::uint32_t rest = bits & 0x7fff'ffff;
    const int exponent = static_cast<int>(rest >> 23) - 127;
    std::uint32_t half = 0;
    if (exponent > 15) {
        half = 0x7c00;
    } else if (exponent >= -14) {
        half = shift_to_nearest_even(rest - ((127 - 15) << 23), 13);  // a carry moves the exponent on, up to infinity
    } else if (exponent >= -25) {
        half = shift_to_nearest_even((rest & 0x7f'ffff) | 0x80'0000, -exponent - 1);
    }
    return static_cast<std::uint16_t>((bits >> 16 & 0x8000) | half);
}

}  // namespace spindrift
