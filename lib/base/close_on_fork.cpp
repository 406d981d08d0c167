#include "base/close_on_fork.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <cerrno>
#include <mutex>
#include <vector>

namespace spindrift {
namespace {

constinit std::mutex mutex;
// Changes only in a new child, which has one thread.
constinit unsigned forks = 0;
// Never freed, since descriptors may close during exit.
constinit std::vector<int>* open_numbers = nullptr;

void close_in_child() {
    for (const int number : *open_numbers) ::close(number);
    open_numbers->clear();
    ++forks;
    mutex.unlock();
}

}  // namespace

CloseOnForkDescriptor::CloseOnForkDescriptor(const std::function<int()>& open) : forks_{forks} {
    [[maybe_unused]] static const int registered = [] {
        open_numbers = new std::vector<int>;
        return pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, close_in_child);
    }();
    const std::scoped_lock lock{mutex};
    open_numbers->reserve(open_numbers->size() + 1);
    number_ = open();
    if (number_ >= 0) open_numbers->push_back(number_);
}

CloseOnForkDescriptor CloseOnForkDescriptor::borrow(int number) {
    CloseOnForkDescriptor borrowed{[number] { return fcntl(number, F_SETFD, FD_CLOEXEC) == 0 ? number : -1; }};
    borrowed.borrowed_ = true;
    return borrowed;
}

CloseOnForkDescriptor::~CloseOnForkDescriptor() {
    if (get() < 0) return;
    const int cause = errno;
    const std::scoped_lock lock{mutex};
    std::erase(*open_numbers, number_);
    if (!borrowed_) ::close(number_);
    errno = cause;
}

int CloseOnForkDescriptor::get() const { return forks_ == forks ? number_ : -1; }

}  // namespace spindrift
