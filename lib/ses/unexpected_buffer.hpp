#pragma once

#include <algorithm>
#include <array>

#include "base/list.hpp"
#include "base/pool.hpp"
#include "memory/access.hpp"

namespace spindrift::ses {

// Holds the bytes of messages that wait for a receive. They leave in any order, so they are kept in equal chunks,
// which cannot fragment.
class UnexpectedBuffer {
    struct Chunk {
        Link<Chunk> link;
        std::array<std::byte, 240> bytes;
    };
    static constexpr std::size_t kChunkBytes = sizeof(Chunk::bytes);

public:
    class Text {
        friend UnexpectedBuffer;
        List<Chunk, &Chunk::link> chunks_;
        Chunk* filling_ = nullptr;
    };

    explicit UnexpectedBuffer(std::uint64_t bytes) : chunks_{static_cast<std::uint32_t>(bytes / sizeof(Chunk))} {}

    // Whether `length` bytes fit in the first `quarters` of the room.
    bool fits(std::uint32_t length, std::uint32_t quarters) const {
        return chunks_.size() + chunks_for(length) <= chunks_.capacity() / 4 * quarters;
    }

    void reserve(Text& text, std::uint32_t length) {
        for (std::size_t left = chunks_for(length); left > 0; --left) text.chunks_.push_back(*chunks_.acquire());
        text.filling_ = text.chunks_.front();
    }

    // `filled` bytes are there already.
    static void append(Text& text, std::size_t filled, Bytes data) {
        for (std::size_t at = filled % kChunkBytes; !data.empty(); at = 0) {
            const std::size_t size = std::min(data.size(), kChunkBytes - at);
            std::memcpy(text.filling_->bytes.data() + at, data.data(), size);
            data = data.subspan(size);
            if (at + size == kChunkBytes) text.filling_ = text.filling_->link.next;
        }
    }

    // Copies as much as fits, and frees all of it.
    void take(Text& text, MutableBytes into) {
        while (Chunk* chunk = text.chunks_.pop_front()) {
            const std::size_t size = std::min(into.size(), kChunkBytes);
            memory::copy_in(into.data(), 0, {chunk->bytes.data(), size});
            into = into.subspan(size);
            chunks_.release(*chunk);
        }
    }

private:
    static std::size_t chunks_for(std::uint32_t length) { return (length + kChunkBytes - 1) / kChunkBytes; }

    Pool<Chunk> chunks_;
};

}  // namespace spindrift::ses
