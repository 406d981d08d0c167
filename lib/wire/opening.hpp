#pragma once

#include "wire/packet.hpp"

// What a packet tells of its sender beyond its IP address, for a receiver that has no PDC for it. All are extensions.
namespace spindrift::wire {

// `ses.initiator` holds the sender's endpoint number in its low 12 bits, and so does `pds.probe_opaque` in a control
// packet that is no probe. Zero if the packet does not say.
inline std::uint16_t sending_endpoint(const Packet& packet) {
    if (packet.type == PdsType::control)
        return packet.control().control_type() == ControlType::probe ? 0 : packet.control().probe_opaque() & 0xfff;
    const bool named =
        packet.next_header == NextHeader::request_standard || packet.next_header == NextHeader::request_medium;
    return named ? packet.medium_request().initiator() & 0xfff : 0;
}

inline std::uint16_t sending_endpoint(const Envelope& envelope) {
    Packet packet;
    return parse_packet(envelope, packet) == Reject::none ? sending_endpoint(packet) : 0;
}

// A life is a random number of 24 bits that tells an endpoint from earlier and later ones at its address. It is zero in
// an address that means whoever is there.
//
// An opening request with this bit of `pds.pdc_info` has the target's life XORed into its JobID, and the sender's life
// in fields that Spindrift otherwise leaves zero.
namespace life_field {
inline constexpr Field<bool, 10, 0> kHasLives{};  // in the PDS header
inline constexpr Field<std::uint8_t, 4> kHigh{};  // ses.ri_generation
inline constexpr Field<std::uint8_t, 8, 0, 4> kUpperMiddle{};
inline constexpr Field<std::uint8_t, 10, 0, 4> kLowerMiddle{};
inline constexpr Field<std::uint8_t, 20> kLow{};  // the top of ses.initiator
}  // namespace life_field

inline constexpr std::uint8_t kPdcInfoHasLives = 8;

inline bool has_lives(const Packet& packet) {
    return is_request(packet.type) && packet.next_header == NextHeader::request_standard && packet.request().syn() &&
           life_field::kHasLives.read(packet.pds);
}

inline std::uint32_t sending_life(const Packet& packet) {
    using namespace life_field;
    if (!has_lives(packet)) return 0;
    return static_cast<std::uint32_t>(kHigh.bits(packet.ses) << 16 | kUpperMiddle.bits(packet.ses) << 12 |
                                      kLowerMiddle.bits(packet.ses) << 8 | kLow.bits(packet.ses));
}

// For a standard request that has been written without them.
inline void add_lives(std::byte* ses, std::uint32_t of_sender, std::uint32_t of_target) {
    const auto mix_in = [](std::byte* at, std::uint32_t bits) { store_be(at, load_be<std::uint32_t>(at) ^ bits); };
    mix_in(ses + 4, (of_sender >> 16) << 24 | of_target);
    mix_in(ses + 8, (of_sender >> 12 & 0xf) << 28 | (of_sender >> 8 & 0xf) << 12);
    mix_in(ses + 20, of_sender << 24);
}

}  // namespace spindrift::wire
