#pragma once

#include <algorithm>

#include "memory/access.hpp"
#include "spindrift/verbs.h"

namespace spindrift::memory {

constexpr bool has_pieces(const spindrift_op& request) { return (request.flags & SPINDRIFT_PIECES) != 0; }

inline std::span<const spindrift_piece> pieces_of(const spindrift_op& request) {
    return {static_cast<const spindrift_piece*>(request.buffer), request.length};
}

// With its offset from the start of its region, and that region's key.
inline spindrift_keyed_piece piece_of(const spindrift_op& request, std::size_t index) {
    if ((request.flags & SPINDRIFT_KEYED) != 0) return static_cast<const spindrift_keyed_piece*>(request.buffer)[index];
    const spindrift_piece& piece = pieces_of(request)[index];
    return {piece.buffer, piece.length, request.offset + piece.offset, request.key};
}

// Treats a list of pieces as one run of bytes. It remembers its place, since packets come nearly in order.
class PieceCursor {
public:
    void gather(std::span<const spindrift_piece> pieces, std::uint32_t offset, MutableBytes to) {
        walk(pieces, offset, to.size(), [to](const std::byte* part, std::size_t done, std::size_t size) {
            copy_out(to.subspan(done, size), part, 0);
        });
    }

    void scatter(std::span<const spindrift_piece> pieces, std::uint32_t offset, Bytes from) {
        walk(pieces, offset, from.size(), [from](std::byte* part, std::size_t done, std::size_t size) {
            copy_in(part, 0, from.subspan(done, size));
        });
    }

private:
    template <typename Copy>
    void walk(std::span<const spindrift_piece> pieces, std::uint32_t offset, std::size_t length, Copy copy) {
        for (std::size_t done = 0; done < length;) {
            const std::uint64_t at = offset + done;
            while (at < start_) start_ -= static_cast<std::uint32_t>(pieces[--index_].length);
            while (at - start_ >= pieces[index_].length) start_ += static_cast<std::uint32_t>(pieces[index_++].length);
            const std::size_t size = std::min(length - done, pieces[index_].length - (at - start_));
            copy(static_cast<std::byte*>(pieces[index_].buffer) + (at - start_), done, size);
            done += size;
        }
    }

    std::uint32_t index_ = 0;
    std::uint32_t start_ = 0;  // of that piece, in the run
};

}  // namespace spindrift::memory
