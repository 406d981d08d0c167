#pragma once

#include <map>
#include <span>

#include "fabric/scenario.hpp"

namespace spindrift::fabric {

// Counts the causes of a scenario's triggers as they come.
class Triggers {
public:
    Triggers(std::span<const Trigger> triggers, std::size_t flows)
        : triggers_{triggers}, tallies_(triggers.size()), waits_(flows) {
        for (std::uint32_t index = 0; index < triggers.size(); ++index) {
            for (const Trigger::Cause& cause : triggers[index].causes) by_cause_.emplace(key_of(cause), index);
            for (const Trigger::Waiter& waiter : triggers[index].waiters) waits_[waiter.flow] = true;
        }
    }

    bool waits(std::uint32_t flow) const { return waits_[flow]; }

    // Calls `release` with each flow that may now start. A cause counts only once.
    template <typename Release>
    void fire(Trigger::Cause cause, Release release) {
        while (const auto entry = by_cause_.extract(key_of(cause))) {
            const std::vector<Trigger::Waiter>& waiters = triggers_[entry.mapped()].waiters;
            Tally& tally = tallies_[entry.mapped()];
            for (++tally.causes; tally.released < waiters.size() && waiters[tally.released].count <= tally.causes;) {
                const std::uint32_t flow = waiters[tally.released++].flow;
                waits_[flow] = false;
                release(flow);
            }
        }
    }

private:
    struct Tally {
        std::uint32_t causes = 0, released = 0;
    };

    static std::uint32_t key_of(Trigger::Cause cause) { return 2 * cause.flow + (cause.on_arrival ? 1 : 0); }

    std::span<const Trigger> triggers_;
    std::multimap<std::uint32_t, std::uint32_t> by_cause_;
    std::vector<Tally> tallies_;
    std::vector<bool> waits_;
};

// A flow that waits for itself, through any number of others. Each trigger must have the causes that it counts.
std::optional<std::uint32_t> flow_in_cycle(std::span<const Trigger> triggers, std::size_t flows);

}  // namespace spindrift::fabric
