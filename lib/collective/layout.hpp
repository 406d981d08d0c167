#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

namespace spindrift::collective {

// Which ranks of a group share a host.
struct Layout {
    Layout() = default;
    // Ranks with equal names share one.
    explicit Layout(std::span<const std::uint64_t> names) {
        for (std::uint32_t rank = 0; rank < names.size(); ++rank) {
            const auto first = static_cast<std::size_t>(std::ranges::find(names, names[rank]) - names.begin());
            if (first == rank) hosts.emplace_back();
            host_of.push_back(first == rank ? static_cast<std::uint32_t>(hosts.size() - 1) : host_of[first]);
            hosts[host_of.back()].push_back(rank);
            most_on_a_host = std::max(most_on_a_host, hosts[host_of.back()].size());
        }
        is_in_order = std::ranges::is_sorted(host_of);
    }

    std::vector<std::vector<std::uint32_t>> hosts;  // the ranks of each, in the order of their lowest
    std::vector<std::uint32_t> host_of;             // by rank
    std::size_t most_on_a_host = 1;
    bool is_in_order = true;  // each host's ranks are consecutive
};

}  // namespace spindrift::collective
