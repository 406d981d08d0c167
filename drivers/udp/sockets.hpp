#pragma once

#include <vector>

#include "base/close_on_fork.hpp"
#include "drivers/host_addresses.hpp"
#include "wire/format.hpp"

// Where an end's sockets are, and how they are opened. All that can fail throws InputError.
namespace spindrift::udp {

using Socket = CloseOnForkDescriptor;

inline const IpPrefix kLoopback{IpAddress::v4(0x7f00'0000), 8};

// An end at an address that the host does not have stands at an alias on loopback. It sends from this port, and puts
// its own address before each packet, because the CRC covers that.
inline constexpr std::uint16_t kAliasSourcePort = 0xefff;

// Which address of the kernel's an address of Spindrift's stands at.
class Locator {
public:
    explicit Locator(bool on_loopback);
    IpAddress host_of(const IpAddress& address) const;

private:
    bool on_loopback_;
    std::vector<IpAddress> on_network_;  // this host's addresses, whose sockets loopback reaches too
};

// Empty if another socket has that port.
Socket try_listening(const IpAddress& host, std::uint16_t port);

// The kernel takes a datagram's source port from its socket, so spraying needs one for each path.
struct Senders {
    wire::SourcePorts ports;
    std::vector<Socket> sockets;  // in the order of their ports
};
Senders open_sprayers(const IpAddress& host);
Senders open_alias_sender(const IpAddress& host);

}  // namespace spindrift::udp
