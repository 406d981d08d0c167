#pragma once

#include <cstdint>

namespace spindrift {

// The chance of each fault that a port injects into a frame.
struct Faults {
    double loss = 0, duplicate = 0, reorder = 0, corrupt = 0, mark = 0;
    std::uint64_t seed = 1;
    bool adjustable = false;  // they may change under traffic, so frames take the faulty way even without any

    bool any() const { return adjustable || loss + duplicate + reorder + corrupt + mark > 0; }
};

}  // namespace spindrift
