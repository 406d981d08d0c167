#pragma once

#include "collective/workspace.hpp"

namespace spindrift::collective {

// The ranks of a host take the chunks of a vector in turn, and each serves its chunks for the whole host. So a chunk
// enters and leaves a host once while it is reduced, and once while the result is spread.
//
// In the first lap, a chunk goes from the first host to the last. Its server reads the partial result from the staging
// memory of the server before, adds the operands of its host, and tells the next. That keeps the order of ranks if
// each host's are consecutive. In the second lap, a server reads the result from the output of the server before,
// writes it to the ranks of its host, and tells the next.
class HostsFirst {
public:
    explicit HostsFirst(Workspace& work)
        : work_{work},
          layout_{work.channel.members.layout},
          host_{layout_.host_of[work.channel.rank()]},
          last_host_{static_cast<std::uint32_t>(layout_.hosts.size() - 1)},
          local_{layout_.hosts[host_]},
          seat_{static_cast<std::uint32_t>(std::ranges::find(local_, work.channel.rank()) - local_.begin())},
          chunk_bytes_{
              std::clamp<std::uint64_t>(std::bit_floor(work.staging_bytes / kLapLanes / layout_.most_on_a_host),
                                        Workspace::kLeastChunk, kLargestChunk)},
          lanes_{static_cast<std::uint32_t>(
              std::min<std::uint64_t>(kLapLanes, work.staging_bytes / (chunk_bytes_ * layout_.most_on_a_host)))},
          blocks_{std::max(input_blocks(work.task.kind, work.channel.ranks()),
                           output_blocks(work.task.kind, work.channel.ranks()))} {
        const Task& task = work.task;
        const std::uint64_t chunks = blocks_ * ((task.block + chunk_bytes_ - 1) / chunk_bytes_);
        const std::uint64_t ours = (chunks + local_.size() - 1 - seat_) / local_.size();
        if (task.reduces()) reducing_.total = ours;
        if (!task.reduces() || (task.kind == SPINDRIFT_ALL_REDUCE && host_ != last_host_)) spreading_.total = ours;
    }

    // Gives whether this rank's part is done.
    bool advance() {
        while (advance(reducing_) || advance(spreading_)) {
        }
        return reducing_.ended == reducing_.total && spreading_.ended == spreading_.total;
    }

private:
    static constexpr std::uint32_t kLapLanes = kLanes / 2;
    static constexpr std::uint64_t kLargestChunk = 64 << 10;

    // This rank's chunks pass these in order, so that messages need not name them: awaited, fetched, served, ended.
    struct Lap {
        std::uint32_t first_lane;
        std::uint64_t total = 0, awaited = 0, fetched = 0, served = 0, ended = 0;
    };

    struct Chunk {
        std::uint64_t number;  // in the whole vector
        std::uint32_t lane;
        std::uint32_t block;
        Range range;
    };

    bool advance(Lap& lap) {
        const auto is_free = [&](std::uint64_t index, Role role) {
            return work_.channel.pending(role, lane_of(lap, index)) == 0;
        };
        const bool reduces = &lap == &reducing_;
        if (lap.ended < lap.served && is_free(lap.ended, Role::write) && is_free(lap.ended, Role::piece)) {
            ++lap.ended;
        } else if (lap.served < lap.fetched && is_free(lap.served, Role::read)) {
            const Chunk chunk = chunk_of(lap, lap.served++);
            reduces ? add_operands(chunk) : spread(chunk);
        } else if (lap.fetched < lap.awaited && is_free(lap.fetched, Role::piece)) {
            const Chunk chunk = chunk_of(lap, lap.fetched++);
            reduces ? fetch_partial(chunk) : fetch_result(chunk);
        } else if (lap.awaited < std::min(lap.total, lap.ended + lanes_)) {
            const Chunk chunk = chunk_of(lap, lap.awaited++);
            reduces ? await_partial(chunk) : await_result(chunk);
        } else {
            return false;
        }
        return true;
    }

    // ---- The first lap ----

    void await_partial(const Chunk& chunk) {
        for (std::uint32_t seat = 0; seat < local_.size(); ++seat) {
            if (seat != seat_)
                work_.read(local_[seat], Workspace::Side::input, chunk.range.offset, staged(chunk, seat), chunk.lane);
        }
        if (host_ != 0) work_.await(server(host_ - 1, chunk), Topic::partial, chunk.lane);
    }

    void fetch_partial(const Chunk& chunk) {
        if (host_ == 0) return;
        const std::size_t seats = layout_.hosts[host_ - 1].size();
        work_.read(server(host_ - 1, chunk), Workspace::Side::staging,
                   staging_offset(chunk.number / seats % lanes_, chunk.number % seats), staged(chunk, seat_),
                   chunk.lane);
    }

    void add_operands(const Chunk& chunk) {
        const Task& task = work_.task;
        const MutableBytes partial = staged(chunk, seat_);
        std::size_t count = 0;
        if (host_ != 0) {
            work_.tell(server(host_ - 1, chunk), Topic::partial);
            work_.operands[count++] = partial.data();
        }
        for (std::uint32_t seat = 0; seat < local_.size(); ++seat)
            work_.operands[count++] = seat == seat_ ? &task.input[chunk.range.offset] : staged(chunk, seat).data();
        const auto operands = std::span{work_.operands}.first(count);

        if (host_ != last_host_) {
            reduce(task.reduction.partial(), operands, partial);
            work_.tell(server(host_ + 1, chunk), Topic::partial);
            return work_.await(server(host_ + 1, chunk), Topic::partial, chunk.lane);
        }
        if (task.kind == SPINDRIFT_ALL_REDUCE) {
            reduce(task.reduction, operands, output(chunk));
            return spread(chunk);
        }
        const std::uint32_t owner = task.kind == SPINDRIFT_REDUCE ? task.root : chunk.block;
        const std::uint64_t place = chunk.range.offset - chunk.block * task.block;
        const bool is_ours = owner == work_.channel.rank();
        reduce(task.reduction, operands, is_ours ? task.output.subspan(place, partial.size()) : partial);
        if (!is_ours) work_.write(owner, Workspace::Side::output, place, partial, chunk.lane);
    }

    // ---- The second lap ----

    // The rank whose output has the chunk first.
    std::uint32_t source(const Chunk& chunk) const {
        if (work_.task.reduces()) return server(last_host_, chunk);
        return work_.task.kind == SPINDRIFT_BROADCAST ? work_.task.root : chunk.block;
    }

    // In an all-gather every host is a source, so their links are evenly loaded without passing anything on.
    bool follows_another(std::uint32_t host, const Chunk& chunk) const {
        return work_.task.kind != SPINDRIFT_ALL_GATHER && host != layout_.host_of[source(chunk)];
    }

    std::uint32_t supplier(const Chunk& chunk) const {
        return follows_another(host_, chunk) ? server(host_ == 0 ? last_host_ : host_ - 1, chunk) : source(chunk);
    }

    void await_result(const Chunk& chunk) {
        if (follows_another(host_, chunk)) work_.await(supplier(chunk), Topic::piece, chunk.lane);
    }

    void fetch_result(const Chunk& chunk) {
        if (source(chunk) != work_.channel.rank())
            work_.read(supplier(chunk), Workspace::Side::output, chunk.range.offset, output(chunk), chunk.lane);
    }

    void spread(const Chunk& chunk) {
        const std::uint32_t next = host_ == last_host_ ? 0 : host_ + 1;
        if (follows_another(next, chunk)) work_.tell(server(next, chunk), Topic::piece);
        for (const std::uint32_t rank : local_) {
            if (rank != work_.channel.rank() && rank != source(chunk))
                work_.write(rank, Workspace::Side::output, chunk.range.offset, output(chunk), chunk.lane);
        }
    }

    // ---- Both ----

    std::uint32_t lane_of(const Lap& lap, std::uint64_t index) const {
        return lap.first_lane + static_cast<std::uint32_t>(index % lanes_);
    }

    // Blocks alternate, and in an all-gather each host starts with its own, so that no rank is wanted by all at once.
    Chunk chunk_of(const Lap& lap, std::uint64_t index) const {
        const Task& task = work_.task;
        const std::uint64_t number = index * local_.size() + seat_;
        const auto block = static_cast<std::uint32_t>((number + (task.reduces() ? 0 : local_.front())) % blocks_);
        const std::uint64_t within = number / blocks_ * chunk_bytes_;
        return {number,
                lane_of(lap, index),
                block,
                {block * task.block + within, std::min(chunk_bytes_, task.block - within)}};
    }

    std::uint32_t server(std::uint32_t host, const Chunk& chunk) const {
        return layout_.hosts[host][chunk.number % layout_.hosts[host].size()];
    }

    // A lane has room for an operand from each seat. A server's own holds the partial result instead.
    std::uint64_t staging_offset(std::uint64_t lane, std::uint64_t seat) const {
        return (lane * layout_.most_on_a_host + seat) * chunk_bytes_;
    }
    MutableBytes staged(const Chunk& chunk, std::uint32_t seat) const {
        return {&work_.staging[staging_offset(chunk.lane, seat)], chunk.range.length};
    }
    MutableBytes output(const Chunk& chunk) const {
        return work_.task.output.subspan(chunk.range.offset, chunk.range.length);
    }

    Workspace& work_;
    const Layout& layout_;
    std::uint32_t host_;
    std::uint32_t last_host_;
    std::span<const std::uint32_t> local_;  // the ranks of this host, by seat
    std::uint32_t seat_;
    std::uint64_t chunk_bytes_;
    std::uint32_t lanes_;  // of each lap
    std::uint32_t blocks_;
    Lap reducing_{0};
    Lap spreading_{kLapLanes};
};

}  // namespace spindrift::collective
