#pragma once

#include "pds/send_window.hpp"
#include "ses/operation.hpp"
#include "ses/settings.hpp"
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

}  // namespace detail

// Builds a packet of an operation, the first time or again. Once the operation has halted, its packets go out void,
// with `ses.ie` and no payload: that settles their PSNs, so that no earlier copy can land, and reads no user memory.
// `Lone` promises the first transmission of a lone operation, and so lets the compiler drop most of this.
template <bool Lone = false>
[[gnu::always_inline]] inline Body write_request(std::byte* at, const pds::Cargo& cargo, const Settings& settings) {
    Operation& operation = *static_cast<Operation*>(cargo.owner);
    const spindrift_op& request = operation.request;
    const bool voided = !Lone && operation.halted();
    const bool ends_early = !Lone && cargo.kind == kMessageEnd;
    const std::uint32_t offset = Lone ? 0 : cargo.offset;
    const std::uint32_t length = cargo.length;
    const std::uint32_t size = Lone ? length : ends_early ? 0 : std::min(length - offset, settings.payload_mtu);
    const spindrift_piece message =
        Lone || voided ? spindrift_piece{request.buffer, length, request.offset} : operation.message(cargo.piece);
    const bool notifies =
        Lone ? request.verb == SPINDRIFT_WRITE_NOTIFY : !voided && offset == 0 && operation.notifies_with(cargo.piece);
    const bool swaps = is_atomic(request) && request.atomic == SPINDRIFT_COMPARE_SWAP;

    at = write(at, wire::StandardRequest{
                       .opcode = ends_early ? wire::Opcode::message_error : detail::opcode_of(request),
                       .delivery_complete = true,
                       .initiator_error = voided,
                       .has_header_data = notifies,
                       .end_of_message = ends_early || offset + size == length,
                       .start_of_message = offset == 0,
                       .message_id = cargo.message_id,
                       .job_id = settings.job,
                       .pid_on_fep = operation.lane->target_endpoint,
                       .buffer_offset = request.verb == SPINDRIFT_SEND ? 0 : message.offset,
                       .initiator = settings.endpoint,
                       .match_bits = request.verb == SPINDRIFT_SEND ? 0 : request.key,
                       .header_data = notifies ? request.value : 0,
                       .payload_length = static_cast<std::uint16_t>(voided ? 0 : size),
                       .message_offset = offset,
                       .request_length = swaps ? std::uint32_t{wire::CompareSwap::kSize} : length,
                   });
    if (is_atomic(request)) return detail::write_operands(at, operation);
    if (voided || operation.is_read() || size == 0) return {at, {}, 0};
    if (!Lone && has_pieces(request) && request.verb == SPINDRIFT_SEND) [[unlikely]] {
        operation.cursor.gather(pieces_of(request), offset, {at, size});
        return {at + size, {}, size};
    }
    return {at, {static_cast<const std::byte*>(message.buffer) + offset, size}, size};
}

}  // namespace spindrift::ses
