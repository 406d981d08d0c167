#pragma once

#include <algorithm>

#include "base/time.hpp"

namespace spindrift::cc {

// How long the paths to one peer take, and so how long to wait before suspecting a loss.
class RoundTrip {
public:
    // Where switches trim, they report congestion losses themselves, and a late packet is nearly always just late.
    RoundTrip(Duration base_rtt, bool trimming) : smoothed_{base_rtt}, peak_{base_rtt} { set_base(base_rtt, trimming); }
    void set_base(Duration base_rtt, bool trimming) { margin_ = trimming ? 3 * base_rtt : base_rtt; }

    // Takes a measured round trip, and a bound on how much of it the packet spent waiting for either host to poll.
    // Gives the network's part, or zero if that cannot be told. The least sample is never corrected, so neither a
    // loose bound nor a lying peer can make the path look shorter than it is.
    // Nothing below `floor` is acted on.
    Duration sample(Duration measured, Duration host_delay, Duration floor = {}) {
        observe(measured, host_delay);
        measured = std::max(measured, floor);
        if (least_ == Duration::zero() && host_delay > measured / 2) return Duration::zero();
        if (least_ == Duration::zero() || measured < least_) least_ = measured;
        const Duration rtt = std::max(measured - host_delay, least_);
        smoothed_ += (rtt - smoothed_) / 8;
        peak_ = std::max(rtt, peak_ - (peak_ - rtt) / 64);
        return rtt;
    }

    // Sprayed packets overtake each other by the difference between the queues. Each false alarm shows that this is
    // larger than we allow for; the allowance shrinks again as losses prove real.
    void note_spurious_loss() { widening_ = std::min(widening_ + margin_ / 2, 16 * margin_); }
    void note_loss() { widening_ -= widening_ / 16; }

    Duration least() const { return least_; }
    Duration smoothed() const { return smoothed_; }
    Duration margin() const { return margin_ + widening_; }
    Duration overdue() const { return smoothed_ + smoothed_ / 4 + margin(); }
    Duration patience() const { return peak_ + peak_ / 4 + margin(); }

    // For people: the same without the floor and the first guess, which are settings. Zeros until the first sample.
    struct Observed {
        Duration least{0};
        Duration smoothed{0};
        Duration latest{0};
    };
    const Observed& observed() const { return observed_; }

private:
    void observe(Duration measured, Duration host_delay) {
        auto& [least, smoothed, latest] = observed_;
        if (least == Duration::zero()) least = smoothed = measured;
        least = std::min(least, measured);
        latest = std::max(measured - host_delay, least);
        smoothed += (latest - smoothed) / 8;
    }

    Observed observed_;
    Duration least_{0};
    Duration smoothed_;
    Duration peak_;
    Duration margin_{};
    Duration widening_{0};
};

}  // namespace spindrift::cc
