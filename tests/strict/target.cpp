#include "target.hpp"

#include <algorithm>
#include <cstring>

namespace strict {
namespace {

constexpr uint64_t looked_up_bits = assigned_key | (assigned_key - 1);
constexpr uint32_t most_ack_data = 16;
constexpr size_t most_deferred = 8;
constexpr Time deferral_time = 5 * second, group_time = 60 * second;

bool is_tagged(Opcode opcode) { return opcode == Opcode::tagged_send || opcode == Opcode::deferrable_tsend; }
bool is_deferrable(Opcode opcode) { return opcode == Opcode::deferrable_send || opcode == Opcode::deferrable_tsend; }
bool is_send(Opcode opcode) { return opcode == Opcode::send || is_tagged(opcode) || is_deferrable(opcode); }
bool is_write(Opcode opcode) { return opcode == Opcode::write || opcode == Opcode::sync_write; }
bool is_atomic(Opcode opcode) {
    return opcode == Opcode::atomic || opcode == Opcode::fetching_atomic || opcode == Opcode::sync_atomic;
}

bool ends_early(const Packet& packet) {
    const Request& request = packet.request;
    return request.opcode == Opcode::msg_error ||
           (is_deferrable(request.opcode) && request.eom && !request.som && packet.payload.empty());
}

uint32_t bytes_asked_for(const Request& read) {
    return read.som ? std::min(payload_mtu, read.length) : read.payload_length;
}

// How much of its message a packet accounts for.
uint64_t share(const Packet& packet) {
    const Request& request = packet.request;
    if (ends_early(packet)) return request.length - std::min(request.message_offset, request.length);
    return request.opcode == Opcode::read ? bytes_asked_for(request) : packet.payload.size();
}

const char* malformation(const Packet& packet) {
    const Request& request = packet.request;
    const uint64_t size = share(packet);
    if (request.version != 0) return "ses.version is not 0";
    if (ends_early(packet) || request.opcode == Opcode::deferrable_rtr) return nullptr;
    if (request.opcode == Opcode::read && !packet.payload.empty()) return "a read request has a payload";
    if (request.som)
        return size == std::min(payload_mtu, request.length)
                   ? nullptr
                   : "a first packet is neither the whole message nor 1024 bytes";
    if (size != request.payload_length) return "ses.payload_length is not the payload's length";
    if (request.message_offset % payload_mtu != 0 || request.message_offset >= request.length ||
        size != std::min(payload_mtu, request.length - request.message_offset)) {
        return "a later packet does not fit a payload MTU of 1024";
    }
    return nullptr;
}

bool fits(const Bytes& memory, uint64_t offset, uint64_t size) {
    return offset <= memory.size() && size <= memory.size() - offset;
}

Reply with_data(const Request& request, View data) {
    return {{.pds = {.next = Next::response_data},
             .response = {.opcode = Answer::response_with_data,
                          .code = Code::ok,
                          .message_id = request.message_id,
                          .job = request.job,
                          .read_message_id = request.message_id,
                          .payload_length = static_cast<uint16_t>(data.size()),
                          .length = request.length,
                          .message_offset = request.message_offset},
             .payload = Bytes(data.begin(), data.end())},
            true};
}

void copy_in(Bytes& memory, uint64_t offset, const Packet& packet) {
    std::ranges::copy(packet.payload, memory.begin() + static_cast<ptrdiff_t>(offset + packet.request.message_offset));
}

}  // namespace

uint64_t Target::add_region(const Region& region) {
    uint64_t key = region.user_key.value_or(assigned_key | regions_.size());
    if (key < 4096) key |= optimized_key;
    if (region.idempotent) key |= idempotent_key;
    regions_[key & looked_up_bits] = {key, region, Bytes(region.size)};
    return key;
}

Bytes& Target::memory(uint64_t key) { return regions_.at(key & looked_up_bits).bytes; }

Target::Memory* Target::find(uint64_t key) {
    const auto found = regions_.find(key & looked_up_bits);
    return found == regions_.end() ? nullptr : &found->second;
}

void Target::post_receive(uint64_t id, const Receive& receive) {
    receives_[id] = receive;
    if (Generation& generation = generations_[receive.tag.has_value()]; generation.closed) {
        generation = {static_cast<uint8_t>(generation.number + 1), false};
    }
    // The receive is not reserved: the restart is matched afresh.
    if (const auto found = std::ranges::find(deferred_, receive.tag, &Deferred::tag); found != deferred_.end()) {
        initiator_.send_rtr(found->from, found->token);
        deferred_.erase(found);
    }
}

Code Target::check_endpoint(const Request& request) const {
    if (!request.rel || request.pid_on_fep != options_.pid_on_fep || request.index != options_.index)
        return Code::undeliverable;
    return request.job == options_.job ? Code::ok : Code::bad_job_id;
}

Code Target::check_generation(const Request& request) const {
    const Generation& generation = generations_[is_tagged(request.opcode)];
    if (request.ie) return Code::initiator_error;
    if (generation.closed) return Code::disabled_gen;
    return request.generation == generation.number ? Code::ok : Code::bad_generation;
}

Code Target::check_access(const Request& request) {
    const Memory* found = find(request.match_bits);
    if (!found) return Code::bad_mkey;
    const bool reads = !is_write(request.opcode), writes = request.opcode != Opcode::read;
    return (reads && !found->region.readable) || (writes && !found->region.writable) ? Code::perm_violation : Code::ok;
}

Code Target::check_atomic(const Packet& packet) {
    const Request& request = packet.request;
    const bool cswap = request.atomic_opcode == atomic_cswap;
    if (request.atomic_type != atomic_uint64 || (!cswap && request.atomic_opcode != atomic_sum))
        return Code::unsupported_op;
    if (request.length != (cswap ? 32 : 8) || !request.eom) return Code::op_violation;
    return request.buffer_offset % 8 == 0 && fits(memory(request.match_bits), request.buffer_offset, 8)
               ? Code::ok
               : Code::bad_addr;
}

Code Target::admit(Message& message, const Packet& packet) {
    const Request& request = packet.request;
    const Opcode opcode = request.opcode;
    if (opcode == Opcode::msg_error) return Code::op_violation;
    if (!is_send(opcode) && !is_write(opcode) && !is_atomic(opcode) && opcode != Opcode::read)
        return Code::unsupported_op;
    if (const Code code = check_endpoint(request); code != Code::ok) return code;
    if (const Code code = check_generation(request); code != Code::ok) return code;
    if (is_send(opcode)) return match(message, false);
    if (opcode == Opcode::sync_write || opcode == Opcode::sync_atomic) {
        if (const Code code = join_group(message); code != Code::ok) return code;
    }
    if (const Code code = check_access(request); code != Code::ok) return code;
    if (is_atomic(opcode)) return check_atomic(packet);
    if (fits(memory(request.match_bits), request.buffer_offset, request.length)) return Code::ok;
    return opcode == Opcode::read ? Code::bad_addr : Code::unsupported_size;
}

Code Target::match(Message& message, bool datagram) {
    const Request& request = message.request;
    std::optional<uint64_t> tag;
    if (is_tagged(request.opcode)) tag = request.match_bits;
    const auto found = std::ranges::find_if(receives_, [&](const auto& entry) { return entry.second.tag == tag; });
    if (found != receives_.end()) {
        if (found->second.capacity < request.length) return Code::unsupported_size;
        message.completion.kind = Completion::Kind::receive;
        message.completion.id = found->first;
        message.completion.data.resize(request.length);
        receives_.erase(found);
        return Code::ok;
    }
    // The endpoint's mode counts, not the packet's.
    if (options_.ordered) {
        generations_[tag.has_value()].closed |= !datagram;
    } else if (is_deferrable(request.opcode) && deferred_.size() < most_deferred) {
        ++log_.events["message deferred"];
        deferred_.push_back(
            {message.from, tag, static_cast<uint32_t>(request.buffer_offset >> 32), now_ + deferral_time});
        message.deferred = true;
        return Code::ok;
    }
    return Code::no_match;
}

Code Target::join_group(Message& message) {
    const Request& request = message.request;
    Group& group = groups_.try_emplace({message.from.ip, request.group}, Group{now_ + group_time}).first->second;
    const bool ends = request.opcode == Opcode::sync_atomic || message.completion.immediate;
    const uint32_t count = ends ? request.group_count : group.count;
    const char* fault = nullptr;
    if (count != 0 && group.begun >= count) fault = "a group has too many members";
    if (ends && group.count != 0) fault = "a group has two endings";
    if (ends && count == 0) fault = "a group ends with a count of 0";
    if (fault) {
        ++log_.violations[fault];
        group.failed = true;
        return Code::op_violation;
    }
    ++group.begun;
    group.count = count;
    message.in_group = true;
    return Code::ok;
}

Reply Target::serve(uint16_t pdc, const Address& from, const Packet& packet) {
    const Request& request = packet.request;
    const char* fault = malformation(packet);
    if (fault) ++log_.violations[fault];
    if (packet.pds.type == Type::uud_request) {
        if (!fault) serve_uud(from, packet);
        return {};
    }
    if (packet.pds.type == Type::rudi_request) {
        if (request.opcode == Opcode::write || request.opcode == Opcode::read) {
            return fault ? respond(request, Code::op_violation) : serve_rudi(packet);
        }
        ++log_.violations["RUDI for neither a write nor a read, which runs once for each copy"];
    }
    if (request.opcode == Opcode::deferrable_rtr) return respond(request, initiator_.receive_rtr(from, request));

    const auto [entry, first] = messages_.try_emplace({pdc, request.message_id}, Message{from, request});
    Message& message = entry->second;
    if (first) {
        message.completion = {.length = request.length, .from = from.ip, .initiator = request.initiator};
        if (request.som && request.hd) message.completion.immediate = request.header_data;
        message.code = fault ? Code::op_violation : admit(message, packet);
    } else if (request.length != message.request.length ||
               (request.opcode != message.request.opcode && request.opcode != Opcode::msg_error)) {
        ++log_.violations["the id of an unfinished message is used again"];
        message.code = Code::op_violation;
    } else if (message.code == Code::ok) {
        if (request.som && request.hd && !message.deferred) {
            ++log_.refusals["immediate data lost: its packet was not the first to arrive"];
        }
        if (request.ie || (ends_early(packet) && !message.deferred)) message.code = Code::initiator_error;
        // Unlike the first packet, a later one must have every bit of the key.
        if (is_write(request.opcode) && request.match_bits != find(message.request.match_bits)->key)
            message.code = Code::perm_violation;
        if (fault) message.code = Code::op_violation;
    }

    Reply reply = message.code == Code::ok ? execute(pdc, message, packet) : respond(request, message.code);
    // By count, whatever `eom` says.
    if ((message.counted += share(packet)) >= message.request.length) {
        finish(message);
        messages_.erase(entry);
    }
    return reply;
}

Reply Target::execute(uint16_t pdc, Message& message, const Packet& packet) {
    const Request& first = message.request;
    Reply reply = respond(packet.request, Code::ok);
    if (message.deferred) {
        reply.packet.response.list = 1;
        reply.packet.response.opcode = Answer::response;
        reply.packet.response.length = 0;
        reply.guaranteed = true;
    } else if (is_send(first.opcode)) {
        copy_in(message.completion.data, 0, packet);
    } else if (is_write(first.opcode)) {
        copy_in(memory(first.match_bits), first.buffer_offset, packet);
    } else if (first.opcode == Opcode::read) {
        Request request = packet.request;
        request.match_bits = first.match_bits, request.buffer_offset = first.buffer_offset;  // These were checked
        if (first.length <= most_ack_data) return read(request);
        pds_.submit_read_data(pdc, read(request).packet);
    } else if (first.opcode == Opcode::sync_atomic) {
        message.operands = packet.payload;
    } else {
        Bytes old;
        append(old, apply_atomic(first, packet.payload), 8);
        if (first.opcode == Opcode::fetching_atomic) return with_data(first, old);
    }
    return reply;
}

// Each packet stands alone, so a write that overruns its region lands in part.
Reply Target::serve_rudi(const Packet& packet) {
    const Request& request = packet.request;
    Code code = check_endpoint(request);
    if (code == Code::ok && request.opcode == Opcode::read) code = check_generation(request);
    if (code == Code::ok) code = check_access(request);
    if (code != Code::ok) return respond(request, code);
    Memory& found = *find(request.match_bits);
    if (!found.region.idempotent) return respond(request, Code::op_violation);
    if (!fits(found.bytes, request.buffer_offset, request.message_offset + share(packet)))
        return respond(request, Code::bad_addr);
    if (request.opcode == Opcode::read) return read(request);
    if (request.hd) ++log_.violations["immediate data on RUDI"];
    copy_in(found.bytes, request.buffer_offset, packet);
    return respond(request, Code::ok);
}

void Target::serve_uud(const Address& from, const Packet& packet) {
    const Request& request = packet.request;
    if (request.opcode != Opcode::send || !request.som || !request.eom || request.length > payload_mtu) {
        ++log_.violations["UUD for anything but a SEND of one packet"];
        return;
    }
    Message message{from, request};
    message.completion = {.length = request.length, .from = from.ip, .initiator = request.initiator};
    if (request.hd) message.completion.immediate = request.header_data;
    Code code = check_endpoint(request);
    if (code == Code::ok) code = match(message, true);
    if (code != Code::ok) {
        ++log_.refusals["datagram dropped: " + name(code)];
        return;
    }
    message.completion.data = packet.payload;
    finish(message);
}

// Every error is guaranteed, not only a message's first.
Reply Target::respond(const Request& request, Code code) {
    Reply reply{{.pds = {.next = Next::response}}, code != Code::ok};
    Response& response = reply.packet.response = {
        .code = code, .message_id = request.message_id, .generation = request.generation, .job = request.job};
    if (code == Code::ok) {
        response.length = request.length;
        return reply;
    }
    ++log_.refusals[name(code)];
    response.opcode = Answer::response;
    if (code == Code::bad_generation) response.generation = generations_[is_tagged(request.opcode)].number;
    return reply;
}

Reply Target::read(const Request& request) {
    return with_data(request, View(memory(request.match_bits))
                                  .subspan(request.buffer_offset + request.message_offset, bytes_asked_for(request)));
}

// Operands are big-endian; memory is in the host's order.
uint64_t Target::apply_atomic(const Request& request, View operands) {
    uint8_t* element = &memory(request.match_bits).at(request.buffer_offset);
    uint64_t old = 0;
    std::memcpy(&old, element, 8);
    uint64_t value = old;
    if (request.atomic_opcode == atomic_sum) {
        value += load(operands, 0, 8);
    } else if (load(operands, 8, 8) == old) {
        value = load(operands, 24, 8);
    }
    std::memcpy(element, &value, 8);
    return old;
}

void Target::finish(Message& message) {
    Completion& completion = message.completion;
    completion.code = message.code;
    if (is_write(message.request.opcode)) completion.kind = Completion::Kind::notification;
    if (message.in_group) return finish_member(message);
    const bool notifies = is_write(message.request.opcode) && completion.immediate && message.code == Code::ok;
    if (notifies || completion.kind == Completion::Kind::receive) completions_.push_back(std::move(completion));
}

void Target::finish_member(Message& message) {
    const auto found = groups_.find({message.from.ip, message.request.group});
    if (found == groups_.end()) return;  // It timed out
    Group& group = found->second;
    group.failed |= message.code != Code::ok;
    if (message.request.opcode == Opcode::sync_atomic || message.completion.immediate)
        group.ending = std::move(message);
    if (++group.complete != group.count || !group.ending) return;

    Message& ending = *group.ending;
    if (group.failed) ++log_.refusals["a member of a group failed"];
    if (ending.request.opcode == Opcode::sync_write) {
        if (group.failed && ending.code == Code::ok) ending.completion.code = Code::cancelled;
        completions_.push_back(std::move(ending.completion));
    } else if (!group.failed) {
        apply_atomic(ending.request, ending.operands);
    }
    groups_.erase(found);
}

void Target::closed(uint16_t pdc, const std::string& why) {
    for (auto next = messages_.lower_bound({pdc, 0}); next != messages_.end() && next->first.first == pdc;) {
        ++log_.events["an unfinished message went with its PDC"];
        next->second.code = Code::undeliverable;
        next->second.completion.failure = why;
        finish(next->second);
        next = messages_.erase(next);
    }
}

void Target::advance() {
    for (; !deferred_.empty() && deferred_.front().until <= now_; deferred_.pop_front()) {
        ++log_.refusals["a deferred message was dropped after 5 s"];
    }
    if (const size_t dropped = std::erase_if(groups_, [&](const auto& entry) { return entry.second.until <= now_; })) {
        log_.refusals["an unfinished group was dropped after 60 s"] += dropped;
    }
}

Time Target::next_timer() const {
    Time next = deferred_.empty() ? never : deferred_.front().until;
    for (const auto& [key, group] : groups_) next = std::min(next, group.until);
    return next;
}

}  // namespace strict
