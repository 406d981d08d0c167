#include "apps/report/chart.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "apps/frame/readable.hpp"

namespace spindrift::apps::report {
namespace {

constexpr double kWidth = 520, kHeight = 290;
constexpr double kLeft = 70, kRight = kWidth - 28, kTop = 12, kBottom = kHeight - 46;
constexpr double kMostTicks = 6;
constexpr std::size_t kMostMarkedPoints = 24;

std::string label(double value, Unit unit) {
    switch (unit) {
        case Unit::nanoseconds: return readable_time(value);
        case Unit::bytes: return readable_bytes(value);
        case Unit::bits_per_second: return readable_bit_rate(value);
        case Unit::share: return fmt::format("{:.7g} %", value * 100);
        case Unit::count: break;
    }
    return readable_count(value);
}

// Maps an axis's values to pixels, between round ends that it chooses.
class Ruler {
public:
    Ruler(const Axis& axis, double from_pixel, double to_pixel) : axis_{axis}, from_{from_pixel}, to_{to_pixel} {}

    bool shows(double value) const { return std::isfinite(stretch(value)); }
    void include(double value) {
        if (!shows(value)) return;
        low_ = std::min(low_, stretch(value));
        high_ = std::max(high_, stretch(value));
    }

    // After the last include().
    void settle() {
        if (axis_.scale != Scale::logarithmic || low_ > high_) low_ = 0;
        if (high_ <= low_) high_ = low_ + 1;
        const double rough = (high_ - low_) / kMostTicks;
        step_ = axis_.scale == Scale::linear ? round_step(rough) : std::ceil(rough);
        low_ = axis_.scale == Scale::linear ? 0 : std::floor(low_);
        if (axis_.scale == Scale::linear || axis_.unit != Unit::bytes) {
            high_ = low_ + std::max(1.0, std::ceil((high_ - low_) / step_ - 1e-6)) * step_;
        }
    }

    double pixel(double value) const { return from_ + (stretch(value) - low_) / (high_ - low_) * (to_ - from_); }

    std::vector<double> ticks() const {
        std::vector<double> values;
        for (int i = 0; low_ + i * step_ <= high_ + step_ / 1e3; ++i) values.push_back(shrink(low_ + i * step_));
        return values;
    }

private:
    double base() const { return axis_.unit == Unit::bytes ? 2 : 10; }

    double stretch(double value) const {
        if (axis_.scale == Scale::tail) return -std::log10(1 - value);
        return axis_.scale == Scale::linear ? value : std::log2(value) / std::log2(base());
    }
    double shrink(double place) const {
        if (axis_.scale == Scale::tail) return 1 - std::pow(10, -place);
        return axis_.scale == Scale::linear ? place : std::pow(base(), place);
    }
    double round_step(double rough) const {
        const double power = std::pow(base(), std::floor(std::log2(rough) / std::log2(base())));
        for (const double factor : {1, 2, 5}) {
            if (factor * power >= rough) return factor * power;
        }
        return 10 * power;
    }

    const Axis& axis_;
    double from_, to_;
    double low_ = std::numeric_limits<double>::infinity();
    double high_ = -std::numeric_limits<double>::infinity();
    double step_ = 1;
};

std::vector<Series> piled_up(std::vector<Series> series) {
    for (std::size_t upper = 1; upper < series.size(); ++upper) {
        const std::vector<Point>& below = series[upper - 1].points;
        for (std::size_t i = 0; i < series[upper].points.size(); ++i) series[upper].points[i].y += below.at(i).y;
    }
    return series;
}

class Drawing {
public:
    explicit Drawing(const Chart& chart)
        : chart_{chart}, series_{chart.stacked ? piled_up(chart.series) : chart.series} {
        for (Series& series : series_) {
            std::erase_if(series.points, [this](Point point) { return !x_.shows(point.x) || !y_.shows(point.y); });
            for (const Point& point : series.points) {
                x_.include(point.x);
                y_.include(point.y);
            }
        }
        x_.settle();
        y_.settle();
    }

    std::string svg() const {
        std::string svg = fmt::format(R"(<svg viewBox="0 0 {} {}" role="img" aria-label="{}">)", kWidth, kHeight,
                                      escaped(chart_.title));
        svg += axes();
        for (std::size_t i = series_.size(); i-- > 0;) {  // the first ends up in front
            if (series_[i].points.empty()) continue;
            svg += fmt::format(R"(<g class="c{}"><title>{}</title>{}</g>)", i % kColours, escaped(series_[i].name),
                               chart_.stacked ? area(series_[i]) : line(series_[i], i >= kColours));
        }
        return svg + "</svg>";
    }

private:
    std::string axes() const {
        std::string svg;
        for (const double tick : y_.ticks()) {
            svg += fmt::format(
                R"(<path class="grid" d="M{0} {1:.1f}H{2}"/><text class="y" x="{3}" y="{1:.1f}">{4}</text>)", kLeft,
                y_.pixel(tick), kRight, kLeft - 8, label(tick, chart_.y.unit));
        }
        for (const double tick : x_.ticks()) {
            svg += fmt::format(R"(<path class="grid" d="M{0:.1f} {1}v5"/><text x="{0:.1f}" y="{2}">{3}</text>)",
                               x_.pixel(tick), kBottom, kBottom + 19, label(tick, chart_.x.unit));
        }
        return svg + fmt::format(R"(<text x="{}" y="{}">{}</text>)", (kLeft + kRight) / 2, kHeight - 6,
                                 escaped(chart_.x.title));
    }

    std::string corners(const Series& series) const {
        std::string text;
        for (const auto [x, y] : series.points) text += fmt::format("{:.1f},{:.1f} ", x_.pixel(x), y_.pixel(y));
        return text;
    }

    std::string area(const Series& series) const {
        return fmt::format(R"(<polygon points="{0:.1f},{1} {2}{3:.1f},{1}"/>)", x_.pixel(series.points.front().x),
                           kBottom, corners(series), x_.pixel(series.points.back().x));
    }

    std::string line(const Series& series, bool dashed) const {
        std::string svg =
            fmt::format(R"(<polyline {}points="{}"/>)", dashed ? R"(class="dashed" )" : "", corners(series));
        if (series.points.size() > kMostMarkedPoints) return svg;
        for (const auto [x, y] : series.points) {
            svg += fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="3"><title>{}: {} at {}</title></circle>)",
                               x_.pixel(x), y_.pixel(y), escaped(series.name), label(y, chart_.y.unit),
                               label(x, chart_.x.unit));
        }
        return svg;
    }

    const Chart& chart_;
    std::vector<Series> series_;
    Ruler x_{chart_.x, kLeft, kRight};
    Ruler y_{chart_.y, kBottom, kTop};
};

}  // namespace

std::string to_svg(const Chart& chart) { return Drawing{chart}.svg(); }

std::string escaped(std::string_view text) {
    std::string safe;
    for (const char letter : printable(text)) {
        const bool markup = std::string_view{"<>&\"'"}.find(letter) != std::string_view::npos;
        safe += markup ? fmt::format("&#{};", int{letter}) : std::string{letter};
    }
    return safe;
}

}  // namespace spindrift::apps::report
