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
};

ssize_t transfer(Endpoint& endpoint, uint64_t direction, uint64_t flags, const Access& wanted,
                 std::span<const fi_rma_iov> targets) {
    const bool reads = direction == FI_READ;
    const bool notifies = (flags & FI_REMOTE_CQ_DATA) != 0;
    if (reads && notifies) return -FI_EBADFLAGS;
    Parts parts{
        {.verb = static_cast<std::uint8_t>(reads ? SPINDRIFT_READ : SPINDRIFT_WRITE)}, wanted.memory.size(), targets};
    if (!reads && parts.length() < wanted.memory.size()) {
        throw Failure{FI_EINVAL, "a write of {} bytes names only {} at the target", wanted.memory.size(),
                      parts.length()};
    }

    Request request{FI_RMA | direction, wanted.address, flags, wanted.context};
    std::byte* bytes = (reads ? stage_destination : stage_source)(wanted.memory, parts.length(), request.staging);
    for (spindrift_op& part : parts.all()) {
        part.buffer = std::exchange(bytes, bytes + part.length);
        if (notifies && parts.all().size() > 1) part.flags = SPINDRIFT_ORDERED;  // the data must follow every part
    }
    if (notifies) {
        parts.all().back().verb = SPINDRIFT_WRITE_NOTIFY;
        parts.all().back().value = wanted.data;
    }
    return endpoint.transmit(parts.all(), request);
}

ssize_t transfer(Endpoint& endpoint, uint64_t direction, uint64_t flags, const Access& wanted) {
    const fi_rma_iov target{wanted.offset, wanted.memory.size(), wanted.key};
    return transfer(endpoint, direction, flags, wanted, {&target, 1});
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
    const Access wanted{.memory = {message.msg_iov, message.iov_count},
                        .address = message.addr,
                        .context = message.context,
                        .data = message.data};
    return transfer(endpoint, direction, flags, wanted, vector_of(message.rma_iov, message.rma_iov_count));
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
