#pragma once

#include <cstdint>

#include "base/time.hpp"

namespace spindrift::runtime {

// Tells a transmit queue that has stopped from one that is merely full.
class StallWatch {
public:
    static constexpr Duration kPatience = std::chrono::milliseconds{100};

    // For each time that the port has no room, with the number of frames that it has taken so far.
    void refused(std::uint64_t frames_taken, Time now) {
        // After a pause in polling, nothing is known of the queue.
        if (frames_taken != frames_taken_ || now - refused_at_ > kPatience) since_ = now;
        frames_taken_ = frames_taken;
        refused_at_ = now;
        if (now - since_ < kPatience) return;
        if (count_ == 0 || stalled_at_ < since_) ++count_;
        stalled_at_ = now;
        length_ = now - since_;
    }

    std::uint64_t count() const { return count_; }
    // Of the latest stall.
    Time stalled_at() const { return stalled_at_; }
    Duration length() const { return length_; }

private:
    std::uint64_t frames_taken_ = ~std::uint64_t{0};
    std::uint64_t count_ = 0;
    Time refused_at_{};
    Time since_{};
    Time stalled_at_{};
    Duration length_{0};
};

}  // namespace spindrift::runtime
