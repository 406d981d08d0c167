#pragma once

#include "wire/packet.hpp"

// What a packet tells of its sender beyond its IP address, for a receiver that has no PDC for it. All are extensions.
namespace spindrift::wire {

// A sender that has Spindrift's extensions says so in each request that needs no PDC id: by this bit of `pds.pdc_info`,
// or by the last reserved bit of a RUDI or UUD header. A target that has them answers with this bit of `pds.cc_flags`.
inline constexpr std::uint8_t kPdcInfoExtended = 4;
inline constexpr std::uint8_t kCcFlagExtended = 1;

// Of an opening packet, or of one without a PDC.
inline bool says_extended(const Packet& packet) {
    if (is_connectionless(packet.type)) return pds_field::kConnectionlessExtended.read(packet.pds);
    return (pds_field::kPdcInfo.read(packet.pds) & kPdcInfoExtended) != 0;
}
inline bool is_extended_ack(const Packet& ack) {
    return ack.type != PdsType::ack && (ack.sack().cc_flags() & kCcFlagExtended) != 0;
}

// `ses.initiator` holds the sender's endpoint number in its low 12 bits, and so does `pds.probe_opaque` in a control
// packet that is no probe. Zero if the packet does not say.
inline std::uint16_t sending_endpoint(const Packet& packet) {
    if (packet.type == PdsType::control)
        return packet.control().control_type() == ControlType::probe ? 0 : packet.control().probe_opaque() & 0xfff;
    const bool named =
        packet.next_header == NextHeader::request_standard || packet.next_header == NextHeader::request_medium;
    if (!named || ((is_connectionless(packet.type) || packet.request().syn()) && !says_extended(packet))) return 0;
    return packet.medium_request().initiator() & 0xfff;
}

inline std::uint16_t sending_endpoint(const Envelope& envelope) {
    Packet packet;
    return parse_packet(envelope, packet) == Reject::none ? sending_endpoint(packet) : 0;
}

// A life is a random number of 24 bits that tells an endpoint from earlier and later ones at its address. It is zero in
// an address that means whoever is there.
//
// An opening request with this bit of `pds.pdc_info` has the target's life XORed into its JobID, and the sender's life
// in fields that Spindrift otherwise leaves zero. So has every extended RUDI or UUD request.
namespace life_field {
inline constexpr Field<bool, 10, 0> kHasLives{};  // in the PDS header
inline constexpr Field<std::uint8_t, 4> kHigh{};  // ses.ri_generation
inline constexpr Field<std::uint8_t, 8, 0, 4> kUpperMiddle{};
inline constexpr Field<std::uint8_t, 10, 0, 4> kLowerMiddle{};
inline constexpr Field<std::uint8_t, 20> kLow{};  // the top of ses.initiator
}  // namespace life_field

inline constexpr std::uint8_t kPdcInfoHasLives = 8;

inline bool has_lives(const Packet& packet) {
    if (packet.next_header != NextHeader::request_standard) return false;
    if (is_connectionless(packet.type)) return says_extended(packet);
    return is_request(packet.type) && packet.request().syn() && life_field::kHasLives.read(packet.pds);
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
