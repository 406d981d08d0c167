#pragma once

#include <algorithm>
#include <cstdint>

namespace spindrift::soak {

// Watches something that must stay flat once the run has warmed up. It wavers as hosts restart, so it has grown
// only if its least in the last tenth of the run is above its most in the first half.
class Gauge {
public:
    explicit Gauge(std::size_t slack) : slack_{slack} {}

    // `progress` runs from 0 to 1.
    void record(double progress, std::size_t value) {
        if (progress <= 0.5) early_most_ = std::max(early_most_, value);
        if (progress >= 0.9) late_least_ = std::min(late_least_, value);
    }

    std::size_t early_most() const { return early_most_; }
    std::size_t late_least() const { return late_least_; }
    bool grew() const { return late_least_ != SIZE_MAX && late_least_ > early_most_ + slack_; }

private:
    std::size_t slack_;
    std::size_t early_most_ = 0;
    std::size_t late_least_ = SIZE_MAX;
};

}  // namespace spindrift::soak
