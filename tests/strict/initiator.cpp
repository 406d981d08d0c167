#include "initiator.hpp"

#include <algorithm>
#include <stdexcept>

namespace strict {
namespace {

constexpr uint32_t least_deferrable = 8192;
constexpr int most_resends = 5;
constexpr Time deferral_time = 5 * second;

bool deferrable(Opcode opcode) { return opcode == Opcode::deferrable_send || opcode == Opcode::deferrable_tsend; }

Opcode opcode_of(const Operation& operation, bool ordered) {
    const bool defer = !ordered && operation.data.size() >= least_deferrable;
    switch (operation.verb) {
        case Verb::send: return defer ? Opcode::deferrable_send : Opcode::send;
        case Verb::tagged_send: return defer ? Opcode::deferrable_tsend : Opcode::tagged_send;
        case Verb::write: return operation.grouped ? Opcode::sync_write : Opcode::write;
        case Verb::read: return Opcode::read;
        case Verb::sum:
        case Verb::cswap: return operation.grouped ? Opcode::sync_atomic : Opcode::atomic;
        default: return Opcode::fetching_atomic;
    }
}

Bytes operands(const Operation& operation, bool cswap) {
    Bytes bytes;
    if (cswap) {
        for (const uint64_t word : {uint64_t{0}, operation.compare, uint64_t{0}}) append(bytes, word, 8);
    }
    append(bytes, operation.operand, 8);
    return bytes;
}

std::vector<Packet> split(const Request& request, View data) {
    std::vector<Packet> packets;
    for (uint32_t offset = 0; offset == 0 || offset < request.length; offset += payload_mtu) {
        Packet packet{.pds = {.next = Next::request}, .request = request};
        const uint32_t size = std::min(payload_mtu, request.length - offset);
        const bool read = request.opcode == Opcode::read;
        packet.request.som = offset == 0;
        // A read of one packet lacks `eom`.
        packet.request.eom = offset + size == request.length && !(read && offset == 0);
        packet.request.hd &= offset == 0;
        packet.request.message_offset = offset;
        packet.request.payload_length = static_cast<uint16_t>(size);
        if (!read) packet.payload.assign(data.begin() + offset, data.begin() + offset + size);
        packets.push_back(std::move(packet));
    }
    return packets;
}

}  // namespace

Initiator::Initiator(const Options& options, Log& log, Pds& pds, std::vector<Completion>& completions)
    : options_(options),
      log_(log),
      pds_(pds),
      completions_(completions),
      first_back_off_(50 * millisecond + std::mt19937(options.seed)() % (50 * millisecond)) {}

Initiator::Message& Initiator::add(Operation operation, Opcode opcode) {
    if (numbers_.size() == 0x10000) throw std::length_error("the strict peer has no message id left");
    while (numbers_.contains(++last_message_id_)) continue;
    numbers_[last_message_id_] = ++last_number_;
    Message& message = messages_[last_number_] = {last_number_, std::move(operation)};
    message.request = {.opcode = opcode,
                       .message_id = last_message_id_,
                       .job = options_.job,
                       .pid_on_fep = message.operation.to.pid_on_fep,
                       .index = message.operation.to.index,
                       .initiator = options_.initiator};
    return message;
}

void Initiator::post(uint64_t id, Operation posted) {
    const Opcode opcode = opcode_of(posted, options_.ordered);
    if (posted.grouped && opcode != Opcode::sync_write && opcode != Opcode::sync_atomic) {
        throw std::invalid_argument("only writes, and atomics that do not fetch, join a group");
    }
    Message& message = add(std::move(posted), opcode);
    Operation& operation = message.operation;
    Request& request = message.request;
    message.completion.id = id;

    if (operation.verb >= Verb::sum) {
        const bool cswap = operation.verb >= Verb::cswap;
        operation.data = operands(operation, cswap);
        request.atomic_opcode = cswap ? atomic_cswap : atomic_sum;
        request.atomic_type = atomic_uint64;
        request.atomic_control = 0x02;
    }
    request.length = opcode == Opcode::read ? operation.length : static_cast<uint32_t>(operation.data.size());
    request.match_bits = operation.verb == Verb::tagged_send ? operation.tag : operation.key;
    // The message id serves as the restart token, which has 16 bits too.
    request.buffer_offset = deferrable(opcode) ? uint64_t{request.message_id} << 32 : operation.offset;
    request.hd = operation.immediate.has_value();
    request.header_data = operation.immediate.value_or(0);
    if (operation.grouped) join_group(message);

    message.rudi = operation.mode == Mode::rudi && (operation.key & idempotent_key) && operation.to.hpc_profile &&
                   (opcode == Opcode::read || (opcode == Opcode::write && !request.hd));
    start(message);
}

void Initiator::join_group(Message& message) {
    Remote& remote = remotes_[message.operation.to.address.ip];
    message.request.group = remote.group;
    ++remote.members;
    if (message.request.opcode == Opcode::sync_write && !message.request.hd) return;
    message.request.group_count = remote.members;
    remote.members = 0;
    remote.group = (remote.group + 1) & 0x7FFF;
}

void Initiator::send_rtr(const Address& to, uint32_t token) {
    // Process, index, position, length and its own token all stay 0.
    Message& message = add({.to = {to, 0, 0}}, Opcode::deferrable_rtr);
    message.request.match_bits = token;
    start(message);
}

uint8_t& Initiator::generation(const Message& message) {
    return remotes_[message.operation.to.address.ip].generations[message.operation.verb == Verb::tagged_send];
}

// Every attempt has the same message id.
void Initiator::start(Message& message) {
    const Operation& operation = message.operation;
    Request& request = message.request;
    waiting_.erase(message.number);
    message.deferred = message.ready_to_restart = false;
    message.completion.code = Code::ok;
    message.completion.length = request.length;
    request.generation = generation(message);

    std::vector<Packet> packets = split(request, operation.data);
    message.unsettled = packets.size();
    if (request.opcode == Opcode::read || request.opcode == Opcode::fetching_atomic) {
        message.completion.data.resize(request.opcode == Opcode::read ? request.length : 8);
        for (const Packet& packet : packets) message.missing.insert(packet.request.message_offset);
    }
    if (operation.mode == Mode::uud && request.opcode == Opcode::send && packets.size() == 1) {
        pds_.submit_uud(operation.to.address, packets.front());
        complete(message);
    } else if (message.rudi) {
        pds_.submit_rudi(operation.to.address, message.number, std::move(packets));
    } else {
        const bool rod = options_.ordered && request.opcode != Opcode::deferrable_rtr;
        message.pdc = pds_.submit(operation.to.address, rod, message.number, std::move(packets));
    }
}

void Initiator::settle(uint64_t number, const Packet& sent, const Packet* answer) {
    const auto found = messages_.find(number);
    if (found == messages_.end()) return;
    Message& message = found->second;
    --message.unsettled;
    if (answer && answer->response.message_id != sent.request.message_id) {
        ++log_.violations["a response has another message's id"];
    }
    if (answer) take_response(message, *answer);
    // Nothing else will bring this data.
    if ((message.rudi || sent.request.opcode == Opcode::fetching_atomic) && message.completion.code == Code::ok &&
        message.missing.contains(sent.request.message_offset)) {
        ++log_.violations["a request was settled without its data"];
        return fail(number, "no data came");
    }
    conclude(message);
}

void Initiator::take_response(Message& message, const Packet& answer) {
    const Response& response = answer.response;
    if (message.completion.code != Code::ok) return;  // The first error decides
    if (response.code != Code::ok && response.code != Code::null) {
        ++log_.events["response received: " + name(response.code)];
        message.completion.code = response.code;
        if (response.code == Code::bad_generation) generation(message) = response.generation;
        stop_early(message);
    } else if (answer.pds.next == Next::response_data) {
        place(message, answer);
    } else if (response.code == Code::null || response.length == message.request.length ||
               (response.opcode == Answer::default_response && response.length == 0)) {
        return;  // NO_RESPONSE, too, passes for success
    } else if (deferrable(message.request.opcode) && response.length == 0) {
        if (!message.deferred) stop_early(message);
        message.deferred = true;
    } else {
        ++(response.opcode == Answer::response ? log_.events : log_.violations)["a response lacks the whole length"];
        message.completion.code = Code::undeliverable;
        message.completion.failure = "truncated";
        stop_early(message);
    }
}

void Initiator::place(Message& message, const Packet& data) {
    const Response& response = data.response;
    Bytes& buffer = message.completion.data;
    const size_t offset = response.message_offset;
    const char* fault = nullptr;
    if (response.read_message_id != response.message_id) ++log_.violations["the two ids of read data differ"];
    if (!message.missing.contains(response.message_offset)) {
        fault = "data that was not asked for";
    } else if (data.payload.size() != std::min<size_t>(payload_mtu, buffer.size() - offset) ||
               data.payload.size() != response.payload_length) {
        fault = "data of the wrong size";
    } else if (response.job != options_.job) {
        fault = "data with another job";
    } else if (response.length != message.request.length) {
        fault = "data without the whole request's length";
    }
    if (fault) {
        ++log_.violations[fault];
        message.completion.code = Code::undeliverable;
        message.completion.failure = fault;
        return;
    }
    message.missing.erase(response.message_offset);
    std::ranges::copy(data.payload, buffer.begin() + static_cast<ptrdiff_t>(offset));
}

Reply Initiator::receive_read_data(uint16_t pdc, const Packet& packet) {
    const Response& data = packet.response;
    // By the target's id for the reply, not by `ses.read_request_message_id`.
    const auto number = numbers_.find(data.message_id);
    if (number == numbers_.end() || messages_.at(number->second).pdc != pdc) {
        ++log_.violations["read data for an unknown ses.response_message_id"];
    } else {
        Message& message = messages_.at(number->second);
        take_response(message, packet);
        conclude(message);
    }
    return {{.pds = {.next = Next::response},
             .response = {.code = Code::ok, .message_id = data.message_id, .job = data.job, .length = data.length}}};
}

// Ends a refused or deferred message with one empty packet at the first byte not sent.
void Initiator::stop_early(Message& message) {
    size_t dropped = 0;
    Packet* last = message.rudi ? nullptr : pds_.cut_short(message.pdc, message.number, dropped);
    if (!last) return;
    message.unsettled -= dropped;
    if (message.completion.code != Code::ok) last->request.opcode = Opcode::msg_error;
    last->request.eom = true;
    last->request.payload_length = 0;
    last->payload.clear();
}

void Initiator::conclude(Message& message) {
    const Code code = message.completion.code;
    if (message.unsettled > 0 || (code == Code::ok && !message.missing.empty())) return;
    if (code == Code::ok && message.deferred) {
        ++log_.events["send deferred"];
        message.due = now_ + (message.ready_to_restart ? 0 : deferral_time);
    } else if ((code == Code::no_match || code == Code::disabled_gen) && message.back_offs < most_resends) {
        message.due = now_ + (first_back_off_ << message.back_offs++);
    } else if (code == Code::bad_generation && message.new_generations++ < most_resends) {
        message.due = now_;
    } else {
        return complete(message);
    }
    message.pdc = 0;
    waiting_.insert(message.number);
}

void Initiator::complete(Message& message) {
    Completion& completion = message.completion;
    if (completion.code != Code::ok) {
        completion.length = 0;
        completion.data.clear();
    } else if (message.request.opcode == Opcode::fetching_atomic) {
        completion.fetched = load(completion.data, 0, 8);
    }
    if (message.request.opcode != Opcode::deferrable_rtr) {
        completions_.push_back(std::move(completion));
    } else if (completion.code != Code::ok) {
        ++log_.refusals["an RTR of the peer's failed: " + name(completion.code)];
    }
    const uint64_t number = message.number;
    if (message.rudi) pds_.cancel_rudi(number);
    waiting_.erase(number);
    numbers_.erase(message.request.message_id);
    messages_.erase(number);
}

Code Initiator::receive_rtr(const Address& from, const Request& rtr) {
    const auto token = static_cast<uint32_t>(rtr.match_bits),
               target_token = static_cast<uint32_t>(rtr.match_bits >> 32);
    const auto number = numbers_.find(static_cast<uint16_t>(token));
    Message* message = number == numbers_.end() ? nullptr : &messages_.at(number->second);
    const char* fault = nullptr;
    if (!message || token > 0xFFFF || !deferrable(message->request.opcode) ||
        message->operation.to.address.ip != from.ip) {
        fault = "an RTR names no deferrable send";
    } else if (rtr.job != options_.job) {
        fault = "an RTR has another job";
    } else if (rtr.initiator != options_.initiator) {
        fault = "an RTR's ses.initiator is not the data sender's";
    }
    if (fault) {
        ++log_.violations[fault];
        return Code::op_violation;
    }
    if (rtr.buffer_offset != 0) ++log_.violations["an RTR asks for a part, but the whole message is sent again"];
    message->request.buffer_offset = uint64_t{token} << 32 | target_token;
    message->ready_to_restart = true;  // It may have overtaken the response that defers
    if (message->deferred) message->due = now_;
    return Code::ok;
}

void Initiator::fail(uint64_t number, const std::string& why) {
    const auto found = messages_.find(number);
    if (found == messages_.end()) return;
    ++log_.events["message failed: " + why];
    found->second.completion.code = Code::undeliverable;
    found->second.completion.failure = why;
    complete(found->second);
}

bool Initiator::awaits_data(uint16_t pdc) const {
    return std::ranges::any_of(messages_,
                               [&](auto& entry) { return entry.second.pdc == pdc && !entry.second.missing.empty(); });
}

void Initiator::closed(uint16_t pdc, const std::string& why) {
    std::vector<uint64_t> numbers;
    for (const auto& [number, message] : messages_) {
        if (message.pdc == pdc) numbers.push_back(number);
    }
    for (const uint64_t number : numbers) fail(number, why);
}

// An ordered endpoint retries from its oldest message on.
bool Initiator::may_restart(const Message& message) const {
    const auto same_peer = [&](auto& entry) {
        return entry.second.operation.to.address.ip == message.operation.to.address.ip;
    };
    return !options_.ordered || std::ranges::find_if(messages_, same_peer)->first == message.number;
}

void Initiator::advance() {
    for (const uint64_t number : std::vector(waiting_.begin(), waiting_.end())) {
        Message& message = messages_.at(number);
        if (message.due > now_ || !may_restart(message)) continue;
        if (message.deferred && !message.ready_to_restart && message.completion.code == Code::ok) {
            fail(number, "no RTR within 5 s");
        } else {
            start(message);
        }
    }
}

Time Initiator::next_timer() const {
    Time next = never;
    for (const uint64_t number : waiting_) {
        if (const Message& message = messages_.at(number); may_restart(message)) next = std::min(next, message.due);
    }
    return next;
}

}  // namespace strict
