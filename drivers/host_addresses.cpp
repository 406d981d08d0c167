#include "drivers/host_addresses.hpp"

#include <fmt/core.h>
#include <ifaddrs.h>

#include <algorithm>
#include <fstream>
#include <memory>
#include <set>
#include <sstream>

#include "base/error.hpp"
#include "base/text.hpp"
#include "drivers/interface.hpp"

namespace spindrift::drivers {
namespace {

IpAddress address_in(const sockaddr* socket) {
    const auto* const bytes = reinterpret_cast<const std::byte*>(socket);
    return socket->sa_family == AF_INET ? IpAddress::v4_at(bytes + offsetof(sockaddr_in, sin_addr))
                                        : IpAddress::v6_at(bytes + offsetof(sockaddr_in6, sin6_addr));
}

// It leads to this host's containers or virtual machines, and every host has the same addresses on it.
bool is_for_guests(std::string_view interface) {
    constexpr auto kPrefixes =
        std::to_array<std::string_view>({"docker", "br-", "podman", "cni", "virbr", "lxcbr", "lxdbr", "incusbr"});
    return std::ranges::any_of(kPrefixes, [&](std::string_view prefix) { return interface.starts_with(prefix); });
}

// The interfaces of the IPv4 default routes, in the kernel's order of preference.
std::vector<std::string> default_interfaces() {
    std::vector<std::string> found;
    std::ifstream routes{"/proc/thread-self/net/route"};
    for (std::string line; std::getline(routes, line);) {
        std::istringstream row{line};
        const std::vector<std::string> fields{std::istream_iterator<std::string>{row}, {}};
        if (fields.size() > 7 && fields[1] == "00000000" && fields[7] == "00000000") found.push_back(fields[0]);
    }
    return found;
}

std::optional<IpPrefix> find_address(std::span<const HostAddress> addresses) {
    const auto usable = [](const HostAddress& host) {
        return host.prefix.address.is_v4() && host.interface != "lo" && !is_for_guests(host.interface) &&
               Interface{host.interface}.running();
    };
    for (const std::string& name : default_interfaces()) {
        const auto found = std::ranges::find(addresses, name, &HostAddress::interface);
        if (found != addresses.end() && usable(*found)) return found->prefix;
    }
    const HostAddress* only = nullptr;
    for (const HostAddress& host : addresses) {
        if (!usable(host) || Interface{host.interface}.driver() == "bridge") continue;
        if (only != nullptr && only->interface != host.interface) return std::nullopt;
        if (only == nullptr) only = &host;
    }
    return only != nullptr ? std::optional{only->prefix} : std::nullopt;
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

std::optional<IpPrefix> address_on(const std::string& interface) {
    const std::vector<HostAddress> addresses = host_addresses();
    if (normal_name(interface) == "auto") return find_address(addresses);
    std::set<std::string> seen;
    std::string names;
    for (const HostAddress& host : addresses) {
        if (host.interface == interface) return host.prefix;
        if (seen.insert(host.interface).second) names += ", " + host.interface;
    }
    throw InputError{
        fmt::format("interface: '{}' is not an interface with an address: write one of auto{}", interface, names)};
}

IpPrefix address_beside_kernel(const std::optional<IpPrefix>& set, const std::string& interface) {
    if (set) return *set;
    for (const HostAddress& host : host_addresses()) {
        if (host.interface == interface) return host.prefix;
    }
    throw InputError{"interface {} has no address: set `address`", interface};
}

bool kernel_has(const IpAddress& address) {
    return std::ranges::any_of(host_addresses(),
                               [&](const HostAddress& host) { return host.prefix.address == address; });
}

}  // namespace spindrift::drivers
