#pragma once

#include <sys/resource.h>

#include <cerrno>
#include <csignal>
#include <cstdint>

// Under `ulimit -f`, growing any file too far, even one in memory, draws SIGXFSZ, which ends the program.
namespace spindrift {

// The largest number there is, if there is no limit.
inline std::uint64_t soft_limit(int resource) {
    rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(resource, &limit);
    return limit.rlim_cur;
}

// While it lives, such calls only fail, in this thread and in those that it starts.
class FileSizeGuard {
public:
    FileSizeGuard() {
        sigemptyset(&signal_);
        sigaddset(&signal_, SIGXFSZ);
        pthread_sigmask(SIG_BLOCK, &signal_, &before_);
    }
    FileSizeGuard(const FileSizeGuard&) = delete;
    FileSizeGuard& operator=(const FileSizeGuard&) = delete;
    ~FileSizeGuard() {
        if (sigismember(&before_, SIGXFSZ) == 1) return;
        const int cause = errno;
        constexpr timespec kAtOnce{};
        sigtimedwait(&signal_, nullptr, &kAtOnce);
        pthread_sigmask(SIG_UNBLOCK, &signal_, nullptr);
        errno = cause;
    }

private:
    sigset_t signal_{};
    sigset_t before_{};
};

}  // namespace spindrift
