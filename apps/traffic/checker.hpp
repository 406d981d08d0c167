#pragma once

#include <set>

#include "apps/traffic/buffer.hpp"
#include "apps/traffic/control.hpp"

namespace spindrift::apps {

// Makes operations whose outcome is known beforehand, and judges what came of them. Each operation in flight has a
// slot, from 0 to depth - 1, with memory of its own.
class Checker {
public:
    enum class Verdict : std::uint8_t { right, wrong, needs_read_back };

    // `local_region` is the server's memory if that is in this process. Otherwise writes have to be read back.
    Checker(const Work& work, const Remote& remote, const std::byte* local_region);

    Op start(std::uint32_t slot);
    Op read_back(std::uint32_t slot);
    // For an operation or a read-back that succeeded.
    Verdict judge(std::uint32_t slot, const Completion& done);
    // What only shows at the end of a session without errors: a value never returned, a message lost or repeated.
    std::uint64_t mismatches_at_end(const Control& report) const;

private:
    struct Slot {
        std::uint32_t window = 0;
        std::uint64_t word = 0;  // cswap: what the target holds
        std::uint64_t word_before = 0;
    };

    Op start_swap(Slot& slot, std::uint64_t offset);
    bool first_sight_of(std::uint64_t value);
    MutableBytes landing(std::uint32_t slot) const { return landings_.bytes().subspan(slot * work_.size, work_.size); }

    Work work_;
    Remote remote_;
    const std::byte* local_region_;
    Pattern pattern_;
    Buffer landings_;
    std::vector<Slot> slots_;
    std::uint64_t word_mask_;
    std::uint64_t started_ = 0;
    SendTotals sent_;
    std::uint64_t least_unseen_ = 0;  // fetch-add has returned every value below this,
    std::set<std::uint64_t> seen_;    // and these above it
};

// The work's operation on `local`, at an offset of the server's region. An add adds one.
Op make_op(const Work& work, const Remote& remote, std::uint64_t offset, MutableBytes local);

}  // namespace spindrift::apps
