#pragma once

#include <sys/types.h>

#include "base/bytes.hpp"
#include "base/descriptor.hpp"

namespace spindrift::shm {

// A file in memory whose size is sealed and whose pages exist, so that touching it draws no SIGBUS. Sets errno if it
// returns nothing.
Descriptor make_sealed_memory(std::size_t size);

// A mapping of such a file, which a forked child does not inherit.
class SharedMemory {
public:
    SharedMemory() = default;
    SharedMemory(const SharedMemory&) = delete;
    SharedMemory& operator=(const SharedMemory&) = delete;
    ~SharedMemory();

    // Call it once. On failure it sets errno, to EINVAL if the file is of another kind or size, or could shrink.
    bool map(int file, std::size_t size);
    MutableBytes bytes() const { return bytes_; }

private:
    MutableBytes bytes_;
    pid_t owner_ = 0;
};

}  // namespace spindrift::shm
