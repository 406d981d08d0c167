#pragma once

#include <sys/mman.h>

#include <cstdio>
#include <cstdlib>
#include <string>

#include "base/descriptor.hpp"
#include "base/error.hpp"
#include "tests/fuzz/targets.hpp"

namespace spindrift::fuzz {

inline void require(bool holds, const char* rule) {
    if (holds) return;
    std::fprintf(stderr, "broken: %s\n", rule);
    std::abort();
}

// A reader may refuse its input, but only with an InputError that says something.
template <typename Read>
void read_or_refuse(Read read) {
    try {
        read();
    } catch (const InputError& error) {
        require(*error.what() != '\0', "a refusal names its cause");
    }
}

class MemoryFile {
public:
    explicit MemoryFile(Bytes contents) : file_{memfd_create("input", MFD_CLOEXEC)} {
        require(::write(file_.get(), contents.data(), contents.size()) == std::ssize(contents), "the input is stored");
    }
    std::string path() const { return "/proc/self/fd/" + std::to_string(file_.get()); }

private:
    Descriptor file_;
};

}  // namespace spindrift::fuzz
