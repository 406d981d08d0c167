#pragma once

#include <algorithm>
#include <array>
#include <string>
#include <string_view>

#include "base/bytes.hpp"
#include "collective/reduce.hpp"

namespace spindrift::collective {

struct Range {
    std::uint64_t offset;
    std::uint64_t length;

    // One of `parts` nearly equal parts, each of whole elements.
    Range part(std::uint64_t index, std::uint64_t parts, std::size_t element) const {
        const std::uint64_t each = length / element / parts;
        const std::uint64_t longer = length / element % parts;
        return {offset + (index * each + std::min(index, longer)) * element,
                (each + (index < longer ? 1 : 0)) * element};
    }
};

// A collective that has been checked, as one rank sees it. What its kind does not use is zero.
struct Task {
    spindrift_collective_kind kind;
    spindrift_algorithm algorithm;
    Reduction reduction;
    std::uint32_t root;
    std::uint64_t block;  // `count`, in bytes
    Bytes input;
    MutableBytes output;

    std::size_t element() const { return element_size(reduction.type); }
    bool reduces() const { return kind == SPINDRIFT_ALL_REDUCE || kind == SPINDRIFT_REDUCE_SCATTER; }
    std::uint64_t signature() const;  // all that the ranks must agree on, but for the size
};

// In blocks.
constexpr std::uint32_t input_blocks(spindrift_collective_kind kind, std::uint32_t ranks) {
    return kind == SPINDRIFT_REDUCE_SCATTER || kind == SPINDRIFT_ALL_TO_ALL ? ranks : 1;
}
constexpr std::uint32_t output_blocks(spindrift_collective_kind kind, std::uint32_t ranks) {
    return kind == SPINDRIFT_ALL_GATHER || kind == SPINDRIFT_ALL_TO_ALL ? ranks : 1;
}

Task check(const spindrift_collective& collective, std::uint32_t rank, std::uint32_t ranks);  // throws InputError
// What all ranks use when asked for the task's algorithm.
spindrift_algorithm available_algorithm(const Task& task, std::uint32_t ranks, bool has_reducer);

// The names that the tool takes, by number. An empty one is no type.
inline constexpr auto kKinds =
    std::to_array<std::string_view>({"allreduce", "reduce-scatter", "allgather", "broadcast", "alltoall", "barrier"});
inline constexpr auto kAlgorithms = std::to_array<std::string_view>({"auto", "direct", "ring", "in-network"});
inline constexpr auto kReductions = std::to_array<std::string_view>({"sum", "min", "max"});
inline constexpr auto kTypes = [] {
    std::array<std::string_view, SPINDRIFT_FLOAT16 + 1> names{"uint64", "int64", "uint32", "int32", "float", "double"};
    names[SPINDRIFT_BFLOAT16] = "bf16";
    names[SPINDRIFT_FLOAT16] = "fp16";
    return names;
}();

std::string describe(std::uint64_t signature, std::uint64_t count);  // safe for a peer's

}  // namespace spindrift::collective
