#pragma once

#include <sys/eventfd.h>

#include <atomic>
#include <mutex>
#include <vector>

#include "base/descriptor.hpp"

namespace spindrift::runtime {

// Wakes the sleeping threads of one node. A ring may miss a listener that is just then starting to listen, so a
// listener looks for work once more, after a short nap, before it sleeps. That spares every worker a memory fence.
class Bell {
public:
    class Listener {
    public:
        explicit Listener(Bell& bell) : bell_{bell} {
            const std::scoped_lock lock{bell_.mutex_};
            bell_.listeners_.push_back(this);
        }
        ~Listener() {
            const std::scoped_lock lock{bell_.mutex_};
            std::erase(bell_.listeners_, this);
        }

        int descriptor() const { return event_.get(); }  // readable once it has been rung; negative if none was free
        bool hears_work() const { return hears_work_; }
        // Until the next ring. It costs whoever works next a system call, so it is for a long sleep.
        void hear_work() {
            const std::scoped_lock lock{bell_.mutex_};
            hears_work_ = bell_.wanted_ = true;
        }
        bool take_ring() {
            eventfd_t count = 0;
            return rung_.exchange(false) && eventfd_read(event_.get(), &count) == 0;
        }
        void ring() {
            hears_work_ = false;
            eventfd_write(event_.get(), 1);
            rung_ = true;
        }

    private:
        Bell& bell_;
        const Descriptor event_{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
        std::atomic<bool> hears_work_{false};
        std::atomic<bool> rung_{false};
    };

    // After anything that may have given another thread work, a completion or an earlier deadline.
    void note_work() {
        if (wanted_.load(std::memory_order_relaxed)) [[unlikely]]
            ring(false);
    }

    [[gnu::noinline]] void ring(bool everyone = true) {
        const std::scoped_lock lock{mutex_};
        wanted_ = false;
        for (Listener* listener : listeners_) {
            if (everyone || listener->hears_work()) listener->ring();
        }
    }

private:
    std::atomic<bool> wanted_{false};
    std::mutex mutex_;
    std::vector<Listener*> listeners_;
};

}  // namespace spindrift::runtime
