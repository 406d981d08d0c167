#pragma once

#include <array>
#include <cstdint>

#include "spindrift/cc.h"

namespace spindrift::cc {

// What one congestion context has sent, and heard about it.
struct FlowCounters {
    std::uint64_t packets = 0;
    std::uint64_t bytes = 0;  // payload, resends included
    std::uint64_t retransmits = 0;
    std::uint64_t marks = 0;
    std::uint64_t trims = 0;
    std::uint64_t losses = 0;
    std::uint64_t cnps = 0;
};

// What it has heard about one entropy value. These wrap.
struct PathCounters {
    std::uint32_t acks = 0;
    std::uint32_t marks = 0;
    std::uint32_t trims = 0;
    std::uint32_t losses = 0;
    std::uint32_t rtt_ns = 0;  // the latest sample
};

using PathTable = std::array<PathCounters, SPINDRIFT_CC_ENTROPIES>;

}  // namespace spindrift::cc
