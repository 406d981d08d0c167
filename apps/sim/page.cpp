#include "apps/report/sim_page.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "apps/frame/readable.hpp"

namespace spindrift::apps::report {
namespace {

using fabric::Picoseconds;
using fabric::Result;
using fabric::Sample;

constexpr std::size_t kSamplesPerRate = 4;  // one alone holds too few packets to give a steady rate
constexpr std::size_t kPercentiles = 200;

double nanoseconds_in(Picoseconds time) { return 1e3 * fabric::in_microseconds(time); }
double real(std::uint64_t count) { return static_cast<double>(count); }
const Result& result_of(const Trial& trial) { return trial.runs.front().result; }
std::string name_of(const Trial& trial) { return fmt::format("{} with {}", trial.controller_name, trial.paths_name); }

Chart over_time(std::string title, Unit unit) {
    return {.title = std::move(title), .x = {Unit::nanoseconds, Scale::linear, "virtual time"}, .y = {unit}};
}

Series levels(std::string name, const Result& result, std::uint64_t Sample::*level) {
    Series series{std::move(name)};
    for (const Sample& sample : result.trace) series.points.push_back({nanoseconds_in(sample.at), real(sample.*level)});
    return series;
}

Series windows(std::string name, const Result& result, std::uint64_t Sample::*window) {
    Series series = levels(std::move(name), result, window);
    std::erase_if(series.points, [](Point point) { return point.y == 0; });
    return series;
}

// Of a count of bytes.
template <typename Count>
Series bit_rate(std::string name, const Result& result, Count count) {
    Series series{std::move(name)};
    for (std::size_t i = 0; i + 1 < result.trace.size(); i += kSamplesPerRate) {
        const Sample& from = result.trace[i];
        const Sample& to = result.trace[std::min(i + kSamplesPerRate, result.trace.size() - 1)];
        series.points.push_back(
            {nanoseconds_in(from.at + to.at) / 2, 8e9 * (count(to) - count(from)) / nanoseconds_in(to.at - from.at)});
    }
    return series;
}

Series completion_times(const Trial& trial) {
    std::vector<double> times;
    for (const fabric::FlowResult& flow : result_of(trial).flows) {
        if (flow.completion_time) times.push_back(nanoseconds_in(*flow.completion_time));
    }
    std::ranges::sort(times);
    Series series{name_of(trial)};
    for (std::size_t step = 0; step <= kPercentiles && !times.empty(); ++step) {
        series.points.push_back(
            {real(step) / kPercentiles, times[std::min(step * times.size() / kPercentiles, times.size() - 1)]});
    }
    return series;
}

std::vector<Chart> comparison(std::span<const Trial> trials) {
    Chart flows{"Flow completion time", {Unit::share, Scale::linear, "percentile"}, {Unit::nanoseconds}};
    Chart delivered = over_time("Payload delivered", Unit::bits_per_second);
    Chart queues = over_time("Deepest switch queue", Unit::bytes);
    Chart window = over_time("Median congestion window", Unit::bytes);
    window.y.scale = Scale::logarithmic;  // a controller that works by credit leaves its window wide open
    for (const Trial& trial : trials) {
        const Result& result = result_of(trial);
        flows.series.push_back(completion_times(trial));
        delivered.series.push_back(
            bit_rate(name_of(trial), result, [](const Sample& sample) { return real(sample.bytes_delivered); }));
        queues.series.push_back(levels(name_of(trial), result, &Sample::deepest_queue));
        window.series.push_back(windows(name_of(trial), result, &Sample::median_window));
    }
    return {flows, delivered, queues, window};
}

// Neighbouring spines share a band if there are many.
Chart path_use(const Trial& trial, std::size_t spines) {
    Chart chart = over_time(name_of(trial), Unit::bits_per_second);
    chart.stacked = true;
    const std::size_t band = (spines + 2 * kColours - 1) / (2 * kColours);
    for (std::size_t first = 0; first < spines; first += band) {
        const std::size_t count = std::min(band, spines - first);
        const std::string name = count == 1 ? std::to_string(first) : fmt::format("{}-{}", first, first + count - 1);
        chart.series.push_back(bit_rate("spine " + name, result_of(trial), [&](const Sample& sample) {
            const auto bytes = std::span{sample.spine_bytes}.subspan(first, count);
            return std::accumulate(bytes.begin(), bytes.end(), 0.0);
        }));
    }
    return chart;
}

Chart window_spread(const Trial& trial) {
    Chart chart = over_time(name_of(trial), Unit::bytes);
    chart.series = {windows("median", result_of(trial), &Sample::median_window),
                    windows("largest", result_of(trial), &Sample::largest_window),
                    windows("least", result_of(trial), &Sample::least_window)};
    return chart;
}

Facts describe(const fabric::Scenario& scenario, const Result& result) {
    const fabric::Fabric& network = scenario.fabric;
    return {
        {"hosts", fmt::format("{}, {} on a leaf", network.hosts, network.hosts_per_leaf)},
        {"spines", fmt::format("{}, {} of them degraded", network.spines, network.degraded_spines)},
        {"links", fmt::format("{} Gb/s, {}", network.link_gbps, readable_time(nanoseconds_in(network.link_latency)))},
        {"unloaded round trip", readable_time(nanoseconds_in(result.base_rtt))},
        {"a full queue", network.pfc        ? "pauses"
                         : network.trimming ? "trims"
                                            : "drops"},
        {"payload of a packet", readable_bytes(network.payload_mtu)},
        {"link faults", fmt::format("{} changes, {} pause storms", network.changes.size(), network.storms.size())},
        {"seed", std::to_string(scenario.seed)}};
}

}  // namespace

void write_sim_page(ReportFile& file, const fabric::Scenario& scenario, std::span<const Trial> trials) {
    if (trials.empty()) return;
    double bytes = 0;
    for (const fabric::Flow& flow : scenario.flows) bytes += real(flow.bytes);
    const Result& first = result_of(trials[0]);
    Page page{"Spindrift fabric model",
              fmt::format("{} flows, {} in all, on {} hosts and {} spines at {} Gb/s. The ideal time is {}.",
                          scenario.flows.size(), readable_bytes(bytes), scenario.fabric.hosts, scenario.fabric.spines,
                          scenario.fabric.link_gbps, readable_time(nanoseconds_in(first.ideal)))};
    std::vector<Chart> paths;
    std::vector<Chart> spreads;
    for (const Trial& trial : trials) {
        for (const auto& [seed, result] : trial.runs) {
            if (result.succeeded()) continue;
            page.warning(fmt::format("{}, seed {}: {} flows did not complete, and {} had wrong bytes.", name_of(trial),
                                     seed, result.flows.size() - result.completed, result.mismatches));
        }
        paths.push_back(path_use(trial, scenario.fabric.spines));
        spreads.push_back(window_spread(trial));
    }

    const std::vector<Row> rows = comparison_rows(trials);
    page.table(rows.front(), {rows.begin() + 1, rows.end()});
    if (trials[0].runs.size() > 1) {
        page.paragraph(
            fmt::format("The table gives means of {} seeds; the charts show the first.", trials[0].runs.size()));
    }
    page.charts(comparison(trials));
    page.heading("Path use");
    page.paragraph("Each band is the traffic through one spine. Bands of equal height mean that the load is balanced.");
    page.charts(paths);
    page.heading("Congestion windows");
    page.paragraph(
        "These are the windows of the flows that have packets in flight. The closer they are to each other, the more "
        "fairly the flows share the fabric.");
    page.charts(spreads);

    file.write(std::move(page), describe(scenario, first));
}

}  // namespace spindrift::apps::report
