#pragma once

#include <cstdint>

// The code points of UET 1.0 that Spindrift acts on. A received field may hold a value that is not listed, and
// apps/decode/summary.cpp has the names of those.
namespace spindrift::wire {

enum class Ecn : std::uint8_t { not_capable = 0, capable_1 = 1, capable = 2, congested = 3 };

enum class PdsType : std::uint8_t {
    tss = 1,
    rud_request = 2,
    rod_request = 3,
    rudi_request = 4,
    rudi_response = 5,
    uud_request = 6,
    ack = 7,
    ack_cc = 8,
    ack_ccx = 9,
    nack = 10,
    control = 11,
    nack_ccx = 12,
    rud_cc_request = 13,
    rod_cc_request = 14,
};

enum class NextHeader : std::uint8_t {
    none = 0,
    request_small = 1,
    request_medium = 2,
    request_standard = 3,
    response = 4,
    response_data = 5,
    response_data_small = 6,
};

enum class ControlType : std::uint8_t {
    noop = 0,
    ack_request = 1,
    clear_command = 2,
    clear_request = 3,
    close_command = 4,
    close_request = 5,
    probe = 6,
    credit = 7,
    credit_request = 8,
    negotiation = 9,
};

// What an ACK asks of its receiver.
enum class AckRequest : std::uint8_t { none = 0, clear = 1, close = 2 };

enum class CcType : std::uint8_t { nscc = 0, credit = 1 };

enum class NackCode : std::uint8_t {
    trimmed = 0x01,
    trimmed_last_hop = 0x02,
    trimmed_ack = 0x03,
    no_pdc_available = 0x04,
    no_ccc_available = 0x05,
    no_bitmap = 0x06,
    no_packet_buffer = 0x07,
    no_guaranteed_delivery_available = 0x08,
    no_ses_message_available = 0x09,
    no_resource = 0x0a,
    psn_out_of_window = 0x0b,
    rod_out_of_order = 0x0d,
    invalid_dpdcid = 0x0e,
    pdc_header_mismatch = 0x0f,
    closing = 0x10,
    closing_in_error = 0x11,
    packet_not_received = 0x12,
    guaranteed_response_unavailable = 0x13,
    ack_with_data = 0x14,
    invalid_syn = 0x15,
    pdc_mode_mismatch = 0x16,
    new_start_psn = 0x17,
    unexpected_event = 0x19,
    receiver_inferred_loss = 0x1a,
    experimental_normal = 0xfd,
    experimental_error = 0xfe,
    experimental_fatal = 0xff,
};

// Spindrift's vendor codes in a NACK, an extension.
inline constexpr std::uint8_t kLargePacketsLost = 1;  // a target gives up on read data that the path drops for its size
inline constexpr std::uint8_t kCrcDiffers = 2;        // one end sends a CRC and the other does not
inline constexpr std::uint8_t kOtherLife = 3;         // the target is not the endpoint that the sender means

enum class Opcode : std::uint8_t {
    no_op = 0x00,
    write = 0x01,
    read = 0x02,
    atomic = 0x03,
    fetching_atomic = 0x04,
    send = 0x05,
    rendezvous_send = 0x06,
    datagram_send = 0x07,
    deferrable_send = 0x08,
    tagged_send = 0x09,
    rendezvous_tagged_send = 0x0a,
    deferrable_tagged_send = 0x0b,
    ready_to_restart = 0x0c,
    tagged_atomic = 0x0d,
    tagged_fetching_atomic = 0x0e,
    message_error = 0x0f,
    sync_write = 0x10,  // these two are later than 1.0
    sync_atomic = 0x11,
};

enum class ResponseOpcode : std::uint8_t { default_response = 0, response = 1, with_data = 2, no_response = 3 };

enum class List : std::uint8_t { expected = 0, overflow = 1 };

enum class ReturnCode : std::uint8_t {
    null = 0x00,
    ok = 0x01,
    bad_generation = 0x02,
    disabled_generation = 0x04,
    no_match = 0x05,
    unsupported_op = 0x06,
    unsupported_size = 0x07,
    atomic_unsupported_op = 0x0f,
    atomic_unsupported_datatype = 0x10,
    atomic_unsupported_size = 0x11,
    atomic_unaligned = 0x12,
    permission_violation = 0x17,
    op_violation = 0x18,
    bad_index = 0x19,
    bad_pid = 0x1a,
    bad_job_id = 0x1b,
    bad_key = 0x1c,
    bad_address = 0x1d,
    cancelled = 0x1e,
    undeliverable = 0x1f,
    too_long = 0x22,
    initiator_error = 0x23,
};

enum class AtomicOpcode : std::uint8_t {
    min = 0x00,
    max = 0x01,
    sum = 0x02,
    difference = 0x03,
    product = 0x04,
    logical_or = 0x05,
    logical_and = 0x06,
    bit_or = 0x07,
    bit_and = 0x08,
    logical_xor = 0x09,
    bit_xor = 0x0a,
    read = 0x0b,
    write = 0x0c,
    swap_if_equal = 0x0d,
    swap_if_not_equal = 0x0e,
    swap_if_less_or_equal = 0x0f,
    swap_if_less = 0x10,
    swap_if_greater_or_equal = 0x11,
    swap_if_greater = 0x12,
    masked_swap = 0x13,
    invalidate = 0x14,
};

enum class Datatype : std::uint8_t {
    int8 = 0x00,
    uint8 = 0x01,
    int16 = 0x02,
    uint16 = 0x03,
    int32 = 0x04,
    uint32 = 0x05,
    int64 = 0x06,
    uint64 = 0x07,
    int128 = 0x08,
    uint128 = 0x09,
    float32 = 0x0a,
    float64 = 0x0b,
    float_complex = 0x0c,
    double_complex = 0x0d,
    long_double = 0x0e,
    long_double_complex = 0x0f,
    bfloat16 = 0x10,
    float16 = 0x11,
};

// Whether a small code is among those listed, as one bit test.
template <auto... Listed, typename Code>
constexpr bool is_one_of(Code code) {
    constexpr std::uint64_t kSet = ((std::uint64_t{1} << static_cast<unsigned>(Listed)) | ...);
    return static_cast<unsigned>(code) < 64 && (kSet >> static_cast<unsigned>(code) & 1) != 0;
}

constexpr bool is_request(PdsType type) {
    using enum PdsType;
    return is_one_of<rud_request, rud_cc_request, rod_request, rod_cc_request>(type);
}
constexpr bool is_connectionless(PdsType type) {
    return is_one_of<PdsType::rudi_request, PdsType::rudi_response, PdsType::uud_request>(type);
}
constexpr bool is_ordered(PdsType type) { return type == PdsType::rod_request || type == PdsType::rod_cc_request; }
constexpr bool asks_credit(PdsType type) { return type == PdsType::rud_cc_request || type == PdsType::rod_cc_request; }
constexpr bool is_ack(PdsType type) { return is_one_of<PdsType::ack, PdsType::ack_cc, PdsType::ack_ccx>(type); }
constexpr bool is_nack(PdsType type) { return is_one_of<PdsType::nack, PdsType::nack_ccx>(type); }

constexpr bool is_ses_request(NextHeader next) {
    return next >= NextHeader::request_small && next <= NextHeader::request_standard;
}

constexpr bool is_atomic(Opcode opcode) {
    using enum Opcode;
    return is_one_of<atomic, fetching_atomic, tagged_atomic, tagged_fetching_atomic, sync_atomic>(opcode);
}

constexpr bool is_synchronised(Opcode opcode) { return opcode == Opcode::sync_write || opcode == Opcode::sync_atomic; }

constexpr bool is_rendezvous(Opcode opcode) {
    return opcode == Opcode::rendezvous_send || opcode == Opcode::rendezvous_tagged_send;
}

constexpr bool is_deferrable(Opcode opcode) {
    return opcode == Opcode::deferrable_send || opcode == Opcode::deferrable_tagged_send;
}

// Whether the operands travel in a CompareSwap header and not as payload.
constexpr bool has_two_operands(AtomicOpcode opcode) {
    return opcode >= AtomicOpcode::swap_if_equal && opcode <= AtomicOpcode::masked_swap;
}

}  // namespace spindrift::wire
