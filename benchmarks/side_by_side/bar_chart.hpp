#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace spindrift::bench {

// Panels of horizontal bars: one column for each measure, and one band for each set of comparable things.
struct BarChart {
    enum class Colour : std::uint8_t { ours, floor, theirs };

    struct Bar {
        double length = 0;
        std::string text;
    };
    struct Line {
        std::string name;
        Colour colour;
        std::vector<Bar> bars;  // by column
    };
    struct Band {
        std::string title;
        std::vector<Line> lines;
    };
    struct Column {
        std::string title, subtitle;
    };

    std::string caption;
    std::vector<Column> columns;
    std::vector<Band> bands;
};

// A file that stands alone. Each panel runs from zero to its own longest bar.
std::string to_svg(const BarChart& chart);

}  // namespace spindrift::bench
