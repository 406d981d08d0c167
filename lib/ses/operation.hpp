#pragma once

#include <optional>

#include "base/list.hpp"
#include "base/timers.hpp"
#include "pds/packet_descriptor.hpp"
#include "pds/response.hpp"
#include "ses/validate.hpp"

namespace spindrift::ses {

struct Backlog;
struct SendQueue;
struct Ordering;

inline constexpr std::uint8_t kAnyVerb = 0xff;  // for code that can be compiled for one verb

// Verbs and a flag that only the engine's own operations have.
inline constexpr std::uint8_t kSignal = 0x80;  // a no-op
inline constexpr std::uint8_t kReadyToRestart = 0x81;
inline constexpr std::uint16_t kInternal = 1 << 15;
// The engine adds this to a write or an atomic while it belongs to a synchronised group.
inline constexpr std::uint16_t kSynchronised = SPINDRIFT_WATCH;

// What Operation::error may hold beside a status. Like SPINDRIFT_NO_RECEIVE, these mean that it is to be sent again.
enum PutOff : std::uint8_t { kGenerationRefused = 200, kAwaitsRestart, kTooLargeForRudi };
constexpr bool is_put_off(std::uint8_t error) { return error == SPINDRIFT_NO_RECEIVE || error >= kGenerationRefused; }

constexpr bool awaits_answer(std::uint8_t verb) { return verb == SPINDRIFT_READ || verb == SPINDRIFT_FETCH_ATOMIC; }

constexpr bool waits_for_receive(const spindrift_op& request) {
    return request.verb == SPINDRIFT_MESSAGE_SEND &&
           (request.length > SPINDRIFT_EAGER_LIMIT || (request.flags & SPINDRIFT_MATCHED) != 0);
}

// Whether its failure fails the ordered operations and the messages that follow it.
constexpr bool is_ordered_access(const spindrift_op& request) {
    return (request.flags & SPINDRIFT_ORDERED) != 0 && request.verb != SPINDRIFT_MESSAGE_SEND;
}

constexpr bool keeps_order(const spindrift_op& request) {
    return (request.flags & (request.verb == SPINDRIFT_MESSAGE_SEND ? SPINDRIFT_UNORDERED : SPINDRIFT_ORDERED)) ==
           (request.verb == SPINDRIFT_MESSAGE_SEND ? 0 : SPINDRIFT_ORDERED);
}

constexpr bool is_tagged_send(const spindrift_op& request) { return (request.flags & SPINDRIFT_TAGGED) != 0; }

// An operation that we initiate. It is one message, except that a scattered write or read has one for each piece, and
// a vector of atomics one for each packet.
struct Operation {
    enum class Phase : std::uint8_t {
        held,         // behind a fence, or without a PDC
        resuming,     // an internal operation or a retry, without a PDC
        queued,       // on its send queue, perhaps partly sent
        draining,     // nothing more to send; results are due
        backing_off,  // put off by the target, or waiting for the receipt of a rendezvous or for a restart
    };

    // A target checks each message by itself. So a scattered operation first sends an empty one to where it will end,
    // and waits for the result: if any piece is out of range no byte is touched, and all pieces name one region.
    static constexpr std::uint32_t kRangeCheck = ~std::uint32_t{0};

    spindrift_op request;
    SendQueue* send_queue;  // only while it is queued or draining
    Ordering* ordering;
    Time posted;
    Time deadline;
    std::uint32_t size;
    Timer timer;
    Link<Operation> link;
    std::uint32_t unsent = 0;
    std::uint32_t open = 0;    // packets without a result, and packets of read data still due
    std::uint32_t piece = 0;   // the message being sent
    std::uint32_t offset = 0;  // in that message
    std::uint16_t message_id = 0;
    Phase phase = Phase::held;
    bool whole = false;                   // all was sent, and none of it was voided
    std::uint8_t error = SPINDRIFT_OK;    // the target's first refusal
    std::uint8_t stopped = SPINDRIFT_OK;  // by a cancel or the deadline
    std::uint8_t retries = 0;
    bool single_packet = false;  // one packet, and no read data in the return direction
    bool fast_path = false;      // single-packet, with nothing to do at its end but give a completion
    bool reported = false;       // the user has its completion and buffers back; it stays until its packets are settled
    bool rendezvous = false;     // it carries no bytes itself: first the header, and then questions
    bool deferred = false;       // the receiver has kept only its header, so it becomes a rendezvous
    bool unusual = false;        // its end takes more than a completion
    bool has_token = false;  // a deferrable send: `request.offset` has both tokens, and `request.ignore` its position
    bool restart_asked = false;
    bool requeued = false;  // an ordered one that was put off, and is back in its place
    union {
        memory::PieceCursor cursor{};  // of a send
        wire::SyncGroup group;         // with kSynchronised
        struct {
            wire::Psn psn;
            std::uint32_t packets;
        } refused;  // of an ordered operation or a vector, by a standard peer
    };
    std::uint16_t payload_mtu = pds::kLargestPayload;  // changes only while it has no packet out
    bool begun = false;         // it has sent a packet by RUDI; of a fence, that what follows it has been looked at
    bool pauses_queue = false;  // until its timer fires
    union {
        std::uint64_t polled = 0;    // how many completions the program had polled when it posted this
        std::uint64_t failure;       // once a held one is reported: see Backlog
        Time first_refused;          // for want of a receive, or of room for a notification
        std::uint32_t target_token;  // with `restart_asked`
    };
    union {
        std::uint64_t fetched = 0;  // by an atomic, or by a question to a watched peer
        std::uint64_t extent;       // of a scattered one: where its furthest piece ends in the region
        std::uint64_t read_key;     // of a rendezvous
        struct {
            std::uint32_t position;
            std::uint32_t length;
        } wanted;  // with `restart_asked`
    };

    bool halted() const { return (error | stopped) != SPINDRIFT_OK; }
    bool needs_ending() const;  // it is in the middle of a message, of which its target keeps track
    bool is_fence() const { return request.verb == SPINDRIFT_FENCE; }
    bool is_internal() const { return (request.flags & kInternal) != 0; }
    bool asks_after_rendezvous() const { return rendezvous && retries != 0; }
    bool is_read() const { return request.verb == SPINDRIFT_READ; }

    bool is_synchronised() const { return (request.flags & kSynchronised) != 0; }
    bool ends_group_with(std::uint32_t index) const { return is_atomic(request) || notifies_with(index); }

    bool has_message_per_piece() const {
        return (has_pieces(request) && request.verb != SPINDRIFT_SEND) || is_vector(request);
    }
    std::uint32_t messages() const {
        if (is_vector(request)) return (size - 1) / payload_mtu + 1;
        return has_message_per_piece() ? static_cast<std::uint32_t>(request.length) : 1;
    }

    spindrift_keyed_piece whole_message() const { return {request.buffer, size, request.offset, request.key}; }
    // The message after the last piece is empty. It carries a scattered operation's notification, or stands for no
    // pieces.
    spindrift_keyed_piece message(std::uint32_t index) const {
        if (!has_message_per_piece()) [[likely]]
            return whole_message();
        if (index == kRangeCheck) return {nullptr, 0, extent, request.key};
        if (is_vector(request)) {
            // An ordered one cannot wait for a range check. Its end goes first, and a refusal of that stops the rest.
            const std::uint32_t at = (keeps_order(request) ? messages() - 1 - index : index) * payload_mtu;
            return {static_cast<std::byte*>(request.buffer) + at, std::min<std::uint32_t>(size - at, payload_mtu),
                    request.offset + at, request.key};
        }
        if (index == request.length) return {nullptr, 0, request.offset, request.key};
        return memory::piece_of(request, index);
    }
    bool notifies_with(std::uint32_t index) const {
        return notifies(request) && (!has_pieces(request) || index == request.length);
    }
    bool is_long_read(std::uint64_t length) const { return is_read() && length > pds::kMaxAckData; }
};

using OperationList = List<Operation, &Operation::link>;

// The operations of one PDC. Messages leave it one after another, never interleaved.
struct SendQueue : pds::Demand {
    // Why it starts no more messages until it is quiet.
    enum Pause : std::uint8_t {
        kDraining = 1,  // an ordered operation has halted, and the target refuses whatever is sent beside it
        kRenewing = 2,  // the PDC has used its share of PSNs, or has reached the wrong endpoint
        // These last for as long as the PDC, and keep it off the fast paths.
        kStandard = 4,
        kOneAtATime = 8,  // a standard ROD target goes on after a refusal, so only messages may be under way together
        kConnectionless = 16,
    };

    OperationList unsent;
    Link<SendQueue> woken;
    std::uint16_t next_message_id = 0;
    std::uint16_t target_endpoint = 0;
    std::uint16_t target_index = 0;
    // Of the target's untagged and tagged index. New ones wait until it is quiet, or a resend could overtake a retry.
    std::array<std::uint8_t, 2> generations{};
    std::array<std::uint8_t, 2> next_generations{};
    std::optional<std::uint16_t> failed_message;  // while draining: the first ordered one that the target refused
    std::uint8_t paused = 0;
    bool has_groups = false;   // its target serves synchronised groups
    bool sent_access = false;  // with kOneAtATime: the latest operation was no message

    bool mid_message() const { return !unsent.empty() && unsent.front()->offset != 0; }
    // For one that is paused and has an operation to send.
    bool may_go_on() const {
        const Operation& next = *unsent.front();
        if (next.offset != 0) return true;
        if ((paused & (kDraining | kRenewing)) != 0 || next.pauses_queue) return false;
        return (paused & kOneAtATime) == 0 || next.open != 0 || operations == queued ||
               (!sent_access && next.request.verb == SPINDRIFT_MESSAGE_SEND);
    }
};

inline bool Operation::needs_ending() const {
    return offset != 0 && (send_queue->paused & SendQueue::kConnectionless) == 0;
}

// One peer's operations.
struct Ordering {
    Backlog* backlog = nullptr;  // null as long as each can start when it is posted
    std::uint32_t under_way = 0;
    std::uint32_t inactive = 0;  // held, or reported and not yet settled
};

// The operations of one peer that cannot start yet, and the failures that they may depend on.
//
// A failure is known by the number of completions up to its own. So the program had not seen it when it posted an
// operation if, and only if, that number is above the operation's `polled`.
struct Backlog {
    Ordering& ordering;
    spindrift_peer peer;
    Timer timer;
    OperationList held;      // in the order of their posts
    OperationList resuming;  // these pass fences, since a fence may be waiting for them
    Link<Backlog> woken;

    std::uint64_t failed = 0;  // the latest failure of an operation that has left `held`
    std::uint64_t fenced = 0;  // the latest from before the last fence that was passed
    std::array<std::uint64_t, SPINDRIFT_TRAFFIC_CLASSES> ordered{};  // the latest of an ordered write or atomic

    // The operation behind the first fence, if it has gone ahead as the end of a synchronised group.
    Operation* flag = nullptr;
    std::uint64_t flag_failed = 0;      // counts only once that fence is passed
    std::uint8_t doubt = SPINDRIFT_OK;  // the status of a member that may have been applied although it failed
    bool flag_is_void = false;          // a member has left the group, which therefore never ends

    // The engine's, while it has no PDC for the peer.
    Link<Backlog> starved;
    Time starved_since = kNever;
    Time answered{};         // a ping
    std::uint8_t pings = 0;  // since then

    bool empty() const { return held.empty() && resuming.empty(); }
};

// How the result of a packet comes back; kept in pds::PacketDescriptor::kind.
enum PacketKind : std::uint8_t {
    kDefaultResponse,  // a default response
    kAnswered,         // data inside its own ACK
    kLongRead,         // a default response, and a packet of data in the return direction
    kMessageEnd        // MSG_ERROR, which ends a partly sent message
};

}  // namespace spindrift::ses
