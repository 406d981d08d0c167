#pragma once

#include <array>
#include <span>
#include <string>
#include <utility>

#include "base/random.hpp"
#include "fabric/scenario.hpp"

namespace spindrift::fabric {

// Tier 0 is the leaves and the links below them, 1 the spines and 2 the cores.
inline constexpr std::uint32_t kTiers = 3;

struct Tier {
    std::uint32_t switches;  // in one plane
    std::uint32_t hosts;     // below each of them, or fewer below the last
    std::uint32_t joined;    // how many of them each node below joins
    std::uint32_t bundle;
    double gbps;
    Picoseconds link_latency, switch_latency;

    std::uint32_t uplinks() const { return joined * bundle; }  // of each node below
};

std::array<Tier, kTiers> tiers_of(const Fabric& fabric);

// The highest tier on the way between two hosts.
inline std::uint32_t top_tier(const std::array<Tier, kTiers>& tiers, std::uint32_t one, std::uint32_t other) {
    std::uint32_t tier = 0;
    while (one / tiers[tier].hosts != other / tiers[tier].hosts) ++tier;
    return tier;
}

// Hosts and switches are numbered within their plane and tier.
struct Link {
    std::uint32_t plane, tier, lower, upper, member;
};

inline constexpr auto kLinkWords =
    std::to_array<std::pair<std::string_view, std::optional<std::uint32_t> LinkChange::*>>({
        {"plane", &LinkChange::plane},
        {"host", &LinkChange::host},
        {"leaf", &LinkChange::leaf},
        {"spine", &LinkChange::spine},
        {"core", &LinkChange::core},
        {"link", &LinkChange::member},
    });

bool affects(const LinkChange& change, const Link& link);
std::string name_of(const LinkChange& change);  // as in leaf0-spine3
// The fabric's link changes, with its degraded spines, in order of time.
std::vector<LinkChange> changes_in_order(const Fabric& fabric);

// The links of a valid fabric, and the routes over them. Link n has the port 2n at its lower end, and 2n + 1 above.
class Topology {
public:
    explicit Topology(const Fabric& fabric);

    static std::uint32_t link_of(std::uint32_t port) { return port / 2; }
    static std::uint32_t opposite(std::uint32_t port) { return port ^ 1; }
    static bool leads_down(std::uint32_t port) { return port % 2 != 0; }

    std::span<const Link> links() const { return links_; }
    const Tier& tier(std::uint32_t index) const { return tiers_[index]; }
    std::uint32_t host_port(std::uint32_t host, std::uint32_t plane) const { return 2 * (plane * plane_links_ + host); }
    // The switch that has this port, counted through all tiers and planes with the leaves first. Not for a host's.
    std::uint32_t switch_of(std::uint32_t port) const;

    // The port by which a switch sends a packet on.
    std::uint32_t route(std::uint32_t at_switch, std::uint32_t destination, std::uint32_t hash) const {
        const Routes& routes = routes_[at_switch];
        const auto one_of = [spread = mix_bits(std::uint64_t{at_switch} << 32 | hash) >> 32](std::uint32_t ports) {
            return 2 * static_cast<std::uint32_t>(spread * ports >> 32);
        };
        const std::uint32_t place = destination - routes.first_host;
        if (place >= routes.hosts) return routes.first_up + one_of(routes.uplinks);
        return routes.first_down + place / routes.hosts_of_child * routes.child_stride + one_of(routes.bundle);
    }

private:
    struct Routes {
        std::uint32_t first_host, hosts;  // below it
        std::uint32_t first_up, uplinks;
        std::uint32_t first_down, bundle, hosts_of_child, child_stride;
    };

    void add_tier(std::uint32_t plane, std::uint32_t index, std::uint32_t nodes_below);

    std::array<Tier, kTiers> tiers_;
    std::uint32_t plane_links_ = 0;
    std::vector<Link> links_;
    std::vector<Routes> routes_;
};

}  // namespace spindrift::fabric
