#pragma once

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
template <typename Lane, int Operation>
std::size_t fold_with(const Fold job) {
    std::size_t at = job.begin;
    for (; job.end - at >= Lane::kUnroll * Lane::kBytes; at += Lane::kUnroll * Lane::kBytes) {
        typename Lane::Value totals[Lane::kUnroll];
        for (std::size_t i = 0; i < Lane::kUnroll; ++i) totals[i] = Lane::load(job.inputs[0] + at + i * Lane::kBytes);
        for (std::size_t input = 1; input < job.input_count; ++input) {
            for (std::size_t i = 0; i < Lane::kUnroll; ++i) {
                const auto next = Lane::load(job.inputs[input] + at + i * Lane::kBytes);
                if constexpr (Operation == SPINDRIFT_ADD) {
                    totals[i] += next;
                } else {
                    const auto better = Operation == SPINDRIFT_MIN ? next < totals[i] : next > totals[i];
                    totals[i] = (better | (next != next)) ? next : totals[i];  // NOLINT: true of a NaN
                }
            }
        }
        for (std::size_t i = 0; i < Lane::kUnroll; ++i) Lane::store(job.output + at + i * Lane::kBytes, totals[i]);
    }
    return at;
}

// Signed integers are added as unsigned ones, which wrap.
template <typename Lane, typename AddingLane = Lane>
std::size_t fold_lane(const Fold& job) {
    switch (job.reduction.operation) {
        case SPINDRIFT_MIN: return fold_with<Lane, SPINDRIFT_MIN>(job);
        case SPINDRIFT_MAX: return fold_with<Lane, SPINDRIFT_MAX>(job);
        default: return fold_with<AddingLane, SPINDRIFT_ADD>(job);
    }
}

template <template <typename> typename Plain, typename BFloat16, typename Float16>
std::size_t fold(const Fold& job) {
    switch (job.reduction.type) {
        case SPINDRIFT_UINT64: return fold_lane<Plain<std::uint64_t>>(job);
        case SPINDRIFT_INT64: return fold_lane<Plain<std::int64_t>, Plain<std::uint64_t>>(job);
        case SPINDRIFT_UINT32: return fold_lane<Plain<std::uint32_t>>(job);
        case SPINDRIFT_INT32: return fold_lane<Plain<std::int32_t>, Plain<std::uint32_t>>(job);
        case SPINDRIFT_FLOAT: return fold_lane<Plain<float>>(job);
        case SPINDRIFT_DOUBLE: return fold_lane<Plain<double>>(job);
        case SPINDRIFT_BFLOAT16: return fold_lane<BFloat16>(job);
        default: return fold_lane<Float16>(job);
    }
}

}  // namespace spindrift::collective
