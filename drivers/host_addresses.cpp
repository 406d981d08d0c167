#include "drivers/host_addresses.hpp"

#include <ifaddrs.h>

#include <algorithm>
#include <memory>

namespace spindrift::drivers {
namespace {

IpAddress address_in(const sockaddr* socket) {
    const auto* const bytes = reinterpret_cast<const std::byte*>(socket);
    return socket->sa_family == AF_INET ? IpAddress::v4_at(bytes + offsetof(sockaddr_in, sin_addr))
                                        : IpAddress::v6_at(bytes + offsetof(sockaddr_in6, sin6_addr));
}

}  // namespace

SocketAddress::SocketAddress(const IpAddress& address, std::uint16_t port) {
    if (address.is_v4()) {
        v4_ = {.sin_family = AF_INET, .sin_port = big_endian(port)};
        std::memcpy(&v4_.sin_addr, address.bytes().data(), sizeof v4_.sin_addr);
    } else {
        v6_ = {.sin6_family = AF_INET6, .sin6_port = big_endian(port)};
        std::memcpy(&v6_.sin6_addr, address.bytes().data(), sizeof v6_.sin6_addr);
    }
}

IpAddress SocketAddress::address() const { return address_in(&any_); }

std::vector<HostAddress> host_addresses() {
    ifaddrs* first = nullptr;
    if (getifaddrs(&first) != 0) return {};
    const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner{first, freeifaddrs};
    const IpPrefix link_local = *IpPrefix::parse("fe80::/10");
    std::vector<HostAddress> found;
    for (const int family : {AF_INET, AF_INET6}) {
        for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
            if (entry->ifa_addr == nullptr || entry->ifa_netmask == nullptr || entry->ifa_addr->sa_family != family)
                continue;
            IpPrefix prefix{address_in(entry->ifa_addr)};
            const IpAddress mask = address_in(entry->ifa_netmask);
            for (const std::byte byte : mask.bytes()) prefix.length += std::popcount(std::to_integer<unsigned>(byte));
            const std::string_view label = entry->ifa_name;  // such as eth0:1
            if (!link_local.contains(prefix.address))
                found.push_back({std::string{label.substr(0, label.find(':'))}, prefix});
        }
    }
    return found;
}

bool kernel_has(const IpAddress& address) {
    return std::ranges::any_of(host_addresses(),
                               [&](const HostAddress& host) { return host.prefix.address == address; });
}

}  // namespace spindrift::drivers
