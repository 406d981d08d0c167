#pragma once

#include "wire/csig.hpp"

namespace spindrift::fabric {

// What one port of a switch writes into CSIG tags. It must be told of every frame that leaves, to know its rate.
class CsigPort {
public:
    static constexpr Duration kRateInterval{102'400};

    // Of one frame, at the moment that it has left.
    struct Departure {
        Duration waited;
        std::uint64_t bytes_behind;  // in its queue
        double gbps;                 // of the port
    };

    // Numbers start at 1. One that a tag has no room for wraps, and never to zero.
    CsigPort(const wire::CsigScale& scale, std::uint32_t switch_number) : scale_{scale}, number_{switch_number} {}

    void count(std::uint32_t bytes, Duration at);  // since the switch started
    void update(MutableBytes frame, const Departure& departure) const;

private:
    std::uint64_t value_of(wire::CsigSignal signal, const Departure& departure) const;

    wire::CsigScale scale_;
    std::uint32_t number_;
    std::int64_t interval_ = 0;
    std::uint64_t bytes_ = 0;         // in this interval
    std::uint64_t bytes_before_ = 0;  // in the one before it, which the rate is taken from
};

}  // namespace spindrift::fabric
