#pragma once

#include "fabric/frame_pool.hpp"
#include "fabric/payloads.hpp"
#include "wire/envelope.hpp"

namespace spindrift::fabric {

// Holds the frames that are in the network. Those would not fit the cache, or at scale the memory, so a payload that
// equals a piece of the flows' pattern is kept as its offset there. Every frame comes back bit for bit.
class FrameStore {
public:
    struct Frame {
        std::uint32_t pattern_offset;
        std::uint16_t length;
        std::uint16_t left_out;  // the bytes before the trailer that are in the pattern
        bool is_small() const { return length - left_out <= kSmallBytes; }
        std::byte* bytes() { return reinterpret_cast<std::byte*>(this + 1); }
    };

    FrameStore(const Payloads& payloads, std::size_t max_frame, const wire::Format& format)
        : payloads_{payloads},
          trailer_{format.protection == wire::Protection::crc ? wire::kCrcSize : 0},
          large_{sizeof(Frame) + max_frame},
          restored_(max_frame) {}

    // With a `payload` of zero, the frame is kept whole, and may be edited where it lies.
    Frame* keep(Bytes bytes, std::uint16_t payload) {
        Frame header{.length = static_cast<std::uint16_t>(bytes.size())};
        if (const auto offset = payloads_.find(bytes.last(payload + trailer_).first(payload))) {
            header.pattern_offset = *offset;
            header.left_out = payload;
        }
        Frame* const frame = new ((header.is_small() ? small_ : large_).acquire()) Frame{header};
        const Bytes front = bytes.first(bytes.size() - header.left_out - trailer_);
        std::ranges::copy(bytes.last(trailer_), std::ranges::copy(front, frame->bytes()).out);
        return frame;
    }

    // Valid until the next call, or until the frame is released.
    MutableBytes whole(Frame& frame) {
        if (frame.left_out == 0) return {frame.bytes(), frame.length};
        const std::size_t front = frame.length - frame.left_out - trailer_;
        std::byte* end = std::copy_n(frame.bytes(), front, restored_.data());
        end = std::ranges::copy(payloads_.at(frame.pattern_offset, frame.left_out), end).out;
        return {restored_.data(), std::copy_n(frame.bytes() + front, trailer_, end)};
    }

    void release(Frame* frame) { (frame->is_small() ? small_ : large_).release(reinterpret_cast<std::byte*>(frame)); }

private:
    static constexpr int kSmallBytes = 184;

    const Payloads& payloads_;
    const std::size_t trailer_;
    FramePool small_{sizeof(Frame) + kSmallBytes};
    FramePool large_;
    std::vector<std::byte> restored_;
};

}  // namespace spindrift::fabric
