#include "benchmarks/side_by_side/contest.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <map>

#include "apps/frame/table.hpp"

namespace spindrift::bench {
namespace {

using Results = std::map<std::string, std::vector<Json>>;  // by contender

bool is_latency(Figure figure) { return figure == Figure::p50 || figure == Figure::p999; }

double value_of(Figure figure, const Json& result) {
    if (is_latency(figure)) return result["latency_ns"][figure == Figure::p50 ? "p50" : "p999"].number() / 1e3;
    return figure == Figure::rate ? result["ops_per_s"].number() / 1e6 : result["gbit_per_s"].number();
}

std::string unit_of(Figure figure) {
    if (is_latency(figure)) return figure == Figure::p50 ? "p50, us" : "p999, us";
    return figure == Figure::rate ? "M/s" : "Gb/s";
}

// From the best to the worst.
std::vector<double> ranked(Figure figure, const std::vector<Json>& results) {
    std::vector<double> values(results.size());
    std::ranges::transform(results, values.begin(), [&](const Json& result) { return value_of(figure, result); });
    std::ranges::sort(values);
    if (!is_latency(figure)) std::ranges::reverse(values);
    return values;
}

Results run_rounds(const Method& method, const std::vector<Row>& rows) {
    Results results;
    for (unsigned round = 1; round <= method.rounds; ++round) {
        if (isatty(STDERR_FILENO) != 0) fmt::print(stderr, "round {} of {}\r", round, method.rounds);
        for (const Row& row : rows) {
            for (const Contender* contender : {&row.baseline, &row.subject}) {
                std::vector<Json>& so_far = results[contender->name];
                if (so_far.size() < round) so_far.push_back(contender->run());
            }
        }
    }
    return results;
}

apps::Table::Row line_of(const Row& row, const Results& results) {
    const std::vector<double> subject = ranked(row.figure, results.at(row.subject.name));
    const std::vector<double> baseline = ranked(row.figure, results.at(row.baseline.name));
    const auto cell = [](const std::vector<double>& values) {
        return fmt::format("{:.3f} ({:.3f})", values.front(), values[values.size() / 2]);
    };
    const double ratio = subject.front() / baseline.front();
    apps::Table::Row line{row.work, unit_of(row.figure), cell(subject), cell(baseline), fmt::format("{:.2f}", ratio)};
    if (row.at_least || row.at_most) {
        line.push_back(row.at_least ? fmt::format("at least {}", *row.at_least)
                                    : fmt::format("at most {}", *row.at_most));
        line.emplace_back(ratio >= row.at_least.value_or(ratio) && ratio <= row.at_most.value_or(ratio) ? "met"
                                                                                                        : "MISSED");
    }
    return line;
}

}  // namespace

Json result_of(const testing::Outcome& outcome) {
    if (outcome.status != 0) throw std::runtime_error{fmt::format("{}failed:\n{}", outcome.command, outcome.err)};
    return outcome.json();
}

void hold_contest(const Method& method, const std::string& subject, const std::string& baseline,
                  const std::vector<Row>& rows) {
    const Results results = run_rounds(method, rows);
    apps::Table table{{"Work", "Figure", subject, baseline, "Ratio", "Target"}};
    for (const Row& row : rows) table.add(line_of(row, results));
    table.print();
}

}  // namespace spindrift::bench
