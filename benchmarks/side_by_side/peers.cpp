// Every stack on every kind of work.
#include <fmt/core.h>

#include "benchmarks/side_by_side/bar_chart.hpp"
#include "benchmarks/side_by_side/contenders.hpp"
#include "benchmarks/side_by_side/groups.hpp"

namespace spindrift::bench {
namespace {

using enum Figure;

constexpr std::array kFigures{p50, p99, p999, rate, bandwidth};

struct Event {
    std::string title;
    Work work;
    Figure decides;
};

const std::array<Event, 5> kEvents{{
    {"8 B write, depth 1", kOneWrite, p50},
    {"Fetch-add, depth 1", kOneFetchAdd, p50},
    {"8 B writes, depth 256", kSmallWrites, rate},
    {"1 MiB writes, depth 8", kLargeWrites, bandwidth},
    {"1 MiB reads, depth 8", kLargeReads, bandwidth},
}};

// Stacks that cross the same kind of link. Spindrift comes first, and the others are set against it.
struct League {
    std::string title;
    std::function<std::vector<Contender>(const Work&)> field;
};

// The bare port only writes. It stands in for reads and atomics, and the rounds run it once.
std::vector<League> leagues(TwoProcesses& two) {
    return {
        {"Shared memory",
         [&](const Work& work) {
             return std::vector{two.spindrift(work, "memif"), two.spindrift(work.raw(), "memif"), two.ucx(work, "sm"),
                                two.libfabric(work, "shm")};
         }},
        {"A veth pair",
         [&](const Work& work) {
             return std::vector{two.spindrift(work, "af_xdp"),      two.spindrift(work.raw(), "af_xdp"),
                                two.spindrift(work, "udp"),         two.ucx(work, "tcp"),
                                two.libfabric(work, "tcp;ofi_rxm"), two.libfabric(work, "udp;ofi_rxd")};
         }},
    };
}

// How many times as fast as the other Spindrift is.
std::optional<double> lead_of(const Record& spindrift, const Record& other, Figure figure) {
    if (spindrift.results.empty() || other.results.empty()) return std::nullopt;
    const double ratio = spindrift.best(figure) / other.best(figure);
    return is_latency(figure) ? 1 / ratio : ratio;
}

void tabulate(const League& league, const Rounds& rounds, Findings& findings) {
    std::vector<Cells> lines{{league.title, "Stack", "p50, µs", "p99, µs", "p999, µs", "M/s", "Gb/s", "Spindrift"}};
    for (const Event& event : kEvents) {
        const std::vector<Contender> field = league.field(event.work);
        for (const Contender& contender : field) {
            const Record& record = rounds[contender];
            Cells line{&contender == &field.front() ? event.title : "", contender.label};
            Json json;
            json.set("link", league.title).set("work", event.title).set("stack", contender.label);
            for (const Figure figure : kFigures) {
                line.push_back(record.results.empty() ? record.excuse() : three_digits(record.best(figure)));
                json.set(name_of(figure), record.to_json(figure));
            }
            const std::optional<double> lead = lead_of(rounds[field.front()], record, event.decides);
            if (contender.foreign && lead) {
                const bool loses = *lead < 1;
                line.push_back(bold_if(
                    loses, fmt::format("{}, {}×", loses ? "loses" : "wins", three_digits(loses ? 1 / *lead : *lead))));
                json.set("spindrift_lead", *lead);
            }
            lines.push_back(line);
            findings.rows.push(json);
        }
    }
    findings.text += (findings.text.empty() ? "" : "\n") + markdown_table(lines);
}

BarChart::Bar bar_of(const Record& record, Figure figure) {
    if (record.results.empty()) return {0, record.excuse()};
    const std::string tail = is_latency(figure) ? fmt::format(" ({})", three_digits(record.best(p999))) : "";
    return {record.best(figure), three_digits(record.best(figure)) + tail};
}

BarChart::Band band_of(const League& league, const Rounds& rounds) {
    using enum BarChart::Colour;
    BarChart::Band band{league.title};
    for (const Contender& contender : league.field(kEvents.front().work)) {
        const bool bare = contender.label.starts_with("raw");
        band.lines.push_back({contender.label, contender.foreign ? theirs : bare ? floor : ours});
    }
    for (const Event& event : kEvents) {
        auto line = band.lines.begin();
        for (const Contender& each : league.field(event.work))
            line++->bars.push_back(bar_of(rounds[each], event.decides));
    }
    return band;
}

}  // namespace

Findings compare_with_peers(const Method& method) {
    TwoProcesses two{method};
    std::vector<Contender> everyone;
    BarChart chart{.caption = fmt::format("Two processes on one machine; the best of {} alternating rounds of {} s. "
                                          "Each panel has its own scale. raw is the port with no transport.",
                                          method.rounds, method.seconds)};
    for (const Event& event : kEvents) {
        for (const League& league : leagues(two)) std::ranges::copy(league.field(event.work), back_inserter(everyone));
        chart.columns.push_back({event.title, is_latency(event.decides)
                                                  ? "p50 (p999), µs; less is better"
                                                  : fmt::format("{}; more is better", unit_of(event.decides))});
    }
    const Rounds rounds{method, everyone};

    Findings findings;
    for (const League& league : leagues(two)) {
        tabulate(league, rounds, findings);
        chart.bands.push_back(band_of(league, rounds));
    }
    rounds.own_up(findings);
    findings.chart = to_svg(chart);
    return findings;
}

}  // namespace spindrift::bench
