#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <vector>

namespace spindrift {

// Finds objects that live elsewhere by a hash that the caller computes. Chains run through the objects.
template <typename T, T* T::*Next>
class HashIndex {
public:
    explicit HashIndex(std::uint32_t objects) : buckets_(std::bit_ceil(std::max(objects / 2, 1U))) {}

    template <typename Predicate>
    T* find(std::uint64_t hash, Predicate matches) const {
        T* object = buckets_[hash & (buckets_.size() - 1)];
        while (object != nullptr && !matches(*object)) object = object->*Next;
        return object;
    }

    void insert(std::uint64_t hash, T& object) {
        object.*Next = bucket(hash);
        bucket(hash) = &object;
    }

    void remove(std::uint64_t hash, T& object) {
        T** at = &bucket(hash);
        while (*at != &object) at = &((*at)->*Next);
        *at = object.*Next;
    }

private:
    T*& bucket(std::uint64_t hash) { return buckets_[hash & (buckets_.size() - 1)]; }

    std::vector<T*> buckets_;
};

}  // namespace spindrift
