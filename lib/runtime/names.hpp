#pragma once

#include "engine/engine.hpp"
#include "spindrift/spindrift.h"

// Endpoints and regions as users pass them around. Reading either throws InputError.
namespace spindrift::runtime {

// 198.18.0.1, 198.18.0.1#2, 198.18.0.1#64@3fa9c1 or, with a resource index, 198.18.0.1#0.15
std::string to_text(const engine::PeerAddress& address);
engine::PeerAddress parse_peer(std::string_view text);

struct RegionName {
    engine::PeerAddress owner;
    std::uint64_t key;
    std::uint64_t length;
    std::uint8_t rights;
};

spindrift_region_handle to_handle(const RegionName& region);
RegionName parse_handle(const spindrift_region_handle& handle);

}  // namespace spindrift::runtime
