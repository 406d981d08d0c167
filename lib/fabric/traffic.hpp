#pragma once

#include <string_view>
#include <vector>

#include "fabric/scenario.hpp"

namespace spindrift::fabric {

// Patterns of writes that start at time zero. `count` hosts send, or all if it is zero. They throw InputError.

// Each of the first `count` hosts sends one flow and receives one, between leaves where the leaves allow it.
std::vector<Flow> permutation(const Fabric& fabric, std::uint64_t bytes, std::uint32_t count = 0,
                              std::uint64_t seed = 1);
// Into host 0, from other leaves in turn and only then from its own.
std::vector<Flow> incast(const Fabric& fabric, std::uint64_t bytes, std::uint32_t count = 0);
// Among evenly spaced hosts.
std::vector<Flow> all_to_all(const Fabric& fabric, std::uint64_t bytes, std::uint32_t count = 0);

// Reads a table with the columns src, dst, bytes and optionally start_us, class and verb, as spreadsheets save it.
// Errors start with `name` and the line number.
std::vector<Flow> parse_flow_list(std::string_view text, std::string_view name, std::uint32_t hosts);

std::string_view name_of(Verb verb);
Verb parse_verb(std::string_view text);

}  // namespace spindrift::fabric
