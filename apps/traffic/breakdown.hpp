#pragma once

#include <array>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "ses/timelines.hpp"

namespace spindrift::apps {

// Where operations spent their time, by how long they took.
class Breakdown {
public:
    static constexpr std::size_t kParts = 6;
    static constexpr std::array<std::string_view, kParts> kKeys{"queued", "window", "wire",
                                                                "target", "loss",   "not_polled"};
    static constexpr std::array<std::string_view, kParts> kNames{"queued locally",       "held by the window",
                                                                 "on the wire",          "at the target",
                                                                 "recovering from loss", "not being polled"};

    // The means of some operations, in nanoseconds.
    struct Split {
        std::string_view key;
        std::string_view name;
        double total = 0;
        std::array<double, kParts> parts{};
    };

    // The engine knows an operation from its post to its completion. The caller, who wanted it begun and saw it
    // ended, knows the rest.
    void record(const ses::Explanation& explanation, Time began, Time ended);

    bool empty() const { return count_ == 0; }
    // The rest is for one that is not empty.
    std::vector<Split> splits() const;    // the median, the 99th percentile, the slowest 1 % and the very slowest
    std::size_t cause() const;            // the part that took most of the time of the slowest 1 %
    std::size_t commonest_cause() const;  // the part that was the largest in most of them
    std::string sentence() const;

private:
    // Sums over operations.
    struct Group {
        double count = 0;
        double total = 0;
        std::array<double, kParts> parts{};
        std::array<double, kParts> times_largest{};
    };

    const Group& group_at(double share) const;
    Group slowest() const;

    std::map<std::uint64_t, Group> groups_;  // of those whose times are within 1 % of each other
    std::uint64_t count_ = 0;
};

}  // namespace spindrift::apps
