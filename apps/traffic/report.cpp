#include "apps/traffic/report.hpp"

#include <fmt/core.h>

#include "apps/frame/command.hpp"
#include "apps/frame/table.hpp"

namespace spindrift::apps {

Json to_json(const NamedCounters& counters) {
    Json json;
    for (const auto& [name, value] : counters) json.set(name, value);
    return json;
}

Json to_json(const Breakdown& breakdown) {
    Json json;
    for (const Breakdown::Split& split : breakdown.splits()) {
        Json parts;
        for (std::size_t part = 0; part < Breakdown::kParts; ++part)
            parts.set(Breakdown::kKeys.at(part), split.parts.at(part));
        json.set(split.key, Json{}.set("total_ns", split.total).set("parts_ns", parts));
    }
    json.set("cause", Breakdown::kKeys.at(breakdown.cause()));
    json.set("commonest_cause", Breakdown::kKeys.at(breakdown.commonest_cause()));
    return json.set("sentence", breakdown.sentence());
}

void print_breakdown(const Breakdown& breakdown) {
    const std::vector<Breakdown::Split> splits = breakdown.splits();
    const auto row = [&](std::string_view name, const auto& cell) {
        Table::Row cells{"", std::string{name}};
        for (const Breakdown::Split& split : splits) cells.emplace_back(cell(split));
        return cells;
    };
    const auto microseconds = [](double nanoseconds) { return fmt::format("{:.3f}", nanoseconds / 1e3); };
    Table table{row("microseconds", [](const auto& split) { return split.name; })};
    for (std::size_t part = 0; part < Breakdown::kParts; ++part) {
        table.add(
            row(Breakdown::kNames.at(part), [&](const auto& split) { return microseconds(split.parts.at(part)); }));
    }
    table.add(row("total", [&](const auto& split) { return microseconds(split.total); }));
    fmt::print("\n{}\n  {}\n", table.to_string(), breakdown.sentence());
}

void print_counters(const NamedCounters& counters) {
    Table table;
    for (const auto& [name, value] : counters) {
        if (value != 0) table.add({"", name, std::to_string(value)});
    }
    table.print();
}

int conclude(const Tally& tally) {
    std::fflush(stdout);
    if (tally.errors > 0) {
        fmt::print(stderr, "spindrift: failed operations: {}. The first: {}\n", tally.errors, tally.first_error);
    }
    if (tally.mismatches > 0) fmt::print(stderr, "spindrift: operations with wrong bytes: {}\n", tally.mismatches);
    return tally.clean() ? kExitSuccess : kExitRunFailed;
}

}  // namespace spindrift::apps
