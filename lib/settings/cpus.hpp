#pragma once

#include <span>
#include <vector>

#include "base/descriptor.hpp"
#include "settings/settings.hpp"

namespace spindrift::settings {

std::vector<unsigned> caller_cpus();

// Where polling threads may run: the caller's CPUs, narrowed by the setting `cpus` or else by EAL's -l or -c.
// Those of the NUMA node come first. Throws InputError if none is left.
std::vector<unsigned> polling_cpus(const Settings& settings, int numa_node = -1);

// Pins the calling thread to the first of these CPUs that no other Spindrift thread on this host holds, and holds it.
// If all are held, or without `pin`, the thread may run on any of them.
class CpuClaim {
public:
    explicit CpuClaim(std::span<const unsigned> cpus, bool pin = true);

    bool pinned() const { return static_cast<bool>(claim_); }

private:
    Descriptor claim_;
};

}  // namespace spindrift::settings
