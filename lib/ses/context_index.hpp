#pragma once

#include <unordered_map>
#include <vector>

#include "base/pool.hpp"

namespace spindrift::ses {

// Finds what a cancel names among a pool's operations. Most programs never cancel, so the index is built by a cancel,
// and dropped again after enough posts to have paid for the next.
template <typename T>
class ContextIndex {
public:
    explicit ContextIndex(const Pool<T>& pool) : pool_{pool} {}

    // While it is, every new operation must be added.
    bool active() const { return posts_left_ != 0; }
    void add(const T& object) {
        if (!active()) [[likely]]
            return;
        --posts_left_;
        added_.push_back(pool_.index_of(object));
    }

    // `visit` gives whether the operation is still to be found by a later cancel. It may release any operation.
    template <typename Visitor>
    void for_each(std::uint64_t context, Visitor visit) {
        if (!active()) rebuild();
        for (const std::uint32_t slot : added_) {
            if (const T* object = pool_.find(slot)) slots_.emplace(object->request.context, slot);
        }
        added_.clear();
        for (auto [each, end] = slots_.equal_range(context); each != end;) {
            T* const object = pool_.find(each->second);
            const bool stays = object != nullptr && object->request.context == context && visit(*object);
            each = stays ? std::next(each) : slots_.erase(each);
        }
    }

private:
    void rebuild() {
        posts_left_ = pool_.extent() + 64;
        slots_.clear();
        slots_.reserve(pool_.size());
        added_.clear();
        added_.reserve(posts_left_);
        pool_.for_each([&](const T& object) { added_.push_back(pool_.index_of(object)); });
    }

    const Pool<T>& pool_;
    std::uint32_t posts_left_ = 0;
    std::vector<std::uint32_t> added_;
    std::unordered_multimap<std::uint64_t, std::uint32_t> slots_;
};

}  // namespace spindrift::ses
