// Built once for AVX2 and once for AVX-512.
#include <immintrin.h>

#include <type_traits>

#include "collective/fold.hpp"

namespace spindrift::collective {
namespace {

#if defined(__AVX512F__)
#define SPINDRIFT_FOLD fold_avx512
constexpr std::size_t kWidth = 64;
using Halves = __m256i;
// The plain forms start from an undefined vector, of which GCC 12 warns.
__m512 widen_float16(Halves bits) { return _mm512_maskz_cvtph_ps(0xffff, bits); }
Halves narrow_to_float16(__m512 values) { return _mm512_maskz_cvtps_ph(0xffff, values, _MM_FROUND_TO_NEAREST_INT); }
__m512i widen(Halves bits) { return _mm512_maskz_cvtepu16_epi32(0xffff, bits); }
Halves narrow(__m512i words) { return _mm512_maskz_cvtepi32_epi16(0xffff, words); }
#else
#define SPINDRIFT_FOLD fold_avx2
constexpr std::size_t kWidth = 32;
using Halves = __m128i;
__m256 widen_float16(Halves bits) { return _mm256_cvtph_ps(bits); }
Halves narrow_to_float16(__m256 values) { return _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT); }
__m256i widen(Halves bits) { return _mm256_cvtepu16_epi32(bits); }
Halves narrow(__m256i words) {
    return _mm_packus_epi32(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1));
}
#endif

template <typename T>
struct Plain {
    using Value [[gnu::vector_size(kWidth)]] = T;
    static constexpr std::size_t kBytes = kWidth;
    static constexpr std::size_t kUnroll = 4;

    static Value load(const std::byte* at) {
        Value values;
        __builtin_memcpy(&values, at, kBytes);
        return values;
    }
    static Value with_one_nan(Value values) {
        if constexpr (std::is_floating_point_v<T>) {
            const Value nans = static_cast<T>(__builtin_nan("")) - Value{};
            return values != values ? nans : values;  // NOLINT: true of a NaN
        }
        return values;
    }
    static void store(std::byte* at, Value values) {
        values = with_one_nan(values);
        __builtin_memcpy(at, &values, kBytes);
    }
};

struct Half {
    using Value = Plain<float>::Value;
    static constexpr std::size_t kBytes = kWidth / 2;
    static constexpr std::size_t kUnroll = 4;

    static Halves load_bits(const std::byte* at) {
        Halves bits;
        __builtin_memcpy(&bits, at, kBytes);
        return bits;
    }
    static void store_bits(std::byte* at, Halves bits) { __builtin_memcpy(at, &bits, kBytes); }
};

struct Float16 : Half {
    static Value load(const std::byte* at) { return widen_float16(load_bits(at)); }
    static void store(std::byte* at, Value values) {
        store_bits(at, narrow_to_float16(Plain<float>::with_one_nan(values)));
    }
};

// The CPU's own conversion to BF16 flushes subnormal numbers to zero, so this rounds with integers.
struct BFloat16 : Half {
    using Words = Plain<std::uint32_t>::Value;
    using Register = Plain<long long>::Value;

    static Value load(const std::byte* at) {
        return reinterpret_cast<Value>(reinterpret_cast<Words>(widen(load_bits(at))) << 16);
    }
    static void store(std::byte* at, Value values) {
        const auto bits = reinterpret_cast<Words>(Plain<float>::with_one_nan(values));
        store_bits(at, narrow(reinterpret_cast<Register>((bits + 0x7fff + (bits >> 16 & 1)) >> 16)));
    }
};

}  // namespace

// AVX-512F has no arithmetic on narrow integers.
std::size_t SPINDRIFT_FOLD(const Fold& job) { return fold<Plain, BFloat16, Float16, kWidth == 32>(job); }

}  // namespace spindrift::collective
