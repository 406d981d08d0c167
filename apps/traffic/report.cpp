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
