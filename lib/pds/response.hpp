#pragma once

#include <array>

#include "base/bytes.hpp"
#include "wire/codes.hpp"

namespace spindrift::pds {

inline constexpr std::uint32_t kMaxAckData = 16;  // Max_ACK_Data_Size

// The result of one packet, as its ACK carries it. No initialisers: pages of these are taken on the packet path.
struct Response {
    wire::NextHeader header;
    wire::ReturnCode code;
    std::uint16_t message_id;
    std::uint32_t length;  // ses.modified_length
    wire::List list;
    std::uint8_t data_size;
    std::array<std::byte, kMaxAckData> data;
};

}  // namespace spindrift::pds
