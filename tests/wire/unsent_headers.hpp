#pragma once

#include "wire/pds.hpp"
#include "wire/ses.hpp"

// Writers for the headers that Spindrift reads and never sends.
namespace spindrift::wire {

struct CreditState {
    std::uint32_t credit = 0;  // in units of 256 bytes, modulo 2^24
    std::uint16_t out_of_order_count = kOutOfOrderNotCounted;
};

struct ExtendedState {
    std::uint64_t high = 0;
    std::uint64_t low = 0;
};

struct Rudi {
    PdsType type = PdsType::rudi_request;
    NextHeader next_header = NextHeader::request_standard;
    bool marked = false;  // responses only
    bool retx = false;
    std::uint32_t packet_id = 0;
};

struct Uud {
    NextHeader next_header = NextHeader::request_standard;
};

struct MediumRequest {
    Opcode opcode = Opcode::no_op;
    bool delivery_complete = false;
    bool initiator_error = false;
    bool relative = true;
    bool has_header_data = false;
    std::uint16_t request_length = 0;
    std::uint8_t generation = 0;
    std::uint32_t job_id = 0;
    std::uint16_t pid_on_fep = 0;
    std::uint16_t resource_index = 0;
    std::uint64_t buffer_offset = 0;  // without has_header_data
    std::uint64_t header_data = 0;    // with has_header_data
    std::uint32_t initiator = 0;
    std::uint64_t match_bits = 0;
};

struct SmallRequest {
    Opcode opcode = Opcode::no_op;
    bool delivery_complete = false;
    bool initiator_error = false;
    bool relative = true;
    std::uint16_t request_length = 0;
    std::uint8_t generation = 0;
    std::uint32_t job_id = 0;
    std::uint16_t pid_on_fep = 0;
    std::uint16_t resource_index = 0;
    std::uint64_t buffer_offset = 0;
};

inline std::byte* write(std::byte* at, const CreditState& h) {
    store_word(at, pds_field::kCredit(h.credit), pds_field::kOutOfOrderCount(h.out_of_order_count));
    return at + NsccState::kSize;
}

inline std::byte* write(std::byte* at, const ExtendedState& h) {
    store_word(at, pds_field::kCcxStateHigh(h.high));
    store_word(at, pds_field::kCcxStateLow(h.low));
    return at + ExtendedStateView::kSize;
}

inline std::byte* write(std::byte* at, const Rudi& h) {
    using namespace pds_field;
    store_word(at, kType(h.type), kNextHeader(h.next_header), kMarked(h.marked), kRetx(h.retx), kPacketId(h.packet_id));
    return at + RudiView::kSize;
}

inline std::byte* write(std::byte* at, const Uud& h) {
    store_word(at, pds_field::kType(PdsType::uud_request), pds_field::kNextHeader(h.next_header));
    return at + kUudSize;
}

// The first twelve bytes of the two single-packet layouts.
template <typename Header>
void write_short_request(std::byte* at, const Header& h, bool has_header_data) {
    using namespace ses_field;
    store_word(at, kOpcode(h.opcode), kDeliveryComplete(h.delivery_complete), kInitiatorError(h.initiator_error),
               kRelative(h.relative), kHasHeaderData(has_header_data), kEndOfMessage(true), kStartOfMessage(true),
               kShortRequestLength(h.request_length), kGeneration(h.generation), kJobId(h.job_id));
    store_word(at, kPidOnFep(h.pid_on_fep), kResourceIndex(h.resource_index));
}

inline std::byte* write(std::byte* at, const MediumRequest& h) {
    using namespace ses_field;
    write_short_request(at, h, h.has_header_data);
    store_word(at, h.has_header_data ? kMediumHeaderData(h.header_data) : kBufferOffset(h.buffer_offset));
    store_word(at, kInitiator(h.initiator));
    store_word(at, kMatchBits(h.match_bits));
    return at + MediumRequestView::kSize;
}

inline std::byte* write(std::byte* at, const SmallRequest& h) {
    write_short_request(at, h, false);
    store_word(at, ses_field::kBufferOffset(h.buffer_offset));
    return at + SmallRequestView::kSize;
}

}  // namespace spindrift::wire
