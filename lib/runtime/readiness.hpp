#pragma once

#include <sys/epoll.h>
#include <sys/timerfd.h>

#include "runtime/idler.hpp"

namespace spindrift::runtime {

// The descriptor that an application waits on: readable whenever polling its endpoint may do something.
class Readiness {
public:
    // Throws std::system_error.
    Readiness(Bell& bell, std::span<const pollfd> sources) : listener_{bell} {
        for (const pollfd& source : sources) watch(source.fd);
        watch(timer_.get());
        watch(listener_.descriptor());
        listener_.ring();
    }

    int descriptor() const { return epoll_.get(); }

    // The caller polls once more after this, and then calls one of the two below. Gives whether it may sleep for long.
    bool clear() {
        const bool has_listened = listener_.hears_work();
        listener_.take_ring();
        listener_.hear_work();
        return has_listened;
    }
    void set() { listener_.ring(); }
    void set_after(Duration delay) const {
        const std::int64_t nanoseconds = std::max<std::int64_t>(delay.count(), 1);
        const itimerspec once{.it_value = {nanoseconds / std::nano::den, nanoseconds % std::nano::den}};
        timerfd_settime(timer_.get(), 0, &once, nullptr);
    }

private:
    void watch(int source) const {
        epoll_event event{.events = EPOLLIN};
        if (!epoll_ || source < 0 || epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, source, &event) != 0)
            throw std::system_error{errno, std::generic_category(), "cannot make a descriptor; raise ulimit -n"};
    }

    Bell::Listener listener_;
    const Descriptor timer_{timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK)};
    const Descriptor epoll_{epoll_create1(EPOLL_CLOEXEC)};
};

}  // namespace spindrift::runtime
