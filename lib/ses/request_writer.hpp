#pragma once

#include "pds/packet_descriptor.hpp"
#include "pds/window_layout.hpp"
#include "ses/operation.hpp"
#include "ses/request.hpp"
#include "ses/validate.hpp"

namespace spindrift::ses {

namespace detail {

inline wire::Opcode opcode_of(std::uint8_t verb, bool synchronised) {
    using enum wire::Opcode;
    constexpr std::array kByVerb{write, write, read, send, no_op, atomic, fetching_atomic};
    return !synchronised ? kByVerb[verb] : is_atomic(verb) ? sync_atomic : sync_write;
}

// A standard peer may take a void packet for a malformed one, so it gets those only when the buffer may be gone.
inline bool is_void(const Operation& operation) {
    return operation.halted() && (operation.stopped != SPINDRIFT_OK || !operation.send_queue->standard);
}

// For `size` bytes of elements. A void packet has no more than its header announces.
[[gnu::noinline]] inline std::byte* write_any_operands(std::byte* at, wire::Atomic header, const void* operands,
                                                       const void* compare, std::uint32_t size, bool voided) {
    const std::uint32_t element = size_of(header.datatype);
    if (!wire::has_two_operands(header.opcode)) {
        for (std::uint32_t done = 0; done < size && !voided; done += element, at += element)
            convert(Towards::wire, header.datatype, memory::view(operands, done, element).data(), at);
        return at;
    }
    const std::uint32_t slot = slot_size(element);
    std::byte* const end = std::fill_n(at, 2 * slot, std::byte{});
    if (voided) return end;
    convert(Towards::wire, header.datatype, compare, end - slot - element);
    convert(Towards::wire, header.datatype, operands, end - element);
    return end;
}

// For an operation on one element, which has its operands in the request.
[[gnu::always_inline]] inline Body write_operands(std::byte* at, const Operation& operation, bool voided) {
    const spindrift_op& request = operation.request;
    const wire::Atomic header = atomic_header(request);
    at = write(at, header);
    if (voided || wire::has_two_operands(header.opcode))
        return {write_any_operands(at, header, &request.value, &request.compare, operation.size, voided),
                {},
                operation.size};
    convert(Towards::wire, request, operation.size, &request.value, at);
    return {at + operation.size, {}, operation.size};
}

// What `ses.request_length` says of an atomic's message.
inline std::uint32_t operand_bytes(const spindrift_op& request, std::uint32_t length) {
    return wire::has_two_operands(atomic_header(request).opcode) ? 2 * slot_size(length) : length;
}

inline wire::Opcode message_opcode(const spindrift_op& request, bool rendezvous, bool deferrable) {
    using enum wire::Opcode;
    const bool tagged = is_tagged_send(request);
    if (rendezvous) return tagged ? rendezvous_tagged_send : rendezvous_send;
    if (deferrable) return tagged ? deferrable_tagged_send : deferrable_send;
    return tagged ? tagged_send : send;
}

inline std::uint16_t index_for(const SendQueue& send_queue, std::uint16_t queue) {
    return static_cast<std::uint16_t>(send_queue.target_index + queue);
}

// A packet of a message, a datagram, or a signal about a message. `Eager` promises a whole ordered message, for the
// first time, to a peer with our extensions.
template <bool Eager>
[[gnu::always_inline]] inline Body write_message(std::byte* at, const pds::PacketDescriptor& descriptor,
                                                 const Settings& settings) {
    using enum wire::Opcode;
    const Operation& operation = *static_cast<Operation*>(descriptor.owner);
    const spindrift_op& request = operation.request;
    const SendQueue& send_queue = *operation.send_queue;
    const bool standard = !Eager && send_queue.standard;
    const bool unordered = !Eager && (request.flags & SPINDRIFT_UNORDERED) != 0;
    const bool has_token = !Eager && operation.has_token;
    const bool asks = !Eager && operation.asks_after_rendezvous();
    const bool announces = !Eager && operation.rendezvous && !asks;
    const bool ends_early = !Eager && descriptor.kind == kMessageEnd;
    // A deferred message ends with an empty packet of its own kind, and has no error.
    const bool fails = ends_early && operation.error != kAwaitsRestart;
    const bool voided = !Eager && (fails || is_void(operation));
    const std::uint32_t offset = Eager ? 0 : descriptor.offset;
    const std::uint32_t length = descriptor.length;
    const std::uint32_t size = Eager        ? length
                               : ends_early ? 0
                                            : std::min<std::uint32_t>(length - offset, operation.payload_mtu);
    const std::uint32_t sent = voided ? 0 : size;
    const bool has_value = asks || (offset == 0 && (request.flags & SPINDRIFT_HAS_VALUE) != 0);
    const bool deferrable = standard || unordered ? has_token : (request.flags & SPINDRIFT_DEFERRABLE) != 0;
    wire::StandardRequest header{
        .opcode = message_opcode(request, announces, deferrable),
        .delivery_complete = (~request.flags & (SPINDRIFT_QUIET | SPINDRIFT_INJECT)) != 0,
        .initiator_error = voided,
        .has_header_data = has_value,
        .end_of_message = ends_early || offset + size == length,
        .start_of_message = offset == 0,
        .message_id = descriptor.message_id,
        .generation = Eager ? std::uint8_t{0} : send_queue.generations[is_tagged_send(request) ? 1 : 0],
        .job_id = settings.job,
        .pid_on_fep = send_queue.target_endpoint,
        .resource_index = Eager ? request.peer_queue : index_for(send_queue, request.peer_queue),
        .buffer_offset = has_token ? request.offset : 0,
        .initiator = initiator_of(settings.endpoint, request.queue),
        .match_bits = asks ? operation.read_key : request.tag,
        .header_data = asks        ? std::uint64_t{kStillWaiting}
                       : has_value ? request.value
                                   : 0,
        .payload_length = static_cast<std::uint16_t>(sent),
        .message_offset = offset,
        .request_length = announces ? static_cast<std::uint32_t>(request.length) : length};
    if (!Eager) {
        if (unordered && !standard && !is_tagged_send(request)) header.match_bits = kForMessageReceive;
        // Some standard peers know a datagram only by its PDS header.
        if (request.verb == SPINDRIFT_DATAGRAM_SEND && !standard) header.opcode = datagram_send;
        if (asks || request.verb == kSignal) header.opcode = no_op;
        if (fails) header.opcode = message_error;
    }
    if (!Eager && request.verb == kReadyToRestart) {
        header.opcode = ready_to_restart;
        header.initiator = static_cast<std::uint32_t>(request.value);
        header.request_length = static_cast<std::uint32_t>(request.offset);
    }
    at = wire::write(at, header);
    if (announces) at = wire::write(at, wire::Rendezvous{.pid_on_fep = settings.endpoint, .key = operation.read_key});
    if (voided) return {at, {}, 0};
    return {at, memory::view(request.buffer, offset + (has_token ? request.ignore : 0), sent), sent};
}

[[gnu::noinline]] inline Body write_any_message(std::byte* at, const pds::PacketDescriptor& descriptor,
                                                const Settings& settings) {
    return write_message<false>(at, descriptor, settings);
}

}  // namespace detail

// Builds a packet of an operation, the first time or again. Once the operation has halted, its packets go out void,
// with `ses.ie` and no payload: that settles their PSNs, so that no earlier copy can land, and reads no user memory.
// The template's arguments promise a first transmission, of a single-packet operation or of one that is_plain() with
// that verb, to a peer with our extensions. They let the compiler drop most of this.
template <bool SinglePacket = false, std::uint8_t Verb = kAnyVerb>
[[gnu::always_inline]] inline Body write_request(std::byte* at, const pds::PacketDescriptor& descriptor,
                                                 const Settings& settings) {
    Operation& operation = *static_cast<Operation*>(descriptor.owner);
    const spindrift_op& request = operation.request;
    const std::uint8_t verb = Verb == kAnyVerb ? request.verb : Verb;
    if (Verb == SPINDRIFT_MESSAGE_SEND) return detail::write_message<true>(at, descriptor, settings);
    if (verb >= SPINDRIFT_MESSAGE_SEND) return detail::write_any_message(at, descriptor, settings);
    constexpr bool kPlain = SinglePacket || Verb != kAnyVerb;
    const SendQueue& send_queue = *operation.send_queue;
    const bool ends_early = !kPlain && descriptor.kind == kMessageEnd;
    const bool voided = !kPlain && (ends_early || detail::is_void(operation));
    // For a vector of atomics, that is an empty read.
    const bool checks_range = !kPlain && descriptor.piece == Operation::kRangeCheck && is_atomic(verb);
    const bool updates = is_atomic(verb) && !checks_range && !ends_early;
    const bool synchronised = !kPlain && operation.is_synchronised() && !ends_early;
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
    const std::uint16_t queue = notifies ? request.peer_queue : 0;
    const bool tells_size = verb == SPINDRIFT_READ && size != length && (kPlain || !send_queue.standard);

    at = write(at, wire::StandardRequest{
                       .opcode = ends_early     ? wire::Opcode::message_error
                                 : checks_range ? wire::Opcode::read
                                                : detail::opcode_of(verb, synchronised),
                       .delivery_complete = true,
                       .initiator_error = voided,
                       .has_header_data = notifies,
                       .end_of_message = ends_early || offset + size == length,
                       .start_of_message = offset == 0,
                       .message_id = descriptor.message_id,
                       .generation = kPlain ? std::uint8_t{0} : send_queue.generations[0],
                       .job_id = settings.job,
                       .pid_on_fep = send_queue.target_endpoint,
                       .resource_index = kPlain ? queue : detail::index_for(send_queue, queue),
                       .buffer_offset = verb == SPINDRIFT_SEND ? 0 : message.offset,
                       .initiator = initiator_of(settings.endpoint, notifies ? request.queue : 0),
                       .match_bits = verb == SPINDRIFT_SEND ? 0 : message.key,
                       .header_data = notifies     ? request.value
                                      : tells_size ? size
                                                   : 0,
                       .payload_length = static_cast<std::uint16_t>(voided ? 0 : size),
                       .message_offset = offset,
                       .request_length = updates ? detail::operand_bytes(request, length) : length,
                   });
    if (synchronised) {
        const bool ends = operation.ends_group_with(descriptor.piece);
        at = write(at, wire::SyncGroup{operation.group.number, ends ? operation.group.count : std::uint16_t{0}});
    }
    if (!kPlain && updates && is_vector(request)) {
        const wire::Atomic header = atomic_header(request);
        const std::byte* const compare =
            wire::has_two_operands(header.opcode) ? static_cast<std::byte*>(message.buffer) + operation.size : nullptr;
        return {detail::write_any_operands(write(at, header), header, message.buffer, compare, size, voided), {}, size};
    }
    if (updates) return detail::write_operands(at, operation, voided);
    if (!kPlain && notifies && has_pieces(request) && !send_queue.standard) [[unlikely]] {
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

inline Body write_no_op(std::byte* at, const SendQueue& send_queue, const Settings& settings) {
    return {write(at, wire::StandardRequest{.generation = send_queue.generations[0],
                                            .job_id = settings.job,
                                            .pid_on_fep = send_queue.target_endpoint,
                                            .resource_index = send_queue.target_index}),
            {},
            0};
}

}  // namespace spindrift::ses
