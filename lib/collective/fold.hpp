#pragma once

#include <type_traits>

#include "collective/reduce.hpp"

// The loop of reduce(), written once for scalars and for vectors. Files that include it are built for different
// instruction sets, so they must share no function: each instantiates it with lanes of its own.
namespace spindrift::collective {

struct Fold {
    Reduction reduction;
    const std::byte* const* inputs;
    std::size_t input_count;
    std::byte* output;
    std::size_t begin;
    std::size_t end;
};

// Each gives the offset at which it stopped, for want of a whole step.
std::size_t fold_avx2(const Fold& job);
std::size_t fold_avx512(const Fold& job);

// A lane loads kBytes into a Value, and stores one.
template <typename Lane, int Operation, typename Value>
Value combine(Value total, Value next) {
    if constexpr (Operation == SPINDRIFT_ADD || Operation == SPINDRIFT_AVERAGE) {
        return static_cast<Value>(total + next);
    } else if constexpr (Operation == SPINDRIFT_MULTIPLY && std::is_integral_v<Value>) {
        return static_cast<Value>(std::uint64_t{total} * next);  // as `int`, it could overflow
    } else if constexpr (Operation == SPINDRIFT_MULTIPLY) {
        return total * next;
    } else if constexpr (Operation == SPINDRIFT_AND) {
        return total & next;
    } else if constexpr (Operation == SPINDRIFT_OR) {
        return total | next;
    } else if constexpr (Operation == SPINDRIFT_XOR) {
        return total ^ next;
    } else {
        const auto better = Operation == SPINDRIFT_MIN ? next < total : next > total;
        return (better | (next != next)) ? next : total;  // NOLINT: true of a NaN
    }
}

template <typename Lane, int Operation>
std::size_t fold_with(const Fold job) {
    std::size_t at = job.begin;
    for (; job.end - at >= Lane::kUnroll * Lane::kBytes; at += Lane::kUnroll * Lane::kBytes) {
        typename Lane::Value totals[Lane::kUnroll];
        for (std::size_t i = 0; i < Lane::kUnroll; ++i) totals[i] = Lane::load(job.inputs[0] + at + i * Lane::kBytes);
        for (std::size_t input = 1; input < job.input_count; ++input) {
            for (std::size_t i = 0; i < Lane::kUnroll; ++i)
                totals[i] = combine<Lane, Operation>(totals[i], Lane::load(job.inputs[input] + at + i * Lane::kBytes));
        }
        for (std::size_t i = 0; i < Lane::kUnroll; ++i) {
            if constexpr (Operation == SPINDRIFT_AVERAGE) totals[i] /= static_cast<float>(job.reduction.terms);
            Lane::store(job.output + at + i * Lane::kBytes, totals[i]);
        }
    }
    return at;
}

// Signed integers are added and multiplied as unsigned ones, which wrap. The caller divides their average.
template <typename Lane, typename AddingLane = Lane, int Average = SPINDRIFT_ADD>
std::size_t fold_numbers(const Fold& job) {
    switch (job.reduction.operation) {
        case SPINDRIFT_MIN: return fold_with<Lane, SPINDRIFT_MIN>(job);
        case SPINDRIFT_MAX: return fold_with<Lane, SPINDRIFT_MAX>(job);
        case SPINDRIFT_MULTIPLY: return fold_with<AddingLane, SPINDRIFT_MULTIPLY>(job);
        case SPINDRIFT_AVERAGE: return fold_with<AddingLane, Average>(job);
        default: return fold_with<AddingLane, SPINDRIFT_ADD>(job);
    }
}

template <typename Lane>
std::size_t fold_floats(const Fold& job) {
    return fold_numbers<Lane, Lane, SPINDRIFT_AVERAGE>(job);
}

template <typename Lane>
std::size_t fold_bits(const Fold& job) {
    switch (job.reduction.operation) {
        case SPINDRIFT_AND:
        case SPINDRIFT_MIN:
        case SPINDRIFT_MULTIPLY: return fold_with<Lane, SPINDRIFT_AND>(job);
        case SPINDRIFT_XOR: return fold_with<Lane, SPINDRIFT_XOR>(job);
        default: return fold_with<Lane, SPINDRIFT_OR>(job);
    }
}

template <typename Bytes>
struct Truth : Bytes {
    static auto load(const std::byte* at) { return static_cast<typename Bytes::Value>((Bytes::load(at) != 0) & 1); }
};

// Without `Narrow`, it leaves integers of 8 and 16 bits alone.
template <template <typename> typename Plain, typename BFloat16, typename Float16, bool Narrow = true>
std::size_t fold(const Fold& job) {
    const std::uint8_t operation = job.reduction.operation;
    const bool is_bitwise = operation == SPINDRIFT_AND || operation == SPINDRIFT_OR || operation == SPINDRIFT_XOR;
    if constexpr (Narrow) {
        if (job.reduction.type == SPINDRIFT_BOOL) return fold_bits<Truth<Plain<std::uint8_t>>>(job);
        if (is_bitwise) return fold_bits<Plain<std::uint8_t>>(job);
        switch (job.reduction.type) {
            case SPINDRIFT_UINT16: return fold_numbers<Plain<std::uint16_t>>(job);
            case SPINDRIFT_INT16: return fold_numbers<Plain<std::int16_t>, Plain<std::uint16_t>>(job);
            case SPINDRIFT_UINT8: return fold_numbers<Plain<std::uint8_t>>(job);
            case SPINDRIFT_INT8: return fold_numbers<Plain<std::int8_t>, Plain<std::uint8_t>>(job);
            default: break;
        }
    }
    if (is_bitwise) return job.begin;
    switch (job.reduction.type) {
        case SPINDRIFT_UINT64: return fold_numbers<Plain<std::uint64_t>>(job);
        case SPINDRIFT_INT64: return fold_numbers<Plain<std::int64_t>, Plain<std::uint64_t>>(job);
        case SPINDRIFT_UINT32: return fold_numbers<Plain<std::uint32_t>>(job);
        case SPINDRIFT_INT32: return fold_numbers<Plain<std::int32_t>, Plain<std::uint32_t>>(job);
        case SPINDRIFT_FLOAT: return fold_floats<Plain<float>>(job);
        case SPINDRIFT_DOUBLE: return fold_floats<Plain<double>>(job);
        case SPINDRIFT_BFLOAT16: return fold_floats<BFloat16>(job);
        case SPINDRIFT_FLOAT16: return fold_floats<Float16>(job);
        default: return job.begin;
    }
}

}  // namespace spindrift::collective
