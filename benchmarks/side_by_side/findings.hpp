#pragma once

#include <string>
#include <vector>

#include "apps/frame/json.hpp"

namespace spindrift::bench {

using apps::Json;

// What one group measured.
struct Findings {
    std::string text;  // Markdown
    Json rows = Json::array();
    std::string chart;  // SVG, if it has one
    bool sound = true;  // false if a run of Spindrift's own programs failed

    void append(const Findings& more);
};

using Cells = std::vector<std::string>;

// The first line is the heading. The columns are padded, so that it also reads well in a terminal.
std::string markdown_table(const std::vector<Cells>& lines);
std::string three_digits(double value);  // 0.0123, 1.20, 1234
inline std::string bold_if(bool wanted, const std::string& text) { return wanted ? "**" + text + "**" : text; }

}  // namespace spindrift::bench
