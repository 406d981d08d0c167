#pragma once

#include <bit>
#include <functional>
#include <optional>
#include <unordered_map>
#include <vector>

#include "base/bytes.hpp"
#include "spindrift/verbs.h"

namespace spindrift::memory {

// A key has 48 bits, and the top two of its field are hints for initiators. The bits between are an extension: either
// the generation of the one region that is meant, or the mark of a message that its receiver has deferred.
inline constexpr unsigned kKeyWidth = 48;
inline constexpr std::uint64_t kKeyBits = (std::uint64_t{1} << kKeyWidth) - 1;
inline constexpr std::uint64_t kKeyHints = std::uint64_t{3} << 62;
inline constexpr std::uint64_t kDeferredKey = std::uint64_t{1} << 61;
inline constexpr std::uint16_t kGenerations = 0x1fff;
constexpr std::uint64_t with_generation(std::uint64_t key, std::uint64_t generation) {
    return key | (generation & kGenerations) << kKeyWidth;
}
constexpr bool is_deferred_key(std::uint64_t key) { return (key & kDeferredKey) != 0; }

struct Region {
    std::uint64_t key = 0;  // zero in a free slot
    MutableBytes memory;
    std::uint16_t rights = 0;
    std::uint16_t generation = 0;  // tells apart the regions that have had one key; zero for a message's buffer
    std::uint16_t write_counter = 0;
    std::uint16_t read_counter = 0;
    void* send = nullptr;  // the operation whose buffer this is, until its receiver has read it

    bool spans(std::uint64_t offset, std::uint64_t length) const {
        return offset <= memory.size() && length <= memory.size() - offset;
    }
    bool allows(unsigned wanted) const { return (rights & wanted) == wanted; }
};

// The memory that peers may reach. Every packet looks its region up afresh, which is what makes a revoke final.
class Regions {
public:
    // `sends` is how many buffers of large messages there can be beside the user's regions.
    Regions(std::uint32_t capacity, std::uint32_t sends, std::function<std::uint64_t()> draw_key)
        : slots_(std::bit_ceil((std::size_t{capacity} + sends) * 4 / 3 + 1)),
          slot_mask_{slots_.size() - 1},
          room_{capacity},
          draw_key_{std::move(draw_key)} {}

    // Draws keys until one falls on a free slot, so that all 48 bits are random and a lookup is still one index.
    std::optional<std::uint64_t> add(MutableBytes memory, unsigned rights, void* send = nullptr) {
        for (int attempt = 0; (room_ > 0 || send != nullptr) && attempt < kAttempts; ++attempt) {
            const std::uint64_t key = draw_key_() & kKeyBits;
            if (key == 0 || slots_[slot_of(key)].key != 0 || find(key) != nullptr) continue;
            // A random key is new, and so needs only a generation that no chosen one gets.
            place({.key = key,
                   .memory = memory,
                   .rights = static_cast<std::uint16_t>(rights),
                   .generation = send == nullptr ? kGenerations : std::uint16_t{0},
                   .send = send});
            room_ -= send == nullptr ? 1 : 0;
            return key;
        }
        return std::nullopt;
    }

    spindrift_status add_as(std::uint64_t key, MutableBytes memory, unsigned rights) {
        if (key == 0 || key > kKeyBits) return SPINDRIFT_INVALID_ARGUMENT;
        if (find(key) != nullptr) return SPINDRIFT_TRY_AGAIN;
        if (room_ == 0) return SPINDRIFT_LIMIT_REACHED;
        generation_ = static_cast<std::uint16_t>(generation_ % (kGenerations - 1) + 1);
        place({.key = key, .memory = memory, .rights = static_cast<std::uint16_t>(rights), .generation = generation_});
        --room_;
        return SPINDRIFT_OK;
    }

    bool add_deferred(std::uint64_t key, MutableBytes memory, void* send) {
        if (find(key) != nullptr) return false;
        place({.key = key, .memory = memory, .rights = SPINDRIFT_REMOTE_READ, .send = send});
        return true;
    }

    const Region* find(std::uint64_t key) const {
        const Region& region = slots_[slot_of(key)];
        if (key != 0 && (region.key == key || with_generation(region.key, region.generation) == key)) [[likely]]
            return &region;
        return find_unusual(key);
    }

    // For read data that is owed, in case the generations have gone round meanwhile.
    const Region* find_readable(std::uint64_t key, std::uint64_t offset, std::uint64_t length) const {
        const Region* region = find(key);
        const bool gives = region != nullptr && region->allows(SPINDRIFT_REMOTE_READ) && region->spans(offset, length);
        return gives ? region : nullptr;
    }

    bool any_counted() const { return any_counted_; }
    bool set_counter(std::uint64_t key, unsigned accesses, std::uint16_t counter) {
        if (key > kKeyBits || find(key) == nullptr) return false;
        Region& region = displaced_.contains(key) ? displaced_.at(key) : slots_[slot_of(key)];
        if ((accesses & SPINDRIFT_REMOTE_WRITE) != 0) region.write_counter = counter;
        if ((accesses & SPINDRIFT_REMOTE_READ) != 0) region.read_counter = counter;
        any_counted_ = true;
        return true;
    }

    bool revoke(std::uint64_t key) {
        const Region* region = find(key);
        if (region == nullptr || region->key != key) return false;
        room_ += region->send == nullptr ? 1 : 0;
        if (displaced_.erase(key) == 0) slots_[slot_of(key)] = {};
        return true;
    }

    void revoke_all() {
        while (!displaced_.empty()) revoke(displaced_.begin()->first);
        for (const Region& region : slots_) revoke(region.key);
    }

private:
    static constexpr int kAttempts = 128;  // at least a quarter of the slots are free

    std::size_t slot_of(std::uint64_t key) const { return key & slot_mask_; }
    void place(const Region& region) {
        Region& slot = slots_[slot_of(region.key)];
        (slot.key == 0 ? slot : displaced_[region.key]) = region;
    }

    [[gnu::noinline]] const Region* find_unusual(std::uint64_t wanted) const {
        wanted &= ~kKeyHints;
        const std::uint64_t key = is_deferred_key(wanted) ? wanted : wanted & kKeyBits;
        const Region* region = &slots_[slot_of(key)];
        if (region->key != key || key == 0) {
            const auto found = displaced_.find(key);
            if (found == displaced_.end()) return nullptr;
            region = &found->second;
        }
        return wanted == key || wanted == with_generation(key, region->generation) ? region : nullptr;
    }

    std::vector<Region> slots_;
    std::size_t slot_mask_;
    std::unordered_map<std::uint64_t, Region> displaced_;  // chosen and deferred keys whose slot was taken
    std::uint32_t room_;
    std::uint16_t generation_ = 0;
    bool any_counted_ = false;
    std::function<std::uint64_t()> draw_key_;
};

}  // namespace spindrift::memory
