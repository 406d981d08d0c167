#pragma once

#include <algorithm>
#include <array>
#include <string>
#include <string_view>

#include "base/bytes.hpp"
#include "collective/layout.hpp"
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

// What only the root has.
constexpr bool input_is_rooted(spindrift_collective_kind kind) {
    return kind == SPINDRIFT_BROADCAST || kind == SPINDRIFT_SCATTER;
}
constexpr bool output_is_rooted(spindrift_collective_kind kind) {
    return kind == SPINDRIFT_REDUCE || kind == SPINDRIFT_GATHER;
}
constexpr bool has_root(spindrift_collective_kind kind) { return input_is_rooted(kind) || output_is_rooted(kind); }
constexpr bool is_all_to_all(spindrift_collective_kind kind) {
    return kind == SPINDRIFT_ALL_TO_ALL || kind == SPINDRIFT_ALL_TO_ALL_V;
}

// In blocks, on a rank that has the buffer.
constexpr std::uint32_t input_blocks(spindrift_collective_kind kind, std::uint32_t ranks) {
    return kind == SPINDRIFT_REDUCE_SCATTER || kind == SPINDRIFT_SCATTER || is_all_to_all(kind) ? ranks : 1;
}
constexpr std::uint32_t output_blocks(spindrift_collective_kind kind, std::uint32_t ranks) {
    return kind == SPINDRIFT_ALL_GATHER || kind == SPINDRIFT_GATHER || is_all_to_all(kind) ? ranks : 1;
}

// A collective that has been checked, as one rank sees it. What its kind does not use is zero.
struct Task {
    spindrift_collective_kind kind;
    spindrift_algorithm algorithm;
    Reduction reduction;
    std::uint32_t root;
    std::uint64_t block;  // `count`, in bytes
    Bytes input;
    MutableBytes output;
    std::vector<Range> shares;  // if they are unequal: of the input by rank, and then of the output

    std::size_t element() const { return element_size(reduction.type); }
    bool reduces() const {
        return kind == SPINDRIFT_ALL_REDUCE || kind == SPINDRIFT_REDUCE_SCATTER || kind == SPINDRIFT_REDUCE;
    }
    std::uint64_t signature() const;  // all that the ranks must agree on, but for the size
};

// The kinds in which several ranks of a host would send or receive the same part of a vector.
inline bool has_hosts_first(const Task& task) {
    return task.reduces() || task.kind == SPINDRIFT_BROADCAST || task.kind == SPINDRIFT_ALL_GATHER;
}

Task check(const spindrift_collective& collective, std::uint32_t rank, std::uint32_t ranks);  // throws InputError
// What all ranks use when asked for the task's algorithm. Without a layout, each rank has a host to itself.
spindrift_algorithm available_algorithm(const Task& task, std::uint32_t ranks, bool has_reducer,
                                        const Layout& layout = {});

// The names that the tool takes, by number. Collectives lack what has an empty one.
inline constexpr auto kKinds =
    std::to_array<std::string_view>({"allreduce", "reduce-scatter", "allgather", "broadcast", "alltoall", "barrier",
                                     "reduce", "gather", "scatter", "alltoallv"});
inline constexpr auto kAlgorithms =
    std::to_array<std::string_view>({"auto", "direct", "ring", "in-network", "hosts-first"});
inline constexpr auto kReductions = [] {
    std::array<std::string_view, SPINDRIFT_AVERAGE + 1> names{"sum", "min", "max", "and", "or", "xor"};
    names[SPINDRIFT_MULTIPLY] = "prod";
    names[SPINDRIFT_AVERAGE] = "avg";
    return names;
}();
inline constexpr auto kTypes = [] {
    std::array<std::string_view, SPINDRIFT_BOOL + 1> names{"uint64", "int64", "uint32", "int32", "float",
                                                           "double", "int8",  "uint8",  "int16", "uint16"};
    names[SPINDRIFT_BFLOAT16] = "bf16";
    names[SPINDRIFT_FLOAT16] = "fp16";
    names[SPINDRIFT_BOOL] = "bool";
    return names;
}();

void check(Reduction reduction);                                     // throws InputError
std::string describe(std::uint64_t signature, std::uint64_t count);  // safe for a peer's

}  // namespace spindrift::collective
