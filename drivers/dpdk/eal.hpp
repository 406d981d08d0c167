#pragma once

#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "base/file_size_limit.hpp"

namespace spindrift::dpdk {

// The user's EAL arguments, sorted by who acts on them.
struct EalArguments {
    explicit EalArguments(std::span<const std::string> given);  // throws InputError

    // All that EAL is started with: the rest, and what keeps it from pinning, locking or probing anything unasked.
    std::vector<std::string> command_line(std::span<const std::string> nics, std::span<const unsigned> cpus) const;

    std::vector<std::string> vdevs;    // these two are plugged in later, so that a running EAL can take them too
    std::vector<std::string> allowed;  // PCI devices
    std::vector<std::string> rest;
};

// Starts EAL for the life of the process, unless it is up already. With `nics`, it takes hugepages and
// those PCI devices, from whose drivers it learns whether to use physical addresses.
// Throws InputError, and then does so on every later call: EAL cannot be started twice.
void start_eal(const EalArguments& arguments, std::span<const std::string> nics = {});

bool eal_is_ours();  // and not the host program's

// Throws InputError if VFIO has failed to map any of EAL's memory for a NIC. DPDK only logs that.
void require_memory_mapped();

struct ControlLock {
    std::unique_lock<std::recursive_mutex> lock;
    FileSizeGuard guard;  // DPDK keeps its memory in files, even without hugepages, and copes if one cannot grow
};

// DPDK's control calls are not thread-safe. Taking this also forgets DPDK's earlier complaints.
ControlLock lock_control();

// What DPDK logged as an error under the current lock, or else the text of this code.
std::string failure_reason(int code);

// Where EAL looks for its drivers.
const char* plug_in_folder();

// DPDK's objects share one name space in a process.
std::string unique_name(std::string_view stem);

}  // namespace spindrift::dpdk
