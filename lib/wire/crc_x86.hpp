#pragma once

#include <vector>

#include "wire/crc.hpp"

namespace spindrift::wire {

// Appends those that this CPU can run, the fastest last.
void add_vector_kernels(std::vector<CrcKernel>& kernels);

}  // namespace spindrift::wire
