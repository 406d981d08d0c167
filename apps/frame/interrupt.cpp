#include "apps/frame/interrupt.hpp"

#include <atomic>
#include <csignal>

namespace spindrift::apps {
namespace {

std::atomic<bool> signalled{false};

}  // namespace

void catch_interrupts() {
    struct sigaction action {};
    action.sa_handler = [](int) { signalled.store(true, std::memory_order_relaxed); };
    action.sa_flags = SA_RESETHAND | SA_RESTART;
    sigaction(SIGINT, &action, nullptr);
    sigaction(SIGTERM, &action, nullptr);
}

bool interrupted() { return signalled.load(std::memory_order_relaxed); }

}  // namespace spindrift::apps
