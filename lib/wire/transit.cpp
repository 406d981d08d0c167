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

std::uint8_t traffic_class_now(const IpView& ip) {
    if (ip.ufh != Ufh::none) return ufh_field::kTrafficClass.read(ip.header);
    return ip.v6 ? ip_field::kTrafficClass.read(ip.header) : ip_field::kTos.read(ip.header);
}

void set_traffic_class(std::byte* frame, const IpView& ip, std::uint8_t traffic_class) {
    std::byte* const header = frame + (ip.header - frame);
    const auto word = load_be<std::uint16_t>(header);
    if (ip.ufh != Ufh::none) {
        header[ufh_field::kTrafficClass.kFirst / 8] = std::byte{traffic_class};
    } else if (ip.v6) {
        store_be(header, static_cast<std::uint16_t>((word & 0xf00f) | traffic_class << 4));
    } else {
        replace_word(header, 0, static_cast<std::uint16_t>((word & 0xff00) | traffic_class));
    }
}

}  // namespace

bool mark_congested(std::byte* frame, const IpView& ip) {
    if (ip.ecn() == Ecn::not_capable) return false;
    set_traffic_class(frame, ip, traffic_class_of(ip.dscp(), Ecn::congested));
    return true;
}

std::uint32_t trim(std::byte* frame, const IpView& ip, std::uint8_t dscp, std::size_t keep) {
    std::byte* const header = frame + (ip.header - frame);
    const std::byte* const end = ip.payload + std::min(keep, ip.payload_size);
    // The ECN bits are read again, in case the packet was marked since it was parsed.
    set_traffic_class(frame, ip, traffic_class_of(dscp, static_cast<Ecn>(traffic_class_now(ip) & 3)));
    // From here on it skips the queues, and would report on none that data waits in.
    if (ip.csig_size != 0) {
        CsigTag tag = read_csig(csig_tag_at(ip));
        tag.frozen = true;
        write(frame + (csig_tag_at(ip) - frame), tag);
    }
    if (ip.v6) {
        store_be(header + ip_field::kPayloadLength.kFirst / 8, static_cast<std::uint16_t>(end - ip.payload));
    } else if (ip.v4) {
        replace_word(header, ip_field::kTotalLength.kFirst / 8, static_cast<std::uint16_t>(end - header));
    }
    // A UDP checksum shows that kernels are at work, and one would drop a datagram whose length or checksum is stale.
    if (ip.protocol == kProtocolUdp && end >= ip.payload + kUdpSize && ip_field::kUdpChecksum.read(ip.payload) != 0)
        store_be(frame + (ip.payload - frame) + ip_field::kUdpLength.kFirst / 8,
                 static_cast<std::uint32_t>((end - ip.payload) << 16));
    return pad_frame(frame, static_cast<std::size_t>(end - frame));
}

std::uint32_t trim(std::byte* frame, const Envelope& envelope, std::uint8_t dscp) {
    return trim(frame, envelope, dscp, kDefaultTrimSize + (starts_with_tss(envelope.body) ? Tss::size(true) : 0));
}

bool take_hop(std::byte* frame, const IpView& view) {
    if (view.ufh != Ufh::ufh32) return true;
    if (ufh_field::kHopLimit.read(frame) <= 1) return false;
    std::byte& limit = frame[ufh_field::kHopLimit.kFirst / 8];
    limit = static_cast<std::byte>(std::to_integer<unsigned>(limit) - 0x10);
    return true;
}

void update_csig(std::byte* frame, const IpView& view, std::uint32_t bucket, std::uint16_t locator) {
    CsigTag tag = read_csig(csig_tag_at(view));
    const bool worse = less_is_worse(tag.signal) ? bucket < tag.bucket : bucket > tag.bucket;
    if (tag.frozen || !is_known(tag.signal) || !(worse || (tag.locator == 0 && bucket == tag.bucket))) return;
    tag.bucket = bucket;
    tag.locator = locator;
    write(frame + (csig_tag_at(view) - frame), tag);
}

std::uint32_t strip_csig(MutableBytes frame, const IpView& view) {
    const auto at = static_cast<std::size_t>(csig_tag_at(view) - frame.data());
    const Bytes rest = frame.subspan(at + view.csig_size);
    std::memmove(&frame[at], rest.data(), rest.size());
    return pad_frame(frame.data(), at + rest.size());
}

std::uint64_t flow_hash(const IpView& ip, std::uint64_t salt) {
    const bool has_ports =
        ip.plain && ip.payload_size >= 4 && ip.protocol != kProtocolIcmp && ip.protocol != kProtocolIcmpV6;
    std::uint64_t ports = has_ports && ip.ufh != Ufh::ufh16 ? load_be<std::uint32_t>(ip.payload) : 0;
    if (ip.ufh == Ufh::ufh32) ports >>= 8 * kUfhEntropySize;
    return mix_bits(ip.destination().hash(ip.source().hash(salt)) ^ (ports << 8 | ip.protocol));
}

}  // namespace spindrift::wire
