#pragma once

#include "fabric/flows.hpp"
#include "fabric/ranks.hpp"

namespace spindrift::fabric {

// The model's engines with the applications on them, as the network sees them.
class Hosts {
public:
    Hosts(const Scenario& scenario, const Dimensions& dimensions);

    Engines& engines() { return engines_; }
    const Flows& flows() const { return flows_; }

    bool ready() const { return !ranks_ || ranks_->ready(); }
    void begin(Picoseconds time_zero);  // once they are ready
    bool done() const { return flows_.done() && (!ranks_ || ranks_->done()); }
    // An engine gives up on a silent peer by itself. This catches a peer that answers while nothing gets through.
    bool stalled(Picoseconds last_delivery, Picoseconds now) const {
        const bool under_way = flows_.running() > 0 || (ranks_ && !ranks_->done());
        return now - last_delivery > patience_ && now - flows_.last_start() > patience_ && under_way;
    }

    // Each takes the number of an engine.
    void wake(std::uint32_t engine, Picoseconds now);  // runs timers and starts what is due
    void deliver(std::uint32_t engine, Bytes frame, Picoseconds now);
    void reap(std::uint32_t engine, Picoseconds now);  // takes completions
    Picoseconds next_wake(std::uint32_t engine) const;

    void clear_counters() { cleared_ = counters(); }
    // What has not ended gets `reason` as its failure.
    void report(std::string_view reason, Result& result);

private:
    Counters counters() const;  // of all engines, from their start

    const std::uint32_t count_;
    const Picoseconds patience_;
    Engines engines_;
    Flows flows_;
    std::optional<Ranks> ranks_;
    Counters cleared_;
};

}  // namespace spindrift::fabric
