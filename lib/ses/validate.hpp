#pragma once

#include <optional>

#include "base/time.hpp"
#include "memory/pieces.hpp"
#include "ses/atomics.hpp"
#include "spindrift/collective.h"
#include "spindrift/messages.h"

namespace spindrift::ses {

using memory::has_pieces;
using memory::pieces_of;

inline constexpr std::uint64_t kMaxBytes = 0xffff'ffff;
inline constexpr std::uint64_t kMaxPieces = 1 << 24;

constexpr bool is_atomic(std::uint8_t verb) { return verb == SPINDRIFT_ATOMIC || verb == SPINDRIFT_FETCH_ATOMIC; }
constexpr bool is_atomic(const spindrift_op& request) { return is_atomic(request.verb); }
constexpr bool is_receive(const spindrift_op& request) {
    return wire::is_one_of<SPINDRIFT_RECEIVE, +SPINDRIFT_MESSAGE_RECEIVE, SPINDRIFT_WATCH_PEER>(request.verb);
}
constexpr bool is_vector(const spindrift_op& request) {
    return (request.flags & SPINDRIFT_VECTOR) != 0 && is_atomic(request);
}
constexpr bool has_buffer(const spindrift_op& request) { return !is_atomic(request) || is_vector(request); }
constexpr bool notifies(const spindrift_op& request) {
    return request.verb == SPINDRIFT_WRITE_NOTIFY ||
           (request.verb == SPINDRIFT_READ && (request.flags & SPINDRIFT_NOTIFY) != 0);
}

inline std::optional<std::uint32_t> size_of_pieces(const spindrift_op& request) {
    if (request.length > kMaxPieces) return std::nullopt;
    std::uint64_t total = 0;
    for (std::size_t index = 0; index < request.length; ++index) {
        const spindrift_keyed_piece piece = memory::piece_of(request, index);
        if (piece.length > kMaxBytes - total || (piece.buffer == nullptr && piece.length != 0)) return std::nullopt;
        if ((request.flags & SPINDRIFT_KEYED) == 0 && piece.offset < request.offset) return std::nullopt;  // it wrapped
        total += piece.length;
    }
    return static_cast<std::uint32_t>(total);
}

// The flags that each verb takes. Those that only completions have are refused by name.
inline constexpr unsigned kAnyWrite = SPINDRIFT_QUIET | SPINDRIFT_INJECT | SPINDRIFT_ORDERED;
inline constexpr std::array<unsigned, SPINDRIFT_DATAGRAM_SEND + 1> kFlagsOfVerb{
    kAnyWrite | SPINDRIFT_PIECES | SPINDRIFT_KEYED | SPINDRIFT_IDEMPOTENT,
    kAnyWrite | SPINDRIFT_PIECES | SPINDRIFT_KEYED,
    SPINDRIFT_QUIET | SPINDRIFT_PIECES | SPINDRIFT_KEYED | SPINDRIFT_NOTIFY | SPINDRIFT_ORDERED | SPINDRIFT_IDEMPOTENT,
    SPINDRIFT_QUIET | SPINDRIFT_PIECES,
    SPINDRIFT_QUIET | SPINDRIFT_PIECES,
    kAnyWrite | SPINDRIFT_VECTOR,
    kAnyWrite | SPINDRIFT_VECTOR,
    SPINDRIFT_QUIET,
    0,
    kAnyWrite | SPINDRIFT_TAGGED | SPINDRIFT_HAS_VALUE | SPINDRIFT_MATCHED | SPINDRIFT_DEFERRABLE | SPINDRIFT_UNORDERED,
    SPINDRIFT_QUIET | SPINDRIFT_TAGGED | SPINDRIFT_FROM_PEER | SPINDRIFT_WATCH | SPINDRIFT_PEEK | SPINDRIFT_CLAIM |
        SPINDRIFT_DISCARD | SPINDRIFT_MULTI,
    0,
    0,
    SPINDRIFT_QUIET | SPINDRIFT_INJECT | SPINDRIFT_HAS_VALUE};

// Whether the verb takes these flags, and they go together.
inline bool flags_fit(const spindrift_op& request) {
    const auto has = [&](unsigned flags) { return (request.flags & flags) != 0; };
    if (request.verb >= kFlagsOfVerb.size() || request.verb == SPINDRIFT_NOTIFICATION ||
        request.verb == SPINDRIFT_COLLECTIVE)
        return false;
    if (has(~kFlagsOfVerb[request.verb]) || request.queue >= SPINDRIFT_QUEUES || request.peer_queue >= SPINDRIFT_QUEUES)
        return false;
    if (has(SPINDRIFT_PIECES) && has(SPINDRIFT_INJECT | SPINDRIFT_ORDERED)) return false;
    if (has(SPINDRIFT_INJECT) && has_buffer(request) && request.length > SPINDRIFT_INJECT_LIMIT) return false;
    if (request.verb <= SPINDRIFT_READ && has(SPINDRIFT_KEYED | SPINDRIFT_NOTIFY) && !has(SPINDRIFT_PIECES))
        return false;
    if (request.verb <= SPINDRIFT_READ) return !has(SPINDRIFT_IDEMPOTENT) || !has(SPINDRIFT_PIECES | SPINDRIFT_ORDERED);
    if (request.verb == SPINDRIFT_MESSAGE_SEND) return !has(SPINDRIFT_UNORDERED) || !has(SPINDRIFT_ORDERED);
    if (has(SPINDRIFT_WATCH) && !has(SPINDRIFT_FROM_PEER)) return false;
    if (has(SPINDRIFT_DISCARD) && !has(SPINDRIFT_PEEK | SPINDRIFT_CLAIM)) return false;
    return !has(SPINDRIFT_MULTI) || !has(SPINDRIFT_TAGGED | SPINDRIFT_PEEK | SPINDRIFT_CLAIM);
}

constexpr bool watches(const spindrift_op& receive) {
    return (receive.flags & SPINDRIFT_WATCH) != 0 || receive.verb == SPINDRIFT_WATCH_PEER;
}
constexpr bool names_peer(const spindrift_op& receive) {
    return (receive.flags & SPINDRIFT_FROM_PEER) != 0 || receive.verb == SPINDRIFT_WATCH_PEER;
}

// Whether the operation's bytes are to be copied as it is posted.
constexpr bool injects_bytes(const spindrift_op& request) {
    return (request.flags & SPINDRIFT_INJECT) != 0 && has_buffer(request) && request.length != 0;
}
using InjectedBytes = std::array<std::byte, SPINDRIFT_INJECT_LIMIT>;

// The bytes that an operation moves, or nothing if a field is out of range.
inline std::optional<std::uint32_t> validated_size(const spindrift_op& request) {
    if (request.traffic_class >= SPINDRIFT_TRAFFIC_CLASSES) return std::nullopt;
    if (((request.flags | request.queue | request.peer_queue) != 0 || request.verb > SPINDRIFT_FENCE) &&
        !flags_fit(request))
        return std::nullopt;
    if (request.verb <= SPINDRIFT_RECEIVE || request.verb > SPINDRIFT_FENCE) [[likely]] {
        if (request.length > kMaxBytes || (request.buffer == nullptr && request.length != 0)) return std::nullopt;
        return has_pieces(request) ? size_of_pieces(request) : static_cast<std::uint32_t>(request.length);
    }
    if (request.verb == SPINDRIFT_FENCE) return 0;
    if (request.atomic > SPINDRIFT_MASKED_SWAP || request.type > SPINDRIFT_FLOAT16) return std::nullopt;
    const wire::Atomic header = atomic_header(request);
    const std::uint32_t element = size_of(header.datatype);
    if (!is_served(header.opcode, header.datatype)) return std::nullopt;
    if (!is_vector(request)) return element <= sizeof request.value ? std::optional{element} : std::nullopt;
    if (request.length - 1 >= kMaxBytes || request.length % element != 0 || request.buffer == nullptr)
        return std::nullopt;
    const bool has_only_operands = request.verb == SPINDRIFT_ATOMIC && !wire::has_two_operands(header.opcode);
    if ((request.flags & SPINDRIFT_INJECT) != 0 && !has_only_operands) return std::nullopt;
    return static_cast<std::uint32_t>(request.length);
}

// Whether it differs from an operation that has been checked in nothing that has to be checked. Not for pieces.
[[gnu::always_inline]] inline bool is_alike(const spindrift_op& request, const spindrift_op& checked) {
    return std::memcmp(&request, &checked, offsetof(spindrift_op, buffer)) == 0 && request.length == checked.length &&
           request.timeout_ns == 0 && (request.buffer != nullptr || checked.buffer == nullptr);
}

inline Time deadline_of(const spindrift_op& request, Time now) {
    constexpr std::uint64_t kForever = std::uint64_t{1} << 61;  // seventy years
    return request.timeout_ns == 0 || request.timeout_ns > kForever ? kNever : now + Duration{request.timeout_ns};
}

}  // namespace spindrift::ses
