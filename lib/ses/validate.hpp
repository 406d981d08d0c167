#pragma once

#include <optional>

#include "base/time.hpp"
#include "ses/atomics.hpp"
#include "ses/pieces.hpp"

namespace spindrift::ses {

inline constexpr std::uint64_t kMaxBytes = 0xffff'ffff;
inline constexpr std::uint64_t kMaxPieces = 1 << 24;

constexpr bool is_atomic(const spindrift_op& request) {
    return request.verb == SPINDRIFT_ATOMIC || request.verb == SPINDRIFT_FETCH_ATOMIC;
}

inline std::optional<std::uint32_t> size_of_pieces(const spindrift_op& request) {
    if (request.length > kMaxPieces) return std::nullopt;
    std::uint64_t total = 0;
    for (const spindrift_piece& piece : pieces_of(request)) {
        if (piece.length > kMaxBytes - total || (piece.buffer == nullptr && piece.length != 0)) return std::nullopt;
        if (piece.offset > UINT64_MAX - request.offset) return std::nullopt;
        total += piece.length;
    }
    return static_cast<std::uint32_t>(total);
}

// The bytes that an operation moves, or nothing if a field is out of range.
inline std::optional<std::uint32_t> validated_size(const spindrift_op& request) {
    if (request.verb > SPINDRIFT_FENCE || request.traffic_class >= SPINDRIFT_TRAFFIC_CLASSES ||
        request.flags > SPINDRIFT_PIECES) {
        return std::nullopt;
    }
    if (request.verb <= SPINDRIFT_RECEIVE) [[likely]] {
        if (request.length > kMaxBytes || (request.buffer == nullptr && request.length != 0)) return std::nullopt;
        return has_pieces(request) ? size_of_pieces(request) : static_cast<std::uint32_t>(request.length);
    }
    if (has_pieces(request)) return std::nullopt;
    if (request.verb == SPINDRIFT_FENCE) return 0;
    if (request.atomic > SPINDRIFT_COMPARE_SWAP || request.type > SPINDRIFT_DOUBLE) return std::nullopt;
    if (request.type >= SPINDRIFT_FLOAT && request.atomic > SPINDRIFT_MAX) return std::nullopt;
    return size_of(atomic_header(request).datatype);
}

inline Time deadline_of(const spindrift_op& request, Time now) {
    constexpr std::uint64_t kForever = std::uint64_t{1} << 61;  // seventy years
    return request.timeout_ns == 0 || request.timeout_ns > kForever ? kNever : now + Duration{request.timeout_ns};
}

}  // namespace spindrift::ses
