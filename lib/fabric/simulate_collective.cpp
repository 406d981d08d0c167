#include "fabric/simulate_collective.hpp"

#include <fmt/core.h>

#include "fabric/network.hpp"
#include "fabric/rank_hosts.hpp"

namespace spindrift::fabric {
namespace {

constexpr std::uint64_t kEventsPerReport = 1 << 16;
constexpr int kStalledAfterTimeouts = 4;  // the ranks themselves find a dead one within two

// Gives the reason why ranks are left, if any are.
std::string_view run(const Scenario& scenario, Network& network, const RankHosts& hosts,
                     const std::function<bool()>& go_on) {
    const Picoseconds patience =
        kStalledAfterTimeouts * std::clamp<Duration>(scenario.peer_timeout, std::chrono::seconds{1}, kLatestTime);
    for (std::uint64_t events = 1; !hosts.ended(); ++events) {
        if (!network.step()) return "nothing was left to happen";
        if (network.now() > scenario.time_limit) return "the time limit was reached";
        if (network.now() - network.last_delivery() > patience) return "no data arrived anywhere any more";
        if (events % kEventsPerReport == 0 && go_on && !go_on()) return "the run was interrupted";
    }
    return {};
}

}  // namespace

CollectiveResult simulate_collective(const Scenario& scenario, const collective::Workload& workload,
                                     const std::function<bool()>& go_on) {
    validate(scenario.fabric);
    if (scenario.fabric.hosts > kMaxRanks) {
        throw InputError{fmt::format("the model takes up to {} ranks, not {}", kMaxRanks, scenario.fabric.hosts)};
    }
    const Dimensions dimensions = measure(scenario.fabric);
    RankHosts hosts{scenario, dimensions, workload};
    Network network{scenario, dimensions, hosts};
    CollectiveResult result = hosts.report(run(scenario, network, hosts, go_on));
    network.report(result.network);
    return result;
}

}  // namespace spindrift::fabric
