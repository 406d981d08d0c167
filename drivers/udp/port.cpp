#include "drivers/udp/port.hpp"

#include <fmt/core.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include "base/close_on_fork.hpp"
#include "base/descriptor.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "drivers/host_addresses.hpp"
#include "drivers/interface.hpp"
#include "wire/endpoints.hpp"
#include "wire/ufh.hpp"

namespace spindrift::udp {
namespace {

using namespace port;
using settings::Settings;
using Socket = CloseOnForkDescriptor;

constexpr std::uint16_t kDefaultPort = 14793;  // below the range that the kernel hands out
constexpr std::uint32_t kLargestMtu = 9000;
constexpr std::size_t kBufferBytes = 9216;
constexpr int kSocketBytes = 8 << 20;  // An overflow is loss.
constexpr std::uint32_t kLoopbackNet = 0x7f00'0000;
constexpr std::uint32_t kMostAutomaticAddresses = 0xffff;  // 127.1.0.0/16 is for the provider's services
constexpr MacAddress kMac{std::byte{0x02}, {}, {}, {}, {}, std::byte{0x01}};

// Where the socket of an address is.
class Locator {
public:
    Locator(std::uint16_t port, bool loopback) : port_{port}, loopback_{loopback} {
        if (!loopback) return;
        for (const drivers::HostAddress& host : drivers::host_addresses()) {
            if (host.interface != "lo" && host.prefix.address.is_v4()) on_network_.push_back(host.prefix.address);
        }
    }

    std::uint16_t port() const { return port_; }

    IpAddress host_of(const IpAddress& address) const {
        if (!loopback_ || std::ranges::find(on_network_, address) != on_network_.end()) return address;
        return IpAddress::v4(kLoopbackNet | (load_be<std::uint32_t>(address.bytes().last(4).data()) & 0xff'ffff));
    }

    drivers::SocketAddress socket_of(const IpAddress& address, std::uint16_t slot) const {
        return {host_of(address), static_cast<std::uint16_t>(port_ + slot)};
    }

private:
    std::uint16_t port_;
    bool loopback_;
    std::vector<IpAddress> on_network_;  // this host's addresses, whose sockets loopback reaches too
};

// The buffers and headers of one recvmmsg or sendmmsg.
struct Batch {
    Batch() {
        for (std::size_t i = 0; i < kBurst; ++i) {
            pieces[i] = {buffers[i].data(), kBufferBytes};
            messages[i].msg_hdr = {
                .msg_name = &addresses[i], .msg_namelen = sizeof addresses[i], .msg_iov = &pieces[i], .msg_iovlen = 1};
        }
    }

    alignas(kCacheLine) std::array<std::array<std::byte, kBufferBytes>, kBurst> buffers{};
    std::array<drivers::SocketAddress, kBurst> addresses{};
    std::array<iovec, kBurst> pieces{};
    std::array<mmsghdr, kBurst> messages{};
};

class UdpPort final : public Port {
public:
    UdpPort(Socket socket, Locator locator, const IpAddress& address)
        : socket_{std::move(socket)}, locator_{std::move(locator)}, address_{address} {
        for (std::size_t i = 0; i < kBurst; ++i) slots_[i].data = tx_.buffers[i].data();
    }

    std::span<const RxPacket> receive(Time now) override {
        if (!drained()) flush();
        const int result = recvmmsg(socket_.get(), rx_.messages.data(), kBurst, 0, nullptr);
        const auto count = static_cast<std::size_t>(std::max(result, 0));
        const Time arrived = arrival_.after_poll(now, count < kBurst);
        std::size_t kept = 0;
        for (std::size_t i = 0; i < count; ++i) {
            const Bytes frame{rx_.buffers[i].data(), rx_.messages[i].msg_len};
            if (comes_from(frame, rx_.addresses[i])) packets_[kept++] = {frame, arrived};
        }
        dropped_ += count - kept;
        return std::span{packets_}.first(kept);
    }

    void release() override {}

    std::span<TxSlot> lend() override { return drained() ? std::span<TxSlot>{slots_} : std::span<TxSlot>{}; }

    void transmit(std::span<const TxRun> runs, Time /*now*/) override {
        sent_ = queued_ = 0;
        for_each_frame(runs, [&](const TxSlot& slot, const Destination& to) {
            tx_.addresses[queued_] = locator_.socket_of(to.address, wire::slot_of_endpoint(to.endpoint));
            tx_.pieces[queued_++] = {slot.data, slot.length};
        });
        flush();
        if (!drained()) ++deferred_;
    }

    bool drained() const override { return sent_ == queued_; }
    int descriptor() const override { return socket_.get(); }

    void add_counters(PortCounters& totals) const override {
        std::array<std::uint32_t, SK_MEMINFO_VARS> memory{};
        socklen_t size = sizeof memory;
        getsockopt(socket_.get(), SOL_SOCKET, SO_MEMINFO, memory.data(), &size);
        totals.drop_port += dropped_ + memory[SK_MEMINFO_DROPS];
        totals.tx_deferred += deferred_;
    }

private:
    // UFH_16 carries only the last twelve bits of an address, and the rest are as in ours.
    IpAddress in_full(const IpAddress& address, const wire::IpView& frame) const {
        if (frame.ufh != wire::Ufh::ufh16) return address;
        const auto bits_of = [](const IpAddress& each) { return load_be<std::uint32_t>(each.bytes().last(4).data()); };
        return IpAddress::v4((bits_of(address_) & ~0xfffU) | bits_of(address));
    }

    // Replies go to the address inside the frame, so a sender may not name another host there.
    bool comes_from(Bytes frame, const drivers::SocketAddress& sender) const {
        wire::IpView ip;
        return wire::parse_forwarding(frame, ip) != wire::Reject::none ||
               locator_.host_of(in_full(ip.source(), ip)) == sender.address();
    }

    void flush() {
        while (!drained()) {
            const int result = sendmmsg(socket_.get(), &tx_.messages[sent_], static_cast<unsigned>(queued_ - sent_), 0);
            if (result > 0) {
                sent_ += static_cast<std::size_t>(result);
            } else if (errno == EAGAIN || errno == EINTR) {
                return;
            } else {  // One peer without a route must not hold up the others.
                ++sent_;
                ++dropped_;
            }
        }
    }

    Socket socket_;
    Locator locator_;
    IpAddress address_;
    ArrivalBound arrival_;
    std::size_t queued_ = 0;
    std::size_t sent_ = 0;
    std::uint64_t dropped_ = 0;
    std::uint64_t deferred_ = 0;
    std::array<RxPacket, kBurst> packets_{};
    std::array<TxSlot, kBurst> slots_{};
    Batch rx_;
    Batch tx_;
};

// Empty if another socket has the address.
Socket try_bind(const Locator& locator, const IpAddress& address, std::uint16_t slot) {
    const drivers::SocketAddress own = locator.socket_of(address, slot);
    Socket socket{[&] { return ::socket(own.get()->sa_family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0); }};
    if (!socket || bind(socket.get(), own.get(), sizeof own) != 0) {
        if (errno == EADDRINUSE) return {};
        throw InputError{
            fmt::format("port udp: cannot bind UDP port {} of {}: {}. Choose another `address` or udp:PORT",
                        locator.port() + slot, own.address().to_string(), error_text())};
    }
    // The forced size needs privilege; without it, the kernel grants up to net.core.rmem_max.
    if (setsockopt(socket.get(), SOL_SOCKET, SO_RCVBUFFORCE, &kSocketBytes, sizeof kSocketBytes) != 0) {
        setsockopt(socket.get(), SOL_SOCKET, SO_RCVBUF, &kSocketBytes, sizeof kSocketBytes);
    }
    setsockopt(socket.get(), SOL_SOCKET, SO_SNDBUF, &kSocketBytes, sizeof kSocketBytes);
    // A narrow path has to show as loss, for the transport to make its packets smaller. The kernel would fragment them.
    constexpr int kNeverFragment = IP_PMTUDISC_PROBE;
    static_assert(kNeverFragment == IPV6_PMTUDISC_PROBE);
    const bool v4 = own.get()->sa_family == AF_INET;
    setsockopt(socket.get(), v4 ? IPPROTO_IP : IPPROTO_IPV6, v4 ? IP_MTU_DISCOVER : IPV6_MTU_DISCOVER, &kNeverFragment,
               sizeof kNeverFragment);
    return socket;
}

std::uint16_t read_port(std::string_view argument) {
    try {
        return argument.empty() ? kDefaultPort : static_cast<std::uint16_t>(parse_count(argument, 1, 65535));
    } catch (const InputError& error) {
        throw InputError{fmt::format("port: what follows 'udp:' is a UDP port, and {}", error.what())};
    }
}

// The interface with this address, unless that is loopback.
std::optional<drivers::Interface> network_interface_of(const IpAddress& address) {
    if (IpPrefix{IpAddress::v4(kLoopbackNet), 8}.contains(address) || address == IpAddress::parse("::1")) return {};
    for (const drivers::HostAddress& host : drivers::host_addresses()) {
        if (host.prefix.address == address) return drivers::Interface{host.interface};
    }
    return {};
}

}  // namespace

LinkEnd open_udp(const Settings& settings, std::string_view argument) {
    std::optional<IpPrefix> address = settings.address;
    if (!address && !settings.interface.empty()) address = drivers::address_on(settings.interface);
    const auto interface = address ? network_interface_of(address->address) : std::nullopt;
    const Locator locator{read_port(argument), !interface};
    LinkEnd end{.info = {.mac = kMac,
                         .peer_mac = kMac,
                         .mtu = kLargestMtu,
                         .shared_memory_network = fmt::format("udp:{}", locator.port()),
                         .chose_address = !settings.address}};
    PortInfo& info = end.info;
    if (interface) {
        const std::size_t ip_size = address->address.is_v4() ? wire::kIpv4Size : wire::kIpv6Size;
        const std::uint32_t wrapping = info.tunnel_bytes =
            static_cast<std::uint32_t>(ip_size + wire::kUdpSize + kLinkHeaderBytes);
        info.mtu = std::min(kLargestMtu, std::max(interface->mtu(), 2 * wrapping) - wrapping);
    } else {
        drivers::Interface{"lo"}.require_up();
    }

    // The kernel frees a UDP port when its process ends, however that happens, so holding one is the lease of a slot.
    Socket socket;
    const std::uint32_t tries =
        address ? std::min<std::uint32_t>(wire::kSlots, 0x1'0000 - locator.port()) : kMostAutomaticAddresses;
    for (std::uint32_t n = 0; !socket && n < tries; ++n) {
        info.address = address.value_or(IpPrefix{IpAddress::v4(kLoopbackNet + 1 + n), 8});
        info.slot = address ? static_cast<std::uint16_t>(n) : 0;
        socket = try_bind(locator, info.address->address, info.slot);
    }
    const std::string host = locator.host_of(info.address->address).to_string();
    if (!socket) {
        throw InputError{
            fmt::format("address: {} has no free endpoint number, since UDP ports {} to {} of {} are in use: stop a "
                        "process, or choose another address or udp:PORT",
                        info.address->address.to_string(), locator.port(), locator.port() + info.slot, host)};
    }
    info.description = fmt::format("udp at {} port {} ({})", host, locator.port() + info.slot,
                                   interface ? "on " + interface->name() : "this host only");
    end.queues.push_back(std::make_unique<UdpPort>(std::move(socket), locator, info.address->address));
    return end;
}

}  // namespace spindrift::udp
