#pragma once

#include "pds/packet_descriptor.hpp"
#include "pds/window_layout.hpp"
#include "ses/operation.hpp"
#include "ses/request.hpp"
#include "ses/validate.hpp"

namespace spindrift::ses {

namespace detail {

inline wire::Opcode opcode_of(const spindrift_op& request) {
    using enum wire::Opcode;
    static constexpr std::array kByVerb{write, write, read, send, no_op, atomic, fetching_atomic};
    return kByVerb[request.verb];
}

[[gnu::always_inline]] inline Body write_operands(std::byte* at, const Operation& operation) {
    const spindrift_op& request = operation.request;
    at = write(at, atomic_header(request));
    if (request.atomic == SPINDRIFT_COMPARE_SWAP) {
        const std::uint64_t mask = pds::low_bits(8 * operation.size);
        at = write(at, wire::CompareSwap{.compare = request.compare & mask, .swap = request.value & mask});
    } else if (!operation.halted()) {
        store_element({at, operation.size}, request.value);
        at += operation.size;
    }
    return {at, {}, operation.size};
}

inline wire::Opcode message_opcode(const Operation& operation) {
    using enum wire::Opcode;
    const bool tagged = (operation.request.flags & SPINDRIFT_TAGGED) != 0;
    if (operation.rendezvous) return tagged ? rendezvous_tagged_send : rendezvous_send;
    if ((operation.request.flags & SPINDRIFT_DEFERRABLE) != 0) return tagged ? deferrable_tagged_send : deferrable_send;
    return tagged ? tagged_send : send;
}

// A packet of an ordered message, or a signal about one.
[[gnu::noinline]] inline Body write_message(std::byte* at, const pds::PacketDescriptor& descriptor,
                                            const Settings& settings) {
    const Operation& operation = *static_cast<Operation*>(descriptor.owner);
    const spindrift_op& request = operation.request;
    const bool asks = operation.asks_after_rendezvous();
    const bool announces = operation.rendezvous && !asks;
    const bool ends_early = descriptor.kind == kMessageEnd;
    const std::uint32_t size = ends_early ? 0 : std::min(descriptor.length - descriptor.offset, settings.payload_mtu);
    const std::uint32_t sent = operation.halted() ? 0 : size;
    const bool has_value = asks || (descriptor.offset == 0 && (request.flags & SPINDRIFT_HAS_VALUE) != 0);
    const wire::Opcode opcode = ends_early                        ? wire::Opcode::message_error
                                : asks || request.verb == kSignal ? wire::Opcode::no_op
                                                                  : message_opcode(operation);
    at = write(at, wire::StandardRequest{
                       .opcode = opcode,
                       .delivery_complete = (~request.flags & (SPINDRIFT_QUIET | SPINDRIFT_INJECT)) != 0,
                       .initiator_error = operation.halted(),
                       .has_header_data = has_value,
                       .end_of_message = ends_early || descriptor.offset + size == descriptor.length,
                       .start_of_message = descriptor.offset == 0,
                       .message_id = descriptor.message_id,
                       .job_id = settings.job,
                       .pid_on_fep = operation.send_queue->target_endpoint,
                       .resource_index = request.peer_queue,
                       .initiator = initiator_of(settings.endpoint, request.queue),
                       .match_bits = asks ? operation.read_key : request.tag,
                       .header_data = asks        ? std::uint64_t{kStillWaiting}
                                      : has_value ? request.value
                                                  : 0,
                       .payload_length = static_cast<std::uint16_t>(sent),
                       .message_offset = descriptor.offset,
                       .request_length = announces ? static_cast<std::uint32_t>(request.length) : descriptor.length,
                   });
    if (announces) at = write(at, wire::Rendezvous{.pid_on_fep = settings.endpoint, .key = operation.read_key});
    if (sent == 0) return {at, {}, 0};
    return {at, {static_cast<const std::byte*>(request.buffer) + descriptor.offset, sent}, sent};
}

}  // namespace detail

// The first transmission of a fast-path write.
[[gnu::always_inline]] inline Body write_fast_path_write(std::byte* at, const Operation& operation,
                                                         std::uint16_t message_id, const Settings& settings) {
    const spindrift_op& request = operation.request;
    const Bytes payload{static_cast<const std::byte*>(request.buffer), operation.size};
    at = write(at, wire::StandardRequest{.opcode = wire::Opcode::write,
                                         .delivery_complete = true,
                                         .message_id = message_id,
                                         .job_id = settings.job,
                                         .pid_on_fep = operation.send_queue->target_endpoint,
                                         .buffer_offset = request.offset,
                                         .initiator = settings.endpoint,
                                         .match_bits = request.key,
                                         .request_length = operation.size});
    return {at, payload, static_cast<std::uint32_t>(payload.size())};
}

// Builds a packet of an operation, the first time or again. Once the operation has halted, its packets go out void,
// with `ses.ie` and no payload: that settles their PSNs, so that no earlier copy can land, and reads no user memory.
// `SinglePacket` promises the first transmission of a single-packet operation, and so lets the compiler drop most of
// this.
template <bool SinglePacket = false>
[[gnu::always_inline]] inline Body write_request(std::byte* at, const pds::PacketDescriptor& descriptor,
                                                 const Settings& settings) {
    Operation& operation = *static_cast<Operation*>(descriptor.owner);
    const spindrift_op& request = operation.request;
    if (request.verb >= SPINDRIFT_MESSAGE_SEND) return detail::write_message(at, descriptor, settings);
    const bool voided = !SinglePacket && operation.halted();
    const bool ends_early = !SinglePacket && descriptor.kind == kMessageEnd;
    const std::uint32_t offset = SinglePacket ? 0 : descriptor.offset;
    const std::uint32_t length = descriptor.length;
    const std::uint32_t size = SinglePacket ? length : ends_early ? 0 : std::min(length - offset, settings.payload_mtu);
    const spindrift_piece message = SinglePacket || voided ? spindrift_piece{request.buffer, length, request.offset}
                                                           : operation.message(descriptor.piece);
    const bool notifies = SinglePacket ? request.verb == SPINDRIFT_WRITE_NOTIFY
                                       : !voided && offset == 0 && operation.notifies_with(descriptor.piece);
    const bool swaps = is_atomic(request) && request.atomic == SPINDRIFT_COMPARE_SWAP;

    at = write(at, wire::StandardRequest{
                       .opcode = ends_early ? wire::Opcode::message_error : detail::opcode_of(request),
                       .delivery_complete = true,
                       .initiator_error = voided,
                       .has_header_data = notifies,
                       .end_of_message = ends_early || offset + size == length,
                       .start_of_message = offset == 0,
                       .message_id = descriptor.message_id,
                       .job_id = settings.job,
                       .pid_on_fep = operation.send_queue->target_endpoint,
                       .resource_index = notifies ? request.peer_queue : std::uint16_t{0},
                       .buffer_offset = request.verb == SPINDRIFT_SEND ? 0 : message.offset,
                       .initiator = initiator_of(settings.endpoint, notifies ? request.queue : 0),
                       .match_bits = request.verb == SPINDRIFT_SEND ? 0 : request.key,
                       .header_data = notifies                                ? request.value
                                      : operation.is_read() && size != length ? size
                                                                              : 0,
                       .payload_length = static_cast<std::uint16_t>(voided ? 0 : size),
                       .message_offset = offset,
                       .request_length = swaps ? std::uint32_t{wire::CompareSwap::kSize} : length,
                   });
    if (is_atomic(request)) return detail::write_operands(at, operation);
    if (!SinglePacket && notifies && has_pieces(request)) [[unlikely]] {
        store_be(at, operation.size);
        return {at + kScatteredLengthSize, {}, 0};
    }
    if (voided || operation.is_read() || size == 0) return {at, {}, 0};
    if (!SinglePacket && has_pieces(request) && request.verb == SPINDRIFT_SEND) [[unlikely]] {
        operation.cursor.gather(pieces_of(request), offset, {at, size});
        return {at + size, {}, size};
    }
    return {at, {static_cast<const std::byte*>(message.buffer) + offset, size}, size};
}

}  // namespace spindrift::ses
