#pragma once

#include <bit>
#include <functional>
#include <optional>
#include <vector>

#include "base/bytes.hpp"

namespace spindrift::ses {

struct Region {
    std::uint64_t key = 0;  // zero in a free slot
    MutableBytes memory;
    unsigned rights = 0;

    bool spans(std::uint64_t offset, std::uint64_t length) const {
        return offset <= memory.size() && length <= memory.size() - offset;
    }
};

// The memory that peers may reach. Every packet looks its region up afresh, which is what makes a revoke final.
class Regions {
public:
    Regions(std::uint32_t capacity, std::function<std::uint64_t()> draw_key)
        : slots_(2 * std::size_t{std::bit_ceil(capacity)}), room_{capacity}, draw_key_{std::move(draw_key)} {}

    // Draws keys until one falls on a free slot, so that all 48 bits are random and a lookup is still one index.
    std::optional<std::uint64_t> add(MutableBytes memory, unsigned rights) {
        for (int attempt = 0; room_ > 0 && attempt < kAttempts; ++attempt) {
            const std::uint64_t key = draw_key_() & kKeyBits;
            if (key == 0 || slots_[slot_of(key)].key != 0) continue;
            slots_[slot_of(key)] = {key, memory, rights};
            --room_;
            return key;
        }
        return std::nullopt;
    }

    const Region* find(std::uint64_t key) const {
        const Region& region = slots_[slot_of(key)];
        return region.key == key && key != 0 ? &region : nullptr;
    }

    bool revoke(std::uint64_t key) {
        if (find(key) == nullptr) return false;
        slots_[slot_of(key)] = {};
        ++room_;
        return true;
    }

    void revoke_all() {
        for (const Region& region : slots_) revoke(region.key);
    }

private:
    static constexpr std::uint64_t kKeyBits = 0xffff'ffff'ffff;
    static constexpr int kAttempts = 128;  // at least half the slots are free

    std::size_t slot_of(std::uint64_t key) const { return key & (slots_.size() - 1); }

    std::vector<Region> slots_;
    std::uint32_t room_;
    std::function<std::uint64_t()> draw_key_;
};

}  // namespace spindrift::ses
