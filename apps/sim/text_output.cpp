#include "apps/frame/readable.hpp"
#include "apps/sim/figures.hpp"
#include "apps/sim/output.hpp"

namespace spindrift::apps::sim {
namespace {

using fabric::in_microseconds;

constexpr std::size_t kMostFlowsNamed = 20;

void print_rows(const std::vector<Table::Row>& rows) {
    Table table{rows.front()};
    for (const Table::Row& row : std::span{rows}.subspan(1)) table.add(row);
    table.print();
}

// Its id, or else its place in the list.
std::string name_of(const Trial& trial, std::size_t flow) {
    const std::vector<std::string>& ids = trial.setup->ids;
    return flow < ids.size() && !ids[flow].empty() ? printable(ids[flow]) : std::to_string(flow + 1);
}

void print_flows(const Trial& trial, const Run& run) {
    Table table{{"flow", "verb", "src", "dst", "bytes", "class", "start us", "took us"}};
    for (std::size_t index = 0; index < run.flows.size(); ++index) {
        const fabric::Flow& flow = run.flows[index];
        const fabric::FlowResult& result = run.result.flows[index];
        table.add({name_of(trial, index), std::string{verb_name(flow.verb)}, std::to_string(flow.source),
                   std::to_string(flow.destination), std::to_string(flow.bytes), std::to_string(flow.traffic_class),
                   fmt::format("{:.2f}", in_microseconds(result.start)),
                   result.completion_time ? fmt::format("{:.2f}", in_microseconds(*result.completion_time)) : "-"});
    }
    fmt::print("{}, seed {}\n{}\n", trial.name(), run.seed, table.to_string());
}

void print_details(const Trial& trial) {
    Table table;
    for (const Figure& figure : figures()) {
        if (figure.exists_in(trial))
            table.add({std::string{figure.label}, figure.over(trial).to_string(figure.decimals)});
    }
    fmt::print("{}, seed {}\n{}", trial.name(), trial.runs.front().seed, table.to_string());
}

void print_comparison(std::span<const Trial> trials) {
    const Trial& first = trials.front();
    if (first.setup->swept.empty() && !first.setup->scenario.flows.empty())
        fmt::print("{} flows, ideal {:.1f} us, ", first.runs[0].flow_count,
                   in_microseconds(first.runs[0].result.ideal));
    fmt::print("{}\n", first.runs.size() == 1
                           ? fmt::format("seed {}", first.runs[0].seed)
                           : fmt::format("means of {} seeds, with 95 % confidence intervals", first.runs.size()));
    print_rows(comparison_rows(trials));
}

void report_flows(const Trial& trial, const Run& run) {
    std::size_t failed = 0;
    for (std::size_t index = 0; index < run.flows.size(); ++index) {
        const fabric::Flow& flow = run.flows[index];
        const fabric::FlowResult& outcome = run.result.flows[index];
        if ((outcome.completion_time && !outcome.mismatch) || ++failed > kMostFlowsNamed) continue;
        fmt::print(stderr, "  flow {}, host {} to host {}, {} of {} bytes: {}\n", name_of(trial, index), flow.source,
                   flow.destination, verb_name(flow.verb), flow.bytes,
                   outcome.mismatch ? "wrong bytes" : outcome.failure);
    }
    if (failed > kMostFlowsNamed) fmt::print(stderr, "  and {} more; --json lists all\n", failed - kMostFlowsNamed);
}

}  // namespace

bool report_failures(std::span<const Trial> trials) {
    bool none = true;
    for (const Trial& trial : trials) {
        for (const Run& run : trial.runs) {
            const fabric::Result& result = run.result;
            if (run.succeeded && result.fault.empty()) continue;
            none = false;
            fmt::print(stderr, "{}, seed {}: {} of {} flows are stuck, and {} have wrong bytes\n", trial.name(),
                       run.seed, run.flow_count - result.completed, run.flow_count, result.mismatches);
            if (!result.fault.empty())
                fmt::print(stderr, "  {} faulted or stalled, and was replaced by the default\n", result.fault);
            if (result.collective && result.collective->failed_ranks != 0)
                fmt::print(stderr, "  the collective failed on {} ranks: {}\n", result.collective->failed_ranks,
                           result.collective->failure);
            if (result.collective && result.collective->mismatches != 0)
                fmt::print(stderr, "  the collective has {} wrong elements\n", result.collective->mismatches);
            report_flows(trial, run);
        }
    }
    return none;
}

void print_text(std::span<const Trial> trials, bool single, bool per_flow) {
    for (const Trial& trial : trials) {
        for (const Run& run : trial.runs) {
            if (per_flow) print_flows(trial, run);
        }
    }
    single ? print_details(trials.front()) : print_comparison(trials);
    if (const std::vector<Table::Row> rows = slowdown_rows(trials); rows.size() > 1) {
        fmt::print("\n");
        print_rows(rows);
    }
}

}  // namespace spindrift::apps::sim
