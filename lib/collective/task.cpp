#include "collective/task.hpp"

#include <fmt/core.h>

#include "base/error.hpp"
#include "collective/protocol.hpp"

namespace spindrift::collective {
namespace {

// For each host, below which the way from one to the next takes longer than the copies that it saves.
constexpr std::uint64_t kLeastForHostsFirst = 64 << 10;

std::string_view name_in(std::span<const std::string_view> names, std::uint64_t number) {
    return (number & 0xff) < names.size() && !names[number & 0xff].empty() ? names[number & 0xff] : "unknown";
}

void check_overlap(const Task& task, std::uint32_t rank) {
    const auto input = reinterpret_cast<std::uintptr_t>(task.input.data());
    const auto output = reinterpret_cast<std::uintptr_t>(task.output.data());
    if (task.input.empty() || task.output.empty()) return;
    if (input + task.input.size() <= output || output + task.output.size() <= input) return;
    if (is_all_to_all(task.kind)) throw InputError{"all-to-all cannot run in place: give it two buffers"};
    const std::uint64_t own = rank * task.block;
    if (input + (task.input.size() > task.block ? own : 0) == output + (task.output.size() > task.block ? own : 0))
        return;
    throw InputError{"input and output overlap: to run in place, put the smaller in the larger at this rank's block"};
}

// Of `count` elements behind `before` bytes, `times` over.
std::uint64_t checked_bytes(const Task& task, std::uint64_t count, std::uint32_t times, std::uint64_t before = 0) {
    if (count > (kMaxBufferBytes - before) / task.element() / times) {
        throw InputError{"a buffer would be over 256 GiB: split the collective"};
    }
    return count * task.element();
}

// Gives their total.
std::uint64_t add_shares(Task& task, std::span<const std::uint64_t> counts) {
    std::uint64_t total = 0;
    for (const std::uint64_t count : counts) {
        task.shares.push_back({total, checked_bytes(task, count, 1, total)});
        total += task.shares.back().length;
    }
    return total;
}

bool suits_hosts_first(const Task& task, std::uint32_t ranks, const Layout& layout) {
    const std::uint64_t bytes = task.block * std::max(input_blocks(task.kind, ranks), output_blocks(task.kind, ranks));
    return has_hosts_first(task) && layout.hosts.size() > 1 && layout.most_on_a_host > 1 &&
           bytes >= kLeastForHostsFirst * layout.hosts.size();
}

// Whether handing a result on from host to host gives the bits of reducing all operands at once.
bool is_exact_across_hosts(const Task& task, const Layout& layout) {
    if (!task.reduces() || !is_floating(task.reduction.type)) return true;
    const bool selects = task.reduction.operation == SPINDRIFT_MIN || task.reduction.operation == SPINDRIFT_MAX;
    return layout.is_in_order && (selects || task.element() > 2);
}

}  // namespace

std::uint64_t Task::signature() const {
    return std::uint64_t{root} << 32 | std::uint64_t{algorithm} << 24 | unsigned{reduction.operation} << 16 |
           unsigned{reduction.type} << 8 | kind;
}

std::string describe(std::uint64_t signature, std::uint64_t count) {
    std::string text{name_in(kKinds, signature)};
    if ((signature & 0xff) >= kKinds.size()) return text;
    const Task task{.kind = static_cast<spindrift_collective_kind>(signature & 0xff)};
    if (task.kind == SPINDRIFT_ALL_TO_ALL_V) {
        text += fmt::format(" of {}", name_in(kTypes, signature >> 8));
    } else if (task.kind != SPINDRIFT_BARRIER) {
        text += fmt::format(" of {} {}", count, name_in(kTypes, signature >> 8));
    }
    if (task.reduces()) text += fmt::format(", {}", name_in(kReductions, signature >> 16));
    if (has_root(task.kind)) text += fmt::format(", root {}", signature >> 32);
    return fmt::format("{} ({})", text, name_in(kAlgorithms, signature >> 24));
}

void check(Reduction reduction) {
    if (element_size(reduction.type) == 0) {
        throw InputError{
            "collectives lack the type {}: they take bool, integers of 8 to 64 bits and floats of 16 to 64",
            reduction.type};
    }
    if (!exists({SPINDRIFT_INT32, reduction.operation})) {
        throw InputError{
            "collectives lack the reduction {}: they take sum, product, average, min, max and the bitwise ones",
            reduction.operation};
    }
    if (!exists(reduction)) {
        throw InputError{"the reduction '{}' does not take the type {}", kReductions[reduction.operation],
                         kTypes[reduction.type]};
    }
}

Task check(const spindrift_collective& collective, std::uint32_t rank, std::uint32_t ranks) {
    if (collective.kind >= kKinds.size()) throw InputError{"`kind` is not a spindrift_collective_kind"};
    if (collective.algorithm >= kAlgorithms.size()) throw InputError{"`algorithm` is not a spindrift_algorithm"};
    Task task{.kind = static_cast<spindrift_collective_kind>(collective.kind),
              .algorithm = static_cast<spindrift_algorithm>(collective.algorithm)};
    if (task.kind != SPINDRIFT_ALL_TO_ALL_V && collective.reserved != 0)
        throw InputError{"`reserved` must be zero: zero the collective before filling it"};
    if (task.kind == SPINDRIFT_BARRIER) return task;

    task.reduction = {collective.type, task.reduces() ? collective.reduction : std::uint8_t{0}, ranks};
    check(task.reduction);
    if (has_root(task.kind)) task.root = collective.root;
    if (task.root >= ranks) throw InputError{"the root is {}, and the ranks are 0 to {}", task.root, ranks - 1};

    std::uint64_t input_bytes = 0;
    std::uint64_t output_bytes = 0;
    if (task.kind == SPINDRIFT_ALL_TO_ALL_V) {
        if (collective.shares == nullptr) throw InputError{"`shares` is null"};
        input_bytes = add_shares(task, {collective.shares, ranks});
        output_bytes = add_shares(task, {collective.shares + ranks, ranks});
    } else {
        const std::uint32_t inputs = input_blocks(task.kind, ranks);
        const std::uint32_t outputs = output_blocks(task.kind, ranks);
        task.block = checked_bytes(task, collective.count, std::max(inputs, outputs));
        input_bytes = input_is_rooted(task.kind) && rank != task.root ? 0 : inputs * task.block;
        output_bytes = output_is_rooted(task.kind) && rank != task.root ? 0 : outputs * task.block;
    }
    if ((input_bytes != 0 && collective.input == nullptr) || (output_bytes != 0 && collective.output == nullptr)) {
        throw InputError{"`input` or `output` is null"};
    }
    task.input = {static_cast<const std::byte*>(collective.input), input_bytes};
    task.output = {static_cast<std::byte*>(collective.output), output_bytes};
    check_overlap(task, rank);
    return task;
}

spindrift_algorithm available_algorithm(const Task& task, std::uint32_t ranks, bool has_reducer, const Layout& layout) {
    const bool either = task.kind == SPINDRIFT_ALL_REDUCE || task.kind == SPINDRIFT_BROADCAST;
    const bool in_network = has_reducer && (either || task.kind == SPINDRIFT_BARRIER);
    const auto provided = [&](bool available) { return available ? task.algorithm : SPINDRIFT_DIRECT; };
    switch (task.algorithm) {
        case SPINDRIFT_DIRECT: return SPINDRIFT_DIRECT;
        case SPINDRIFT_RING: return provided(ranks > 1 && (either || task.kind == SPINDRIFT_ALL_GATHER));
        case SPINDRIFT_IN_NETWORK: return provided(in_network);
        case SPINDRIFT_HOSTS_FIRST: return provided(suits_hosts_first(task, ranks, layout));
        case SPINDRIFT_ANY_ALGORITHM: break;
    }
    if (in_network) return SPINDRIFT_IN_NETWORK;
    const bool hosts_first = suits_hosts_first(task, ranks, layout) && is_exact_across_hosts(task, layout);
    return hosts_first ? SPINDRIFT_HOSTS_FIRST : SPINDRIFT_DIRECT;
}

}  // namespace spindrift::collective
