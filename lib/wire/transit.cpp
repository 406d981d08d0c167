#include "wire/transit.hpp"

#include "wire/tss.hpp"

namespace spindrift::wire {
namespace {

// Replaces one word of an IPv4 header. The checksum is adjusted and not computed anew, so that damage stays visible.
void replace_word(std::byte* header, std::size_t at, std::uint16_t word) {
    const auto old_sum = static_cast<std::uint16_t>(~ip_field::kChecksum.read(header));
    const auto removed = static_cast<std::uint16_t>(~load_be<std::uint16_t>(header + at));
    store_be(header + at, word);
    store_be(header + ip_field::kChecksum.kFirst / 8, finish_checksum(std::uint32_t{old_sum} + removed + word));
}

void set_traffic_class(std::byte* header, bool v6, std::uint8_t traffic_class) {
    const auto word = load_be<std::uint16_t>(header);
    if (v6) {
        store_be(header, static_cast<std::uint16_t>((word & 0xf00f) | traffic_class << 4));
    } else {
        replace_word(header, 0, static_cast<std::uint16_t>((word & 0xff00) | traffic_class));
    }
}

}  // namespace

bool mark_congested(std::byte* frame, const IpView& ip) {
    if (ip.ecn() == Ecn::not_capable) return false;
    set_traffic_class(frame + (ip.header - frame), ip.v6, traffic_class_of(ip.dscp(), Ecn::congested));
    return true;
}

std::uint32_t trim(std::byte* frame, const IpView& ip, std::uint8_t dscp, std::size_t keep) {
    std::byte* const header = frame + (ip.header - frame);
    const std::byte* const end = ip.payload + std::min(keep, ip.payload_size);
    // The ECN bits are read again, in case the packet was marked since it was parsed.
    const std::uint8_t old_class = ip.v6 ? ip_field::kTrafficClass.read(header) : ip_field::kTos.read(header);
    set_traffic_class(header, ip.v6, traffic_class_of(dscp, static_cast<Ecn>(old_class & 3)));
    if (ip.v6) {
        store_be(header + ip_field::kPayloadLength.kFirst / 8, static_cast<std::uint16_t>(end - ip.payload));
    } else {
        replace_word(header, ip_field::kTotalLength.kFirst / 8, static_cast<std::uint16_t>(end - header));
    }
    return pad_frame(frame, static_cast<std::size_t>(end - frame));
}

std::uint32_t trim(std::byte* frame, const Envelope& envelope, std::uint8_t dscp) {
    return trim(frame, envelope, dscp, kDefaultTrimSize + (starts_with_tss(envelope.body) ? Tss::size(true) : 0));
}

std::uint64_t flow_hash(const IpView& ip, std::uint64_t salt) {
    const bool has_ports =
        ip.plain && ip.payload_size >= 4 && ip.protocol != kProtocolIcmp && ip.protocol != kProtocolIcmpV6;
    const std::uint64_t ports = has_ports ? load_be<std::uint32_t>(ip.payload) : 0;
    return mix_bits(ip.destination().hash(ip.source().hash(salt)) ^ (ports << 8 | ip.protocol));
}

}  // namespace spindrift::wire
