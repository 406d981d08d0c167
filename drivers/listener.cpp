#include "drivers/listener.hpp"

#include <linux/filter.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>
#include <sys/socket.h>

#include "base/error.hpp"
#include "wire/ip.hpp"

namespace spindrift::drivers {
namespace {

constexpr Duration kListenInterval = std::chrono::microseconds{500};  // It takes a system call.

std::vector<sock_filter> filter_for(bool v4, std::uint16_t vlan) {
    std::vector<sock_filter> program;
    const auto add = [&](std::uint16_t code, std::uint32_t operand, std::uint8_t skipped_if_true = 0,
                         std::uint8_t skipped_if_false = 0) {
        program.push_back({code, skipped_if_true, skipped_if_false, operand});
    };
    const auto load = [&](std::int32_t at) { add(BPF_LD | BPF_B | BPF_ABS, at); };
    const auto keep_if = [&](std::uint32_t value) {
        add(BPF_JMP | BPF_JEQ, value, 0, 1);
        add(BPF_RET, UINT16_MAX);
    };
    const auto drop_unless = [&](std::uint32_t value) {
        add(BPF_JMP | BPF_JEQ, value, 1);
        add(BPF_RET, 0);
    };
    load(SKF_AD_OFF + SKF_AD_VLAN_TAG_PRESENT);
    add(BPF_JMP | BPF_JEQ, 0, 5);
    load(SKF_AD_OFF + SKF_AD_VLAN_TAG);
    add(BPF_ALU | BPF_AND, 0x0fff);
    add(BPF_JMP | BPF_JEQ, 0, 2);
    drop_unless(vlan);

    load(SKF_AD_OFF + SKF_AD_PROTOCOL);
    if (v4) keep_if(ETH_P_ARP);
    drop_unless(v4 ? ETH_P_IP : ETH_P_IPV6);
    load(ETH_HLEN + (v4 ? 9 : 6));
    drop_unless(v4 ? wire::kProtocolIcmp : wire::kProtocolIcmpV6);
    load(static_cast<std::int32_t>(ETH_HLEN + (v4 ? wire::kIpv4Size : wire::kIpv6Size)));
    keep_if(v4 ? ICMP_DEST_UNREACH : ICMP6_PACKET_TOO_BIG);
    if (!v4) {
        keep_if(ND_NEIGHBOR_SOLICIT);
        keep_if(ND_NEIGHBOR_ADVERT);
    }
    add(BPF_RET, 0);
    return program;
}

}  // namespace

// With protocol zero the socket hears nothing until it is bound, by when it has its filter.
Listener::Listener(const Interface& interface, const port::PortInfo& info, std::optional<std::uint16_t> vlan)
    : socket_{[] { return socket(AF_PACKET, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, 0); }} {
    const auto check = [&](bool done) {
        if (!done) throw InputError{"cannot listen for neighbours on {}: {}", interface.name(), error_text()};
    };
    const auto set = [&](int level, int option, const auto& value) {
        check(setsockopt(socket_.get(), level, option, &value, sizeof value) == 0);
    };
    check(static_cast<bool>(socket_));
    const bool v4 = info.address->address.is_v4();
    const int index = static_cast<int>(if_nametoindex(interface.name().c_str()));
    std::vector<sock_filter> filter = filter_for(v4, vlan.value_or(0));
    set(SOL_SOCKET, SO_ATTACH_FILTER, sock_fprog{static_cast<std::uint16_t>(filter.size()), filter.data()});
    set(SOL_PACKET, PACKET_IGNORE_OUTGOING, 1);
    // The NIC passes solicitations only for the kernel's own addresses, unless told otherwise.
    if (!v4 && !info.kernel_answers)
        set(SOL_PACKET, PACKET_ADD_MEMBERSHIP, packet_mreq{.mr_ifindex = index, .mr_type = PACKET_MR_ALLMULTI});
    const sockaddr_ll link{
        .sll_family = AF_PACKET, .sll_protocol = big_endian<std::uint16_t>(ETH_P_ALL), .sll_ifindex = index};
    check(bind(socket_.get(), reinterpret_cast<const sockaddr*>(&link), sizeof link) == 0);
}

Bytes Listener::listen(Time now) {
    const ssize_t size = recv(socket_.get(), frame_.data(), frame_.size(), 0);
    if (size > 0) return Bytes{frame_}.first(static_cast<std::size_t>(size));
    listen_at_ = now + kListenInterval;
    return {};
}

}  // namespace spindrift::drivers
