#include <csv.h>
#include <fmt/format.h>

#include "apps/sim/figures.hpp"
#include "apps/sim/output.hpp"

namespace spindrift::apps::sim {
namespace {

// Each with a comma after it. A spreadsheet would run a cell that starts like a formula.
std::string text_cells(const Table::Row& cells) {
    std::string line;
    for (std::string cell : cells) {
        if (cell.find_first_of("=+-@\t\r") == 0) cell.insert(0, 1, '\'');
        if (cell.find_first_of(",\"\r\n") != std::string::npos) {
            std::string quoted(2 * cell.size() + 2, '\0');
            quoted.resize(csv_write(quoted.data(), quoted.size(), cell.data(), cell.size()));
            cell = quoted;
        }
        line += cell + ',';
    }
    return line;
}

std::string number(double value) { return std::isfinite(value) ? fmt::format("{:.10g}", value) : ""; }

}  // namespace

std::string summary_csv(std::span<const Trial> trials) {
    std::string text = text_cells(trial_heading(trials.front())) + "figure,up_to_bytes,seeds,mean,ci95\n";
    for (const Trial& trial : trials) {
        const auto add = [&, start = text_cells(trial_cells(trial))](std::string_view key, const std::string& size,
                                                                     const Estimate& value) {
            text += fmt::format("{}{},{},{},{},{}\n", start, key, size, value.seeds, number(value.mean),
                                number(value.margin));
        };
        for (const Figure& figure : figures()) {
            if (figure.exists_in(trial)) add(figure.key, "", figure.over(trial));
        }
        for (const SizeClass& each : size_classes(trial)) {
            add("mean_slowdown", std::to_string(each.most_bytes), each.mean);
            add("p50_slowdown", std::to_string(each.most_bytes), each.p50);
            add("p99_slowdown", std::to_string(each.most_bytes), each.p99);
        }
    }
    return text;
}

std::string series_csv(std::span<const Trial> trials) {
    std::size_t spines = 0;
    for (const Trial& trial : trials) spines = std::max<std::size_t>(spines, trial.setup->scenario.fabric.all_spines());
    std::string text =
        text_cells(trial_heading(trials.front())) +
        "seed,time_us,running_flows,bytes_delivered,throughput_gbps,deepest_queue_bytes,marks,trims,drops,"
        "least_window_bytes,median_window_bytes,largest_window_bytes";
    for (std::size_t spine = 0; spine < spines; ++spine) text += fmt::format(",spine{}_bytes", spine);
    text += '\n';
    for (const Trial& trial : trials) {
        const std::string start = text_cells(trial_cells(trial));
        for (const Run& run : trial.runs) {
            const fabric::Sample* before = run.result.trace.data();
            for (const fabric::Sample& now : run.result.trace) {
                const double span_us = fabric::in_microseconds(now.at - before->at);
                const auto bits = static_cast<double>(8 * (now.bytes_delivered - before->bytes_delivered));
                text += fmt::format("{}{},{},{},{},{},{},{},{},{},{},{},{}", start, run.seed,
                                    fabric::in_microseconds(now.at), now.running, now.bytes_delivered,
                                    number(span_us > 0 ? bits / 1000 / span_us : 0), now.deepest_queue, now.marks,
                                    now.trims, now.drops, now.least_window, now.median_window, now.largest_window);
                for (const double bytes : now.spine_bytes) text += fmt::format(",{:.0f}", bytes);
                text += std::string(spines - now.spine_bytes.size(), ',') + '\n';
                before = &now;
            }
        }
    }
    return text;
}

}  // namespace spindrift::apps::sim
