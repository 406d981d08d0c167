#include "limits.hpp"
#include "transfers.hpp"

namespace spindrift::libfabric {
namespace {

using std::size_t;
using std::uint64_t;

// A message, as the calls differ in how much of it they name.
struct Message {
    Pieces memory;
    fi_addr_t address;
    void* context = nullptr;
    uint64_t data = 0;
    uint64_t tag = 0;
    uint64_t ignore = 0;
};

ssize_t send(Endpoint& endpoint, uint64_t kind, uint64_t flags, const Message& message) {
    Request request{kind | FI_SEND, message.address, flags, message.context};
    spindrift_op op{.verb = SPINDRIFT_MESSAGE_SEND,
                    .flags = kind == FI_TAGGED ? std::uint16_t{SPINDRIFT_TAGGED} : std::uint16_t{},
                    .buffer = stage_source(message.memory, message.memory.size(), request.staging),
                    .length = message.memory.size(),
                    .tag = message.tag,
                    .value = message.data};
    return endpoint.transmit({&op, 1}, request);
}

ssize_t receive(Endpoint& endpoint, uint64_t kind, uint64_t flags, const Message& message) {
    // Programs pass their transmit flags here too, where they mean nothing.
    const uint64_t known = kind == FI_TAGGED ? FI_PEEK | FI_CLAIM | FI_DISCARD : FI_MULTI_RECV;
    if ((flags & ~(known | kTransmitFlags | FI_MORE | FI_REMOTE_CQ_DATA)) != 0) return -FI_EBADFLAGS;
    if ((flags & FI_MULTI_RECV) != 0 && !message.memory.is_whole())
        throw Failure{FI_EINVAL, "FI_MULTI_RECV takes one piece"};
    const bool has_buffer = (flags & (FI_PEEK | FI_DISCARD)) == 0;
    const size_t length = has_buffer ? std::min(message.memory.size(), kLargestTransfer) : 0;  // no message is longer
    Request request{kind | FI_RECV, message.address, flags, message.context};
    spindrift_op op{.verb = SPINDRIFT_MESSAGE_RECEIVE,
                    .flags = kind == FI_TAGGED ? std::uint16_t{SPINDRIFT_TAGGED} : std::uint16_t{},
                    .buffer = has_buffer ? stage_destination(message.memory, length, request.staging) : nullptr,
                    .length = length,
                    .tag = message.tag,
                    .ignore = message.ignore};
    return endpoint.receive(op, request);
}

namespace untagged {

ssize_t recv(Endpoint& endpoint, void* buffer, size_t length, void* /*desc*/, fi_addr_t from, void* context) {
    return receive(endpoint, FI_MSG, endpoint.receive_flags(), {{buffer, length}, from, context});
}

ssize_t recvv(Endpoint& endpoint, const iovec* pieces, void** /*desc*/, size_t count, fi_addr_t from, void* context) {
    return receive(endpoint, FI_MSG, endpoint.receive_flags(), {{pieces, count}, from, context});
}

Message whole(const fi_msg& message) {
    return {{message.msg_iov, message.iov_count}, message.addr, message.context, message.data};
}

ssize_t recvmsg(Endpoint& endpoint, const fi_msg* message, uint64_t flags) {
    return receive(endpoint, FI_MSG, flags, whole(required(message)));
}

ssize_t send_plain(Endpoint& endpoint, const void* buffer, size_t length, void* /*desc*/, fi_addr_t to, void* context) {
    return send(endpoint, FI_MSG, endpoint.transmit_flags(), {{buffer, length}, to, context});
}

ssize_t sendv(Endpoint& endpoint, const iovec* pieces, void** /*desc*/, size_t count, fi_addr_t to, void* context) {
    return send(endpoint, FI_MSG, endpoint.transmit_flags(), {{pieces, count}, to, context});
}

ssize_t sendmsg(Endpoint& endpoint, const fi_msg* message, uint64_t flags) {
    return send(endpoint, FI_MSG, flags, whole(required(message)));
}

ssize_t inject(Endpoint& endpoint, const void* buffer, size_t length, fi_addr_t to) {
    return send(endpoint, FI_MSG, kInjected, {{buffer, length}, to});
}

ssize_t senddata(Endpoint& endpoint, const void* buffer, size_t length, void* /*desc*/, uint64_t data, fi_addr_t to,
                 void* context) {
    return send(endpoint, FI_MSG, endpoint.transmit_flags() | FI_REMOTE_CQ_DATA, {{buffer, length}, to, context, data});
}

ssize_t injectdata(Endpoint& endpoint, const void* buffer, size_t length, uint64_t data, fi_addr_t to) {
    return send(endpoint, FI_MSG, kInjected | FI_REMOTE_CQ_DATA, {{buffer, length}, to, nullptr, data});
}

}  // namespace untagged

namespace tagged {

ssize_t recv(Endpoint& endpoint, void* buffer, size_t length, void* /*desc*/, fi_addr_t from, uint64_t tag,
             uint64_t ignore, void* context) {
    return receive(endpoint, FI_TAGGED, endpoint.receive_flags() & ~FI_MULTI_RECV,
                   {{buffer, length}, from, context, 0, tag, ignore});
}

ssize_t recvv(Endpoint& endpoint, const iovec* pieces, void** /*desc*/, size_t count, fi_addr_t from, uint64_t tag,
              uint64_t ignore, void* context) {
    return receive(endpoint, FI_TAGGED, endpoint.receive_flags() & ~FI_MULTI_RECV,
                   {{pieces, count}, from, context, 0, tag, ignore});
}

Message whole(const fi_msg_tagged& message) {
    return {
        {message.msg_iov, message.iov_count}, message.addr, message.context, message.data, message.tag, message.ignore};
}

ssize_t recvmsg(Endpoint& endpoint, const fi_msg_tagged* message, uint64_t flags) {
    return receive(endpoint, FI_TAGGED, flags, whole(required(message)));
}

ssize_t send_plain(Endpoint& endpoint, const void* buffer, size_t length, void* /*desc*/, fi_addr_t to, uint64_t tag,
                   void* context) {
    return send(endpoint, FI_TAGGED, endpoint.transmit_flags(), {{buffer, length}, to, context, 0, tag});
}

ssize_t sendv(Endpoint& endpoint, const iovec* pieces, void** /*desc*/, size_t count, fi_addr_t to, uint64_t tag,
              void* context) {
    return send(endpoint, FI_TAGGED, endpoint.transmit_flags(), {{pieces, count}, to, context, 0, tag});
}

ssize_t sendmsg(Endpoint& endpoint, const fi_msg_tagged* message, uint64_t flags) {
    return send(endpoint, FI_TAGGED, flags, whole(required(message)));
}

ssize_t inject(Endpoint& endpoint, const void* buffer, size_t length, fi_addr_t to, uint64_t tag) {
    return send(endpoint, FI_TAGGED, kInjected, {{buffer, length}, to, nullptr, 0, tag});
}

ssize_t senddata(Endpoint& endpoint, const void* buffer, size_t length, void* /*desc*/, uint64_t data, fi_addr_t to,
                 uint64_t tag, void* context) {
    return send(endpoint, FI_TAGGED, endpoint.transmit_flags() | FI_REMOTE_CQ_DATA,
                {{buffer, length}, to, context, data, tag});
}

ssize_t injectdata(Endpoint& endpoint, const void* buffer, size_t length, uint64_t data, fi_addr_t to, uint64_t tag) {
    return send(endpoint, FI_TAGGED, kInjected | FI_REMOTE_CQ_DATA, {{buffer, length}, to, nullptr, data, tag});
}

}  // namespace tagged
}  // namespace

fi_ops_msg message_calls{.size = sizeof message_calls,
                         .recv = entry<untagged::recv>,
                         .recvv = entry<untagged::recvv>,
                         .recvmsg = entry<untagged::recvmsg>,
                         .send = entry<untagged::send_plain>,
                         .sendv = entry<untagged::sendv>,
                         .sendmsg = entry<untagged::sendmsg>,
                         .inject = entry<untagged::inject>,
                         .senddata = entry<untagged::senddata>,
                         .injectdata = entry<untagged::injectdata>};

fi_ops_tagged tagged_calls{.size = sizeof tagged_calls,
                           .recv = entry<tagged::recv>,
                           .recvv = entry<tagged::recvv>,
                           .recvmsg = entry<tagged::recvmsg>,
                           .send = entry<tagged::send_plain>,
                           .sendv = entry<tagged::sendv>,
                           .sendmsg = entry<tagged::sendmsg>,
                           .inject = entry<tagged::inject>,
                           .senddata = entry<tagged::senddata>,
                           .injectdata = entry<tagged::injectdata>};

}  // namespace spindrift::libfabric
