#pragma once

#include <cstddef>

namespace spindrift::testing {

// Counts this thread's calls of operator new since it was made. Linking it replaces that operator.
class AllocationCounter {
public:
    AllocationCounter();
    std::size_t count() const;

private:
    std::size_t before_;
};

}  // namespace spindrift::testing
