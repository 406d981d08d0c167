// How a thread waits without the GIL.
#pragma once

#include <Python.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <climits>

namespace spindrift::python {

using Duration = std::chrono::nanoseconds;

// The call must not throw.
template <typename Call>
void without_gil(Call&& call) {
    PyThreadState* const state = PyEval_SaveThread();
    call();
    try {
        PyEval_RestoreThread(state);
    } catch (...) {
        // A closing interpreter ends daemon threads here. Unwinding further would free objects without the GIL.
        for (;;) pause();
    }
}

// A condition variable whose mutex is the GIL. Unlike std::condition_variable, a forked child can destroy it.
class Condition {
public:
    // It may end early, as it does on a signal.
    void wait(Duration longest) {
        const std::uint32_t seen = changes_;
        const timespec timeout{longest.count() / std::nano::den, longest.count() % std::nano::den};
        ++waiters_;
        without_gil([&] { syscall(SYS_futex, &changes_, FUTEX_WAIT_PRIVATE, seen, &timeout); });
        --waiters_;
    }

    void notify_all() {
        ++changes_;
        if (waiters_ != 0) syscall(SYS_futex, &changes_, FUTEX_WAKE_PRIVATE, INT_MAX);
    }

private:
    std::uint32_t changes_ = 0;
    unsigned waiters_ = 0;
};

// Cuts a wait into slices, between which Python's signal handlers run.
class Patience {
public:
    static constexpr Duration kSlice = std::chrono::milliseconds{50};

    explicit Patience(std::uint64_t timeout_ns) : end_{timeout_ns == 0 ? kNever : now() + Duration{timeout_ns}} {}

    Duration slice() const { return end_ == kNever ? kSlice : std::clamp(end_ - now(), Duration{}, kSlice); }
    bool is_over() const { return end_ != kNever && now() >= end_; }

private:
    static constexpr Duration kNever = Duration::max();
    static Duration now() { return std::chrono::steady_clock::now().time_since_epoch(); }

    Duration end_;
};

}  // namespace spindrift::python
