#pragma once

#include "base/bytes.hpp"

namespace spindrift::wire {

// How long runs are summed on this CPU. Both calls take and give the raw register: no seed, no final inversion.
struct CrcKernel {
    const char* name;
    std::uint32_t (*add)(std::uint32_t state, const std::byte* data, std::size_t size);
    std::uint32_t (*copy)(std::uint32_t state, std::byte* to, const std::byte* from, std::size_t size);
    std::size_t inline_below;  // shorter runs use the CPU's CRC instruction in line; zero if it has none
};

// Those that this CPU can run, the fastest last.
std::span<const CrcKernel> crc_kernels();

// CRC-32C over any number of runs.
class Crc32c {
public:
    std::uint32_t value() const { return ~state_; }

    [[gnu::always_inline]] Crc32c& add(Bytes bytes) { return add_by<std::uint64_t>(bytes); }

    // For headers that were stored a moment ago. A load that spans two stores must wait for both to reach the cache,
    // whose line another core often still holds; four-byte loads are served from the store buffer.
    [[gnu::always_inline]] Crc32c& add_just_written(Bytes bytes) { return add_by<std::uint32_t>(bytes); }

    [[gnu::always_inline]] Crc32c& add_and_copy(std::byte* to, Bytes from) {
        if (from.size() >= kernel_.inline_below) {
            state_ = kernel_.copy(state_, to, from.data(), from.size());
            return *this;
        }
        copy_bytes(to, from);
        return add(from);
    }

    // memcpy without the call for the sizes of one or two words, and safe for an empty span.
    [[gnu::always_inline]] static void copy_bytes(std::byte* to, Bytes from) {
        const std::size_t size = from.size();
        if (size >= 8 && size <= 16) {
            std::memcpy(to, from.data(), 8);
            std::memcpy(to + size - 8, from.data() + size - 8, 8);
        } else if (size != 0) {
            std::memcpy(to, from.data(), size);
        }
    }

private:
    // Sums the next `Size` bytes, fully unrolled.
    template <typename Word, std::size_t Size>
    [[gnu::always_inline]] static void take([[maybe_unused]] std::uint64_t& state, const std::byte*& at) {
#pragma GCC unroll 16
        for (std::size_t i = 0; i < Size; i += sizeof(Word)) {
            Word word;
            std::memcpy(&word, at + i, sizeof word);
            // Assembly, because the intrinsics cannot be inlined into code that is built for any x86-64.
#if defined(__x86_64__)
            if constexpr (sizeof word == 8) {
                asm("crc32q %1, %0" : "+r"(state) : "rm"(word));
            } else if constexpr (sizeof word == 4) {
                asm("crc32l %1, %k0" : "+r"(state) : "rm"(word));
            } else if constexpr (sizeof word == 2) {
                asm("crc32w %1, %k0" : "+r"(state) : "rm"(word));
            } else {
                asm("crc32b %1, %0" : "+r"(state) : "rm"(word));
            }
#endif
        }
        at += Size;
    }

    template <typename Word>
    [[gnu::always_inline]] Crc32c& add_by(Bytes bytes) {
        const std::size_t size = bytes.size();
        const std::byte* at = bytes.data();
        if (size >= kernel_.inline_below) {
            state_ = kernel_.add(state_, at, size);
            return *this;
        }
        std::uint64_t state = state_;
        for (std::size_t blocks = size / 64; blocks != 0; --blocks) take<Word, 64>(state, at);
        if ((size & 32) != 0) take<Word, 32>(state, at);
        if ((size & 16) != 0) take<Word, 16>(state, at);
        if ((size & 8) != 0) take<Word, 8>(state, at);
        if ((size & 4) != 0) take<std::uint32_t, 4>(state, at);
        if ((size & 3) != 0) [[unlikely]] {
            if ((size & 2) != 0) take<std::uint16_t, 2>(state, at);
            if ((size & 1) != 0) take<std::uint8_t, 1>(state, at);
        }
        state_ = static_cast<std::uint32_t>(state);
        return *this;
    }

    // The portable kernel until the library's initialisers have run, then the fastest.
    static CrcKernel kernel_;
    static const bool kernel_chosen_;

    std::uint32_t state_ = 0xffff'ffff;
};

inline std::uint32_t crc32c(Bytes bytes) { return Crc32c{}.add(bytes).value(); }

}  // namespace spindrift::wire
