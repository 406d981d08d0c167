#pragma once

#include <algorithm>
#include <bit>
#include <cassert>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

namespace spindrift {

// A bounded queue for one thread. It starts over whenever it drains, so a large one stays in few cache lines.
template <typename T>
class Fifo {
public:
    explicit Fifo(std::uint32_t capacity = 1)
        : slots_{static_cast<T*>(::operator new(sizeof(T) * std::bit_ceil(capacity)))},
          mask_{std::bit_ceil(capacity) - 1} {
        static_assert(std::is_trivially_copyable_v<T> && alignof(T) <= alignof(std::max_align_t));
    }

    bool empty() const { return size_ == 0; }
    bool full() const { return size_ > mask_; }
    std::uint32_t size() const { return size_; }

    // Gives the new slot for the caller to fill.
    T& push() {
        assert(!full());
        return slots_[(front_ + size_++) & mask_];
    }
    const T& front() const { return slots_[front_]; }
    T& operator[](std::uint32_t index) { return slots_[(front_ + index) & mask_]; }
    void pop() { front_ = --size_ == 0 ? 0 : (front_ + 1) & mask_; }
    // Pops as many as fit, and gives their number.
    std::size_t take(std::span<T> into) {
        const auto count = static_cast<std::uint32_t>(std::min<std::size_t>(into.size(), size_));
        const T* const slots = slots_.get();
        for (std::uint32_t i = 0, front = front_, mask = mask_; i < count; ++i) into[i] = slots[(front + i) & mask];
        size_ -= count;
        front_ = size_ == 0 ? 0 : (front_ + count) & mask_;
        return count;
    }

    // Only these two allocate, so they are not for the packet path.
    void reserve(std::uint32_t capacity) {
        if (capacity <= mask_ + 1) return;
        Fifo larger{capacity};
        larger.size_ = static_cast<std::uint32_t>(take({larger.slots_.get(), capacity}));
        *this = std::move(larger);
    }
    void push_growing(const T& value) {
        if (full()) [[unlikely]]
            reserve(size_ + 1);
        push() = value;
    }

private:
    struct Free {
        void operator()(T* slots) const { ::operator delete(slots); }
    };

    std::unique_ptr<T[], Free> slots_;  // not constructed, which would touch every page
    std::uint32_t mask_;
    std::uint32_t front_ = 0;
    std::uint32_t size_ = 0;
};

}  // namespace spindrift
