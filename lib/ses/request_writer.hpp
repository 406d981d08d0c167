#pragma once

#include "pds/packet_descriptor.hpp"
#include "pds/window_layout.hpp"
#include "ses/operation.hpp"
#include "ses/request.hpp"
#include "ses/validate.hpp"

namespace spindrift::ses {

namespace detail {

inline wire::Opcode opcode_of(std::uint8_t verb) {
    using enum wire::Opcode;
    constexpr std::array kByVerb{write, write, read, send, no_op, atomic, fetching_atomic};
    return kByVerb[verb];
}

[[gnu::always_inline]] inline Body write_operands(std::byte* at, const Operation& operation, bool voided) {
    const spindrift_op& request = operation.request;
    at = write(at, atomic_header(request));
    if (request.atomic == SPINDRIFT_COMPARE_SWAP) {
        const std::uint64_t mask = pds::low_bits(8 * operation.size);
        at = write(at, wire::CompareSwap{.compare = request.compare & mask, .swap = request.value & mask});
    } else if (!voided) {
        store_element({at, operation.size}, request.value);
        at += operation.size;
    }
    return {at, {}, operation.size};
}

inline wire::Opcode message_opcode(const Operation& operation, bool rendezvous) {
    using enum wire::Opcode;
    const bool tagged = (operation.request.flags & SPINDRIFT_TAGGED) != 0;
    if (rendezvous) return tagged ? rendezvous_tagged_send : rendezvous_send;
    if ((operation.request.flags & SPINDRIFT_DEFERRABLE) != 0) return tagged ? deferrable_tagged_send : deferrable_send;
    return tagged ? tagged_send : send;
}

// A packet of an ordered message, or a signal about one.
template <bool Eager>
[[gnu::always_inline]] inline Body write_message(std::byte* at, const pds::PacketDescriptor& descriptor,
                                                 const Settings& settings) {
    const Operation& operation = *static_cast<Operation*>(descriptor.owner);
    const spindrift_op& request = operation.request;
    const bool voided = !Eager && operation.halted();
    const bool asks = !Eager && operation.asks_after_rendezvous();
    const bool announces = !Eager && operation.rendezvous && !asks;
    const bool ends_early = !Eager && descriptor.kind == kMessageEnd;
    const std::uint32_t offset = Eager ? 0 : descriptor.offset;
    const std::uint32_t length = descriptor.length;
    const std::uint32_t size = Eager        ? length
                               : ends_early ? 0
                                            : std::min<std::uint32_t>(length - offset, operation.payload_mtu);
    const std::uint32_t sent = voided ? 0 : size;
    const bool has_value = asks || (offset == 0 && (request.flags & SPINDRIFT_HAS_VALUE) != 0);
    const bool signals = !Eager && (asks || request.verb == kSignal);
    const wire::Opcode opcode = ends_early ? wire::Opcode::message_error
                                : signals  ? wire::Opcode::no_op
                                           : message_opcode(operation, announces);
    at = write(at, wire::StandardRequest{
                       .opcode = opcode,
                       .delivery_complete = (~request.flags & (SPINDRIFT_QUIET | SPINDRIFT_INJECT)) != 0,
                       .initiator_error = voided,
                       .has_header_data = has_value,
                       .end_of_message = ends_early || offset + size == length,
                       .start_of_message = offset == 0,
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
                       .message_offset = offset,
                       .request_length = announces ? static_cast<std::uint32_t>(request.length) : length,
                   });
    if (announces) at = write(at, wire::Rendezvous{.pid_on_fep = settings.endpoint, .key = operation.read_key});
    if (voided) return {at, {}, 0};
    return {at, memory::view(request.buffer, offset, sent), sent};
}

[[gnu::noinline]] inline Body write_any_message(std::byte* at, const pds::PacketDescriptor& descriptor,
                                                const Settings& settings) {
    return write_message<false>(at, descriptor, settings);
}

}  // namespace detail

// Builds a packet of an operation, the first time or again. Once the operation has halted, its packets go out void,
// with `ses.ie` and no payload: that settles their PSNs, so that no earlier copy can land, and reads no user memory.
// The template's arguments promise a first transmission, of a single-packet operation or of one that is_plain() with
// that verb. They let the compiler drop most of this.
template <bool SinglePacket = false, std::uint8_t Verb = kAnyVerb>
[[gnu::always_inline]] inline Body write_request(std::byte* at, const pds::PacketDescriptor& descriptor,
                                                 const Settings& settings) {
    Operation& operation = *static_cast<Operation*>(descriptor.owner);
    const spindrift_op& request = operation.request;
    const std::uint8_t verb = Verb == kAnyVerb ? request.verb : Verb;
    if (Verb == SPINDRIFT_MESSAGE_SEND) return detail::write_message<true>(at, descriptor, settings);
    if (verb >= SPINDRIFT_MESSAGE_SEND) return detail::write_any_message(at, descriptor, settings);
    constexpr bool kPlain = SinglePacket || Verb != kAnyVerb;
    const bool voided = !kPlain && operation.halted();
    const bool ends_early = !kPlain && descriptor.kind == kMessageEnd;
    const std::uint32_t offset = SinglePacket ? 0 : descriptor.offset;
    const std::uint32_t length = descriptor.length;
    const std::uint32_t size = SinglePacket ? length
                               : ends_early ? 0
                                            : std::min<std::uint32_t>(length - offset, operation.payload_mtu);
    const spindrift_keyed_piece message =
        kPlain || voided ? spindrift_keyed_piece{request.buffer, length, request.offset, request.key}
                         : operation.message(descriptor.piece);
    const bool notifies = kPlain ? verb == SPINDRIFT_WRITE_NOTIFY && offset == 0
                                 : !voided && offset == 0 && operation.notifies_with(descriptor.piece);
    const bool swaps = is_atomic(verb) && request.atomic == SPINDRIFT_COMPARE_SWAP;

    at = write(at, wire::StandardRequest{
                       .opcode = ends_early ? wire::Opcode::message_error : detail::opcode_of(verb),
                       .delivery_complete = true,
                       .initiator_error = voided,
                       .has_header_data = notifies,
                       .end_of_message = ends_early || offset + size == length,
                       .start_of_message = offset == 0,
                       .message_id = descriptor.message_id,
                       .job_id = settings.job,
                       .pid_on_fep = operation.send_queue->target_endpoint,
                       .resource_index = notifies ? request.peer_queue : std::uint16_t{0},
                       .buffer_offset = verb == SPINDRIFT_SEND ? 0 : message.offset,
                       .initiator = initiator_of(settings.endpoint, notifies ? request.queue : 0),
                       .match_bits = verb == SPINDRIFT_SEND ? 0 : message.key,
                       .header_data = notifies                                   ? request.value
                                      : verb == SPINDRIFT_READ && size != length ? size
                                                                                 : 0,
                       .payload_length = static_cast<std::uint16_t>(voided ? 0 : size),
                       .message_offset = offset,
                       .request_length = swaps ? std::uint32_t{wire::CompareSwap::kSize} : length,
                   });
    if (is_atomic(verb)) return detail::write_operands(at, operation, voided);
    if (!kPlain && notifies && has_pieces(request)) [[unlikely]] {
        store_be(at, operation.size);
        return {at + kScatteredLengthSize, {}, 0};
    }
    if (voided || verb == SPINDRIFT_READ || (!SinglePacket && size == 0)) return {at, {}, 0};
    if (!kPlain && has_pieces(request) && verb == SPINDRIFT_SEND) [[unlikely]] {
        operation.cursor.gather(pieces_of(request), offset, {at, size});
        return {at + size, {}, size};
    }
    return {at, memory::view(message.buffer, offset, size), size};
}

}  // namespace spindrift::ses
