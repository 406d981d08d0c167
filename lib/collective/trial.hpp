#pragma once

#include <vector>

#include "collective/task.hpp"

namespace spindrift::collective {

// A collective as a benchmark names it. As in nccl-tests, `bytes` is the size of the larger buffer.
struct Workload {
    spindrift_collective_kind kind = SPINDRIFT_ALL_REDUCE;
    spindrift_algorithm algorithm = SPINDRIFT_ANY_ALGORITHM;
    Reduction reduction{SPINDRIFT_FLOAT, SPINDRIFT_ADD};
    std::uint32_t root = 0;
    bool in_place = false;
    std::uint64_t bytes = 0;  // is rounded down to whole elements for each rank
};

// Inputs for every rank of a workload, and the outputs that one process would compute from them, rank after rank.
class Trial {
public:
    Trial(const Workload& workload, std::uint32_t ranks, std::uint64_t seed = 1);  // throws InputError

    std::uint64_t count() const { return count_; }
    std::uint64_t bytes() const { return std::max(input_bytes_, output_bytes_); }
    std::uint64_t memory_bytes() const { return workload_.in_place ? bytes() : input_bytes_ + output_bytes_; }
    // What turns bytes() over the time into the rate on a rank's link, were the hosts to do the work.
    double bus_factor() const;

    // Fills `memory`, and gives the collective that works on it.
    spindrift_collective prepare(std::uint32_t rank, MutableBytes memory) const;
    std::uint64_t wrong_elements(std::uint32_t rank, const spindrift_collective& done) const;

private:
    // Each rank's input repeats after this many elements. It is prime, so no slice or chunk is a multiple of it.
    static constexpr std::uint64_t kPeriod = 1021;

    Bytes pattern(std::uint32_t row) const {
        return Bytes{patterns_}.subspan(row * kPeriod * element_, kPeriod * element_);
    }
    std::span<const std::uint64_t> shares(std::uint32_t rank) const {
        return std::span{shares_}.subspan(std::size_t{2} * ranks_ * rank, std::size_t{2} * ranks_);
    }
    void make_shares();
    std::uint64_t differences(Bytes actual, std::uint32_t row, std::uint64_t offset) const;

    Workload workload_;
    std::uint32_t ranks_;
    std::size_t element_;
    std::uint64_t count_;
    std::uint64_t input_bytes_;
    std::uint64_t output_bytes_;
    std::vector<std::byte> patterns_;    // a row for each rank, and one for their reduction
    std::vector<std::uint64_t> shares_;  // of an all-to-all with unequal ones: what each rank posts
};

}  // namespace spindrift::collective
