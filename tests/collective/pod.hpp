#pragma once

#include "collective/groups.hpp"
#include "collective/reducer.hpp"
#include "collective/trial.hpp"
#include "fabric/engine_verbs.hpp"
#include "tests/engine/network.hpp"

namespace spindrift::test {

// Ranks on the virtual network, and after them a host that may reduce.
class Pod {
public:
    struct Rank {
        Rank(engine::Engine& engine, const Time& now, std::uint64_t life) : verbs{engine, now}, groups{verbs, life} {}

        collective::EngineVerbs verbs;
        collective::Groups groups;
        bool polls = true;
        collective::Group* group = nullptr;             // the latest
        std::vector<spindrift_completion> completions;  // of collectives, and the application's own
    };
    // One workload's buffers on every rank.
    struct Job {
        collective::Trial trial;
        std::vector<Buffer> memory;
        std::vector<spindrift_collective> collectives;

        std::uint64_t wrong_elements() const;
    };

    explicit Pod(std::uint32_t ranks, const engine::Config& config = usual_config());
    static engine::Config usual_config();

    void start_reducer(const collective::Reducer::Options& options = {.slots = 8, .chunk_bytes = 1024});
    collective::Membership membership(std::uint32_t rank, std::uint32_t id, bool names_reducer);
    void open(std::uint32_t id = 0, bool names_reducer = false);

    Job& prepare(const collective::Workload& workload);
    void post(std::uint32_t rank, const spindrift_collective& collective);
    Job& post(const collective::Workload& workload, Duration timeout = {});  // on every rank that lives

    bool run_until(const std::function<bool()>& done, Duration limit = 60s);
    void run_for(Duration time);
    bool await(std::size_t completions);         // that many on every rank that lives
    std::vector<std::uint16_t> take_statuses();  // of all those ranks, which forget their completions

    Rank& operator[](std::uint32_t rank) { return ranks_.at(rank); }
    std::uint32_t size() const { return static_cast<std::uint32_t>(ranks_.size()); }
    collective::Reducer& reducer() { return *reducer_; }

    Network network;
    std::vector<std::uint64_t> hosts;  // by rank, for the groups that open next; empty for a host each

private:
    void turn();

    std::deque<Job> jobs_;
    Time now_ = network.now();
    std::deque<Rank> ranks_;
    collective::EngineVerbs reducer_verbs_;
    std::optional<collective::Reducer> reducer_;
};

}  // namespace spindrift::test
