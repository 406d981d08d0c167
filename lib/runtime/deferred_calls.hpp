#pragma once

#include <functional>
#include <mutex>

#include "base/spin_lock.hpp"
#include "runtime/idler.hpp"

namespace spindrift::runtime {

// Lets any thread look at the state behind a polling loop's lock. A reader that took the lock could lose its core
// while holding it, and stall the loop; so the loop does the looking, and the reader sleeps meanwhile.
class DeferredCalls {
public:
    using Call = std::function<void()>;  // brief, and does not throw

    // For each turn of the loop, under the lock. One comparison tells both that a call waits and that the loop has
    // moved to another thread.
    void attend() {
        if (attendant_.load(std::memory_order_relaxed) != this_thread()) [[unlikely]]
            take_over();
    }

    // Returns once the call has run under the lock. The caller runs it if it polls the loop itself, or nobody does.
    void run(SpinLock& lock, const Call& call) {
        constexpr Duration kNap = std::chrono::microseconds{20};
        constexpr unsigned kNapsUntilAbandoned = 8;

        if (attendant_.load(std::memory_order_relaxed) == this_thread()) {
            const std::scoped_lock held{lock};
            return call();
        }
        const std::scoped_lock one_reader{readers_};
        waiting_ = &call;
        const bool ever_polled = attendant_.exchange(nullptr) != nullptr;
        for (unsigned naps = 0; waiting_ != nullptr; ++naps) {
            if ((!ever_polled || naps >= kNapsUntilAbandoned) && lock.try_lock()) {
                take_over();
                lock.unlock();
            } else {
                Idler::nap(kNap);
            }
        }
    }

private:
    static const void* this_thread() { return __builtin_thread_pointer(); }
    [[gnu::noinline]] void take_over() {
        attendant_ = this_thread();
        if (const Call* const call = waiting_) {
            (*call)();
            waiting_ = nullptr;
        }
    }

    std::atomic<const void*> attendant_{nullptr};
    std::atomic<const Call*> waiting_{nullptr};  // null again once it has run
    std::mutex readers_;
};

}  // namespace spindrift::runtime
