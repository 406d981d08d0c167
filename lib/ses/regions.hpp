#pragma once

#include <bit>
#include <functional>
#include <optional>
#include <unordered_map>
#include <vector>

#include "base/bytes.hpp"
#include "spindrift/verbs.h"

namespace spindrift::ses {

struct Operation;

struct Region {
    std::uint64_t key = 0;  // zero in a free slot
    MutableBytes memory;
    unsigned rights = 0;
    std::uint16_t write_counter = 0;
    std::uint16_t read_counter = 0;
    Operation* send = nullptr;  // whose buffer this is, until its receiver has read it

    bool spans(std::uint64_t offset, std::uint64_t length) const {
        return offset <= memory.size() && length <= memory.size() - offset;
    }
    // For read data that is owed. Its key may have been revoked meanwhile, and chosen again for other memory.
    bool still_gives(std::uint64_t offset, std::uint64_t length) const {
        return (rights & SPINDRIFT_REMOTE_READ) != 0 && spans(offset, length);
    }
};

// The memory that peers may reach. Every packet looks its region up afresh, which is what makes a revoke final.
class Regions {
public:
    // `sends` is how many buffers of large messages there can be beside the user's regions.
    Regions(std::uint32_t capacity, std::uint32_t sends, std::function<std::uint64_t()> draw_key)
        : slots_(2 * std::size_t{std::bit_ceil(capacity + sends)}), room_{capacity}, draw_key_{std::move(draw_key)} {}

    // Draws keys until one falls on a free slot, so that all 48 bits are random and a lookup is still one index.
    std::optional<std::uint64_t> add(MutableBytes memory, unsigned rights, Operation* send = nullptr) {
        for (int attempt = 0; (room_ > 0 || send != nullptr) && attempt < kAttempts; ++attempt) {
            const std::uint64_t key = draw_key_() & kKeyBits;
            if (key == 0 || slots_[slot_of(key)].key != 0 || find(key) != nullptr) continue;
            slots_[slot_of(key)] = {.key = key, .memory = memory, .rights = rights, .send = send};
            room_ -= send == nullptr ? 1 : 0;
            return key;
        }
        return std::nullopt;
    }

    spindrift_status add_as(std::uint64_t key, MutableBytes memory, unsigned rights) {
        if (key == 0 || key > kKeyBits) return SPINDRIFT_INVALID_ARGUMENT;
        if (find(key) != nullptr) return SPINDRIFT_TRY_AGAIN;
        if (room_ == 0) return SPINDRIFT_LIMIT_REACHED;
        Region& slot = slots_[slot_of(key)];
        (slot.key == 0 ? slot : displaced_[key]) = {.key = key, .memory = memory, .rights = rights};
        --room_;
        return SPINDRIFT_OK;
    }

    const Region* find(std::uint64_t key) const {
        const Region& region = slots_[slot_of(key)];
        if (region.key == key && key != 0) [[likely]]
            return &region;
        return find_displaced(key);
    }

    bool any_counted() const { return any_counted_; }
    bool set_counter(std::uint64_t key, unsigned accesses, std::uint16_t counter) {
        if (find(key) == nullptr) return false;
        Region& region = displaced_.contains(key) ? displaced_.at(key) : slots_[slot_of(key)];
        if ((accesses & SPINDRIFT_REMOTE_WRITE) != 0) region.write_counter = counter;
        if ((accesses & SPINDRIFT_REMOTE_READ) != 0) region.read_counter = counter;
        any_counted_ = true;
        return true;
    }

    bool revoke(std::uint64_t key) {
        const Region* region = find(key);
        if (region == nullptr) return false;
        room_ += region->send == nullptr ? 1 : 0;
        if (displaced_.erase(key) == 0) slots_[slot_of(key)] = {};
        return true;
    }

    void revoke_all() {
        while (!displaced_.empty()) revoke(displaced_.begin()->first);
        for (const Region& region : slots_) revoke(region.key);
    }

private:
    static constexpr std::uint64_t kKeyBits = 0xffff'ffff'ffff;
    static constexpr int kAttempts = 128;  // at least half the slots are free

    std::size_t slot_of(std::uint64_t key) const { return key & (slots_.size() - 1); }
    [[gnu::noinline]] const Region* find_displaced(std::uint64_t key) const {
        const auto found = displaced_.find(key);
        return found != displaced_.end() ? &found->second : nullptr;
    }

    std::vector<Region> slots_;
    std::unordered_map<std::uint64_t, Region> displaced_;  // chosen keys whose slot was taken
    std::uint32_t room_;
    bool any_counted_ = false;
    std::function<std::uint64_t()> draw_key_;
};

}  // namespace spindrift::ses
