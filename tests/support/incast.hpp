#pragma once

#include "tests/support/process.hpp"

namespace spindrift::testing {

// Three `perf send --verify` processes into one `perf serve`, each joined by memif to `spindrift switch`.
struct Incast {
    static constexpr double kSwitchGbps =
        0.2;  // so slow that the switch, and not the five processes' CPUs, is the limit

    explicit Incast(double seconds, const std::string& host_flags = {});

    std::vector<Outcome> senders;
    Outcome receiver;
    Outcome device;
};

}  // namespace spindrift::testing
