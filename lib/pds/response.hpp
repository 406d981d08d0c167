#pragma once

#include <array>

#include "base/list.hpp"
#include "wire/unified.hpp"

namespace spindrift::pds {

inline constexpr std::uint32_t kMaxAckData = 16;      // Max_ACK_Data_Size
inline constexpr std::uint32_t kLargestElement = 32;  // that an atomic fetches

// The result of one packet, as its ACK carries it. No initialisers: pages of these are taken on the packet path.
struct Response {
    wire::NextHeader header;
    wire::ReturnCode code;
    std::uint16_t message_id;
    std::uint32_t length;  // ses.modified_length
    wire::List list;
    std::uint8_t data_size;
    std::uint8_t generation;
    bool is_default;  // it only gives the length, and is not kept
    std::array<std::byte, kLargestElement> data;
};

// The result of one message of a Unified Local packet, if it is not a plain success.
struct Answer {
    enum class Kind : std::uint8_t { code, element, read };

    Kind kind;
    wire::ReturnCode code;
    std::uint16_t length;
    std::uint64_t value;  // the element's bytes from the top down, or where the read begins
    std::uint64_t key;    // of a read, which looks its region up for every transmission
};

// The results of one such packet. Without any, it stands for a plain ACK of that packet alone, and is not kept.
struct Answers {
    void set(std::size_t index, std::size_t messages, const Answer& answer) {
        count = static_cast<std::uint8_t>(messages);
        present = static_cast<std::uint16_t>(present | 1U << index);
        entries[index] = answer;
    }

    Link<Answers> kept;
    Link<Answers> unsent;
    wire::Psn psn;
    std::uint16_t present = 0;  // a bit for each message that has an entry
    std::uint8_t count = 0;
    bool retx = false;
    std::array<Answer, wire::kMaxPacked> entries;
};

}  // namespace spindrift::pds
