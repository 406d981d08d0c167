#include "apps/collective/model.hpp"

#include "apps/frame/interrupt.hpp"
#include "fabric/simulate_collective.hpp"

namespace spindrift::apps {

int sweep_in_model(const fabric::Scenario& scenario, std::span<const collective::Workload> workloads, bool json) {
    const fabric::Fabric& network = scenario.fabric;
    Sweep sweep{network.hosts, json,
                fmt::format("the model, {} at {} Gb/s, {} with {}",
                            network.leaves() == 1 ? "one switch" : fmt::format("{} leaves", network.leaves()),
                            network.link_gbps, scenario.controller->name, scenario.paths->name)};
    catch_interrupts();
    bool succeeded = true;
    for (const collective::Workload& workload : workloads) {
        const fabric::CollectiveResult result = simulate_collective(scenario, workload, [] { return !interrupted(); });
        Json more;
        more.set("trims", result.network.switches.trims).set("drops", result.network.switches.drops);
        more.set("retransmits", result.network.hosts.retransmits);
        sweep.add(workload,
                  {result.algorithm, fabric::in_microseconds(result.time), result.bytes_sent_per_rank,
                   result.mismatches, result.failed_ranks},
                  network.leaves() > 1 ? "the ranks do not share one switch" : "the switch did not answer", more);
        if (result.failed_ranks != 0) {
            fmt::print(stderr, "The collective failed on {} of {} ranks: {}\n", result.failed_ranks, network.hosts,
                       result.failure);
        }
        succeeded = result.failed_ranks == 0 && result.mismatches == 0 && !interrupted();
        if (!succeeded) break;
    }
    sweep.finish(workloads.size() > 1);
    return succeeded ? kExitSuccess : kExitRunFailed;
}

}  // namespace spindrift::apps
