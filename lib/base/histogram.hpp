#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>

namespace spindrift {

// Counts 64-bit values in buckets whose width is under 1 % of what they hold; values below 256 are exact.
// Recording takes a few instructions and never allocates.
class Histogram {
public:
    void record(std::uint64_t value, std::uint64_t times = 1) {
        if (times == 0) return;
        buckets_[bucket_of(value)] += times;
        count_ += times;
        max_ = std::max(max_, value);
    }

    void add(const Histogram& other) {
        for (std::size_t bucket = 0; bucket <= bucket_of(other.max_); ++bucket)
            buckets_[bucket] += other.buckets_[bucket];
        count_ += other.count_;
        max_ = std::max(max_, other.max_);
    }

    // Visits the highest value and the count of each bucket that holds any, the lowest first.
    template <typename Visitor>
    void for_each(Visitor visit) const {
        for (std::size_t bucket = 0; bucket <= bucket_of(max_); ++bucket) {
            if (buckets_[bucket] != 0) visit(top_of(bucket), buckets_[bucket]);
        }
    }
    // The highest value in the same bucket.
    static constexpr std::uint64_t rounded(std::uint64_t value) { return top_of(bucket_of(value)); }

    std::uint64_t count() const { return count_; }
    std::uint64_t max() const { return max_; }

    // The least value that `share` (0 to 1) of the samples do not exceed. It errs upwards, but never past max().
    std::uint64_t percentile(double share) const {
        const double rank = std::max(1.0, std::ceil(share * static_cast<double>(count_)));
        std::uint64_t seen = 0;
        for (std::size_t bucket = 0; bucket < buckets_.size(); ++bucket) {
            seen += buckets_[bucket];
            if (static_cast<double>(seen) >= rank) return std::min(top_of(bucket), max_);
        }
        return max_;
    }

private:
    // Each power of two is cut into 128 steps.
    static constexpr unsigned kStepBits = 7;
    static constexpr std::size_t kSteps = 1 << kStepBits;

    static constexpr std::size_t bucket_of(std::uint64_t value) {
        const auto dropped_bits = static_cast<unsigned>(63 - std::countl_zero(value | kSteps)) - kStepBits;
        return dropped_bits * kSteps + (value >> dropped_bits);
    }
    static constexpr std::uint64_t top_of(std::size_t bucket) {
        const std::size_t dropped_bits = std::max<std::size_t>(bucket / kSteps, 1) - 1;
        return ((bucket - dropped_bits * kSteps + 1) << dropped_bits) - 1;
    }

    std::array<std::uint64_t, (65 - kStepBits) * kSteps> buckets_{};
    std::uint64_t count_ = 0;
    std::uint64_t max_ = 0;
};

}  // namespace spindrift
