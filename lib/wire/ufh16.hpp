#pragma once

#include "wire/envelope.hpp"
#include "wire/unified.hpp"

// UFH_16: a forwarding header in the place of the two MAC addresses, whose spare bits carry the PDS header.
// Positions count from the start of an untagged frame.
namespace spindrift::wire {

inline constexpr std::uint16_t kUfh16MaxId = 0xfff;  // of an address, and of a connection

namespace ufh16_field {
using namespace ufh_field;

inline constexpr std::uint8_t kUnicast = 0x42;

inline constexpr Field<PdsType, 1, 0, 5> kType{pds_field::kType.name};
inline constexpr Field<NextHeader, 1, 5, 4> kNextHeader{pds_field::kNextHeader.name};
inline constexpr Field<std::uint16_t, 8, 4, 12> kSpdcid{pds_field::kSpdcid.name};
inline constexpr Field<std::uint16_t, 12> kEtherType{"eth.type"};

// Requests.
inline constexpr Field<bool, 2, 1> kRetx{pds_field::kRetx.name};
inline constexpr Field<bool, 2, 2> kAckRequested{pds_field::kAckRequested.name};
inline constexpr Field<bool, 2, 3> kSyn{pds_field::kSyn.name};
inline constexpr Field<std::uint16_t, 2, 4, 12> kDpdcid{pds_field::kDpdcid.name};
inline constexpr Field<std::uint8_t, 2, 4, 2> kPdcInfo{pds_field::kPdcInfo.name};
inline constexpr Field<std::uint16_t, 2, 6, 10> kPsnOffset{pds_field::kPsnOffset.name};
inline constexpr Field<std::uint8_t, 6, 0, 4> kStateHigh{"pds.psn_state_hi"};
inline constexpr Field<std::uint8_t, 8, 0, 4> kStateMiddle{"pds.psn_state_mid"};
inline constexpr Field<std::uint16_t, 14> kStateLow{"pds.psn_state_lo"};

// ACKs.
inline constexpr Field<bool, 2, 2> kMarked{pds_field::kMarked.name};
inline constexpr Field<bool, 2, 3> kAckOfRetx{pds_field::kRetx.name};
inline constexpr Field<AckRequest, 2, 5, 2> kAckRequest{pds_field::kAckRequest.name};
inline constexpr Field<std::uint8_t, 3> kDpdcidHigh{"pds.dpdcid_hi"};
inline constexpr Field<std::uint8_t, 8, 0, 4> kDpdcidLow{"pds.dpdcid_lo"};
inline constexpr Field<std::int16_t, 14> kAckPsnOffset{pds_field::kAckPsnOffset.name};
inline constexpr Field<Psn, 16> kCackPsn{pds_field::kCackPsn.name};
}  // namespace ufh16_field

struct Ufh16 {
    static constexpr std::size_t kSize = 16;
    std::uint16_t destination = 0;
    std::uint16_t source = 0;
    std::uint8_t traffic_class = 0;
};

inline constexpr std::uint32_t kUfh16MaxPsn = 0xff'ffff;  // of a request with syn
inline constexpr std::size_t kUfh16AckSize = 20;

// Only with syn is the PSN sent. Otherwise it is hidden in the CRC, and its place holds twelve bits each of the clear
// and of the other direction's CACK.
[[gnu::always_inline]] inline std::byte* write(std::byte* frame, Ufh16 ufh, const RodlRequest& h) {
    using namespace ufh16_field;
    const std::uint32_t state =
        h.syn ? h.psn.raw : static_cast<std::uint32_t>(h.clear_psn_offset) << 12 | (h.reverse_cack & 0xfffU);
    store_word(frame, kLead(kUnicast), kType(kRodlRequest), kNextHeader(kUnifiedRequests), kRetx(h.retx),
               kAckRequested(h.ack_requested), kSyn(h.syn), kDpdcid(h.syn ? h.psn_offset : h.dpdcid),
               kDestination16(ufh.destination), kStateHigh(static_cast<std::uint8_t>(state >> 20)),
               kLocalMac(kLocallyAdministered), kTrafficClass(ufh.traffic_class));
    store_word(frame, kStateMiddle(static_cast<std::uint8_t>(state >> 16)), kSpdcid(h.spdcid), kSource16(ufh.source),
               kEtherType(kEtherTypeUfh), kStateLow(static_cast<std::uint16_t>(state)));
    return frame + Ufh16::kSize;
}

// A plain ACK: the form has no room for a probe's answer, or for the state of congestion control.
[[gnu::always_inline]] inline std::byte* write(std::byte* frame, Ufh16 ufh, const Ack& h) {
    using namespace ufh16_field;
    store_word(frame, kLead(kUnicast), kType(PdsType::ack), kNextHeader(h.next_header), kMarked(h.marked),
               kAckOfRetx(h.retx), kAckRequest(h.request), kDpdcidHigh(static_cast<std::uint8_t>(h.dpdcid >> 4)),
               kDestination16(ufh.destination), kLocalMac(kLocallyAdministered), kTrafficClass(ufh.traffic_class));
    store_word(frame, kDpdcidLow(static_cast<std::uint8_t>(h.dpdcid)), kSpdcid(h.spdcid), kSource16(ufh.source),
               kEtherType(kEtherTypeUfh), kAckPsnOffset(h.ack_psn_offset));
    store_word(frame, kCackPsn(h.cack_psn));
    return frame + kUfh16AckSize;
}

// Our own form for NACKs and control packets: their ordinary header is written next.
inline std::byte* write(std::byte* frame, Ufh16 ufh, PdsType type) {
    using namespace ufh16_field;
    store_word(frame, kLead(kUnicast), kType(type), kDestination16(ufh.destination), kLocalMac(kLocallyAdministered),
               kTrafficClass(ufh.traffic_class));
    store_word(frame, kSpdcid(0), kSource16(ufh.source), kEtherType(kEtherTypeUfh));
    return frame + Ufh16::kSize;
}

namespace detail {

// The first twelve bytes, without the traffic class, which switches change.
[[gnu::always_inline]] inline Crc32c crc_of_ufh16(const std::byte* frame) {
    std::array<std::byte, 12> head;
    store_be(head.data(), load_be<std::uint64_t>(frame) & ~std::uint64_t{0xff});
    std::memcpy(&head[8], frame + 8, 4);
    return Crc32c{}.add(head);
}

[[gnu::always_inline]] inline std::uint32_t with_psn(Crc32c crc, Psn psn) {
    std::array<std::byte, 4> bytes;
    store_be(bytes.data(), psn.raw);
    return crc.add(bytes).value();
}

}  // namespace detail

// Pads an untagged frame that is written up to `end`, and appends its CRC, which for a request covers the PSN too.
// Gives the frame's length.
[[gnu::always_inline]] inline std::uint32_t finish_ufh16(std::byte* frame, std::byte* end,
                                                         std::optional<Psn> psn = {}) {
    std::byte* const least = frame + kMinFrame - kCrcSize;
    if (end < least) {
        std::memset(end, 0, static_cast<std::size_t>(least - end));
        end = least;
    }
    const Crc32c crc = detail::crc_of_ufh16(frame).add_just_written({frame + 12, end});
    store_be(end, psn ? detail::with_psn(crc, *psn) : crc.value());
    return static_cast<std::uint32_t>(end + kCrcSize - frame);
}

// Which accessors hold depends on type().
struct Ufh16View {
    const std::byte* head;     // the first twelve bytes
    const std::byte* shifted;  // where the frame would start if it had no tags: for the fields from byte 12 on
    Bytes body;                // the messages, or the ordinary header of a NACK or a control packet; with any padding

    PdsType type() const { return ufh16_field::kType.read(head); }
    NextHeader next_header() const { return ufh16_field::kNextHeader.read(head); }
    std::uint16_t destination() const { return ufh16_field::kDestination16.read(head); }
    std::uint16_t source() const { return ufh16_field::kSource16.read(head); }
    std::uint8_t traffic_class() const { return ufh16_field::kTrafficClass.read(head); }

    RodlRequest request() const {
        using namespace ufh16_field;
        const std::uint32_t state = static_cast<std::uint32_t>(kStateHigh.read(head) << 20) |
                                    static_cast<std::uint32_t>(kStateMiddle.read(head) << 16) | kStateLow.read(shifted);
        return {.carries_cack = !kSyn.read(head),
                .retx = kRetx.read(head),
                .ack_requested = kAckRequested.read(head),
                .syn = kSyn.read(head),
                .reverse_cack = static_cast<std::uint16_t>(state & 0xfff),
                .clear_psn_offset = static_cast<std::int16_t>(static_cast<std::int32_t>(state << 8) >> 20),
                .psn = {state},
                .spdcid = kSpdcid.read(head),
                .dpdcid = kDpdcid.read(head)};
    }

    Ack ack() const {
        using namespace ufh16_field;
        return {.type = PdsType::ack,
                .next_header = next_header(),
                .marked = kMarked.read(head),
                .retx = kAckOfRetx.read(head),
                .request = kAckRequest.read(head),
                .ack_psn_offset = kAckPsnOffset.read(shifted),
                .cack_psn = kCackPsn.read(shifted),
                .spdcid = kSpdcid.read(head),
                .dpdcid = static_cast<std::uint16_t>(kDpdcidHigh.read(head) << 4 | kDpdcidLow.read(head))};
    }

    // Not for a request.
    bool crc_holds() const { return crc().value() == trailer(); }

    // The PSN with which a request's CRC holds. There always is one, also for a corrupt frame: only the caller can
    // tell whether it is plausible. Any guess gives the same answer, but the right one gives it fastest.
    [[gnu::always_inline]] Psn hidden_psn(Psn guess) const {
        std::uint32_t difference = detail::with_psn(crc(), guess) ^ trailer();
        if (difference == 0) [[likely]]
            return guess;
        // The CRC is linear, so running it backwards over four bytes turns the difference into that of the PSNs.
        constexpr std::uint32_t kPolynomial = 0x82f6'3b78;
        for (int bit = 0; bit < 32; ++bit) {
            difference = (difference >> 31) != 0 ? (difference ^ kPolynomial) << 1 | 1 : difference << 1;
        }
        return {guess.raw ^ __builtin_bswap32(difference)};
    }

private:
    const std::byte* end() const { return body.data() + body.size(); }
    std::uint32_t trailer() const { return load_be<std::uint32_t>(end()); }
    [[gnu::always_inline]] Crc32c crc() const { return detail::crc_of_ufh16(head).add({shifted + 12, end()}); }
};

// For a frame whose Ethernet header and tags take `ethernet_size` bytes.
inline bool is_ufh16(Bytes frame, std::size_t ethernet_size) {
    constexpr std::byte kFixedBits{0xce};
    return load_be<std::uint16_t>(&frame[ethernet_size - 2]) == kEtherTypeUfh &&
           (frame[0] & kFixedBits) == std::byte{ufh16_field::kUnicast};
}

// For a frame that is_ufh16(). Checks every length but those of the messages, and no CRC.
[[gnu::always_inline]] inline Reject parse_ufh16(Bytes frame, std::size_t ethernet_size, Ufh16View& out) {
    const Bytes untagged = frame.subspan(ethernet_size - kEthernetSize);
    if (untagged.size() < kMinFrame) [[unlikely]]
        return Reject::truncated;
    out.head = frame.data();
    out.shifted = untagged.data();
    const PdsType type = out.type();
    const NextHeader next = out.next_header();
    const std::size_t size = type == PdsType::ack ? kUfh16AckSize : Ufh16::kSize;
    out.body = untagged.subspan(size, untagged.size() - size - kCrcSize);
    if (type == kRodlRequest) return next == kUnifiedRequests ? Reject::none : Reject::bad_next_header;
    if (type == PdsType::ack) {
        return next == NextHeader::none || next == kUnifiedResponses ? Reject::none : Reject::bad_next_header;
    }
    const bool plain = type == PdsType::nack || type == PdsType::control;
    return plain && pds_field::kType.read(out.body.data()) == type ? Reject::none : Reject::unknown_pds_type;
}

}  // namespace spindrift::wire
