#pragma once

#include <deque>

#include "collective/groups.hpp"
#include "collective/reducer.hpp"
#include "fabric/engine_verbs.hpp"
#include "fabric/engines.hpp"
#include "fabric/simulate.hpp"

namespace spindrift::fabric {

// The hosts that form a group, run the scenario's collective together and check its result.
// The switch reduces if all of them are on it and the workload may use that.
class Ranks {
public:
    static void add_needs(const Scenario& scenario, std::span<Engines::Needs> by_host);
    Ranks(const Scenario& scenario, const Dimensions& dimensions, Engines& engines);

    bool ready() const { return ready_ == ranks_.size(); }  // each has its group, or has failed
    void begin(Picoseconds time_zero) { start_ = time_zero; }
    bool done() const { return ended_ == ranks_.size(); }

    // Each takes the number of any engine.
    void take(std::uint32_t engine, const spindrift_completion& completion, Picoseconds now);
    void advance(std::uint32_t engine, Picoseconds now);
    Picoseconds next_wake(std::uint32_t engine) const;

    // Ranks that have not ended get `reason` as their failure.
    CollectiveResult result(std::string_view reason) const;

private:
    struct Rank {
        collective::Groups groups;
        collective::Group* group = nullptr;
        spindrift_collective collective{};
        bool ready = false;
        bool posted = false;
        std::uint64_t bytes_before = 0;
        std::optional<spindrift_completion> completion;
    };

    bool is_rank(std::uint32_t engine) const { return engine % stride_ == 0 && engine / stride_ < ranks_.size(); }
    void add_reducer(const Dimensions& dimensions);
    void open_group(std::uint32_t rank);

    const Scenario& scenario_;
    Engines& engines_;
    const std::uint32_t count_ = scenario_.collective.value().ranks;
    const std::uint32_t stride_ = scenario_.fabric.hosts / count_;
    const collective::Trial trial_{scenario_.collective->workload, count_, scenario_.seed};
    std::shared_ptr<std::byte> memory_;
    Time now_ = engine_time({});
    std::deque<collective::EngineVerbs> verbs_;
    std::deque<Rank> ranks_;
    std::optional<collective::Reducer> reducer_;
    std::size_t ready_ = 0, ended_ = 0;
    std::uint64_t most_bytes_sent_ = 0;
    Picoseconds start_ = Picoseconds::max();
    Picoseconds last_end_{0};
};

}  // namespace spindrift::fabric
