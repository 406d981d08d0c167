#pragma once

#include <cstddef>

namespace spindrift::tss {

// Copying a key leaves it in vector registers, which the dynamic linker and signals then save on the stack. When this
// dies, it wipes those registers, and the stack that the calls made during its life have used.
class WipeTraces {
public:
    explicit WipeTraces(std::size_t stack_bytes = 8 << 10) : stack_bytes_{stack_bytes} {}
    WipeTraces(const WipeTraces&) = delete;
    WipeTraces& operator=(const WipeTraces&) = delete;
    ~WipeTraces();

private:
    std::size_t stack_bytes_;
};

}  // namespace spindrift::tss
