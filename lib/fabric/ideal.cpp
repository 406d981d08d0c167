#include "fabric/ideal.hpp"

#include <queue>

#include "fabric/triggers.hpp"

namespace spindrift::fabric {
namespace {

// A flow as the links see it.
struct Transit {
    Transit(const Fabric& fabric, const Dimensions& dimensions, const Flow& flow)
        : top{top_tier(dimensions.tiers, flow.source, flow.destination)},
          bytes{flow.bytes + std::max<std::uint64_t>(1, (flow.bytes + fabric.payload_mtu - 1) / fabric.payload_mtu) *
                                 dimensions.header_bytes},
          largest{std::min<std::uint64_t>(bytes, dimensions.packet_bytes)},
          answer{dimensions.one_way(top, dimensions.control_bytes)},
          round_trip{dimensions.one_way(top, largest) + answer} {}

    // What follows the time on a link of that speed.
    Picoseconds tail(double gbps) const { return round_trip - time_to_send(largest, gbps); }

    std::uint32_t top;
    std::uint64_t bytes;
    std::uint64_t largest;  // packet
    Picoseconds answer, round_trip;
};

// One direction of the uplinks of a host, a leaf or a pod, in all planes.
struct Resource {
    double gbps = 0;
    std::uint64_t bytes = 0;
    Picoseconds tail = Picoseconds::max();
};

double best_gbps(const Link& link, double gbps, std::span<const LinkChange> changes) {
    bool dead = false;
    double best = 0;
    Picoseconds since{0};
    for (const LinkChange& change : changes) {
        if (!affects(change, link)) continue;
        if (change.at > since && !dead) best = std::max(best, gbps);
        since = change.at;
        gbps = change.gbps.value_or(gbps);
        if (change.loss) dead = *change.loss >= 1;
    }
    return dead ? best : std::max(best, gbps);
}

class Bounds {
public:
    Bounds(const Fabric& fabric, const Dimensions& dimensions) : fabric_{fabric}, dimensions_{dimensions} {
        const Topology topology{fabric};
        const std::vector<LinkChange> changes = changes_in_order(fabric);
        out_ = {std::vector<Resource>(fabric.hosts), std::vector<Resource>(fabric.leaves()),
                std::vector<Resource>(fabric.pods)};
        for (const Link& link : topology.links()) {
            out_[link.tier][link.tier == 2 ? link.lower / fabric.spines : link.lower].gbps +=
                best_gbps(link, topology.tier(link.tier).gbps, changes);
        }
        in_ = out_;
    }

    Picoseconds alone(const Flow& flow) {
        Picoseconds time{0};
        cross(flow, [&](const Resource& resource, std::uint64_t bytes, Picoseconds tail) {
            time = std::max(time, time_to_send(bytes, resource.gbps) + tail);
        });
        return time;
    }

    // Adds a flow to those that start no earlier, and gives the time that those on its way need together.
    Picoseconds together(const Flow& flow) {
        Picoseconds time{0};
        cross(flow, [&](Resource& resource, std::uint64_t bytes, Picoseconds tail) {
            resource.bytes += bytes;
            resource.tail = std::min(resource.tail, tail);
            time = std::max(time, time_to_send(resource.bytes, resource.gbps) + resource.tail);
        });
        return time;
    }

private:
    template <typename Visit>
    void cross(const Flow& flow, Visit visit) {
        const Transit transit{fabric_, dimensions_, flow};
        for (std::uint32_t tier = 0; tier <= transit.top; ++tier) {
            const std::uint32_t hosts = tier == 0 ? 1 : dimensions_.tiers[tier - 1].hosts;
            for (Resource* resource : {&out_[tier][flow.sender() / hosts], &in_[tier][flow.receiver() / hosts]}) {
                if (resource->gbps > 0) visit(*resource, transit.bytes, transit.tail(dimensions_.tiers[tier].gbps));
            }
        }
    }

    const Fabric& fabric_;
    const Dimensions& dimensions_;
    std::array<std::vector<Resource>, kTiers> out_, in_;
};

// The flows, each with the start that it would have if none were in another's way.
std::vector<Flow> at_their_earliest(const Scenario& scenario, const Dimensions& dimensions, Bounds& bounds) {
    std::vector<Flow> flows = scenario.flows;
    if (scenario.triggers.empty()) return flows;
    Triggers triggers{scenario.triggers, flows.size()};
    using End = std::tuple<Picoseconds, std::uint32_t, bool>;  // and the cause that it is
    std::priority_queue<End, std::vector<End>, std::greater<>> ends;
    Picoseconds now{0};
    const auto start = [&](std::uint32_t index) {
        Flow& flow = flows[index];
        flow.start = std::max(flow.start, now);
        const Picoseconds end = flow.start + bounds.alone(flow);
        ends.emplace(end - Transit{scenario.fabric, dimensions, flow}.answer, index, true);
        ends.emplace(end, index, false);
    };
    for (std::uint32_t index = 0; index < flows.size(); ++index) {
        if (!triggers.waits(index)) start(index);
    }
    while (!ends.empty()) {
        Trigger::Cause cause{};
        std::tie(now, cause.flow, cause.on_arrival) = ends.top();
        ends.pop();
        triggers.fire(cause, start);
    }
    return flows;
}

}  // namespace

Picoseconds time_alone(const Fabric& fabric, const Dimensions& dimensions, const Flow& flow) {
    const Transit transit{fabric, dimensions, flow};
    Picoseconds time = transit.round_trip;
    std::uint32_t links = fabric.planes;
    for (const Tier& tier : std::span{dimensions.tiers}.first(transit.top + 1)) {
        links *= tier.uplinks();
        time = std::max(time, time_to_send(transit.bytes, links * tier.gbps) + transit.tail(tier.gbps));
    }
    return time;
}

Picoseconds ideal_makespan(const Scenario& scenario, const Dimensions& dimensions) {
    Bounds bounds{scenario.fabric, dimensions};
    std::vector<Flow> flows = at_their_earliest(scenario, dimensions, bounds);
    std::ranges::stable_sort(flows, std::ranges::greater{}, &Flow::start);
    Picoseconds ideal{0};
    for (const Flow& flow : flows)
        ideal = std::max(ideal, flow.start + std::max(bounds.alone(flow), bounds.together(flow)));
    return ideal;
}

}  // namespace spindrift::fabric
