#include "fabric/dimensions.hpp"

#include <cmath>

#include "base/error.hpp"

namespace spindrift::fabric {
namespace {

constexpr double kDegradedShare = 0.25;
constexpr std::uint64_t kLeastQueuePackets = 2;  // one leaving and one waiting, or a busy link would idle

Picoseconds round_trip(const Fabric& fabric, bool between_leaves, std::uint64_t out_bytes, std::uint64_t back_bytes) {
    const int links = between_leaves ? 4 : 2;
    return 2 * (links * fabric.link_latency + (links - 1) * fabric.switch_latency) +
           time_to_send(links * (out_bytes + back_bytes), fabric.link_gbps);
}

template <typename Affects>
double best_gbps(const Fabric& fabric, std::span<const LinkChange> changes, Affects affects) {
    double gbps = fabric.link_gbps;
    bool dead = false;
    double best = 0;
    Picoseconds since{0};
    for (const LinkChange& change : changes) {
        if (!affects(change)) continue;
        if (change.at > since && !dead) best = std::max(best, gbps);
        since = change.at;
        gbps = change.gbps.value_or(gbps);
        if (change.loss) dead = *change.loss >= 1;
    }
    return dead ? best : std::max(best, gbps);
}

// One direction of a host's link or of a leaf's uplinks.
struct Resource {
    double gbps = 0;
    std::uint64_t bytes = 0;
    Picoseconds tail = Picoseconds::max();
};

}  // namespace

Dimensions::Dimensions(const Fabric& fabric, std::uint32_t data_header_bytes, std::uint32_t ack_bytes)
    : header_bytes{fabric.header_bytes.value_or(data_header_bytes)},
      control_bytes{fabric.header_bytes.value_or(ack_bytes)},
      packet_bytes{fabric.payload_mtu + header_bytes},
      base_rtt{round_trip(fabric, fabric.leaves() > 1, packet_bytes, control_bytes)} {
    const double pipe = in_microseconds(base_rtt) / in_microseconds(time_to_send(packet_bytes, fabric.link_gbps));
    rules = EgressRules::for_pipe(static_cast<std::uint64_t>(std::ceil(pipe)), packet_bytes,
                                  fabric.trimming && !fabric.pfc);
    rules.lossless = fabric.pfc;
    pause_bytes = fabric.queue_bytes.value_or(static_cast<std::uint64_t>(std::ceil(pipe)) * packet_bytes);
    rules.queue_bytes = fabric.queue_bytes.value_or(rules.queue_bytes);
    rules.ecn_min_bytes = fabric.ecn_min_bytes.value_or(rules.ecn_min_bytes);
    rules.ecn_max_bytes = fabric.ecn_max_bytes.value_or(std::max(rules.ecn_max_bytes, rules.ecn_min_bytes));
    if (rules.queue_bytes < kLeastQueuePackets * packet_bytes) {
        throw InputError{"queue-bytes is {}; a queue must hold two packets, {} bytes", rules.queue_bytes,
                         kLeastQueuePackets * packet_bytes};
    }
    rules.check_thresholds();
}

EgressRules Dimensions::rules_at(double share) const {
    const auto scaled = [share](std::uint64_t bytes) {
        return static_cast<std::uint64_t>(static_cast<double>(bytes) * share);
    };
    EgressRules result = rules;
    result.queue_bytes = std::max(scaled(rules.queue_bytes), kLeastQueuePackets * packet_bytes);
    result.ecn_min_bytes = scaled(rules.ecn_min_bytes);
    result.ecn_max_bytes = scaled(rules.ecn_max_bytes);
    return result;
}

std::vector<LinkChange> changes_in_order(const Fabric& fabric) {
    std::vector<LinkChange> changes;
    changes.reserve(fabric.degraded_spines + fabric.changes.size());
    for (std::uint32_t spine = 0; spine < fabric.degraded_spines; ++spine) {
        changes.push_back({.spine = spine, .gbps = fabric.link_gbps * kDegradedShare});
    }
    changes.insert(changes.end(), fabric.changes.begin(), fabric.changes.end());
    std::ranges::stable_sort(changes, {}, &LinkChange::at);
    return changes;
}

bool affects_host_link(const LinkChange& change, std::uint32_t host) {
    return change.host ? *change.host == host : !change.leaf && !change.spine;
}

bool affects_spine_link(const LinkChange& change, std::uint32_t leaf, std::uint32_t spine) {
    return !change.host && change.leaf.value_or(leaf) == leaf && change.spine.value_or(spine) == spine;
}

Picoseconds ideal_makespan(const Fabric& fabric, const Dimensions& dimensions, std::span<const Flow> flows) {
    const std::vector<LinkChange> changes = changes_in_order(fabric);
    std::vector<Resource> host_out(fabric.hosts);
    std::vector<Resource> leaf_out(fabric.leaves());
    for (std::uint32_t host = 0; host < fabric.hosts; ++host) {
        host_out[host].gbps = best_gbps(fabric, changes, [&](auto& c) { return affects_host_link(c, host); });
    }
    for (std::uint32_t leaf = 0; leaf < fabric.leaves(); ++leaf) {
        for (std::uint32_t spine = 0; spine < fabric.spines; ++spine) {
            leaf_out[leaf].gbps +=
                best_gbps(fabric, changes, [&](auto& c) { return affects_spine_link(c, leaf, spine); });
        }
    }
    std::vector<Resource> host_in = host_out;
    std::vector<Resource> leaf_in = leaf_out;

    // Going back in time, a resource holds the bytes that cannot cross it before the present flow's start.
    std::vector<Flow> latest_first{flows.begin(), flows.end()};
    std::ranges::stable_sort(latest_first, std::ranges::greater{}, &Flow::start);
    Picoseconds ideal{0};
    for (const Flow& flow : latest_first) {
        const std::uint32_t from = flow.verb == Verb::read ? flow.destination : flow.source;
        const std::uint32_t to = flow.verb == Verb::read ? flow.source : flow.destination;
        const bool between_leaves = fabric.leaf_of(from) != fabric.leaf_of(to);
        const std::uint64_t packets =
            std::max<std::uint64_t>(1, (flow.bytes + fabric.payload_mtu - 1) / fabric.payload_mtu);
        const std::uint64_t bytes = flow.bytes + packets * dimensions.header_bytes;
        const std::uint64_t largest = std::min<std::uint64_t>(bytes, dimensions.packet_bytes);
        const Picoseconds tail = round_trip(fabric, between_leaves, largest, dimensions.control_bytes) -
                                 time_to_send(largest, fabric.link_gbps);
        const auto cross = [&](Resource& resource) {
            if (resource.gbps == 0) return;
            resource.bytes += bytes;
            resource.tail = std::min(resource.tail, tail);
            ideal = std::max({ideal, flow.start + time_to_send(bytes, resource.gbps) + tail,
                              flow.start + time_to_send(resource.bytes, resource.gbps) + resource.tail});
        };
        cross(host_out[from]);
        cross(host_in[to]);
        if (between_leaves) {
            cross(leaf_out[fabric.leaf_of(from)]);
            cross(leaf_in[fabric.leaf_of(to)]);
        }
    }
    return ideal;
}

}  // namespace spindrift::fabric
