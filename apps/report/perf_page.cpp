#include "apps/report/perf_page.hpp"

#include <fmt/core.h>

#include <bit>
#include <cmath>

#include "apps/frame/readable.hpp"
#include "base/text.hpp"

namespace spindrift::apps::report {
namespace {

using Sweep = std::span<const Measurement>;

double real(std::uint64_t count) { return static_cast<double>(count); }
double size_of(const Measurement& one) { return real(one.run.work.size); }
std::string name_of(const Measurement& one) {
    const std::uint64_t size = one.run.work.size;
    return size < 1024 || !std::has_single_bit(size) ? fmt::format("{} B", size) : readable_bytes(real(size));
}
double latency_at(const Measurement& one, double share) { return one.tally.percentile(share); }
double bit_rate(const Measurement& one) { return 8 * size_of(one) * one.tally.per_second(); }

// As far into the tail as there are samples.
Series percentiles(const Measurement& one) {
    constexpr double kStepsPerNine = 16;
    Series series{name_of(one)};
    const double nines = std::min(6.0, std::log10(real(one.tally.count())));
    for (int step = 0; step <= nines * kStepsPerNine; ++step) {
        const double share = 1 - std::pow(10, -step / kStepsPerNine);
        series.points.push_back({share, latency_at(one, share)});
    }
    return series;
}

Chart by_percentile(Sweep sweep) {
    Chart chart{
        "Round trip by percentile", {Unit::share, Scale::tail, "percentile"}, {Unit::nanoseconds, Scale::logarithmic}};
    const std::size_t lines = std::min(sweep.size(), kColours - 2);
    for (std::size_t line = 0; line < lines; ++line) {
        chart.series.push_back(percentiles(sweep[line * (sweep.size() - 1) / std::max<std::size_t>(lines - 1, 1)]));
    }
    return chart;
}

Chart distribution(const Measurement& one) {
    Chart chart{"Cumulative distribution of round trips",
                {Unit::nanoseconds, Scale::logarithmic, "round trip"},
                {Unit::share},
                {{name_of(one)}}};
    double so_far = 0;
    one.tally.latency.for_each([&](std::uint64_t time, std::uint64_t count) {
        so_far += real(count);
        chart.series[0].points.push_back({real(time), so_far / real(one.tally.count())});
    });
    return chart;
}

std::vector<Chart> by_size(Sweep sweep) {
    const Axis size{Unit::bytes, Scale::logarithmic, "size of an operation"};
    Chart latency{"Round trip by size", size, {Unit::nanoseconds, Scale::logarithmic}, {{"p50"}, {"p99"}, {"p99.9"}}};
    Chart payload{"Payload rate", size, {Unit::bits_per_second}, {{"payload"}}};
    Chart operations{"Operations a second", size, {Unit::count, Scale::logarithmic}, {{"operations"}}};
    std::vector<const Measurement*> rising;
    for (const Measurement& one : sweep) rising.push_back(&one);
    std::ranges::sort(rising, {}, [](const Measurement* one) { return one->run.work.size; });
    for (const Measurement* one : rising) {
        latency.series[0].points.push_back({size_of(*one), latency_at(*one, 0.5)});
        latency.series[1].points.push_back({size_of(*one), latency_at(*one, 0.99)});
        latency.series[2].points.push_back({size_of(*one), latency_at(*one, 0.999)});
        payload.series[0].points.push_back({size_of(*one), bit_rate(*one)});
        operations.series[0].points.push_back({size_of(*one), one->tally.per_second()});
    }
    return {latency, payload, operations};
}

void add_results(Page& page, Sweep sweep) {
    std::vector<Row> rows;
    NamedCounters counters;
    for (const Measurement& one : sweep) {
        Row& row = rows.emplace_back(Row{name_of(one), std::to_string(one.tally.count()),
                                         readable_count(one.tally.per_second()), readable_bit_rate(bit_rate(one))});
        for (const double share : {0.5, 0.99, 0.999, 1.0}) row.push_back(readable_time(latency_at(one, share)));
        row.insert(row.end(), {std::to_string(one.tally.errors), std::to_string(one.tally.mismatches)});
        for (const auto& [name, value] : one.tally.counters) counters[name] += value;
    }
    page.heading("Results");
    page.table({"size", "count", "ops/s", "payload", "p50", "p99", "p99.9", "max", "errors", "wrong"}, rows);

    Facts risen;
    for (const auto& [name, value] : counters) {
        if (value != 0) risen.emplace_back(name, std::to_string(value));
    }
    page.heading("The initiator's counters");
    page.facts(risen);
}

void add_breakdown(Page& page, const Measurement& one) {
    const Breakdown& breakdown = one.tally.breakdown;
    if (breakdown.empty()) return;
    page.heading(fmt::format("Where the time goes, at {}", name_of(one)));
    page.paragraph(breakdown.sentence());
    std::vector<Bar> bars;
    for (const Breakdown::Split& split : breakdown.splits()) {
        bars.push_back(
            {fmt::format("{}: {}", split.name, readable_time(split.total)), {split.parts.begin(), split.parts.end()}});
    }
    page.bars(Breakdown::kNames, bars);
}

}  // namespace

void write_perf_page(ReportFile& file, Sweep sweep, const std::string& setup, const settings::Settings& settings) {
    const Measurement& first = sweep.front();
    const Run& run = first.run;
    Page page{fmt::format("Spindrift {}, depth {}", run.work.name(), run.work.depth), setup};
    for (const Measurement& one : sweep) {
        if (one.tally.clean()) continue;
        page.warning(fmt::format("At {}, {} operations failed and {} had wrong bytes. {}", name_of(one),
                                 one.tally.errors, one.tally.mismatches, one.tally.first_error));
    }
    const Measurement& fastest = *std::ranges::max_element(sweep, {}, bit_rate);
    page.headline({{"median at " + name_of(first), readable_time(latency_at(first, 0.5))},
                   {"p99 at " + name_of(first), readable_time(latency_at(first, 0.99))},
                   {"p99.9 at " + name_of(first), readable_time(latency_at(first, 0.999))},
                   {"operations a second at " + name_of(first), readable_count(first.tally.per_second())},
                   {"payload at " + name_of(fastest), readable_bit_rate(bit_rate(fastest))}});

    std::vector<Chart> charts = sweep.size() > 1 ? by_size(sweep) : std::vector{distribution(first)};
    charts.insert(charts.begin(), by_percentile(sweep));
    page.charts(charts);
    if (sweep.size() == 1) page.paragraph("With --sweep, this page also charts latency and rates by size.");
    for (const Measurement& one : sweep) add_breakdown(page, one);
    add_results(page, sweep);

    Facts facts{
        {"set-up", setup},
        {"latency",
         run.rate > 0
             ? fmt::format("a round trip, from each operation's scheduled start ({} a second) to its completion",
                           run.rate)
             : "a round trip, from each post to its completion"},
        {"each size",
         fmt::format("{}, after a warm-up of {}", format_duration(run.duration), format_duration(run.warm_up))},
        {"bytes verified", run.work.verify ? "yes" : "no"}};
    std::map<std::string, std::string> chosen = settings.chosen;
    chosen.try_emplace("cc", cc::controller("")->name);
    chosen.try_emplace("paths", cc::path_policy("")->name);
    facts.insert(facts.end(), chosen.begin(), chosen.end());
    file.write(std::move(page), facts);
}

}  // namespace spindrift::apps::report
