#pragma once

#include <functional>
#include <mutex>

#include "base/spin_lock.hpp"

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
    void run(SpinLock& lock, const Call& call);

private:
    static const void* this_thread() { return __builtin_thread_pointer(); }
    void take_over();

    std::atomic<const void*> attendant_{nullptr};
    std::atomic<const Call*> waiting_{nullptr};  // null again once it has run
    std::mutex readers_;
};

}  // namespace spindrift::runtime
