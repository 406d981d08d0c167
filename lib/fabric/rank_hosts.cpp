#include "fabric/rank_hosts.hpp"

#include <fmt/core.h>

#include "base/random.hpp"
#include "fabric/payloads.hpp"

namespace spindrift::fabric {
namespace {

constexpr int kSettlingRoundTrips = 4;  // for the last ACKs of the group's forming
constexpr std::uint64_t kPipesOfSlots = 3;

}  // namespace

RankHosts::RankHosts(const Scenario& scenario, const Dimensions& dimensions, const collective::Workload& workload)
    : Hosts{scenario, dimensions},
      trial_{workload, scenario.fabric.hosts, scenario.seed},
      settling_time_{kSettlingRoundTrips * dimensions.base_rtt} {
    const std::uint32_t ranks = scenario.fabric.hosts;
    require_memory(ranks * trial_.memory_bytes());
    memory_ = map_memory(ranks * trial_.memory_bytes() + 1);
    const bool reduces = scenario.fabric.leaves() == 1 &&
                         (workload.algorithm == SPINDRIFT_ANY_ALGORITHM || workload.algorithm == SPINDRIFT_IN_NETWORK);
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

void RankHosts::add_reducer(const Dimensions& dimensions) {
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

void RankHosts::open_group(std::uint32_t host) {
    engine::Engine& engine = engines_[host];
    collective::Membership members{.rank = host, .payload_mtu = scenario_.fabric.payload_mtu};
    for (std::uint32_t rank = 0; rank < scenario_.fabric.hosts; ++rank) {
        members.peers.push_back(rank == host ? 0 : granted(engine.add_peer({address_of(rank)})));
    }
    if (reducer_) members.reducer = granted(engine.add_peer({address_of(kReducer)}));
    Rank& rank = ranks_.emplace_back(verbs_[host], mix_bits(scenario_.seed) + host);
    rank.group = &rank.groups.open(std::move(members), now_);
}

void RankHosts::wake(std::uint32_t host, Picoseconds now) { engines_[host].expire(engine_time(now)); }

Picoseconds RankHosts::next_wake(std::uint32_t host) const {
    const Picoseconds timer = model_time(engines_[host].next_deadline());
    if (host >= ranks_.size()) return timer;
    const Rank& rank = ranks_[host];
    return std::min({timer, model_time(rank.groups.next_deadline()), rank.posted ? Picoseconds::max() : start_});
}

void RankHosts::reap(std::uint32_t host, Picoseconds now) {
    now_ = engine_time(now);
    if (host >= ranks_.size()) return reap_reducer(static_cast<std::uint32_t>(host - ranks_.size()));
    const bool was_quiet = !engines_[host].wants_transmit();
    reap_rank(host, now);
    if (was_quiet && engines_[host].wants_transmit()) stirred_.push_back(host);
}

void RankHosts::reap_rank(std::uint32_t host, Picoseconds now) {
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
        ++ended_;
    }
    if (rank.ready || !(rank.group->formed() || rank.group->failed())) return;
    rank.ready = true;
    if (++ready_ < ranks_.size()) return;
    start_ = now + settling_time_;
    for (std::uint32_t other = 0; other < ranks_.size(); ++other) stirred_.push_back(other);
}

void RankHosts::reap_reducer(std::uint32_t port) {
    const auto first = static_cast<std::uint32_t>(ranks_.size());
    spindrift_completion completion;
    while (engines_[first + port].poll({&completion, 1}) == 1) reducer_->take(port, completion);
    for (const std::uint32_t posted : reducer_->flush()) stirred_.push_back(first + posted);
}

CollectiveResult RankHosts::report(std::string_view reason) const {
    CollectiveResult result;
    for (std::uint32_t host = 0; host < ranks_.size(); ++host) {
        const Rank& rank = ranks_[host];
        if (!rank.completion || rank.completion->status != SPINDRIFT_OK) {
            if (result.failed_ranks++ != 0) continue;
            result.failure =
                rank.group->failed() ? fmt::format("rank {} {}", host, rank.group->describe()) : std::string{reason};
            continue;
        }
        result.algorithm = static_cast<spindrift_algorithm>(rank.completion->value);
        result.time = last_end_ - start_;
        result.mismatches += trial_.wrong_elements(host, rank.collective);
        result.bytes_sent_per_rank =
            std::max(result.bytes_sent_per_rank, engines_[host].counters().tx_bytes - rank.bytes_before);
    }
    report_engines(result.network);
    return result;
}

}  // namespace spindrift::fabric
