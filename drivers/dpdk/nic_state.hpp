#pragma once

#include <atomic>
#include <deque>
#include <mutex>

#include "base/prefetch.hpp"
#include "base/spin_lock.hpp"
#include "base/time.hpp"

namespace spindrift::dpdk {

// What a NIC's monitor has found, for its queues to read. They make no control call themselves: drivers do not expect
// two at once, and some wait for firmware in them.
struct NicState {
    // Turns the NIC's timestamps into our time.
    struct ClockMap {
        Time time_of(std::uint64_t stamp) const {
            const auto since = static_cast<double>(static_cast<std::int64_t>(stamp - ticks));
            return time + Duration{static_cast<std::int64_t>(since * tick_ns)};
        }

        std::uint64_t ticks = 0;
        Time time{};
        double tick_ns = 0;  // zero while it is not known
    };
    // A queue holds its own during each burst, and the monitor holds all while the NIC restarts.
    struct alignas(kCacheLine) Gate : SpinLock {};

    std::atomic<bool> link_up{false};
    std::atomic<std::uint64_t> dropped{0};  // by the NIC
    std::atomic<std::uint64_t> resets{0};
    std::deque<Gate> gates;

    bool timestamps = false;
    std::atomic<std::uint32_t> clock_version{0};
    std::mutex clock_lock;
    ClockMap clock;
};

}  // namespace spindrift::dpdk
