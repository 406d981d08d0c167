#pragma once

#include <pthread.h>

#include <condition_variable>
#include <functional>

#include "runtime/endpoint.hpp"

namespace spindrift::api {

// A thread that polls in the application's place, while there is work and the application has not polled for a
// millisecond. It looks by the clock, so that a program that waits for each collective never pays for waking it.
class StandIn {
public:
    // Both functions, like those below but for the destructor, are called under the mutex.
    // `turn` gives whether anything came.
    StandIn(runtime::Endpoint& endpoint, bool turns_engine, std::mutex& mutex, std::function<bool()> is_needed,
            std::function<bool()> turn)
        : endpoint_{endpoint},
          turns_engine_{turns_engine},
          mutex_{mutex},
          is_needed_{std::move(is_needed)},
          turn_{std::move(turn)},
          thread_{[this](const std::stop_token& stop) { run(stop); }} {}

    void note_poll() { ++polls_; }
    // After anything that may have made it needed.
    void rouse() {
        needless_looks_ = 0;
        if (std::exchange(asleep_, false)) roused_.notify_one();
    }

private:
    using Idler = runtime::Idler;
    static constexpr Duration kLookEvery = std::chrono::milliseconds{1};
    static constexpr unsigned kLooksBeforeSleep = 100;

    void run(const std::stop_token& stop) {
        pthread_setname_np(pthread_self(), "spindrift-group");
        std::unique_lock lock{mutex_};
        while (!stop.stop_requested()) {
            needless_looks_ = is_needed_() ? 0 : needless_looks_ + 1;
            asleep_ = needless_looks_ > kLooksBeforeSleep;
            roused_.wait(lock, stop, [this] { return !asleep_; });
            const std::uint64_t seen = polls_;
            lock.unlock();
            Idler::nap(kLookEvery);
            lock.lock();
            for (Time worked = clock_.now(); polls_ == seen && is_needed_() && !stop.stop_requested();) {
                if (turn_()) worked = clock_.now();
                lock.unlock();
                rest(clock_.now() - worked);
                lock.lock();
            }
        }
    }

    // It may share a core with the computation. A sleeper gets that back when a frame comes; one that yields does not.
    void rest(Duration silence) {
        if (silence < Idler::Policy{}.spin) return;
        runtime::SleepPlan plan;
        if (turns_engine_) endpoint_.prepare_to_sleep(plan);
        const Duration length = std::clamp(silence / 8, Idler::kShortestNap, Idler::kLongestNap);
        const Time now = clock_.now();
        if (plan.until > now) Idler::nap(std::min(length, plan.until - now), plan.descriptors);
    }

    runtime::Endpoint& endpoint_;
    const bool turns_engine_;  // there is no worker
    Clock clock_;
    std::mutex& mutex_;
    const std::function<bool()> is_needed_;
    const std::function<bool()> turn_;

    std::condition_variable_any roused_;
    std::uint64_t polls_ = 0;
    unsigned needless_looks_ = 0;
    bool asleep_ = false;
    std::jthread thread_;
};

}  // namespace spindrift::api
