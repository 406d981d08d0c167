#include "drivers/packet/port.hpp"

#include <fmt/core.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>

#include "base/descriptor.hpp"
#include "base/error.hpp"

#include "drivers/interface.hpp"
#include "drivers/socket_port.hpp"

namespace spindrift::packet {
namespace {

using namespace port;
using settings::Settings;
using Socket = CloseOnForkDescriptor;

constexpr std::uint32_t kLargestMtu = 9000;
constexpr int kSendBytes = 4 << 20;

// The virtio-net header before each message, by which the kernel and we leave segmentation to each other. The kernel's
// own declaration does not compile as C++.
struct Offload {
    static constexpr std::uint8_t kNeedsChecksum = 1;
    static constexpr std::uint8_t kUdpSegments = 5;

    std::uint8_t flags;
    std::uint8_t segmentation;
    std::uint16_t header_size;
    std::uint16_t segment_size;
    std::uint16_t checksum_start;
    std::uint16_t checksum_offset;
};

// Spares us copies of the TCP traffic of other programs.
constexpr auto kAllButTcp = std::to_array<sock_filter>({
    BPF_STMT(BPF_LD | BPF_H | BPF_ABS, 12),
    BPF_JUMP(BPF_JMP | BPF_JEQ, ETH_P_IP, 0, 2),
    BPF_STMT(BPF_LD | BPF_B | BPF_ABS, ETH_HLEN + 9),
    BPF_STMT(BPF_JMP | BPF_JA, 2),
    BPF_JUMP(BPF_JMP | BPF_JEQ, ETH_P_IPV6, 0, 3),
    BPF_STMT(BPF_LD | BPF_B | BPF_ABS, ETH_HLEN + 6),
    BPF_JUMP(BPF_JMP | BPF_JEQ, IPPROTO_TCP, 0, 1),
    BPF_STMT(BPF_RET, 0),
    BPF_STMT(BPF_RET, UINT32_MAX),
});

// Makes a frame's headers those of one datagram with this payload, for the kernel to cut up and to sum.
Offload stretch_headers(std::byte* frame, const wire::IpView& ip, std::size_t payload, std::size_t segment) {
    using namespace wire::ip_field;
    std::byte* const header = frame + (ip.header - frame);
    std::byte* const udp = frame + (ip.payload - frame);
    const auto length = static_cast<std::uint16_t>(wire::kUdpSize + payload);
    if (ip.v6) {
        store_be(header + kPayloadLength.kFirst / 8, length);
    } else {
        store_be(header + kTotalLength.kFirst / 8, static_cast<std::uint16_t>(wire::kIpv4Size + length));
        store_be(header + kChecksum.kFirst / 8, std::uint16_t{0});
        store_be(header + kChecksum.kFirst / 8, wire::finish_checksum(wire::sum_words({header, udp})));
    }
    store_be(udp + kUdpLength.kFirst / 8, length);
    store_be(udp + kUdpChecksum.kFirst / 8,
             static_cast<std::uint16_t>(~wire::finish_checksum(drivers::pseudo_header_sum(ip, length))));
    const auto start = static_cast<std::uint16_t>(udp - frame);
    return {Offload::kNeedsChecksum,
            Offload::kUdpSegments,
            static_cast<std::uint16_t>(start + wire::kUdpSize),
            static_cast<std::uint16_t>(segment),
            start,
            kUdpChecksum.kFirst / 8};
}

// On a virtual link, the sender's kernel leaves that to a NIC which never comes.
void finish_checksum(const Offload& offload, MutableBytes frame) {
    const std::size_t at = std::size_t{offload.checksum_start} + offload.checksum_offset;
    if ((offload.flags & Offload::kNeedsChecksum) != 0 && at + sizeof(std::uint16_t) <= frame.size())
        drivers::store_checksum(&frame[at], frame.subspan(offload.checksum_start));
}

// The kernel takes a frame's VLAN tag off. This puts it back, in the bytes before the frame.
Bytes with_vlan_tag(msghdr& message, MutableBytes frame) {
    tpacket_auxdata about{};
    if (const cmsghdr* control = CMSG_FIRSTHDR(&message)) std::memcpy(&about, CMSG_DATA(control), sizeof about);
    if ((about.tp_status & TP_STATUS_VLAN_VALID) == 0) return frame;
    std::byte* const start = frame.data() - wire::kVlanTagSize;
    std::memmove(start, frame.data(), 2 * sizeof(MacAddress));
    store_be(start + 2 * sizeof(MacAddress), std::uint32_t{wire::kEtherTypeVlan} << 16 | about.tp_vlan_tci);
    return {start, frame.size() + wire::kVlanTagSize};
}

class PacketPort final : public drivers::SocketPort {
public:
    PacketPort(Socket socket, drivers::Interface interface, std::uint32_t mtu, Socket address_claim, bool forwards)
        : SocketPort{std::move(socket), mtu},
          interface_{std::move(interface)},
          address_claim_{std::move(address_claim)},
          forwards_{forwards} {}

    bool link_up() override { return interface_.running(); }

private:
    int address(Outgoing& outgoing, msghdr& message) override {
        const std::span<iovec> pieces{outgoing.payloads.data() - 1, outgoing.payloads.size() + 1};
        std::byte* const frame = outgoing.frame.data();
        Offload offload{};
        if (outgoing.payloads.size() > 1) {
            offload = stretch_headers(frame, *outgoing.ip, outgoing.bytes, pieces[1].iov_len);
            pieces[1] = {frame, offload.header_size + pieces[1].iov_len};
        } else {
            pieces[1] = {frame, outgoing.frame.size()};
        }
        pieces[0] = {std::memcpy(&outgoing.scratch, &offload, sizeof offload), sizeof offload};
        message = {.msg_iov = pieces.data(), .msg_iovlen = pieces.size()};
        return descriptor();
    }

    Bytes open(msghdr& message, MutableBytes data) override {
        Offload offload{};
        if (data.size() < sizeof offload + wire::kEthernetSize) return {};
        std::memcpy(&offload, data.data(), sizeof offload);
        data = data.subspan(sizeof offload);
        if (forwards_ && offload.segmentation == 0) finish_checksum(offload, data);
        const Bytes frame = with_vlan_tag(message, data);
        if (offload.segmentation == 0) return frame;
        wire::IpView ip;
        if (offload.segmentation != Offload::kUdpSegments || wire::parse_ip(frame, ip) != wire::Reject::none ||
            !ip.plain || ip.payload_size < wire::kUdpSize) {
            return {};
        }
        wire::Route route{.vlan = wire::vlan_of(frame), .source = ip.source(), .destination = ip.destination()};
        if (route.source.is_v4() != ip.v4 || route.destination.is_v4() != ip.v4) return {};
        std::ranges::copy(frame.first(sizeof(MacAddress)), route.destination_mac.begin());
        std::ranges::copy(frame.subspan(sizeof(MacAddress), sizeof(MacAddress)), route.source_mac.begin());
        using namespace wire::ip_field;
        split({{route, {.protection = wire::Protection::none, .udp_port = kDestinationPort.read(ip.payload)}},
               wire::stamp_of(kSourcePort.read(ip.payload), ip.traffic_class),
               {ip.payload + wire::kUdpSize, ip.payload_size - wire::kUdpSize},
               offload.segment_size,
               0,
               forwards_ ? Checksum::valid : Checksum::any});
        return {};
    }

    drivers::Interface interface_;
    Socket address_claim_;
    bool forwards_;  // it is a switch's
};

Socket open_socket(const Settings& settings, const std::string& interface) {
    // With protocol zero it hears nothing until it is bound, by when it has its filter.
    Socket socket{[] { return ::socket(AF_PACKET, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, 0); }};
    const auto check = [&](bool done) {
        if (!done) throw InputError{fmt::format("cannot open a packet socket on {}: {}", interface, error_text())};
    };
    using drivers::set_option;
    const int index = static_cast<int>(if_nametoindex(interface.c_str()));
    const auto receive_also = [&](unsigned short kind) {
        check(set_option(socket, SOL_PACKET, PACKET_ADD_MEMBERSHIP, packet_mreq{.mr_ifindex = index, .mr_type = kind}));
    };
    check(static_cast<bool>(socket));
    for (const int option : {PACKET_VNET_HDR, PACKET_AUXDATA, PACKET_IGNORE_OUTGOING})
        check(set_option(socket, SOL_PACKET, option, 1));
    set_option(socket, SOL_SOCKET, SO_SNDBUF, kSendBytes);
    if (uses_ufh(settings.engine)) receive_also(PACKET_MR_PROMISC);
    if (settings.address) {  // A switch has none, and passes everything on.
        if (!settings.address->address.is_v4()) receive_also(PACKET_MR_ALLMULTI);  // for neighbour discovery
        auto filter = kAllButTcp;
        check(set_option(socket, SOL_SOCKET, SO_ATTACH_FILTER, sock_fprog{filter.size(), filter.data()}));
    }
    const sockaddr_ll link{
        .sll_family = AF_PACKET, .sll_protocol = big_endian<std::uint16_t>(ETH_P_ALL), .sll_ifindex = index};
    check(bind(socket.get(), reinterpret_cast<const sockaddr*>(&link), sizeof link) == 0);
    return socket;
}

}  // namespace

LinkEnd open_af_packet(const Settings& settings, std::string_view name) {
    drivers::Interface interface {
        std::string { name }
    };
    drivers::require_capability(CAP_NET_RAW, "CAP_NET_RAW", "af_packet");
    interface.require_up();
    Socket claim = settings.address ? interface.claim(settings.address->address, settings.engine.vlan) : Socket{};
    Socket socket = open_socket(settings, interface.name());
    LinkEnd end{.info = {.description = "af_packet on " + interface.name(),
                         .mac = interface.mac(),
                         .mtu = std::min(interface.mtu(), kLargestMtu),
                         .segments = true,
                         .kernel_answers = settings.address && drivers::kernel_has(settings.address->address)}};
    end.queues.push_back(std::make_unique<PacketPort>(std::move(socket), std::move(interface), end.info.mtu,
                                                      std::move(claim), !settings.address));
    return end;
}

}  // namespace spindrift::packet
