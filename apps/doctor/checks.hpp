#pragma once

#include <functional>
#include <string>
#include <vector>

#include "settings/settings.hpp"

namespace spindrift::apps {

// What the checks may look at, so that a test can describe any machine.
struct Machine {
    std::string root;        // stands before /sys, /proc and /dev
    std::string pmd_folder;  // where EAL finds its drivers
    std::function<bool(unsigned capability)> has_capability;
    std::vector<unsigned> cpus;
    std::uint64_t lockable_bytes = 0;
};

struct Finding {
    enum class Status : std::uint8_t { ok, advice, failed };  // failed: a port that the settings name cannot open

    std::string check;
    Status status;
    std::string found;
    std::string fix;  // empty if ok
};

// Checks what the ports in the settings need; if they name none, what any port might. Only reads.
// Throws InputError for a port of no known kind.
std::vector<Finding> examine(const Machine& machine, const settings::Settings& settings);

}  // namespace spindrift::apps
