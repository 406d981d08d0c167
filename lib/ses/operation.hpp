#pragma once

#include "base/list.hpp"
#include "base/timers.hpp"
#include "pds/response.hpp"
#include "ses/pieces.hpp"
#include "spindrift/messages.h"

namespace spindrift::ses {

struct Lane;
struct Ordering;

// A verb and a flag that only the engine's own operations have.
inline constexpr std::uint8_t kSignal = 0x80;  // a no-op
inline constexpr std::uint16_t kErrand = 1 << 15;

constexpr bool is_rendezvous(const spindrift_op& request) {
    return request.verb == SPINDRIFT_MESSAGE_SEND &&
           (request.length > SPINDRIFT_EAGER_LIMIT || (request.flags & SPINDRIFT_MATCHED) != 0);
}

// An operation that we initiate. It is one message, except that a scattered write or read has one for each piece.
struct Operation {
    enum class Phase : std::uint8_t {
        held,         // behind a fence
        queued,       // on its lane, perhaps partly sent
        draining,     // nothing more to send; results are due
        backing_off,  // a send that found no receive, or a rendezvous that waits for its receipt
    };

    // A target checks each message by itself. So a scattered write first sends an empty one to where it will end, and
    // waits for the result: if any piece is out of range, no byte is touched.
    static constexpr std::uint32_t kRangeCheck = ~std::uint32_t{0};

    spindrift_op request;
    Lane* lane;  // null for a fence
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
    bool lone = false;        // one packet, and no read data in the return direction
    bool plain = false;       // lone, with no flag, counter or deadline, and so far neither refused nor stopped
    bool reported = false;    // the user has its completion and buffers back; it stays until its packets are settled
    bool rendezvous = false;  // it carries no bytes itself: first the header, and then questions
    bool unusual = false;     // its end takes more than a completion
    PieceCursor cursor;
    union {
        std::uint64_t fetched = 0;  // by an atomic
        Time first_refused;         // a send, for want of a receive
        std::uint64_t extent;       // of a scattered write: where its furthest piece ends in the region
        std::uint64_t read_key;     // of a rendezvous
    };

    bool halted() const { return (error | stopped) != SPINDRIFT_OK; }
    bool is_read() const { return request.verb == SPINDRIFT_READ; }
    bool awaits_answer() const { return is_read() || request.verb == SPINDRIFT_FETCH_ATOMIC; }
    bool has_message_per_piece() const { return has_pieces(request) && request.verb != SPINDRIFT_SEND; }
    std::uint32_t messages() const { return has_message_per_piece() ? static_cast<std::uint32_t>(request.length) : 1; }

    // The message after the last piece is empty. It carries a scattered write's notification, or stands for no pieces.
    spindrift_piece message(std::uint32_t index) const {
        if (!has_message_per_piece()) [[likely]]
            return {request.buffer, size, request.offset};
        if (index == kRangeCheck) return {nullptr, 0, extent};
        if (index == request.length) return {nullptr, 0, request.offset};
        const spindrift_piece& part = pieces_of(request)[index];
        return {part.buffer, part.length, request.offset + part.offset};
    }
    bool notifies_with(std::uint32_t index) const {
        return request.verb == SPINDRIFT_WRITE_NOTIFY && (!has_pieces(request) || index == request.length);
    }
    bool is_long_read(std::uint64_t length) const { return is_read() && length > pds::kMaxAckData; }
};

using OperationList = List<Operation, &Operation::link>;

// The operations of one connection. Messages leave it one after another, never interleaved.
struct Lane {
    OperationList queue;
    Link<Lane> woken;
    std::uint64_t unsent_bytes = 0;  // that the queued operations move, either way
    std::uint64_t unsent_reads = 0;  // the part of those that comes back to us
    std::uint32_t queued = 0;
    std::uint32_t operations = 0;  // in any phase
    std::uint32_t reads_due = 0;   // packets
    std::uint16_t next_message_id = 0;
    std::uint16_t target_endpoint = 0;
    bool unified = false;  // of a connection on the Unified Local profile

    bool mid_message() const { return !queue.empty() && queue.front()->offset != 0; }
};

// What fences need to know of one peer.
struct Ordering {
    OperationList held;
    std::uint32_t under_way = 0;
};

// How the result of a packet comes back; kept in pds::Cargo::kind.
enum PacketKind : std::uint8_t {
    kPlain,      // a default response
    kAnswered,   // data inside its own ACK
    kLongRead,   // a default response, and a packet of data in the return direction
    kMessageEnd  // MSG_ERROR, which ends a partly sent message
};

}  // namespace spindrift::ses
