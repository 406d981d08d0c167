#include "drivers/udp/port.hpp"

#include <fmt/core.h>
#include <netinet/udp.h>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "drivers/interface.hpp"
#include "drivers/socket_port.hpp"
#include "drivers/udp/sockets.hpp"
#include "wire/endpoints.hpp"

namespace spindrift::udp {
namespace {

using namespace port;
using settings::Settings;

constexpr std::uint32_t kLargestMtu = 9000;
constexpr std::uint32_t kMostAutomaticAddresses = 0xffff;  // 127.1.0.0/16 is for the provider's services
constexpr MacAddress kMac{std::byte{0x02}, {}, {}, {}, {}, std::byte{0x01}};

static_assert(sizeof(IpAddress) <= wire::kIpv4Size + wire::kUdpSize, "an alias's address takes the headers' place");

template <typename Value>
void add_control(msghdr& message, int level, int type, Value value) {
    auto* const control =
        reinterpret_cast<cmsghdr*>(static_cast<std::byte*>(message.msg_control) + message.msg_controllen);
    *control = {CMSG_LEN(sizeof value), level, type};
    std::memcpy(CMSG_DATA(control), &value, sizeof value);
    message.msg_controllen += CMSG_SPACE(sizeof value);
}

// The kernel writes and reads the headers up to UDP's. So they are taken off each frame that leaves, and put back on
// each that arrives, exactly as far as the CRC covers them.
class UdpPort final : public drivers::SocketPort {
public:
    UdpPort(Socket listener, Senders senders, Locator locator, const PortInfo& info)
        : SocketPort{std::move(listener), info.mtu,
                     kMostJoinedBytes -
                         (info.source_ports.first == kAliasSourcePort ? kLongestBurst * sizeof address_ : 0)},
          senders_{std::move(senders)},
          locator_{std::move(locator)},
          address_{info.address->address},
          host_{locator_.host_of(address_)},
          first_port_{*info.udp_port},
          format_{.protection = wire::Protection::none,
                  .udp_port = static_cast<std::uint16_t>(first_port_ + info.slot)} {
        // A kernel that cannot segment would send a long message whole.
        constexpr int kNone = 0;
        if (setsockopt(descriptor(), SOL_UDP, UDP_SEGMENT, &kNone, sizeof kNone) != 0) stop_joining();
    }

private:
    int address(Outgoing& outgoing, msghdr& message) override {
        if (!outgoing.ip) return -1;
        if (host_ != address_) {
            for (iovec& payload : outgoing.payloads) {
                payload = {static_cast<std::byte*>(payload.iov_base) - sizeof address_,
                           payload.iov_len + sizeof address_};
                std::memcpy(payload.iov_base, &address_, sizeof address_);
            }
        }
        outgoing.name = {locator_.host_of(outgoing.to.address),
                         static_cast<std::uint16_t>(first_port_ + wire::slot_of_endpoint(outgoing.to.endpoint))};
        message = {&outgoing.name, sizeof outgoing.name, outgoing.payloads.data(), outgoing.payloads.size(),
                   &outgoing.scratch};
        const int traffic_class = outgoing.ip->traffic_class;
        host_.is_v4() ? add_control(message, IPPROTO_IP, IP_TOS, traffic_class)
                      : add_control(message, IPPROTO_IPV6, IPV6_TCLASS, traffic_class);
        if (outgoing.payloads.size() > 1)
            add_control(message, SOL_UDP, UDP_SEGMENT, static_cast<std::uint16_t>(outgoing.payloads.front().iov_len));
        if (senders_.sockets.empty()) return descriptor();
        return senders_.sockets[wire::ip_field::kSourcePort.read(outgoing.ip->payload) & senders_.ports.mask].get();
    }

    Bytes open(msghdr& message, MutableBytes data) override {
        int traffic_class = 0;
        int size = 0;
        for (cmsghdr* each = CMSG_FIRSTHDR(&message); each != nullptr; each = CMSG_NXTHDR(&message, each)) {
            if (each->cmsg_level == IPPROTO_IP) {
                traffic_class = *CMSG_DATA(each);
            } else {
                std::memcpy(each->cmsg_level == SOL_UDP ? &size : &traffic_class, CMSG_DATA(each), sizeof(int));
            }
        }
        const auto& sender = *static_cast<const drivers::SocketAddress*>(message.msg_name);
        IpAddress source = sender.address();
        const bool is_alias = sender.port() == kAliasSourcePort && kLoopback.contains(source);
        const std::size_t lead = is_alias ? sizeof source : 0;
        if (is_alias && data.size() >= lead) std::memcpy(&source, data.data(), lead);
        // Replies go to the source, so an alias may not name another host.
        if (source.is_v4() != address_.is_v4() || (is_alias && locator_.host_of(source) != sender.address())) {
            drop();
            return {};
        }
        if (source != last_source_) framer_ = {{kMac, kMac, {}, last_source_ = source, address_}, format_};
        split({framer_, wire::stamp_of(sender.port(), static_cast<std::uint8_t>(traffic_class)), data,
               static_cast<std::size_t>(size), lead});
        return {};
    }

    Senders senders_;  // none if the listener sends
    Locator locator_;
    IpAddress address_;
    IpAddress host_;
    std::uint16_t first_port_;
    wire::Format format_;
    IpAddress last_source_ = address_;
    wire::Framer framer_{{kMac, kMac, {}, address_, address_}, format_};  // for what comes from there
};

std::uint16_t read_port(std::string_view argument, std::uint16_t setting) {
    if (argument.empty()) return setting;
    std::uint16_t port = 0;
    try {
        port = static_cast<std::uint16_t>(parse_count(argument, 1, 65535));
    } catch (const InputError& error) {
        throw InputError{fmt::format("port: what follows 'udp:' is a UDP port, and {}", error.what())};
    }
    if (setting == port || setting == wire::Format{}.udp_port) return port;
    throw InputError{fmt::format("port udp:{} and udp-port {} name different UDP ports: remove one", port, setting)};
}

void check_headers(const Settings& settings) {
    if (settings.ports.size() > 1)
        throw InputError{"port: udp cannot be a rail, since the kernel chooses its interface: name it alone"};
    if (settings.engine.format.form != wire::Form::udp)
        log_warning("encapsulation has no effect on port udp, which sends UDP: choose port af_packet:IFACE for others");
    if (settings.engine.vlan)
        log_warning("vlan has no effect on port udp: give the address of the kernel's interface on that VLAN");
    if (settings.engine.format.csig != wire::CsigForm::off)
        log_warning("csig has no effect on port udp, where the kernel writes the Ethernet header");
}

// The interface with this address, unless that is loopback.
std::optional<drivers::Interface> network_interface_of(const IpAddress& address) {
    if (kLoopback.contains(address) || address == IpAddress::parse("::1")) return {};
    for (const drivers::HostAddress& host : drivers::host_addresses()) {
        if (host.prefix.address == address) return drivers::Interface{host.interface};
    }
    return {};
}

}  // namespace

LinkEnd open_udp(const Settings& settings, std::string_view argument) {
    check_headers(settings);
    std::optional<IpPrefix> address = settings.address;
    if (!address && !settings.interface.empty()) address = drivers::address_on(settings.interface);
    const auto interface = address ? network_interface_of(address->address) : std::nullopt;
    if (!interface) drivers::Interface{"lo"}.require_up();
    const Locator locator{!interface};
    const std::uint16_t first_port = read_port(argument, settings.engine.format.udp_port);
    LinkEnd end{.info = {.mac = kMac,
                         .peer_mac = kMac,
                         .udp_port = first_port,
                         .mtu = interface ? std::min(kLargestMtu, interface->mtu()) : kLargestMtu,
                         .shared_memory_network = fmt::format("udp:{}", first_port),
                         .chose_address = !settings.address,
                         .segments = true,
                         .kernel_frames = true}};
    PortInfo& info = end.info;

    // The kernel frees a UDP port when its process ends, however that happens, so holding one is the lease of a slot.
    Socket listener;
    IpAddress host;
    std::uint16_t port = first_port;
    const std::uint32_t tries =
        address ? std::min<std::uint32_t>(wire::kSlots, 0x1'0000 - first_port) : kMostAutomaticAddresses;
    for (std::uint32_t n = 0; !listener && n < tries; ++n) {
        info.address = address.value_or(IpPrefix{IpAddress::v4(0x7f00'0001 + n), 8});
        info.slot = address ? static_cast<std::uint16_t>(n) : 0;
        host = locator.host_of(info.address->address);
        port = static_cast<std::uint16_t>(first_port + info.slot);
        if (port != kAliasSourcePort) listener = try_listening(host, port);
    }
    if (!listener) {
        throw InputError{
            fmt::format("address: {} has no free endpoint number, since UDP ports {} to {} of {} are in use: stop a "
                        "process, or choose another address or udp:PORT",
                        info.address->address.to_string(), first_port, port, host.to_string())};
    }
    // Loopback has one path.
    Senders senders = interface                       ? open_sprayers(host)
                      : host != info.address->address ? open_alias_sender(host)
                                                      : Senders{{port, 0}, {}};
    info.source_ports = senders.ports;
    info.description = fmt::format("udp at {} port {} ({})", host.to_string(), port,
                                   interface ? "on " + interface->name() : "this host only");
    end.queues.push_back(std::make_unique<UdpPort>(std::move(listener), std::move(senders), locator, info));
    return end;
}

}  // namespace spindrift::udp
