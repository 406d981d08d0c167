#include "apps/collective/children.hpp"

#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <thread>

#include "apps/frame/command.hpp"
#include "apps/frame/interrupt.hpp"
#include "base/descriptor.hpp"
#include "base/error.hpp"

namespace spindrift::apps {
namespace {

[[noreturn]] void live(const std::function<int()>& main, pid_t parent) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setpgid(0, 0);  // or Ctrl-C would reach it twice, and the second ends a process at once
    std::signal(SIGTTOU, SIG_IGN);
    int status = kExitRunFailed;
    try {
        if (getppid() == parent) status = main();
    } catch (const InputError& error) {
        fmt::print(stderr, "spindrift: {}\n", error.what());
        status = kExitBadInput;
    } catch (const std::exception& error) {
        fmt::print(stderr, "spindrift: {}\n", error.what());
    }
    std::fflush(nullptr);
    _exit(status);
}

}  // namespace

Children::~Children() {
    for (const pid_t child : running_) kill(child, SIGTERM);
    for (const pid_t child : running_) waitpid(child, nullptr, 0);
}

void Children::start(const std::function<int()>& main) {
    std::fflush(nullptr);
    const pid_t parent = getpid();
    const pid_t child = fork();
    if (child < 0) throw InputError{fmt::format("cannot start a process: {}; lower --ranks", error_text())};
    if (child == 0) live(main, parent);
    running_.push_back(child);
}

int Children::wait() {
    int worst = kExitSuccess;
    for (bool told = false; !running_.empty(); std::this_thread::sleep_for(std::chrono::milliseconds{10})) {
        if (interrupted() && !std::exchange(told, true)) {
            for (const pid_t child : running_) kill(child, SIGTERM);
        }
        std::erase_if(running_, [&](pid_t child) {
            int status = 0;
            if (waitpid(child, &status, WNOHANG) == 0) return false;
            worst = std::max(worst, WIFEXITED(status) ? WEXITSTATUS(status) : kExitRunFailed);
            return true;
        });
    }
    return worst;
}

}  // namespace spindrift::apps
