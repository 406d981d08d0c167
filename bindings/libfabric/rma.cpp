#include "limits.hpp"
#include "transfers.hpp"

namespace spindrift::libfabric {
namespace {

using std::size_t;
using std::uint64_t;

struct Access {
    Pieces memory;
    fi_addr_t address;
    uint64_t offset;
    uint64_t key;
    void* context = nullptr;
    uint64_t data = 0;
    std::span<const fi_rma_iov> targets;  // if there are any, in place of `offset` and `key`
};

// One part for each piece at the target that has bytes to move, or else an empty one. Gives their number.
size_t divide(spindrift_verb verb, const Access& wanted, std::span<spindrift_op, kMostPieces> parts) {
    const fi_rma_iov whole{wanted.offset, wanted.memory.size(), wanted.key};
    size_t count = 0;
    size_t left = wanted.memory.size();
    for (const fi_rma_iov& target : wanted.targets.empty() ? std::span{&whole, 1} : wanted.targets) {
        const size_t length = std::min(target.len, left);
        if (length == 0 && count != 0) continue;
        if (count != 0 && parts[0].length == 0) count = 0;
        parts[count++] = {.verb = static_cast<std::uint8_t>(verb),
                          .length = length,
                          .key = flip_key(target.key),
                          .offset = target.addr};
        left -= length;
    }
    if (left != 0 && verb == SPINDRIFT_WRITE) {
        throw Failure{FI_EINVAL, "a write of {} bytes names only {} at the target", whole.len, whole.len - left};
    }
    return count;
}

ssize_t transfer(Endpoint& endpoint, uint64_t direction, uint64_t flags, const Access& wanted) {
    const bool notifies = (flags & FI_REMOTE_CQ_DATA) != 0;
    if (direction == FI_READ && notifies) return -FI_EBADFLAGS;
    std::array<spindrift_op, kMostPieces> room;
    const std::span parts{room.data(), divide(direction == FI_READ ? SPINDRIFT_READ : SPINDRIFT_WRITE, wanted, room)};
    size_t length = 0;
    for (const spindrift_op& part : parts) length += part.length;

    Request request{FI_RMA | direction, wanted.address, flags, wanted.context};
    std::byte* bytes =
        (direction == FI_READ ? stage_destination : stage_source)(wanted.memory, length, request.staging);
    for (spindrift_op& part : parts) {
        part.buffer = std::exchange(bytes, bytes + part.length);
        if (notifies && parts.size() > 1) part.flags = SPINDRIFT_ORDERED;  // the data must not come before any part
    }
    if (notifies) {
        parts.back().verb = SPINDRIFT_WRITE_NOTIFY;
        parts.back().value = wanted.data;
    }
    return endpoint.transmit(parts, request);
}

template <uint64_t direction, typename Buffer>
ssize_t transfer_buffer(Endpoint& endpoint, Buffer* buffer, size_t length, void* /*desc*/, fi_addr_t address,
                        uint64_t offset, uint64_t key, void* context) {
    return transfer(endpoint, direction, endpoint.transmit_flags(), {{buffer, length}, address, offset, key, context});
}

template <uint64_t direction>
ssize_t transfer_vector(Endpoint& endpoint, const iovec* pieces, void** /*desc*/, size_t count, fi_addr_t address,
                        uint64_t offset, uint64_t key, void* context) {
    return transfer(endpoint, direction, endpoint.transmit_flags(), {{pieces, count}, address, offset, key, context});
}

template <uint64_t direction>
ssize_t transfer_described(Endpoint& endpoint, const fi_msg_rma* described, uint64_t flags) {
    const fi_msg_rma& message = required(described);
    if (message.rma_iov_count == 0) throw Failure{FI_EINVAL, "a read or a write names no piece at the target"};
    return transfer(endpoint, direction, flags,
                    {.memory = {message.msg_iov, message.iov_count},
                     .address = message.addr,
                     .context = message.context,
                     .data = message.data,
                     .targets = vector_of(message.rma_iov, message.rma_iov_count)});
}

ssize_t inject(Endpoint& endpoint, const void* buffer, size_t length, fi_addr_t to, uint64_t offset, uint64_t key) {
    return transfer(endpoint, FI_WRITE, kInjected, {{buffer, length}, to, offset, key});
}

ssize_t write_data(Endpoint& endpoint, const void* buffer, size_t length, void* /*desc*/, uint64_t data, fi_addr_t to,
                   uint64_t offset, uint64_t key, void* context) {
    return transfer(endpoint, FI_WRITE, endpoint.transmit_flags() | FI_REMOTE_CQ_DATA,
                    {{buffer, length}, to, offset, key, context, data});
}

ssize_t inject_data(Endpoint& endpoint, const void* buffer, size_t length, uint64_t data, fi_addr_t to, uint64_t offset,
                    uint64_t key) {
    return transfer(endpoint, FI_WRITE, kInjected | FI_REMOTE_CQ_DATA,
                    {{buffer, length}, to, offset, key, nullptr, data});
}

}  // namespace

fi_ops_rma rma_calls{.size = sizeof rma_calls,
                     .read = entry<transfer_buffer<FI_READ, void>>,
                     .readv = entry<transfer_vector<FI_READ>>,
                     .readmsg = entry<transfer_described<FI_READ>>,
                     .write = entry<transfer_buffer<FI_WRITE, const void>>,
                     .writev = entry<transfer_vector<FI_WRITE>>,
                     .writemsg = entry<transfer_described<FI_WRITE>>,
                     .inject = entry<inject>,
                     .writedata = entry<write_data>,
                     .injectdata = entry<inject_data>};

}  // namespace spindrift::libfabric
