#include "fabric/triggers.hpp"

#include <algorithm>

namespace spindrift::fabric {

std::optional<std::uint32_t> flow_in_cycle(std::span<const Trigger> triggers, std::size_t flows) {
    Triggers fired{triggers, flows};
    std::vector<std::uint32_t> free;
    for (std::uint32_t flow = 0; flow < flows; ++flow) {
        if (!fired.waits(flow)) free.push_back(flow);
    }
    for (std::size_t next = 0; next < free.size(); ++next) {
        for (const bool on_arrival : {false, true})
            fired.fire({free[next], on_arrival}, [&](std::uint32_t flow) { free.push_back(flow); });
    }
    if (free.size() == flows) return std::nullopt;

    // Each flow that is left waits for another such. Following them leads into a cycle, and stays there.
    std::vector<std::uint32_t> awaited(flows);
    std::uint32_t flow = 0;
    for (const Trigger& trigger : triggers) {
        const auto cause = std::ranges::find_if(trigger.causes, [&](auto& each) { return fired.waits(each.flow); });
        if (cause == trigger.causes.end()) continue;
        flow = cause->flow;
        for (const Trigger::Waiter& waiter : trigger.waiters) awaited[waiter.flow] = flow;
    }
    for (std::size_t step = 0; step < flows; ++step) flow = awaited[flow];
    return flow;
}

}  // namespace spindrift::fabric
