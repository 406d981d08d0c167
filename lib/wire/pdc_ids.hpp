#pragma once

#include <cstdint>

namespace spindrift::wire {

// An endpoint's share of the connection ids at its address. An id names its endpoint, and within that share it is a
// slot number turned by a random amount. Zero is no id, and the `reserved` after it are the Unified Local profile's.
class PdcIds {
public:
    static constexpr std::uint32_t share(std::uint32_t endpoints, std::uint32_t reserved = 0) {
        return (0xffff - reserved) / endpoints;
    }
    static constexpr std::uint32_t endpoint_of(std::uint16_t id, std::uint32_t endpoints, std::uint32_t reserved = 0) {
        return (id - 1U - reserved) / share(endpoints, reserved);
    }

    PdcIds(std::uint32_t endpoint, std::uint32_t endpoints, std::uint32_t reserved, std::uint64_t random)
        : count_{share(endpoints, reserved)},
          first_{1 + reserved + endpoint * count_},
          turn_{static_cast<std::uint32_t>(random % count_)} {}

    std::uint16_t id_of(std::uint32_t slot) const {
        return static_cast<std::uint16_t>(first_ + (slot + turn_) % count_);
    }

private:
    std::uint32_t count_;
    std::uint32_t first_;
    std::uint32_t turn_;
};

}  // namespace spindrift::wire
