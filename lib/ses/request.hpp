#pragma once

#include "memory/regions.hpp"
#include "ses/settings.hpp"
#include "wire/packet.hpp"

namespace spindrift::ses {

// A packet of a request, whichever of the three layouts it came in. All of it is the peer's claim.
struct Request {
    wire::Opcode opcode;
    bool standard;  // the other layouts have no message id, and are answered by PSN
    bool first = true;
    bool last = true;
    bool has_value = false;
    bool synchronised = false;  // and `opcode` is then that of a plain write or atomic
    std::uint16_t message_id = 0;
    std::uint16_t asked = 0;  // the bytes that a packet of a read wants; zero for the target's payload MTU
    std::uint32_t length = 0;
    std::uint32_t message_offset = 0;
    std::uint64_t buffer_offset = 0;
    std::uint64_t key = 0;  // the small layout has none, so it reaches no region
    std::uint64_t value = 0;

    bool alone() const { return first && last; }
    bool ends_group() const { return synchronised && (has_value || opcode == wire::Opcode::atomic); }
    bool notifies() const {
        return has_value && (opcode == wire::Opcode::write || (opcode == wire::Opcode::read && length == 0));
    }
    // Every payload MTU is a multiple of 8, so a trailer that we do not expect never passes for payload.
    bool holds(std::size_t bytes) const {
        return last ? message_offset + bytes == length : bytes % 8 == 0 && message_offset + bytes <= length;
    }
};

// Without `Groups`, a member of a synchronised group keeps its own opcode.
template <bool Groups = true>
[[gnu::always_inline]] inline Request request_of(const wire::Packet& packet) {
    Request request{.opcode = packet.ses_request().opcode(),
                    .standard = packet.next_header == wire::NextHeader::request_standard,
                    .buffer_offset = packet.ses_request().buffer_offset()};
    if (request.standard) [[likely]] {
        const wire::StandardRequestView header = packet.standard_request();
        request.first = header.start_of_message();
        request.last = header.end_of_message();
        request.has_value = request.first && header.has_header_data();
        request.message_id = header.message_id();
        request.length = header.request_length();
        request.key = header.match_bits();
        if (request.has_value) request.value = header.header_data();
        if (!request.first) {
            request.asked = header.payload_length();
            request.message_offset = header.message_offset();
        } else if (request.opcode == wire::Opcode::read && !request.has_value) {
            request.asked = static_cast<std::uint16_t>(header.header_data());  // an extension
        }
    } else if (packet.next_header == wire::NextHeader::request_medium) {
        const wire::MediumRequestView header = packet.medium_request();
        request.length = header.request_length();
        request.key = header.match_bits();
        request.has_value = header.has_header_data();
        if (request.has_value) request.value = std::exchange(request.buffer_offset, 0);
    } else {
        request.length = packet.small_request().request_length();
    }
    if (Groups && wire::is_synchronised(request.opcode) && packet.ses_request().version() == 0) [[unlikely]] {
        request.synchronised = true;
        request.opcode = request.opcode == wire::Opcode::sync_write ? wire::Opcode::write : wire::Opcode::atomic;
    }
    return request;
}

// The same of a standard request that is_plain().
[[gnu::always_inline]] inline Request plain_request_of(wire::StandardRequestView header, wire::Opcode opcode) {
    return {.opcode = opcode,
            .standard = true,
            .message_id = header.message_id(),
            .length = header.request_length(),
            .buffer_offset = header.buffer_offset(),
            .key = header.match_bits()};
}

[[gnu::always_inline]] inline bool is_addressed_to(const Settings& settings, wire::SesRequestView header) {
    return header.job_id() == settings.job && header.pid_on_fep() == settings.endpoint;
}

// Whether the packet is for this endpoint, and is to be executed.
[[gnu::always_inline]] inline wire::ReturnCode admit(const wire::Packet& packet, const Settings& settings) {
    using enum wire::ReturnCode;
    const wire::SesRequestView header = packet.ses_request();
    if (header.version() != 0) return unsupported_op;
    // An opening packet may have our life in its JobID.
    if (header.job_id() != settings.job && header.job_id() != (settings.job ^ settings.life)) return bad_job_id;
    // The token alone finds a deferred send.
    if (header.pid_on_fep() != settings.endpoint && header.opcode() != wire::Opcode::ready_to_restart) return bad_pid;
    return header.initiator_error() ? initiator_error : ok;
}

// An extension: `ses.initiator` holds the sender's endpoint number in its low 12 bits, and its queue in the next 12.
constexpr std::uint32_t initiator_of(std::uint16_t endpoint, std::uint16_t queue) { return endpoint | queue << 12U; }
inline std::uint32_t initiator_of(const wire::Packet& packet) {
    const bool named = packet.next_header == wire::NextHeader::request_standard ||
                       packet.next_header == wire::NextHeader::request_medium;
    return named ? packet.medium_request().initiator() : 0;
}
inline std::uint16_t sending_queue(const wire::Packet& packet) { return initiator_of(packet) >> 12 & 0xfff; }

// An extension: the key of a message that its receiver has deferred, which is named by its first packet.
constexpr std::uint64_t deferred_key(std::uint16_t pdc_id, wire::Psn psn) {
    return memory::kDeferredKey | std::uint64_t{pdc_id} << 32 | psn.raw;
}

// An extension: the answer to an empty write or read gives the generation of its region. Unified Local has it as data.
inline constexpr std::uint16_t kGenerationSize = 4;

// An extension: with this list and NO_MATCH, the receiver has kept a message's header and will read its bytes.
inline constexpr auto kHeaderKept = static_cast<wire::List>(2);

// An extension: the match bits of an untagged send on RUD that is for a message receive.
inline constexpr std::uint64_t kForMessageReceive = 1;

// Never on the wire, where a deferral is OK with the overflow list and no length.
inline constexpr auto kDeferral = static_cast<wire::ReturnCode>(0x40);

// An extension: the payload of the empty write or read that notifies for a scattered one is the number of bytes moved.
inline constexpr std::size_t kScatteredLengthSize = sizeof(std::uint32_t);

// An extension: the header data of a no-op whose match bits hold the key of a rendezvous.
enum Signal : std::uint8_t {
    kReceived,      // the receiver has what it wanted
    kNotReceived,   // the receiver could not read it
    kStillWaiting,  // the sender asks whether the receiver still knows it
};

}  // namespace spindrift::ses
