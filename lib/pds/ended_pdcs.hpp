#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <vector>

namespace spindrift::pds {

// The PDCs that peers have opened and that have ended, by a hash of their names. A late copy of an opening
// packet must not open one again.
class EndedPdcs {
public:
    explicit EndedPdcs(std::uint32_t connections)
        : recent_(4 * std::size_t{connections}), ever_(std::bit_ceil(std::max<std::size_t>(2 * connections, 4096))) {}

    void add(std::uint64_t hash) {
        recent_[hash % recent_.size()] = hash;
        ever_[word_of(hash)] |= bits_of(hash);
    }

    // True only of one that has ended.
    bool surely_has(std::uint64_t hash) const { return recent_[hash % recent_.size()] == hash; }
    // True of every one that has ended, and of more and more others: a Bloom filter.
    bool may_have(std::uint64_t hash) const { return (~ever_[word_of(hash)] & bits_of(hash)) == 0; }

private:
    std::size_t word_of(std::uint64_t hash) const { return (hash >> 32) & (ever_.size() - 1); }
    static std::uint64_t bits_of(std::uint64_t hash) {
        const auto bit = [hash](unsigned at) { return std::uint64_t{1} << (hash >> at & 63); };
        return bit(0) | bit(6) | bit(12);
    }

    std::vector<std::uint64_t> recent_;
    std::vector<std::uint64_t> ever_;
};

}  // namespace spindrift::pds
