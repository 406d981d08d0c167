#include "collective/trial.hpp"

#include <cmath>
#include <numeric>

#include "base/error.hpp"
#include "base/random.hpp"

namespace spindrift::collective {
namespace {

constexpr std::uint32_t kLargestExactSum = 256;  // in BF16, the coarsest type

// Sums of these show any change in the order of addition.
double any_number(Random& random) {
    return std::ldexp(static_cast<double>(static_cast<std::int64_t>(random.next())),
                      -static_cast<int>(58 + random.below(10)));
}

// Sums of these are exact in any order, as those of a ring must be to be checked.
double small_integer(Random& random, std::uint64_t turn, std::uint32_t ranks) {
    const std::uint32_t limit = std::max(1U, kLargestExactSum / ranks);
    const bool contributes = turn % ((ranks + kLargestExactSum - 1) / kLargestExactSum) == 0;
    return contributes ? static_cast<double>(random.below(2 * limit + 1)) - limit : 0;
}

// And products of these.
double small_factor(Random& random, std::uint64_t turn, std::uint32_t ranks) {
    return (random.chance(0.5) ? -1 : 1) * (turn % ranks < 4 ? 1.0 + random.below(3) : 1.0);
}

std::uint64_t bits_of(Reduction reduction, double number, Random& random) {
    switch (reduction.type) {
        case SPINDRIFT_BOOL: return random.below(2);
        case SPINDRIFT_DOUBLE: return std::bit_cast<std::uint64_t>(number);
        case SPINDRIFT_FLOAT: return std::bit_cast<std::uint32_t>(static_cast<float>(number));
        case SPINDRIFT_BFLOAT16: return to_bfloat16(static_cast<float>(number));
        case SPINDRIFT_FLOAT16: return to_float16(static_cast<float>(number));
        default: return random.next() | (reduction.operation == SPINDRIFT_MULTIPLY ? 1 : 0);  // or it ends as zero
    }
}

}  // namespace

Trial::Trial(const Workload& workload, std::uint32_t ranks, std::uint64_t seed)
    : workload_{workload}, ranks_{ranks}, element_{element_size(workload.reduction.type)} {
    if (workload.root >= ranks) {
        throw InputError{"the root is {}, and the ranks are 0 to {}", workload.root, ranks - 1};
    }
    if (workload.in_place && is_all_to_all(workload.kind)) throw InputError{"all-to-all cannot run in place"};
    if (!Task{.kind = workload.kind}.reduces()) workload_.reduction.operation = SPINDRIFT_ADD;
    check(workload_.reduction);
    const std::uint32_t inputs = input_blocks(workload.kind, ranks);
    const std::uint32_t outputs = output_blocks(workload.kind, ranks);
    count_ = workload.kind == SPINDRIFT_BARRIER ? 0 : workload.bytes / element_ / std::max(inputs, outputs);
    input_bytes_ = count_ * element_ * inputs;
    output_bytes_ = count_ * element_ * outputs;
    if (workload.kind == SPINDRIFT_ALL_TO_ALL_V) make_shares();

    patterns_.resize((ranks + 1) * kPeriod * element_);
    const bool reorders = Task{.kind = workload.kind}.reduces() &&
                          (workload.algorithm == SPINDRIFT_RING || workload.algorithm == SPINDRIFT_HOSTS_FIRST);
    const auto exact_number = workload.reduction.operation == SPINDRIFT_MULTIPLY ? small_factor : small_integer;
    Random random{seed};
    std::vector<const std::byte*> rows;
    for (std::uint32_t rank = 0; rank < ranks; ++rank) {
        rows.push_back(pattern(rank).data());
        for (std::uint64_t index = 0; index < kPeriod; ++index) {
            const double number = reorders ? exact_number(random, rank + index, ranks) : any_number(random);
            const std::uint64_t bits = bits_of(workload_.reduction, number, random);
            std::memcpy(&patterns_[(rank * kPeriod + index) * element_], &bits, element_);
        }
    }
    reduce(workload_.reduction, rows, MutableBytes{patterns_}.last(kPeriod * element_), Instructions::scalar);
}

// A share depends on the distance between its ranks. They run from nothing to twice the count, which is their mean.
void Trial::make_shares() {
    const auto share = [&](std::uint32_t from, std::uint32_t to) {
        const std::uint32_t distance = (to + ranks_ - from) % ranks_;
        const std::uint64_t difference = (distance | 1) < ranks_ ? count_ / (distance / 2 + 1) : 0;
        return distance % 2 == 0 ? count_ - difference : count_ + difference;
    };
    for (std::uint32_t rank = 0; rank < ranks_; ++rank) {
        for (std::uint32_t to = 0; to < ranks_; ++to) shares_.push_back(share(rank, to));
        for (std::uint32_t from = 0; from < ranks_; ++from) shares_.push_back(share(from, rank));
    }
}

double Trial::bus_factor() const {
    const double share = static_cast<double>(ranks_ - 1) / ranks_;
    if (workload_.kind == SPINDRIFT_BROADCAST || workload_.kind == SPINDRIFT_REDUCE) return 1;
    return workload_.kind == SPINDRIFT_ALL_REDUCE ? 2 * share : share;
}

spindrift_collective Trial::prepare(std::uint32_t rank, MutableBytes memory) const {
    const auto place = [&](std::uint64_t bytes) {
        return memory.subspan(bytes < this->bytes() ? rank * bytes : 0, bytes);
    };
    const MutableBytes input = workload_.in_place ? place(input_bytes_) : memory.first(input_bytes_);
    const MutableBytes output = workload_.in_place ? place(output_bytes_) : memory.subspan(input_bytes_, output_bytes_);
    std::ranges::fill(output, std::byte{0xff});
    const Bytes own = pattern(rank);
    for (std::uint64_t at = 0; at < input.size(); at += own.size()) {
        std::memcpy(&input[at], own.data(), std::min(own.size(), input.size() - at));
    }
    return {.kind = static_cast<std::uint8_t>(workload_.kind),
            .type = workload_.reduction.type,
            .reduction = workload_.reduction.operation,
            .algorithm = static_cast<std::uint8_t>(workload_.algorithm),
            .root = workload_.root,
            .input = input.data(),
            .output = output.data(),
            .count = count_,
            .shares = shares_.empty() ? nullptr : shares(rank).data()};
}

std::uint64_t Trial::wrong_elements(std::uint32_t rank, const spindrift_collective& done) const {
    const Bytes output{static_cast<const std::byte*>(done.output), output_bytes_};
    const std::uint64_t block = count_ * element_;
    const std::uint64_t own = input_blocks(workload_.kind, ranks_) > 1 ? rank * block : 0;
    if (output_is_rooted(workload_.kind) && rank != workload_.root) return 0;
    if (input_is_rooted(workload_.kind)) return differences(output, workload_.root, own);
    if (Task{.kind = workload_.kind}.reduces()) return differences(output, ranks_, own);
    std::uint64_t wrong = 0;
    Bytes rest = output;
    for (std::uint32_t from = 0; from < ranks_; ++from) {
        Range share{own, block};
        if (!shares_.empty()) {
            const auto before = shares(from).first(rank);
            share = {std::reduce(before.begin(), before.end()) * element_, shares(from)[rank] * element_};
        }
        wrong += differences(rest.first(share.length), from, share.offset);
        rest = rest.subspan(share.length);
    }
    return wrong;
}

// From a row that repeats without end, starting at an offset in it.
std::uint64_t Trial::differences(Bytes actual, std::uint32_t row, std::uint64_t offset) const {
    std::uint64_t wrong = 0;
    for (Bytes wanted = pattern(row).subspan(offset % pattern(row).size()); !actual.empty(); wanted = pattern(row)) {
        const std::size_t length = std::min(wanted.size(), actual.size());
        if (std::memcmp(actual.data(), wanted.data(), length) != 0) {
            for (std::size_t at = 0; at < length; at += element_) {
                wrong += std::memcmp(&actual[at], &wanted[at], element_) != 0 ? 1 : 0;
            }
        }
        actual = actual.subspan(length);
    }
    return wrong;
}

}  // namespace spindrift::collective
