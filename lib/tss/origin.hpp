#pragma once

#include <cstdint>

namespace spindrift::tss {

// Who sealed a packet, and how late in its life. With the key, this is the nonce.
struct Origin {
    std::uint32_t source_id = 0;
    std::uint64_t sequence = 0;
};

}  // namespace spindrift::tss
