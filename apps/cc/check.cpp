#include <fmt/core.h>

#include "apps/cc/build.hpp"
#include "apps/cc/describe.hpp"
#include "apps/frame/command.hpp"
#include "apps/frame/table.hpp"
#include "fabric/simulate.hpp"
#include "fabric/traffic.hpp"

namespace spindrift::apps {
namespace {

using namespace std::chrono_literals;

struct Trial {
    std::string_view name;
    fabric::Scenario scenario;
};

// Small enough to answer in a second or so.
std::vector<Trial> trials(std::uint64_t seed) {
    const fabric::Fabric healthy{.hosts = 32, .hosts_per_leaf = 8, .spines = 8};
    fabric::Fabric dropping = healthy;
    dropping.trimming = false;
    fabric::Fabric slow = healthy;
    slow.degraded_spines = 1;
    fabric::Fabric dead = healthy;
    dead.changes = {{.spine = 0, .loss = 1, .at = 50us}};
    fabric::Fabric lossy = healthy;
    lossy.changes = {{.spine = 0, .loss = 0.01}};

    const std::vector<fabric::Flow> incast = fabric::incast(healthy, 1'000'000, 24);
    const std::vector<fabric::Flow> permutation = fabric::permutation(healthy, 2'000'000);
    const auto on = [seed](const fabric::Fabric& fabric, const std::vector<fabric::Flow>& flows) {
        return fabric::Scenario{.fabric = fabric, .flows = flows, .seed = seed, .time_limit = 1s};
    };
    return {
        {"incast", on(healthy, incast)},
        {"incast, no trimming", on(dropping, incast)},
        {"permutation", on(healthy, permutation)},
        {"permutation, slow spine", on(slow, permutation)},
        {"permutation, lossy spine", on(lossy, permutation)},
        {"permutation, dead spine", on(dead, permutation)},
    };
}

// Empty if all went well.
std::string failure_of(const fabric::Result& result) {
    if (!result.fault.empty()) return "faulted or stalled, and was replaced";
    if (result.mismatches != 0) return "wrong bytes";
    if (!result.succeeded())
        return fmt::format("{} of {} flows did not finish", result.flows.size() - result.completed,
                           result.flows.size());
    return {};
}

Json score(const fabric::Result& result) {
    return Json{}
        .set("failure", failure_of(result))
        .set("flows", result.flows.size())
        .set("completed", result.completed)
        .set("makespan_us", fabric::in_microseconds(result.makespan))
        .set("ideal_us", fabric::in_microseconds(result.ideal))
        .set("fairness", result.fairness)
        .set("peak_queue_bytes", result.switches.peak_queue_bytes)
        .set("trims", result.switches.trims)
        .set("drops", result.switches.drops)
        .set("retransmits", result.hosts.retransmits);
}

Table::Row row(std::string_view trial, const std::string& program, const fabric::Result& result) {
    const std::string failure = failure_of(result);
    const auto if_finished = [&](std::string figure) { return result.succeeded() ? std::move(figure) : "-"; };
    return {std::string{trial},
            program,
            if_finished(fmt::format("{:.1f}", fabric::in_microseconds(result.makespan))),
            if_finished(fmt::format("{:.2f}", result.ratio_to_ideal())),
            fmt::format("{:.3f}", result.fairness),
            std::to_string(result.switches.peak_queue_bytes / 1024),
            std::to_string(result.switches.trims + result.switches.drops),
            std::to_string(result.hosts.retransmits),
            failure.empty() ? "ok" : failure};
}

cc::ProgramPtr open_program(const std::string& choice) {
    if (choice.ends_with(".c")) return build_and_load(choice, "");
    const std::size_t end = choice.rfind(".c:");
    return end == std::string::npos ? cc::program(choice)
                                    : build_and_load(choice.substr(0, end + 2), choice.substr(end + 3));
}

class Check final : public Command {
public:
    void declare(Flags& flags) override {
        flags.text("FILE", choice_, "FILE",
                   "An eBPF object, its C source or a built-in's name, then any :PARAMETER=VALUE,...");
        flags.count("--seed", seed_, 0, UINT64_MAX, "The seed of every scenario");
    }

    int run(const Invocation& invocation) override {
        const cc::ProgramPtr program = open_program(choice_);
        const bool is_policy = program->path != nullptr;
        const std::string standard = (is_policy ? cc::path_policy() : cc::controller())->name + " (default)";
        const std::string name = program->name.substr(program->name.rfind('/') + 1);

        Table table{
            {"Scenario", "Program", "Time us", "x ideal", "Fairness", "Queue KiB", "Trims+drops", "Resends", "Result"}};
        Json scores = Json::array();
        bool passed = true;
        for (auto& [trial, scenario] : trials(seed_)) {
            const fabric::Result baseline = fabric::simulate(scenario);
            (is_policy ? scenario.paths : scenario.controller) = program;
            const fabric::Result result = fabric::simulate(scenario);
            passed = passed && failure_of(result).empty();
            table.add(row(trial, name, result));
            table.add(row("", standard, baseline));
            scores.push(Json{}.set("scenario", trial).set("program", score(result)).set("default", score(baseline)));
        }

        if (invocation.json) {
            to_json(*program).set("passed", passed).set("scenarios", scores).print();
        } else {
            print_description(*program);
            fmt::print("\n32 hosts, 8 spines, 100 Gb/s. Incast: 24 flows of 1 MB. Permutation: 32 flows of 2 MB.\n\n");
            table.print();
        }
        if (!passed) fmt::print(stderr, "{} failed at least one scenario\n", program->name);
        return passed ? kExitSuccess : kExitRunFailed;
    }

private:
    std::string choice_;
    std::uint64_t seed_ = 1;
};

}  // namespace

std::unique_ptr<Command> make_cc_check() { return std::make_unique<Check>(); }

}  // namespace spindrift::apps
