#include "wire/discovery.hpp"

#include "wire/endpoints.hpp"

namespace spindrift::wire {
namespace {

// ARP for IPv4 over Ethernet (RFC 826). The first word holds both protocols, both address sizes and the operation.
constexpr std::uint64_t kArpRequest = 0x0001'0800'0604'0001;
constexpr std::uint64_t kArpReply = kArpRequest + 1;
constexpr std::size_t kArpSenderAt = 8;  // a MAC address, then an IP address
constexpr std::size_t kArpTargetAt = 18;
constexpr std::size_t kArpSize = 28;

constexpr Field<std::uint8_t, 0> kIcmpType{};
constexpr Field<std::uint8_t, 1> kIcmpCode{};
constexpr std::size_t kIcmpChecksumAt = 2;
constexpr std::size_t kIcmpSize = 8;

// Neighbour discovery (RFC 4861).
constexpr std::uint8_t kSolicitation = 135;
constexpr std::uint8_t kAdvertisement = 136;
constexpr std::uint8_t kUnrouted = 255;  // the hop limit that proves a sender to be on the link
constexpr std::uint32_t kSolicited = 0x4000'0000;
constexpr std::uint32_t kOverride = 0x2000'0000;
constexpr std::uint16_t kSourceMacOption = 0x0101;  // the type, and a length of one unit
constexpr std::uint16_t kTargetMacOption = 0x0201;
constexpr std::size_t kOptionUnit = 8;
constexpr std::size_t kOptionsAt = kIcmpSize + 16;

constexpr std::size_t kMacSize = sizeof(MacAddress);
constexpr auto kBroadcast = std::bit_cast<MacAddress>(std::array<std::uint8_t, 6>{0xff, 0xff, 0xff, 0xff, 0xff, 0xff});

MacAddress mac_at(const std::byte* at) {
    MacAddress mac;
    std::memcpy(mac.data(), at, mac.size());
    return mac;
}

bool is_unicast(const MacAddress& mac) { return (mac[0] & std::byte{1}) == std::byte{} && mac != MacAddress{}; }

std::byte* append(std::byte* at, Bytes bytes) { return std::ranges::copy(bytes, at).out; }

std::uint16_t icmp_checksum(const IpView& ip) {
    const auto size = static_cast<std::uint32_t>(ip.payload_size);
    const std::uint32_t pseudo_header = ip.v6 ? sum_words({ip.addresses(), 32}) + size + kProtocolIcmpV6 : 0;
    return finish_checksum(pseudo_header + sum_words({ip.payload, size}));
}

std::optional<IpView> any_icmp(Bytes frame) {
    IpView ip{};
    if (parse_ip(frame, ip) != Reject::none || !ip.plain || !ip.whole || ip.payload_size < kIcmpSize) return {};
    if (ip.protocol != (ip.v6 ? kProtocolIcmpV6 : kProtocolIcmp)) return {};
    return ip.checksum_holds() && icmp_checksum(ip) == 0 ? std::optional{ip} : std::nullopt;
}

// `rest` is what follows the type, the code and the checksum. To the framer, those four bytes are an entropy header.
std::uint32_t write_icmp(std::byte* frame, const Route& route, std::uint8_t type, Bytes rest) {
    const std::uint8_t protocol = route.source.is_v4() ? kProtocolIcmp : kProtocolIcmpV6;
    const Framer framer{route, {.form = Form::ip_only, .protection = Protection::none, .ip_protocol = protocol}};
    const Stamp type_and_code{.entropy = static_cast<std::uint16_t>(type << 8)};
    const std::uint32_t length = framer.finish(frame, append(framer.body(frame), rest), type_and_code);
    IpView ip{};
    if (parse_ip({frame, length}, ip) != Reject::none) return 0;
    if (ip.v6) frame[ip.header - frame + ip_field::kHopLimit.kFirst / 8] = std::byte{kUnrouted};
    store_be(frame + (ip.payload - frame) + kIcmpChecksumAt, icmp_checksum(ip));
    return length;
}

// Where a message goes.
struct Recipient {
    IpAddress address;
    MacAddress mac;
};

Recipient multicast(std::uint64_t low_half) {
    std::array<std::byte, 16> address{std::byte{0xff}, std::byte{0x02}};
    store_be(&address[8], low_half);
    MacAddress mac{std::byte{0x33}, std::byte{0x33}};
    store_be(&mac[2], static_cast<std::uint32_t>(low_half));
    return {IpAddress::v6_at(address.data()), mac};
}

Recipient all_nodes() { return multicast(1); }

Recipient solicited_nodes(const IpAddress& wanted) {
    return multicast(0x1'ff00'0000 | load_be<std::uint32_t>(&wanted.bytes()[12]));
}

std::uint32_t write_neighbour_message(std::byte* frame, const LinkAddress& from, const Recipient& to, std::uint8_t type,
                                      std::uint32_t flags, const IpAddress& target) {
    std::array<std::byte, 4 + 16 + kOptionUnit> rest{};
    store_be(rest.data(), flags);
    std::byte* end = append(&rest[4], target.bytes());
    if (from.address != IpAddress{}) {
        store_be(end, type == kSolicitation ? kSourceMacOption : kTargetMacOption);
        end = append(end + 2, from.mac);
    }
    return write_icmp(frame, {from.mac, to.mac, from.vlan, from.address, to.address}, type, {rest.data(), end});
}

std::uint32_t write_arp(std::byte* frame, const LinkAddress& from, const Recipient& to, std::uint64_t operation) {
    std::byte* at = append(append(frame, to.mac), from.mac);
    if (from.vlan) {
        store_be(at, std::uint32_t{kEtherTypeVlan} << 16 | *from.vlan);
        at += kVlanTagSize;
    }
    store_be(at, kEtherTypeArp);
    store_be(at + 2, operation);
    at = append(append(at + 2 + kArpSenderAt, from.mac), from.address.bytes());
    at = append(append(at, operation == kArpReply ? to.mac : MacAddress{}), to.address.bytes());
    return pad_frame(frame, static_cast<std::size_t>(at - frame));
}

std::optional<Discovery> parse_arp(Bytes arp) {
    if (arp.size() < kArpSize) return {};
    const auto operation = load_be<std::uint64_t>(arp.data());
    if (operation != kArpRequest && operation != kArpReply) return {};
    Discovery found{.sender = IpAddress::v4_at(&arp[kArpSenderAt + kMacSize]), .mac = mac_at(&arp[kArpSenderAt])};
    if (found.sender == IpAddress::v4(0)) found.sender.reset();
    if (operation == kArpRequest) found.wanted = IpAddress::v4_at(&arp[kArpTargetAt + kMacSize]);
    return found;
}

std::optional<Discovery> parse_neighbour_message(Bytes frame) {
    const std::optional<IpView> ip = any_icmp(frame);
    if (!ip || !ip->v6 || ip->payload_size < kOptionsAt || ip_field::kHopLimit.read(ip->header) != kUnrouted) return {};
    const std::uint8_t type = kIcmpType.read(ip->payload);
    if ((type != kSolicitation && type != kAdvertisement) || kIcmpCode.read(ip->payload) != 0) return {};
    const IpAddress target = IpAddress::v6_at(ip->payload + kIcmpSize);
    if (target.is_v4() || ip->source().is_v4()) return {};

    Discovery found{.sender = type == kSolicitation ? ip->source() : target, .mac = mac_at(&frame[kMacSize])};
    if (found.sender == IpAddress{}) found.sender.reset();
    if (type == kSolicitation) found.wanted = target;
    for (Bytes options{ip->payload + kOptionsAt, ip->payload_size - kOptionsAt}; options.size() >= kOptionUnit;) {
        const std::size_t size = kOptionUnit * std::to_integer<std::size_t>(options[1]);
        if (size == 0 || size > options.size()) return {};
        const std::uint16_t wanted_option = type == kSolicitation ? kSourceMacOption : kTargetMacOption;
        if (load_be<std::uint16_t>(options.data()) == wanted_option) found.mac = mac_at(&options[2]);
        options = options.subspan(size);
    }
    return found;
}

}  // namespace

std::optional<Discovery> parse_discovery(Bytes frame) {
    EthernetView ethernet{};
    if (parse_ethernet(frame, ethernet) != Reject::none) return {};
    const std::optional<Discovery> found =
        ethernet.ether_type == kEtherTypeArp ? parse_arp(frame.subspan(ethernet.size)) : parse_neighbour_message(frame);
    return found && is_unicast(found->mac) ? found : std::nullopt;
}

std::uint32_t write_question(std::byte* frame, const LinkAddress& self, const IpAddress& wanted,
                             std::optional<MacAddress> only) {
    if (wanted.is_v4()) return write_arp(frame, self, {wanted, only.value_or(kBroadcast)}, kArpRequest);
    return write_neighbour_message(frame, self, only ? Recipient{wanted, *only} : solicited_nodes(wanted),
                                   kSolicitation, 0, wanted);
}

std::uint32_t write_probe(std::byte* frame, const LinkAddress& self) {
    const IpAddress nobody = self.address.is_v4() ? IpAddress::v4(0) : IpAddress{};
    return write_question(frame, {nobody, self.mac, self.vlan}, self.address);
}

std::uint32_t write_answer(std::byte* frame, const LinkAddress& self, const Discovery& question) {
    if (self.address.is_v4()) {
        return write_arp(frame, self, {question.sender.value_or(IpAddress::v4(0)), question.mac}, kArpReply);
    }
    if (!question.sender) return write_announcement(frame, self);
    return write_neighbour_message(frame, self, {*question.sender, question.mac}, kAdvertisement,
                                   kSolicited | kOverride, self.address);
}

std::uint32_t write_announcement(std::byte* frame, const LinkAddress& self) {
    if (self.address.is_v4()) return write_question(frame, self, self.address);
    return write_neighbour_message(frame, self, all_nodes(), kAdvertisement, kOverride, self.address);
}

std::optional<IpView> parse_icmp(Bytes frame, const IpAddress& self) {
    const std::optional<IpView> ip = any_icmp(frame);
    // An IPv6 header may hold a mapped IPv4 address, which would compare equal to the real one.
    const bool ours = ip && ip->destination() == self && ip->v6 != self.is_v4() && ip->v6 != ip->source().is_v4();
    return ours ? ip : std::nullopt;
}

bool is_ping(const IpView& icmp) {
    return kIcmpType.read(icmp.payload) == (icmp.v6 ? 128 : 8) && kIcmpCode.read(icmp.payload) == 0;
}

std::uint32_t write_ping_reply(std::byte* frame, const LinkAddress& self, Bytes request, const IpView& icmp) {
    return write_icmp(frame, {self.mac, mac_at(&request[kMacSize]), self.vlan, self.address, icmp.source()},
                      icmp.v6 ? 129 : 0, Bytes{icmp.payload, icmp.payload_size}.subspan(4));
}

std::optional<TooBig> parse_too_big(const IpView& icmp, const Format& format) {
    constexpr std::uint16_t kFragmentationNeeded = 0x0304;  // the type and the code
    constexpr std::uint16_t kPacketTooBig = 0x0200;
    const std::size_t header_size = icmp.v6 ? kIpv6Size : kIpv4Size;
    if (load_be<std::uint16_t>(icmp.payload) != (icmp.v6 ? kPacketTooBig : kFragmentationNeeded)) return {};
    if (icmp.payload_size < kIcmpSize + header_size + kUdpSize) return {};

    using namespace ip_field;
    const IpView quoted{.header = icmp.payload + kIcmpSize, .v4 = icmp.v4, .v6 = icmp.v6};
    const std::uint8_t protocol = icmp.v6 ? kNextProtocol.read(quoted.header) : kProtocol.read(quoted.header);
    const auto slot = static_cast<std::uint16_t>(kDestinationPort.read(quoted.header + header_size) - format.udp_port);
    const bool uet =
        format.form == Form::udp ? protocol == kProtocolUdp && slot < kSlots : protocol == format.ip_protocol;
    if (!uet || quoted.source() != icmp.destination()) return {};
    if (!icmp.v6)
        return TooBig{quoted.destination(), kTotalLength.read(quoted.header), load_be<std::uint16_t>(icmp.payload + 6)};
    return TooBig{quoted.destination(), static_cast<std::uint32_t>(kIpv6Size + kPayloadLength.read(quoted.header)),
                  load_be<std::uint32_t>(icmp.payload + 4)};
}

}  // namespace spindrift::wire
