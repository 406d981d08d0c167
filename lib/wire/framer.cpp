#include "wire/framer.hpp"

namespace spindrift::wire {

Framer::Framer(const Route& route, const Format& format)
    : udp_port_{format.udp_port},
      protocol_{format.form == Form::udp ? kProtocolUdp : format.ip_protocol},
      trailer_size_{static_cast<std::uint8_t>(format.protection == Protection::crc ? kCrcSize : 0)},
      v6_{!route.source.is_v4()} {
    const std::size_t ip_at = kEthernetSize + (route.vlan ? kVlanTagSize : 0);
    ip_payload_at_ = static_cast<std::uint8_t>(ip_at + (v6_ ? kIpv6Size : kIpv4Size));
    body_at_ = static_cast<std::uint8_t>(ip_payload_at_ + (protocol_ == kProtocolUdp ? kUdpSize : kEntropyHeaderSize));
    if (format.secured()) {
        body_at_ = static_cast<std::uint8_t>(body_at_ + Tss::size(format.protection == Protection::tss));
        trailer_size_ = Tss::kTagSize;
    }

    std::ranges::copy(route.destination_mac, macs_and_tag_.begin());
    std::ranges::copy(route.source_mac, macs_and_tag_.begin() + 6);
    store_be(&macs_and_tag_[12], kEtherTypeVlan);
    store_be(&macs_and_tag_[14], route.vlan.value_or(0));
    const auto source_end = std::ranges::copy(route.source.bytes(), addresses_.begin()).out;
    crc_of_addresses_.add({addresses_.begin(), std::ranges::copy(route.destination.bytes(), source_end).out});

    constexpr std::uint32_t kVersionAndFlags = 0x4500 + 0x4000;
    constant_sum_ = kVersionAndFlags + (kHops << 8 | protocol_) + sum_words(std::span{addresses_}.first(8));
}

std::uint32_t Framer::seal(std::byte* frame, std::byte* end, Stamp stamp) const { return seal(frame, end, {}, stamp); }

}  // namespace spindrift::wire
