#pragma once

#include <bit>
#include <cassert>
#include <cstdint>
#include <memory>

namespace spindrift {

// A bounded queue for one thread. It starts over whenever it drains, so a large one stays in few cache lines.
template <typename T>
class Fifo {
public:
    explicit Fifo(std::uint32_t capacity)
        : slots_{new T[std::bit_ceil(capacity)]}, mask_{std::bit_ceil(capacity) - 1} {}

    bool empty() const { return size_ == 0; }
    bool full() const { return size_ > mask_; }
    std::uint32_t size() const { return size_; }

    // Gives the new slot for the caller to fill.
    T& push() {
        assert(!full());
        return slots_[(front_ + size_++) & mask_];
    }
    const T& front() const { return slots_[front_]; }
    void pop() { front_ = --size_ == 0 ? 0 : (front_ + 1) & mask_; }

private:
    std::unique_ptr<T[]> slots_;
    std::uint32_t mask_;
    std::uint32_t front_ = 0;
    std::uint32_t size_ = 0;
};

}  // namespace spindrift
