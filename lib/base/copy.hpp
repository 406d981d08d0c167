#pragma once

#include "base/bytes.hpp"

namespace spindrift {

// memcpy without the call for one or two words, and safe for an empty span.
[[gnu::always_inline]] inline void copy_bytes(std::byte* to, Bytes from) {
    std::size_t size = from.size();
    if (size >= 8 && size <= 16) {
        std::memcpy(to, from.data(), 8);
        std::memcpy(to + size - 8, from.data() + size - 8, 8);
    } else if (size != 0) {
        asm("" : "+r"(size));  // GCC copies a size that it knows to be small with a slow string instruction
        std::memcpy(to, from.data(), size);
    }
}

}  // namespace spindrift
