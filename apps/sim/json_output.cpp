#include "apps/frame/json.hpp"
#include "apps/sim/figures.hpp"
#include "apps/sim/output.hpp"

namespace spindrift::apps::sim {
namespace {

using fabric::in_microseconds;

Json trial_json(const Trial& trial) {
    Json json;
    json.set("cc", trial.programs.controller_name).set("paths", trial.programs.paths_name);
    Json swept;
    for (const auto& [flag, value] : trial.setup->swept) swept.set(flag, value);
    return trial.setup->swept.empty() ? json : json.set("sweep", swept);
}

Json flow_json(const Trial& trial, const Run& run, std::size_t index) {
    const fabric::Flow& flow = run.flows[index];
    const fabric::FlowResult& result = run.result.flows[index];
    Json json;
    json.set("flow", index + 1);
    if (const auto& ids = trial.setup->ids; index < ids.size() && !ids[index].empty()) json.set("id", ids[index]);
    json.set("src", flow.source).set("dst", flow.destination).set("bytes", flow.bytes);
    json.set("start_us", in_microseconds(result.start))
        .set("class", flow.traffic_class)
        .set("verb", verb_name(flow.verb));
    if (flow.controller != 0) json.set("cc", trial.setup->scenario.flow_controllers[flow.controller - 1]->name);
    if (!result.completion_time) return json.set("failure", result.failure);
    json.set("fct_us", in_microseconds(*result.completion_time)).set("slowdown", result.slowdown());
    return json.set("mismatch", result.mismatch);
}

Json run_json(const Trial& trial, const Run& run, bool per_flow) {
    Json json = trial_json(trial);
    json.set("seed", run.seed);
    for (const Figure& figure : figures()) {
        if (!figure.exists_in(trial)) continue;
        const double value = figure.value(run);
        json.set(figure.key, figure.decimals == 0 ? Json{static_cast<std::uint64_t>(value)} : Json{value});
    }
    if (run.result.collective) json.set("algorithm", collective::kAlgorithms[run.result.collective->algorithm]);
    Json by_size = Json::array();
    for (const auto& [most, each] : run.by_size) {
        by_size.push(Json{}
                         .set("up_to_bytes", most)
                         .set("flows", each.flows)
                         .set("mean", each.mean)
                         .set("p50", each.p50)
                         .set("p99", each.p99));
    }
    json.set("slowdown_by_size", by_size);
    Json counters;
    for (const CounterInfo& counter : kCounters) counters.set(counter.name, run.result.hosts.*counter.field);
    json.set("counters", counters);

    Json stuck = Json::array();
    Json all = Json::array();
    for (std::size_t index = 0; index < run.flows.size(); ++index) {
        if (!run.result.flows[index].completion_time) stuck.push(flow_json(trial, run, index));
        if (per_flow) all.push(flow_json(trial, run, index));
    }
    json.set("stuck", std::move(stuck));
    if (per_flow) json.set("per_flow", std::move(all));
    return json;
}

Json to_json(const Estimate& estimate) { return Json{}.set("mean", estimate.mean).set("ci95", estimate.margin); }

Json summary_json(const Trial& trial) {
    Json json = trial_json(trial);
    json.set("seeds", trial.runs.size());
    for (const Figure& figure : figures()) {
        if (figure.exists_in(trial)) json.set(figure.key, to_json(figure.over(trial)));
    }
    Json by_size = Json::array();
    for (const SizeClass& each : size_classes(trial)) {
        Json one;
        one.set("up_to_bytes", each.most_bytes).set("flows", each.flows);
        by_size.push(one.set("mean", to_json(each.mean)).set("p50", to_json(each.p50)).set("p99", to_json(each.p99)));
    }
    return json.set("slowdown_by_size", by_size);
}

}  // namespace

void print_json(std::span<const Trial> trials, bool single, bool per_flow) {
    if (single) return run_json(trials.front(), trials.front().runs.front(), per_flow).print();
    Json runs = Json::array();
    Json summary = Json::array();
    for (const Trial& trial : trials) {
        for (const Run& run : trial.runs) runs.push(run_json(trial, run, per_flow));
        summary.push(summary_json(trial));
    }
    Json{}.set("runs", std::move(runs)).set("summary", std::move(summary)).print();
}

}  // namespace spindrift::apps::sim
