#include "wire/crc_x86.hpp"

#include <immintrin.h>

#include <utility>

#include "base/prefetch.hpp"

namespace spindrift::wire {
namespace {

// The CRC instruction and the carry-less multiplier are separate units of about equal speed, so this kernel keeps both
// busy. Of each 64-byte unit, the instruction sums the first half from zero. Adding that sum to the next four bytes
// stands for the half, so the unit shrinks to one vector, and the multiplier folds the vectors together.
// Memory is read once, in order, and no instruction chain is longer than four.
constexpr std::size_t kVector = 32;
constexpr std::size_t kUnit = 2 * kVector;
constexpr std::size_t kLanes = 4;  // enough independent folds to hide the multiplier's latency
constexpr std::size_t kStride = kLanes * kUnit;

#define SPINDRIFT_VECTOR_CODE gnu::target("avx2,vpclmulqdq,pclmul")

// x^n modulo the polynomial, bit-reflected.
constexpr std::int64_t power_of_x(std::size_t n) {
    std::uint32_t value = 0x8000'0000;
    for (; n != 0; --n) value = value >> 1 ^ ((value & 1) != 0 ? 0x82f6'3b78 : 0);
    return value;
}

// Moves `sum` forward by `Distance` bytes, and adds the vector that stands there.
template <std::size_t Distance>
[[SPINDRIFT_VECTOR_CODE, gnu::always_inline]] inline __m256i fold(__m256i sum, __m256i next) {
    constexpr std::int64_t kLow = power_of_x(8 * Distance + 31);
    constexpr std::int64_t kHigh = power_of_x(8 * Distance - 33);
    const __m256i factors = _mm256_set_epi64x(kHigh, kLow, kHigh, kLow);
    return _mm256_clmulepi64_epi128(sum, factors, 0x00) ^ next ^ _mm256_clmulepi64_epi128(sum, factors, 0x11);
}

template <bool Copy>
[[SPINDRIFT_VECTOR_CODE, gnu::always_inline]] inline __m256i shrink(std::uint64_t state, std::byte* to,
                                                                    const std::byte* from, std::size_t at) {
    const __m256i second = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from + at + kVector));
    if constexpr (Copy) {
        const __m256i first = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from + at));
        _mm256_storeu_si256(reinterpret_cast<__m256i*>(to + at), first);
        _mm256_storeu_si256(reinterpret_cast<__m256i*>(to + at + kVector), second);
        asm("" : "+r"(to));  // Reloading the words is faster than the extraction that the compiler would choose.
    }
    detail::crc_words<kVector>(state, (Copy ? to : from) + at);
    return second ^ _mm256_zextsi128_si256(_mm_cvtsi64_si128(static_cast<std::int64_t>(state)));
}

// For at least kVector + kStride bytes.
template <bool Copy>
[[SPINDRIFT_VECTOR_CODE]] std::uint32_t mixed_copy(std::uint32_t state, std::byte* to, const std::byte* from,
                                                   std::size_t size) {
    const std::byte* const summed = Copy ? to : from;
    std::size_t at = -reinterpret_cast<std::uintptr_t>(summed) % kVector;  // A store across two lines costs double.
    if constexpr (Copy) {
        claim_lines(to, size);
        std::memcpy(to, from, kVector);
        std::memcpy(to + size - kUnit, from + size - kUnit, kUnit);
    }
    state = detail::crc_short(state, summed, at);

    __m256i lanes[kLanes];
#pragma GCC unroll 4
    for (__m256i& lane : lanes) {
        lane = shrink<Copy>(std::exchange(state, 0), to, from, at);
        at += kUnit;
    }
    while (at + kStride <= size) {
#pragma GCC unroll 4
        for (__m256i& lane : lanes) {
            lane = fold<kStride>(lane, shrink<Copy>(0, to, from, at));
            at += kUnit;
        }
    }
    __m256i sum = fold<2 * kUnit>(fold<kUnit>(lanes[0], lanes[1]), fold<kUnit>(lanes[2], lanes[3]));
    for (; at + kUnit <= size; at += kUnit) sum = fold<kUnit>(sum, shrink<Copy>(0, to, from, at));

    state = detail::crc_short(0, reinterpret_cast<const std::byte*>(&sum), kVector);
    return detail::crc_short(state, summed + at, (size - at) % kUnit);
}

std::uint32_t mixed_add(std::uint32_t state, const std::byte* data, std::size_t size) {
    return mixed_copy<false>(state, nullptr, data, size);
}

// With 512-bit vectors the multiplier keeps up alone, at four instructions for a cache line. That leaves the CPU room
// to ask for many lines ahead, which is what counts when another core holds them.
#define SPINDRIFT_WIDE_CODE gnu::target("avx512f,avx512bw,avx512vl,vpclmulqdq,pclmul")

constexpr std::size_t kLine = sizeof(__m512i);

template <std::size_t Distance>
[[SPINDRIFT_WIDE_CODE, gnu::always_inline]] inline __m512i fold(__m512i sum, __m512i next) {
    constexpr std::int64_t kLow = power_of_x(8 * Distance + 31);
    constexpr std::int64_t kHigh = power_of_x(8 * Distance - 33);
    const __m512i factors = _mm512_set4_epi64(kHigh, kLow, kHigh, kLow);
    return _mm512_clmulepi64_epi128(sum, factors, 0x00) ^ next ^ _mm512_clmulepi64_epi128(sum, factors, 0x11);
}

template <bool Copy>
[[SPINDRIFT_WIDE_CODE, gnu::always_inline]] inline __m512i take_line(std::byte* to, const std::byte* from,
                                                                     std::size_t at) {
    const __m512i line = _mm512_loadu_si512(from + at);
    if constexpr (Copy) _mm512_store_si512(to + at, line);
    return line;
}

// For at least kLanes + 1 lines.
template <bool Copy>
[[SPINDRIFT_WIDE_CODE]] std::uint32_t wide_copy(std::uint32_t state, std::byte* to, const std::byte* from,
                                                std::size_t size) {
    const std::byte* const summed = Copy ? to : from;
    std::size_t at = -reinterpret_cast<std::uintptr_t>(summed) % kLine;
    if constexpr (Copy) {
        claim_lines(to, size);
        std::memcpy(to, from, kLine);
        std::memcpy(to + size - kLine, from + size - kLine, kLine);
    }
    state = detail::crc_short(state, summed, at);

    __m512i lanes[kLanes];
#pragma GCC unroll 4
    for (__m512i& lane : lanes) {
        lane = take_line<Copy>(to, from, at) ^
               _mm512_zextsi128_si512(_mm_cvtsi32_si128(static_cast<int>(std::exchange(state, 0))));
        at += kLine;
    }
    while (at + kLanes * kLine <= size) {
#pragma GCC unroll 4
        for (__m512i& lane : lanes) {
            lane = fold<kLanes * kLine>(lane, take_line<Copy>(to, from, at));
            at += kLine;
        }
    }
    __m512i sum = fold<2 * kLine>(fold<kLine>(lanes[0], lanes[1]), fold<kLine>(lanes[2], lanes[3]));
    for (; at + kLine <= size; at += kLine) sum = fold<kLine>(sum, take_line<Copy>(to, from, at));

    state = detail::crc_short(0, reinterpret_cast<const std::byte*>(&sum), kLine);
    return detail::crc_short(state, summed + at, size - at);
}

std::uint32_t wide_add(std::uint32_t state, const std::byte* data, std::size_t size) {
    return wide_copy<false>(state, nullptr, data, size);
}

}  // namespace

void add_vector_kernels(std::vector<CrcKernel>& kernels) {
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("vpclmulqdq")) return;
    kernels.push_back({"VPCLMULQDQ and SSE4.2", mixed_add, mixed_copy<true>, kVector + kStride});
    if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl"))
        kernels.push_back({"AVX-512 VPCLMULQDQ", wide_add, wide_copy<true>, (kLanes + 1) * kLine});
}

}  // namespace spindrift::wire
