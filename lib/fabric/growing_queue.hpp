#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <vector>

namespace spindrift::fabric {

// A queue in one growing ring. Unlike std::deque it costs nothing while empty, and never allocates once it has grown.
template <typename T>
class GrowingQueue {
public:
    bool empty() const { return head_ == tail_; }
    std::uint32_t size() const { return tail_ - head_; }
    T& operator[](std::uint32_t index) { return slots_[(head_ + index) & (capacity_ - 1)]; }
    T& front() { return (*this)[0]; }
    T& back() { return (*this)[size() - 1]; }

    void push(const T& value) {
        if (size() == capacity_) reserve(std::max(4U, 2 * capacity_));
        ++tail_;
        back() = value;
    }
    T pop() {
        const T value = front();
        ++head_;
        return value;
    }

    void reserve(std::uint32_t capacity) {
        if (capacity <= capacity_) return;
        std::vector<T> slots(std::bit_ceil(capacity));
        for (std::uint32_t i = 0; i < size(); ++i) slots[i] = (*this)[i];
        tail_ = size();
        head_ = 0;
        capacity_ = std::bit_ceil(capacity);
        slots_ = std::move(slots);
    }

private:
    std::vector<T> slots_;
    std::uint32_t capacity_ = 0, head_ = 0, tail_ = 0;
};

}  // namespace spindrift::fabric
