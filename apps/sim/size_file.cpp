#include "apps/sim/size_file.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "apps/sim/text_input.hpp"
#include "base/text.hpp"

namespace spindrift::apps::sim {
namespace {

using Point = fabric::SizeDistribution::Point;

bool is_number(const std::string& cell) {
    return !cell.empty() && (is_digit(cell[0]) || cell[0] == '.' || cell[0] == '-');
}

std::vector<std::string_view> words_of(std::string_view line) { return split(line, ",;|\t \"()[]_<="); }

// Throws InputError if it gives the sizes a unit.
bool starts_with_shares(std::string_view heading) {
    const std::string lower = lower_case(heading);
    std::vector<std::string_view> cells = split(lower, ",;|\t");
    if (cells.size() == 1) cells = split(lower, " ");
    if (cells.size() != 2) return false;
    for (const std::string_view unit : {"kb", "kib", "kbytes", "mb", "mib", "gb", "gib", "bits", "packets", "pkts"}) {
        if (std::ranges::count(words_of(lower), unit) == 0) continue;
        throw InputError{"the heading gives sizes in {}; give them in bytes, or each with its unit, as in 10KiB", unit};
    }
    constexpr std::array kShareWords{"cdf", "share", "prob", "percent"};
    return std::ranges::any_of(kShareWords, [&](const char* word) { return cells[0].starts_with(word); });
}

std::optional<Point> point_in(std::string_view line, bool shares_first) {
    for (const char separator : {';', '\t', '|', ' ', ','}) {
        Row cells = first_record(line, separator).cells;
        std::erase(cells, "");
        if (cells.size() != 2 || !std::ranges::all_of(cells, is_number) || cells[0].ends_with(',')) continue;
        if (shares_first) std::swap(cells[0], cells[1]);
        std::ranges::replace(cells[1], ',', '.');
        if (cells[1].ends_with('%')) cells[1].pop_back();
        return Point{static_cast<double>(parse_size(plain_number(cells[0], true, separator), fabric::kMaxFlowBytes)),
                     parse_number(cells[1], 0, 100)};
    }
    return std::nullopt;
}

std::vector<Point> read_points(std::string_view text) {
    std::vector<Point> points;
    bool shares_first = false;
    std::size_t last_line = 0;
    for_each_line(text, [&](std::size_t number, std::string_view line) {
        const std::vector<std::string_view> words = words_of(line);
        const std::optional<Point> point = point_in(line, shares_first);
        if (words.empty()) return;
        // Some of the field's files start with their mean, alone on a line.
        const auto numbers = std::ranges::count_if(words, [](std::string_view word) { return is_digit(word[0]); });
        if (!point && points.empty() && (words.size() == 1 || (numbers < 2 && !is_digit(line[0])))) {
            shares_first = starts_with_shares(line);
            return;
        }
        if (!point)
            throw InputError{"a row has two numbers: a size in bytes, and the share of flows that are no larger"};
        if (!points.empty() && (point->bytes < points.back().bytes || point->share < points.back().share))
            throw InputError{"the size or the share falls; the rows are a cumulative distribution, in rising order"};
        points.push_back(*point);
        last_line = number;
    });
    if (points.empty())
        throw InputError{"it has no rows such as 4096,0.5: a size, and the share of flows that are no larger"};
    const double whole = points.back().share;
    if (std::abs(whole - 1) > 1e-4 && std::abs(whole - 100) > 1e-2)
        throw LineError{last_line, "the last share is {}; a cumulative distribution ends at 1 or at 100", whole};
    for (Point& point : points) point.share /= whole;
    return points;
}

}  // namespace

fabric::SizeDistribution parse_size_distribution(std::string_view text, std::string_view name) {
    return {naming_lines(name, [&] { return read_points(text); })};
}

}  // namespace spindrift::apps::sim
