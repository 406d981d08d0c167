// From Python's arguments to the library's operations and collectives.
#pragma once

#include "endpoint.hpp"

namespace spindrift::python {

// The fields of a spindrift_op. With SPINDRIFT_PIECES, `buffer` is a list of (buffer, key, offset).
struct OpArguments {
    py::handle verb, flags, peer, buffer, key, offset, value, timeout, traffic_class;
    py::handle compare, queue, peer_queue, atomic, type;
};

struct CollectiveArguments {
    std::uint32_t group, rank, ranks;
    std::uint8_t kind, reduction, algorithm;
    py::handle data, out, root, timeout, send_counts, receive_counts;
};

// These leave the buffers with the request.
spindrift_op op_of(const OpArguments& given, Request& request);
spindrift_collective collective_of(const CollectiveArguments& given, Request& request);

}  // namespace spindrift::python
