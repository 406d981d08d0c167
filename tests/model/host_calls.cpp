// The linker puts these in the place of the calls that would make a run differ from the last, or wait in real time.
#include "tests/model/host_calls.hpp"

#include <poll.h>

#include <csignal>
#include <cstddef>
#include <span>

#include "base/random.hpp"

namespace {
spindrift::Random entropy{0};
}

void spindrift::model::seed_entropy(std::uint64_t seed) { entropy = Random{~seed}; }

extern "C" {

int __wrap_getentropy(void* buffer, std::size_t length) {
    for (std::byte& byte : std::span{static_cast<std::byte*>(buffer), length})
        byte = static_cast<std::byte>(entropy.next());
    return 0;
}

int __wrap_ppoll(pollfd* /*descriptors*/, nfds_t /*count*/, const timespec* /*timeout*/, const sigset_t* /*mask*/) {
    return 0;
}
int __wrap_sched_yield() { return 0; }
int __wrap_malloc_trim(std::size_t /*pad*/) { return 0; }
}
