#include "wire/ufh.hpp"

#include "wire/packet.hpp"

namespace spindrift::wire {
namespace {

// What a padded body could have been at most: the smallest frame, less its envelope.
constexpr std::size_t kPaddedBodySize = kMinFrame - kEthernetSize - kUfhEntropySize - kCrcSize;

std::size_t claimed_payload(const Packet& packet) {
    switch (packet.next_header) {
        case NextHeader::response_data: return packet.data_response().payload_length();
        case NextHeader::response_data_small: return packet.small_data_response().payload_length();
        case NextHeader::request_small:
        case NextHeader::request_medium:
            return packet.ses_request().opcode() == Opcode::read ? 0 : packet.small_request().request_length();
        default: return 0;
    }
}

// Only SES can tell padding from payload. A body that it does not describe keeps its padding.
Bytes without_padding(Bytes body) {
    Packet packet{};
    if (parse_body(body, false, packet) != Reject::none) return body;
    return body.first(body.size() - packet.payload.size() + std::min(packet.payload.size(), claimed_payload(packet)));
}

}  // namespace

IpAddress detail::ufh_source(const std::byte* header, Ufh size) {
    using namespace ufh_field;
    return IpAddress::v4(size == Ufh::ufh16 ? kSource16.read(header) : kSource32.read(header));
}

IpAddress detail::ufh_destination(const std::byte* header, Ufh size) {
    using namespace ufh_field;
    return IpAddress::v4(size == Ufh::ufh16 ? kDestination16.read(header) : kDestination32.read(header));
}

Reject parse_ufh(Bytes frame, IpView& out) {
    using namespace ufh_field;
    EthernetView ethernet{};
    if (const Reject reason = parse_ethernet(frame, ethernet); reason != Reject::none) return reason;
    const std::byte* const header = frame.data();
    if (ethernet.ether_type != kEtherTypeUfh || (kLead.read(header) & kFixedLeadBits) != kLocallyAdministered) {
        return Reject::foreign;
    }
    out = {.header = header,
           .payload = header + ethernet.size,
           .payload_size = frame.size() - ethernet.size,
           .traffic_class = kTrafficClass.read(header),
           .ufh = kShort.read(header) ? Ufh::ufh16 : Ufh::ufh32,
           .csig_size = ethernet.csig_size,
           .plain = true,
           .whole = true};
    return Reject::none;
}

std::array<std::byte, kEthernetSize> invariant_part(const std::byte* ufh32) {
    std::array<std::byte, kEthernetSize> part{};
    std::memcpy(part.data(), ufh32, kUfhSize);
    part[ufh_field::kHopLimit.kFirst / 8] &= std::byte{0x0f};
    part[ufh_field::kTrafficClass.kFirst / 8] = std::byte{0};
    store_be(&part[kUfhSize], kEtherTypeUfh);
    return part;
}

Reject detail::parse_ufh32_envelope(Bytes frame, const Format& format, Envelope& out) {
    if (const Reject reason = parse_ufh(frame, out); reason != Reject::none) return reason;
    if (out.ufh != Ufh::ufh32 || ufh_field::kMulticast.read(out.header)) return Reject::foreign;
    if (frame.size() < kMinFrame || out.payload_size < kUfhEntropySize + kCrcSize) return Reject::truncated;
    out.body = {out.payload + kUfhEntropySize, out.payload_size - kUfhEntropySize};
    out.kind = Envelope::Kind::whole_ufh;
    if (out.dscp() == format.trimmed_dscp) {
        out.kind = Envelope::Kind::trimmed;
    } else if (out.dscp() == format.trimmed_last_hop_dscp) {
        out.kind = Envelope::Kind::trimmed_last_hop;
    } else if (!format.secured()) {
        out.body = out.body.first(out.body.size() - kCrcSize);
        if (out.body.size() <= kPaddedBodySize) out.body = without_padding(out.body);
    }
    return Reject::none;
}

bool detail::ufh32_crc_holds(IpView ufh) {
    const std::byte* const trailer = ufh.payload + ufh.payload_size - kCrcSize;
    return Crc32c{}.add(invariant_part(ufh.header)).add({ufh.payload, trailer}).value() ==
           load_be<std::uint32_t>(trailer);
}

}  // namespace spindrift::wire
