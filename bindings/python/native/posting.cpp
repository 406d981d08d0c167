#include "posting.hpp"

#include <array>

#include "spindrift/messages.h"

namespace spindrift::python {
namespace {

using Use = Loan::Use;

constexpr auto kTypes = std::to_array<std::pair<Element, int>>({
    {{dlpack::kFloat, 4}, SPINDRIFT_FLOAT},
    {{dlpack::kFloat, 8}, SPINDRIFT_DOUBLE},
    {{dlpack::kFloat, 2}, SPINDRIFT_FLOAT16},
    {{dlpack::kBfloat, 2}, SPINDRIFT_BFLOAT16},
    {{dlpack::kInt, 8}, SPINDRIFT_INT64},
    {{dlpack::kInt, 4}, SPINDRIFT_INT32},
    {{dlpack::kInt, 2}, SPINDRIFT_INT16},
    {{dlpack::kInt, 1}, SPINDRIFT_INT8},
    {{dlpack::kUnsigned, 8}, SPINDRIFT_UINT64},
    {{dlpack::kUnsigned, 4}, SPINDRIFT_UINT32},
    {{dlpack::kUnsigned, 2}, SPINDRIFT_UINT16},
    {{dlpack::kUnsigned, 1}, SPINDRIFT_UINT8},
    {{dlpack::kBool, 1}, SPINDRIFT_BOOL},
    {{dlpack::kInt, 16}, SPINDRIFT_INT128},
    {{dlpack::kUnsigned, 16}, SPINDRIFT_UINT128},
    {{dlpack::kFloat, sizeof(long double)}, SPINDRIFT_LONG_DOUBLE},
    {{dlpack::kComplex, 8}, SPINDRIFT_FLOAT_COMPLEX},
    {{dlpack::kComplex, 16}, SPINDRIFT_DOUBLE_COMPLEX},
    {{dlpack::kComplex, 2 * sizeof(long double)}, SPINDRIFT_LONG_DOUBLE_COMPLEX},
});

std::optional<std::uint8_t> type_of(Element element) {
    const auto* const found = std::ranges::find(kTypes, element, &std::pair<Element, int>::first);
    return found != kTypes.end() ? std::optional{static_cast<std::uint8_t>(found->second)} : std::nullopt;
}

void take_vector(spindrift_op& op, py::handle operands, Request& request) {
    const Loan& loan =
        request.borrow(operands, op.verb == SPINDRIFT_FETCH_ATOMIC ? Use::destination : Use::source, "operands");
    const std::optional<std::uint8_t> type = type_of(loan.element());
    if (loan.size() == 0) refuse("operands is empty");
    if (!type || type == SPINDRIFT_BOOL) refuse("atomics do not take {}", loan.element().name());
    const bool compares = op.atomic == SPINDRIFT_COMPARE_SWAP || op.atomic >= SPINDRIFT_SWAP_IF_NOT_EQUAL;
    if (compares && loan.size() / loan.element().bytes % 2 != 0)
        refuse("this operation needs its operands and then as many compare values, and there is an odd number");
    op.type = *type;
    op.buffer = loan.data();
    op.length = compares ? loan.size() / 2 : loan.size();
}

// How many blocks of `count` elements one rank's buffers hold. It has no use for a buffer of none.
struct Blocks {
    std::uint32_t data;
    std::uint32_t out;
};

Blocks blocks_of(std::uint8_t kind, std::uint32_t ranks, bool is_root) {
    switch (kind) {
        case SPINDRIFT_REDUCE_SCATTER: return {ranks, 1};
        case SPINDRIFT_ALL_GATHER: return {1, ranks};
        case SPINDRIFT_ALL_TO_ALL: return {ranks, ranks};
        case SPINDRIFT_REDUCE: return {1, is_root ? 1U : 0};
        case SPINDRIFT_GATHER: return {1, is_root ? ranks : 0};
        case SPINDRIFT_SCATTER: return {is_root ? ranks : 0, 1};
        default: return {1, 1};
    }
}

std::uint64_t elements_in(const Loan& loan) { return loan.size() == 0 ? 0 : loan.size() / loan.element().bytes; }

void require_elements(const Loan& loan, std::uint64_t count, const char* name) {
    if (elements_in(loan) != count)
        refuse("{} has {} elements, and this collective needs {}", name, elements_in(loan), count);
}

// Appends one share for each rank, which together fill the buffer.
void add_shares(py::handle counts, const char* name, const Loan& loan, const char* loan_name, std::uint32_t ranks,
                std::vector<std::uint64_t>& shares) {
    const py::tuple given = py::reinterpret_borrow<py::object>(counts);
    if (given.size() != ranks) refuse("{} has {} numbers, for {} ranks", name, given.size(), ranks);
    std::uint64_t total = 0;
    for (const py::handle count : given) total += shares.emplace_back(number<std::uint64_t>(count, name, 1ULL << 48));
    require_elements(loan, total, loan_name);
}

}  // namespace

spindrift_op op_of(const OpArguments& given, Request& request) {
    spindrift_op op{};
    op.verb = number<std::uint8_t>(given.verb, "verb");
    op.flags = number<std::uint16_t>(given.flags, "flags");
    op.peer = number<spindrift_peer>(given.peer, "peer");
    const bool is_message = op.verb >= SPINDRIFT_MESSAGE_SEND;
    op.key = number<std::uint64_t>(given.key, is_message ? "tag" : "key");
    op.offset = number<std::uint64_t>(given.offset, "offset");
    op.value = number<std::uint64_t>(given.value, is_message ? "value" : "notify");
    op.timeout_ns = timeout_ns(given.timeout);
    op.traffic_class = number<std::uint8_t>(given.traffic_class, "traffic_class", SPINDRIFT_TRAFFIC_CLASSES - 1);
    if (given.compare) op.compare = number<std::uint64_t>(given.compare, "ignore");
    if (given.queue) op.queue = number<std::uint16_t>(given.queue, "queue", SPINDRIFT_QUEUES - 1);
    if (given.peer_queue) op.peer_queue = number<std::uint16_t>(given.peer_queue, "peer_queue", SPINDRIFT_QUEUES - 1);
    if (given.atomic) op.atomic = number<std::uint8_t>(given.atomic, "atomic");
    if (given.type) op.type = number<std::uint8_t>(given.type, "type");

    if ((op.flags & SPINDRIFT_VECTOR) != 0 && (op.verb == SPINDRIFT_ATOMIC || op.verb == SPINDRIFT_FETCH_ATOMIC)) {
        take_vector(op, given.buffer, request);
        return op;
    }
    const bool fills =
        op.verb == SPINDRIFT_READ || op.verb == SPINDRIFT_RECEIVE || op.verb == SPINDRIFT_MESSAGE_RECEIVE;
    std::uint64_t bytes = 0;
    const auto borrow = [&](py::handle object) {
        const Loan& loan = fills ? request.borrow(object, Use::destination, "the destination")
                                 : request.borrow(object, Use::source, "the data");
        if ((bytes += loan.size()) > UINT32_MAX) refuse("one operation moves less than 4 GiB: split this one");
        return loan.data();
    };
    if ((op.flags & SPINDRIFT_PIECES) == 0) {
        op.buffer = borrow(given.buffer);
        op.length = bytes;
        return op;
    }
    for (const py::handle piece : given.buffer) {
        const py::tuple fields = py::reinterpret_borrow<py::object>(piece);
        const std::uint64_t before = bytes;
        request.pieces.push_back({borrow(fields[0]), bytes - before, number<std::uint64_t>(fields[2], "offset"),
                                  number<std::uint64_t>(fields[1], "key")});
    }
    op.flags |= SPINDRIFT_KEYED;
    op.buffer = request.pieces.data();
    op.length = request.pieces.size();
    return op;
}

spindrift_collective collective_of(const CollectiveArguments& given, Request& request) {
    request.group = given.group;
    spindrift_collective collective{.kind = given.kind, .reduction = given.reduction, .algorithm = given.algorithm};
    collective.root = number<std::uint32_t>(given.root, "root", given.ranks - 1);
    collective.timeout_ns = timeout_ns(given.timeout);
    if (given.kind == SPINDRIFT_BARRIER) return collective;

    const Blocks blocks = blocks_of(given.kind, given.ranks, collective.root == given.rank);
    const bool in_place = blocks.data != 0 && blocks.out != 0 && given.out.is_none();
    const Loan* const data =
        blocks.data == 0 ? nullptr : &request.borrow(given.data, in_place ? Use::destination : Use::source, "data");
    const Loan* const out = blocks.out == 0 ? nullptr
                            : in_place      ? data
                                            : &request.borrow(given.out, Use::destination, "out");
    const Loan& first = data != nullptr ? *data : *out;
    const Element element = first.element();
    if (out != nullptr && out->element() != element)
        refuse("data holds {}, and out holds {}", element.name(), out->element().name());

    if (given.kind == SPINDRIFT_ALL_TO_ALL_V) {
        add_shares(given.send_counts, "send_counts", *data, "data", given.ranks, request.shares);
        add_shares(given.receive_counts, "receive_counts", *out, "out", given.ranks, request.shares);
        collective.shares = request.shares.data();
    } else {
        const std::uint32_t parts = data != nullptr ? blocks.data : blocks.out;
        if (elements_in(first) % parts != 0)
            refuse("data has {} elements, which {} ranks cannot share equally", elements_in(first), parts);
        collective.count = elements_in(first) / parts;
        if (out != nullptr) require_elements(*out, collective.count * blocks.out, "out");
    }
    collective.input = data != nullptr ? data->data() : nullptr;
    collective.output = out != nullptr ? out->data() : nullptr;

    if (const auto type = type_of(element); type && element.bytes <= 8 && element.code != dlpack::kComplex) {
        collective.type = *type;
        return collective;
    }
    if (given.kind == SPINDRIFT_ALL_REDUCE || given.kind == SPINDRIFT_REDUCE_SCATTER || given.kind == SPINDRIFT_REDUCE)
        refuse("Spindrift cannot reduce {}", element.name());
    collective.type = SPINDRIFT_UINT8;
    collective.count *= element.bytes;
    for (std::uint64_t& share : request.shares) share *= element.bytes;
    return collective;
}

}  // namespace spindrift::python
