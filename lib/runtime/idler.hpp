#pragma once

#include <poll.h>

#include <algorithm>
#include <span>
#include <thread>

#include "base/time.hpp"

namespace spindrift::runtime {

// What a polling thread does between turns that find nothing: it spins, then offers its core to other threads, and
// then, if it may, takes naps that grow with the silence.
class Idler {
public:
    struct Policy {
        Duration spin = std::chrono::microseconds{50};
        bool naps = false;
    };
    static constexpr Duration kNapAfter = std::chrono::milliseconds{1};
    static constexpr Duration kShortestNap = std::chrono::microseconds{50};
    static constexpr Duration kLongestNap = std::chrono::milliseconds{1};

    explicit Idler(Policy policy, Time idle_since = kNever) : policy_{policy}, idle_since_{idle_since} {}

    Time idle_since() const { return idle_since_; }
    void worked() { idle_since_ = kNever; }

    // A nap ends at `until`, or as soon as one of the descriptors is readable.
    void rest(Time now, Time until, std::span<pollfd> descriptors) {
        idle_since_ = std::min(idle_since_, now);
        const Duration silence = now - idle_since_;
        if (silence < policy_.spin) return;
        if (!policy_.naps || silence < kNapAfter) return std::this_thread::yield();
        if (until > now) nap(std::min(std::clamp(silence / 8, kShortestNap, kLongestNap), until - now), descriptors);
    }

    static void nap(Duration length, std::span<pollfd> descriptors = {}) {
        const timespec timeout{0, length.count()};
        ppoll(descriptors.data(), descriptors.size(), &timeout, nullptr);
    }

private:
    Policy policy_;
    Time idle_since_ = kNever;
};

}  // namespace spindrift::runtime
