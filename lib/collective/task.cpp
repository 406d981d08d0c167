#include "collective/task.hpp"

#include <fmt/core.h>

#include "base/error.hpp"
#include "collective/protocol.hpp"

namespace spindrift::collective {
namespace {

std::string_view name_in(std::span<const std::string_view> names, std::uint64_t number) {
    return (number & 0xff) < names.size() ? names[number & 0xff] : "unknown";
}

void check_overlap(const Task& task, std::uint32_t rank) {
    const auto input = reinterpret_cast<std::uintptr_t>(task.input.data());
    const auto output = reinterpret_cast<std::uintptr_t>(task.output.data());
    if (task.input.empty() || input + task.input.size() <= output || output + task.output.size() <= input) return;
    if (task.kind == SPINDRIFT_ALL_TO_ALL) throw InputError{"all-to-all cannot run in place: give it two buffers"};
    const std::uint64_t own = rank * task.block;
    if (input + (task.kind == SPINDRIFT_REDUCE_SCATTER ? own : 0) ==
        output + (task.kind == SPINDRIFT_ALL_GATHER ? own : 0)) {
        return;
    }
    throw InputError{"input and output overlap: to run in place, put the smaller in the larger at this rank's block"};
}

}  // namespace

std::uint64_t Task::signature() const {
    return std::uint64_t{root} << 32 | std::uint64_t{algorithm} << 24 | unsigned{reduction.operation} << 16 |
           unsigned{reduction.type} << 8 | kind;
}

std::string describe(std::uint64_t signature, std::uint64_t count) {
    std::string text{name_in(kKinds, signature)};
    const auto kind = static_cast<std::uint8_t>(signature);
    if (kind != SPINDRIFT_BARRIER) text += fmt::format(" of {} {}", count, name_in(kTypes, signature >> 8));
    if (kind <= SPINDRIFT_REDUCE_SCATTER) text += fmt::format(", {}", name_in(kReductions, signature >> 16));
    if (kind == SPINDRIFT_BROADCAST) text += fmt::format(", root {}", signature >> 32);
    return fmt::format("{} ({})", text, name_in(kAlgorithms, signature >> 24));
}

Task check(const spindrift_collective& collective, std::uint32_t rank, std::uint32_t ranks) {
    if (collective.kind >= kKinds.size()) throw InputError{"`kind` is not a spindrift_collective_kind"};
    if (collective.algorithm >= kAlgorithms.size()) throw InputError{"`algorithm` is not a spindrift_algorithm"};
    if (collective.reserved != 0) throw InputError{"`reserved` must be zero: zero the collective before filling it"};
    Task task{.kind = static_cast<spindrift_collective_kind>(collective.kind),
              .algorithm = static_cast<spindrift_algorithm>(collective.algorithm)};
    if (task.kind == SPINDRIFT_BARRIER) return task;

    task.reduction = {collective.type, task.reduces() ? collective.reduction : std::uint8_t{0}};
    if (task.element() == 0)
        throw InputError{"`type` is not a spindrift_type, SPINDRIFT_BFLOAT16 or SPINDRIFT_FLOAT16"};
    if (task.reduction.operation >= kReductions.size()) {
        throw InputError{"`reduction` must be SPINDRIFT_ADD, SPINDRIFT_MIN or SPINDRIFT_MAX"};
    }
    if (task.kind == SPINDRIFT_BROADCAST) task.root = collective.root;
    if (task.root >= ranks) throw InputError{"the root is {}, and the ranks are 0 to {}", task.root, ranks - 1};

    const std::uint32_t inputs =
        task.kind == SPINDRIFT_BROADCAST && rank != task.root ? 0 : input_blocks(task.kind, ranks);
    const std::uint32_t outputs = output_blocks(task.kind, ranks);
    if (collective.count > kMaxBufferBytes / task.element() / std::max(inputs, outputs)) {
        throw InputError{"a buffer would be over 256 GiB: split the collective"};
    }
    task.block = collective.count * task.element();
    if (task.block != 0 && ((inputs != 0 && collective.input == nullptr) || collective.output == nullptr)) {
        throw InputError{"`input` or `output` is null"};
    }
    task.input = {static_cast<const std::byte*>(collective.input), inputs * task.block};
    task.output = {static_cast<std::byte*>(collective.output), outputs * task.block};
    check_overlap(task, rank);
    return task;
}

spindrift_algorithm available_algorithm(const Task& task, std::uint32_t ranks, bool has_reducer) {
    const bool either = task.kind == SPINDRIFT_ALL_REDUCE || task.kind == SPINDRIFT_BROADCAST;
    if (task.algorithm == SPINDRIFT_RING) {
        return ranks > 1 && (either || task.kind == SPINDRIFT_ALL_GATHER) ? SPINDRIFT_RING : SPINDRIFT_DIRECT;
    }
    const bool in_network =
        task.algorithm != SPINDRIFT_DIRECT && has_reducer && (either || task.kind == SPINDRIFT_BARRIER);
    return in_network ? SPINDRIFT_IN_NETWORK : SPINDRIFT_DIRECT;
}

}  // namespace spindrift::collective
