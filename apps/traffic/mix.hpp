#pragma once

#include "apps/traffic/work.hpp"
#include "base/time.hpp"

namespace spindrift::apps {

// Loopback's traffic takes turns at these: small and large, and sizes that fill no packet evenly.
inline constexpr std::array<Work, 8> kMix{{
    {Operation::write, 64 << 10, 8, true},
    {Operation::read, 64 << 10, 8, true},
    {Operation::fetch_add, 8, 32, true},
    {Operation::cswap, 8, 32, true},
    {Operation::write, 8, 64, true},
    {Operation::read, 1001, 16, true},
    {Operation::send, 5003, 8, true},
    {Operation::write, 1 << 20, 2, true},
}};
inline constexpr Duration kLongestTurn = std::chrono::milliseconds{50};

}  // namespace spindrift::apps
