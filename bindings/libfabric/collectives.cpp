#include "elements.hpp"
#include "transfers.hpp"

namespace spindrift::libfabric {
namespace {

using std::size_t;
using std::uint64_t;

constexpr size_t kLargestBuffer = size_t{256} << 30;

// By fi_collective_op.
constexpr std::array kKinds{SPINDRIFT_BARRIER,    SPINDRIFT_BROADCAST,  SPINDRIFT_ALL_TO_ALL,
                            SPINDRIFT_ALL_REDUCE, SPINDRIFT_ALL_GATHER, SPINDRIFT_REDUCE_SCATTER,
                            SPINDRIFT_REDUCE,     SPINDRIFT_SCATTER,    SPINDRIFT_GATHER};
constexpr std::array kReductions{FI_SUM, FI_PROD, FI_MIN, FI_MAX, FI_BAND, FI_BOR, FI_BXOR};

constexpr bool reduces(fi_collective_op kind) {
    return kind == FI_ALLREDUCE || kind == FI_REDUCE_SCATTER || kind == FI_REDUCE;
}

// A collective of one element; nothing if Spindrift has no equal. What is only moved goes as bytes, whatever its type.
std::optional<spindrift_collective> translate(fi_collective_op kind, fi_datatype datatype, fi_op operation) {
    if (static_cast<size_t>(kind) >= kKinds.size()) return std::nullopt;
    spindrift_collective collective{.kind = static_cast<std::uint8_t>(kKinds[kind]), .type = SPINDRIFT_UINT8};
    if (kind == FI_BARRIER) return collective;
    const std::optional<Element> element = element_of(datatype);
    if (!element) return std::nullopt;
    collective.count = reduces(kind) ? 1 : element->size;
    if (!reduces(kind)) return collective;

    const std::optional<spindrift_atomic> function = function_of(operation, *element);
    const bool is_reducible = element->size <= sizeof(uint64_t) && element->kind != Element::Kind::complex;
    if (!function || !is_reducible || std::ranges::count(kReductions, operation) == 0) return std::nullopt;
    collective.type = element->type;
    collective.reduction = *function;
    return collective;
}

struct Call {
    const void* input;
    void* output;
    size_t count;
    fi_addr_t group;
    std::optional<fi_addr_t> root;
    fi_datatype type;
    fi_op operation;
    uint64_t flags;
    void* context;
};

ssize_t post(Endpoint& endpoint, fi_collective_op kind, const Call& call) {
    std::optional<spindrift_collective> collective = translate(kind, call.type, call.operation);
    if (!collective) return -FI_EOPNOTSUPP;
    if (call.count > kLargestBuffer) return -FI_EMSGSIZE;
    collective->input = call.input;
    collective->output = call.output;
    collective->count *= call.count;
    Request request{kCollective, call.group, call.flags | (endpoint.transmit_flags() & FI_COMPLETION), call.context};
    return endpoint.collect(*collective, call.root, request);
}

ssize_t barrier_with_flags(Endpoint& endpoint, fi_addr_t group, uint64_t flags, void* context) {
    return post(endpoint, FI_BARRIER, {.group = group, .flags = flags, .context = context});
}

ssize_t barrier(Endpoint& endpoint, fi_addr_t group, void* context) {
    return barrier_with_flags(endpoint, group, 0, context);
}

ssize_t broadcast(Endpoint& endpoint, void* buffer, size_t count, void* /*desc*/, fi_addr_t group, fi_addr_t root,
                  fi_datatype type, uint64_t flags, void* context) {
    return post(endpoint, FI_BROADCAST, {buffer, buffer, count, group, root, type, FI_NOOP, flags, context});
}

template <fi_collective_op kind>
ssize_t move_among_all(Endpoint& endpoint, const void* input, size_t count, void* /*desc*/, void* output,
                       void* /*desc*/, fi_addr_t group, fi_datatype type, uint64_t flags, void* context) {
    return post(endpoint, kind, {input, output, count, group, std::nullopt, type, FI_NOOP, flags, context});
}

template <fi_collective_op kind>
ssize_t move_at_root(Endpoint& endpoint, const void* input, size_t count, void* /*desc*/, void* output, void* /*desc*/,
                     fi_addr_t group, fi_addr_t root, fi_datatype type, uint64_t flags, void* context) {
    return post(endpoint, kind, {input, output, count, group, root, type, FI_NOOP, flags, context});
}

template <fi_collective_op kind>
ssize_t reduce_among_all(Endpoint& endpoint, const void* input, size_t count, void* /*desc*/, void* output,
                         void* /*desc*/, fi_addr_t group, fi_datatype type, fi_op operation, uint64_t flags,
                         void* context) {
    return post(endpoint, kind, {input, output, count, group, std::nullopt, type, operation, flags, context});
}

ssize_t reduce_at_root(Endpoint& endpoint, const void* input, size_t count, void* /*desc*/, void* output,
                       void* /*desc*/, fi_addr_t group, fi_addr_t root, fi_datatype type, fi_op operation,
                       uint64_t flags, void* context) {
    return post(endpoint, FI_REDUCE, {input, output, count, group, root, type, operation, flags, context});
}

}  // namespace

int query_collective(Domain& /*domain*/, fi_collective_op kind, fi_collective_attr* attributes, uint64_t flags) {
    require_flags_within(flags, 0, "fi_query_collective");
    fi_collective_attr& asked = required(attributes);
    if (asked.mode != 0) throw Failure{FI_EINVAL, "a collective's mode must be 0"};
    if (!translate(kind, asked.datatype, asked.op)) return -FI_EOPNOTSUPP;
    const size_t size = kind == FI_BARRIER ? 0 : element_of(asked.datatype)->size;
    const size_t blocks = kind == FI_BROADCAST || kind == FI_ALLREDUCE || kind == FI_REDUCE ? 1 : SPINDRIFT_MAX_RANKS;
    asked.datatype_attr = {.count = size != 0 ? kLargestBuffer / blocks / size : 0, .size = size};
    asked.max_members = SPINDRIFT_MAX_RANKS;
    return 0;
}

fi_ops_collective collective_calls{.size = sizeof collective_calls,
                                   .barrier = entry<barrier>,
                                   .broadcast = entry<broadcast>,
                                   .alltoall = entry<move_among_all<FI_ALLTOALL>>,
                                   .allreduce = entry<reduce_among_all<FI_ALLREDUCE>>,
                                   .allgather = entry<move_among_all<FI_ALLGATHER>>,
                                   .reduce_scatter = entry<reduce_among_all<FI_REDUCE_SCATTER>>,
                                   .reduce = entry<reduce_at_root>,
                                   .scatter = entry<move_at_root<FI_SCATTER>>,
                                   .gather = entry<move_at_root<FI_GATHER>>,
                                   .msg = absent,  // no call of libfabric's leads here
                                   .barrier2 = entry<barrier_with_flags>};

}  // namespace spindrift::libfabric
