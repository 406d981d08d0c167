#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

// The headers that the reference provider speaks, to and from bytes.
namespace strict {

using Bytes = std::vector<uint8_t>;
using View = std::span<const uint8_t>;

constexpr uint32_t payload_mtu = 1024;

// clang-format off
enum class Type : uint8_t {
    tss = 1, rud_request, rod_request, rudi_request, rudi_response, uud_request, ack, ack_cc, ack_ccx, nack, control
};
enum class Next : uint8_t { none = 0, request = 3, response, response_data };
enum class Control : uint8_t { noop, ack_request, clear_command, clear_request, close_command, close_request, probe };
enum class Nack : uint8_t {
    trimmed = 0x01, no_pdc_avail = 0x04, psn_oor_window = 0x0B, rod_ooo = 0x0D, inv_dpdcid, pdc_hdr_mismatch, closing,
    closing_in_err, pkt_not_rcvd, gtd_resp_unavail, ack_with_data, invalid_syn, pdc_mode_mismatch, new_start_psn,
    rcvd_ses_procg, unexp_event, rcvr_infer_loss, exp_nack_normal = 0xFD, exp_nack_err, exp_nack_fatal
};
enum class Opcode : uint8_t {
    no_op, write, read, atomic, fetching_atomic, send, datagram_send = 0x07, deferrable_send, tagged_send,
    deferrable_tsend = 0x0B, deferrable_rtr, msg_error = 0x0F, sync_write, sync_atomic
};
enum class Answer : uint8_t { default_response, response, response_with_data, no_response };
enum class Code : uint8_t {
    null, ok, bad_generation, disabled_gen = 0x04, no_match, unsupported_op, unsupported_size, perm_violation = 0x17,
    op_violation, bad_job_id = 0x1B, bad_mkey, bad_addr, cancelled, undeliverable, initiator_error = 0x23
};
// clang-format on

constexpr uint8_t atomic_sum = 0x02, atomic_cswap = 0x0D, atomic_uint64 = 0x07;

std::string name(Nack code);
std::string name(Code code);

struct Address {
    std::array<uint8_t, 6> mac{};
    uint32_t ip = 0;  // 192.0.2.1 is 0xC0000201
};

// The fields of all PDS layouts. Those that a type lacks stay zero.
struct PdsHeader {
    Type type{};
    Next next{};
    Control control{};
    bool retx = false, ar = false, syn = false, marked = false, probe = false, for_rudi = false;
    uint8_t req = 0;
    int16_t offset = 0;  // To CLEAR_PSN in a request, to ACK_PSN in an ACK
    uint32_t psn = 0;    // CACK in an ACK, the packet id in RUDI
    uint16_t spdcid = 0, dpdcid = 0, psn_offset = 0;
    Nack nack{};
    bool has_expected_psn = false;  // The ACK of a secured close, which then has a payload
    uint32_t payload = 0;
    int16_t sack_offset = 0;
    uint64_t sack = 0;
};

struct Request {
    Opcode opcode{};
    uint8_t version = 0;
    bool dc = false, ie = false, rel = true, hd = false, eom = false, som = false;
    uint16_t message_id = 0;
    uint8_t generation = 0;
    uint32_t job = 0;
    uint16_t pid_on_fep = 0, index = 0;
    uint64_t buffer_offset = 0;  // Both restart tokens in a deferrable send
    uint32_t initiator = 0;
    uint64_t match_bits = 0;  // Both restart tokens in an RTR
    uint64_t header_data = 0;
    uint16_t payload_length = 0;
    uint32_t message_offset = 0, length = 0;
    uint16_t group = 0, group_count = 0;
    uint8_t atomic_opcode = 0, atomic_type = 0, atomic_control = 0;
};

struct Response {
    uint8_t list = 0;
    Answer opcode{};
    uint8_t version = 0;
    Code code{};
    uint16_t message_id = 0;
    uint8_t generation = 0;
    uint32_t job = 0;
    uint16_t read_message_id = 0, payload_length = 0;
    uint32_t length = 0, message_offset = 0;
};

struct Packet {
    uint16_t entropy = 0;
    PdsHeader pds;
    Request request;
    Response response;
    Bytes payload;
};

// From the PDS header through the payload.
Bytes encode(const Packet& packet);
// Returns why the bytes cannot be parsed, or nothing.
std::string decode(View bytes, Packet& packet);

uint32_t crc32c(View bytes);
uint64_t load(View bytes, size_t at, size_t size);
void append(Bytes& bytes, uint64_t value, size_t size);

}  // namespace strict
