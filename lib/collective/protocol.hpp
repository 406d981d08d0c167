#pragma once

#include <array>

#include "collective/reduce.hpp"
#include "collective/verbs.hpp"

// The messages of collectives. IncInfo follows public descriptions of UE 1.1; all else is Spindrift's own.
namespace spindrift::collective {

inline constexpr std::uint64_t kVersion = 1;  // ranks that differ in it cannot form a group
inline constexpr std::uint16_t kQueue = SPINDRIFT_QUEUES - 1;
inline constexpr std::uint16_t kSilentQueue = SPINDRIFT_QUEUES - 2;  // a receive here only watches its peer

inline spindrift_op send_to(spindrift_peer peer, std::uint64_t tag, Bytes payload = {}, std::uint64_t value = 0,
                            unsigned flags = 0) {
    return {.verb = SPINDRIFT_MESSAGE_SEND,
            .flags = static_cast<std::uint16_t>(SPINDRIFT_TAGGED | SPINDRIFT_HAS_VALUE | flags),
            .peer = peer,
            .queue = kQueue,
            .peer_queue = kQueue,
            .buffer = const_cast<std::byte*>(payload.data()),
            .length = payload.size(),
            .tag = tag,
            .value = value};
}

inline spindrift_op receive_any(std::uint64_t tag, std::uint64_t ignore, MutableBytes into = {}) {
    return {.verb = SPINDRIFT_MESSAGE_RECEIVE,
            .flags = SPINDRIFT_TAGGED,
            .queue = kQueue,
            .buffer = into.data(),
            .length = into.size(),
            .tag = tag,
            .ignore = ignore};
}

inline spindrift_op receive_from(spindrift_peer peer, std::uint64_t tag, MutableBytes into = {},
                                 unsigned flags = SPINDRIFT_WATCH) {
    spindrift_op receive = receive_any(tag, 0, into);
    receive.flags = static_cast<std::uint16_t>(receive.flags | SPINDRIFT_FROM_PEER | flags);
    receive.peer = peer;
    receive.peer_queue = kQueue;
    return receive;
}

// ---- Tags of our own: 0b11, zeros(14), topic(4), sequence number of the collective(12), group id(32) ----

enum class Topic : std::uint8_t {
    // Between ranks.
    meet,         // Meeting
    vote,         // the Seat that the reducer gave
    hello,        // Hello, and the data if there is little
    piece,        // one more piece is ready: in the sender's output, or in the receiver's staging
    done,         // the sender no longer needs the receiver's buffers
    partial = 6,  // to the next host: one more is ready in the sender's staging; to the one before: it has been read
    // A rank's last word to each other is one of these two.
    abort = 5,     // the value is a status
    farewell = 7,  // it has closed the group after as many collectives as the value says, or answers one that has
    // To the reducer.
    join = 8,  // Application
    leave,     // the value is the Application's key
    // From the reducer.
    seat,    // the value is a Seat
    notice,  // under the CID in place of the group's id; the value is a status
};

inline constexpr std::uint32_t kSequenceMask = 0xfff;
inline constexpr std::uint64_t kAnyBetweenRanks = 0x7fffULL << 32;  // for a receive to ignore

constexpr std::uint64_t own_tag(Topic topic, std::uint32_t id, std::uint64_t sequence = 0) {
    return 3ULL << 62 | static_cast<std::uint64_t>(topic) << 44 | (sequence & kSequenceMask) << 32 | id;
}
inline constexpr std::uint64_t kEitherLastWord = own_tag(Topic::abort, 0) ^ own_tag(Topic::farewell, 0);
constexpr std::uint32_t id_in(std::uint64_t tag) { return static_cast<std::uint32_t>(tag); }

// In a notice: the reducer does not have the group, and cannot say why.
inline constexpr spindrift_status kGroupGone = SPINDRIFT_NOT_FOUND;

// The status in an abort or a notice, which may be anything.
constexpr spindrift_status failure_in(std::uint64_t value) {
    return value > SPINDRIFT_TRY_AGAIN && value < 64 ? static_cast<spindrift_status>(value) : SPINDRIFT_REMOTE_ERROR;
}

// These records travel as big-endian words.
struct Meeting {
    std::uint64_t roster;  // a hash of all that the ranks must agree on
    std::uint64_t rank;
    std::uint64_t payload_mtu;
    std::uint64_t nonce;
};

struct Application {
    std::uint64_t key;   // the same for all ranks of a group, and for no other
    std::uint64_t life;  // changes when the endpoint restarts
    std::uint64_t ranks;
    std::uint64_t rank;
    std::uint64_t traffic_class;
};

struct Seat {
    std::uint64_t cid;
    std::uint64_t slots;  // zero for a refusal
    std::uint64_t chunk_bytes;

    // As the value of the reducer's answer.
    constexpr std::uint64_t pack() const { return cid << 32 | slots << 16 | chunk_bytes; }
    static constexpr Seat parse(std::uint64_t value) { return {value >> 32, value >> 16 & 0xffff, value & 0xffff}; }
    friend bool operator==(const Seat&, const Seat&) = default;
};

struct Hello {
    std::uint64_t signature;
    std::uint64_t count;
    std::uint64_t input_key;
    std::uint64_t output_key;
    std::uint64_t staging_key;
};

// Follows the Hello of an all-to-all with unequal shares: where its sender wants the receiver's share, in bytes.
struct Place {
    std::uint64_t offset;
    std::uint64_t length;
};

template <typename Record>
using Words = std::array<std::uint64_t, sizeof(Record) / sizeof(std::uint64_t)>;

template <typename Record>
Bytes store(std::byte* at, const Record& record) {
    const auto words = std::bit_cast<Words<Record>>(record);
    for (std::size_t i = 0; i < words.size(); ++i) store_be(at + 8 * i, words[i]);
    return {at, sizeof record};
}

template <typename Record>
Record load(const std::byte* at) {
    Words<Record> words;
    for (std::size_t i = 0; i < words.size(); ++i) words[i] = load_be<std::uint64_t>(at + 8 * i);
    return std::bit_cast<Record>(words);
}

// ---- Chunks, to and from the reducer ----

// The tag: ver(2), rt(1), ip(1), fo(1), reserved(3), op_type(8), cid(20), csn(12), data_type(8), reduce_op(8).
struct IncInfo {
    static constexpr std::uint8_t kAllReduce = 1;
    static constexpr std::uint8_t kBarrier = 3;
    static constexpr std::uint8_t kSynchronisedBroadcast = 5;
    // Ours: plus the algorithm and the kind of a collective that the hosts do. The reducer only sees that all agree.
    static constexpr std::uint8_t kOnHosts = 0x80;
    static constexpr std::uint32_t kCidMask = 0xf'ffff;
    static constexpr std::uint64_t kRoot = 1ULL << 61;
    static constexpr std::uint64_t kInPlace = 1ULL << 60;
    static constexpr std::uint64_t kRootGetsOutput = 1ULL << 59;
    static constexpr std::uint64_t kAllButCid = ~(3ULL << 62 | std::uint64_t{kCidMask} << 28);

    std::uint8_t op_type = 0;
    std::uint32_t cid = 0;
    std::uint32_t csn = 0;
    std::uint8_t data_type = 0;
    std::uint8_t reduce_op = 0;

    constexpr std::uint64_t tag() const {
        return (op_type == kSynchronisedBroadcast ? kRootGetsOutput : 0) | std::uint64_t{op_type} << 48 |
               std::uint64_t{cid} << 28 | (csn & kSequenceMask) << 16 | unsigned{data_type} << 8 | reduce_op;
    }
    static constexpr std::optional<IncInfo> parse(std::uint64_t tag) {
        if (tag >> 62 != 0) return std::nullopt;
        return IncInfo{static_cast<std::uint8_t>(tag >> 48), static_cast<std::uint32_t>(tag >> 28) & kCidMask,
                       static_cast<std::uint32_t>(tag >> 16) & kSequenceMask, static_cast<std::uint8_t>(tag >> 8),
                       static_cast<std::uint8_t>(tag)};
    }

    constexpr void set(Reduction reduction) {
        data_type = std::ranges::find(kTypes, reduction.type, &Code::first)->second;
        reduce_op = std::ranges::find(kOperations, reduction.operation, &Code::first)->second;
    }
    std::optional<Reduction> reduction() const {
        const auto* type = std::ranges::find(kTypes, data_type, &Code::second);
        const auto* operation = std::ranges::find(kOperations, reduce_op, &Code::second);
        if (type == kTypes.end() || operation == kOperations.end()) return std::nullopt;
        const Reduction named{type->first, operation->first};
        return exists(named) ? std::optional{named} : std::nullopt;
    }

    // Our number, and the one on the wire. That is the code of UET's atomics, or from 0x80 an extension.
    using Code = std::pair<std::uint8_t, std::uint8_t>;
    static constexpr std::array<Code, 8> kOperations{{
        {SPINDRIFT_MIN, 0x00},
        {SPINDRIFT_MAX, 0x01},
        {SPINDRIFT_ADD, 0x02},
        {SPINDRIFT_MULTIPLY, 0x04},
        {SPINDRIFT_OR, 0x07},
        {SPINDRIFT_AND, 0x08},
        {SPINDRIFT_XOR, 0x0a},
        {SPINDRIFT_AVERAGE, 0x80},
    }};
    static constexpr std::array<Code, 13> kTypes{{
        {SPINDRIFT_INT8, 0x00},
        {SPINDRIFT_UINT8, 0x01},
        {SPINDRIFT_INT16, 0x02},
        {SPINDRIFT_UINT16, 0x03},
        {SPINDRIFT_INT32, 0x04},
        {SPINDRIFT_UINT32, 0x05},
        {SPINDRIFT_INT64, 0x06},
        {SPINDRIFT_UINT64, 0x07},
        {SPINDRIFT_FLOAT, 0x0a},
        {SPINDRIFT_DOUBLE, 0x0b},
        {SPINDRIFT_BFLOAT16, 0x10},
        {SPINDRIFT_FLOAT16, 0x11},
        {SPINDRIFT_BOOL, 0x80},
    }};
};

// The value of a chunk's message: the collective's bytes(39), type(5) and root(10), then the chunk's number(10),
// which runs on from one collective to the next.
inline constexpr std::uint32_t kChunkNumbers = 1024;
inline constexpr std::uint32_t kMaxSlots = 256;
inline constexpr std::uint64_t kMaxBufferBytes = 1ULL << 38;

constexpr std::uint64_t chunk_value(std::uint64_t bytes, std::uint8_t type, std::uint32_t root, std::uint64_t number) {
    return bytes << 25 | std::min<std::uint64_t>(type, 31) << 20 | std::uint64_t{root} << 10 | number % kChunkNumbers;
}
constexpr std::uint32_t root_in(std::uint64_t value) { return value >> 10 & (SPINDRIFT_MAX_RANKS - 1); }

}  // namespace spindrift::collective
