#pragma once

#include <string_view>
#include <vector>

#include "fabric/scenario.hpp"

namespace spindrift::apps {

// Reads a table with the columns src, dst, bytes and optionally start_us, class and verb, from the bytes of a file as
// spreadsheets save it. Throws InputError, which starts with `name` and the line number.
std::vector<fabric::Flow> parse_flow_list(std::string_view file, std::string_view name, std::uint32_t hosts);

std::string_view verb_name(fabric::Verb verb);
fabric::Verb parse_verb(std::string_view text);

}  // namespace spindrift::apps
