#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "base/time.hpp"
#include "spindrift/spindrift.hpp"

namespace spindrift::soak {

// A broken promise. The first ends the soak.
struct Violation : std::runtime_error {
    using std::runtime_error::runtime_error;
};

struct Totals {
    std::uint64_t operations = 0;
    std::uint64_t verified_bytes = 0;
    std::uint64_t interrupted = 0;  // operations that a restart or a cancel ended
    std::uint64_t restarts = 0;
    std::uint64_t swaps = 0;
    std::uint64_t link_faults = 0;
};

// One address, through all its lives.
struct Host {
    std::size_t number = 0;
    std::optional<Endpoint> endpoint;  // nothing between two lives
    std::vector<Op> outbox;            // posted together, so that operations can share a packet
    // Until then, others may still hold a connection to an earlier life, and operations on it fail.
    Time settled_at{};
    std::uint64_t failures = 0;  // of requests, so far
};

}  // namespace spindrift::soak
