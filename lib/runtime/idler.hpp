#pragma once

#include <poll.h>

#include <algorithm>
#include <memory>
#include <span>
#include <thread>

#include "base/time.hpp"
#include "runtime/bell.hpp"

namespace spindrift::runtime {

// What a sleeper has to know of the endpoints that it serves.
struct SleepPlan {
    Time until = kNever;
    bool may_be_long = true;  // a descriptor or the bell tells of all that can happen
    std::vector<pollfd> descriptors;
};

// What a polling thread does between turns that find nothing: it spins, then offers its core to other threads, and
// then, if it may, takes naps that grow with the silence. In the end it sleeps until something happens.
class Idler {
public:
    struct Policy {
        Duration spin = std::chrono::microseconds{50};
        bool naps = false;
    };
    static constexpr Duration kNapAfter = std::chrono::milliseconds{1};
    static constexpr Duration kShortestNap = std::chrono::microseconds{50};
    static constexpr Duration kLongestNap = std::chrono::milliseconds{1};
    static constexpr Duration kSleepAfter = std::chrono::milliseconds{10};
    static constexpr Duration kLongestSleep = std::chrono::seconds{1};

    Idler(Policy policy, Bell& bell, Time idle_since = kNever)
        : policy_{policy}, bell_{bell}, idle_since_{idle_since} {}

    Time idle_since() const { return idle_since_; }
    void worked() { idle_since_ = kNever; }

    // Spins or yields, unless it is time for a nap.
    bool wants_nap(Time now) {
        idle_since_ = std::min(idle_since_, now);
        const Duration silence = now - idle_since_;
        if (silence < policy_.spin) return false;
        if (policy_.naps && silence >= kNapAfter) return true;
        std::this_thread::yield();
        return false;
    }

    // When the nap is to end. That is `now` if the caller must look for work once more.
    Time end_of_nap(Time now, const SleepPlan& plan) {
        idle_since_ = std::min(idle_since_, now - kNapAfter);
        if (!listener_) {
            listener_ = std::make_unique<Bell::Listener>(bell_);
            return now;
        }
        if (listener_->take_ring()) {
            idle_since_ = now - kNapAfter;
            return now;
        }
        const Duration silence = now - idle_since_;
        if (silence < kSleepAfter || !plan.may_be_long || listener_->descriptor() < 0)
            return std::min(plan.until, now + std::clamp(silence / 8, kShortestNap, kLongestNap));
        if (listener_->hears_work()) return std::min(plan.until, now + kLongestSleep);
        listener_->hear_work();
        return std::min(plan.until, now + kShortestNap);
    }

    // Gives whether a descriptor or the bell has cut it short.
    bool nap(Duration length, SleepPlan& plan) const {
        plan.descriptors.push_back({listener_->descriptor(), POLLIN, 0});
        return length > Duration::zero() && nap(length, plan.descriptors);
    }
    static bool nap(Duration length, std::span<pollfd> descriptors = {}) {
        const timespec timeout{length.count() / std::nano::den, length.count() % std::nano::den};
        return ppoll(descriptors.data(), descriptors.size(), &timeout, nullptr) != 0;
    }

    // For a brief wait, which only a deadline ends.
    void rest(Time now, Time until) {
        if (wants_nap(now) && until > now) nap(std::min(kShortestNap, until - now));
    }

private:
    Policy policy_;
    Bell& bell_;
    Time idle_since_ = kNever;
    std::unique_ptr<Bell::Listener> listener_;
};

}  // namespace spindrift::runtime
