#pragma once

#include "apps/frame/json.hpp"
#include "apps/traffic/meter.hpp"

namespace spindrift::apps {

Json to_json(const NamedCounters& counters);

Json to_json(const Breakdown& breakdown);
void print_breakdown(const Breakdown& breakdown);

// Those that are not zero, in a table.
void print_counters(const NamedCounters& counters);

// Says on standard error what went wrong, if anything did, and gives the exit status.
int conclude(const Tally& tally);

}  // namespace spindrift::apps
