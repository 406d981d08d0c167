#pragma once

#include <functional>

#include "base/bytes.hpp"
#include "base/time.hpp"
#include "wire/codes.hpp"

namespace spindrift::ses {

struct Settings {
    std::uint32_t job;
    std::uint32_t life;
    std::uint16_t endpoint;
    std::uint32_t payload_mtu;
    std::uint32_t operations;  // the most that there can be, with the reserve
    std::uint32_t reserve;     // of those: for peers that others would otherwise shut out
    std::uint32_t notifications;
    std::uint32_t regions;
    std::uint32_t peers;
    std::uint32_t connections;
    std::uint32_t packets;
    std::uint32_t reads_per_pdc;  // packets of read data that one PDC may have asked for
    Duration cancel_grace;
    Duration peer_timeout;  // also how long a send without a deadline waits for a receive
    std::uint64_t unexpected_bytes;
    Time opened;
    std::uint16_t first_group;
    bool explain;
    bool packs_messages;  // it has the Unified Local profile
    std::function<Time()> read_clock;

    // A thread that loses its core in mid-turn handles frames that came after `now`. An age must not be wrong by that.
    Time latest(Time now) const { return read_clock ? std::max(now, read_clock()) : now; }
};

// The SES part of a packet, written into a frame up to `end`. The payload is still to be copied after it.
struct Body {
    std::byte* end;
    Bytes payload;
    std::uint32_t user_bytes;
    wire::NextHeader header = wire::NextHeader::request_standard;
};

}  // namespace spindrift::ses
