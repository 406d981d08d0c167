#pragma once

#include <atomic>
#include <functional>
#include <thread>
#include <vector>

#include "base/clock.hpp"

namespace spindrift::apps {

// Watches a polling loop that finds nothing. It reads the clock only now and then, and each time offers the core to
// other threads, since the one that it waits for may be among them.
class Silence {
public:
    void broken() { empty_polls_ = 0; }
    // Call after each empty poll. Gives how long it has lasted, or zero if this call did not look.
    Duration lasts() { return ++empty_polls_ % kPollsPerLook == 0 ? look() : Duration{0}; }

private:
    static constexpr std::uint64_t kPollsPerLook = 2048;
    Duration look();

    Clock clock_;
    std::uint64_t empty_polls_ = 0;
    Time since_{};
};

// A thread that repeats a turn until this object goes. Given CPUs, it takes one of them for itself.
class PollingThread {
public:
    using Turn = std::function<void(const std::atomic<bool>& stop)>;

    PollingThread(std::vector<unsigned> cpus, Turn turn);
    PollingThread(const PollingThread&) = delete;
    PollingThread& operator=(const PollingThread&) = delete;
    ~PollingThread();

    // Whether a turn threw. The thread has then said why, on standard error, and ended.
    bool failed() const { return failed_; }

private:
    alignas(64) std::atomic<bool> stop_{false};
    std::atomic<bool> failed_{false};
    alignas(64) std::thread thread_;
};

}  // namespace spindrift::apps
