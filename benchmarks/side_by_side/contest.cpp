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
    if (!record.has(figure)) return record.excuse();
    const std::string score = fmt::format("{} {}", three_digits(record.score(figure)), unit_of(figure));
    return is_cost(figure) ? score : fmt::format("{} ({})", score, three_digits(record.median(figure)));
}

// What the target applies to.
std::optional<double> outcome_of(const Rounds& rounds, const Row& row) {
    const Record& subject = rounds[row.subject];
    if (!subject.has(row.figure)) return std::nullopt;
    if (!row.baseline) return subject.score(row.figure);
    const Record& baseline = rounds[*row.baseline];
    if (!baseline.has(row.figure)) return std::nullopt;
    return subject.score(row.figure) / baseline.score(row.figure);
}

}  // namespace

std::vector<Contender> contenders_in(const std::vector<Row>& rows) {
    std::vector<Contender> contenders;
    for (const Row& row : rows) {
        if (row.baseline) contenders.push_back(*row.baseline);
        contenders.push_back(row.subject);
    }
    return contenders;
}

Findings judge(const Rounds& rounds, const std::vector<Row>& rows) {
    Findings findings;
    std::vector<Cells> lines{{"Work", "Spindrift", "Against", "Its figure", "Ratio", "Target", ""}};
    for (const Row& row : rows) {
        const Target target = row.target;
        const std::optional<double> outcome = outcome_of(rounds, row);
        const bool met = !outcome || is_met(target, *outcome);
        Cells line{less_is_better(row.figure) ? fmt::format("{}: {}", row.work, name_of(row.figure)) : row.work,
                   bold_if(!met && !row.baseline, cell_of(rounds[row.subject], row.figure))};
        Json json;
        json.set("work", row.work).set("figure", name_of(row.figure));
        json.set("spindrift", rounds[row.subject].to_json(row.figure));

        if (row.baseline) {
            const Record& baseline = rounds[*row.baseline];
            line.insert(line.end(), {row.baseline->label, cell_of(baseline, row.figure),
                                     outcome ? bold_if(!met, three_digits(*outcome)) : ""});
            json.set("against", row.baseline->label).set("baseline", baseline.to_json(row.figure));
            if (outcome) json.set("ratio", *outcome);
        } else {
            line.insert(line.end(), 3, "");
        }
        if (target.kind != Target::Kind::none) {
            line.insert(line.end(), {text_of(target), !outcome ? "" : met ? "met" : "missed"});
            json.set("target", text_of(target));
            if (outcome) json.set("met", met);
        }
        lines.push_back(line);
        findings.rows.push(json);
    }
    findings.text = markdown_table(lines);
    return findings;
}

Findings hold_contest(const Method& method, const std::vector<Row>& rows) {
    const Rounds rounds{method, contenders_in(rows)};
    Findings findings = judge(rounds, rows);
    rounds.own_up(findings);
    return findings;
}

}  // namespace spindrift::bench
