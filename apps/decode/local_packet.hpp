#pragma once

#include <optional>

#include "wire/ufh16.hpp"

// A request or an ACK of the Unified Local profile, parsed whole and without a connection, as tools need it.
namespace spindrift::wire {

struct LocalPacket {
    bool is_short = false;       // its PDS header is inside a UFH_16
    bool psn_is_hidden = false;  // so the CRC gave the PSN, and checked nothing
    std::optional<RodlRequest> request;
    Ack ack;  // without a request
    Packed<PackedRequest> requests{};
    Packed<PackedResponse> responses{};

    std::size_t payload_size() const;
};

// Whether a body starts with RODL's general header, or with an ACK that has Unified Local responses.
bool is_local_body(Bytes body);
Reject parse_local(Bytes body, LocalPacket& out);
// Of a request or an ACK. Also checks the CRC, where that is possible.
Reject parse_local(const Ufh16View& frame, LocalPacket& out);

}  // namespace spindrift::wire
