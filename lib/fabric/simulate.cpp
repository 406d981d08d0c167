#include "fabric/simulate.hpp"

#include "fabric/ideal.hpp"
#include "fabric/network.hpp"

namespace spindrift::fabric {
namespace {

void summarise(const Scenario& scenario, Result& result) {
    std::vector<Picoseconds> times;
    double total_time = 0;
    double bytes = 0;
    double rates = 0;
    double squared_rates = 0;
    for (std::size_t index = 0; index < result.flows.size(); ++index) {
        const FlowResult& flow = result.flows[index];
        if (!flow.completion_time) continue;
        const Picoseconds time = times.emplace_back(*flow.completion_time);
        result.mismatches += flow.mismatch ? 1 : 0;
        result.makespan = std::max(result.makespan, flow.start + time);
        total_time += static_cast<double>(time.count());
        bytes += static_cast<double>(scenario.flows[index].bytes);
        const double rate = static_cast<double>(scenario.flows[index].bytes) / in_microseconds(time);
        rates += rate;
        squared_rates += rate * rate;
    }
    result.completed = times.size();
    if (times.empty()) return;
    std::ranges::sort(times);
    const auto count = static_cast<double>(times.size());
    result.max_fct = times.back();
    result.throughput_gbps = bytes * 8 / 1000 / in_microseconds(result.makespan);
    result.p99_fct = times[(times.size() * 99 + 99) / 100 - 1];
    result.mean_fct = Picoseconds{static_cast<std::int64_t>(total_time / count)};
    result.fairness = squared_rates > 0 ? rates * rates / (count * squared_rates) : 1;
}

}  // namespace

std::uint64_t memory_needed(const Scenario& scenario) {
    constexpr std::uint64_t kOfRun = 16 << 20, kOfHost = 512 << 10, kOfFlow = 4 << 10;
    std::uint64_t bytes = kOfRun + scenario.fabric.hosts * kOfHost + scenario.flows.size() * kOfFlow;
    if (const auto& group = scenario.collective)
        bytes +=
            group->ranks * (collective::Trial{group->workload, group->ranks}.memory_bytes() + group->ranks * kOfFlow);
    return bytes;
}

Result simulate(const Scenario& scenario, const ProgressHandler& report) {
    validate(scenario);
    Fabric tagged = scenario.fabric;
    tagged.csig = scenario.csig();
    const Dimensions dimensions = measure(tagged);
    Result result{.ideal = ideal_makespan(scenario, dimensions), .base_rtt = dimensions.base_rtt};
    Hosts hosts{scenario, dimensions};
    hosts.report(run_network(scenario, dimensions, hosts, report, result), result);
    for (std::size_t index = 0; index < result.flows.size(); ++index)
        result.flows[index].alone = time_alone(scenario.fabric, dimensions, scenario.flows[index]);
    summarise(scenario, result);
    return result;
}

}  // namespace spindrift::fabric
