#pragma once

#include <vector>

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

}  // namespace spindrift::wire
