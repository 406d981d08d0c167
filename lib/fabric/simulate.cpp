#include "fabric/simulate.hpp"

#include <algorithm>

#include "fabric/flow_hosts.hpp"
#include "fabric/network.hpp"

namespace spindrift::fabric {
namespace {

constexpr std::uint64_t kEventsPerReport = 1 << 16;
// An engine gives up on a silent peer by itself. This catches a peer that answers while nothing gets through.
constexpr int kStalledAfterTimeouts = 2;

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
        result.makespan = std::max(result.makespan, scenario.flows[index].start + time);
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

// Gives the reason why flows are left, if any are.
std::string_view run(const Scenario& scenario, Network& network, const FlowHosts& hosts, Trace& trace,
                     const std::function<bool(const Progress&)>& report) {
    const Picoseconds patience = kStalledAfterTimeouts * std::min<Duration>(scenario.peer_timeout, kLatestTime);
    for (std::uint64_t events = 1; hosts.flows_ended() < scenario.flows.size(); ++events) {
        if (!network.step()) return "nothing was left to happen";
        if (network.now() >= trace.due()) trace.add(network.sample());
        if (network.now() > scenario.time_limit) return "the time limit was reached";
        if (hosts.flows_under_way() > 0 &&
            network.now() - std::max(network.last_delivery(), hosts.last_start()) > patience) {
            return "no data arrived anywhere for twice peer-timeout";
        }
        if (events % kEventsPerReport == 0 && report &&
            !report({network.now(), hosts.flows_ended(), network.bytes_delivered()})) {
            return "the run was interrupted";
        }
    }
    return {};
}

}  // namespace

Result simulate(const Scenario& scenario, const std::function<bool(const Progress&)>& report) {
    validate(scenario);
    Fabric tagged = scenario.fabric;
    tagged.csig = scenario.csig();
    const Dimensions dimensions = measure(tagged);
    FlowHosts hosts{scenario, dimensions};
    Network network{scenario, dimensions, hosts};
    const Picoseconds ideal = ideal_makespan(scenario.fabric, dimensions, scenario.flows);
    Trace trace = scenario.traced ? Trace{ideal} : Trace{};
    const std::string_view reason = run(scenario, network, hosts, trace, report);

    Result result{.ideal = ideal, .base_rtt = dimensions.base_rtt, .trace = trace.take()};
    hosts.report(result, reason);
    network.report(result);
    summarise(scenario, result);
    return result;
}

}  // namespace spindrift::fabric
