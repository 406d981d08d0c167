#include "fabric/ranks.hpp"

#include <fmt/core.h>

#include "fabric/memory.hpp"

namespace spindrift::fabric {

void Ranks::add_needs(const Scenario& scenario, std::span<Engines::Needs> by_host) {
    const std::size_t ranks = scenario.collective.value().ranks;
    for (std::size_t rank = 0; rank < ranks; ++rank) {
        Engines::Needs& needs = by_host[by_host.size() / ranks * rank];
        needs.contexts += static_cast<std::uint32_t>(ranks);
        needs.has_group = true;
    }
}

Ranks::Ranks(const Scenario& scenario, const Dimensions& dimensions, Engines& engines)
    : scenario_{scenario}, engines_{engines}, memory_{map_memory(count_ * trial_.memory_bytes() + 1)} {
    const spindrift_algorithm algorithm = scenario.collective->workload.algorithm;
    if (scenario.fabric.leaves() == 1 && scenario.fabric.planes == 1 &&
        (algorithm == SPINDRIFT_ANY_ALGORITHM || algorithm == SPINDRIFT_IN_NETWORK)) {
        add_reducer(dimensions);
    }
    for (std::uint32_t rank = 0; rank < count_; ++rank) {
        open_group(rank);
        ranks_[rank].collective =
            trial_.prepare(rank, {memory_.get() + rank * trial_.memory_bytes(), trial_.memory_bytes()});
    }
}

void Ranks::add_reducer(const Dimensions& dimensions) {
    constexpr std::uint64_t kPipesOfSlots = 3;
    const Fabric& fabric = scenario_.fabric;
    for (std::uint32_t rank = 0; rank < count_; ++rank)
        engines_.add(rank * stride_, {.contexts = 1, .has_group = true});
    std::vector<collective::Verbs*> ports(count_);
    for (std::uint32_t rank = 0; rank < count_; ++rank)
        ports[rank] = &verbs_.emplace_back(engines_[fabric.hosts + rank], now_);
    collective::Reducer::Options options{.chunk_bytes = fabric.payload_mtu, .seed = scenario_.seed};
    options.slots = static_cast<std::uint32_t>(
        std::clamp<std::uint64_t>(kPipesOfSlots * dimensions.pipe_packets, options.slots, collective::kMaxSlots));
    options.memory_bytes = collective::Reducer::memory_for(count_, options);
    reducer_.emplace(ports, options);
}

void Ranks::open_group(std::uint32_t rank) {
    engine::Engine& engine = engines_[rank * stride_];
    collective::Membership members{.rank = rank, .payload_mtu = scenario_.fabric.payload_mtu};
    for (std::uint32_t other = 0; other < count_; ++other)
        members.peers.push_back(other == rank ? 0 : granted(engine.add_peer({address_of(other * stride_)})));
    if (reducer_) members.reducer = granted(engine.add_peer({address_of(kReducer)}));
    Rank& added = ranks_.emplace_back(Rank{{verbs_.emplace_back(engine, now_), mix_bits(scenario_.seed) + rank}});
    added.group = &added.groups.open(std::move(members), now_);
}

void Ranks::take(std::uint32_t engine, const spindrift_completion& completion, Picoseconds now) {
    now_ = engine_time(now);
    if (engine >= scenario_.fabric.hosts) return reducer_->take(engine - scenario_.fabric.hosts, completion);
    if (!is_rank(engine)) return;
    collective::Groups& groups = ranks_[engine / stride_].groups;
    groups.take(completion);
    groups.advance(now_);
}

void Ranks::advance(std::uint32_t engine, Picoseconds now) {
    now_ = engine_time(now);
    if (engine >= scenario_.fabric.hosts) {
        for (const std::uint32_t port : reducer_->flush()) engines_.stir(scenario_.fabric.hosts + port);
    }
    if (!is_rank(engine)) return;
    Rank& rank = ranks_[engine / stride_];
    const std::uint64_t bytes_sent = engines_[engine].counters().tx_bytes;
    if (!rank.posted && now >= start_) {
        rank.bytes_before = bytes_sent;
        rank.posted = rank.group->post(rank.collective, now_);
    }
    if (rank.posted && !done()) most_bytes_sent_ = std::max(most_bytes_sent_, bytes_sent - rank.bytes_before);
    rank.groups.advance(now_);
    if (spindrift_completion completion; rank.groups.poll({&completion, 1}) == 1) {
        rank.completion = completion;
        last_end_ = now;
        ++ended_;
    }
    if ((rank.group->formed() || rank.group->failed()) && !std::exchange(rank.ready, true)) ++ready_;
}

Picoseconds Ranks::next_wake(std::uint32_t engine) const {
    if (!is_rank(engine)) return Picoseconds::max();
    const Rank& rank = ranks_[engine / stride_];
    return std::min(model_time(rank.groups.next_deadline()), rank.posted ? Picoseconds::max() : start_);
}

CollectiveResult Ranks::result(std::string_view reason) const {
    CollectiveResult result;
    for (std::uint32_t index = 0; index < count_; ++index) {
        const Rank& rank = ranks_[index];
        if (!rank.completion || rank.completion->status != SPINDRIFT_OK) {
            if (result.failed_ranks++ != 0) continue;
            result.failure =
                rank.group->failed() ? fmt::format("rank {} {}", index, rank.group->describe()) : std::string{reason};
            continue;
        }
        result.algorithm = static_cast<spindrift_algorithm>(rank.completion->value);
        result.time = last_end_ - start_;
        result.mismatches += trial_.wrong_elements(index, rank.collective);
        result.bytes_sent_per_rank = most_bytes_sent_;
    }
    return result;
}

}  // namespace spindrift::fabric
