#pragma once

#include <chrono>
#include <vector>

namespace spindrift::bench {

// Seconds since 1970, which is how `spindrift perf` says when it began.
inline double unix_time() {
    return std::chrono::duration<double>{std::chrono::system_clock::now().time_since_epoch()}.count();
}

// A total that grows with time, such as bytes delivered. It is taken to grow evenly between two readings.
class Series {
public:
    void add(double time, double total) { readings_.push_back({time, total}); }
    // For each second. Throws unless the readings cover that time.
    double rate(double from, double to) const { return (at(to) - at(from)) / (to - from); }

private:
    struct Reading {
        double time, total;
    };
    double at(double time) const;

    std::vector<Reading> readings_;
};

}  // namespace spindrift::bench
