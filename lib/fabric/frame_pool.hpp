#pragma once

#include <vector>

#include "fabric/memory.hpp"

namespace spindrift::fabric {

// Buffers of one size. The one freed last is used first, while it is still in cache.
class FramePool {
public:
    // An odd number of cache lines each, so that their headers do not all compete for the same cache sets.
    explicit FramePool(std::size_t frame_bytes) : stride_{((frame_bytes + kLine - 1) / kLine | 1) * kLine} {}

    std::byte* acquire() {
        if (free_.empty()) grow();
        std::byte* const frame = free_.back();
        free_.pop_back();
        return frame;
    }
    void release(std::byte* frame) { free_.push_back(frame); }

    void reserve(std::size_t frames) {
        while (free_.size() < frames) grow();
    }

private:
    static constexpr std::size_t kLine = 64;
    static constexpr std::size_t kBlockBytes = 4 << 20;

    void grow() {
        std::byte* const block = blocks_.emplace_back(map_memory(kBlockBytes)).get();
        for (std::size_t index = kBlockBytes / stride_; index-- > 0;) free_.push_back(block + index * stride_);
    }

    std::size_t stride_;
    std::vector<std::shared_ptr<std::byte>> blocks_;
    std::vector<std::byte*> free_;
};

}  // namespace spindrift::fabric
