#pragma once

#include "tests/model/model.hpp"

namespace spindrift::model {

struct Result {
    std::uint64_t operations;
    std::vector<Violation> violations;
};

// Runs episodes, each with its own traffic and troubles, until that many operations have been posted and have ended.
Result run_seed(std::uint64_t seed, std::uint64_t operations);

}  // namespace spindrift::model
