#pragma once

#include <cassert>
#include <cstdint>
#include <memory>
#include <new>
#include <utility>

namespace spindrift {

// A fixed number of objects with stable addresses and indexes. A slot is not touched before its first use, so a
// generous capacity costs address space only, and the slot freed last is reused first, while it is still in cache.
template <typename T>
class Pool {
public:
    explicit Pool(std::uint32_t capacity)
        : slots_{std::allocator<T>{}.allocate(capacity)}, links_{new std::uint32_t[capacity]}, capacity_{capacity} {}
    Pool(const Pool&) = delete;
    Pool& operator=(const Pool&) = delete;
    ~Pool() {
        for_each([](T& object) { object.~T(); });
        std::allocator<T>{}.deallocate(slots_, capacity_);
    }

    // Null when full. Without arguments the object is default-initialised, which leaves plain arrays untouched.
    template <typename... Arguments>
    T* acquire(Arguments&&... arguments) {
        if (full()) return nullptr;
        const std::uint32_t index = size_ == touched_ ? touched_++ : std::exchange(free_, links_[free_]);
        links_[index] = kLive;
        ++size_;
        if constexpr (sizeof...(Arguments) == 0) {
            return new (slots_ + index) T;
        } else {
            return new (slots_ + index) T{std::forward<Arguments>(arguments)...};
        }
    }

    void release(T& object) {
        const std::uint32_t index = index_of(object);
        assert(links_[index] == kLive);
        slots_[index].~T();
        links_[index] = std::exchange(free_, index);
        --size_;
    }

    // Safe for any index, so it can check one that came from outside.
    T* find(std::uint32_t index) const { return index < touched_ && links_[index] == kLive ? slots_ + index : nullptr; }
    std::uint32_t next_index() const { return size_ == touched_ ? touched_ : free_; }
    T& operator[](std::uint32_t index) const { return slots_[index]; }
    std::uint32_t index_of(const T& object) const { return static_cast<std::uint32_t>(&object - slots_); }

    // The visitor may release any object.
    template <typename Visitor>
    void for_each(Visitor visit) const {
        for (std::uint32_t index = 0; index < touched_; ++index) {
            if (links_[index] == kLive) visit(slots_[index]);
        }
    }

    std::uint32_t size() const { return size_; }
    std::uint32_t extent() const { return touched_; }  // every live index is below it
    std::uint32_t capacity() const { return capacity_; }
    bool full() const { return size_ == capacity_; }

private:
    static constexpr std::uint32_t kLive = ~std::uint32_t{0};

    T* slots_;
    std::unique_ptr<std::uint32_t[]> links_;  // kLive, or the next free slot
    std::uint32_t capacity_;
    std::uint32_t size_ = 0;
    std::uint32_t touched_ = 0;
    std::uint32_t free_ = 0;
};

}  // namespace spindrift
