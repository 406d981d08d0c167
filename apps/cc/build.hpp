#pragma once

#include <string>

#include "cc/program.hpp"

namespace spindrift::apps {

// Builds a C file into a temporary object and loads that, with ":parameter=value,..." if `parameters` is not empty.
// Throws InputError.
cc::ProgramPtr build_and_load(const std::string& source, const std::string& parameters);

}  // namespace spindrift::apps
