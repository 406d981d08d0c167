#pragma once

#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

namespace spindrift {

using Bytes = std::span<const std::byte>;
using MutableBytes = std::span<std::byte>;

// Converts between host and network order; the conversion is its own inverse.
template <std::unsigned_integral T>
constexpr T big_endian(T value) {
    if constexpr (std::endian::native == std::endian::big || sizeof(T) == 1) {
        return value;
    } else if constexpr (sizeof(T) == 2) {
        return __builtin_bswap16(value);
    } else if constexpr (sizeof(T) == 4) {
        return __builtin_bswap32(value);
    } else {
        return __builtin_bswap64(value);
    }
}

template <std::unsigned_integral T>
T load_be(const std::byte* at) {
    T value;
    std::memcpy(&value, at, sizeof value);
    return big_endian(value);
}

template <std::unsigned_integral T>
void store_be(std::byte* at, T value) {
    value = big_endian(value);
    std::memcpy(at, &value, sizeof value);
}

}  // namespace spindrift
