#include "runtime/deferred_calls.hpp"

#include "runtime/idler.hpp"

namespace spindrift::runtime {

void DeferredCalls::run(SpinLock& lock, const Call& call) {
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

void DeferredCalls::take_over() {
    attendant_ = this_thread();
    if (const Call* const call = waiting_) {
        (*call)();
        waiting_ = nullptr;
    }
}

}  // namespace spindrift::runtime
