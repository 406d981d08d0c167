#include "benchmarks/side_by_side/findings.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace spindrift::bench {
namespace {

std::size_t letters_in(const std::string& utf8) {
    return std::ranges::count_if(utf8, [](char byte) { return (byte & 0xc0) != 0x80; });
}

}  // namespace

void Findings::append(const Findings& more) {
    text += (text.empty() ? "" : "\n") + more.text;
    for (const Json& row : more.rows.items()) rows.push(row);
    sound = sound && more.sound;
}

std::string markdown_table(const std::vector<Cells>& lines) {
    std::vector<std::size_t> widths(lines.front().size());
    for (const Cells& line : lines) {
        for (std::size_t i = 0; i < line.size(); ++i) widths.at(i) = std::max(widths.at(i), letters_in(line[i]));
    }
    std::string text;
    for (const Cells& line : lines) {
        for (std::size_t i = 0; i < widths.size(); ++i) {
            const std::string cell = i < line.size() ? line[i] : "";
            text += "| " + cell + std::string(widths[i] - letters_in(cell) + 1, ' ');
        }
        text += "|\n";
        if (&line != &lines.front()) continue;
        for (const std::size_t width : widths) text += '|' + std::string(width + 2, '-');
        text += "|\n";
    }
    return text;
}

std::string three_digits(double value) {
    const int decimals = value > 0 ? std::clamp(2 - static_cast<int>(std::floor(std::log10(value))), 0, 6) : 0;
    return fmt::format("{:.{}f}", value, decimals);
}

}  // namespace spindrift::bench
