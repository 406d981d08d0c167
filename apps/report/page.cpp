#include "apps/report/page.hpp"

#include <fmt/core.h>

#include <numeric>

#include "apps/frame/readable.hpp"

namespace spindrift::apps::report {
namespace {

constexpr std::size_t kLongestLegend = 16;

constexpr std::string_view kStyle = R"(
:root { color-scheme: light dark; --page: #f4f6f8; --card: #fff; --ink: #17232e; --faint: #5b6b79; --rule: #dde3e9; }
@media (prefers-color-scheme: dark) {
  :root { --page: #10161c; --card: #19222b; --ink: #e4ebf1; --faint: #97a7b5; --rule: #2c3945; }
}
body { margin: 0 auto; padding: 28px 24px 48px; max-width: 1180px; background: var(--page); color: var(--ink);
  font: 15px/1.45 system-ui, sans-serif; font-variant-numeric: tabular-nums; overflow-wrap: anywhere; }
h1 { margin: 0; font-size: 26px; letter-spacing: -.01em; }
h2 { margin: 30px 0 10px; font-size: 18px; }
p { margin: 4px 0 14px; color: var(--faint); }
.card { margin: 0 0 14px; padding: 14px 18px; background: var(--card); border: 1px solid var(--rule); border-radius: 8px; }
.warning { border-left: 4px solid #d55e00; color: var(--ink); }
.figures, .charts { display: grid; gap: 0 14px; }
.figures { grid-template-columns: repeat(auto-fit, minmax(150px, 1fr)); color: var(--faint); font-size: 13px; }
.figures b { display: block; color: var(--ink); font-size: 22px; }
.charts { grid-template-columns: repeat(auto-fill, minmax(min(100%, 440px), 1fr)); }
figcaption { margin-bottom: 6px; font-weight: 600; }
svg { display: block; width: 100%; }
.legend { display: flex; flex-wrap: wrap; gap: 2px 16px; margin-top: 6px; font-size: 13px; }
.legend span::before { content: ""; display: inline-block; width: 10px; height: 10px; margin-right: 6px;
  border-radius: 3px; background: var(--c); }
.bar { display: flex; height: 24px; margin: 4px 0 12px; border-radius: 4px; overflow: hidden; }
.bar span { background: var(--c); }
.wide { overflow-x: auto; }
table { width: 100%; border-collapse: collapse; font-size: 14px; white-space: nowrap; }
th, td { padding: 5px 10px; text-align: right; }
th { color: var(--faint); font-weight: 500; }
td { border-top: 1px solid var(--rule); }
th:first-child, td:first-child { padding-left: 0; text-align: left; }
dl { display: grid; grid-template-columns: max-content 1fr; gap: 3px 24px; font-size: 14px; }
dt { color: var(--faint); } dd { margin: 0; }
)";

std::string element(std::string_view tag, std::string_view text) {
    return fmt::format("<{0}>{1}</{0}>", tag, escaped(text));
}

std::string legend(std::span<const std::string_view> names) {
    if (names.size() < 2 || names.size() > kLongestLegend)
        return {};  // each series still names itself under the pointer
    std::string html = R"(<div class="legend">)";
    for (std::size_t i = 0; i < names.size(); ++i) {
        html += fmt::format(R"(<span class="c{}">{}</span>)", i % kColours, escaped(names[i]));
    }
    return html + "</div>";
}

std::string table_row(std::string_view tag, const Row& cells) {
    std::string html = "<tr>";
    for (const std::string& cell : cells) html += element(tag, cell);
    return html + "</tr>\n";
}

}  // namespace

Page::Page(std::string_view title, std::string_view subtitle) : title_{title}, body_{element("h1", title)} {
    paragraph(subtitle);
}

void Page::heading(std::string_view text) { body_ += element("h2", text) + '\n'; }
void Page::paragraph(std::string_view text) { body_ += element("p", text) + '\n'; }
void Page::warning(std::string_view text) { body_ += fmt::format(R"(<p class="card warning">{}</p>)", escaped(text)); }

void Page::headline(const Facts& figures) {
    body_ += R"(<div class="figures">)";
    for (const auto& [name, value] : figures) {
        body_ += fmt::format(R"(<div class="card">{}{}</div>)", element("b", value), escaped(name));
    }
    body_ += "</div>\n";
}

void Page::charts(const std::vector<Chart>& charts) {
    body_ += R"(<div class="charts">)";
    const std::vector<std::string> drawings = to_svg(charts);
    for (const Chart& chart : charts) {
        std::vector<std::string_view> names;
        names.reserve(chart.series.size());
        for (const Series& series : chart.series) names.emplace_back(series.name);
        body_ += fmt::format("<figure class=\"card\">{}{}{}</figure>\n", element("figcaption", chart.title),
                             drawings[&chart - charts.data()], legend(names));
    }
    body_ += "</div>\n";
}

void Page::bars(std::span<const std::string_view> part_names, const std::vector<Bar>& bars) {
    body_ += R"(<div class="card">)";
    for (const Bar& bar : bars) {
        const double whole = std::accumulate(bar.parts.begin(), bar.parts.end(), 0.0);
        body_ += escaped(bar.name) + R"(<div class="bar">)";
        for (std::size_t i = 0; i < bar.parts.size() && whole > 0; ++i) {
            body_ +=
                fmt::format(R"(<span class="c{}" style="width: {:.2f}%" title="{}: {}"></span>)", i % kColours,
                            100 * bar.parts[i] / whole, escaped(part_names[i]), readable_share(bar.parts[i] / whole));
        }
        body_ += "</div>";
    }
    body_ += legend(part_names) + "</div>\n";
}

void Page::table(const Row& heading, const std::vector<Row>& rows) {
    body_ += R"(<div class="card wide"><table>)" + table_row("th", heading);
    for (const Row& row : rows) body_ += table_row("td", row);
    body_ += "</table></div>\n";
}

void Page::facts(const Facts& facts) {
    body_ += R"(<dl class="card">)";
    for (const auto& [name, value] : facts) body_ += element("dt", name) + element("dd", value) + '\n';
    body_ += "</dl>\n";
}

std::string Page::html() const {
    return fmt::format(R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<link rel="icon" href="data:,">
{}
<style>{}{}</style>
</head>
<body>
{}</body>
</html>
)",
                       element("title", title_), kStyle, chart_style(), body_);
}

}  // namespace spindrift::apps::report
