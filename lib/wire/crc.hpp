#pragma once

#include <vector>

#include "base/copy.hpp"
#include "wire/field.hpp"

namespace spindrift::wire {

// How long runs are summed on one kind of CPU. Both calls take and give the raw register: no seed, no final inversion.
struct CrcKernel {
    const char* name;
    std::uint32_t (*add)(std::uint32_t state, const std::byte* data, std::size_t size);
    std::uint32_t (*copy)(std::uint32_t state, std::byte* to, const std::byte* from, std::size_t size);
    std::size_t least;  // shorter runs are left to the CPU's CRC instruction; zero if it has none
};

// Those that this CPU can run, the fastest last.
std::vector<CrcKernel> crc_kernels();

namespace detail {

enum class Loads : std::uint8_t { whole, halves };

template <typename Word, Loads How>
[[gnu::always_inline]] inline Word load_word(const std::byte* at) {
    if constexpr (How == Loads::halves) {
        std::uint64_t low = load_word<std::uint32_t, Loads::whole>(at);
        asm("" : "+r"(low));  // or the compiler joins the two loads
        return low | std::uint64_t{load_word<std::uint32_t, Loads::whole>(at + 4)} << 32;
    } else {
        Word word;
        std::memcpy(&word, at, sizeof word);
        return word;
    }
}

// Sums `Size` bytes with the CRC instruction, and gives the position after them.
template <std::size_t Size, Loads How = Loads::whole>
[[gnu::always_inline]] inline const std::byte* crc_words(std::uint64_t& state, const std::byte* at) {
    using Word = WordOf<Size>;
#pragma GCC unroll 8
    for (std::size_t i = 0; i < Size; i += sizeof(Word)) {
        const Word word = load_word<Word, How>(at + i);
        // Assembly, because the intrinsics cannot be inlined into code that is built for any CPU of the kind.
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
#else
        if constexpr (sizeof word == 8) {
            asm(".arch_extension crc; crc32cx %w0, %w0, %x1" : "+r"(state) : "r"(word));
        } else if constexpr (sizeof word == 4) {
            asm(".arch_extension crc; crc32cw %w0, %w0, %w1" : "+r"(state) : "r"(word));
        } else if constexpr (sizeof word == 2) {
            asm(".arch_extension crc; crc32ch %w0, %w0, %w1" : "+r"(state) : "r"(word));
        } else {
            asm(".arch_extension crc; crc32cb %w0, %w0, %w1" : "+r"(state) : "r"(word));
        }
#endif
    }
    return at + Size;
}

// One test for each bit of the length, so that a header needs no loop.
template <Loads How = Loads::whole>
[[gnu::always_inline]] inline std::uint32_t crc_short(std::uint64_t state, const std::byte* at, std::size_t size) {
    for (std::size_t blocks = size / 64; blocks != 0; --blocks) at = crc_words<64, How>(state, at);
    if ((size & 32) != 0) at = crc_words<32, How>(state, at);
    if ((size & 16) != 0) at = crc_words<16, How>(state, at);
    if ((size & 8) != 0) at = crc_words<8, How>(state, at);
    if ((size & 4) != 0) at = crc_words<4>(state, at);
    if ((size & 3) != 0) [[unlikely]] {
        if ((size & 2) != 0) at = crc_words<2>(state, at);
        if ((size & 1) != 0) crc_words<1>(state, at);
    }
    return static_cast<std::uint32_t>(state);
}

}  // namespace detail

// CRC-32C over any number of runs.
class Crc32c {
public:
    std::uint32_t value() const { return ~state_; }

    [[gnu::always_inline]] Crc32c& add(Bytes bytes) { return add_by<detail::Loads::whole>(bytes); }

    // For headers that were stored a moment ago. A load that spans two stores must wait for both to reach the cache,
    // whose line another core often still holds; loads of half a word are served from the store buffer.
    [[gnu::always_inline]] Crc32c& add_just_written(Bytes bytes) { return add_by<detail::Loads::halves>(bytes); }

    // The same in one instruction for each word, given the sizes of the stores that wrote it. Needs has_instruction().
    template <std::size_t... Words>
    [[gnu::always_inline]] Crc32c& add_as_stored(const std::byte* at) {
        std::uint64_t state = state_;
        ((at = detail::crc_words<Words>(state, at)), ...);
        state_ = static_cast<std::uint32_t>(state);
        return *this;
    }
    static bool has_instruction() { return kernel_.least != 0; }

    // Sums the copy and not the source, so the CRC is right even if another thread is changing the source.
    [[gnu::always_inline]] Crc32c& add_and_copy(std::byte* to, Bytes from) {
        if (from.size() >= kernel_.least) {
            state_ = kernel_.copy(state_, to, from.data(), from.size());
        } else {
            copy_bytes(to, from);
            state_ = detail::crc_short(state_, to, from.size());
        }
        return *this;
    }

private:
    template <detail::Loads How>
    [[gnu::always_inline]] Crc32c& add_by(Bytes bytes) {
        state_ = bytes.size() >= kernel_.least ? kernel_.add(state_, bytes.data(), bytes.size())
                                               : detail::crc_short<How>(state_, bytes.data(), bytes.size());
        return *this;
    }

    // The portable kernel until the library's initialisers have run, then the fastest.
    static CrcKernel kernel_;
    static const bool kernel_chosen_;

    std::uint32_t state_ = 0xffff'ffff;
};

inline std::uint32_t crc32c(Bytes bytes) { return Crc32c{}.add(bytes).value(); }

}  // namespace spindrift::wire
