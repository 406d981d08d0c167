#include <numeric>

#include "apps/frame/readable.hpp"
#include "apps/sim/figures.hpp"
#include "apps/sim/output.hpp"

namespace spindrift::apps::sim {
namespace {

using namespace report;
using fabric::Picoseconds;
using fabric::Result;
using fabric::Sample;

constexpr std::size_t kSamplesPerRate = 4;  // one alone holds too few packets to give a steady rate
constexpr std::size_t kPercentiles = 200;

double nanoseconds_in(Picoseconds time) { return 1e3 * fabric::in_microseconds(time); }
double real(std::uint64_t count) { return static_cast<double>(count); }
const Result& result_of(const Trial& trial) { return trial.runs.front().result; }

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
    Series series{trial.name()};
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
            bit_rate(trial.name(), result, [](const Sample& sample) { return real(sample.bytes_delivered); }));
        queues.series.push_back(levels(trial.name(), result, &Sample::deepest_queue));
        window.series.push_back(windows(trial.name(), result, &Sample::median_window));
    }
    if (!trials[0].setup->has_flows()) return {delivered, queues, window};
    return {flows, delivered, queues, window};
}

// Neighbouring spines share a band if there are many.
Chart path_use(const Trial& trial) {
    const std::size_t spines = trial.setup->scenario.fabric.all_spines();
    Chart chart = over_time(trial.name(), Unit::bits_per_second);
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
    Chart chart = over_time(trial.name(), Unit::bytes);
    chart.series = {windows("median", result_of(trial), &Sample::median_window),
                    windows("largest", result_of(trial), &Sample::largest_window),
                    windows("least", result_of(trial), &Sample::least_window)};
    return chart;
}

std::vector<Chart> slowdown_by_size(std::span<const Trial> trials) {
    const Axis size{Unit::bytes, Scale::logarithmic, "flow size, up to"};
    const Axis slowdown{Unit::ratio, Scale::logarithmic};
    Chart mean{"Mean slowdown", size, slowdown};
    Chart tail{"99th percentile slowdown", size, slowdown};
    for (const Trial& trial : trials) {
        mean.series.push_back({trial.name()});
        tail.series.push_back({trial.name()});
        for (const SizeClass& each : size_classes(trial)) {
            mean.series.back().points.push_back({real(each.most_bytes), each.mean.mean, each.mean.margin});
            tail.series.back().points.push_back({real(each.most_bytes), each.p99.mean, each.p99.margin});
        }
    }
    return {mean, tail};
}

// A swept value as a place on an axis.
std::optional<std::pair<double, Unit>> quantity_of(const std::string& text) {
    const auto attempt = [](auto read) -> std::optional<double> {
        try {
            return static_cast<double>(read());
        } catch (const InputError&) {
            return std::nullopt;
        }
    };
    if (const auto number = attempt([&] { return parse_number(text, 0, 1e18); })) return {{*number, Unit::count}};
    if (const auto bytes = attempt([&] { return parse_size(text, UINT64_MAX); })) return {{*bytes, Unit::bytes}};
    if (const auto time = attempt([&] { return parse_duration(text).count(); })) return {{*time, Unit::nanoseconds}};
    if (const auto share = attempt([&] { return parse_probability(text); })) return {{*share, Unit::count}};
    return std::nullopt;
}

// Against the first swept flag, if its values are numbers.
std::vector<Chart> sweep_charts(std::span<const Trial> trials) {
    if (trials[0].setup->swept.empty()) return {};
    Axis x{.title = trials[0].setup->swept[0].first};
    std::multimap<double, const Trial*> by_value;
    for (const Trial& trial : trials) {
        const auto quantity = quantity_of(trial.setup->swept[0].second);
        if (!quantity) return {};
        by_value.emplace(quantity->first, &trial);
        x.unit = std::max(x.unit, quantity->second);
    }
    if (const double least = by_value.begin()->first; least > 0 && by_value.rbegin()->first >= 32 * least)
        x.scale = Scale::logarithmic;

    std::vector<Chart> charts;
    for (const std::string_view key :
         {"makespan_us", "mean_fct_us", "mean_slowdown", "p99_slowdown", "time_us", "retransmits"}) {
        const Figure& shown = figure(key);
        if (!shown.exists_in(trials[0])) continue;
        const bool is_time = key.ends_with("_us");
        const double factor = is_time ? 1e3 : 1;
        const Unit unit = shown.decimals > 0 ? Unit::ratio : Unit::count;
        const Axis y{is_time ? Unit::nanoseconds : unit, Scale::linear, std::string{is_time ? key : ""}};
        Chart& chart = charts.emplace_back(Chart{std::string{split(shown.label, ",")[0]}, x, y});
        for (const auto& [value, trial] : by_value) {
            const std::string name = trial->name(1);
            auto series = std::ranges::find(chart.series, name, &Series::name);
            if (series == chart.series.end()) series = chart.series.insert(series, {name});
            const Estimate estimate = shown.over(*trial);
            series->points.push_back({value, factor * estimate.mean, factor * estimate.margin});
        }
    }
    return charts;
}

std::string subtitle(const Trial& trial) {
    const fabric::Scenario& scenario = trial.setup->scenario;
    const Run& run = trial.runs.front();
    std::string text =
        fmt::format("{} flows, {} in all, on {} hosts and {} spines at {} Gb/s. The ideal time is {}.", run.flow_count,
                    readable_bytes(real(run.bytes)), scenario.fabric.hosts, scenario.fabric.all_spines(),
                    scenario.fabric.link_gbps, readable_time(nanoseconds_in(run.result.ideal)));
    if (const auto& group = scenario.collective) {
        text = fmt::format("{} of {} among {} ranks. {}", collective::kKinds[group->workload.kind],
                           readable_bytes(real(group->workload.bytes)), group->ranks, run.flow_count > 0 ? text : "");
    }
    return trial.setup->swept.empty() && !trial.setup->arrivals ? text : "The first run: " + text;
}

void add_table(Page& page, const std::vector<Row>& rows) { page.table(rows.front(), {rows.begin() + 1, rows.end()}); }

Facts describe(const fabric::Scenario& scenario, const Result& result) {
    const fabric::Fabric& network = scenario.fabric;
    return {{"hosts", fmt::format("{}, {} on a leaf", network.hosts, network.hosts_per_leaf)},
            {"spines", fmt::format("{}, {} of them degraded", network.all_spines(), network.degraded_spines)},
            {"pods, cores and planes", fmt::format("{}, {} and {}", network.pods, network.cores, network.planes)},
            {"links of hosts",
             fmt::format("{} Gb/s, {}", network.link_gbps, readable_time(nanoseconds_in(network.link_latency)))},
            {"unloaded round trip", readable_time(nanoseconds_in(result.base_rtt))},
            {"a full queue", network.pfc        ? "pauses"
                             : network.trimming ? "trims"
                                                : "drops"},
            {"payload of a packet", readable_bytes(network.payload_mtu)},
            {"link faults", fmt::format("{} changes, {} pause storms", network.changes.size(), network.storms.size())},
            {"seed", std::to_string(scenario.seed)}};
}

}  // namespace

std::string slowdown_figure(std::span<const Trial> trials) { return to_svg_file(slowdown_by_size(trials)); }

void write_page(ReportFile& file, std::span<const Trial> trials) {
    Page page{"Spindrift fabric model", subtitle(trials[0])};
    std::vector<Chart> paths;
    std::vector<Chart> spreads;
    for (const Trial& trial : trials) {
        for (const Run& run : trial.runs) {
            if (run.succeeded) continue;
            const auto& group = run.result.collective;
            page.warning(
                fmt::format("{}, seed {}: {} flows did not complete, and {} had wrong bytes.{}", trial.name(), run.seed,
                            run.flow_count - run.result.completed, run.result.mismatches,
                            group && group->failed_ranks + group->mismatches != 0 ? " The collective failed." : ""));
        }
        paths.push_back(path_use(trial));
        spreads.push_back(window_spread(trial));
    }

    add_table(page, comparison_rows(trials));
    if (trials[0].runs.size() > 1) {
        page.paragraph(
            fmt::format("Tables and error bars give means of {} seeds with 95 % confidence intervals; the other charts "
                        "show the first.",
                        trials[0].runs.size()));
    }
    if (const std::vector<Chart> charts = sweep_charts(trials); !charts.empty()) page.charts(charts);
    page.charts(comparison(trials));
    if (const std::vector<Row> rows = slowdown_rows(trials); rows.size() > 1) {
        page.heading("Slowdown by size");
        page.paragraph("A flow's slowdown is its completion time over the time that it needs on an empty fabric.");
        page.charts(slowdown_by_size(trials));
        add_table(page, rows);
    }
    page.heading("Path use");
    page.paragraph("Each band is the traffic through one spine. Bands of equal height mean that the load is balanced.");
    page.charts(paths);
    page.heading("Congestion windows");
    page.paragraph(
        "These are the windows of the flows that have packets in flight. The closer they are to each other, the more "
        "fairly the flows share the fabric.");
    page.charts(spreads);

    file.write(std::move(page), describe(trials[0].setup->scenario, result_of(trials[0])));
}

}  // namespace spindrift::apps::sim
