#include "apps/collective/model.hpp"

#include "apps/frame/interrupt.hpp"
#include "fabric/simulate.hpp"

namespace spindrift::apps {

int sweep_in_model(fabric::Scenario scenario, std::span<const collective::Workload> workloads, bool json) {
    const fabric::Fabric& network = scenario.fabric;
    const std::uint32_t ranks = scenario.collective.value().ranks;
    Sweep sweep{ranks, json,
                fmt::format("the model, {} at {} Gb/s, {} with {}",
                            network.leaves() == 1 ? "one switch" : fmt::format("{} leaves", network.leaves()),
                            network.link_gbps, scenario.controller->name, scenario.paths->name)};
    catch_interrupts();
    bool succeeded = true;
    for (const collective::Workload& workload : workloads) {
        scenario.collective->workload = workload;
        const fabric::Result run = simulate(scenario, [](const fabric::Progress&) { return !interrupted(); });
        const fabric::CollectiveResult& result = run.collective.value();
        Json more;
        more.set("trims", run.switches.trims).set("drops", run.switches.drops + run.link_losses);
        more.set("retransmits", run.hosts.retransmits);
        sweep.add(
            workload,
            {result.algorithm, fabric::in_microseconds(result.time), result.bytes_sent_per_rank, result.mismatches,
             result.failed_ranks},
            network.leaves() * network.planes > 1 ? "the ranks do not share one switch" : "the switch did not answer",
            more);
        if (result.failed_ranks != 0) {
            fmt::print(stderr, "The collective failed on {} of {} ranks: {}\n", result.failed_ranks, ranks,
                       result.failure);
        }
        succeeded = result.failed_ranks == 0 && result.mismatches == 0 && !interrupted();
        if (!succeeded) break;
    }
    sweep.finish(workloads.size() > 1);
    return succeeded ? kExitSuccess : kExitRunFailed;
}

}  // namespace spindrift::apps
