#include "ses/target.hpp"

#include "ses/messages.hpp"
#include "ses/operation.hpp"

namespace spindrift::ses {
namespace {

using wire::Opcode;

constexpr std::uint32_t kMessagesPerPdc = 256;  // they are searched in a list

Message* find_message(const TargetState& state, std::uint16_t id) {
    Message* message = state.messages.front();
    while (message != nullptr && message->id != id) message = message->link.next;
    return message;
}

// Its reads do not tell their size, and one of a single packet may lack `ses.eom`.
void keep_to_standard(Request& request, const Settings& settings) {
    if (request.opcode != Opcode::read || !request.first) return;
    request.asked = 0;
    request.last |= request.length <= settings.payload_mtu;
}

}  // namespace

Verdict Target::execute(TargetState& state, const wire::Packet& packet, bool oldest, pds::Response& response,
                        Time now) {
    Request request = request_of(packet);
    if (state.standard) keep_to_standard(request, settings_);
    if (!request.alone())
        return execute_part(state, find_message(state, request.message_id), request, packet, oldest, response, now);
    Message single_packet{.length = request.length};
    return execute_part(state, &single_packet, request, packet, oldest, response, now);
}

RudiResult Target::execute_idempotent(const wire::Packet& packet, bool standard, std::uint32_t payload_mtu) const {
    Request request = request_of(packet);
    if (standard) keep_to_standard(request, settings_);
    const bool reads = request.opcode == Opcode::read;
    if (const Code code = admit(packet, settings_); code != Code::ok) return {code};
    // Each copy would be executed, or would notify, again.
    if ((!reads && request.opcode != Opcode::write) || request.has_value || request.synchronised || !request.standard)
        return {Code::unsupported_op};
    const memory::Region* region = regions_.find(request.key);
    if (region == nullptr || region->send != nullptr) return {Code::bad_key};
    if (!region->allows(reads ? SPINDRIFT_REMOTE_READ : SPINDRIFT_REMOTE_WRITE)) return {Code::permission_violation};
    if (!region->allows(SPINDRIFT_REMOTE_IDEMPOTENT)) return {Code::op_violation};
    if (!reads) return {write(request, packet.payload)};

    std::byte* at = nullptr;
    std::uint32_t size = 0;
    if (const Code code = locate(request, request.length, SPINDRIFT_REMOTE_READ, at); code != Code::ok) return {code};
    if (const Code code = size_read(request, size); code != Code::ok) return {code};
    if (size > payload_mtu) return {Code::unsupported_size};
    return {Code::ok, ReadReply{memory::with_generation(request.key, region->generation),
                                request.buffer_offset + request.message_offset, request.message_offset, request.length,
                                request.message_id, static_cast<std::uint16_t>(size), true}};
}

// `message` is null for the first of its packets to arrive.
//
// A sender repeats a packet that meets `busy` before it sends any later one, so that answer is only for what no later
// message can hold: each PDC can always track its oldest message, and owe one packet of read data. A write
// that cannot notify is refused instead, and its sender tries again without holding up the others.
[[gnu::flatten]] Verdict Target::execute_part(TargetState& state, Message* message, Request request,
                                              const wire::Packet& packet, bool oldest, pds::Response& response,
                                              Time now) {
    Code code = admit(packet, settings_);
    // A message does not depend on itself, so its later packets repeat its own error.
    const bool has_failed = message != nullptr && message->error != Code::ok;
    if (code == Code::ok && state.follows_failure(packet) && !has_failed) code = Code::cancelled;
    if (code == Code::ok && request.notifies() && !completions_.has_notification_room()) {
        if (state.ordered) return Verdict::busy;
        code = Code::no_match;
    }
    if (code == Code::ok && request.opcode == Opcode::read && request.length > pds::kMaxAckData &&
        !has_reply_room(state)) {
        return Verdict::busy;
    }
    if (request.synchronised && state.standard && !groups_.has_room_for(state.peer, packet.sync_group().number()))
        return Verdict::busy;
    if (message == nullptr) message = open(state, request, oldest);
    if (message == nullptr) return Verdict::busy;
    if (request.synchronised) code = join_group(state, *message, request, packet, code, now);

    if (request.opcode <= Opcode::fetching_atomic) {
        const memory::Region* region = message->packets == 0 ? regions_.find(request.key) : nullptr;
        if (region != nullptr) message->generation = region->generation;
        request.key = memory::with_generation(request.key, message->generation);
    }
    response = {.header = wire::NextHeader::response, .message_id = request.message_id};
    if (code == Code::ok) code = message->error;
    if (code == Code::ok) code = apply(state, *message, request, packet, response);
    if (state.standard && request.length == 0) response.length = 0;  // it would not know a region's generation there
    code = count(state, *message, request, packet, code);
    count_refusal(counters_, code);
    if (code != Code::ok && state.ordered && !state.standard) state.failed = packet.request().psn();
    return verdict_on(response, code);
}

Message* Target::open(TargetState& state, const Request& request, bool oldest) {
    const bool shared = state.message_count < kMessagesPerPdc && messages_.size() < shared_messages_;
    if (!shared && !(oldest && state.reserved == nullptr)) return nullptr;
    Message* message = messages_.acquire();
    if (!shared) state.reserved = message;
    message->id = request.message_id;
    message->length = request.length;
    state.messages.push_front(*message);
    ++state.message_count;
    return message;
}

Target::Code Target::apply(TargetState& state, Message& message, const Request& request, const wire::Packet& packet,
                           pds::Response& response) {
    if (request.opcode == Opcode::message_error) return Code::initiator_error;
    if (request.length != message.length) return Code::bad_address;
    switch (request.opcode) {
        case Opcode::no_op: return Code::ok;
        case Opcode::write:
            return request.length != 0 ? write(request, packet.payload)
                                       : write_nothing(request, packet.payload, response);
        case Opcode::read: return read(state, request, packet.request().psn(), response);
        case Opcode::atomic:
        case Opcode::fetching_atomic:
            return message.group ? withhold(state, message, request, packet) : update(request, packet, response);
        default: return is_send(request.opcode) ? deliver(state, message, request, packet) : Code::unsupported_op;
    }
}

[[gnu::noinline]] Target::Code Target::update_any(const Request& request, wire::AtomicView header, Bytes operands,
                                                  std::byte* old) const {
    if (memory::is_deferred_key(request.key)) return Code::bad_key;  // a load would pass by may_read()
    return update(request, {header.opcode(), header.datatype()}, operands, old);
}

[[gnu::noinline]] Target::Code Target::update_packet(const Request& request, const wire::Packet& packet,
                                                     std::byte* old) const {
    Operands joined;
    return update_any(request, packet.atomic(), operands_of(packet, joined), old);
}

Target::Code Target::write_nothing(const Request& request, Bytes payload, pds::Response& response) const {
    const bool tells_length = request.notifies() && payload.size() == kScatteredLengthSize;
    const Code code = write(request, tells_length ? Bytes{} : payload);
    if (code == Code::ok && !request.notifies()) response.length = regions_.find(request.key)->generation;
    return code;
}

// Anyone can work out the key of a deferred message, so it opens for its receiver alone.
bool Target::may_read(const TargetState& state, const Request& request) const {
    const memory::Region* region = memory::is_deferred_key(request.key) ? regions_.find(request.key) : nullptr;
    return region == nullptr || static_cast<const Operation*>(region->send)->request.peer == state.peer;
}

Target::Code Target::size_read(const Request& request, std::uint32_t& size) const {
    const std::uint32_t rest = request.length - request.message_offset;
    size = request.asked != 0 ? request.asked : request.last ? rest : std::min(rest, settings_.payload_mtu);
    if (size > rest) return Code::bad_address;
    return size > pds::kLargestPayload || (request.last && size != rest) ? Code::unsupported_size : Code::ok;
}

Target::Code Target::read(TargetState& state, const Request& request, wire::Psn psn, pds::Response& response) {
    std::byte* at = nullptr;
    if (!may_read(state, request)) return Code::bad_key;
    const unsigned rights = SPINDRIFT_REMOTE_READ | (request.notifies() ? SPINDRIFT_REMOTE_NOTIFY : 0);
    if (const Code code = locate(request, request.length, rights, at); code != Code::ok) return code;
    std::uint32_t size = 0;
    if (const Code code = size_read(request, size); code != Code::ok) return code;

    if (request.length <= pds::kMaxAckData) {
        memory::copy_out({response.data.data(), size}, at, 0);
        answer_with(response, request, size);
        if (request.length == 0) response.length = regions_.find(request.key)->generation;
        return Code::ok;
    }
    state.oversize |= size > state.payload_mtu;
    owe_reply(state, request, size, psn);
    return Code::ok;
}

Target::Code Target::deliver(TargetState& state, Message& message, const Request& request, const wire::Packet& packet) {
    const Bytes payload = packet.payload;
    if (message.arrival != nullptr) return receiver_.go_on(message.arrival, request, payload, false);
    if (message.packets == 0 && receiver_.takes_unordered(state, request, packet))
        return receiver_.begin(state, request, packet, message.arrival).value_or(Code::no_match);
    if (!request.holds(payload.size())) return Code::bad_address;
    if (message.packets == 0) matcher_.match(message.receive);
    if (message.receive == nullptr) return Code::no_match;
    state.peer_reported = true;
    if (request.length > message.receive->capacity) {
        matcher_.complete(*message.receive,
                          {.length = request.length, .peer = state.peer, .status = SPINDRIFT_TOO_LONG});
        return Code::too_long;
    }
    Matcher::fill(*message.receive, request.message_offset, payload);
    return Code::ok;
}

void Target::note_value(Message& message, const Request& request, const wire::Packet& packet) {
    message.completion = {.context = request.key & memory::kKeyBits,
                          .value = request.value,
                          .offset = request.buffer_offset,
                          .queue = packet.ses_request().resource_index(),
                          .peer_queue = sending_queue(packet)};
    message.notifies = request.notifies();
    if (!message.notifies) return;
    completions_.claim_notification();
    if (request.opcode == Opcode::read) message.completion.flags = SPINDRIFT_NOTIFY;
    if (request.length != 0 || packet.payload.empty()) return;
    message.completion.length =
        within_region(request.key, request.buffer_offset, load_be<std::uint32_t>(packet.payload.data()));
}

// The program may trust a notification to lie within its region.
std::uint32_t Target::within_region(std::uint64_t key, std::uint64_t offset, std::uint32_t length) const {
    return static_cast<std::uint32_t>(std::min<std::uint64_t>(length, regions_.find(key)->memory.size() - offset));
}

// Gives the packet's result, which the last of a message may lose to a fault of the whole.
Target::Code Target::count(TargetState& state, Message& message, const Request& request, const wire::Packet& packet,
                           Code code) {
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
    if (regions_.any_counted() && message.error == Code::ok && !message.withheld)
        count_access(request, wire::is_atomic(request.opcode) && is_load(packet.atomic()));
    conclude(state, message);
    return code;
}

void Target::count_access(const Request& request, bool loads) const {
    const memory::Region* region = regions_.find(request.key);
    if (region == nullptr || request.opcode == Opcode::no_op || request.opcode > Opcode::fetching_atomic) return;
    completions_.count(request.opcode == Opcode::read || loads ? region->read_counter : region->write_counter, true);
}

void Target::conclude(TargetState& state, Message& message) {
    spindrift_completion& completion = message.completion;
    completion.length = std::max(completion.length, message.length);
    completion.peer = state.peer;
    if (state.standard) completion.peer_queue = 0;
    if (message.group) count_member(state, message);
    if (message.error == Code::ok) {
        if (message.receive != nullptr) matcher_.complete(*message.receive, completion);
        if (std::exchange(message.notifies, false)) {
            completion.verb = SPINDRIFT_NOTIFICATION;
            completions_.push(completion);
            state.peer_reported = true;
        }
    }
    close(state, message);
}

void Target::undo(Message& message) {
    if (message.receive != nullptr) matcher_.put_back(*message.receive);
    if (message.arrival != nullptr) receiver_.abandon(message.arrival, SPINDRIFT_REMOTE_ERROR);
    if (std::exchange(message.notifies, false)) completions_.release_notification();
}

void Target::close(TargetState& state, Message& message) {
    undo(message);
    if (!message.link.linked()) return;
    if (state.reserved == &message) state.reserved = nullptr;
    state.messages.remove(message);
    --state.message_count;
    messages_.release(message);
}

void Target::free_receives(TargetState& state) {
    for (Message* message = state.messages.front(); message != nullptr; message = message->link.next) {
        if (message->receive != nullptr) matcher_.put_back(*message->receive);
    }
}

void Target::shut_down(TargetState& state) {
    for (Message* message = state.messages.front(); message != nullptr; message = message->link.next) {
        if (message->arrival != nullptr) receiver_.abandon(message->arrival, SPINDRIFT_CLOSED);
        if (std::exchange(message->notifies, false)) completions_.release_notification();
        message->error = Code::bad_pid;
    }
}

void Target::abandon(TargetState& state) {
    while (!state.messages.empty()) close(state, *state.messages.front());
    while (!state.unsent.empty()) {
        pds::PacketDescriptor descriptor{};
        take_packet(state, descriptor);
        settle(state, descriptor);
    }
}

}  // namespace spindrift::ses
