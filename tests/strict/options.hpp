#pragma once

#include <limits>
#include <optional>

#include "frames.hpp"

namespace strict {

using Time = uint64_t;  // Nanoseconds
constexpr Time millisecond = 1'000'000, second = 1000 * millisecond, never = std::numeric_limits<Time>::max();

// A secure domain. The reference cannot change anything after `ssi`.
struct Domain {
    bool cluster = false;           // Otherwise direct mode, with no IV mask
    std::array<uint8_t, 32> key{};  // For both association numbers
    std::optional<uint32_t> ssi;    // This endpoint's. Either all members carry one or none does.
    uint32_t sdi = 1;
    uint16_t epoch = 0;
    uint64_t rekey_mask = 0xFF00;
    int rekey_shift = 8;
};

// The defaults are the reference provider's.
struct Options {
    Address address;
    bool ordered = false;       // Every reliable operation goes on ROD, and an unexpected message closes a generation
    std::optional<Domain> tss;  // Otherwise a CRC
    Time timer = 5 * millisecond;
    int retries = 5;
    bool ack_every_packet = false;
    uint32_t job = 1;
    uint16_t pid_on_fep = 0, index = 15;
    uint32_t initiator = 16;
    uint32_t seed = 1;  // For START_PSN, entropy and back-off
};

}  // namespace strict
