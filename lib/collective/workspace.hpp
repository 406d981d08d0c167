#pragma once

#include "collective/channel.hpp"
#include "collective/task.hpp"

namespace spindrift::collective {

inline void copy(MutableBytes to, const std::byte* from) {
    if (!to.empty() && to.data() != from) std::memcpy(to.data(), from, to.size());
}

// What a host algorithm works with: its task, the other ranks' buffers, and memory to read operands into.
struct Workspace {
    static constexpr std::size_t kLeastStaging = 2 << 20;
    static constexpr std::size_t kLeastChunk = 4096;  // two from each rank fit in the staging memory

    explicit Workspace(Channel& its) : channel{its}, hellos(its.ranks()), places(its.ranks()), operands(its.ranks()) {}

    enum class Side : std::uint8_t { input, output, staging };
    void read(std::uint32_t rank, Side side, std::uint64_t offset, MutableBytes into, std::uint32_t lane) {
        channel.post(Role::read, transfer(SPINDRIFT_READ, rank, side, offset, into), lane);
    }
    void write(std::uint32_t rank, Side side, std::uint64_t offset, Bytes data, std::uint32_t lane) {
        channel.post(Role::write, transfer(SPINDRIFT_WRITE, rank, side, offset, data), lane);
    }
    spindrift_op transfer(std::uint8_t verb, std::uint32_t rank, Side side, std::uint64_t offset, Bytes local) const {
        const Hello& hello = hellos[rank];
        return {.verb = verb,
                .peer = channel.members.peers[rank],
                .buffer = const_cast<std::byte*>(local.data()),
                .length = local.size(),
                .key = side == Side::input    ? hello.input_key
                       : side == Side::output ? hello.output_key
                                              : hello.staging_key,
                .offset = offset};
    }
    void tell(std::uint32_t rank, Topic topic) {
        channel.post(Role::send, send_to(channel.members.peers[rank], tag(topic)));
    }
    void await(std::uint32_t rank, Topic topic, std::uint32_t lane = 0) {
        channel.post(Role::piece, receive_from(channel.members.peers[rank], tag(topic), {}, 0), lane);
    }
    // Before the hellos, where others pass on what is not reduced: puts this rank's own where they will look for it.
    void publish_input() const {
        if (task.reduces() || task.input.empty()) return;
        const std::uint64_t place = task.kind == SPINDRIFT_ALL_GATHER ? channel.rank() * task.block : 0;
        copy(task.output.subspan(place, task.block), task.input.data());
    }
    std::uint64_t tag(Topic topic) const { return own_tag(topic, channel.members.id, sequence); }

    Channel& channel;
    Task task{};
    std::uint64_t sequence = 0;
    std::vector<Hello> hellos;
    std::vector<std::uint64_t> places;  // of this rank's unequal share, in each output
    std::vector<const std::byte*> operands;
    const std::size_t staging_bytes = std::max(kLeastStaging, 2 * kLeastChunk * channel.ranks());
    std::unique_ptr<std::byte[]> staging{new std::byte[staging_bytes]};
};

}  // namespace spindrift::collective
