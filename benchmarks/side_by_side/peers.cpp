// Every stack on every kind of work.
#include <fmt/core.h>

#include <algorithm>
#include <span>

#include "benchmarks/side_by_side/bar_chart.hpp"
#include "benchmarks/side_by_side/contenders.hpp"
#include "benchmarks/side_by_side/contest.hpp"
#include "benchmarks/side_by_side/cpu_time.hpp"
#include "benchmarks/side_by_side/groups.hpp"

namespace spindrift::bench {
namespace {

using enum Figure;

constexpr std::array kFigures{p50, p99, p999, rate, bandwidth, cpu};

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

// Stacks that cross the same kind of link. Spindrift's default port comes first.
struct League {
    std::string title;
    std::function<std::vector<Contender>(const Work&)> stacks;
    Contender stream;  // takes part only in bulk

    std::vector<Contender> field(const Event& event) const {
        std::vector<Contender> all = stacks(event.work);
        if (event.decides != bandwidth) return all;
        all.push_back(stream);
        std::ranges::transform(all, all.begin(), with_cpu_time);
        return all;
    }
};

// The bare port only writes. It stands in for reads and atomics, and the rounds run it once.
std::vector<League> leagues(TwoProcesses& two) {
    return {
        {"One host",
         [&](const Work& work) {
             return std::vector{two.spindrift_on_one_host(work), two.spindrift(work, "memif"),
                                two.spindrift(work.raw(), "memif"), two.ucx(work, "sm"), two.libfabric(work, "shm")};
         },
         two.tcp_stream(true)},
        {"A veth pair",
         [&](const Work& work) {
             return std::vector{two.spindrift(work, "udp"),
                                two.spindrift(work, "af_packet"),
                                two.spindrift(work, "af_xdp"),
                                two.spindrift(work.raw(), "af_xdp"),
                                two.ucx(work, "tcp"),
                                two.libfabric(work, "tcp;ofi_rxm"),
                                two.libfabric(work, "udp;ofi_rxd")};
         },
         two.tcp_stream()},
    };
}

std::vector<Row> targets_on_veth(TwoProcesses& two) {
    const Contender tcp = with_cpu_time(two.tcp_stream());
    std::vector<Row> rows;
    const auto bulk = [&](const std::string& title, const Work& work, const std::string& port, Target target) {
        const Contender subject = with_cpu_time(two.spindrift(work, port));
        rows.push_back({title, bandwidth, subject, tcp, target});
        rows.push_back({title, cpu, subject, tcp});
    };
    bulk("1 MiB writes on udp", kLargeWrites, "udp", at_least(0.8));
    bulk("1 MiB reads on udp", kLargeReads, "udp", at_least(0.7));
    bulk("1 MiB writes on af_packet", kLargeWrites, "af_packet", at_least(0.7));
    rows.push_back(
        {"8 B writes on udp, depth 256", rate, two.spindrift(kSmallWrites, "udp"), two.ucx(kSmallWrites, "tcp")});
    rows.push_back({"8 B write on udp, depth 1", p50, two.spindrift(kOneWrite, "udp"), two.ucx(kOneWrite, "tcp")});
    return rows;
}

bool is_bare(const Contender& contender) { return contender.label.starts_with("raw"); }

// How many times as fast as the other the fastest of these ports is.
std::optional<double> lead_of(std::span<const Contender> ports, const Record& other, const Rounds& rounds,
                              Figure figure) {
    std::optional<double> lead;
    for (const Contender& port : ports) {
        if (port.foreign || is_bare(port) || !rounds[port].has(figure) || !other.has(figure)) continue;
        const double ratio = rounds[port].best(figure) / other.best(figure);
        lead = std::max(lead.value_or(0), is_latency(figure) ? 1 / ratio : ratio);
    }
    return lead;
}

std::string verdict_on(double lead) {
    return lead < 1 ? bold_if(true, fmt::format("loses, {}×", three_digits(1 / lead)))
                    : fmt::format("wins, {}×", three_digits(lead));
}

Findings tabulate(const League& league, const Rounds& rounds) {
    Findings findings;
    std::vector<Cells> lines{{league.title, "Stack", "p50, µs", "p99, µs", "p999, µs", "M/s", "Gb/s", "CPU s/GB",
                              "The default port", "The best port"}};
    for (const Event& event : kEvents) {
        const std::vector<Contender> field = league.field(event);
        for (const Contender& contender : field) {
            const Record& record = rounds[contender];
            Cells line{&contender == &field.front() ? event.title : "", contender.label};
            Json json;
            json.set("link", league.title).set("work", event.title).set("stack", contender.label);
            for (const Figure figure : kFigures) {
                const std::string absent = record.results.empty() ? record.excuse() : "";
                line.push_back(record.has(figure) ? three_digits(record.score(figure)) : absent);
                json.set(name_of(figure), record.to_json(figure));
            }
            const std::span<const Contender> all{field};
            for (const auto& [key, ports] : {std::pair{"default_port_lead", all.first(1)}, {"best_port_lead", all}}) {
                const auto lead = contender.foreign ? lead_of(ports, record, rounds, event.decides) : std::nullopt;
                line.push_back(lead ? verdict_on(*lead) : "");
                if (lead) json.set(key, *lead);
            }
            lines.push_back(line);
            findings.rows.push(json);
        }
    }
    findings.text = markdown_table(lines);
    return findings;
}

BarChart::Bar bar_of(const Record& record, Figure figure) {
    if (record.results.empty()) return {0, record.excuse()};
    const std::string tail = is_latency(figure) ? fmt::format(" ({})", three_digits(record.best(p999))) : "";
    return {record.best(figure), three_digits(record.best(figure)) + tail};
}

BarChart::Band band_of(const League& league, const Rounds& rounds) {
    using enum BarChart::Colour;
    BarChart::Band band{league.title};
    for (const Contender& contender : league.field(kEvents.back())) {
        band.lines.push_back({contender.label, contender.foreign ? theirs : is_bare(contender) ? floor : ours});
    }
    for (const Event& event : kEvents) {
        auto line = band.lines.begin();
        for (const Contender& each : league.field(event)) line++->bars.push_back(bar_of(rounds[each], event.decides));
        for (; line != band.lines.end(); ++line) line->bars.emplace_back();
    }
    return band;
}

}  // namespace

Findings compare_with_tcp(const Method& method) {
    TwoProcesses two{method};
    return hold_contest(method, targets_on_veth(two));
}

Findings compare_with_peers(const Method& method) {
    TwoProcesses two{method};
    std::vector<Contender> everyone;
    BarChart chart{.caption = fmt::format("Two processes on one machine; the best of {} alternating rounds of {} s. "
                                          "Each panel has its own scale. raw is the port with no transport.",
                                          method.rounds, method.seconds)};
    for (const Event& event : kEvents) {
        for (const League& league : leagues(two)) std::ranges::copy(league.field(event), back_inserter(everyone));
        chart.columns.push_back({event.title, is_latency(event.decides)
                                                  ? "p50 (p999), µs; less is better"
                                                  : fmt::format("{}; more is better", unit_of(event.decides))});
    }
    const Rounds rounds{method, everyone};

    Findings findings;
    for (const League& league : leagues(two)) {
        findings.append(tabulate(league, rounds));
        chart.bands.push_back(band_of(league, rounds));
    }
    findings.append(judge(rounds, targets_on_veth(two)));
    rounds.own_up(findings);
    findings.chart = to_svg(chart);
    if (testing::Host::available()) {
        findings.append(compare_through_routers(method));
        findings.append(measure_outage_of_a_path(method));
    }
    return findings;
}

}  // namespace spindrift::bench
