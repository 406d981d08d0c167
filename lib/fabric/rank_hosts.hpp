#pragma once

#include <deque>

#include "collective/groups.hpp"
#include "collective/reducer.hpp"
#include "fabric/engine_verbs.hpp"
#include "fabric/hosts.hpp"
#include "fabric/simulate_collective.hpp"

namespace spindrift::fabric {

// Hosts that form a group, run one collective together and check its result.
// The switch reduces if all of them are on it and the workload may use that.
class RankHosts final : public Hosts {
public:
    RankHosts(const Scenario& scenario, const Dimensions& dimensions, const collective::Workload& workload);

    void wake(std::uint32_t host, Picoseconds now) override;
    void reap(std::uint32_t host, Picoseconds now) override;
    Picoseconds next_wake(std::uint32_t host) const override;

    bool ended() const { return ended_ == ranks_.size(); }
    // Ranks that have not ended get `reason` as their failure.
    CollectiveResult report(std::string_view reason) const;

private:
    struct Rank {
        Rank(collective::Verbs& verbs, std::uint64_t life) : groups{verbs, life} {}

        collective::Groups groups;
        collective::Group* group = nullptr;
        spindrift_collective collective{};
        bool ready = false;  // its group has formed, or has failed
        bool posted = false;
        std::uint64_t bytes_before = 0;
        std::optional<spindrift_completion> completion;
    };

    void add_reducer(const Dimensions& dimensions);
    void open_group(std::uint32_t host);
    void reap_rank(std::uint32_t host, Picoseconds now);
    void reap_reducer(std::uint32_t port);

    const collective::Trial trial_;
    const Picoseconds settling_time_;
    std::shared_ptr<std::byte> memory_;
    Time now_ = engine_time({});
    std::deque<collective::EngineVerbs> verbs_;
    std::deque<Rank> ranks_;
    std::optional<collective::Reducer> reducer_;
    std::size_t ready_ = 0;
    std::size_t ended_ = 0;
    Picoseconds start_ = Picoseconds::max();
    Picoseconds last_end_{0};
};

}  // namespace spindrift::fabric
