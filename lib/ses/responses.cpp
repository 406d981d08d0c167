#include "ses/responses.hpp"

#include "ses/request.hpp"

namespace spindrift::ses {
namespace {

using Code = wire::ReturnCode;

// An OK may still be a deferral or a truncation, which only its length and its list show.
Code check_length(const Operation& operation, std::uint32_t length, wire::ResponseView response) {
    const std::uint32_t accepted = response.modified_length();
    const bool held = response.list() != wire::List::expected;
    if (accepted == 0 && !held && response.opcode() == wire::ResponseOpcode::default_response) return Code::ok;
    if (operation.rendezvous || operation.halted()) return Code::ok;

    const spindrift_op& request = operation.request;
    if (accepted == 0 && (operation.has_token || (request.flags & SPINDRIFT_DEFERRABLE) != 0) && (held || length != 0))
        return operation.has_token ? kDeferral : Code::no_match;
    if (accepted >= length) return Code::ok;
    if (request.verb != SPINDRIFT_SEND && request.verb != SPINDRIFT_MESSAGE_SEND) return Code::undeliverable;
    if (held) return Code::no_match;
    return request.verb == SPINDRIFT_SEND ? Code::too_long : Code::ok;  // a short receive fails only that kind's sender
}

std::uint32_t modified_length(const wire::Packet& ack) {
    if (ack.next_header == wire::NextHeader::response) return ack.response().modified_length();
    return ack.next_header == wire::NextHeader::response_data ? ack.data_response().modified_length() : 0;
}

}  // namespace

std::uint8_t error_of(Code code, const Operation& operation) {
    using enum wire::ReturnCode;
    const spindrift_op& request = operation.request;
    const bool by_rudi = (operation.send_queue->paused & SendQueue::kConnectionless) != 0;
    if (code == kDeferral) return kAwaitsRestart;
    if (code == unsupported_size && by_rudi && operation.is_read()) return kTooLargeForRudi;
    const bool is_send = request.verb == SPINDRIFT_SEND || request.verb == SPINDRIFT_MESSAGE_SEND;
    switch (code) {
        case null:
        case ok: return SPINDRIFT_OK;
        case bad_key: return SPINDRIFT_BAD_KEY;
        case bad_address: return SPINDRIFT_BAD_RANGE;
        case bad_generation:
        case disabled_generation: return kGenerationRefused;
        // Peers say this of a missing right, and of a message that is cut for another payload MTU than theirs.
        case op_violation:
            return !by_rudi && operation.size > pds::kLeastPayload && !is_atomic(request) ? SPINDRIFT_MTU_MISMATCH
                                                                                          : SPINDRIFT_NO_RIGHT;
        case permission_violation: return SPINDRIFT_NO_RIGHT;
        case atomic_unaligned: return SPINDRIFT_MISALIGNED;
        case bad_job_id: return SPINDRIFT_BAD_JOB;
        case bad_index:
        case bad_pid: return SPINDRIFT_NO_ENDPOINT;
        case no_match: return is_send || notifies(request) ? SPINDRIFT_NO_RECEIVE : SPINDRIFT_REMOTE_ERROR;
        case too_long: return SPINDRIFT_TOO_LONG;
        case cancelled: return keeps_order(request) ? SPINDRIFT_DEPENDENCY_FAILED : SPINDRIFT_REMOTE_ERROR;
        case unsupported_size:  // other implementations say this of a buffer that is too short
            if (request.verb <= SPINDRIFT_WRITE_NOTIFY) return SPINDRIFT_BAD_RANGE;
            return is_send ? SPINDRIFT_TOO_LONG : SPINDRIFT_MTU_MISMATCH;
        case unsupported_op:
        case atomic_unsupported_op:
        case atomic_unsupported_datatype:
        case atomic_unsupported_size: return SPINDRIFT_UNSUPPORTED;
        default: return SPINDRIFT_REMOTE_ERROR;
    }
}

Code take_response(const pds::PacketDescriptor& descriptor, const wire::Packet& ack) {
    Operation& operation = *static_cast<Operation*>(descriptor.owner);
    if (const Code code = ack.ses_response().return_code(); !is_success(code)) return code;
    if (descriptor.piece == Operation::kRangeCheck) take_generation(descriptor, modified_length(ack));
    if (descriptor.kind == kAnswered)
        return take_data(descriptor, ack.payload,
                         std::min<std::uint32_t>(descriptor.length - descriptor.offset, operation.payload_mtu));
    if (ack.next_header != wire::NextHeader::response) return Code::undeliverable;
    if (operation.request.verb == kSignal) operation.fetched = modified_length(ack);
    return check_length(operation, descriptor.length, ack.response());
}

void place_data(const pds::PacketDescriptor& descriptor, Bytes data) {
    const Operation& operation = *static_cast<Operation*>(descriptor.owner);
    std::array<std::byte, pds::kLargestElement> element{};
    if (!operation.is_read()) {
        convert(Towards::host, atomic_header(operation.request).datatype, data.data(), element.data());
        data = {element.data(), data.size()};
    }
    memory::copy_in(operation.message(descriptor.piece).buffer, descriptor.offset, data);
}

void take_generation(const pds::PacketDescriptor& descriptor, std::uint32_t generation) {
    spindrift_op& request = static_cast<Operation*>(descriptor.owner)->request;
    request.key = memory::with_generation(request.key, generation);
}

}  // namespace spindrift::ses
