#pragma once

#include <netinet/in.h>

#include <optional>
#include <string>
#include <vector>

#include "base/address.hpp"

namespace spindrift::drivers {

// An address of either family and a port, as the kernel takes them.
class SocketAddress {
public:
    SocketAddress() = default;
    SocketAddress(const IpAddress& address, std::uint16_t port);

    const sockaddr* get() const { return &any_; }
    IpAddress address() const;
    std::uint16_t port() const { return big_endian(v4_.sin_port); }  // at the same place in both

private:
    union {
        sockaddr any_;
        sockaddr_in v4_;
        sockaddr_in6 v6_{};
    };
};

struct HostAddress {
    std::string interface;
    IpPrefix prefix;
};

// The kernel's own addresses, IPv4 first. IPv6 link-local ones are left out.
std::vector<HostAddress> host_addresses();
bool kernel_has(const IpAddress& address);
// For a port on one of the kernel's interfaces: the address that is set, or else the interface's first. Throws
// InputError.
IpPrefix address_beside_kernel(const std::optional<IpPrefix>& set, const std::string& interface);

// The first address of the interface that the setting `interface` names. Throws InputError.
// For "auto" that is the interface of the default route, or else the only one that is real; nothing if neither is
// there.
std::optional<IpPrefix> address_on(const std::string& interface);
}  // namespace spindrift::drivers
