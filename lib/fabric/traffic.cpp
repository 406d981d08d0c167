#include "fabric/traffic.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/error.hpp"
#include "base/random.hpp"

namespace spindrift::fabric {
namespace {

std::uint32_t senders(std::uint32_t count, std::uint32_t least, std::uint32_t most) {
    if (count == 0) return most;
    if (count >= least && count <= most) return count;
    throw InputError{"on this fabric the pattern takes {} to {} senders, not {}", least, most, count};
}

}  // namespace

std::vector<Flow> permutation(const Fabric& fabric, std::uint64_t bytes, std::uint32_t count, std::uint64_t seed) {
    count = senders(count, 2, fabric.hosts);
    // Start from a rotation that is allowed, and shuffle it by swaps that keep it so.
    const std::uint32_t group = count >= 2 * fabric.hosts_per_leaf ? fabric.hosts_per_leaf : 1;
    std::vector<Flow> flows(count);
    for (std::uint32_t host = 0; host < count; ++host) flows[host] = {host, (host + group) % count, bytes};

    constexpr std::uint32_t kSwapsPerFlow = 16;
    Random random{seed};
    for (std::uint32_t swap = 0; swap < kSwapsPerFlow * count; ++swap) {
        Flow& one = flows[swap % count];
        Flow& other = flows[random.below(count)];
        if (one.source / group != other.destination / group && other.source / group != one.destination / group) {
            std::swap(one.destination, other.destination);
        }
    }
    return flows;
}

std::vector<Flow> incast(const Fabric& fabric, std::uint64_t bytes, std::uint32_t count) {
    std::vector<std::uint32_t> hosts(fabric.hosts - 1);
    std::iota(hosts.begin(), hosts.end(), 1);
    std::ranges::stable_sort(hosts, {}, [&](std::uint32_t host) {
        return std::pair{fabric.leaf_of(host) == 0, host % fabric.hosts_per_leaf};
    });
    std::vector<Flow> flows(senders(count, 1, fabric.hosts - 1));
    for (std::size_t i = 0; i < flows.size(); ++i) flows[i] = {hosts[i], 0, bytes};
    return flows;
}

std::vector<Flow> all_to_all(const Fabric& fabric, std::uint64_t bytes, std::uint32_t count) {
    count = senders(count, 2, fabric.hosts);
    if (count * (count - 1) > kMaxFlows) {
        throw InputError{"all-to-all among {} hosts has {} flows, over the limit of {}; use fewer senders", count,
                         count * (count - 1), kMaxFlows};
    }
    const std::uint32_t stride = fabric.hosts / count;
    std::vector<Flow> flows;
    for (std::uint32_t from = 0; from < count; ++from) {
        for (std::uint32_t step = 1; step < count; ++step) {
            flows.push_back({from * stride, (from + step) % count * stride, bytes});
        }
    }
    return flows;
}

double SizeDistribution::mean() const {
    double sum = 0;
    Point last{points.front().bytes, 0};
    for (const Point& point : points) {
        sum += (point.share - last.share) * (point.bytes + last.bytes) / 2;
        last = point;
    }
    return sum;
}

std::uint64_t SizeDistribution::quantile(double share) const {
    const auto above = std::ranges::upper_bound(points, share, {}, &Point::share);
    if (above == points.begin()) return std::llround(above->bytes);
    const Point& below = above[-1];
    return std::llround(std::lerp(below.bytes, above->bytes, (share - below.share) / (above->share - below.share)));
}

std::vector<Flow> poisson(const Fabric& fabric, const Arrivals& arrivals, std::uint32_t count, std::uint64_t seed) {
    count = senders(count, 2, fabric.hosts);
    const double gap_us = arrivals.sizes.mean() * 8 / 1000 / (arrivals.load * fabric.link_gbps * fabric.planes * count);
    const double expected = in_microseconds(arrivals.duration) / gap_us;
    if (!(expected >= 1 && expected <= 0.99 * kMaxFlows)) {
        throw InputError{"this load and duration give about {:.3g} flows; the model takes 1 to {}", expected,
                         kMaxFlows};
    }
    const std::uint32_t stride = fabric.hosts / count;
    Random random{~seed};  // the network draws from the seed itself
    std::vector<Flow> flows;
    // The first flow starts the clock, so that no seed has none.
    for (double at_us = 0; at_us < in_microseconds(arrivals.duration);
         at_us -= gap_us * std::log1p(-random.fraction())) {
        const std::uint32_t from = random.below(count);
        const std::uint32_t to = (from + 1 + random.below(count - 1)) % count;
        flows.push_back({from * stride, to * stride, arrivals.sizes.quantile(random.fraction()),
                         std::chrono::nanoseconds{std::llround(at_us * 1000)}});
    }
    return flows;
}

}  // namespace spindrift::fabric
