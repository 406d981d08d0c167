#include "cc/ebpf/rehearsal.hpp"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <memory>

#include "base/error.hpp"

namespace spindrift::cc::ebpf {
namespace {

using End = Rehearsal::End;

// In case the copy inherits a lock that another thread held, and so uses no processor time.
constexpr unsigned kWallSeconds = 60;

// Shared memory carries the result, since a host that reaps every child would take the exit status first.
Rehearsal* copys_report = nullptr;

[[noreturn]] void finish(End end) {
    copys_report->end = end;
    _exit(0);
}

// The copy ends itself. A signal from the parent could reach another process, once the host has reaped this one.
void arm(std::chrono::milliseconds limit) {
    sigset_t ours;
    sigemptyset(&ours);
    for (const int number : {SIGPROF, SIGALRM}) {
        std::signal(number, [](int) { finish(End::out_of_time); });
        sigaddset(&ours, number);
    }
    pthread_sigmask(SIG_UNBLOCK, &ours, nullptr);
    std::signal(SIGABRT, SIG_DFL);  // abort() unblocks it; any other fault kills outright while its signal is blocked
    prctl(PR_SET_DUMPABLE, 0);

    const itimerval timer{.it_value = {.tv_sec = limit.count() / 1000, .tv_usec = limit.count() % 1000 * 1000}};
    setitimer(ITIMER_PROF, &timer, nullptr);
    alarm(kWallSeconds);
}

[[noreturn]] void perform(const std::function<void()>& work, std::chrono::milliseconds limit,
                          Rehearsal* report) noexcept {
    copys_report = report;
    arm(limit);
    try {
        work();
        finish(End::returned);
    } catch (const std::exception& error) {
        std::string_view{error.what()}.copy(report->error.data(), report->error.size() - 1);
        finish(End::threw);
    }
}

[[noreturn]] void cannot_start(int error) {
    throw InputError{"cannot start a process to verify it in: {}", std::strerror(error)};
}

}  // namespace

Rehearsal rehearse(const std::function<void()>& work, std::chrono::milliseconds limit) {
    void* memory = mmap(nullptr, sizeof(Rehearsal), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) cannot_start(errno);
    const std::shared_ptr<Rehearsal> report{new (memory) Rehearsal{End::crashed, {}},
                                            [](Rehearsal* mapped) { munmap(mapped, sizeof(Rehearsal)); }};

    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const pid_t copy = fork();
    if (copy == 0) perform(work, limit, report.get());
    const int error = errno;
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    if (copy < 0) cannot_start(error);

    while (waitpid(copy, nullptr, 0) < 0 && errno == EINTR) {
    }
    return *report;
}

}  // namespace spindrift::cc::ebpf
