#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// Plain data in, SVG out.
namespace spindrift::apps::report {

enum class Unit : std::uint8_t { count, nanoseconds, bytes, bits_per_second, share, ratio };

enum class Scale : std::uint8_t {
    linear,       // from zero
    logarithmic,  // leaves out values that are not positive
    tail,         // for shares: 90 %, 99 % and 99.9 % are evenly spaced
};

struct Axis {
    Unit unit = Unit::count;
    Scale scale = Scale::linear;
    std::string title;  // shown for x; the chart's title says what y is

    friend bool operator==(const Axis&, const Axis&) = default;
};

struct Point {
    double x, y;
    double margin = 0;  // of an error bar, above and below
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

// For charts that stand side by side: equal axes get the same range.
std::vector<std::string> to_svg(std::span<const Chart> charts);
// The same in one row, as a file that needs no page. The legend is the first chart's.
std::string to_svg_file(std::span<const Chart> charts);
std::string_view chart_style();              // takes the colours --faint and --rule
std::string escaped(std::string_view text);  // for an element's content or a quoted attribute

}  // namespace spindrift::apps::report
