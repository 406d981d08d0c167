#include "benchmarks/side_by_side/series.hpp"

#include <algorithm>
#include <stdexcept>

namespace spindrift::bench {

double Series::at(double time) const {
    const auto after = std::ranges::upper_bound(readings_, time, {}, &Reading::time);
    if (after == readings_.begin() || after == readings_.end()) {
        throw std::runtime_error{"the run did not cover the time to be measured"};
    }
    const Reading& before = after[-1];
    return before.total + (after->total - before.total) * (time - before.time) / (after->time - before.time);
}

}  // namespace spindrift::bench
