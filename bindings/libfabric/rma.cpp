#include "limits.hpp"
#include "transfers.hpp"

namespace spindrift::libfabric {
namespace {

using std::size_t;
using std::uint64_t;

struct Access {
    iovec memory;
    fi_addr_t address;
    uint64_t offset;
    uint64_t key;
    void* context = nullptr;
    uint64_t data = 0;
};

ssize_t transfer(Endpoint& endpoint, uint64_t direction, uint64_t flags, const Access& wanted) {
    const bool notifies = (flags & FI_REMOTE_CQ_DATA) != 0;
    if (direction == FI_READ && notifies) return -FI_EBADFLAGS;
    const spindrift_verb write = notifies ? SPINDRIFT_WRITE_NOTIFY : SPINDRIFT_WRITE;
    spindrift_op op{.verb = static_cast<std::uint8_t>(direction == FI_READ ? SPINDRIFT_READ : write),
                    .buffer = wanted.memory.iov_base,
                    .length = wanted.memory.iov_len,
                    .key = flip_key(wanted.key),
                    .offset = wanted.offset,
                    .value = wanted.data};
    return endpoint.transmit(op, {FI_RMA | direction, wanted.address, flags, wanted.context});
}

template <uint64_t direction, typename Buffer>
ssize_t transfer_buffer(Endpoint& endpoint, Buffer* buffer, size_t length, void* /*desc*/, fi_addr_t address,
                        uint64_t offset, uint64_t key, void* context) {
    return transfer(endpoint, direction, endpoint.transmit_flags(),
                    {{const_cast<void*>(buffer), length}, address, offset, key, context});
}

template <uint64_t direction>
ssize_t transfer_vector(Endpoint& endpoint, const iovec* pieces, void** /*desc*/, size_t count, fi_addr_t address,
                        uint64_t offset, uint64_t key, void* context) {
    return transfer(endpoint, direction, endpoint.transmit_flags(),
                    {sole(pieces, count), address, offset, key, context});
}

template <uint64_t direction>
ssize_t transfer_described(Endpoint& endpoint, const fi_msg_rma* described, uint64_t flags) {
    const fi_msg_rma& message = required(described);
    const iovec local = sole(message.msg_iov, message.iov_count);
    const fi_rma_iov remote = sole(message.rma_iov, message.rma_iov_count);
    if (local.iov_len > remote.len && direction == FI_WRITE) {
        throw Failure{FI_EINVAL, "a write of {} bytes names only {} at the target", local.iov_len, remote.len};
    }
    return transfer(endpoint, direction, flags,
                    {{local.iov_base, std::min(local.iov_len, remote.len)},
                     message.addr,
                     remote.addr,
                     remote.key,
                     message.context,
                     message.data});
}

ssize_t inject(Endpoint& endpoint, const void* buffer, size_t length, fi_addr_t to, uint64_t offset, uint64_t key) {
    return transfer(endpoint, FI_WRITE, kInjected, {{const_cast<void*>(buffer), length}, to, offset, key});
}

ssize_t write_data(Endpoint& endpoint, const void* buffer, size_t length, void* /*desc*/, uint64_t data, fi_addr_t to,
                   uint64_t offset, uint64_t key, void* context) {
    return transfer(endpoint, FI_WRITE, endpoint.transmit_flags() | FI_REMOTE_CQ_DATA,
                    {{const_cast<void*>(buffer), length}, to, offset, key, context, data});
}

ssize_t inject_data(Endpoint& endpoint, const void* buffer, size_t length, uint64_t data, fi_addr_t to, uint64_t offset,
                    uint64_t key) {
    return transfer(endpoint, FI_WRITE, kInjected | FI_REMOTE_CQ_DATA,
                    {{const_cast<void*>(buffer), length}, to, offset, key, nullptr, data});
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
