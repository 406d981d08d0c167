#pragma once

#include <chrono>
#include <string>

#include "cc/program.hpp"

namespace spindrift::cc::ebpf {

inline constexpr std::chrono::milliseconds kVerifierLimit{3000};
inline constexpr std::size_t kMaxObjectBytes = 4 << 20;

// Reads, verifies and compiles an eBPF object. It blocks, so it is not for a worker's thread. Throws InputError.
ProgramPtr load(const std::string& path, std::chrono::milliseconds limit = kVerifierLimit);

}  // namespace spindrift::cc::ebpf
