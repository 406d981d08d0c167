#include "apps/sim_report.hpp"

#include <fmt/core.h>

#include <array>

#include "apps/flow_list.hpp"
#include "apps/frame/json.hpp"
#include "apps/frame/table.hpp"

namespace spindrift::apps {
namespace {

using fabric::in_microseconds;
using fabric::Result;

constexpr std::size_t kMostFlowsNamed = 20;

struct Figure {
    std::string_view key;
    std::string_view label;
    std::string_view column;  // in a comparison; empty if left out
    int decimals;
    double (*of)(const Result&);
};

constexpr double real(std::uint64_t count) { return static_cast<double>(count); }

constexpr auto kFigures = std::to_array<Figure>({
    {"flows", "Flows", "", 0, [](const Result& r) { return real(r.flows.size()); }},
    {"completed", "Completed", "done", 0, [](const Result& r) { return real(r.completed); }},
    {"mismatches", "With wrong bytes", "", 0, [](const Result& r) { return real(r.mismatches); }},
    {"makespan_us", "Last completion, us", "last us", 1, [](const Result& r) { return in_microseconds(r.makespan); }},
    {"ideal_us", "Ideal, us", "", 1, [](const Result& r) { return in_microseconds(r.ideal); }},
    {"ratio_to_ideal", "Ratio to ideal", "x ideal", 3, [](const Result& r) { return r.ratio_to_ideal(); }},
    {"max_fct_us", "Slowest flow, us", "", 1, [](const Result& r) { return in_microseconds(r.max_fct); }},
    {"p99_fct_us", "99th percentile flow, us", "", 1, [](const Result& r) { return in_microseconds(r.p99_fct); }},
    {"mean_fct_us", "Mean flow, us", "mean us", 1, [](const Result& r) { return in_microseconds(r.mean_fct); }},
    {"base_rtt_us", "Unloaded round trip, us", "", 2, [](const Result& r) { return in_microseconds(r.base_rtt); }},
    {"throughput_gbps", "Throughput, Gb/s", "", 2, [](const Result& r) { return r.throughput_gbps; }},
    {"fairness", "Fairness (Jain)", "fairness", 3, [](const Result& r) { return r.fairness; }},
    {"peak_queue_bytes", "Peak queue, bytes", "peak queue", 0,
     [](const Result& r) { return real(r.switches.peak_queue_bytes); }},
    {"p50_queue_delay_us", "Median queueing delay, us", "", 2,
     [](const Result& r) { return in_microseconds(r.p50_queue_delay); }},
    {"p99_queue_delay_us", "99th percentile queueing delay, us", "p99 queue us", 2,
     [](const Result& r) { return in_microseconds(r.p99_queue_delay); }},
    {"max_queue_delay_us", "Longest queueing delay, us", "", 2,
     [](const Result& r) { return in_microseconds(r.max_queue_delay); }},
    {"utilisation", "Utilisation of the busiest link", "utilisation", 3, [](const Result& r) { return r.utilisation; }},
    {"data_packets", "Data packets", "", 0, [](const Result& r) { return real(r.data_packets); }},
    {"marks", "ECN marks", "", 0, [](const Result& r) { return real(r.switches.marks); }},
    {"trims", "Trims", "trims", 0, [](const Result& r) { return real(r.switches.trims); }},
    {"drops", "Drops, by queues and links", "drops", 0,
     [](const Result& r) { return real(r.switches.drops + r.link_losses); }},
    {"link_losses", "Drops by links", "", 0, [](const Result& r) { return real(r.link_losses); }},
    {"retransmits", "Resends", "resends", 0, [](const Result& r) { return real(r.hosts.retransmits); }},
    {"pauses", "PFC pauses", "", 0, [](const Result& r) { return real(r.pauses); }},
    {"watchdog_trips", "PFC watchdog trips", "", 0, [](const Result& r) { return real(r.watchdog_trips); }},
});

Json flow_json(std::size_t index, const fabric::Flow& flow, const fabric::FlowResult& result) {
    Json json;
    json.set("flow", index + 1).set("src", flow.source).set("dst", flow.destination).set("bytes", flow.bytes);
    json.set("start_us", in_microseconds(flow.start))
        .set("class", flow.traffic_class)
        .set("verb", verb_name(flow.verb));
    if (!result.completion_time) return json.set("failure", result.failure);
    return json.set("fct_us", in_microseconds(*result.completion_time)).set("mismatch", result.mismatch);
}

Json run_json(std::span<const fabric::Flow> flows, const Trial& trial, const SimRun& run, bool per_flow) {
    Json json;
    json.set("cc", trial.controller_name).set("paths", trial.paths_name).set("seed", run.seed);
    for (const Figure& figure : kFigures) {
        const double value = figure.of(run.result);
        json.set(figure.key, figure.decimals == 0 ? Json{static_cast<std::uint64_t>(value)} : Json{value});
    }
    Json counters;
    for (const CounterInfo& counter : kCounters) counters.set(counter.name, run.result.hosts.*counter.field);
    json.set("counters", counters);

    Json stuck = Json::array();
    Json all = Json::array();
    for (std::size_t index = 0; index < flows.size(); ++index) {
        const fabric::FlowResult& result = run.result.flows[index];
        if (!result.completion_time) stuck.push(flow_json(index, flows[index], result));
        if (per_flow) all.push(flow_json(index, flows[index], result));
    }
    json.set("stuck", stuck);
    return per_flow ? json.set("per_flow", all) : json;
}

void print_flows(std::span<const fabric::Flow> flows, const Trial& trial, const SimRun& run) {
    Table table{{"flow", "verb", "src", "dst", "bytes", "class", "start us", "took us"}};
    for (std::size_t index = 0; index < flows.size(); ++index) {
        const fabric::Flow& flow = flows[index];
        const auto& time = run.result.flows[index].completion_time;
        table.add({std::to_string(index + 1), std::string{verb_name(flow.verb)}, std::to_string(flow.source),
                   std::to_string(flow.destination), std::to_string(flow.bytes), std::to_string(flow.traffic_class),
                   fmt::format("{:.2f}", in_microseconds(flow.start)),
                   time ? fmt::format("{:.2f}", in_microseconds(*time)) : "-"});
    }
    fmt::print("{} with {}, seed {}\n{}\n", trial.controller_name, trial.paths_name, run.seed, table.to_string());
}

void print_details(const Trial& trial) {
    const SimRun& run = trial.runs.front();
    Table table;
    for (const Figure& figure : kFigures) {
        table.add({std::string{figure.label}, fmt::format("{:.{}f}", figure.of(run.result), figure.decimals)});
    }
    fmt::print("{} with {}, seed {}\n{}", trial.controller_name, trial.paths_name, run.seed, table.to_string());
}

void print_comparison(std::span<const Trial> trials) {
    const std::vector<Table::Row> rows = comparison_rows(trials);
    Table table{rows.front()};
    for (const Table::Row& row : std::span{rows}.subspan(1)) table.add(row);
    const std::vector<SimRun>& runs = trials.front().runs;
    fmt::print(
        "{} flows, ideal {:.1f} us, {}\n{}", runs.front().result.flows.size(),
        in_microseconds(runs.front().result.ideal),
        runs.size() == 1 ? fmt::format("seed {}", runs.front().seed) : fmt::format("means of {} seeds", runs.size()),
        table.to_string());
}

}  // namespace

std::vector<std::vector<std::string>> comparison_rows(std::span<const Trial> trials) {
    Table::Row heading{"controller", "paths"};
    for (const Figure& figure : kFigures) {
        if (!figure.column.empty()) heading.emplace_back(figure.column);
    }
    std::vector<Table::Row> rows{heading};
    for (const Trial& trial : trials) {
        Table::Row row{trial.controller_name, trial.paths_name};
        for (const Figure& figure : kFigures) {
            if (figure.column.empty()) continue;
            double total = 0;
            for (const SimRun& run : trial.runs) total += figure.of(run.result);
            row.push_back(fmt::format("{:.{}f}", total / real(trial.runs.size()), figure.decimals));
        }
        rows.push_back(std::move(row));
    }
    return rows;
}

bool report_failures(std::span<const fabric::Flow> flows, const Trial& trial, const SimRun& run) {
    const Result& result = run.result;
    if (result.succeeded() && result.fault.empty()) return true;
    fmt::print(stderr, "{} with {}, seed {}: {} of {} flows are stuck, and {} have wrong bytes\n",
               trial.controller_name, trial.paths_name, run.seed, flows.size() - result.completed, flows.size(),
               result.mismatches);
    if (!result.fault.empty())
        fmt::print(stderr, "  {} faulted or stalled, and was replaced by the default\n", result.fault);
    std::size_t failed = 0;
    for (std::size_t index = 0; index < flows.size(); ++index) {
        const fabric::Flow& flow = flows[index];
        const fabric::FlowResult& outcome = result.flows[index];
        if ((outcome.completion_time && !outcome.mismatch) || ++failed > kMostFlowsNamed) continue;
        fmt::print(stderr, "  flow {}, host {} to host {}, {} of {} bytes: {}\n", index + 1, flow.source,
                   flow.destination, verb_name(flow.verb), flow.bytes,
                   outcome.mismatch ? "wrong bytes" : outcome.failure);
    }
    if (failed > kMostFlowsNamed) fmt::print(stderr, "  and {} more; --json lists all\n", failed - kMostFlowsNamed);
    return false;
}

void print_json(std::span<const fabric::Flow> flows, std::span<const Trial> trials, bool single, bool per_flow) {
    if (single) return run_json(flows, trials.front(), trials.front().runs.front(), per_flow).print();
    Json runs = Json::array();
    for (const Trial& trial : trials) {
        for (const SimRun& run : trial.runs) runs.push(run_json(flows, trial, run, per_flow));
    }
    Json{}.set("runs", runs).print();
}

void print_text(std::span<const fabric::Flow> flows, std::span<const Trial> trials, bool single, bool per_flow) {
    if (trials.empty()) return;
    for (const Trial& trial : trials) {
        for (const SimRun& run : trial.runs) {
            if (per_flow) print_flows(flows, trial, run);
        }
    }
    if (single) return print_details(trials.front());
    print_comparison(trials);
}

}  // namespace spindrift::apps
