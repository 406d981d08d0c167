#include "apps/traffic/breakdown.hpp"

#include <fmt/core.h>

#include <cmath>
#include <numeric>

#include "base/histogram.hpp"

namespace spindrift::apps {
namespace {

constexpr double kTail = 0.01;
// One pause of the whole machine can outweigh thousands of slow operations, so a long tail leaves out its very end.
constexpr double kOutliers = 3;
constexpr double kLongTail = 300;

std::size_t largest(const auto& values) { return std::ranges::max_element(values) - values.begin(); }

}  // namespace

void Breakdown::record(const ses::Explanation& explanation, Time began, Time ended) {
    std::array<Duration, kParts> parts{explanation.queued, explanation.held,       explanation.wire,
                                       explanation.target, explanation.recovering, explanation.unpolled};
    const Time posted = explanation.completed - std::accumulate(parts.begin(), parts.end(), Duration{0});
    parts.front() += std::max(posted - began, Duration{0});
    parts.back() += std::max(ended - explanation.completed, Duration{0});

    const std::int64_t total = std::max(ended - began, Duration{0}).count();
    Group& group = groups_[Histogram::rounded(total)];
    ++count_;
    ++group.count;
    group.total += static_cast<double>(total);
    for (std::size_t part = 0; part < kParts; ++part) group.parts[part] += static_cast<double>(parts[part].count());
    ++group.times_largest[largest(parts)];
}

const Breakdown::Group& Breakdown::group_at(double share) const {
    double seen = 0;
    for (const auto& [time, group] : groups_) {
        seen += group.count;
        if (seen >= share * static_cast<double>(count_)) return group;
    }
    return groups_.rbegin()->second;
}

Breakdown::Group Breakdown::slowest() const {
    Group tail{.count = std::ceil(kTail * static_cast<double>(count_))};
    double wanted = tail.count;
    double outliers = tail.count >= kLongTail ? kOutliers : 0;
    for (auto entry = groups_.rbegin(); entry != groups_.rend() && wanted > 0; ++entry) {
        const Group& group = entry->second;
        const double left_out = std::min(outliers, group.count);
        const double used = std::min(wanted, group.count - left_out);
        const double taken = used / group.count;
        outliers -= left_out;
        wanted -= used;
        tail.total += taken * group.total;
        for (std::size_t part = 0; part < kParts; ++part) {
            tail.parts[part] += taken * group.parts[part];
            tail.times_largest[part] += taken * group.times_largest[part];
        }
    }
    return tail;
}

std::vector<Breakdown::Split> Breakdown::splits() const {
    const auto mean = [](std::string_view key, std::string_view name, const Group& group) {
        Split split{key, name, group.total / group.count, group.parts};
        for (double& part : split.parts) part /= group.count;
        return split;
    };
    return {mean("median", "median", group_at(0.5)), mean("p99", "p99", group_at(1 - kTail)),
            mean("slowest", "slowest 1 %", slowest()), mean("max", "max", group_at(1))};
}

std::size_t Breakdown::cause() const { return largest(slowest().parts); }
std::size_t Breakdown::commonest_cause() const { return largest(slowest().times_largest); }

std::string Breakdown::sentence() const {
    const Group tail = slowest();
    std::string text = fmt::format("The slowest 1 % of operations spent {:.0f} % of their time {}.",
                                   100 * tail.parts.at(cause()) / std::max(tail.total, 1.0), kNames.at(cause()));
    if (commonest_cause() == cause()) return text;
    return text + fmt::format(
                      " A few long delays cause that figure: {:.0f} % of these operations spent more time {} than on "
                      "any other step.",
                      100 * tail.times_largest.at(commonest_cause()) / tail.count, kNames.at(commonest_cause()));
}

}  // namespace spindrift::apps
