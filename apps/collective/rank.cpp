#include "apps/collective/rank.hpp"

#include "apps/frame/interrupt.hpp"
#include "apps/traffic/tool_node.hpp"
#include "fabric/memory.hpp"

namespace spindrift::apps {
namespace {

using Clock = std::chrono::steady_clock;

class Rank {
public:
    Rank(ToolNode& node, const RankPlan& plan)
        : plan_{plan}, endpoint_{node.open_endpoint()}, group_{endpoint_, plan.group} {}

    // As in nccl-tests: timed runs one after another, and then one on fresh buffers that is checked.
    Measurement measure(const collective::Workload& workload) {
        const collective::Trial trial{workload, static_cast<std::uint32_t>(plan_.group.addresses.size())};
        const std::shared_ptr<std::byte> block = fabric::map_memory(trial.memory_bytes() + 1);
        const MutableBytes memory{block.get(), trial.memory_bytes()};
        const Collective collective = trial.prepare(plan_.group.rank, memory);
        for (std::uint32_t run = 0; run < plan_.warm_up && !failed_; ++run) perform(collective);
        perform(op::barrier());

        const std::uint64_t sent_before = bytes_sent();
        const Clock::time_point start = Clock::now();
        for (std::uint32_t run = 0; run < plan_.iterations && !failed_; ++run) perform(collective);
        std::array<std::uint64_t, 2> largest{static_cast<std::uint64_t>(Duration{Clock::now() - start}.count()),
                                             bytes_sent() - sent_before};

        const spindrift_algorithm used = perform(trial.prepare(plan_.group.rank, memory));
        std::uint64_t wrong = trial.wrong_elements(plan_.group.rank, collective);
        const std::uint64_t own_wrong = wrong;
        perform(op::all_reduce(largest.data(), largest.data(), largest.size(), SPINDRIFT_MAX));
        perform(op::all_reduce(&wrong, &wrong, 1));
        if (failed_) return {used, 0, 0, 0, 1};
        return {used, static_cast<double>(largest[0]) / 1000 / plan_.iterations, largest[1] / plan_.iterations,
                std::max(wrong, own_wrong)};
    }

    std::string describe() const { return group_.describe(); }

private:
    spindrift_algorithm perform(Collective collective) {
        collective.timeout_ns = plan_.timeout.count();
        Error::unless_ok(group_.post(collective));
        for (;;) {
            if (interrupted()) endpoint_.cancel(collective.context);
            if (const std::optional<Completion> done = endpoint_.wait(std::chrono::milliseconds{50})) {
                failed_ |= done->status != SPINDRIFT_OK;
                return static_cast<spindrift_algorithm>(done->value);
            }
        }
    }

    std::uint64_t bytes_sent() const {
        std::uint64_t bytes = 0;
        spindrift_counter_read(endpoint_.get(), "tx_bytes", &bytes);
        return bytes;
    }

    const RankPlan& plan_;
    Endpoint endpoint_;
    Group group_;
    bool failed_ = false;
};

}  // namespace

int run_rank(const settings::Settings& settings, const RankPlan& plan) {
    catch_interrupts();
    ToolNode node{settings};
    if (node.has_both_ends()) throw InputError{"a rank needs a port with one end here, such as --port udp"};
    Rank rank{node, plan};
    Sweep sweep{static_cast<std::uint32_t>(plan.group.addresses.size()), plan.json, node.info().description};
    bool succeeded = true;
    for (const collective::Workload& workload : plan.workloads) {
        const Measurement measured = rank.measure(workload);
        if (plan.prints) sweep.add(workload, measured, rank.describe());
        if (measured.errors != 0) fmt::print(stderr, "Rank {} {}\n", plan.group.rank, rank.describe());
        succeeded = measured.errors == 0 && measured.mismatches == 0;
        if (!succeeded) break;
    }
    if (plan.prints) sweep.finish(plan.workloads.size() > 1);
    return succeeded ? kExitSuccess : kExitRunFailed;
}

}  // namespace spindrift::apps
