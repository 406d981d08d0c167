#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <functional>

namespace spindrift::cc::ebpf {

struct Rehearsal {
    enum class End : std::uint8_t { crashed, returned, threw, out_of_time };

    End end;
    std::array<char, 2048> error;  // what it threw
};

// Runs `work` in a forked copy of this process and waits for it. That is the only way to stop foreign code that takes
// too long, and to survive it if it crashes. The limit is on processor time, so a busy machine does not trip it.
// None of the host's signal handlers runs in the copy; the host sees one SIGCHLD. Throws InputError if it cannot fork.
Rehearsal rehearse(const std::function<void()>& work, std::chrono::milliseconds limit);

}  // namespace spindrift::cc::ebpf
