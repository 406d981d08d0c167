#pragma once

#include "collective/workspace.hpp"

namespace spindrift::collective {

// Each rank serves one share of the vector, a chunk in each lane: it reads the chunk from the ranks that have it,
// reduces it in the order of ranks, and writes it to those that want it.
class Direct {
public:
    explicit Direct(Workspace& work)
        : work_{work},
          chunk_bytes_{
              std::clamp(std::bit_floor(kLaneBytes / work.channel.ranks()), Workspace::kLeastChunk, kLargestChunk)},
          lanes_{static_cast<std::uint32_t>(
              std::min<std::uint64_t>(kLanes / 2, work.staging_bytes / (chunk_bytes_ * work.channel.ranks())))} {
        const Task& task = work.task;
        const std::uint32_t rank = work.channel.rank();
        const std::uint32_t ranks = work.channel.ranks();
        const Range block{0, task.block};
        if (task.kind == SPINDRIFT_ALL_REDUCE || task.kind == SPINDRIFT_REDUCE) {
            left_ = block.part(rank, ranks, task.element());
        } else if (task.kind == SPINDRIFT_ALL_TO_ALL_V) {
            left_.length = std::ranges::max(std::span{task.shares}.first(ranks), {}, &Range::length).length;
        } else if (task.kind != SPINDRIFT_BROADCAST) {
            left_ = block;
        } else if (rank == task.root) {
            copy(task.output, task.input.data());
        } else {
            left_ = block.part(rank - (rank > task.root ? 1 : 0), ranks - 1, task.element());
        }
    }

    // Gives whether this rank's part is done.
    bool advance() {
        bool idle = true;
        for (std::uint32_t lane = 0; lane < lanes_; ++lane) {
            const auto waits = [&] {
                return work_.channel.pending(Role::read, lane) + work_.channel.pending(Role::write, lane) != 0;
            };
            Range& chunk = gathering_[lane];
            while (!waits() && chunk.length + left_.length != 0) {
                if (chunk.length != 0) {
                    scatter(std::exchange(chunk, {}), lane);
                    continue;
                }
                chunk = {left_.offset, std::min(left_.length, chunk_bytes_)};
                left_ = {left_.offset + chunk.length, left_.length - chunk.length};
                gather(chunk, lane);
            }
            idle &= !waits();
        }
        return idle;
    }

private:
    static constexpr std::uint64_t kLaneBytes = 256 << 10;
    static constexpr std::uint64_t kLargestChunk = 64 << 10;

    void gather(Range chunk, std::uint32_t lane) {
        const Task& task = work_.task;
        if (input_is_rooted(task.kind) && work_.channel.rank() != task.root) {
            work_.read(task.root, Workspace::Side::input, own_input() + chunk.offset,
                       task.output.subspan(chunk.offset, chunk.length), lane);
        } else if (task.reduces()) {
            work_.channel.for_each_other([&](std::uint32_t rank) {
                work_.read(rank, Workspace::Side::input, own_input() + chunk.offset, {staged(lane, rank), chunk.length},
                           lane);
            });
        }
    }

    void scatter(Range chunk, std::uint32_t lane) {
        const Task& task = work_.task;
        const Channel& channel = work_.channel;
        if (is_all_to_all(task.kind)) return deal(chunk, lane);
        const std::uint64_t place =
            chunk.offset + (output_blocks(task.kind, channel.ranks()) > 1 ? channel.rank() * task.block : 0);
        const MutableBytes result = task.output.empty() ? MutableBytes{staged(lane, channel.rank()), chunk.length}
                                                        : task.output.subspan(place, chunk.length);
        if (task.reduces()) {
            for (std::uint32_t rank = 0; rank < channel.ranks(); ++rank) work_.operands[rank] = staged(lane, rank);
            work_.operands[channel.rank()] = &task.input[own_input() + chunk.offset];
            reduce(task.reduction, work_.operands, result);
        } else if (task.output.empty()) {
            return work_.write(task.root, Workspace::Side::output, place,
                               task.input.subspan(chunk.offset, chunk.length), lane);
        } else if (!task.input.empty()) {
            copy(result, &task.input[own_input() + chunk.offset]);
        }
        if (task.kind == SPINDRIFT_REDUCE_SCATTER || task.kind == SPINDRIFT_SCATTER) return;
        channel.for_each_other([&](std::uint32_t rank) {
            if (!has_root(task.kind) || (rank == task.root) == output_is_rooted(task.kind))
                work_.write(rank, Workspace::Side::output, place, result, lane);
        });
    }

    // In an all-to-all: that chunk of each rank's share, as far as the share goes.
    void deal(Range chunk, std::uint32_t lane) {
        const Task& task = work_.task;
        const Channel& channel = work_.channel;
        for (std::uint32_t step = 1; step <= channel.ranks(); ++step) {
            const std::uint32_t rank = (channel.rank() + step) % channel.ranks();
            const Range share = task.shares.empty() ? Range{rank * task.block, task.block} : task.shares[rank];
            if (share.length <= chunk.offset) continue;
            const Bytes data =
                task.input.subspan(share.offset + chunk.offset, std::min(chunk.length, share.length - chunk.offset));
            const std::uint64_t place = chunk.offset + (task.shares.empty() ? own_input() : work_.places[rank]);
            if (rank == channel.rank()) {
                copy(task.output.subspan(place, data.size()), data.data());
            } else {
                work_.write(rank, Workspace::Side::output, place, data, lane);
            }
        }
    }

    // Where the block for this rank starts in an input.
    std::uint64_t own_input() const {
        return input_blocks(work_.task.kind, work_.channel.ranks()) > 1 ? work_.channel.rank() * work_.task.block : 0;
    }

    std::byte* staged(std::uint32_t lane, std::uint32_t rank) const {
        return &work_.staging[(lane * work_.channel.ranks() + rank) * chunk_bytes_];
    }

    Workspace& work_;
    Range left_{};  // of the share
    std::uint64_t chunk_bytes_;
    std::uint32_t lanes_;
    std::array<Range, kLanes> gathering_{};  // empty in a lane that is not
};

}  // namespace spindrift::collective
