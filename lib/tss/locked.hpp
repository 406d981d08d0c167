#pragma once

#include <cstddef>

namespace spindrift::tss {

// Memory for keys that stay. It is left out of core dumps, locked against swapping as far as RLIMIT_MEMLOCK allows,
// and wiped when it is given back. It starts as zeros, on a cache line.
class LockedBytes {
public:
    explicit LockedBytes(std::size_t size);  // at most 2 KiB
    LockedBytes(const LockedBytes& other);
    LockedBytes& operator=(const LockedBytes& other);  // of the same size
    ~LockedBytes();

    std::byte* data() { return data_; }
    const std::byte* data() const { return data_; }

private:
    std::size_t size_;
    std::byte* data_;
};

// False once the system has refused to lock some of that memory.
bool keys_are_locked();

}  // namespace spindrift::tss
