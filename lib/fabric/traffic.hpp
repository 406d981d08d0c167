#pragma once

#include <vector>

#include "fabric/scenario.hpp"

namespace spindrift::fabric {

// Patterns of writes. `count` hosts send, or all if it is zero. They throw InputError.

// Each of the first `count` hosts sends one flow and receives one, between leaves where the leaves allow it.
std::vector<Flow> permutation(const Fabric& fabric, std::uint64_t bytes, std::uint32_t count = 0,
                              std::uint64_t seed = 1);
// Into host 0, from other leaves in turn and only then from its own.
std::vector<Flow> incast(const Fabric& fabric, std::uint64_t bytes, std::uint32_t count = 0);
// Among evenly spaced hosts.
std::vector<Flow> all_to_all(const Fabric& fabric, std::uint64_t bytes, std::uint32_t count = 0);

// A cumulative distribution of flow sizes, which is linear between its points.
struct SizeDistribution {
    struct Point {
        double bytes;
        double share;  // of the flows that are no larger; the last is 1
    };
    std::vector<Point> points;  // neither figure falls

    double mean() const;
    std::uint64_t quantile(double share) const;  // for a share below 1
};

struct Arrivals {
    SizeDistribution sizes;
    double load;  // the payload that a sender offers, over the speed of its links
    Picoseconds duration;
};

// Each of `count` evenly spaced hosts starts flows as a Poisson process, to any of the others.
std::vector<Flow> poisson(const Fabric& fabric, const Arrivals& arrivals, std::uint32_t count, std::uint64_t seed);

}  // namespace spindrift::fabric
