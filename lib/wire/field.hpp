#pragma once

#include <string_view>
#include <type_traits>

#include "base/bytes.hpp"
#include "wire/psn.hpp"

namespace spindrift::wire {

template <std::size_t Size>
using WordOf = std::conditional_t<
    Size == 1, std::uint8_t,
    std::conditional_t<Size == 2, std::uint16_t, std::conditional_t<Size == 4, std::uint32_t, std::uint64_t>>>;

// A value on its way into bits [First, End) of a header, counted from the top bit of its first byte.
template <unsigned First, unsigned End>
struct Placed {
    std::uint64_t bits;
};

// The one statement of a field's name, type and position, shared by the views, the writers and the field listing.
// It starts `Bit` bits below the top of byte `Byte` of its header.
template <typename T, unsigned Byte, unsigned Bit = 0, unsigned Width = std::is_same_v<T, bool> ? 1 : 8 * sizeof(T)>
struct Field {
    static constexpr unsigned kFirst = 8 * Byte + Bit;
    static constexpr unsigned kEnd = kFirst + Width;
    static constexpr std::uint64_t kMask = ~std::uint64_t{0} >> (64 - Width);

    std::string_view name;

    static std::uint64_t bits(const std::byte* header) {
        // An odd size is widened towards the start where there is room, so that the load stays inside the header.
        constexpr unsigned kEndByte = (kEnd + 7) / 8;
        constexpr unsigned kSize = std::bit_ceil(kEndByte - Byte);
        constexpr unsigned kStop = kEndByte < kSize ? kSize : kEndByte;
        static_assert(kSize <= 8);
        return std::uint64_t{load_be<WordOf<kSize>>(header + kStop - kSize)} >> (8 * kStop - kEnd) & kMask;
    }

    static T read(const std::byte* header) {
        if constexpr (std::is_same_v<T, Psn>) {
            return Psn{static_cast<std::uint32_t>(bits(header))};
        } else {
            return static_cast<T>(bits(header));
        }
    }

    constexpr Placed<kFirst, kEnd> operator()(T value) const {
        if constexpr (std::is_same_v<T, Psn>) {
            return {value.raw};
        } else {
            return {static_cast<std::uint64_t>(value) & kMask};
        }
    }
};

// Stores the four or eight bytes that hold these fields, given in wire order, at once. Other bits become zero.
template <unsigned... First, unsigned... End>
[[gnu::always_inline]] inline void store_word(std::byte* header, Placed<First, End>... fields) {
    constexpr unsigned kFirsts[] = {First...};
    constexpr unsigned kStart = kFirsts[0] / 32 * 32;
    constexpr unsigned kStop = ((End <= kStart + 32) && ...) ? kStart + 32 : kStart + 64;
    static_assert(((First >= kStart && End <= kStop) && ...));
    using Word = WordOf<(kStop - kStart) / 8>;
    store_be(header + kStart / 8, static_cast<Word>(((fields.bits << (kStop - End)) | ...)));
}

// A header in someone else's buffer. The parser makes one only after checking the length; fields are read on demand.
struct View {
    const std::byte* start;

    const std::byte* data() const { return start; }
    template <typename F>
    auto get(const F& /*field*/) const {
        return F::read(start);
    }
};

}  // namespace spindrift::wire
