#include "apps/sim/figures.hpp"

#include <numeric>

namespace spindrift::apps::sim {
namespace {

using fabric::in_microseconds;
using enum Figure::Of;

constexpr double real(std::uint64_t count) { return static_cast<double>(count); }

constexpr auto kFigures = std::to_array<Figure>({
    {"flows", "Flows", "", 0, flows, [](const Run& r) { return real(r.flow_count); }},
    {"completed", "Completed", "done", 0, flows, [](const Run& r) { return real(r.result.completed); }},
    {"mismatches", "With wrong bytes", "", 0, any,
     [](const Run& r) {
         return real(r.result.mismatches + (r.result.collective ? r.result.collective->mismatches : 0));
     }},
    {"makespan_us", "Last completion, us", "last us", 1, completed_flows,
     [](const Run& r) { return in_microseconds(r.result.makespan); }},
    {"ideal_us", "Ideal, us", "", 1, flows, [](const Run& r) { return in_microseconds(r.result.ideal); }},
    {"ratio_to_ideal", "Ratio to ideal", "x ideal", 3, completed_flows,
     [](const Run& r) { return r.result.ratio_to_ideal(); }},
    {"max_fct_us", "Slowest flow, us", "", 1, completed_flows,
     [](const Run& r) { return in_microseconds(r.result.max_fct); }},
    {"p99_fct_us", "99th percentile flow, us", "", 1, completed_flows,
     [](const Run& r) { return in_microseconds(r.result.p99_fct); }},
    {"mean_fct_us", "Mean flow, us", "mean us", 1, completed_flows,
     [](const Run& r) { return in_microseconds(r.result.mean_fct); }},
    {"mean_slowdown", "Mean slowdown", "", 2, completed_flows, [](const Run& r) { return r.slowdowns.mean; }},
    {"p99_slowdown", "99th percentile slowdown", "", 2, completed_flows, [](const Run& r) { return r.slowdowns.p99; }},
    {"time_us", "Collective, us", "collective us", 1, completed_collective,
     [](const Run& r) { return in_microseconds(r.result.collective->time); }},
    {"bytes_sent_per_rank", "Sent by a rank, bytes", "", 0, completed_collective,
     [](const Run& r) { return real(r.result.collective->bytes_sent_per_rank); }},
    {"errors", "Failed ranks", "", 0, collective, [](const Run& r) { return real(r.result.collective->failed_ranks); }},
    {"base_rtt_us", "Unloaded round trip, us", "", 2, any,
     [](const Run& r) { return in_microseconds(r.result.base_rtt); }},
    {"throughput_gbps", "Throughput, Gb/s", "", 2, flows, [](const Run& r) { return r.result.throughput_gbps; }},
    {"fairness", "Fairness (Jain)", "fairness", 3, completed_flows, [](const Run& r) { return r.result.fairness; }},
    {"peak_queue_bytes", "Peak queue, bytes", "peak queue", 0, any,
     [](const Run& r) { return real(r.result.switches.peak_queue_bytes); }},
    {"p50_queue_delay_us", "Median queueing delay, us", "", 2, any,
     [](const Run& r) { return in_microseconds(r.result.p50_queue_delay); }},
    {"p99_queue_delay_us", "99th percentile queueing delay, us", "p99 queue us", 2, any,
     [](const Run& r) { return in_microseconds(r.result.p99_queue_delay); }},
    {"max_queue_delay_us", "Longest queueing delay, us", "", 2, any,
     [](const Run& r) { return in_microseconds(r.result.max_queue_delay); }},
    {"utilisation", "Utilisation of the busiest link", "utilisation", 3, any,
     [](const Run& r) { return r.result.utilisation; }},
    {"data_packets", "Data packets", "", 0, any, [](const Run& r) { return real(r.result.data_packets); }},
    {"marks", "ECN marks", "", 0, any, [](const Run& r) { return real(r.result.switches.marks); }},
    {"trims", "Trims", "trims", 0, any, [](const Run& r) { return real(r.result.switches.trims); }},
    {"drops", "Drops, by queues and links", "drops", 0, any,
     [](const Run& r) { return real(r.result.switches.drops + r.result.link_losses); }},
    {"link_losses", "Drops by links", "", 0, any, [](const Run& r) { return real(r.result.link_losses); }},
    {"retransmits", "Resends", "resends", 0, any, [](const Run& r) { return real(r.result.hosts.retransmits); }},
    {"pauses", "PFC pauses", "", 0, any, [](const Run& r) { return real(r.result.pauses); }},
    {"watchdog_trips", "PFC watchdog trips", "", 0, any, [](const Run& r) { return real(r.result.watchdog_trips); }},
});

// Student's t at 97.5 %. Past the table, Fisher's expansion is right to 0.001.
double t_quantile(std::size_t degrees) {
    constexpr std::array kFirst{12.706, 4.303, 3.182, 2.776};
    if (degrees <= kFirst.size()) return kFirst[degrees - 1];
    const double step = 1 / real(degrees);
    return 1.95996 + step * (2.37227 + step * (2.8225 + step * (2.5558 + step * 1.5895)));
}

}  // namespace

Estimate estimate(std::span<const double> samples) {
    Estimate result{.seeds = samples.size()};
    const double count = real(samples.size());
    if (!samples.empty()) result.mean = std::accumulate(samples.begin(), samples.end(), 0.0) / count;
    if (samples.size() < 2) return result;
    double squares = 0;
    for (const double sample : samples) squares += (sample - result.mean) * (sample - result.mean);
    result.margin = t_quantile(samples.size() - 1) * std::sqrt(squares / (count - 1) / count);
    return result;
}

std::string Estimate::to_string(int decimals) const {
    if (seeds == 0) return "-";
    if (seeds == 1 || decimals == 0) return fmt::format("{:.{}f}", mean, decimals);
    return fmt::format("{0:.{2}f}±{1:.{2}f}", mean, margin, decimals);
}

bool Figure::exists_in(const Trial& trial) const {
    if (of == flows || of == completed_flows) return trial.setup->has_flows();
    // An engine does not count the frames of its flows apart.
    if (key == "bytes_sent_per_rank" && trial.setup->has_flows()) return false;
    return of == any || trial.setup->scenario.collective.has_value();
}

Estimate Figure::over(const Trial& trial) const {
    std::vector<double> samples;
    for (const Run& run : trial.runs) {
        if (!exists_in(trial) || (of == completed_flows && run.result.completed == 0) ||
            (of == completed_collective && run.result.collective->failed_ranks != 0))
            continue;
        samples.push_back(value(run));
    }
    return estimate(samples);
}

std::span<const Figure> figures() { return kFigures; }

const Figure& figure(std::string_view key) { return *std::ranges::find(kFigures, key, &Figure::key); }

std::vector<SizeClass> size_classes(const Trial& trial) {
    std::map<std::uint64_t, std::vector<Slowdowns>> by_size;
    for (const Run& run : trial.runs) {
        for (const auto& [most, slowdowns] : run.by_size) by_size[most].push_back(slowdowns);
    }
    std::vector<SizeClass> classes;
    for (const auto& [most, seeds] : by_size) {
        const auto over_seeds = [&all = seeds](double Slowdowns::*member) {
            std::vector<double> samples(all.size());
            std::ranges::transform(all, samples.begin(), member);
            return estimate(samples);
        };
        classes.push_back(
            {most, 0, over_seeds(&Slowdowns::mean), over_seeds(&Slowdowns::p50), over_seeds(&Slowdowns::p99)});
        for (const Slowdowns& seed : seeds) classes.back().flows += seed.flows;
    }
    return classes;
}

Table::Row trial_heading(const Trial& trial) {
    Table::Row row{"controller", "paths"};
    for (const auto& swept : trial.setup->swept) row.push_back(swept.first);
    return row;
}

Table::Row trial_cells(const Trial& trial) {
    Table::Row row{trial.programs.controller_name, trial.programs.paths_name};
    for (const auto& swept : trial.setup->swept) row.push_back(swept.second);
    return row;
}

std::vector<Table::Row> comparison_rows(std::span<const Trial> trials) {
    std::vector<Table::Row> rows{trial_heading(trials.front())};
    for (const Trial& trial : trials) rows.push_back(trial_cells(trial));
    for (const Figure& figure : kFigures) {
        if (figure.column.empty() || !figure.exists_in(trials.front())) continue;
        rows.front().emplace_back(figure.column);
        for (std::size_t index = 0; index < trials.size(); ++index)
            rows[index + 1].push_back(figure.over(trials[index]).to_string(figure.decimals));
    }
    return rows;
}

std::vector<Table::Row> slowdown_rows(std::span<const Trial> trials) {
    std::vector<Table::Row> rows{trial_heading(trials.front())};
    rows[0].insert(rows[0].end(), {"up to", "flows", "mean slowdown", "median", "p99"});
    for (const Trial& trial : trials) {
        for (const SizeClass& each : size_classes(trial)) {
            Table::Row& row = rows.emplace_back(trial_cells(trial));
            row.insert(row.end(), {format_size(each.most_bytes), std::to_string(each.flows), each.mean.to_string(2),
                                   each.p50.to_string(2), each.p99.to_string(2)});
        }
    }
    if (rows.size() <= trials.size() + 1) rows.resize(1);
    return rows;
}

}  // namespace spindrift::apps::sim
