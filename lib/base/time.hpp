#pragma once

#include <chrono>

namespace spindrift {

using Duration = std::chrono::nanoseconds;

// Protocol code is told the time and never reads it, so this clock has no now().
struct InjectedClock {
    using duration = Duration;
};
using Time = std::chrono::time_point<InjectedClock>;

inline constexpr Time kNever = Time::max();

constexpr Time time_at(std::int64_t nanoseconds) { return Time{Duration{nanoseconds}}; }
constexpr std::int64_t nanoseconds_of(Time time) { return time.time_since_epoch().count(); }

}  // namespace spindrift
