#pragma once

#include "collective/workspace.hpp"

namespace spindrift::collective {

// Slices of the vector go round the ranks in pieces. A rank reads each piece from the rank before it, once that has
// said that it is ready, so no rank is ever sent what it has no room for.
class Ring {
public:
    explicit Ring(Workspace& work)
        : work_{work},
          previous_{(work.channel.rank() + work.channel.ranks() - 1) % work.channel.ranks()},
          next_{(work.channel.rank() + 1) % work.channel.ranks()},
          slices_{work.task.kind == SPINDRIFT_BROADCAST ? 1 : work.channel.ranks()} {
        const Task& task = work.task;
        const std::uint64_t slice = task.output.size() / slices_;
        const std::uint64_t piece_bytes = std::clamp(slice / kPiecesWanted, kSmallestPiece, kLargestPiece);
        per_slice_ = std::max<std::uint64_t>(1, (slice + piece_bytes - 1) / piece_bytes);
        if (task.kind == SPINDRIFT_BROADCAST) {
            total_ = work.channel.rank() == task.root ? 0 : per_slice_;
            allowed_ = previous_ == task.root ? total_ : 0;
            announced_ = next_ == task.root ? 0 : total_;
            return;
        }
        const std::uint64_t lap = (slices_ - 1) * per_slice_;
        reducing_ = task.reduces() ? lap : 0;
        total_ = reducing_ + lap;
        allowed_ = per_slice_;
        announced_ = total_ - per_slice_;
    }

    // Gives whether this rank's part is done.
    bool advance() {
        Channel& channel = work_.channel;
        for (; allowed_ < total_ && channel.pending(Role::piece) < kLanes; ++allowed_) {
            work_.await(previous_, Topic::piece);
        }
        while (finish_piece() || start_piece()) {
        }
        return finished_ == total_;
    }

private:
    static constexpr std::uint64_t kSmallestPiece = 8 << 10;
    static constexpr std::uint64_t kLargestPiece = 64 << 10;
    // In a slice, so that word of the first arrives before the last has.
    static constexpr std::uint64_t kPiecesWanted = 8;
    static constexpr std::uint64_t kRoom = Workspace::kLeastStaging / kLanes;
    static_assert(kRoom >= 2 * kLargestPiece);

    // Each step takes the slice that the rank before took in its last.
    Range piece(std::uint64_t index) const {
        const std::uint64_t step = index / per_slice_;
        const std::uint64_t slice = (previous_ + 2 * slices_ - step) % slices_;
        const std::size_t element = work_.task.element();
        return Range{0, work_.task.output.size()}
            .part(slice, slices_, element)
            .part(index % per_slice_, per_slice_, element);
    }

    bool reduces(std::uint64_t index) const { return index < reducing_; }

    MutableBytes landing(std::uint64_t index) const {
        const Range range = piece(index);
        if (reduces(index)) return {&work_.staging[index % kLanes * kRoom], range.length};
        return work_.task.output.subspan(range.offset, range.length);
    }

    bool finish_piece() {
        Channel& channel = work_.channel;
        if (finished_ == started_ || channel.pending(Role::read, finished_ % kLanes) != 0) return false;
        const std::uint64_t index = finished_++;
        if (reduces(index)) {
            const Task& task = work_.task;
            const Range range = piece(index);
            const std::array<const std::byte*, 2> operands{landing(index).data(), task.input.data() + range.offset};
            const bool is_last = index + per_slice_ >= reducing_;
            reduce(is_last ? task.reduction : task.reduction.partial(), operands,
                   task.output.subspan(range.offset, range.length));
        }
        if (index < announced_) work_.tell(next_, Topic::piece);
        return true;
    }

    bool start_piece() {
        if (started_ == allowed_ - work_.channel.pending(Role::piece) || started_ == finished_ + kLanes) return false;
        const std::uint64_t index = started_++;
        const auto side = reduces(index) && index < per_slice_ ? Workspace::Side::input : Workspace::Side::output;
        if (const MutableBytes into = landing(index); !into.empty()) {
            work_.read(previous_, side, piece(index).offset, into, index % kLanes);
        }
        return true;
    }

    Workspace& work_;
    std::uint32_t previous_;
    std::uint32_t next_;
    std::uint32_t slices_;
    std::uint64_t per_slice_;

    // In pieces.
    std::uint64_t total_;
    std::uint64_t reducing_ = 0;  // the first so many are reduced with our input
    std::uint64_t allowed_;       // ready from the start, or awaited
    std::uint64_t announced_;     // the next rank waits for word of the first so many
    std::uint64_t started_ = 0;
    std::uint64_t finished_ = 0;
};

}  // namespace spindrift::collective
