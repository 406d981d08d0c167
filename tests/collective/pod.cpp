#include "tests/collective/pod.hpp"

#include <stdexcept>

namespace spindrift::test {

engine::Config Pod::usual_config() {
    engine::Config config = Network::small_config();
    config.payload_mtu = 1024;
    config.peer_timeout = 200ms;
    config.limits.operations = 4096;
    config.limits.regions = 64;
    config.limits.connections = 256;
    return config;
}

Pod::Pod(std::uint32_t ranks, const engine::Config& config)
    : network{config, ranks + 1}, reducer_verbs_{network[ranks].engine, now_} {
    for (std::uint32_t rank = 0; rank < ranks; ++rank)
        ranks_.emplace_back(network[rank].engine, now_, config.seed + rank);
}

void Pod::start_reducer(const collective::Reducer::Options& options) {
    reducer_.emplace(std::array<collective::Verbs*, 1>{&reducer_verbs_}, options);
}

collective::Membership Pod::membership(std::uint32_t rank, std::uint32_t id, bool names_reducer) {
    collective::Membership members{.rank = rank, .id = id, .payload_mtu = network[rank].engine.config().payload_mtu};
    for (std::uint32_t other = 0; other < size(); ++other) members.peers.push_back(network.peer(rank, other));
    if (names_reducer) members.reducer = network.peer(rank, size());
    members.reducer_timeout = 50ms;
    members.layout = collective::Layout{hosts};
    return members;
}

void Pod::open(std::uint32_t id, bool names_reducer) {
    for (std::uint32_t rank = 0; rank < size(); ++rank) {
        ranks_[rank].group = &ranks_[rank].groups.open(membership(rank, id, names_reducer), network.now());
    }
}

Pod::Job& Pod::prepare(const collective::Workload& workload) {
    jobs_.push_back({{workload, size(), jobs_.size()}});
    Job& job = jobs_.back();
    for (std::uint32_t rank = 0; rank < size(); ++rank) {
        // One byte in, so that no element is aligned.
        Buffer& memory = job.memory.emplace_back(job.trial.memory_bytes() + 1);
        job.collectives.push_back(job.trial.prepare(rank, MutableBytes{memory}.subspan(1)));
        job.collectives.back().context = jobs_.size();
    }
    return job;
}

void Pod::post(std::uint32_t rank, const spindrift_collective& collective) {
    if (!ranks_[rank].group->post(collective, network.now())) throw std::runtime_error{"the group is full"};
}

Pod::Job& Pod::post(const collective::Workload& workload, Duration timeout) {
    Job& job = prepare(workload);
    for (std::uint32_t rank = 0; rank < size(); ++rank) {
        job.collectives[rank].timeout_ns = timeout.count();
        if (!network[rank].dead) post(rank, job.collectives[rank]);
    }
    return job;
}

std::uint64_t Pod::Job::wrong_elements() const {
    std::uint64_t wrong = 0;
    for (std::uint32_t rank = 0; rank < collectives.size(); ++rank)
        wrong += trial.wrong_elements(rank, collectives[rank]);
    return wrong;
}

void Pod::turn() {
    now_ = network.now();
    for (std::uint32_t index = 0; index < size(); ++index) {
        if (network[index].dead || !ranks_[index].polls) continue;
        Rank& rank = ranks_[index];
        std::vector<spindrift_completion>& arrived = network[index].completions;
        spindrift_completion completion;
        do {
            for (const spindrift_completion& each : arrived) {
                if (!rank.groups.take(each)) rank.completions.push_back(each);
            }
            arrived.clear();
            rank.groups.advance(now_);
            while (network[index].engine.poll({&completion, 1}) == 1) arrived.push_back(completion);
        } while (!arrived.empty());
        while (rank.groups.poll({&completion, 1}) == 1) rank.completions.push_back(completion);
    }
    if (!reducer_) return;
    std::vector<spindrift_completion>& arrived = network[size()].completions;
    do {
        for (const spindrift_completion& each : arrived) reducer_->take(0, each);
        arrived.clear();
        reducer_->flush();
        for (spindrift_completion each; network[size()].engine.poll({&each, 1}) == 1;) arrived.push_back(each);
    } while (!arrived.empty());
}

// The network knows only its engines' timers, so it is stopped at each of the groups'.
bool Pod::run_until(const std::function<bool()>& done, Duration limit) {
    const Time end = network.now() + limit;
    const auto next_stop = [&] {
        Time stop = end;
        for (std::uint32_t rank = 0; rank < size(); ++rank) {
            if (!network[rank].dead) stop = std::min(stop, ranks_[rank].groups.next_deadline());
        }
        return stop;
    };
    for (turn(); !done(); turn()) {
        if (network.now() >= end) return false;
        const Time stop = next_stop();
        const auto changed = [&] {
            turn();
            return done() || next_stop() != stop;
        };
        if (!network.run_until(changed, stop - network.now())) network.run_for(stop - network.now());
    }
    return true;
}

void Pod::run_for(Duration time) {
    run_until([] { return false; }, time);
}

bool Pod::await(std::size_t completions) {
    return run_until([&] {
        for (std::uint32_t rank = 0; rank < size(); ++rank) {
            if (!network[rank].dead && ranks_[rank].completions.size() < completions) return false;
        }
        return true;
    });
}

std::vector<std::uint16_t> Pod::take_statuses() {
    std::vector<std::uint16_t> statuses;
    for (Rank& rank : ranks_) {
        for (const spindrift_completion& completion : std::exchange(rank.completions, {}))
            statuses.push_back(completion.status);
    }
    return statuses;
}

}  // namespace spindrift::test
