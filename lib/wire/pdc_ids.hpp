#pragma once

#include <cstdint>

namespace spindrift::wire {

// An endpoint's share of the connection ids at its address, so that an id names its endpoint. Zero is no id, and the
// `reserved` after it are the Unified Local profile's.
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

    // Ids go round from a random place, since a peer may never forget a PDC that we gave up under one.
    std::uint16_t next() { return static_cast<std::uint16_t>(first_ + (turn_ = (turn_ + 1) % count_)); }
    std::uint32_t count() const { return count_; }

private:
    std::uint32_t count_;
    std::uint32_t first_;
    std::uint32_t turn_;
};

}  // namespace spindrift::wire
