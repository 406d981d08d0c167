#include "ses/target.hpp"

#include "ses/atomics.hpp"
#include "ses/operation.hpp"

namespace spindrift::ses {
namespace {

using wire::Opcode;

constexpr std::uint32_t kMessagesPerPdc = 256;  // they are searched in a list

// Only a message that is partly here needs an entry, which is usually one for each busy PDC.
std::uint32_t shared_messages(const Settings& settings) { return settings.packets / 16; }

Message* find_message(const TargetState& target_state, std::uint16_t id) {
    Message* message = target_state.messages.front();
    while (message != nullptr && message->id != id) message = message->link.next;
    return message;
}

void answer_with(pds::Response& response, const Request& request, std::uint32_t size) {
    response.header = request.standard ? wire::NextHeader::response_data : wire::NextHeader::response_data_small;
    response.length = request.length;
    response.data_size = static_cast<std::uint8_t>(size);
}

}  // namespace

Target::Target(const Settings& settings, const Regions& regions, Receives& receives, Completions& completions)
    : settings_{settings},
      regions_{regions},
      receives_{receives},
      completions_{completions},
      messages_{shared_messages(settings) + settings.connections},
      replies_{settings.packets + settings.connections} {}

Verdict Target::execute(TargetState& target_state, const wire::Packet& packet, bool oldest, pds::Response& response) {
    const Request request = request_of(packet);
    if (!request.alone())
        return execute_part(target_state, find_message(target_state, request.message_id), request, packet, oldest,
                            response);
    Message single_packet{.length = request.length};
    return execute_part(target_state, &single_packet, request, packet, oldest, response);
}

[[gnu::flatten]] bool Target::try_answer(const wire::Packet& packet, pds::Response& response) const {
    const Request request = request_of(packet);
    if (!request.alone() || regions_.any_counted() || admit(packet, settings_) != Code::ok) [[unlikely]]
        return false;
    response.code = Code::ok;
    response.message_id = request.message_id;
    if (request.opcode == Opcode::fetching_atomic) return update(request, packet, response) == Code::ok;

    std::byte* at = nullptr;
    if (request.opcode != Opcode::read || request.length - 1 >= pds::kMaxAckData || is_deferred_key(request.key) ||
        locate(request, request.length, SPINDRIFT_REMOTE_READ, at) != Code::ok) {
        return false;
    }
    wire::copy_payload(response.data.data(), {at, request.length});
    answer_with(response, request, request.length);
    return true;
}

// `message` is null for the first of its packets to arrive.
//
// A sender repeats a packet that meets `busy` before it sends any later one, so that answer is only for what no later
// message can hold: each PDC can always track its oldest message, and owe one packet of read data. A write
// that cannot notify is refused instead, and its sender tries again without holding up the others.
[[gnu::flatten]] Verdict Target::execute_part(TargetState& target_state, Message* message, Request request,
                                              const wire::Packet& packet, bool oldest, pds::Response& response) {
    Code code = admit(packet, settings_);
    // A message does not depend on itself, so its later packets repeat its own error.
    const bool has_failed = message != nullptr && message->error != Code::ok;
    if (code == Code::ok && target_state.follows_failure(packet) && !has_failed) code = Code::cancelled;
    if (code == Code::ok && request.notifies() && !completions_.has_notification_room()) {
        if (target_state.ordered) return Verdict::busy;
        code = Code::no_match;
    }
    if (code == Code::ok && request.opcode == Opcode::read && request.length > pds::kMaxAckData &&
        !has_reply_room(target_state)) {
        return Verdict::busy;
    }
    if (message == nullptr) message = open(target_state, request, oldest);
    if (message == nullptr) return Verdict::busy;

    if (request.opcode <= Opcode::fetching_atomic) {
        const Region* region = message->packets == 0 ? regions_.find(request.key) : nullptr;
        if (region != nullptr) message->generation = region->generation;
        request.key = with_generation(request.key, message->generation);
    }
    response = {.header = wire::NextHeader::response, .message_id = request.message_id};
    if (code == Code::ok) code = message->error;
    if (code == Code::ok) code = apply(target_state, *message, request, packet, response);
    response.code = code = count(target_state, *message, request, packet, code);
    if (code != Code::ok && target_state.ordered) target_state.failed = packet.request().psn();
    const bool by_default = code == Code::ok && response.header == wire::NextHeader::response && response.length == 0;
    return by_default ? Verdict::done : Verdict::guaranteed;
}

Message* Target::open(TargetState& target_state, const Request& request, bool oldest) {
    const bool shared = target_state.message_count < kMessagesPerPdc && messages_.size() < shared_messages(settings_);
    if (!shared && !(oldest && target_state.reserved == nullptr)) return nullptr;
    Message* message = messages_.acquire();
    if (!shared) target_state.reserved = message;
    message->id = request.message_id;
    message->length = request.length;
    target_state.messages.push_front(*message);
    ++target_state.message_count;
    return message;
}

Target::Code Target::apply(TargetState& target_state, Message& message, const Request& request,
                           const wire::Packet& packet, pds::Response& response) {
    if (request.opcode == Opcode::message_error) return Code::initiator_error;
    if (request.length != message.length) return Code::bad_address;
    switch (request.opcode) {
        case Opcode::no_op: return Code::ok;
        case Opcode::write:
            return request.length != 0 ? write(request, packet.payload)
                                       : write_nothing(request, packet.payload, response);
        case Opcode::read: return read(target_state, request, packet.request().psn(), response);
        case Opcode::atomic:
        case Opcode::fetching_atomic: return update(request, packet, response);
        case Opcode::send:
        case Opcode::deferrable_send: return deliver(target_state, message, request, packet.payload);
        default: return Code::unsupported_op;
    }
}

// An extension: the answer to an empty write or read gives the generation of its region.
Target::Code Target::write_nothing(const Request& request, Bytes payload, pds::Response& response) const {
    const bool tells_length = request.notifies() && payload.size() == kScatteredLengthSize;
    const Code code = write(request, tells_length ? Bytes{} : payload);
    if (code == Code::ok && !request.notifies()) response.length = regions_.find(request.key)->generation;
    return code;
}

// Anyone can work out the key of a deferred message, so it opens for its receiver alone.
bool Target::may_read(const TargetState& target_state, const Request& request) const {
    const Region* region = is_deferred_key(request.key) ? regions_.find(request.key) : nullptr;
    return region == nullptr || region->send->request.peer == target_state.peer;
}

Target::Code Target::read(TargetState& target_state, const Request& request, wire::Psn psn, pds::Response& response) {
    std::byte* at = nullptr;
    if (!may_read(target_state, request)) return Code::bad_key;
    if (const Code code = locate(request, request.length, SPINDRIFT_REMOTE_READ, at); code != Code::ok) return code;
    const std::uint32_t rest = request.length - request.message_offset;
    const std::uint32_t size = request.asked != 0 ? request.asked : std::min(rest, settings_.payload_mtu);
    if (size > rest) return Code::bad_address;
    if (size > settings_.payload_mtu || (request.last && size != rest)) return Code::unsupported_size;

    if (request.length <= pds::kMaxAckData) {
        wire::copy_payload(response.data.data(), {at, size});
        answer_with(response, request, size);
        if (request.length == 0) response.length = regions_.find(request.key)->generation;
        return Code::ok;
    }
    owe_reply(target_state, request, size, psn);
    return Code::ok;
}

Body Target::write_reply(std::byte* at, const pds::PacketDescriptor& descriptor) {
    const auto& reply = *static_cast<const ReadReply*>(descriptor.owner);
    const Region* region = regions_.find(reply.key);
    const bool readable = region != nullptr && region->still_gives(reply.offset, reply.size);
    if (readable && region->send != nullptr) ++message_packets_read_;
    const Code code = readable ? Code::ok : Code::bad_key;
    const std::uint16_t size = readable ? reply.size : 0;
    if (reply.standard) {
        at = wire::write(at, wire::DataResponse{.return_code = code,
                                                .response_message_id = reply.message_id,
                                                .job_id = settings_.job,
                                                .request_message_id = reply.message_id,
                                                .payload_length = size,
                                                .modified_length = readable ? reply.message_length : 0,
                                                .message_offset = reply.message_offset});
    } else {
        at = wire::write(at, wire::SmallDataResponse{.return_code = code,
                                                     .payload_length = size,
                                                     .job_id = settings_.job,
                                                     .request_psn = reply.request_psn});
    }
    return {at, readable ? region->memory.subspan(reply.offset, size) : Bytes{}, size,
            reply.standard ? wire::NextHeader::response_data : wire::NextHeader::response_data_small};
}

Target::Code Target::update(const Request& request, const wire::Packet& packet, pds::Response& response) const {
    const wire::AtomicOpcode opcode = packet.atomic().opcode();
    const wire::Datatype datatype = packet.atomic().datatype();
    const std::uint32_t size = size_of(datatype);
    const bool swaps = wire::has_two_operands(opcode);
    const bool fetches = request.opcode == Opcode::fetching_atomic;
    if (size == 0) return Code::atomic_unsupported_datatype;
    if (!is_served(opcode, datatype)) return Code::atomic_unsupported_op;
    const Bytes operands = swaps ? Bytes{} : packet.payload;
    if ((swaps || fetches) && !request.alone()) return Code::atomic_unsupported_size;
    if (!swaps && ((operands.size() & (size - 1)) != 0 || (fetches && operands.size() != size))) {
        return Code::atomic_unsupported_size;
    }

    std::byte* at = nullptr;
    const Code code =
        locate(request, swaps ? size : request.length, SPINDRIFT_REMOTE_READ | SPINDRIFT_REMOTE_WRITE, at);
    if (code != Code::ok) return code;
    if (!swaps && !request.holds(operands.size())) return Code::bad_address;
    if ((reinterpret_cast<std::uintptr_t>(at) & (size - 1)) != 0) return Code::atomic_unaligned;

    std::uint64_t old = 0;
    if (swaps) old = apply_atomic(opcode, datatype, at, packet.compare_swap().swap(), packet.compare_swap().compare());
    for (std::size_t done = 0; done < operands.size(); done += size) {
        old = apply_atomic(opcode, datatype, at + done, load_element(operands.subspan(done, size)), 0);
    }
    if (fetches) {
        store_element({response.data.data(), size}, old);
        answer_with(response, request, size);
    }
    return Code::ok;
}

Target::Code Target::deliver(TargetState& target_state, Message& message, const Request& request, Bytes payload) {
    if (!request.holds(payload.size())) return Code::bad_address;
    if (message.packets == 0) receives_.match(message.receive);
    if (message.receive == nullptr) return Code::no_match;
    target_state.peer_reported = true;
    if (request.length > message.receive->capacity) {
        receives_.complete(*message.receive,
                           {.length = request.length, .peer = target_state.peer, .status = SPINDRIFT_TOO_LONG});
        return Code::too_long;
    }
    message.receive->place(request.message_offset, payload);
    return Code::ok;
}

void Target::note_value(Message& message, const Request& request, const wire::Packet& packet) {
    message.completion = {.context = request.key & kKeyBits,
                          .value = request.value,
                          .offset = request.buffer_offset,
                          .queue = packet.ses_request().resource_index(),
                          .peer_queue = sending_queue(packet)};
    message.notifies = request.notifies();
    if (!message.notifies) return;
    completions_.claim_notification();
    if (request.length != 0 || packet.payload.empty()) return;
    // The program may trust a notification to lie within its region.
    const std::uint64_t rest = regions_.find(request.key)->memory.size() - request.buffer_offset;
    message.completion.length =
        static_cast<std::uint32_t>(std::min<std::uint64_t>(load_be<std::uint32_t>(packet.payload.data()), rest));
}

// Gives the packet's result, which the last of a message may lose to a fault of the whole.
Target::Code Target::count(TargetState& target_state, Message& message, const Request& request,
                           const wire::Packet& packet, Code code) {
    if (code != Code::ok) {
        if (message.error == Code::ok) message.error = code;
        undo(message);
    } else if (request.has_value && !message.has_first) {
        note_value(message, request, packet);
    }
    message.placed += packet.payload.size();
    ++message.packets;
    if (request.first) message.first = packet.request().psn();
    if (request.last) message.last = packet.request().psn();
    message.has_first |= request.first;
    message.has_last |= request.last;
    if (!message.has_first || !message.has_last || message.packets <= message.last.raw - message.first.raw) return code;

    const bool has_gaps = !request.alone() && request.opcode != Opcode::read && message.placed != message.length;
    if (message.error == Code::ok && has_gaps) message.error = code = Code::bad_address;
    if (regions_.any_counted() && message.error == Code::ok) count_access(request);
    conclude(target_state, message);
    return code;
}

void Target::count_access(const Request& request) const {
    const Region* region = regions_.find(request.key);
    if (region == nullptr || request.opcode == Opcode::no_op || request.opcode > Opcode::fetching_atomic) return;
    completions_.count(request.opcode == Opcode::read ? region->read_counter : region->write_counter, true);
}

void Target::conclude(TargetState& target_state, Message& message) {
    if (message.error == Code::ok) {
        spindrift_completion completion = message.completion;
        completion.length = std::max(completion.length, message.length);
        completion.peer = target_state.peer;
        if (message.receive != nullptr) receives_.complete(*message.receive, completion);
        if (std::exchange(message.notifies, false)) {
            completion.verb = SPINDRIFT_NOTIFICATION;
            completions_.push(completion);
            target_state.peer_reported = true;
        }
    }
    close(target_state, message);
}

void Target::undo(Message& message) {
    if (message.receive != nullptr) receives_.put_back(*message.receive);
    if (std::exchange(message.notifies, false)) completions_.release_notification();
}

void Target::close(TargetState& target_state, Message& message) {
    undo(message);
    if (!message.link.linked()) return;
    if (target_state.reserved == &message) target_state.reserved = nullptr;
    target_state.messages.remove(message);
    --target_state.message_count;
    messages_.release(message);
}

void Target::free_receives(TargetState& target_state) {
    for (Message* message = target_state.messages.front(); message != nullptr; message = message->link.next) {
        if (message->receive != nullptr) receives_.put_back(*message->receive);
    }
}

void Target::free_notifications(TargetState& target_state) {
    for (Message* message = target_state.messages.front(); message != nullptr; message = message->link.next) {
        if (!std::exchange(message->notifies, false)) continue;
        completions_.release_notification();
        message->error = Code::bad_pid;
    }
}

void Target::abandon(TargetState& target_state) {
    while (!target_state.messages.empty()) close(target_state, *target_state.messages.front());
    while (!target_state.unsent.empty()) {
        pds::PacketDescriptor descriptor{};
        take_packet(target_state, descriptor);
        settle(target_state, descriptor);
    }
}

}  // namespace spindrift::ses
