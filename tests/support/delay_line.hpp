#pragma once

#include <thread>

#include "tests/support/network.hpp"

namespace spindrift::testing {

// An interface that gives back every IP packet routed into it, after a fixed time. Not every kernel has netem.
class DelayLine {
public:
    DelayLine(const Host& host, const std::string& interface, std::chrono::microseconds delay);

private:
    std::jthread thread_;
};

}  // namespace spindrift::testing
