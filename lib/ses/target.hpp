#pragma once

#include "base/counters.hpp"
#include "memory/regions.hpp"
#include "pds/packet_descriptor.hpp"
#include "pds/response.hpp"
#include "pds/window_layout.hpp"
#include "ses/atomics.hpp"
#include "ses/matcher.hpp"
#include "ses/request.hpp"
#include "ses/settings.hpp"
#include "ses/sync_groups.hpp"
#include "wire/unified.hpp"

namespace spindrift::ses {

struct Arrival;
class Messages;

// A message of which some packets have arrived. It has consecutive PSNs, so it is over when all from its first to its
// last are in, whatever their order, and whether or not the sender voided them or cut it short.
struct Message {
    Link<Message> link;
    std::uint16_t id = 0;
    std::uint16_t generation = 0;  // of the region that it began with
    wire::ReturnCode error = wire::ReturnCode::ok;
    bool has_first = false;
    bool has_last = false;
    bool notifies = false;  // and holds room for that
    wire::Psn first{};
    wire::Psn last{};
    std::uint32_t packets = 0;
    std::uint32_t length = 0;
    std::uint64_t placed = 0;
    spindrift_completion completion{};
    Receive* receive = nullptr;
    Arrival* arrival = nullptr;  // in its place, for a message receive
    std::optional<std::uint16_t> group;
    bool withheld = false;  // an atomic that has been left with its group
};

// One packet of read data that is owed. It names its region by key, which is looked up for every transmission.
struct ReadReply {
    std::uint64_t key;
    std::uint64_t offset;  // in the region
    std::uint32_t message_offset;
    std::uint32_t message_length;
    std::uint32_t request;  // its message id if it has the standard header, and otherwise its PSN
    std::uint16_t size;
    bool standard;
    Link<ReadReply> link;
};

// An index for ordered messages, as one standard sender sees it. A refusal closes it until a receive is posted.
struct Generation {
    bool in_use = false;
    std::uint8_t number = 0;
    std::uint16_t closed_at = 0;  // the count of posted receives
};

// What one PDC's peer has under way here.
struct TargetState : pds::Demand {
    spindrift_peer peer = 0;
    bool peer_reported = false;  // the user may have seen `peer` in a completion
    bool in_message = false;     // between the first and the last packet of an ordered message
    bool skipping = false;       // the rest of that message, which has been deferred
    bool ordered = false;
    std::uint8_t traffic_class = 0;
    wire::ReturnCode message_error = wire::ReturnCode::ok;  // that the rest of an ordered or split message gets too
    std::uint16_t parts_generation = 0;     // on Unified Local: the one that a split operation began with
    std::array<Generation, 2> generations;  // untagged and tagged
    std::optional<wire::Psn> failed;        // the last packet of an ordered write or atomic that was not applied
    std::uint32_t message_count = 0;
    std::uint32_t reply_count = 0;  // unsent, or sent and not settled

    Message* reserved = nullptr;  // the one message that needed no room in the shared pool
    Arrival* incoming = nullptr;  // the ordered message, unless it has failed
    std::uint64_t selected = 0;   // on Unified Local: the key of the region that addresses are in
    List<Message, &Message::link> messages;
    List<ReadReply, &ReadReply::link> unsent;

    // Whether the packet left before its sender knew of that failure, and so must not be applied.
    bool follows_failure(const wire::Packet& packet) {
        if (failed && !precedes(packet.request().clear_psn(), *failed)) failed.reset();
        return failed.has_value();
    }
};

enum class [[nodiscard]] Verdict : std::uint8_t{
    done,        // with a default response
    guaranteed,  // with a response that must be kept until the sender has it
    busy,        // not executed: the sender must try again
};

inline void count_refusal(Counters& counters, wire::ReturnCode code) {
    using enum wire::ReturnCode;
    counters.requests_refused +=
        code == kDeferral ||
                wire::is_one_of<ok, no_match, initiator_error, cancelled, bad_generation, disabled_generation>(code)
            ? 0
            : 1;
}

inline Verdict verdict_on(pds::Response& response, wire::ReturnCode code) {
    response.code = code == kDeferral ? wire::ReturnCode::ok : code;
    if (code == kDeferral) response.list = wire::List::overflow;
    const bool by_default =
        code == wire::ReturnCode::ok && response.header == wire::NextHeader::response && response.length == 0;
    return by_default ? Verdict::done : Verdict::guaranteed;
}

// The result of a RUDI request.
struct RudiResult {
    wire::ReturnCode code;
    std::optional<ReadReply> data;
};

// Executes requests, each packet by itself as it arrives, straight into its final place.
class Target {
public:
    Target(const Settings& settings, const memory::Regions& regions, Matcher& matcher, Messages& receiver,
           Completions& completions, Counters& counters, std::uint64_t salt)
        : settings_{settings},
          regions_{regions},
          matcher_{matcher},
          receiver_{receiver},
          completions_{completions},
          counters_{counters},
          groups_{salt} {}

    // The common cases of a standard request in few steps: a whole write, or a packet from the middle of a write or a
    // read, that succeeds. For any other it does nothing, and gives false.
    bool try_fast_path(TargetState& state, const wire::Packet& packet);
    // The same for an atomic or a very short read. Any data goes in `response`.
    bool try_answer(const TargetState& state, const wire::Packet& packet, pds::Response& response) const;
    // `oldest` says that every earlier PSN has been executed.
    Verdict execute(TargetState& state, const wire::Packet& packet, bool oldest, pds::Response& response, Time now);
    // The same without a PDC. A packet of a read asks for `payload_mtu` at most.
    RudiResult execute_idempotent(const wire::Packet& packet, bool standard, std::uint32_t payload_mtu) const;

    // The same for a Unified Local packet. The caller has seen that `pool` has room.
    struct PackResult {
        pds::Answers* answers = nullptr;  // null if all is a plain success
        std::uint32_t bad_keys = 0;
    };
    PackResult execute(TargetState& state, const wire::Packed<wire::PackedRequest>& requests, Pool<pds::Answers>& pool,
                       bool may_notify);
    Body write_responses(std::byte* at, const pds::Answers& answers) const;

    static void take_packet(TargetState& state, pds::PacketDescriptor& descriptor) {
        ReadReply& reply = *state.unsent.pop_front();
        state.unsent_bytes -= reply.size;
        descriptor = {.owner = &reply};
    }
    Body write_reply(std::byte* at, const ReadReply& reply);
    std::int64_t message_packets_read() const { return message_packets_read_; }  // of the large ones that we send
    void settle(TargetState& state, const pds::PacketDescriptor& descriptor) {
        replies_.release(*static_cast<ReadReply*>(descriptor.owner));
        --state.reply_count;
    }

    // The peer has fallen silent, so others get the receives that it began to fill. If it returns, it sends again.
    void free_receives(TargetState& state);
    // Fails the messages that have begun, so that their receives end, and the room for their notifications can serve
    // that.
    void shut_down(TargetState& state);
    // The PDC has ended. Replies that were sent are the caller's to settle.
    void abandon(TargetState& state);

    Time next_deadline() const { return groups_.next_deadline(); }
    void drop_groups(Time until);  // those that were to have ended by then

    std::size_t messages() const { return messages_.size() + groups_.size(); }
    std::size_t replies() const { return replies_.size(); }

private:
    using Code = wire::ReturnCode;

    Verdict execute_part(TargetState& state, Message* message, Request request, const wire::Packet& packet, bool oldest,
                         pds::Response& response, Time now);
    Message* open(TargetState& state, const Request& request, bool oldest);

    Code apply(TargetState& state, Message& message, const Request& request, const wire::Packet& packet,
               pds::Response& response);
    Code locate(const Request& request, std::uint64_t length, unsigned rights, std::byte*& at) const;
    Code write(const Request& request, Bytes payload) const;
    Code write_nothing(const Request& request, Bytes payload, pds::Response& response) const;
    Code size_read(const Request& request, std::uint32_t& size) const;
    bool may_read(const TargetState& state, const Request& request) const;
    Code read(TargetState& state, const Request& request, wire::Psn psn, pds::Response& response);
    bool try_read(TargetState& state, const Request& request, wire::Psn psn);
    bool has_reply_room(const TargetState& state) const {
        return state.reply_count == 0 || (state.reply_count < pds::kWindowPsns && replies_.size() < settings_.packets);
    }
    [[gnu::always_inline]] void owe_reply(TargetState& state, const Request& request, std::uint32_t size,
                                          wire::Psn psn) {
        state.unsent.push_back(*replies_.acquire(
            request.key, request.buffer_offset + request.message_offset, request.message_offset, request.length,
            request.standard ? request.message_id : psn.raw, static_cast<std::uint16_t>(size), request.standard));
        state.unsent_bytes += size;
        ++state.reply_count;
    }
    Code update(const Request& request, const wire::Packet& packet, pds::Response& response) const;
    // Without `old`, it only checks. That gets the last element's value, in the wire's form.
    Code update(const Request& request, wire::Atomic header, Bytes operands, std::byte* old) const;
    Code update_packet(const Request& request, const wire::Packet& packet, std::byte* old) const;
    Code update_any(const Request& request, wire::AtomicView header, Bytes operands, std::byte* old) const;
    std::uint32_t within_region(std::uint64_t key, std::uint64_t offset, std::uint32_t length) const;
    Code deliver(TargetState& state, Message& message, const Request& request, const wire::Packet& packet);
    Code count(TargetState& state, Message& message, const Request& request, const wire::Packet& packet, Code code);
    void note_value(Message& message, const Request& request, const wire::Packet& packet);
    static bool is_load(wire::AtomicView header) { return header.opcode() == wire::AtomicOpcode::read; }
    void count_access(const Request& request, bool loads) const;
    void conclude(TargetState& state, Message& message);
    void undo(Message& message);
    void close(TargetState& state, Message& message);

    // target_groups.cpp
    Code join_group(TargetState& state, Message& message, const Request& request, const wire::Packet& packet, Code code,
                    Time now);
    Code withhold(const TargetState& state, Message& message, const Request& request, const wire::Packet& packet);
    void count_member(const TargetState& state, Message& message);
    void drop_group(SyncGroups::Group& group);

    MutableBytes plainly_writable(std::uint64_t key) const;
    pds::Answer execute(TargetState& state, const wire::PackedRequest& packed, std::size_t& room, bool may_notify);
    Code apply(const Request& request, const wire::PackedRequest& packed, std::size_t& room, bool may_notify,
               pds::Answer& answer) const;
    Code conclude(TargetState& state, const Request& request, const wire::PackedRequest& packed, Code code);

    const Settings settings_;
    const memory::Regions& regions_;
    Matcher& matcher_;
    Messages& receiver_;
    Completions& completions_;
    Counters& counters_;
    SyncGroups groups_;
    // Only a message that is partly here needs an entry, which is usually one for each busy PDC.
    const std::uint32_t shared_messages_ = settings_.packets / 16;
    Pool<Message> messages_{shared_messages_ + settings_.connections};
    Pool<ReadReply> replies_{settings_.packets + settings_.connections};
    std::int64_t message_packets_read_ = 0;
};

// Checks the range of the whole message, so that no packet of a bad one touches a byte.
[[gnu::always_inline]] inline Target::Code Target::locate(const Request& request, std::uint64_t length, unsigned rights,
                                                          std::byte*& at) const {
    const memory::Region* region = regions_.find(request.key);
    if (region == nullptr) return Code::bad_key;
    if (!region->allows(rights)) return Code::permission_violation;
    if (!region->spans(request.buffer_offset, length) || request.message_offset > length) return Code::bad_address;
    at = region->memory.data() + request.buffer_offset + request.message_offset;
    return Code::ok;
}

[[gnu::always_inline]] inline Target::Code Target::write(const Request& request, Bytes payload) const {
    std::byte* at = nullptr;
    if (const Code code = locate(request, request.length, SPINDRIFT_REMOTE_WRITE, at); code != Code::ok) return code;
    if (!request.holds(payload.size())) return Code::bad_address;
    memory::copy_in(at, 0, payload);
    return Code::ok;
}

[[gnu::always_inline]] inline bool Target::try_fast_path(TargetState& state, const wire::Packet& packet) {
    const wire::StandardRequestView header = packet.standard_request();
    if (state.failed) return false;
    if (header.is_plain(wire::Opcode::write)) {
        return is_addressed_to(settings_, header) && !packet.payload.empty() && !regions_.any_counted() &&
               write(plain_request_of(header, wire::Opcode::write), packet.payload) == Code::ok;
    }
    const bool writes = header.is_plain_middle(wire::Opcode::write) || header.is_plain_middle(wire::Opcode::sync_write);
    Message* message = state.messages.front();
    if ((!writes && !header.is_plain_middle(wire::Opcode::read)) || !is_addressed_to(settings_, header) ||
        message == nullptr || message->id != header.message_id() || message->has_last || message->error != Code::ok ||
        message->length != header.request_length()) {
        return false;
    }
    Request request = plain_request_of(header, header.opcode());
    request.first = request.last = false;
    request.asked = header.payload_length();
    request.message_offset = header.message_offset();
    request.key = memory::with_generation(request.key, message->generation);
    if (writes ? write(request, packet.payload) != Code::ok : !try_read(state, request, packet.request().psn()))
        return false;
    message->placed += packet.payload.size();
    ++message->packets;
    return true;
}

[[gnu::always_inline]] inline Body Target::write_reply(std::byte* at, const ReadReply& reply) {
    const memory::Region* region = regions_.find_readable(reply.key, reply.offset, reply.size);
    const bool readable = region != nullptr;
    if (readable && region->send != nullptr) ++message_packets_read_;
    const Code code = readable ? Code::ok : Code::bad_key;
    const std::uint16_t size = readable ? reply.size : 0;
    const Bytes payload = readable ? memory::view(region->memory.data(), reply.offset, size) : Bytes{};
    if (!reply.standard) [[unlikely]] {
        at = wire::write(
            at,
            wire::SmallDataResponse{
                .return_code = code, .payload_length = size, .job_id = settings_.job, .request_psn = {reply.request}});
        return {at, payload, size, wire::NextHeader::response_data_small};
    }
    const auto message_id = static_cast<std::uint16_t>(reply.request);
    at = wire::write(at, wire::DataResponse{.return_code = code,
                                            .response_message_id = message_id,
                                            .job_id = settings_.job,
                                            .request_message_id = message_id,
                                            .payload_length = size,
                                            .modified_length = readable ? reply.message_length : 0,
                                            .message_offset = reply.message_offset});
    return {at, payload, size, wire::NextHeader::response_data};
}

inline void answer_with(pds::Response& response, const Request& request, std::uint32_t size) {
    response.header = request.standard ? wire::NextHeader::response_data : wire::NextHeader::response_data_small;
    response.length = request.length;
    response.data_size = static_cast<std::uint8_t>(size);
}

// The operands of an atomic. Those of the widest type do not fit the header for two, and are joined in `joined`.
using Operands = std::array<std::byte, 2 * pds::kLargestElement>;
[[gnu::always_inline]] inline Bytes operands_of(const wire::Packet& packet, Operands& joined) {
    if (!wire::has_two_operands(packet.atomic().opcode())) return packet.payload;
    const Bytes header{packet.compare_swap().data(), wire::CompareSwap::kSize};
    if (packet.payload.size() != pds::kLargestElement) return header;
    std::ranges::copy(packet.payload, std::ranges::copy(header, joined.begin()).out);
    return joined;
}

[[gnu::always_inline]] inline Target::Code Target::update(const Request& request, const wire::Packet& packet,
                                                          pds::Response& response) const {
    constexpr wire::Atomic kCommonest{};
    const wire::AtomicView header = packet.atomic();
    const bool is_commonest = header.opcode() == kCommonest.opcode && header.datatype() == kCommonest.datatype;
    const Code code = is_commonest ? update(request, kCommonest, packet.payload, response.data.data())
                                   : update_packet(Request{request}, packet.copy(), response.data.data());
    if (code == Code::ok && request.opcode == wire::Opcode::fetching_atomic)
        answer_with(response, request, is_commonest ? 8 : size_of(header.datatype()));
    return code;
}

[[gnu::always_inline]] inline Target::Code Target::update(const Request& request, wire::Atomic header, Bytes operands,
                                                          std::byte* old) const {
    const wire::AtomicOpcode opcode = header.opcode;
    const wire::Datatype datatype = header.datatype;
    const std::uint32_t size = size_of(datatype);
    const bool swaps = wire::has_two_operands(opcode);
    if (size == 0) return Code::atomic_unsupported_datatype;
    if (!is_served(opcode, datatype)) return Code::atomic_unsupported_op;
    const bool one_element = swaps || request.opcode == wire::Opcode::fetching_atomic;
    if (one_element ? !request.alone() || operands.size() != (swaps ? 2 * slot_size(size) : size)
                    : (operands.size() & (size - 1)) != 0) {
        return Code::atomic_unsupported_size;
    }

    std::byte* at = nullptr;
    const unsigned rights = SPINDRIFT_REMOTE_READ | (opcode != wire::AtomicOpcode::read ? SPINDRIFT_REMOTE_WRITE : 0);
    const Code code = locate(request, swaps ? size : request.length, rights, at);
    if (code != Code::ok) return code;
    if (!swaps && !request.holds(operands.size())) return Code::bad_address;
    const auto address = reinterpret_cast<std::uintptr_t>(at);
    if ((address & (size - 1)) != 0 && (address & (component_size(datatype) - 1)) != 0) return Code::atomic_unaligned;
    if (old == nullptr) return Code::ok;

    if (one_element) {
        const std::byte* const value = &operands[operands.size() - size];
        apply_atomic(opcode, datatype, at, value, swaps ? value - slot_size(size) : nullptr, old);
        return Code::ok;
    }
    for (std::size_t done = 0; done < operands.size(); done += size)
        apply_atomic(opcode, datatype, at + done, &operands[done], nullptr, old);
    return Code::ok;
}

[[gnu::always_inline]] inline bool Target::try_answer(const TargetState& state, const wire::Packet& packet,
                                                      pds::Response& response) const {
    using enum wire::Opcode;
    const wire::StandardRequestView header = packet.standard_request();
    const Request request = plain_request_of(header, header.opcode());
    if (!header.is_plain(request.opcode) || state.failed || regions_.any_counted() ||
        !is_addressed_to(settings_, header))
        return false;
    response.header = wire::NextHeader::response;
    response.code = Code::ok;
    response.message_id = request.message_id;
    response.is_default = false;
    if (request.opcode == fetching_atomic || request.opcode == atomic)
        return update(request, packet, response) == Code::ok;
    std::byte* at = nullptr;
    if (request.opcode != wire::Opcode::read || request.length - 1 >= pds::kMaxAckData || header.header_data() != 0 ||
        memory::is_deferred_key(request.key) ||
        locate(request, request.length, SPINDRIFT_REMOTE_READ, at) != Code::ok) {
        return false;
    }
    memory::copy_out({response.data.data(), request.length}, at, 0);
    answer_with(response, request, request.length);
    return true;
}

// For a part of a long read.
[[gnu::always_inline]] inline bool Target::try_read(TargetState& state, const Request& request, wire::Psn psn) {
    std::byte* at = nullptr;
    if (!has_reply_room(state) || request.asked != state.payload_mtu || memory::is_deferred_key(request.key) ||
        locate(request, request.length, SPINDRIFT_REMOTE_READ, at) != Code::ok || !request.holds(request.asked)) {
        return false;
    }
    owe_reply(state, request, request.asked, psn);
    return true;
}

}  // namespace spindrift::ses
