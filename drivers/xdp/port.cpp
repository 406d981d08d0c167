#include "drivers/xdp/port.hpp"

#include <fmt/core.h>
#include <linux/capability.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "base/error.hpp"
#include "base/text.hpp"
#include "drivers/host_addresses.hpp"
#include "drivers/listener.hpp"
#include "drivers/xdp/socket.hpp"
#include "drivers/xdp/steering.hpp"
#include "wire/ip.hpp"

namespace spindrift::xdp {
namespace {

using namespace port;
using settings::Settings;

constexpr std::uint32_t kMostHeaderBytes = 170;

// What the ports of one interface hold together.
struct Hold {
    CloseOnForkDescriptor address_claim;
    CloseOnForkDescriptor promiscuity;
    Steering steering;
};

// Spraying spreads a connection over all of a NIC's receive queues, so each needs a socket however few workers there
// are. A port polls its share of them, and transmits on the first.
class XdpPort final : public Port {
public:
    XdpPort(drivers::Interface interface, std::shared_ptr<Hold> hold, std::vector<std::unique_ptr<Socket>> sockets,
            std::optional<drivers::Listener> listener)
        : interface_{std::move(interface)},
          sockets_{std::move(sockets)},
          listener_{std::move(listener)},
          hold_{std::move(hold)},
          readable_{epoll_create1(EPOLL_CLOEXEC)} {
        for (const auto& socket : sockets_) watch(socket->descriptor());
        if (listener_) watch(listener_->descriptor());
    }

    std::span<const RxPacket> receive(Time now) override {
        if (!drained()) sockets_.front()->kick();
        std::size_t count = 0;
        if (const Bytes overheard = listener_ ? listener_->overhear(now) : Bytes{}; !overheard.empty()) [[unlikely]]
            packets_[count++].frame = overheard;
        // Each poll starts at the next socket, so that a busy queue cannot starve the others.
        for (std::size_t polled = 0; polled < sockets_.size() && count < kBurst; ++polled) {
            count += sockets_[next_]->receive(std::span{packets_}.subspan(count));
            if (++next_ == sockets_.size()) next_ = 0;
        }
        const Time arrived = arrival_.after_poll(now, count < kBurst);
        for (RxPacket& packet : std::span{packets_}.first(count)) packet.arrived = arrived;
        return std::span{packets_}.first(count);
    }

    void release() override {
        for (const auto& socket : sockets_) socket->release();
    }

    std::span<TxSlot> lend() override { return sockets_.front()->lend(); }
    void transmit(std::span<const TxRun> runs, Time /*now*/) override { sockets_.front()->transmit(runs); }
    bool drained() const override { return sockets_.front()->drained(); }
    bool link_up() override { return interface_.running(); }
    int descriptor() const override { return readable_.get(); }

    void add_counters(PortCounters& totals) const override {
        for (const auto& socket : sockets_) totals.drop_port += socket->dropped();
    }

private:
    void watch(int descriptor) {
        epoll_event event{.events = EPOLLIN};
        if (epoll_ctl(readable_.get(), EPOLL_CTL_ADD, descriptor, &event) == 0) return;
        throw InputError{fmt::format("cannot watch the sockets of {}: {}", interface_.name(), error_text())};
    }

    drivers::Interface interface_;
    std::vector<std::unique_ptr<Socket>> sockets_;
    std::optional<drivers::Listener> listener_;  // on the first port only
    std::shared_ptr<Hold> hold_;
    Descriptor readable_;
    std::size_t next_ = 0;
    ArrivalBound arrival_;
    std::array<RxPacket, kBurst> packets_{};
};

Steering::Mode read_mode(std::string_view suffix) {
    if (suffix.empty()) return Steering::Mode::automatic;
    if (normal_name(suffix) == ":native") return Steering::Mode::native;
    if (normal_name(suffix) == ":generic") return Steering::Mode::generic;
    throw InputError{fmt::format("port: '{}' is not an XDP mode: write native or generic", suffix.substr(1))};
}

steering_rule rule_for(const Settings& settings, const PortInfo& info) {
    const engine::Config& config = settings.engine;
    const IpAddress& address = info.address->address;
    const bool udp = config.format.form == wire::Form::udp;
    steering_rule rule{.ether_type = big_endian(address.is_v4() ? wire::kEtherTypeIpv4 : wire::kEtherTypeIpv6),
                       .udp_port = config.format.udp_port,
                       .udp_ports = udp ? settings.slots : std::uint16_t{},
                       .vlan = config.vlan.value_or(0),
                       .ip_protocol = udp ? wire::kProtocolUdp : config.format.ip_protocol,
                       .whole_address = !info.kernel_answers,
                       .ufh = uses_ufh(config)};
    std::memcpy(rule.address, address.bytes().data(), address.bytes().size());
    return rule;
}

}  // namespace

LinkEnd open_af_xdp(const Settings& settings, std::string_view argument) {
    const std::string name{argument.substr(0, argument.find(':'))};
    const Steering::Mode mode = read_mode(argument.substr(name.size()));
    const drivers::Interface interface { name };
    drivers::require_capability(CAP_NET_RAW, "CAP_NET_RAW", "af_xdp");
    drivers::require_capability(CAP_NET_ADMIN, "CAP_NET_ADMIN", "af_xdp");
    if (!drivers::has_capability(CAP_SYS_ADMIN)) drivers::require_capability(CAP_BPF, "CAP_BPF", "af_xdp");
    interface.require_up();

    LinkEnd end{
        .info = {.mac = interface.mac(), .mtu = std::min(interface.mtu(), Socket::kLargestFrame - kLinkHeaderBytes)}};
    end.info.address = drivers::address_beside_kernel(settings.address, name);
    end.info.kernel_answers = drivers::kernel_has(end.info.address->address);
    const std::uint32_t queues = interface.receive_queues();
    // A NIC drops the frames of VLANs that the kernel has no interface for, unless it is promiscuous.
    const bool promiscuous = uses_ufh(settings.engine) || settings.engine.vlan;
    const bool fits_first_buffer = settings.payload_mtu.value_or(0) <= kMtuOfFirstBuffer - kMostHeaderBytes;
    const auto hold =
        std::make_shared<Hold>(Hold{interface.claim(end.info.address->address, settings.engine.vlan),
                                    promiscuous ? interface.hold_promiscuous() : CloseOnForkDescriptor{},
                                    {interface, rule_for(settings, end.info), queues, mode, fits_first_buffer}});
    Steering& steering = hold->steering;
    if (steering.multi_buffer()) end.info.mtu = std::min(end.info.mtu, kMtuOfFirstBuffer);

    std::vector<std::vector<std::unique_ptr<Socket>>> shares(std::min<std::uint32_t>(settings.workers, queues));
    for (std::uint32_t queue = 0; queue < queues; ++queue) {
        auto socket = std::make_unique<Socket>(name, queue, end.info.mtu + kLinkHeaderBytes, steering.native());
        steering.direct(queue, socket->descriptor());
        shares[queue % shares.size()].push_back(std::move(socket));
    }
    end.info.description =
        fmt::format("af_xdp on {} ({} XDP, {}, receive queues: {})", name, steering.native() ? "native" : "generic",
                    shares.front().front()->zero_copy() ? "zero-copy" : "copying", queues);
    for (auto& share : shares) {
        std::optional<drivers::Listener> listener;
        if (end.queues.empty()) listener.emplace(interface, end.info, settings.engine.vlan);
        end.queues.push_back(
            std::make_unique<XdpPort>(drivers::Interface{name}, hold, std::move(share), std::move(listener)));
    }
    return end;
}

}  // namespace spindrift::xdp
