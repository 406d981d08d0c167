#pragma once

#include <vector>

#include "fabric/scenario.hpp"

namespace spindrift::fabric {

// The fabric at one moment. What is counted runs from time zero.
struct Sample {
    Picoseconds at{0};
    std::uint64_t deepest_queue = 0;  // the bytes of one class at one switch port
    std::uint64_t bytes_delivered = 0;
    std::vector<double> spine_bytes;  // sent to each spine
    // The congestion windows of flows with packets in flight, a few from each host; all zero if there are none.
    std::uint64_t least_window = 0, median_window = 0, largest_window = 0;
};

// Samples at even steps through a run whose length is not known: when it is full, it keeps every other one.
class Trace {
public:
    static constexpr std::size_t kMostSamples = 256;

    Trace() = default;  // is never due
    explicit Trace(Picoseconds expected_length)
        : step_{std::max(Picoseconds{1}, expected_length / static_cast<std::int64_t>(kMostSamples))}, due_{0} {}

    Picoseconds due() const { return due_; }
    void add(Sample sample) {
        due_ = sample.at + step_;
        samples_.push_back(std::move(sample));
        if (samples_.size() <= kMostSamples) return;
        for (std::size_t i = 1; 2 * i < samples_.size(); ++i) samples_[i] = std::move(samples_[2 * i]);
        samples_.resize(kMostSamples / 2 + 1);
        due_ += step_;
        step_ *= 2;
    }
    std::vector<Sample> take() { return std::move(samples_); }

private:
    Picoseconds step_{0};
    Picoseconds due_ = Picoseconds::max();
    std::vector<Sample> samples_;
};

}  // namespace spindrift::fabric
