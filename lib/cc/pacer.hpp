#pragma once

#include <algorithm>
#include <cstdint>

#include "base/time.hpp"

namespace spindrift::cc {

// Spaces packets to a rate.
class Pacer {
public:
    // In bytes per second; zero for no pacing.
    void set_rate(std::uint64_t rate) {
        if (rate == rate_) return;
        rate_ = rate;
        scaled_ns_per_byte_ = rate == 0 ? 0 : (std::uint64_t{1'000'000'000} << kFractionBits) / rate;
    }
    std::uint64_t rate() const { return rate_; }

    // The gap after a packet follows the current rate, so a rise takes effect at once.
    Time ready_at() const { return last_ + Duration{scaled_gap() >> kFractionBits}; }
    bool ready(Time now) const { return rate_ == 0 || ready_at() <= now; }

    void charge(std::uint32_t bytes, Time now) {
        if (rate_ == 0) return;
        last_ = std::max(ready_at(), now - kCatchUp);
        fraction_ = scaled_gap() & ((1U << kFractionBits) - 1);
        bytes_ = bytes;
    }

private:
    static constexpr unsigned kFractionBits = 16;
    // A poll loop comes round late, and without this allowance it would never reach the rate.
    static constexpr Duration kCatchUp = std::chrono::microseconds{2};

    std::uint64_t scaled_gap() const { return bytes_ * scaled_ns_per_byte_ + fraction_; }

    std::uint64_t rate_ = 0;
    std::uint64_t scaled_ns_per_byte_ = 0;
    std::uint64_t fraction_ = 0;
    std::uint64_t bytes_ = 0;
    Time last_{};
};

}  // namespace spindrift::cc
