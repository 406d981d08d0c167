#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <memory>

#include "base/error.hpp"

namespace spindrift::fabric {

inline std::uint64_t usable_memory() {
    return static_cast<std::uint64_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)) / 4 * 3;
}

// Throws InputError if the machine cannot spare it.
inline void require_memory(std::uint64_t bytes) {
    if (bytes <= usable_memory()) return;
    throw InputError{"this takes {} MiB at once, and this machine can spare {}; make it smaller", bytes >> 20,
                     usable_memory() >> 20};
}

// Zeroed memory on huge pages where the system has them: faulting in small ones would cost more than the whole model.
// Throws InputError if the machine cannot spare it, beside what all runs of this process have mapped.
inline std::shared_ptr<std::byte> map_memory(std::size_t bytes) {
    static std::atomic<std::uint64_t> mapped;
    require_memory(mapped + bytes);
    void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) {
        throw InputError{"the system refused {} MiB of memory; make the scenario smaller", bytes >> 20};
    }
    madvise(memory, bytes, MADV_HUGEPAGE);
    mapped += bytes;
    return {static_cast<std::byte*>(memory), [bytes](std::byte* start) {
                munmap(start, bytes);
                mapped -= bytes;
            }};
}

}  // namespace spindrift::fabric
