#pragma once

#include <malloc.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

// What this process holds.
namespace spindrift::testing {

inline std::size_t resident_bytes() {
    std::size_t mapped = 0;
    std::size_t resident = 0;
    std::ifstream{"/proc/self/statm"} >> mapped >> resident;
    return resident * static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
}

// Allocated and not freed, whether or not it has been touched. Zero under a sanitizer, which brings its own heap.
inline std::size_t heap_bytes() {
    const struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

inline std::size_t open_descriptors() {
    return static_cast<std::size_t>(std::distance(std::filesystem::directory_iterator{"/proc/self/fd"}, {}));
}

}  // namespace spindrift::testing
