#include "collective/reduce.hpp"

#include <cmath>
#include <cstring>
#include <limits>

#include "collective/fold.hpp"

namespace spindrift::collective {
namespace {

static_assert(std::endian::native == std::endian::little, "operands travel little-endian, as they lie in memory");

template <typename T>
struct Plain {
    using Value = T;
    static constexpr std::size_t kBytes = sizeof(T);
    static constexpr std::size_t kUnroll = 1;

    static T load(const std::byte* at) {
        T value;
        std::memcpy(&value, at, sizeof value);
        return value;
    }
    static void store(std::byte* at, T value) {
        if constexpr (std::is_floating_point_v<T>) {
            if (std::isnan(value)) value = std::numeric_limits<T>::quiet_NaN();
        }
        std::memcpy(at, &value, sizeof value);
    }
};

template <float (*Widen)(std::uint16_t), std::uint16_t (*Narrow)(float)>
struct Half {
    using Value = float;
    static constexpr std::size_t kBytes = 2;
    static constexpr std::size_t kUnroll = 1;

    static float load(const std::byte* at) { return Widen(Plain<std::uint16_t>::load(at)); }
    static void store(std::byte* at, float value) { Plain<std::uint16_t>::store(at, Narrow(value)); }
};

template <typename T>
void divide(std::span<std::byte> sums, std::uint32_t terms) {
    using Wide = std::conditional_t<std::is_signed_v<T>, std::int64_t, std::uint64_t>;
    for (std::size_t at = 0; at < sums.size(); at += sizeof(T))
        Plain<T>::store(&sums[at], static_cast<T>(Plain<T>::load(&sums[at]) / Wide{terms}));
}

// There is no vector instruction for this, so it is no part of the fold.
void divide_integers(std::uint8_t type, std::span<std::byte> sums, std::uint32_t terms) {
    switch (type) {
        case SPINDRIFT_UINT64: return divide<std::uint64_t>(sums, terms);
        case SPINDRIFT_INT64: return divide<std::int64_t>(sums, terms);
        case SPINDRIFT_UINT32: return divide<std::uint32_t>(sums, terms);
        case SPINDRIFT_INT32: return divide<std::int32_t>(sums, terms);
        case SPINDRIFT_UINT16: return divide<std::uint16_t>(sums, terms);
        case SPINDRIFT_INT16: return divide<std::int16_t>(sums, terms);
        case SPINDRIFT_UINT8: return divide<std::uint8_t>(sums, terms);
        case SPINDRIFT_INT8: return divide<std::int8_t>(sums, terms);
        default: return;
    }
}

}  // namespace

std::size_t element_size(std::uint8_t type) {
    switch (type) {
        case SPINDRIFT_UINT64:
        case SPINDRIFT_INT64:
        case SPINDRIFT_DOUBLE: return 8;
        case SPINDRIFT_UINT32:
        case SPINDRIFT_INT32:
        case SPINDRIFT_FLOAT: return 4;
        case SPINDRIFT_UINT16:
        case SPINDRIFT_INT16:
        case SPINDRIFT_BFLOAT16:
        case SPINDRIFT_FLOAT16: return 2;
        case SPINDRIFT_UINT8:
        case SPINDRIFT_INT8:
        case SPINDRIFT_BOOL: return 1;
        default: return 0;
    }
}

bool is_floating(std::uint8_t type) {
    return type == SPINDRIFT_FLOAT || type == SPINDRIFT_DOUBLE || type == SPINDRIFT_BFLOAT16 ||
           type == SPINDRIFT_FLOAT16;
}

bool exists(Reduction reduction) {
    if (element_size(reduction.type) == 0) return false;
    switch (reduction.operation) {
        case SPINDRIFT_ADD:
        case SPINDRIFT_MULTIPLY:
        case SPINDRIFT_MIN:
        case SPINDRIFT_MAX: return true;
        case SPINDRIFT_AND:
        case SPINDRIFT_OR:
        case SPINDRIFT_XOR: return !is_floating(reduction.type);
        case SPINDRIFT_AVERAGE: return reduction.type != SPINDRIFT_BOOL;
        default: return false;
    }
}

Instructions best_instructions() {
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx512f")) return Instructions::avx512;
    if (__builtin_cpu_supports("avx2")) return Instructions::avx2;  // every such CPU has F16C
#endif
    return Instructions::scalar;
}

void reduce(Reduction reduction, std::span<const std::byte* const> inputs, std::span<std::byte> output,
            [[maybe_unused]] Instructions instructions) {
    if (reduction.terms == 0) reduction.terms = static_cast<std::uint32_t>(inputs.size());
    Fold job{reduction, inputs.data(), inputs.size(), output.data(), 0, output.size()};
#if defined(__x86_64__)
    if (instructions == Instructions::avx512) job.begin = fold_avx512(job);
    if (instructions != Instructions::scalar) job.begin = fold_avx2(job);
#endif
    fold<Plain, Half<from_bfloat16, to_bfloat16>, Half<from_float16, to_float16>>(job);
    if (reduction.operation == SPINDRIFT_AVERAGE) divide_integers(reduction.type, output, reduction.terms);
}

}  // namespace spindrift::collective
