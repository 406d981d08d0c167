#pragma once

#include <vector>

#include "apps/decode/local_packet.hpp"
#include "wire/packet.hpp"

// A parsed frame as named numbers, for tools and tests.
namespace spindrift::wire {

struct ListedField {
    std::string_view name;
    std::uint64_t value;  // if is_signed, two's complement
    bool is_signed;
};

// Every field of a packet in wire order. Reserved bits are left out, as is the idle one of two fields that share bits.
std::vector<ListedField> list_fields(const Envelope& envelope, const Packet& packet);
std::vector<ListedField> list_cnp_fields(const Envelope& envelope);
std::vector<ListedField> list_fragment_fields(const Envelope& envelope);

// Of a packet of the Unified Local profile: its headers, and apart from them each of its messages. A field that the
// wire splits, hides or leaves to be inherited is listed whole.
std::vector<ListedField> list_fields(const Envelope& envelope, const LocalPacket& packet);
std::vector<std::vector<ListedField>> list_messages(const LocalPacket& packet);

}  // namespace spindrift::wire
