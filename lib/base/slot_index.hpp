#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <memory>

#include "base/random.hpp"

namespace spindrift {

// Finds the slots of a pool by a hash, oldest first. Slots join and leave in constant time, however many share a
// hash, and cost their objects nothing. No memory is touched before the first reset().
class SlotIndex {
public:
    static constexpr std::uint32_t kNone = ~std::uint32_t{0};

    explicit SlotIndex(std::uint32_t slots)
        : mask_{std::bit_ceil(slots / 2 + 1) - 1}, fronts_{new std::uint32_t[mask_ + 1]}, links_{new Link[slots]} {}

    void reset() { std::fill_n(fronts_.get(), mask_ + 1, kNone); }

    void insert(std::uint64_t hash, std::uint32_t slot) {
        std::uint32_t& front = fronts_[hash & mask_];
        if (front == kNone) links_[front = slot] = {slot, kNone};
        const std::uint32_t back = links_[front].previous;
        links_[back].next = slot;
        links_[slot] = {back, kNone};
        links_[front].previous = slot;
    }

    void remove(std::uint64_t hash, std::uint32_t slot) {
        std::uint32_t& front = fronts_[hash & mask_];
        const auto [previous, next] = links_[slot];
        (slot == front ? front : links_[previous].next) = next;
        if (front != kNone) links_[next != kNone ? next : front].previous = previous;
    }

    // The oldest slot at which `stop` gives true, or kNone. It may remove the slot that it is given.
    template <typename Predicate>
    std::uint32_t find(std::uint64_t hash, Predicate stop) const {
        for (std::uint32_t slot = fronts_[hash & mask_], next = 0; slot != kNone; slot = next) {
            next = links_[slot].next;
            if (stop(slot)) return slot;
        }
        return kNone;
    }

private:
    struct Link {
        std::uint32_t previous;  // the front's is the back
        std::uint32_t next;
    };

    std::uint32_t mask_;
    std::unique_ptr<std::uint32_t[]> fronts_;
    std::unique_ptr<Link[]> links_;
};

}  // namespace spindrift
