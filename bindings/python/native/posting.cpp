#include "posting.hpp"

#include <array>

#include "spindrift/messages.h"

namespace spindrift::python {
namespace {

using Use = Loan::Use;

constexpr auto kTypes = std::to_array<std::pair<Element, spindrift_type>>({
    {{dlpack::kFloat, 4}, SPINDRIFT_FLOAT},
    {{dlpack::kFloat, 8}, SPINDRIFT_DOUBLE},
    {{dlpack::kFloat, 2}, SPINDRIFT_FLOAT16},
    {{dlpack::kBfloat, 2}, SPINDRIFT_BFLOAT16},
    {{dlpack::kInt, 8}, SPINDRIFT_INT64},
    {{dlpack::kInt, 4}, SPINDRIFT_INT32},
    {{dlpack::kUnsigned, 8}, SPINDRIFT_UINT64},
    {{dlpack::kUnsigned, 4}, SPINDRIFT_UINT32},
});

void require_elements(const Loan& loan, std::uint64_t count, const char* name) {
    const std::uint64_t has = loan.size() / loan.element().bytes;
    if (has != count) refuse("{} has {} elements, and this collective needs {}", name, has, count);
}

}  // namespace

spindrift_op op_of(const OpArguments& given, Request& request) {
    spindrift_op op{};
    op.verb = number<std::uint8_t>(given.verb, "verb");
    op.flags = number<std::uint16_t>(given.flags, "flags");
    op.peer = number<spindrift_peer>(given.peer, "peer");
    const bool is_message = op.verb == SPINDRIFT_MESSAGE_SEND || op.verb == SPINDRIFT_MESSAGE_RECEIVE;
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

    const bool in_place = given.out.is_none();
    const Loan& data = request.borrow(given.data, in_place ? Use::destination : Use::source, "data");
    const Loan& out = in_place ? data : request.borrow(given.out, Use::destination, "out");
    const Element element = data.element();
    if (out.element() != element) refuse("data holds {}, and out holds {}", element.name(), out.element().name());
    const auto* type = std::ranges::find(kTypes, element, &std::pair<Element, spindrift_type>::first);
    if (type == kTypes.end()) refuse("collectives do not take {}", element.name());
    collective.type = type->second;

    const bool scatters = given.kind == SPINDRIFT_REDUCE_SCATTER || given.kind == SPINDRIFT_ALL_TO_ALL;
    const bool gathers = given.kind == SPINDRIFT_ALL_GATHER || given.kind == SPINDRIFT_ALL_TO_ALL;
    const std::uint64_t elements = data.size() / element.bytes;
    if (scatters && elements % given.ranks != 0)
        refuse("data has {} elements, which {} ranks cannot share equally", elements, given.ranks);
    collective.count = scatters ? elements / given.ranks : elements;
    require_elements(out, collective.count * (gathers ? given.ranks : 1), "out");
    collective.input = data.data();
    collective.output = out.data();
    return collective;
}

}  // namespace spindrift::python
