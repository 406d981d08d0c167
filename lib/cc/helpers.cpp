// The helpers of cc.h that are calls. Built-in and loaded programs reach these same functions.

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "spindrift/cc.h"

std::uint64_t spindrift_cc_sqrt(std::uint64_t value) {
    // A double holds 53 bits, so its root can be one too high, never too low.
    const auto root =
        std::min<std::uint64_t>(static_cast<std::uint64_t>(std::sqrt(static_cast<double>(value))), UINT32_MAX);
    return root * root > value ? root - 1 : root;
}

std::int64_t spindrift_cc_divide(std::int64_t dividend, std::int64_t divisor) {
    if (divisor == 0) return 0;
    if (divisor == -1)
        return static_cast<std::int64_t>(0 - static_cast<std::uint64_t>(dividend));  // INT64_MIN would trap
    return dividend / divisor;
}
