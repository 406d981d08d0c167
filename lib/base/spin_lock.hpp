#pragma once

#include <atomic>
#include <thread>

#include "base/cpu.hpp"

namespace spindrift {

// For state that one thread takes on every turn of its loop and that others seldom want. Uncontended, it costs one
// exchange on a line that stays in that thread's cache. A waiter goes first, or a polling thread would starve it.
class SpinLock {
public:
    bool try_lock() { return waiters_.load(std::memory_order_relaxed) == 0 && take(); }
    void lock() {
        if (!try_lock()) [[unlikely]]
            wait();
    }
    void unlock() { held_.store(false, std::memory_order_release); }

private:
    bool take() { return !held_.exchange(true, std::memory_order_acquire); }

    [[gnu::noinline]] void wait() {
        constexpr unsigned kSpins = 256;  // after which the holder has probably lost its core
        unsigned attempts = 0;
        const auto back_off = [&] { ++attempts < kSpins ? relax_cpu() : std::this_thread::yield(); };
        while (waiters_.load(std::memory_order_relaxed) != 0 && attempts < 2 * kSpins) back_off();
        waiters_.fetch_add(1, std::memory_order_relaxed);
        while (held_.load(std::memory_order_relaxed) || !take()) back_off();
        waiters_.fetch_sub(1, std::memory_order_relaxed);
    }

    std::atomic<bool> held_{false};
    std::atomic<std::uint32_t> waiters_{0};
};

}  // namespace spindrift
