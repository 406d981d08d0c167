#pragma once

#include <array>

#include "wire/crc.hpp"
#include "wire/pds.hpp"
#include "wire/reject.hpp"
#include "wire/ses.hpp"

// The headers of the Unified Local profile: RODL's, and the messages that are packed behind it.
namespace spindrift::wire {

inline constexpr auto kRodlRequest = static_cast<PdsType>(15);
inline constexpr auto kUnifiedRequests = static_cast<NextHeader>(7);
inline constexpr auto kUnifiedResponses = static_cast<NextHeader>(8);

inline constexpr std::size_t kMaxPacked = 16;

inline constexpr std::uint32_t kMaxCompressedLength = 0xfff;
inline constexpr unsigned kUnifiedAddressBits = 60;

namespace unified_field {
inline constexpr Field<bool, 1, 2> kCarriesCack{"pds.cack"};
inline constexpr Field<std::uint16_t, 2> kReverseCack{"pds.rev_cack_psn_lsb"};

inline constexpr Field<bool, 0, 0> kCompressed{"ses.ac"};
inline constexpr Field<bool, 0, 1> kMore{"ses.mm"};
inline constexpr Field<std::uint8_t, 1, 4, 8> kJobId{ses_field::kJobId.name};
inline constexpr Field<std::uint16_t, 2, 4, 12> kLengthLow{"ses.length_lo"};
inline constexpr Field<std::uint8_t, 4, 0, 2> kLengthHigh{"ses.length_hi"};
inline constexpr Field<std::uint8_t, 4, 2, 2> kExtension{"ses.ehl"};
inline constexpr Field<std::uint64_t, 4, 4, kUnifiedAddressBits> kAddress{"ses.address"};
inline constexpr Field<std::int32_t, 4> kAddressOffset{"ses.address_offset"};

inline constexpr Field<std::uint8_t, 2, 0, 2> kResponseExtension{kExtension.name};
inline constexpr Field<std::uint16_t, 2, 2, 14> kPayloadLength{ses_field::kPayloadLength.name};
}  // namespace unified_field

// RODL's general header, which travels wherever UFH_16 does not. RequestView reads what it shares with RUD's.
struct RodlRequest {
    static constexpr std::size_t kSize = 12;
    bool carries_cack = false;
    bool retx = false;
    bool ack_requested = false;
    bool syn = false;
    std::uint16_t reverse_cack = 0;      // with carries_cack: the low bits of the other direction's
    std::int16_t clear_psn_offset = -1;  // without
    Psn psn{};
    std::uint16_t spdcid = 0;
    std::uint16_t dpdcid = 0;      // without syn
    std::uint8_t pdc_info = 0;     // with syn
    std::uint16_t psn_offset = 0;  // with syn
};

inline std::byte* write(std::byte* at, const RodlRequest& h) {
    using namespace pds_field;
    store_word(at, kType(kRodlRequest), kNextHeader(kUnifiedRequests), unified_field::kCarriesCack(h.carries_cack),
               kRetx(h.retx), kAckRequested(h.ack_requested), kSyn(h.syn),
               h.carries_cack ? unified_field::kReverseCack(h.reverse_cack) : kClearPsnOffset(h.clear_psn_offset),
               kPsn(h.psn));
    write_pdc_ids(at, h);
    return at + RodlRequest::kSize;
}

struct RodlRequestView : RequestView {
    RodlRequest header() const {
        return {.carries_cack = get(unified_field::kCarriesCack),
                .retx = retx(),
                .ack_requested = ack_requested(),
                .syn = syn(),
                .reverse_cack = get(unified_field::kReverseCack),
                .clear_psn_offset = get(pds_field::kClearPsnOffset),
                .psn = psn(),
                .spdcid = spdcid(),
                .dpdcid = dpdcid()};
    }
};

inline bool is_hello(Bytes body) {
    return body.size() >= RodlRequest::kSize && pds_field::kType.read(body.data()) == kRodlRequest &&
           SequencedView{body.data()}.syn();
}

// A message is its header, an extension, an Atomic if its opcode is one, payload, and zeros up to a multiple of four.
constexpr std::size_t extension_size(std::uint8_t ehl) { return std::size_t{2} << ehl & ~std::size_t{3}; }
constexpr std::size_t padded(std::size_t size) { return (size + 3) & ~std::size_t{3}; }

struct UnifiedRequest {
    static constexpr std::size_t kSize = 12;
    bool more = false;
    Opcode opcode = Opcode::no_op;
    bool delivery_complete = false;
    bool initiator_error = false;
    std::uint8_t job_id = 0;
    std::uint16_t length = 0;  // of the payload, or of what a read asks for
    std::uint8_t ehl = 0;
    std::uint64_t address = 0;
};

// It has the `ehl` of the message before it, and an address relative to that one's.
struct CompressedRequest {
    static constexpr std::size_t kSize = 8;
    bool more = false;
    Opcode opcode = Opcode::no_op;
    bool delivery_complete = false;
    bool initiator_error = false;
    std::uint8_t job_id = 0;
    std::uint16_t length = 0;
    std::int32_t address_offset = 0;
};

struct UnifiedResponse {
    static constexpr std::size_t kSize = 4;
    bool more = false;
    ResponseOpcode opcode = ResponseOpcode::default_response;
    ReturnCode return_code = ReturnCode::ok;
    std::uint8_t ehl = 0;
    std::uint16_t payload_length = 0;
};

[[gnu::always_inline]] inline std::byte* write(std::byte* at, const UnifiedRequest& h) {
    using namespace unified_field;
    store_word(at, kMore(h.more), ses_field::kOpcode(h.opcode), ses_field::kDeliveryComplete(h.delivery_complete),
               ses_field::kInitiatorError(h.initiator_error), kJobId(h.job_id), kLengthLow(h.length));
    store_word(at, kLengthHigh(static_cast<std::uint8_t>(h.length >> 12)), kExtension(h.ehl), kAddress(h.address));
    return at + UnifiedRequest::kSize;
}

[[gnu::always_inline]] inline std::byte* write(std::byte* at, const CompressedRequest& h) {
    using namespace unified_field;
    store_word(at, kCompressed(true), kMore(h.more), ses_field::kOpcode(h.opcode),
               ses_field::kDeliveryComplete(h.delivery_complete), ses_field::kInitiatorError(h.initiator_error),
               kJobId(h.job_id), kLengthLow(h.length), kAddressOffset(h.address_offset));
    return at + CompressedRequest::kSize;
}

[[gnu::always_inline]] inline std::byte* write(std::byte* at, const UnifiedResponse& h) {
    using namespace unified_field;
    store_word(at, kMore(h.more), ses_field::kResponseOpcode(h.opcode), ses_field::kReturnCode(h.return_code),
               kResponseExtension(h.ehl), kPayloadLength(h.payload_length));
    return at + UnifiedResponse::kSize;
}

[[gnu::always_inline]] inline std::byte* write_padded(std::byte* at, Bytes payload) {
    const std::size_t size = padded(payload.size());
    if (size != payload.size()) store_be(at + size - 4, std::uint32_t{0});
    copy_bytes(at, payload);
    return at + size;
}

// Says, in a message that is already written, whether another follows.
inline void set_more(std::byte* message, bool more) {
    constexpr std::byte kMoreBit{0x40};
    *message = more ? *message | kMoreBit : *message & ~kMoreBit;
}

// One request of a packet, with what a compressed one inherits filled in.
struct PackedRequest {
    const std::byte* header;
    const std::byte* payload;  // `length` bytes, unless it is a read or a no-op
    std::uint64_t address;
    std::uint16_t length;
    Opcode opcode;
    std::uint8_t ehl;

    bool compressed() const { return unified_field::kCompressed.read(header); }
    std::uint8_t version() const { return ses_field::kVersion.read(header); }
    bool initiator_error() const { return ses_field::kInitiatorError.read(header); }
    std::uint8_t job_id() const { return unified_field::kJobId.read(header); }
    // All three at once: of version zero, not void, and of this job.
    bool is_ordinary(std::uint8_t job) const {
        constexpr std::uint32_t kAllButDeliveryComplete = 0x00df'f000;
        return (load_be<std::uint32_t>(header) & kAllButDeliveryComplete) == std::uint32_t{job} << 12;
    }
    Bytes extension() const {
        return {header + (compressed() ? CompressedRequest::kSize : UnifiedRequest::kSize), extension_size(ehl)};
    }
    AtomicView atomic() const { return AtomicView{payload - Atomic::kSize}; }
};

struct PackedResponse {
    const std::byte* header;
    Bytes payload;

    ResponseOpcode opcode() const { return ses_field::kResponseOpcode.read(header); }
    ReturnCode return_code() const { return ses_field::kReturnCode.read(header); }
    Bytes extension() const {
        return {header + UnifiedResponse::kSize, extension_size(unified_field::kResponseExtension.read(header))};
    }
};

template <typename Message>
struct Packed {
    std::size_t count;
    std::array<Message, kMaxPacked> messages;

    const Message* begin() const { return messages.data(); }
    const Message* end() const { return messages.data() + count; }
};

// Checks a whole packet's messages, so that none executes unless all can be told apart. The last may lack its padding,
// and what follows it is ignored. An opcode outside the profile has no known length, and so spoils the packet.
[[gnu::always_inline]] inline Reject parse_requests(Bytes body, Packed<PackedRequest>& out) {
    using namespace unified_field;
    const std::byte* const start = body.data();
    std::size_t at = 0;
    std::uint64_t address = 0;
    std::uint8_t ehl = 0;
    for (std::size_t count = 0; count < kMaxPacked; ++count) {
        if (at + CompressedRequest::kSize > body.size()) [[unlikely]]
            return Reject::truncated;
        const std::byte* const header = start + at;
        auto length = kLengthLow.read(header);
        if (kCompressed.read(header)) [[likely]] {
            if (count == 0) return Reject::bad_next_header;
            address = (address + static_cast<std::uint64_t>(kAddressOffset.read(header))) & kAddress.kMask;
            at += CompressedRequest::kSize;
        } else {
            at += UnifiedRequest::kSize;
            if (at > body.size()) return Reject::truncated;
            length = static_cast<std::uint16_t>(length | kLengthHigh.read(header) << 12);
            ehl = kExtension.read(header);
            address = kAddress.read(header);
        }
        at += extension_size(ehl);
        const Opcode opcode = ses_field::kOpcode.read(header);
        std::size_t carried = length;
        if (opcode != Opcode::write) {
            if (opcode > Opcode::fetching_atomic) return Reject::bad_next_header;
            if (opcode >= Opcode::atomic) {
                at += Atomic::kSize;
            } else {
                carried = 0;
            }
        }
        if (at + carried > body.size()) [[unlikely]]
            return Reject::truncated;
        out.messages[count] = {header, start + at, address, length, opcode, ehl};
        if (!kMore.read(header)) {
            out.count = count + 1;
            return Reject::none;
        }
        at += padded(carried);
    }
    return Reject::too_long;
}

inline Reject parse_responses(Bytes body, Packed<PackedResponse>& out) {
    using namespace unified_field;
    std::size_t at = 0;
    for (std::size_t count = 0; count < kMaxPacked; ++count) {
        if (at + UnifiedResponse::kSize > body.size()) return Reject::truncated;
        const std::byte* const header = body.data() + at;
        const std::size_t length = kPayloadLength.read(header);
        at += UnifiedResponse::kSize + extension_size(kResponseExtension.read(header));
        if (at + length > body.size()) return Reject::truncated;
        out.messages[count] = {header, body.subspan(at, length)};
        if (!kMore.read(header)) {
            out.count = count + 1;
            return Reject::none;
        }
        at += padded(length);
    }
    return Reject::too_long;
}

}  // namespace spindrift::wire
