#include "apps/traffic/checker.hpp"

namespace spindrift::apps {

Op make_op(const Work& work, const Remote& remote, std::uint64_t offset, MutableBytes local) {
    const auto atomic = [&](spindrift_atomic kind, std::uint32_t operand) {
        return work.size == 4 ? op::fetch_atomic(remote, offset, kind, operand)
                              : op::fetch_atomic(remote, offset, kind, std::uint64_t{operand});
    };
    switch (work.operation) {
        case Operation::read: return op::read(remote, offset, local);
        case Operation::fetch_add: return atomic(SPINDRIFT_ADD, 1);
        case Operation::cswap: return atomic(SPINDRIFT_COMPARE_SWAP, 0);
        case Operation::send: return op::send(remote.peer, local);
        default: return op::write(remote, offset, local);
    }
}

Checker::Checker(const Work& work, const Remote& remote, const std::byte* local_region)
    : work_{work},
      remote_{remote},
      local_region_{local_region},
      pattern_{work.size},
      slots_(work.depth),
      word_mask_{work.size == 4 ? 0xffff'ffff : ~0ULL} {
    const bool reads_back = work.operation == Operation::write && local_region == nullptr;
    if (work.operation == Operation::read || reads_back) landings_ = Buffer{work.slot_bytes()};
}

Op Checker::start(std::uint32_t slot) {
    // Each use of a slot takes another window, so that what the last one left behind cannot pass for the new bytes.
    Slot& state = slots_[slot];
    state.window = (state.window + 1 + static_cast<std::uint32_t>(started_++ % 251)) % Pattern::kWindows;
    switch (work_.operation) {
        case Operation::read: return make_op(work_, remote_, Pattern::offset_of(state.window), landing(slot));
        case Operation::fetch_add: return make_op(work_, remote_, 0, {});
        case Operation::cswap: return start_swap(state, slot * work_.size);
        default: return make_op(work_, remote_, slot * work_.size, pattern_.window(state.window));
    }
}

// One swap in four is meant to fail, and the slot's next one shows whether it left the word alone.
Op Checker::start_swap(Slot& slot, std::uint64_t offset) {
    const bool succeeds = started_ % 4 != 0;
    Op swap = make_op(work_, remote_, offset, {});
    swap.compare = (succeeds ? slot.word : ~slot.word) & word_mask_;
    swap.value = mix_bits(started_) & word_mask_;
    slot.word_before = std::exchange(slot.word, succeeds ? swap.value : slot.word);
    return swap;
}

Op Checker::read_back(std::uint32_t slot) { return op::read(remote_, slot * work_.size, landing(slot)); }

Checker::Verdict Checker::judge(std::uint32_t slot, const Completion& done) {
    const Slot& state = slots_[slot];
    bool right = true;
    if (work_.is_atomic()) {
        const std::uint64_t old = done.value & word_mask_;
        right = work_.operation == Operation::cswap ? old == state.word_before : first_sight_of(old);
    } else if (done.verb == SPINDRIFT_READ) {
        right = pattern_.matches(state.window, landing(slot));
    } else if (done.verb == SPINDRIFT_SEND) {
        sent_.add(Pattern::window_of(pattern_.window(state.window)));
    } else if (local_region_ != nullptr) {
        right = pattern_.matches(state.window, {local_region_ + slot * work_.size, work_.size});
    } else {
        return Verdict::needs_read_back;
    }
    return right ? Verdict::right : Verdict::wrong;
}

bool Checker::first_sight_of(std::uint64_t value) {
    const std::uint64_t ahead = (value - least_unseen_) & word_mask_;  // a 32-bit counter wraps within minutes
    if (ahead >= started_ - least_unseen_) return false;
    if (ahead > 0) return seen_.insert(least_unseen_ + ahead).second;
    do {
        ++least_unseen_;
    } while (seen_.erase(least_unseen_) > 0);
    return true;
}

std::uint64_t Checker::mismatches_at_end(const Control& report) const {
    return report.mismatches + (report.received == sent_ ? 0 : 1) + (seen_.empty() ? 0 : 1);
}

}  // namespace spindrift::apps
