#include "fabric/topology.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace spindrift::fabric {

std::array<Tier, kTiers> tiers_of(const Fabric& fabric) {
    const auto tier = [&](std::uint32_t switches, std::uint32_t hosts, std::uint32_t joined, const UpperTier& own) {
        return Tier{switches,
                    hosts,
                    joined,
                    own.bundle,
                    own.gbps.value_or(fabric.link_gbps),
                    own.link_latency.value_or(fabric.link_latency),
                    own.switch_latency.value_or(fabric.switch_latency)};
    };
    const std::uint32_t places = fabric.leaves() * fabric.hosts_per_leaf;
    return {tier(fabric.leaves(), fabric.hosts_per_leaf, 1, {}),
            tier(fabric.all_spines(), places / fabric.pods, fabric.spines, fabric.spine_tier),
            tier(fabric.cores, places, fabric.cores / std::max(fabric.spines, 1U), fabric.core_tier)};
}

bool affects(const LinkChange& change, const Link& link) {
    const std::array ends{change.host, change.leaf, change.spine, change.core};
    for (std::uint32_t level = 0; level < ends.size(); ++level) {
        const bool is_an_end =
            (level == link.tier && ends[level] == link.lower) || (level == link.tier + 1 && ends[level] == link.upper);
        if (ends[level] && !is_an_end) return false;
    }
    return change.tier.value_or(change.leaf && !change.host ? 1 : link.tier) == link.tier &&
           change.plane.value_or(link.plane) == link.plane && change.member.value_or(link.member) == link.member;
}

std::string name_of(const LinkChange& change) {
    std::string name;
    for (const auto& [word, member] : kLinkWords) {
        if (change.*member) name += fmt::format("{}{}{}", name.empty() ? "" : "-", word, *(change.*member));
    }
    return name;
}

std::vector<LinkChange> changes_in_order(const Fabric& fabric) {
    constexpr double kDegradedShare = 0.25;
    const std::array tiers = tiers_of(fabric);
    std::vector<LinkChange> changes;
    for (std::uint32_t spine = 0; spine < fabric.degraded_spines; ++spine) {
        for (const std::uint32_t tier : {1, 2})
            changes.push_back({.spine = spine, .tier = tier, .gbps = tiers[tier].gbps * kDegradedShare});
    }
    changes.insert(changes.end(), fabric.changes.begin(), fabric.changes.end());
    std::ranges::stable_sort(changes, {}, &LinkChange::at);
    return changes;
}

Topology::Topology(const Fabric& fabric) : tiers_{tiers_of(fabric)} {
    routes_.resize(std::size_t{fabric.planes} * (tiers_[0].switches + tiers_[1].switches + tiers_[2].switches));
    for (std::uint32_t plane = 0; plane < fabric.planes; ++plane) {
        for (std::uint32_t tier = 0; tier < kTiers; ++tier)
            add_tier(plane, tier, tier == 0 ? fabric.hosts : tiers_[tier - 1].switches);
    }
    plane_links_ = static_cast<std::uint32_t>(links_.size() / fabric.planes);
}

// The links of one node below follow each other, so a switch finds a child's by a stride.
void Topology::add_tier(std::uint32_t plane, std::uint32_t index, std::uint32_t nodes_below) {
    const Tier& tier = tiers_[index];
    const std::uint32_t hosts_of_child = index == 0 ? 1 : tiers_[index - 1].hosts;
    const std::uint32_t twins = index == 2 ? tiers_[1].joined : 1;  // nodes below that have the same hosts
    for (std::uint32_t lower = 0; lower < nodes_below; ++lower) {
        const std::uint32_t group = lower / twins * hosts_of_child / tier.hosts;  // the leaf or pod that it is in
        for (std::uint32_t uplink = 0; uplink < tier.uplinks(); ++uplink) {
            const auto port = static_cast<std::uint32_t>(2 * links_.size());
            const std::uint32_t upper = (group * tier.joined + uplink / tier.bundle) * twins + lower % twins;
            links_.push_back({plane, index, lower, upper, uplink % tier.bundle});
            if (index > 0 && uplink == 0) {
                routes_[switch_of(port)].first_up = port;
                routes_[switch_of(port)].uplinks = tier.uplinks();
            }
            if (Routes& above = routes_[switch_of(port + 1)]; above.hosts == 0) {
                above = {.first_host = group * tier.hosts,
                         .hosts = tier.hosts,
                         .first_down = port + 1,
                         .bundle = tier.bundle,
                         .hosts_of_child = hosts_of_child,
                         .child_stride = 2 * twins * tier.uplinks()};
            }
        }
    }
}

std::uint32_t Topology::switch_of(std::uint32_t port) const {
    const Link& link = links_[link_of(port)];
    const std::uint32_t own_tier = leads_down(port) ? link.tier : link.tier - 1;
    std::uint32_t number = leads_down(port) ? link.upper : link.lower;
    for (std::uint32_t tier = 0; tier < kTiers; ++tier)
        number += (link.plane + (tier < own_tier ? 1 : 0)) * tiers_[tier].switches;
    return number;
}

}  // namespace spindrift::fabric
