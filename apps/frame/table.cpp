#include "apps/frame/table.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

namespace spindrift::apps {
namespace {

struct Column {
    std::size_t width = 0;
    bool figures = true;
};

// A number, perhaps with a unit, and not a phrase such as "8 B writes".
bool is_figure(const std::string& cell) {
    const auto letters = std::ranges::count_if(cell, [](unsigned char c) { return std::isalpha(c) != 0; });
    return cell.empty() || cell == "-" || (cell[0] >= '0' && cell[0] <= '9' && letters <= 4);
}

// In UTF-8, only a character's first byte takes a place.
std::size_t width_of(const std::string& cell) {
    return std::ranges::count_if(cell, [](unsigned char byte) { return byte >> 6 != 2; });
}

void measure(const Table::Row& row, std::vector<Column>& columns) {
    columns.resize(std::max(columns.size(), row.size()));
    for (std::size_t i = 0; i < row.size(); ++i) columns[i].width = std::max(columns[i].width, width_of(row[i]));
}

std::string line_of(const Table::Row& row, const std::vector<Column>& columns) {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i) {
        const std::string padding(columns[i].width - width_of(row[i]), ' ');
        line += columns[i].figures ? padding + row[i] : row[i] + padding;
        line += "  ";
    }
    line.erase(line.find_last_not_of(' ') + 1);
    return line + '\n';
}

}  // namespace

std::string Table::to_string() const {
    std::vector<Column> columns;
    measure(heading_, columns);
    for (const Row& row : rows_) {
        measure(row, columns);
        for (std::size_t i = 0; i < row.size(); ++i) columns[i].figures &= is_figure(row[i]);
    }
    std::string text = heading_.empty() ? "" : line_of(heading_, columns);
    for (const Row& row : rows_) text += line_of(row, columns);
    return text;
}

void Table::print() const { fmt::print("{}", to_string()); }

}  // namespace spindrift::apps
