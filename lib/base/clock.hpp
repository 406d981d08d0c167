#pragma once

#include <cstdint>
#include <functional>

#include "base/cpu.hpp"
#include "base/time.hpp"

namespace spindrift {

// The time-stamp counter, or Arm's system counter, where it ticks steadily, and CLOCK_MONOTONIC elsewhere. All default
// clocks of a process agree; readings taken on different cores may be out of order by some nanoseconds.
class Clock {
public:
    Clock();  // the first in a process takes 2 ms to calibrate
    explicit Clock(std::function<Time()> source) : source_{std::move(source)} {}

    Time now() const {
        if (tick_ != 0) [[likely]] {
            return time_at(static_cast<std::int64_t>(static_cast<__uint128_t>(read_ticks()) * tick_ >> 32));
        }
        return source_();
    }

private:
    std::uint64_t tick_ = 0;  // in units of 2^-32 ns
    std::function<Time()> source_;
};

}  // namespace spindrift
