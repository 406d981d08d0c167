#pragma once

#include "wire/codes.hpp"
#include "wire/field.hpp"

// The headers of the semantic sublayer, in the manner of pds.hpp. A request is a base header, then the extension that
// its opcode names, then payload.
namespace spindrift::wire {

namespace ses_field {
inline constexpr Field<Opcode, 0, 2, 6> kOpcode{"ses.opcode"};
inline constexpr Field<std::uint8_t, 1, 0, 2> kVersion{"ses.version"};
inline constexpr Field<bool, 1, 2> kDeliveryComplete{"ses.dc"};
inline constexpr Field<bool, 1, 3> kInitiatorError{"ses.ie"};
inline constexpr Field<bool, 1, 4> kRelative{"ses.rel"};
inline constexpr Field<bool, 1, 5> kHasHeaderData{"ses.hd"};
inline constexpr Field<bool, 1, 6> kEndOfMessage{"ses.eom"};
inline constexpr Field<bool, 1, 7> kStartOfMessage{"ses.som"};
inline constexpr Field<std::uint16_t, 2> kMessageId{"ses.message_id"};
inline constexpr Field<std::uint8_t, 4> kGeneration{"ses.ri_generation"};
inline constexpr Field<std::uint32_t, 5, 0, 24> kJobId{"ses.job_id"};
inline constexpr Field<std::uint16_t, 8, 4, 12> kPidOnFep{"ses.pid_on_fep"};
inline constexpr Field<std::uint16_t, 10, 4, 12> kResourceIndex{"ses.resource_index"};
inline constexpr Field<std::uint64_t, 12> kBufferOffset{"ses.buffer_offset"};
inline constexpr Field<std::uint32_t, 20> kInitiator{"ses.initiator"};
inline constexpr Field<std::uint64_t, 24> kMatchBits{"ses.match_bits"};
inline constexpr Field<std::uint64_t, 32> kHeaderData{"ses.header_data"};
inline constexpr Field<std::uint16_t, 34, 2, 14> kPayloadLength{"ses.payload_length"};
inline constexpr Field<std::uint32_t, 36> kMessageOffset{"ses.message_offset"};
inline constexpr Field<std::uint32_t, 40> kRequestLength{"ses.request_length"};

// Restart tokens take the place of the buffer offset in a deferrable send, and of the match bits in its restart.
inline constexpr Field<std::uint32_t, 12> kSendTokenHigh{"ses.restart_token_hi"};
inline constexpr Field<std::uint32_t, 16> kSendTokenLow{"ses.restart_token_lo"};
inline constexpr Field<std::uint32_t, 24> kRestartTokenHigh{kSendTokenHigh.name};
inline constexpr Field<std::uint32_t, 28> kRestartTokenLow{kSendTokenLow.name};

inline constexpr Field<std::uint16_t, 2, 2, 14> kShortRequestLength{kRequestLength.name};
inline constexpr Field<std::uint64_t, 12> kMediumHeaderData{kHeaderData.name};

inline constexpr Field<std::uint32_t, 0> kEagerLength{"ses.eager_length"};
inline constexpr Field<std::uint8_t, 4> kReadGeneration{"ses.read_ri_generation"};
inline constexpr Field<std::uint16_t, 5, 0, 12> kReadPidOnFep{"ses.read_pid_on_fep"};
inline constexpr Field<std::uint16_t, 6, 4, 12> kReadResourceIndex{"ses.read_resource_index"};
inline constexpr Field<std::uint64_t, 8> kReadOffset{"ses.read_offset"};
inline constexpr Field<std::uint64_t, 16> kReadKey{"ses.read_memory_key"};

inline constexpr Field<std::uint16_t, 0> kSyncGroup{"ses.sync_group"};
inline constexpr Field<std::uint16_t, 2> kSyncCount{"ses.sync_count"};

inline constexpr Field<AtomicOpcode, 0> kAtomicOpcode{"ses.atomic_opcode"};
inline constexpr Field<Datatype, 1> kAtomicDatatype{"ses.atomic_datatype"};
inline constexpr Field<std::uint8_t, 2> kAtomicControl{"ses.atomic_control"};

inline constexpr Field<std::uint64_t, 0> kCompareHigh{"ses.compare_hi"};
inline constexpr Field<std::uint64_t, 8> kCompareLow{"ses.compare_lo"};
inline constexpr Field<std::uint64_t, 16> kSwapHigh{"ses.swap_hi"};
inline constexpr Field<std::uint64_t, 24> kSwapLow{"ses.swap_lo"};

inline constexpr Field<List, 0, 0, 2> kList{"ses.list"};
inline constexpr Field<ResponseOpcode, 0, 2, 6> kResponseOpcode{kOpcode.name};
inline constexpr Field<ReturnCode, 1, 2, 6> kReturnCode{"ses.return_code"};
inline constexpr Field<std::uint32_t, 8> kModifiedLength{"ses.modified_length"};

inline constexpr Field<std::uint16_t, 2> kResponseMessageId{"ses.response_message_id"};
inline constexpr Field<std::uint16_t, 8> kReadRequestMessageId{"ses.read_request_message_id"};
inline constexpr Field<std::uint16_t, 10, 2, 14> kDataPayloadLength{kPayloadLength.name};
inline constexpr Field<std::uint32_t, 12> kDataModifiedLength{kModifiedLength.name};
inline constexpr Field<std::uint32_t, 16> kDataMessageOffset{kMessageOffset.name};

inline constexpr Field<std::uint16_t, 2, 2, 14> kSmallPayloadLength{kPayloadLength.name};
inline constexpr Field<Psn, 8> kOriginalRequestPsn{"ses.original_request_psn"};
}  // namespace ses_field

struct StandardRequest {
    static constexpr std::size_t kSize = 44;
    Opcode opcode = Opcode::no_op;
    bool delivery_complete = false;
    bool initiator_error = false;
    bool relative = true;
    bool has_header_data = false;
    bool end_of_message = true;
    bool start_of_message = true;
    std::uint16_t message_id = 0;
    std::uint8_t generation = 0;
    std::uint32_t job_id = 0;
    std::uint16_t pid_on_fep = 0;
    std::uint16_t resource_index = 0;
    std::uint64_t buffer_offset = 0;  // in a deferrable send, the two restart tokens
    std::uint32_t initiator = 0;
    std::uint64_t match_bits = 0;      // in ready_to_restart, the two restart tokens
    std::uint64_t header_data = 0;     // with start_of_message
    std::uint16_t payload_length = 0;  // without start_of_message
    std::uint32_t message_offset = 0;  // without start_of_message
    std::uint32_t request_length = 0;
};

struct Rendezvous {
    static constexpr std::size_t kSize = 24;
    std::uint32_t eager_length = 0;
    std::uint8_t generation = 0;
    std::uint16_t pid_on_fep = 0;
    std::uint16_t resource_index = 0;
    std::uint64_t offset = 0;
    std::uint64_t key = 0;
};

// Comes before any other extension. Only the message that ends a group has its count, which includes that message.
struct SyncGroup {
    static constexpr std::size_t kSize = 4;
    static constexpr std::uint32_t kNumbers = 0x8000;
    std::uint16_t number;
    std::uint16_t count;
};

// Operands follow as big-endian payload, or as a CompareSwap if has_two_operands(opcode).
struct Atomic {
    static constexpr std::size_t kSize = 4;
    static constexpr std::uint8_t kCoherent = 0x02;
    AtomicOpcode opcode = AtomicOpcode::sum;
    Datatype datatype = Datatype::uint64;
    std::uint8_t control = kCoherent;
};

// It counts as the request's length. The high halves serve 16-byte datatypes only.
struct CompareSwap {
    static constexpr std::size_t kSize = 32;
    std::uint64_t compare_high = 0;
    std::uint64_t compare = 0;
    std::uint64_t swap_high = 0;
    std::uint64_t swap = 0;
};

struct Response {
    static constexpr std::size_t kSize = 12;
    List list = List::expected;
    ResponseOpcode opcode = ResponseOpcode::default_response;
    ReturnCode return_code = ReturnCode::ok;
    std::uint16_t message_id = 0;
    std::uint8_t generation = 0;
    std::uint32_t job_id = 0;
    std::uint32_t modified_length = 0;
};

struct DataResponse {
    static constexpr std::size_t kSize = 20;
    List list = List::expected;
    ReturnCode return_code = ReturnCode::ok;
    std::uint16_t response_message_id = 0;
    std::uint32_t job_id = 0;
    std::uint16_t request_message_id = 0;
    std::uint16_t payload_length = 0;
    std::uint32_t modified_length = 0;
    std::uint32_t message_offset = 0;
};

struct SmallDataResponse {
    static constexpr std::size_t kSize = 12;
    List list = List::expected;
    ReturnCode return_code = ReturnCode::ok;
    std::uint16_t payload_length = 0;
    std::uint32_t job_id = 0;
    Psn request_psn{};
};

[[gnu::always_inline]] inline std::byte* write(std::byte* at, const StandardRequest& h) {
    using namespace ses_field;
    store_word(at, kOpcode(h.opcode), kDeliveryComplete(h.delivery_complete), kInitiatorError(h.initiator_error),
               kRelative(h.relative), kHasHeaderData(h.has_header_data), kEndOfMessage(h.end_of_message),
               kStartOfMessage(h.start_of_message), kMessageId(h.message_id), kGeneration(h.generation),
               kJobId(h.job_id));
    store_word(at, kPidOnFep(h.pid_on_fep), kResourceIndex(h.resource_index));
    store_word(at, kBufferOffset(h.buffer_offset));
    store_word(at, kInitiator(h.initiator));
    store_word(at, kMatchBits(h.match_bits));
    if (h.start_of_message) {
        store_word(at, kHeaderData(h.header_data));
    } else {
        store_word(at, kPayloadLength(h.payload_length), kMessageOffset(h.message_offset));
    }
    store_word(at, kRequestLength(h.request_length));
    return at + StandardRequest::kSize;
}

inline std::byte* write(std::byte* at, const Rendezvous& h) {
    using namespace ses_field;
    store_word(at, kEagerLength(h.eager_length), kReadGeneration(h.generation), kReadPidOnFep(h.pid_on_fep),
               kReadResourceIndex(h.resource_index));
    store_word(at, kReadOffset(h.offset));
    store_word(at, kReadKey(h.key));
    return at + Rendezvous::kSize;
}

inline std::byte* write(std::byte* at, const SyncGroup& h) {
    store_word(at, ses_field::kSyncGroup(h.number), ses_field::kSyncCount(h.count));
    return at + SyncGroup::kSize;
}

inline std::byte* write(std::byte* at, const Atomic& h) {
    using namespace ses_field;
    store_word(at, kAtomicOpcode(h.opcode), kAtomicDatatype(h.datatype), kAtomicControl(h.control));
    return at + Atomic::kSize;
}

inline std::byte* write(std::byte* at, const CompareSwap& h) {
    using namespace ses_field;
    store_word(at, kCompareHigh(h.compare_high));
    store_word(at, kCompareLow(h.compare));
    store_word(at, kSwapHigh(h.swap_high));
    store_word(at, kSwapLow(h.swap));
    return at + CompareSwap::kSize;
}

inline std::byte* write(std::byte* at, const Response& h) {
    using namespace ses_field;
    store_word(at, kList(h.list), kResponseOpcode(h.opcode), kReturnCode(h.return_code), kMessageId(h.message_id),
               kGeneration(h.generation), kJobId(h.job_id));
    store_word(at, kModifiedLength(h.modified_length));
    return at + Response::kSize;
}

inline std::byte* write(std::byte* at, const DataResponse& h) {
    using namespace ses_field;
    store_word(at, kList(h.list), kResponseOpcode(ResponseOpcode::with_data), kReturnCode(h.return_code),
               kResponseMessageId(h.response_message_id), kJobId(h.job_id));
    store_word(at, kReadRequestMessageId(h.request_message_id), kDataPayloadLength(h.payload_length),
               kDataModifiedLength(h.modified_length));
    store_word(at, kDataMessageOffset(h.message_offset));
    return at + DataResponse::kSize;
}

inline std::byte* write(std::byte* at, const SmallDataResponse& h) {
    using namespace ses_field;
    store_word(at, kList(h.list), kResponseOpcode(ResponseOpcode::with_data), kReturnCode(h.return_code),
               kSmallPayloadLength(h.payload_length), kJobId(h.job_id));
    store_word(at, kOriginalRequestPsn(h.request_psn));
    return at + SmallDataResponse::kSize;
}

// What the three request layouts share.
struct SesRequestView : View {
    Opcode opcode() const { return get(ses_field::kOpcode); }
    std::uint8_t version() const { return get(ses_field::kVersion); }
    bool delivery_complete() const { return get(ses_field::kDeliveryComplete); }
    bool initiator_error() const { return get(ses_field::kInitiatorError); }
    bool end_of_message() const { return get(ses_field::kEndOfMessage); }
    bool start_of_message() const { return get(ses_field::kStartOfMessage); }
    std::uint8_t generation() const { return get(ses_field::kGeneration); }
    std::uint32_t job_id() const { return get(ses_field::kJobId); }
    std::uint16_t pid_on_fep() const { return get(ses_field::kPidOnFep); }
    std::uint16_t resource_index() const { return get(ses_field::kResourceIndex); }
    std::uint64_t buffer_offset() const { return get(ses_field::kBufferOffset); }
};

// What the medium and the standard layout share.
struct KeyedRequestView : SesRequestView {
    bool has_header_data() const { return get(ses_field::kHasHeaderData); }
    std::uint32_t initiator() const { return get(ses_field::kInitiator); }
    std::uint64_t match_bits() const { return get(ses_field::kMatchBits); }
};

struct StandardRequestView : KeyedRequestView {
    // Each in one test: it has this opcode, is of version zero, is not void, and has no header data. It is a whole
    // message, or neither the start nor the end of one.
    bool is_plain(Opcode wanted) const { return flags() == (static_cast<unsigned>(wanted) << 8 | 0b11); }
    bool is_plain_middle(Opcode wanted) const { return flags() == static_cast<unsigned>(wanted) << 8; }
    unsigned flags() const { return load_be<std::uint16_t>(data()) & ~0xc028U; }  // but those reserved, dc and rel
    std::uint16_t message_id() const { return get(ses_field::kMessageId); }
    std::uint64_t header_data() const { return get(ses_field::kHeaderData); }        // with start_of_message
    std::uint16_t payload_length() const { return get(ses_field::kPayloadLength); }  // without start_of_message
    std::uint32_t message_offset() const { return start_of_message() ? 0 : get(ses_field::kMessageOffset); }
    std::uint32_t request_length() const { return get(ses_field::kRequestLength); }
};

struct MediumRequestView : KeyedRequestView {
    static constexpr std::size_t kSize = 32;
    std::uint64_t header_data() const { return get(ses_field::kMediumHeaderData); }  // in place of the buffer offset
    std::uint16_t request_length() const { return get(ses_field::kShortRequestLength); }
};

struct SmallRequestView : SesRequestView {
    static constexpr std::size_t kSize = 20;
    std::uint16_t request_length() const { return get(ses_field::kShortRequestLength); }
};

struct RendezvousView : View {
    std::uint64_t offset() const { return get(ses_field::kReadOffset); }
    std::uint64_t key() const { return get(ses_field::kReadKey); }
};

struct SyncGroupView : View {
    std::uint16_t number() const { return get(ses_field::kSyncGroup); }
    std::uint16_t count() const { return get(ses_field::kSyncCount); }
};

struct AtomicView : View {
    AtomicOpcode opcode() const { return get(ses_field::kAtomicOpcode); }
    Datatype datatype() const { return get(ses_field::kAtomicDatatype); }
};

struct CompareSwapView : View {
    std::uint64_t compare() const { return get(ses_field::kCompareLow); }
    std::uint64_t swap() const { return get(ses_field::kSwapLow); }
};

// What the three response layouts share.
struct SesResponseView : View {
    List list() const { return get(ses_field::kList); }
    ResponseOpcode opcode() const { return get(ses_field::kResponseOpcode); }
    ReturnCode return_code() const { return get(ses_field::kReturnCode); }
    std::uint32_t job_id() const { return get(ses_field::kJobId); }
};

struct ResponseView : SesResponseView {
    std::uint16_t message_id() const { return get(ses_field::kMessageId); }
    std::uint8_t generation() const { return get(ses_field::kGeneration); }
    std::uint32_t modified_length() const { return get(ses_field::kModifiedLength); }
    // Whether it says no more than that all went well: expected list, default response, OK, and no length.
    bool is_default() const {
        return load_be<std::uint16_t>(data()) == static_cast<unsigned>(ReturnCode::ok) && modified_length() == 0;
    }
};

struct DataResponseView : SesResponseView {
    std::uint16_t response_message_id() const { return get(ses_field::kResponseMessageId); }
    std::uint16_t request_message_id() const { return get(ses_field::kReadRequestMessageId); }
    std::uint16_t payload_length() const { return get(ses_field::kDataPayloadLength); }
    std::uint32_t modified_length() const { return get(ses_field::kDataModifiedLength); }
    std::uint32_t message_offset() const { return get(ses_field::kDataMessageOffset); }
};

struct SmallDataResponseView : SesResponseView {
    std::uint16_t payload_length() const { return get(ses_field::kSmallPayloadLength); }
};

}  // namespace spindrift::wire
