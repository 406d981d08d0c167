#pragma once

#include <fstream>
#include <sstream>
#include <string>

#include "tests/support/process.hpp"

namespace spindrift::cc::testing {

inline std::string shipped(const std::string& name) { return spindrift::testing::build_path("cc/" + name + ".bpf.o"); }

// One of the cases of faulty.c.
inline std::string faulty(const std::string& name) {
    return spindrift::testing::build_path("tests/cc/" + name + ".bpf.o");
}

inline std::string contents(const std::string& path) {
    return (std::ostringstream{} << std::ifstream{path}.rdbuf()).str();
}

}  // namespace spindrift::cc::testing
