#pragma once

#include <span>
#include <utility>

#include "apps/report/chart.hpp"

namespace spindrift::apps::report {

using Row = std::vector<std::string>;
using Facts = std::vector<std::pair<std::string, std::string>>;  // names and values

// A whole, cut into parts.
struct Bar {
    std::string name;
    std::vector<double> parts;
};

// One HTML file, built from the top down. It has no script and loads nothing, and every text that it is given stays
// text.
class Page {
public:
    Page(std::string_view title, std::string_view subtitle);

    void headline(const Facts& figures);
    void heading(std::string_view text);
    void paragraph(std::string_view text);
    void warning(std::string_view text);
    void charts(const std::vector<Chart>& charts);  // side by side, as many as fit
    void bars(std::span<const std::string_view> part_names, const std::vector<Bar>& bars);
    void table(const Row& heading, const std::vector<Row>& rows);
    void facts(const Facts& facts);

    std::string html() const;

private:
    std::string title_;
    std::string body_;
};

}  // namespace spindrift::apps::report
