#include "runtime/errands.hpp"

#include "runtime/idler.hpp"

namespace spindrift::runtime {

void Errands::run(SpinLock& lock, const Errand& errand) {
    constexpr Duration kNap = std::chrono::microseconds{20};
    constexpr unsigned kNapsUntilAbandoned = 8;

    if (attendant_.load(std::memory_order_relaxed) == this_thread()) {
        const std::scoped_lock held{lock};
        return errand();
    }
    const std::scoped_lock one_reader{readers_};
    waiting_ = &errand;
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

void Errands::take_over() {
    attendant_ = this_thread();
    if (const Errand* const errand = waiting_) {
        (*errand)();
        waiting_ = nullptr;
    }
}

}  // namespace spindrift::runtime
