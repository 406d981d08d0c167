#pragma once

#include "collective/workspace.hpp"

namespace spindrift::collective {

// The direct algorithm for long reductions among few ranks. A read costs a request for each packet, so here each rank
// writes its operands into the staging memory of the rank that serves them, and then says so.
//
// The ranks go in rounds, of one chunk for each. A rank begins a round once it has ended the one kAhead before. For
// that it has heard that every other began that one, and so ended the one before it by kAhead again, whose slots are
// free.
class Pushing {
public:
    // With more ranks or shorter shares, the further messages cost more than the requests would.
    static bool suits(const Task& task, std::uint32_t ranks) {
        return task.algorithm == SPINDRIFT_DIRECT && task.reduces() && ranks > 1 && ranks <= 8 &&
               share_of(task, 0, ranks).length >= 64 << 10;
    }

    explicit Pushing(Workspace& work)
        : work_{work},
          channel_{work.channel},
          chunk_bytes_{work.staging_bytes / kSlots / (channel_.ranks() - 1) / Workspace::kLeastChunk *
                       Workspace::kLeastChunk},
          rounds_{(share_of(work.task, 0, channel_.ranks()).length + chunk_bytes_ - 1) / chunk_bytes_} {}

    // Gives whether this rank's part is done.
    bool advance() {
        const auto is_free = [&](std::uint64_t round, Role role) {
            return channel_.pending(role, slot_of(round)) == 0;
        };
        for (;;) {
            if (ended_ < served_ && is_free(ended_, Role::write)) {
                ++ended_;
            } else if (told_ < begun_ && is_free(told_, Role::write)) {
                ++told_;
                channel_.for_each_other([&](std::uint32_t rank) { work_.tell(rank, Topic::piece); });
            } else if (served_ < told_ && is_free(served_, Role::piece)) {
                serve(served_++);
            } else if (begun_ < std::min(rounds_, ended_ + kAhead)) {
                begin(begun_++);
            } else {
                return ended_ == rounds_;
            }
        }
    }

private:
    static constexpr std::uint32_t kAhead = 4;
    static constexpr std::uint32_t kSlots = 2 * kAhead;

    // Of the input. That of rank 0 is the longest.
    static Range share_of(const Task& task, std::uint32_t rank, std::uint32_t ranks) {
        return Range{0, task.input.size()}.part(rank, ranks, task.element());
    }
    static std::uint32_t slot_of(std::uint64_t round) { return round % kSlots; }

    Range chunk_of(std::uint32_t server, std::uint64_t round) const {
        const Range share = share_of(work_.task, server, channel_.ranks());
        return {share.offset + round * chunk_bytes_, std::min(chunk_bytes_, share.length - round * chunk_bytes_)};
    }

    std::uint64_t staging_offset(std::uint32_t server, std::uint32_t from, std::uint64_t round) const {
        return (slot_of(round) * (channel_.ranks() - 1) + from - (from > server ? 1 : 0)) * chunk_bytes_;
    }

    void begin(std::uint64_t round) {
        channel_.for_each_other([&](std::uint32_t rank) {
            const Range chunk = chunk_of(rank, round);
            work_.write(rank, Workspace::Side::staging, staging_offset(rank, channel_.rank(), round),
                        work_.task.input.subspan(chunk.offset, chunk.length), slot_of(round));
            work_.await(rank, Topic::piece, slot_of(round));
        });
    }

    void serve(std::uint64_t round) {
        const Task& task = work_.task;
        const Range chunk = chunk_of(channel_.rank(), round);
        std::byte* spare = nullptr;  // for a rank without an output
        channel_.for_each_other([&](std::uint32_t rank) {
            work_.operands[rank] = spare = &work_.staging[staging_offset(channel_.rank(), rank, round)];
        });
        work_.operands[channel_.rank()] = task.input.data() + chunk.offset;
        const std::uint64_t place = task.kind == SPINDRIFT_REDUCE_SCATTER ? round * chunk_bytes_ : chunk.offset;
        const MutableBytes result{task.output.empty() ? spare : task.output.data() + place, chunk.length};
        reduce(task.reduction, work_.operands, result);
        channel_.for_each_other([&](std::uint32_t rank) {
            if (task.kind == SPINDRIFT_ALL_REDUCE || (task.kind == SPINDRIFT_REDUCE && rank == task.root))
                work_.write(rank, Workspace::Side::output, place, result, slot_of(round));
        });
    }

    Workspace& work_;
    const Channel& channel_;
    std::uint64_t chunk_bytes_;
    std::uint64_t rounds_;
    std::uint64_t begun_ = 0, told_ = 0, served_ = 0, ended_ = 0;  // in rounds, which pass these in order
};

}  // namespace spindrift::collective
