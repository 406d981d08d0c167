#include "benchmarks/side_by_side/bar_chart.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "apps/report/chart.hpp"

namespace spindrift::bench {
namespace {

constexpr int kMargin = 16, kNames = 160, kColumn = 180, kLongestBar = 84, kLine = 22, kBar = 14;

constexpr std::string_view kStyle = R"(
text { font: 12.5px system-ui, sans-serif; fill: #17232e; dominant-baseline: central }
.title { font-weight: 600 } .faint { fill: #5b6b79; font-size: 11.5px } path { stroke: #dde3e9 }
.ours { fill: #0072b2 } .floor { fill: #b4bec7 } .theirs { fill: #e69f00 }
)";

int left_of(std::size_t column) { return kMargin + kNames + static_cast<int>(column) * kColumn; }

std::string text_at(int x, int y, std::string_view text, std::string_view style = {}) {
    return fmt::format("<text x=\"{}\" y=\"{}\" class=\"{}\">{}</text>\n", x, y, style, apps::report::escaped(text));
}

std::string panel(const BarChart::Band& band, std::size_t column, int y) {
    constexpr std::array kColours{"ours", "floor", "theirs"};
    double longest = 0;
    for (const BarChart::Line& line : band.lines) longest = std::max(longest, line.bars.at(column).length);
    std::string svg;
    for (const BarChart::Line& line : band.lines) {
        const BarChart::Bar& bar = line.bars[column];
        const int width = bar.length > 0 ? std::max(1, static_cast<int>(kLongestBar * bar.length / longest)) : 0;
        svg += fmt::format(R"(<rect x="{}" y="{}" width="{}" height="{}" class="{}"/>)", left_of(column), y - kBar / 2,
                           width, kBar, kColours.at(static_cast<std::size_t>(line.colour)));
        svg += text_at(left_of(column) + width + 5, y, bar.text, width > 0 ? "" : "faint");
        y += kLine;
    }
    return svg;
}

}  // namespace

std::string to_svg(const BarChart& chart) {
    const int width = left_of(chart.columns.size()) + kMargin;
    std::string body;
    int y = kMargin + kLine / 2;
    for (std::size_t column = 0; column < chart.columns.size(); ++column) {
        body += text_at(left_of(column), y, chart.columns[column].title, "title");
        body += text_at(left_of(column), y + 17, chart.columns[column].subtitle, "faint");
    }
    y += 3 * kLine / 2;
    for (const BarChart::Band& band : chart.bands) {
        body += fmt::format(R"(<path d="M{} {}H{}"/>)", kMargin, y, width - kMargin);
        body += text_at(kMargin, y + 3 * kLine / 4, band.title, "title");
        y += 7 * kLine / 4;
        for (std::size_t column = 0; column < chart.columns.size(); ++column) body += panel(band, column, y);
        for (const BarChart::Line& line : band.lines) {
            body += text_at(kMargin, y, line.name);
            y += kLine;
        }
    }
    body += text_at(kMargin, y + kLine / 4, chart.caption, "faint");
    return fmt::format(R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}">
<style>{2}</style>
<rect width="100%" height="100%" fill="#fff"/>
{3}</svg>
)",
                       width, y + kLine + kMargin / 2, kStyle, body);
}

}  // namespace spindrift::bench
