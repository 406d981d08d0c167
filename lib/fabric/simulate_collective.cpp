#include "fabric/simulate_collective.hpp"

#include <fmt/core.h>

#include <deque>

#include "collective/groups.hpp"
#include "collective/reducer.hpp"
#include "fabric/engine_verbs.hpp"
#include "fabric/hosts.hpp"
#include "fabric/payloads.hpp"

namespace spindrift::fabric {
namespace {

constexpr int kSettlingRoundTrips = 4;  // for the last ACKs of the group's forming
constexpr std::uint64_t kPipesOfSlots = 3;

// The ranks themselves find a dead one within two timeouts.
Tally tally_of(const Scenario& scenario) {
    const Picoseconds patience = 4 * std::clamp<Duration>(scenario.peer_timeout, std::chrono::seconds{1}, kLatestTime);
    return {scenario.fabric.hosts, patience, "no data arrived anywhere any more", scenario.fabric.hosts};
}

// Hosts that form a group, run one collective together and check its result.
// The switch reduces if all of them are on it and the workload may use that.
class RankHosts final : public Hosts {
public:
    RankHosts(const Scenario& scenario, const Dimensions& dimensions, const collective::Workload& workload)
        : Hosts{scenario, dimensions, tally_of(scenario)},
          trial_{workload, scenario.fabric.hosts, scenario.seed},
          settling_time_{kSettlingRoundTrips * dimensions.base_rtt} {
        const std::uint32_t ranks = scenario.fabric.hosts;
        require_memory(ranks * trial_.memory_bytes());
        memory_ = map_memory(ranks * trial_.memory_bytes() + 1);
        const bool reduces = scenario.fabric.leaves() == 1 && (workload.algorithm == SPINDRIFT_ANY_ALGORITHM ||
                                                               workload.algorithm == SPINDRIFT_IN_NETWORK);
        const std::uint32_t operations = engine::Limits{}.operations;
        for (std::uint32_t host = 0; host < ranks; ++host) add_engine(operations, ranks);
        for (std::uint32_t port = 0; reduces && port < ranks; ++port) add_engine(operations, 1);
        for (engine::Engine& engine : engines_) verbs_.emplace_back(engine, now_);
        if (reduces) add_reducer(dimensions);
        for (std::uint32_t host = 0; host < ranks; ++host) {
            open_group(host);
            ranks_[host].collective =
                trial_.prepare(host, {memory_.get() + host * trial_.memory_bytes(), trial_.memory_bytes()});
        }
    }

    void reap(std::uint32_t host, Picoseconds now) override {
        now_ = engine_time(now);
        if (host >= ranks_.size()) return reap_reducer(static_cast<std::uint32_t>(host - ranks_.size()));
        const bool was_quiet = !engines_[host].wants_transmit();
        reap_rank(host, now);
        if (was_quiet && engines_[host].wants_transmit()) stirred_.push_back(host);
    }

    Picoseconds next_wake(std::uint32_t host) const override {
        const Picoseconds timer = model_time(engines_[host].next_deadline());
        if (host >= ranks_.size()) return timer;
        const Rank& rank = ranks_[host];
        return std::min({timer, model_time(rank.groups.next_deadline()), rank.posted ? Picoseconds::max() : start_});
    }

    // Ranks that have not ended get `reason` as their failure.
    void report(std::string_view reason, CollectiveResult& result) const {
        for (std::uint32_t host = 0; host < ranks_.size(); ++host) {
            const Rank& rank = ranks_[host];
            if (!rank.completion || rank.completion->status != SPINDRIFT_OK) {
                if (result.failed_ranks++ != 0) continue;
                result.failure = rank.group->failed() ? fmt::format("rank {} {}", host, rank.group->describe())
                                                      : std::string{reason};
                continue;
            }
            result.algorithm = static_cast<spindrift_algorithm>(rank.completion->value);
            result.time = last_end_ - start_;
            result.mismatches += trial_.wrong_elements(host, rank.collective);
            result.bytes_sent_per_rank =
                std::max(result.bytes_sent_per_rank, engines_[host].counters().tx_bytes - rank.bytes_before);
        }
    }

private:
    struct Rank {
        collective::Groups groups;
        collective::Group* group = nullptr;
        spindrift_collective collective{};
        bool ready = false;  // its group has formed, or has failed
        bool posted = false;
        std::uint64_t bytes_before = 0;
        std::optional<spindrift_completion> completion;
    };

    void add_reducer(const Dimensions& dimensions) {
        const Fabric& fabric = scenario_.fabric;
        std::vector<collective::Verbs*> ports;
        for (std::uint32_t port = 0; port < fabric.hosts; ++port) ports.push_back(&verbs_[fabric.hosts + port]);
        collective::Reducer::Options options{.chunk_bytes = fabric.payload_mtu, .seed = scenario_.seed};
        const std::uint64_t pipe = dimensions.base_rtt / time_to_send(dimensions.packet_bytes, fabric.link_gbps);
        options.slots = static_cast<std::uint32_t>(
            std::clamp<std::uint64_t>(kPipesOfSlots * pipe, options.slots, collective::kMaxSlots));
        options.memory_bytes = collective::Reducer::memory_for(fabric.hosts, options);
        reducer_.emplace(ports, options);
    }

    void open_group(std::uint32_t host) {
        engine::Engine& engine = engines_[host];
        collective::Membership members{.rank = host, .payload_mtu = scenario_.fabric.payload_mtu};
        for (std::uint32_t rank = 0; rank < scenario_.fabric.hosts; ++rank) {
            members.peers.push_back(rank == host ? 0 : granted(engine.add_peer({address_of(rank)})));
        }
        if (reducer_) members.reducer = granted(engine.add_peer({address_of(kReducer)}));
        Rank& rank = ranks_.emplace_back(Rank{{verbs_[host], mix_bits(scenario_.seed) + host}});
        rank.group = &rank.groups.open(std::move(members), now_);
    }

    void reap_rank(std::uint32_t host, Picoseconds now) {
        Rank& rank = ranks_[host];
        engine::Engine& engine = engines_[host];
        if (!rank.posted && now >= start_) {
            rank.bytes_before = engine.counters().tx_bytes;
            rank.posted = rank.group->post(rank.collective, now_);
        }
        spindrift_completion completion;
        rank.groups.advance(now_);
        while (engine.poll({&completion, 1}) == 1) {
            rank.groups.take(completion);
            rank.groups.advance(now_);
        }
        if (rank.groups.poll({&completion, 1}) == 1) {
            rank.completion = completion;
            last_end_ = now;
            ++tally_.ended;
        }
        if (rank.ready || !(rank.group->formed() || rank.group->failed())) return;
        rank.ready = true;
        if (++ready_ < ranks_.size()) return;
        start_ = now + settling_time_;
        for (std::uint32_t other = 0; other < ranks_.size(); ++other) stirred_.push_back(other);
    }

    void reap_reducer(std::uint32_t port) {
        const auto first = static_cast<std::uint32_t>(ranks_.size());
        spindrift_completion completion;
        while (engines_[first + port].poll({&completion, 1}) == 1) reducer_->take(port, completion);
        for (const std::uint32_t posted : reducer_->flush()) stirred_.push_back(first + posted);
    }

    const collective::Trial trial_;
    const Picoseconds settling_time_;
    std::shared_ptr<std::byte> memory_;
    Time now_ = engine_time({});
    std::deque<collective::EngineVerbs> verbs_;
    std::deque<Rank> ranks_;
    std::optional<collective::Reducer> reducer_;
    std::size_t ready_ = 0;
    Picoseconds start_ = Picoseconds::max();
    Picoseconds last_end_{0};
};

}  // namespace

CollectiveResult simulate_collective(const Scenario& scenario, const collective::Workload& workload,
                                     const std::function<bool()>& go_on) {
    validate(scenario.fabric);
    if (scenario.fabric.hosts > kMaxRanks) {
        throw InputError{"the model takes up to {} ranks, not {}", kMaxRanks, scenario.fabric.hosts};
    }
    const Dimensions dimensions = measure(scenario.fabric);
    RankHosts hosts{scenario, dimensions, workload};
    CollectiveResult result;
    const auto report = [&](const Progress&) { return !go_on || go_on(); };
    hosts.report(run_network(scenario, dimensions, hosts, false, report, result.network), result);
    return result;
}

}  // namespace spindrift::fabric
