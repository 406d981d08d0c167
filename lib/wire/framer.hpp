#pragma once

#include <array>

#include "wire/envelope.hpp"
#include "wire/tss.hpp"

namespace spindrift::wire {

// Both addresses are of one family, which for UFH_32 is IPv4.
struct Route {
    MacAddress source_mac{};
    MacAddress destination_mac{};
    std::optional<std::uint16_t> vlan;
    IpAddress source;
    IpAddress destination;
};

// What differs in the envelope from one packet to the next.
struct Stamp {
    std::uint16_t entropy = 0;
    std::uint8_t dscp = 0;
    Ecn ecn = Ecn::not_capable;  // a CSIG tag goes on capable frames alone, since only they are reported on
};

constexpr Stamp stamp_of(std::uint16_t entropy, std::uint8_t traffic_class) {
    return {entropy, static_cast<std::uint8_t>(traffic_class >> 2), static_cast<Ecn>(traffic_class & 3)};
}

// The envelopes for which code is specialised: UDP with a CRC and no CSIG tag, on a VLAN or not.
enum class Shape : std::uint8_t { ipv4, ipv6, other };

// The envelope of frames to one peer, worked out once. To make a frame in a port's buffer:
//
//     std::byte* at = write(framer.body(frame), Request{...});
//     at = write(at, StandardRequest{...});
//     length = framer.finish(frame, at, payload, {.entropy = 7, .dscp = 10});
class Framer {
public:
    // The most that a frame adds to its PDS header, SES header and payload, apart from a CSIG tag.
    static constexpr std::size_t kMaxOverhead =
        kEthernetSize + kVlanTagSize + kIpv6Size + kUdpSize + Tss::size(true) + Tss::kTagSize;

    Framer() = default;
    Framer(const Route& route, const Format& format);

    std::byte* body(std::byte* frame) const { return frame + body_at_; }
    Shape shape() const { return shape_; }
    std::size_t overhead() const { return std::size_t{body_at_} + trailer_size_; }
    std::size_t ip_overhead() const;  // what counts against an MTU: all but Ethernet and its VLAN tag
    // What the receiver's Envelope::nominal_size() will be.
    std::uint32_t nominal_size(std::size_t body_size) const {
        return static_cast<std::uint32_t>(overhead() - ip_payload_at_ + body_size + kNominalOverhead);
    }

    // Completes a frame whose body has been written up to `end`: appends the payload, and adds the envelope, the CRC
    // and the padding. Gives the frame's length. Under TSS the frame goes to a tss::Sealer next, and the payload with
    // it, since encrypting is then the copy.
    [[gnu::always_inline]] std::uint32_t finish(std::byte* frame, std::byte* end, Bytes payload, Stamp stamp) const {
        if (!is_plain_ipv4_) [[unlikely]]
            return finish_other(frame, end, payload, stamp);
        const std::size_t length = length_of(frame, end, payload);
        std::byte* const ip_payload = frame + ip_payload_at_;
        write_ipv4(frame, ip_payload, protocol_, length - ip_payload_at_, stamp);
        finish(ip_payload, end, payload);
        return pad_frame(frame, length);
    }

    // The same in a third of the steps for a known shape. `Words` are the sizes of the stores that wrote the body, and
    // add up to its size.
    static constexpr std::size_t shaped_nominal_size(std::size_t body_size) {
        return kUdpSize + body_size + kCrcSize + kNominalOverhead;
    }
    template <Shape Known, std::size_t... Words>
    [[gnu::always_inline]] std::uint32_t finish_as(std::byte* frame, std::byte* body, Bytes payload,
                                                   Stamp stamp) const {
        static_assert(kEthernetSize + kIpv4Size + kUdpSize + (Words + ...) + kCrcSize >= kMinFrame);
        std::byte* const udp = body - kUdpSize;
        std::byte* const end = body + (Words + ...);
        const std::size_t size = kUdpSize + (Words + ...) + payload.size() + kCrcSize;
        Crc32c crc = crc_of_addresses_;
        Known == Shape::ipv4 ? write_ipv4(frame, udp, kProtocolUdp, size, stamp)
                             : write_ipv6(frame, udp, kProtocolUdp, size, stamp);
        crc.add_as_stored<kUdpSize, Words...>(udp);
        if (payload.size() == sizeof(std::uint64_t)) {
            std::memcpy(end, payload.data(), sizeof(std::uint64_t));
            crc.add_as_stored<sizeof(std::uint64_t)>(end);
        } else if (!payload.empty()) {
            crc.add_and_copy(end, payload);
        }
        store_be(end + payload.size(), crc.value());
        return static_cast<std::uint32_t>(udp + size - frame);
    }

    // The same for a body that is all in place. Not inlined: for control traffic, and gathered payloads.
    std::uint32_t finish(std::byte* frame, std::byte* end, Stamp stamp) const;

private:
    static constexpr std::uint8_t kHops = 64;

    enum class Header : std::uint8_t { ipv4, ipv6, ufh32 };

    std::size_t length_of(const std::byte* frame, const std::byte* end, Bytes payload) const {
        return static_cast<std::size_t>(end - frame) + payload.size() + trailer_size_;
    }

    // Each writes all that comes before the body. `payload` is where the IP header ends, and `size` what follows it.
    [[gnu::always_inline]] void write_ipv4(std::byte* frame, std::byte* payload, std::uint8_t protocol,
                                           std::size_t size, Stamp stamp) const {
        using namespace ip_field;
        // A store through std::byte may alias any member, so each is read once, first.

        const std::uint16_t udp_port = udp_port_;
        const std::uint8_t traffic_class = traffic_class_of(stamp.dscp, stamp.ecn);
        const auto payload_size = static_cast<std::uint16_t>(size);
        std::byte* const ip = payload - kIpv4Size;
        const auto total = static_cast<std::uint16_t>(payload_size + kIpv4Size);
        const std::uint16_t checksum = finish_checksum(constant_sum_ + traffic_class + total);
        write_ethernet(frame, ip, kEtherTypeIpv4);
        store_word(ip, kVersion(4), kHeaderWords(5), kTos(traffic_class), kTotalLength(total), kDontFragment(true));
        store_word(ip, kTtl(kHops), kProtocol(protocol), kChecksum(checksum));
        std::memcpy(ip + kIpv4AddressesAt, addresses_.data(), 8);
        write_entropy(payload, protocol, stamp.entropy, udp_port, payload_size);
    }
    [[gnu::always_inline]] void write_ipv6(std::byte* frame, std::byte* payload, std::uint8_t protocol,
                                           std::size_t size, Stamp stamp) const {
        using namespace ip_field;
        const auto payload_size = static_cast<std::uint16_t>(size);
        std::byte* const ip = payload - kIpv6Size;
        write_ethernet(frame, ip, kEtherTypeIpv6);
        store_word(ip, kVersion(6), kTrafficClass(traffic_class_of(stamp.dscp, stamp.ecn)),
                   kPayloadLength(payload_size), kNextProtocol(protocol), kHopLimit(kHops));
        std::memcpy(ip + kIpv6AddressesAt, addresses_.data(), 32);
        write_entropy(payload, protocol, stamp.entropy, udp_port_, payload_size);
    }

    [[gnu::always_inline]] static void write_entropy(std::byte* at, std::uint8_t protocol, std::uint16_t entropy,
                                                     std::uint16_t udp_port, std::uint16_t size) {
        using namespace ip_field;
        if (protocol == kProtocolUdp) [[likely]] {
            store_word(at, kSourcePort(entropy), kDestinationPort(udp_port), kUdpLength(size));
        } else {
            store_word(at, kEntropy(entropy));
        }
    }

    [[gnu::always_inline]] void finish(const std::byte* ip_payload, std::byte* end, Bytes payload) const {
        if (trailer_size_ == kCrcSize) [[likely]] {
            Crc32c crc = crc_of_addresses_;
            store_be(end + payload.size(), crc.add_just_written({ip_payload, end}).add_and_copy(end, payload).value());
        } else if (trailer_size_ == 0) {
            copy_bytes(end, payload);
        }
    }

    // IPv6, UFH_32, and whatever has a CSIG tag.
    std::uint32_t finish_other(std::byte* frame, std::byte* end, Bytes payload, Stamp stamp) const;
    std::size_t finish_ufh32(std::byte* frame, std::byte* end, Bytes payload, Stamp stamp) const;
    std::size_t header_size() const;

    // Without a VLAN, what comes next overwrites its tag.
    void write_ethernet(std::byte* frame, std::byte* ip, std::uint16_t ether_type) const {
        std::memcpy(frame, macs_and_tag_.data(), macs_and_tag_.size());
        store_be(ip - 2, ether_type);
    }

    Crc32c crc_of_addresses_;         // or of what does not change in the UFH
    std::uint32_t constant_sum_ = 0;  // of the IPv4 header's words that never change
    std::uint16_t udp_port_ = 0;
    std::uint8_t protocol_ = 0;
    std::uint8_t ip_payload_at_ = 0;
    std::uint8_t body_at_ = 0;
    std::uint8_t trailer_size_ = 0;
    Shape shape_ = Shape::other;
    bool is_plain_ipv4_ : 1 = true;
    Header header_ : 2 = Header::ipv4;
    CsigForm csig_ : 2 = CsigForm::off;
    CsigSignal csig_signal_ : 2 = CsigSignal::delay;
    std::array<std::byte, 16> macs_and_tag_{};  // or the UFH in place of the MAC addresses
    std::array<std::byte, 32> addresses_{};
};

static_assert(sizeof(Framer) <= 64);

}  // namespace spindrift::wire
