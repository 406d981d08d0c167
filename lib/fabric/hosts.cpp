#include "fabric/hosts.hpp"

namespace spindrift::fabric {
namespace {

Picoseconds patience_of(const Scenario& scenario) {
    // The ranks themselves find a dead one within two timeouts.
    if (scenario.collective)
        return 4 * std::clamp<Duration>(scenario.peer_timeout, std::chrono::seconds{1}, kLatestTime);
    return 2 * std::min<Duration>(scenario.peer_timeout, kLatestTime);
}

}  // namespace

Hosts::Hosts(const Scenario& scenario, const Dimensions& dimensions)
    : count_{scenario.fabric.hosts},
      patience_{patience_of(scenario)},
      engines_{scenario, dimensions},
      flows_{scenario, engines_} {
    std::vector<Engines::Needs> needs = flows_.needs();
    if (scenario.collective) Ranks::add_needs(scenario, needs);
    for (std::uint32_t host = 0; host < count_; ++host) engines_.add(host, needs[host]);
    flows_.set_controllers();
    if (scenario.collective) ranks_.emplace(scenario, dimensions, engines_);
}

void Hosts::begin(Picoseconds time_zero) {
    flows_.begin(time_zero);
    if (ranks_) ranks_->begin(time_zero);
}

void Hosts::wake(std::uint32_t engine, Picoseconds now) {
    engines_[engine].expire(engine_time(now));
    if (engine < count_) flows_.start_due(engine, now);
}

void Hosts::deliver(std::uint32_t engine, Bytes frame, Picoseconds now) {
    const engine::RxPacket arrival{frame, engine_time(now)};
    engines_[engine].receive({&arrival, 1}, arrival.arrived);
    flows_.note_arrivals(now);
}

void Hosts::reap(std::uint32_t engine, Picoseconds now) {
    engine::Engine& own = engines_[engine];
    const bool was_quiet = ranks_ && !own.wants_transmit();
    do {
        for (spindrift_completion completion; own.has_completion() && own.poll({&completion, 1}) == 1;) {
            const bool of_flow = engine < count_ && flows_.take(engine, completion, now);
            if (!of_flow && ranks_) ranks_->take(engine, completion, now);
        }
        if (!ranks_) return;
        ranks_->advance(engine, now);
    } while (own.has_completion());
    if (was_quiet && own.wants_transmit()) engines_.stir(engine);
}

Picoseconds Hosts::next_wake(std::uint32_t engine) const {
    return std::min({model_time(engines_.all()[engine].next_deadline()),
                     engine < count_ ? flows_.next_start(engine) : Picoseconds::max(),
                     ranks_ ? ranks_->next_wake(engine) : Picoseconds::max()});
}

Counters Hosts::counters() const {
    Counters sum;
    for (const engine::Engine& engine : engines_.all()) {
        for (const CounterInfo& counter : kCounters) sum.*counter.field += engine.counters().*counter.field;
    }
    return sum;
}

void Hosts::report(std::string_view reason, Result& result) {
    result.flows = flows_.take_results(reason);
    if (ranks_) result.collective = ranks_->result(reason);
    result.hosts = counters();
    for (const CounterInfo& counter : kCounters) result.hosts.*counter.field -= cleared_.*counter.field;
    for (const engine::Engine& engine : engines_.all()) {
        if (const cc::ProgramPtr program = engine.last_faulted_program()) result.fault = program->name;
    }
}

}  // namespace spindrift::fabric
