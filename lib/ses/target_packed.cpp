// The part of Target that takes the Unified Local profile's packets, of several messages each.
#include "ses/target.hpp"
#include "wire/unified_extensions.hpp"

namespace spindrift::ses {
namespace {

using pds::Answer;
using wire::Opcode;
using wire::PackedRequest;

// Beside one payload MTU, a frame has this much room for the headers of its messages.
constexpr std::size_t kHeaderRoom = wire::RequestCredit::kSize + wire::StandardRequest::kSize;

wire::Notice notice_of(const PackedRequest& packed) { return wire::Notice::at(packed.extension().data()); }

std::uint32_t rest_of(const PackedRequest& packed) {
    return packed.ehl == wire::Part::kEhl ? wire::Part::at(packed.extension().data()).rest : 0;
}

// A scattered write notifies with an empty one, which states the length of the whole and is no part of it.
bool is_part(const PackedRequest& packed) {
    return packed.ehl == wire::Part::kEhl ||
           (wire::has_notice(packed) && packed.length != 0 && notice_of(packed).whole_length != packed.length);
}

bool take_room(std::size_t& room, std::size_t bytes) {
    if (wire::padded(bytes) > room) return false;
    room -= wire::padded(bytes);
    return true;
}

}  // namespace

// Empty unless a write to the selected region needs nothing but its range checked.
inline MutableBytes Target::plainly_writable(std::uint64_t key) const {
    const memory::Region* region = regions_.find(key);
    const bool plain = region != nullptr && region->allows(SPINDRIFT_REMOTE_WRITE) && region->write_counter == 0;
    return plain ? region->memory : MutableBytes{};
}

Target::PackResult Target::execute(TargetState& state, const wire::Packed<PackedRequest>& requests,
                                   Pool<pds::Answers>& pool, bool may_notify) {
    const auto job = static_cast<std::uint8_t>(settings_.job);
    std::size_t room = settings_.payload_mtu + kHeaderRoom - requests.count * wire::UnifiedResponse::kSize;
    MutableBytes writable = plainly_writable(state.selected);
    std::optional<std::uint64_t> bad_key;
    PackResult result;
    for (const PackedRequest& packed : requests) {
        // An address has 60 bits, so the sum cannot wrap.
        if (packed.opcode == Opcode::write && packed.ehl == 0 && packed.length != 0 &&
            packed.address + packed.length <= writable.size() && packed.is_ordinary(job)) [[likely]] {
            memory::copy_in(writable.data(), packed.address, {packed.payload, packed.length});
            continue;
        }
        const Answer answer = execute(state, packed, room, may_notify);
        writable = plainly_writable(state.selected);
        if (answer.code == Code::ok && answer.kind == Answer::Kind::code) continue;
        // A guess costs a selection, so a packet of operations on a revoked region counts as one.
        if (answer.code == Code::bad_key && std::exchange(bad_key, state.selected) != state.selected) ++result.bad_keys;
        if (result.answers == nullptr) result.answers = pool.acquire();
        result.answers->set(static_cast<std::size_t>(&packed - requests.begin()), requests.count, answer);
    }
    return result;
}

[[gnu::noinline]] Answer Target::execute(TargetState& state, const PackedRequest& packed, std::size_t& room,
                                         bool may_notify) {
    Answer answer{};
    Code code = packed.version() != 0                                         ? Code::unsupported_op
                : packed.job_id() != static_cast<std::uint8_t>(settings_.job) ? Code::bad_job_id
                : packed.initiator_error()                                    ? Code::initiator_error
                                                                              : Code::ok;
    if (packed.opcode != Opcode::no_op) {
        const std::uint16_t generation = is_part(packed) ? state.parts_generation : 0;
        const Request request{.opcode = packed.opcode,
                              .length = packed.length,
                              .buffer_offset = packed.address,
                              .key = memory::with_generation(state.selected, generation)};
        if (code == Code::ok) code = apply(request, packed, room, may_notify, answer);
        code = conclude(state, request, packed, code);
    } else if (code == Code::ok && packed.ehl == wire::Selection::kEhl) {
        const std::uint64_t key = wire::Selection::at(packed.extension().data()).key;
        state.selected = memory::is_deferred_key(key) ? 0 : key;
    }
    count_refusal(counters_, code);
    answer.code = code;
    return code == Code::ok ? answer : Answer{.code = code};
}

Target::Code Target::apply(const Request& request, const PackedRequest& packed, std::size_t& room, bool may_notify,
                           Answer& answer) const {
    const Bytes payload{packed.payload, packed.length};
    if (wire::is_atomic(packed.opcode)) {
        const auto size = static_cast<std::uint16_t>(size_of(packed.atomic().datatype()));
        if (packed.opcode == Opcode::fetching_atomic) answer = {.kind = Answer::Kind::element, .length = size};
        if (!take_room(room, answer.length)) return Code::unsupported_size;
        std::array<std::byte, pds::kLargestElement> old{};
        const Code code = answer.length <= sizeof answer.value
                              ? update_any(request, packed.atomic(), payload, old.data())
                              : Code::atomic_unsupported_datatype;
        answer.value = load_be<std::uint64_t>(old.data());
        return code;
    }

    // Each part checks the range up to the end of the whole, so that no part of a bad operation touches a byte.
    const bool reads = packed.opcode == Opcode::read;
    std::byte* at = nullptr;
    const Code code = locate(request, std::uint64_t{packed.length} + rest_of(packed),
                             reads ? SPINDRIFT_REMOTE_READ : SPINDRIFT_REMOTE_WRITE, at);
    if (code != Code::ok) return code;
    if (wire::has_notice(packed)) {
        if (packed.length != 0 && notice_of(packed).whole_length > packed.address + packed.length)
            return Code::bad_address;
        if (!may_notify || !completions_.has_notification_room()) return Code::no_match;
    }
    const std::uint16_t generation = regions_.find(request.key)->generation;
    if (packed.length == 0 && packed.ehl == 0) {
        answer = {.kind = Answer::Kind::element, .length = kGenerationSize, .value = std::uint64_t{generation} << 32};
    } else if (reads) {
        answer = {Answer::Kind::read, Code::ok, packed.length, packed.address,
                  memory::with_generation(request.key, generation)};
    } else {
        memory::copy_in(at, 0, payload);
    }
    return take_room(room, answer.length) ? Code::ok : Code::unsupported_size;
}

// An operation is counted and notified with its last part, and only if none of the others failed or was void.
Target::Code Target::conclude(TargetState& state, const Request& request, const PackedRequest& packed, Code code) {
    const bool goes_on = rest_of(packed) != 0;
    if (is_part(packed)) {
        if (state.message_error != Code::ok) code = state.message_error;
        state.message_error = goes_on ? code : Code::ok;
        state.parts_generation = goes_on && code == Code::ok ? regions_.find(request.key)->generation : 0;
    }
    if (code != Code::ok || goes_on) return code;
    count_access(request, wire::is_atomic(packed.opcode) && is_load(packed.atomic()));
    if (!wire::has_notice(packed)) return code;

    const wire::Notice notice = notice_of(packed);
    const std::uint64_t offset = packed.address - (packed.length != 0 ? notice.whole_length - packed.length : 0);
    state.peer_reported = true;
    completions_.notify({.context = request.key & memory::kKeyBits,
                         .value = notice.value,
                         .offset = offset,
                         .length = within_region(request.key, offset, notice.whole_length),
                         .peer = state.peer,
                         .verb = SPINDRIFT_NOTIFICATION,
                         .queue = notice.target_queue,
                         .peer_queue = notice.source_queue});
    return code;
}

Body Target::write_responses(std::byte* at, const pds::Answers& answers) const {
    using enum wire::ResponseOpcode;
    std::uint32_t user_bytes = 0;
    for (std::size_t index = 0; index < answers.count; ++index) {
        const bool more = index + 1 < answers.count;
        if ((answers.present >> index & 1) == 0) {
            at = wire::write(at, wire::UnifiedResponse{more});
            continue;
        }
        const Answer& answer = answers.entries[index];
        const bool reads = answer.kind == Answer::Kind::read;
        const memory::Region* region =
            reads ? regions_.find_readable(answer.key, answer.value, answer.length) : nullptr;
        if (answer.kind == Answer::Kind::code || (reads && region == nullptr)) {
            at = wire::write(at, wire::UnifiedResponse{more, response, reads ? Code::bad_key : answer.code});
            continue;
        }
        at = wire::write(at, wire::UnifiedResponse{more, with_data, Code::ok, 0, answer.length});
        if (reads) {
            wire::write_padded(at, memory::view(region->memory.data(), answer.value, answer.length));
        } else {
            const std::uint64_t element = big_endian(answer.value);
            wire::write_padded(at, std::as_bytes(std::span{&element, 1}).first(answer.length));
        }
        at += wire::padded(answer.length);
        user_bytes += answer.length;
    }
    return {at, {}, user_bytes};
}

}  // namespace spindrift::ses
