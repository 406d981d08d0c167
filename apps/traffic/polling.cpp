#include "apps/traffic/polling.hpp"

#include <fmt/core.h>
#include <sched.h>

#include "settings/cpus.hpp"

namespace spindrift::apps {

Duration Silence::look() {
    sched_yield();
    if (empty_polls_ == kPollsPerLook) since_ = clock_.now();
    return clock_.now() - since_;
}

PollingThread::PollingThread(std::vector<unsigned> cpus, Turn turn) {
    std::atomic<bool> started{false};
    thread_ = std::thread{[this, &started, cpus = std::move(cpus), turn = std::move(turn)] {
        std::optional<settings::CpuClaim> claim;
        if (!cpus.empty()) claim.emplace(cpus);
        started = true;
        try {
            while (!stop_.load(std::memory_order_relaxed)) turn(stop_);
        } catch (const std::exception& error) {
            fmt::print(stderr, "spindrift: {}\n", error.what());
            failed_ = true;
        }
    }};
    while (!started) std::this_thread::yield();
}

PollingThread::~PollingThread() {
    stop_ = true;
    thread_.join();
}

}  // namespace spindrift::apps
