#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <span>

#include "base/prefetch.hpp"

namespace spindrift {

// A bounded queue from one thread to another. Each side works in place on a run of slots, and looks at the other
// side's cache line only when its own copy of it has run out.
template <typename T, std::size_t Capacity>
requires(std::has_single_bit(Capacity)) class SpscRing {
public:
    // Free slots, up to the end of the array.
    std::span<T> writable(std::size_t wanted = 1) {
        const std::size_t at = written_.load(std::memory_order_relaxed);
        if (read_seen_ + Capacity - at < wanted) read_seen_ = read_.load(std::memory_order_acquire);
        return run(at, read_seen_ + Capacity);
    }
    void commit(std::size_t count) { advance(written_, count); }

    std::span<T> readable() {
        const std::size_t at = read_.load(std::memory_order_relaxed);
        if (at == written_seen_) written_seen_ = written_.load(std::memory_order_acquire);
        return run(at, written_seen_);
    }
    void consume(std::size_t count) { advance(read_, count); }

private:
    std::span<T> run(std::size_t from, std::size_t to) {
        return {&slots_[from % Capacity], std::min(to - from, Capacity - from % Capacity)};
    }
    static void advance(std::atomic<std::size_t>& position, std::size_t count) {
        if (count != 0) position.store(position.load(std::memory_order_relaxed) + count, std::memory_order_release);
    }

    alignas(kCacheLine) std::atomic<std::size_t> written_{0};
    std::size_t read_seen_ = 0;
    alignas(kCacheLine) std::atomic<std::size_t> read_{0};
    std::size_t written_seen_ = 0;
    alignas(kCacheLine) std::array<T, Capacity> slots_;
};

}  // namespace spindrift
