#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "fabric/scenario.hpp"

namespace spindrift::apps::sim {

struct FlowList {
    struct Controller {
        std::string choice;  // as for --cc
        std::size_t line;
    };

    std::vector<fabric::Flow> flows;
    std::vector<std::string> ids;  // by flow; empty where the file gives none
    std::vector<fabric::Trigger> triggers;
    std::vector<Controller> controllers;  // that the flows count from 1
};

// Reads a table with the columns src, dst, bytes and optionally start_us, class, verb, id, after and cc, as
// spreadsheets save it. Gives nothing if no line is such a header. Throws InputError, which starts with `name`.
std::optional<FlowList> parse_flow_list(std::string_view text, std::string_view name, std::uint32_t hosts);

std::string_view verb_name(fabric::Verb verb);
fabric::Verb parse_verb(std::string_view text);

}  // namespace spindrift::apps::sim
