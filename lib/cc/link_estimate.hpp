#pragma once

#include "cc/round_trip.hpp"
#include "spindrift/cc.h"

namespace spindrift::cc {

// Learns the rate and the base round trip of the way to one peer, where the settings leave them open.
//
// What was delivered is a bound on the rate from below, so it always raises the estimate. It is a bound from above
// only if the window was in use and a queue stood, and marks and trims leave a queue to the controller.
class LinkEstimate {
public:
    struct Open {
        bool rate = false;
        bool base_rtt = false;
    };

    // What the context is doing as a round ends.
    struct Load {
        bool fills_window;
        Duration least_rtt;  // zero before the first sample
        Duration smoothed_rtt;
    };

    explicit LinkEstimate(Open open) : round_end_{open.rate || open.base_rtt ? Time{} : kNever}, open_{open} {}

    void note_delivered(std::uint32_t bytes) { delivered_ += bytes; }
    void note_congestion() { congested_ = true; }
    bool is_due(Time now) const { return now >= round_end_; }

    // The guess is the port's. Its round trip covers the hosts' own delay, and so stays as a floor.
    void end_round(const Load& load, const spindrift_cc_link& guess, spindrift_cc_link& link, Time now);

private:
    void take_full_round(std::uint64_t rate, Duration rtt, spindrift_cc_link& link);

    Time round_end_;
    std::uint64_t delivered_ = 0;  // in this round
    Time round_start_ = kNever;
    Open open_;
    bool congested_ = false;
    bool began_full_ = false;
    std::uint8_t full_rounds_ = 0;  // in a row
    std::uint64_t best_rate_ = 0;   // of those
    std::uint64_t lowered_to_ = 0;  // by the full rounds before those, if by much
    Duration standing_rtt_{};       // the least since the path proved longer than its least sample; else zero
};

}  // namespace spindrift::cc
