#pragma once

#include <memory>

#include "cc/ebpf/object.hpp"

namespace spindrift::cc::ebpf {

struct MachineCode {
    std::uint64_t (*entry)(void*);
    std::shared_ptr<void> mapping;
};

// Verifies a hook whose argument has this size, and compiles it. Needs no EAL. Throws InputError.
// The verifier's time has no useful bound, so try it under rehearse() first.
MachineCode compile(const Hook& hook, std::size_t argument_size);

// Lets compile() give the verifier's reasons. It takes DPDK's log for good, so it is for a rehearsal only.
void capture_verifier_log();

}  // namespace spindrift::cc::ebpf
