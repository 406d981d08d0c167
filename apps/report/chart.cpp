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

// The series' colours are Okabe and Ito's, which stay apart under colour blindness.
constexpr std::string_view kStyle = R"(
.c0 { --c: #0072b2 } .c1 { --c: #e69f00 } .c2 { --c: #009e73 } .c3 { --c: #cc79a7 }
.c4 { --c: #d55e00 } .c5 { --c: #56b4e9 } .c6 { --c: #8c8c8c } .c7 { --c: #c9bd1f }
svg text { fill: var(--faint); font-size: 11.5px; text-anchor: middle; }
svg text.y { text-anchor: end; dominant-baseline: middle; }
.grid { stroke: var(--rule); }
polyline { fill: none; stroke: var(--c); stroke-width: 2; stroke-linejoin: round; }
g:hover polyline { stroke-width: 3.5; }
.dashed { stroke-dasharray: 5 3; }
polygon, circle { fill: var(--c); }
.error { stroke: var(--c); stroke-width: 1.2; }
)";

std::string label(double value, Unit unit) {
    switch (unit) {
        case Unit::nanoseconds: return readable_time(value);
        case Unit::bytes: return readable_bytes(value);
        case Unit::bits_per_second: return readable_bit_rate(value);
        case Unit::share: return fmt::format("{:.7g} %", value * 100);
        case Unit::ratio: return fmt::format("{:.4g}", value);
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

    void share_with(const Ruler& other) {
        if (axis_ != other.axis_) return;
        low_ = std::min(low_, other.low_);
        high_ = std::max(high_, other.high_);
    }

    // After all of the above.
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

    // What is below the axis ends at it.
    double pixel(double value) const {
        return from_ + (shows(value) ? std::max(0.0, stretch(value) - low_) / (high_ - low_) * (to_ - from_) : 0);
    }

    std::vector<double> ticks() const {
        std::vector<double> values;
        for (int i = 0; low_ + i * step_ <= high_ + step_ / 1e3; ++i) values.push_back(shrink(low_ + i * step_));
        return values;
    }

private:
    double base() const { return axis_.unit == Unit::bytes || axis_.unit == Unit::ratio ? 2 : 10; }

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
                y_.include(point.y + point.margin);
            }
        }
    }

    const std::string& title() const { return chart_.title; }
    void share_axes_with(const Drawing& other) {
        x_.share_with(other.x_);
        y_.share_with(other.y_);
    }

    std::string svg(std::string_view placement) {
        x_.settle();
        y_.settle();
        std::string svg = fmt::format(R"(<svg {}viewBox="0 0 {} {}" role="img" aria-label="{}">)", placement, kWidth,
                                      kHeight, escaped(chart_.title));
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
        for (const auto [x, y, margin] : series.points) text += fmt::format("{:.1f},{:.1f} ", x_.pixel(x), y_.pixel(y));
        return text;
    }

    std::string area(const Series& series) const {
        return fmt::format(R"(<polygon points="{0:.1f},{1} {2}{3:.1f},{1}"/>)", x_.pixel(series.points.front().x),
                           kBottom, corners(series), x_.pixel(series.points.back().x));
    }

    std::string line(const Series& series, bool dashed) const {
        std::string svg =
            fmt::format(R"(<polyline {}points="{}"/>)", dashed ? R"(class="dashed" )" : "", corners(series));
        for (const auto [x, y, margin] : series.points) {
            if (margin > 0) {
                svg += fmt::format(R"(<path class="error" d="M{0:.1f} {1:.1f}h8m-4 0V{2:.1f}m-4 0h8"/>)",
                                   x_.pixel(x) - 4, y_.pixel(y - margin), y_.pixel(y + margin));
            }
            if (series.points.size() > kMostMarkedPoints) continue;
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

std::vector<Drawing> side_by_side(std::span<const Chart> charts) {
    std::vector<Drawing> drawings{charts.begin(), charts.end()};
    for (Drawing& drawing : drawings) {
        for (const Drawing& other : drawings) drawing.share_axes_with(other);
    }
    return drawings;
}

}  // namespace

std::string_view chart_style() { return kStyle; }

std::vector<std::string> to_svg(std::span<const Chart> charts) {
    std::vector<std::string> texts;
    for (Drawing& drawing : side_by_side(charts)) texts.push_back(drawing.svg(""));
    return texts;
}

std::string to_svg_file(std::span<const Chart> charts) {
    constexpr double kLine = 22;
    std::string body;
    double left = 0;
    for (Drawing& drawing : side_by_side(charts)) {
        body += fmt::format(R"(<text x="{}" y="16" style="font-size: 13px">{}</text>)", left + (kLeft + kRight) / 2,
                            escaped(drawing.title()));
        body += drawing.svg(fmt::format(R"(x="{}" y="{}" width="{}" height="{}" )", left, kLine, kWidth, kHeight));
        left += kWidth;
    }
    const std::vector<Series>& series = charts.front().series;
    double x = kLeft, y = kHeight + 1.5 * kLine;
    for (std::size_t i = 0; i < series.size(); ++i) {
        const double width = 50 + 7 * static_cast<double>(series[i].name.size());
        if (x > kLeft && x + width > left) x = kLeft, y += kLine;
        body += fmt::format(
            R"svg(<g class="c{}" transform="translate({} {})"><polyline {}points="0,0 22,0"/><text x="28" y="4" style="text-anchor: start">{}</text></g>)svg",
            i % kColours, x, y, i >= kColours ? R"(class="dashed" )" : "", escaped(series[i].name));
        x += width;
    }
    return fmt::format(
        R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}" font-family="sans-serif">
<style>svg {{ --faint: #222; --rule: #ddd }}{2}</style><rect width="100%" height="100%" fill="#fff"/>
{3}
</svg>
)",
        left, y + kLine, kStyle, body);
}

std::string escaped(std::string_view text) {
    std::string safe;
    for (const char letter : printable(text)) {
        const bool markup = std::string_view{"<>&\"'"}.find(letter) != std::string_view::npos;
        safe += markup ? fmt::format("&#{};", int{letter}) : std::string{letter};
    }
    return safe;
}

}  // namespace spindrift::apps::report
