#pragma once

#include <algorithm>

#include "base/time.hpp"

namespace spindrift {

// Allows `Burst` events at once, and then one in each interval.
template <std::int64_t IntervalNs, std::int64_t Burst>
class RateLimit {
public:
    bool allows(Time now) const { return paid_until_ < now + Duration{Burst * IntervalNs}; }
    bool take(Time now) {
        if (!allows(now)) return false;
        paid_until_ = std::max(paid_until_, now) + Duration{IntervalNs};
        return true;
    }

private:
    Time paid_until_{};
};

}  // namespace spindrift
