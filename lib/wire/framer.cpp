#include "wire/framer.hpp"

#include "wire/csig.hpp"

namespace spindrift::wire {

Framer::Framer(const Route& route, const Format& format)
    : udp_port_{format.udp_port},
      protocol_{format.form == Form::udp ? kProtocolUdp : format.ip_protocol},
      csig_{format.csig},
      csig_signal_{format.csig_signal} {
    const bool ufh = format.form == Form::ufh32;
    header_ = ufh ? Header::ufh32 : route.source.is_v4() ? Header::ipv4 : Header::ipv6;
    is_plain_ipv4_ = header_ == Header::ipv4 && csig_ == CsigForm::off;
    const std::size_t tags_size = (route.vlan ? kVlanTagSize : 0) + tag_size(csig_);
    const std::size_t entropy_size = ufh ? kUfhEntropySize : protocol_ == kProtocolUdp ? kUdpSize : kEntropyHeaderSize;
    ip_payload_at_ = static_cast<std::uint8_t>(kEthernetSize + tags_size + header_size());
    body_at_ = static_cast<std::uint8_t>(ip_payload_at_ + entropy_size);
    if (format.secured()) {
        body_at_ = static_cast<std::uint8_t>(body_at_ + Tss::size(format.protection == Protection::tss));
        trailer_size_ = Tss::kTagSize;
    } else if (format.protection == Protection::crc || ufh) {  // UFH has no other check of its addresses
        trailer_size_ = kCrcSize;
    }

    if (format.form == Form::udp && csig_ == CsigForm::off && trailer_size_ == kCrcSize && Crc32c::has_instruction())
        shape_ = header_ == Header::ipv4 ? Shape::ipv4 : Shape::ipv6;

    store_be(&macs_and_tag_[12], kEtherTypeVlan);
    store_be(&macs_and_tag_[14], route.vlan.value_or(0));
    if (ufh) {
        using namespace ufh_field;
        const auto address = [](const IpAddress& ip) { return load_be<std::uint32_t>(ip.bytes().last(4).data()); };
        store_word(macs_and_tag_.data(), kLead(kLocallyAdministered), kDestination32(address(route.destination)),
                   kHopLimit(kUfhHops), kLocalMac(kLocallyAdministered));
        store_word(macs_and_tag_.data(), kSource32(address(route.source)));
        crc_of_addresses_.add(invariant_part(macs_and_tag_.data()));
        return;
    }
    std::ranges::copy(route.destination_mac, macs_and_tag_.begin());
    std::ranges::copy(route.source_mac, macs_and_tag_.begin() + 6);
    const auto source_end = std::ranges::copy(route.source.bytes(), addresses_.begin()).out;
    crc_of_addresses_.add({addresses_.begin(), std::ranges::copy(route.destination.bytes(), source_end).out});

    constexpr std::uint32_t kVersionAndFlags = 0x4500 + 0x4000;
    constant_sum_ = kVersionAndFlags + (kHops << 8 | protocol_) + sum_words(std::span{addresses_}.first(8));
}

std::uint32_t Framer::finish(std::byte* frame, std::byte* end, Stamp stamp) const {
    return finish(frame, end, {}, stamp);
}

std::uint32_t Framer::finish_other(std::byte* frame, std::byte* end, Bytes payload, Stamp stamp) const {
    std::size_t length = length_of(frame, end, payload);
    if (header_ == Header::ufh32) {
        length = finish_ufh32(frame, end, payload, stamp);
    } else {
        std::byte* const ip_payload = frame + ip_payload_at_;
        header_ == Header::ipv4 ? write_ipv4(frame, ip_payload, protocol_, length - ip_payload_at_, stamp)
                                : write_ipv6(frame, ip_payload, protocol_, length - ip_payload_at_, stamp);
        finish(ip_payload, end, payload);
    }
    if (csig_ != CsigForm::off) {
        std::byte* const ether_type = frame + ip_payload_at_ - header_size() - sizeof kEtherTypeIpv4;
        std::byte* const tag = ether_type - tag_size(csig_);
        if (stamp.ecn != Ecn::not_capable) {
            write(tag, CsigTag::fresh(csig_, csig_signal_));
        } else {  // a short reply, which closes up over the room for the tag
            std::memmove(tag, ether_type, length - static_cast<std::size_t>(ether_type - frame));
            length -= tag_size(csig_);
        }
    }
    return pad_frame(frame, length);
}

// With no length in the header the trailer must end the frame, so padding goes before it. Tags do not count, since
// any switch may remove one. Gives the length.
std::size_t Framer::finish_ufh32(std::byte* frame, std::byte* end, Bytes payload, Stamp stamp) const {
    std::byte* const entropy = frame + ip_payload_at_;
    write_ethernet(frame, entropy, kEtherTypeUfh);
    frame[ufh_field::kTrafficClass.kFirst / 8] = std::byte{traffic_class_of(stamp.dscp, stamp.ecn)};
    store_be(entropy, stamp.entropy);

    std::byte* const least_end = entropy + (kMinFrame - kEthernetSize - trailer_size_);
    if (end + payload.size() < least_end) {
        copy_bytes(end, payload);
        std::fill(end + payload.size(), least_end, std::byte{0});
        end = least_end;
        payload = {};
    }
    finish(entropy, end, payload);
    return length_of(frame, end, payload);
}

std::size_t Framer::ip_overhead() const { return overhead() - ip_payload_at_ + header_size() + tag_size(csig_); }

std::size_t Framer::header_size() const {
    return header_ == Header::ipv4 ? kIpv4Size : header_ == Header::ipv6 ? kIpv6Size : 0;
}

}  // namespace spindrift::wire
