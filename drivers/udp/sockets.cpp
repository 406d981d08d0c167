#include "drivers/udp/sockets.hpp"

#include <fmt/core.h>
#include <netinet/udp.h>

#include "base/descriptor.hpp"
#include "base/error.hpp"

#include "drivers/socket_port.hpp"

namespace spindrift::udp {
namespace {

using drivers::set_option;

// So many ports leave one of four paths unused for one pair of hosts in 2,500.
constexpr std::uint16_t kSprayers = 32;
// Above the range that the kernel hands out. All processes at an address share them, and none receives there.
constexpr std::uint32_t kFirstSprayerPort = 0xf000;
constexpr int kSendBytes = 4 << 20;

// Empty if another socket has the port.
Socket try_binding(const IpAddress& host, std::uint16_t port, bool shared) {
    const drivers::SocketAddress own{host, port};
    Socket socket{[&] { return ::socket(own.get()->sa_family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0); }};
    if (!socket) throw InputError{fmt::format("port udp: cannot open a socket: {}. Raise `ulimit -n`", error_text())};
    if (shared) {
        set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
        set_option(socket, SOL_SOCKET, SO_RCVBUF, 0);
    }
    if (bind(socket.get(), own.get(), sizeof own) != 0) {
        if (errno == EADDRINUSE) return {};
        throw InputError{
            fmt::format("port udp: cannot bind UDP port {} of {}: {}. Choose another `address` or udp:PORT", port,
                        host.to_string(), error_text())};
    }
    set_option(socket, SOL_SOCKET, SO_SNDBUF, kSendBytes);
    // A narrow path has to show as loss, for the transport to make its packets smaller. The kernel would fragment them.
    host.is_v4() ? set_option(socket, IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_PROBE)
                 : set_option(socket, IPPROTO_IPV6, IPV6_MTU_DISCOVER, IPV6_PMTUDISC_PROBE);
    return socket;
}

std::optional<Senders> try_senders(const IpAddress& host, std::uint32_t first, std::uint16_t count) {
    Senders senders{{static_cast<std::uint16_t>(first), static_cast<std::uint16_t>(count - 1)}, {}};
    for (std::uint32_t port = first; port < first + count; ++port) {
        if (!senders.sockets.emplace_back(try_binding(host, static_cast<std::uint16_t>(port), true))) return {};
    }
    return senders;
}

}  // namespace

Locator::Locator(bool on_loopback) : on_loopback_{on_loopback} {
    if (!on_loopback) return;
    for (const drivers::HostAddress& host : drivers::host_addresses()) {
        if (host.interface != "lo" && host.prefix.address.is_v4()) on_network_.push_back(host.prefix.address);
    }
}

IpAddress Locator::host_of(const IpAddress& address) const {
    if (!on_loopback_ || std::ranges::find(on_network_, address) != on_network_.end()) return address;
    return IpAddress::v4(0x7f00'0000 | (load_be<std::uint32_t>(address.bytes().last(4).data()) & 0xff'ffff));
}

Socket try_listening(const IpAddress& host, std::uint16_t port) {
    Socket socket = try_binding(host, port, false);
    if (!socket) return socket;
    set_option(socket, SOL_UDP, UDP_GRO, 1);
    if (host.is_v4()) {
        set_option(socket, IPPROTO_IP, IP_RECVTOS, 1);
    } else {
        set_option(socket, IPPROTO_IPV6, IPV6_RECVTCLASS, 1);
        set_option(socket, SOL_UDP, UDP_NO_CHECK6_RX, 1);  // UET sends no checksum on IPv6 either
    }
    return socket;
}

Senders open_sprayers(const IpAddress& host) {
    for (std::uint32_t first = kFirstSprayerPort; first <= UINT16_MAX; first += kSprayers) {
        if (auto senders = try_senders(host, first, kSprayers)) return std::move(*senders);
    }
    throw InputError{
        fmt::format("port udp: other programs leave no {} UDP ports in a row free on {}, from {} up: free "
                    "some, or choose another address",
                    kSprayers, host.to_string(), kFirstSprayerPort)};
}

Senders open_alias_sender(const IpAddress& host) {
    if (auto senders = try_senders(host, kAliasSourcePort, 1)) return std::move(*senders);
    throw InputError{
        fmt::format("port udp: another program has UDP port {} of {}: choose an address that this host has",
                    kAliasSourcePort, host.to_string())};
}

}  // namespace spindrift::udp
