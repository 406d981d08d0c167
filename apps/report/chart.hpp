#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// Plain data in, inline SVG out. Colours and fonts come from the page's style sheet.
namespace spindrift::apps::report {

enum class Unit : std::uint8_t { count, nanoseconds, bytes, bits_per_second, share };

enum class Scale : std::uint8_t {
    linear,       // from zero
    logarithmic,  // leaves out values that are not positive
    tail,         // for shares: 90 %, 99 % and 99.9 % are evenly spaced
};

struct Axis {
    Unit unit = Unit::count;
    Scale scale = Scale::linear;
    std::string title;  // of x; the chart's title says what y is
};

struct Point {
    double x, y;
};

struct Series {
    std::string name;
    std::vector<Point> points;  // by rising x
};

struct Chart {
    std::string title;
    Axis x, y;
    std::vector<Series> series;
    bool stacked = false;  // areas on top of each other; all series then have the same x values
};

inline constexpr std::size_t kColours = 8;

std::string to_svg(const Chart& chart);
std::string escaped(std::string_view text);  // for an element's content or a quoted attribute

}  // namespace spindrift::apps::report
