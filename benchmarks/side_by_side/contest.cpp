#include "benchmarks/side_by_side/contest.hpp"

#include <fmt/core.h>

namespace spindrift::bench {
namespace {

bool is_met(Target target, double ratio) {
    if (target.kind == Target::Kind::none) return true;
    return target.kind == Target::Kind::at_least ? ratio >= target.ratio : ratio <= target.ratio;
}

std::string text_of(Target target) {
    if (target.kind == Target::Kind::none) return {};
    return fmt::format("at {} {}", target.kind == Target::Kind::at_least ? "least" : "most", target.ratio);
}

std::string cell_of(const Record& record, Figure figure) {
    if (record.results.empty()) return record.excuse();
    return fmt::format("{} {} ({})", three_digits(record.best(figure)), unit_of(figure),
                       three_digits(record.median(figure)));
}

}  // namespace

Findings hold_contest(const Method& method, const std::vector<Row>& rows) {
    std::vector<Contender> contenders;
    for (const Row& row : rows) contenders.insert(contenders.end(), {row.baseline, row.subject});
    const Rounds rounds{method, contenders};

    Findings findings;
    std::vector<Cells> lines{{"Work", "Spindrift", "Against", "Its figure", "Ratio", "Target", ""}};
    for (const Row& row : rows) {
        const Record& subject = rounds[row.subject];
        const Record& baseline = rounds[row.baseline];
        Cells line{is_latency(row.figure) ? fmt::format("{}: {}", row.work, name_of(row.figure)) : row.work,
                   cell_of(subject, row.figure), row.baseline.label, cell_of(baseline, row.figure)};
        Json json;
        json.set("work", row.work).set("figure", name_of(row.figure)).set("against", row.baseline.label);
        json.set("spindrift", subject.to_json(row.figure)).set("baseline", baseline.to_json(row.figure));

        std::string ratio_cell;
        std::string verdict;
        if (row.target.kind != Target::Kind::none) json.set("target", text_of(row.target));
        if (!subject.results.empty() && !baseline.results.empty()) {
            const double ratio = subject.best(row.figure) / baseline.best(row.figure);
            const bool met = is_met(row.target, ratio);
            ratio_cell = bold_if(!met, three_digits(ratio));
            json.set("ratio", ratio);
            if (row.target.kind != Target::Kind::none) {
                verdict = met ? "met" : "missed";
                json.set("met", met);
            }
        }
        line.insert(line.end(), {ratio_cell, text_of(row.target), verdict});
        lines.push_back(line);
        findings.rows.push(json);
    }
    findings.text = markdown_table(lines);
    rounds.own_up(findings);
    return findings;
}

}  // namespace spindrift::bench
