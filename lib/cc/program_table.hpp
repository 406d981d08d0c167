#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "base/address.hpp"
#include "cc/program.hpp"

namespace spindrift::cc {

// Which program serves which peers, by longest prefix.
class ProgramTable {
public:
    explicit ProgramTable(ProgramPtr configured) : configured_{std::move(configured)} {}

    const ProgramPtr& find(const IpAddress& peer) const {
        const auto rule = std::ranges::find_if(rules_, [&](const Rule& each) { return each.peers.contains(peer); });
        return rule != rules_.end() ? rule->program : configured_;
    }

    const ProgramPtr& for_all() const {
        return !rules_.empty() && rules_.back().peers.length == 0 ? rules_.back().program : configured_;
    }

    // Gives what the prefix had. Null removes it.
    ProgramPtr set(const IpPrefix& peers, ProgramPtr program) {
        ProgramPtr old;
        const auto same = std::ranges::find_if(rules_, [&](const Rule& each) {
            return each.peers.length == peers.length && each.peers.contains(peers.address);
        });
        if (same != rules_.end()) {
            old = std::move(same->program);
            rules_.erase(same);
        }
        if (program != nullptr) {
            const auto shorter =
                std::ranges::find_if(rules_, [&](const Rule& each) { return each.peers.length < peers.length; });
            rules_.insert(shorter, {peers, std::move(program)});
        }
        return old;
    }

private:
    struct Rule {
        IpPrefix peers;
        ProgramPtr program;
    };

    ProgramPtr configured_;
    std::vector<Rule> rules_;  // longest first
};

}  // namespace spindrift::cc
