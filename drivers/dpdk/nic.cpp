#include "drivers/dpdk/nic.hpp"

#include <fmt/core.h>
#include <linux/capability.h>
#include <rte_flow.h>

#include "base/error.hpp"
#include "base/log.hpp"
#include "drivers/dpdk/eal.hpp"
#include "drivers/dpdk/monitor.hpp"
#include "drivers/dpdk/ports.hpp"
#include "drivers/dpdk/queue.hpp"
#include "drivers/dpdk/steering.hpp"
#include "drivers/host_addresses.hpp"
#include "drivers/listener.hpp"
#include "wire/ip.hpp"

namespace spindrift::dpdk {
namespace {

using namespace std::chrono_literals;
using settings::Settings;

constexpr std::uint16_t kEtherTypeLoopback = 0x9000;
constexpr std::uint32_t kTrailerAndTagBytes = 8;  // that drivers count in a frame besides

// The first queue of a NIC that the kernel has too.
class ListeningPort final : public port::PortLayer {
public:
    ListeningPort(std::unique_ptr<Port> lower, drivers::Listener listener)
        : PortLayer{std::move(lower)}, listener_{std::move(listener)} {}

    std::span<const port::RxPacket> receive(Time now) override {
        // In turns, or a flood of ARP would starve the queue.
        overheard_ = {overheard_.frame.empty() ? listener_.overhear(now) : Bytes{}, now};
        return overheard_.frame.empty() ? lower().receive(now) : std::span{&overheard_, 1};
    }
    void release() override {
        if (overheard_.frame.empty()) lower().release();
    }

private:
    drivers::Listener listener_;
    port::RxPacket overheard_{};
};

// A queue that takes more frames than its ring holds has had some sent: not all drivers can say more. The frames are
// for the NIC's own address, so a switch drops them.
bool sends(const Device& device, std::uint16_t queue, const MacAddress& mac) {
    constexpr Duration kPatience = 1s;
    std::uint16_t ring = kDescriptors;
    rte_eth_dev_adjust_nb_rx_tx_desc(device.port(), nullptr, &ring);
    const Clock clock;
    Time taken_at = clock.now();
    for (unsigned taken = 0; taken <= ring;) {
        rte_mbuf* buffer = rte_pktmbuf_alloc(device.pool(queue));
        if (buffer == nullptr) return false;
        buffer->pkt_len = buffer->data_len = wire::kMinFrame;
        auto* const frame = rte_pktmbuf_mtod(buffer, std::byte*);
        std::memset(frame, 0, wire::kMinFrame);
        store_be(std::ranges::copy(mac, std::ranges::copy(mac, frame).out).out, kEtherTypeLoopback);
        const Time now = clock.now();
        if (rte_eth_tx_burst(device.port(), queue, &buffer, 1) == 1) {
            ++taken;
            taken_at = clock.now();
            continue;
        }
        rte_pktmbuf_free(buffer);
        if (now - taken_at > kPatience) return false;
        std::this_thread::sleep_for(100us);
    }
    return true;
}

class Nic : public std::enable_shared_from_this<Nic> {
public:
    Nic(Settings settings, std::shared_ptr<Device> device, bool further_rail)
        : settings_{std::move(settings)},
          device_{std::move(device)},
          promiscuous_{further_rail || uses_ufh(settings_.engine)},  // UFH has no MAC address
          mtu_{nic_mtu(settings_)} {
        auto lock = lock_control();
        info_ = device_->info(settings_.workers);
        info_.address = settings_.address;
        if (const std::string name = device_->interface_name(); device_->hardware() && !name.empty())
            join_kernel(drivers::Interface{name});
        const rte_eth_dev_info can = device_->query();
        if (device_->hardware())
            mtu_ = std::min(
                {mtu_, std::uint32_t{can.max_mtu}, can.max_rx_pktlen - port::kLinkHeaderBytes - kTrailerAndTagBytes});
        // Without a clock to read they are no use, and some drivers give up vector receive for them.
        std::uint64_t ticks = 0;
        state_.timestamps = device_->hardware() && (can.rx_offload_capa & RTE_ETH_RX_OFFLOAD_TIMESTAMP) != 0 &&
                            rte_eth_read_clock(device_->port(), &ticks) == 0;
        lock.lock.unlock();  // other NICs are watched while this one waits for its link
        start_with_most_queues(std::min({settings_.workers, can.max_rx_queues, can.max_tx_queues}));
        state_.gates.resize(device_->queues());
        monitor_.start();
    }

    port::LinkEnd open_end() {
        port::LinkEnd end{describe(), {}};
        for (std::uint16_t queue = 0; queue < device_->queues(); ++queue)
            end.queues.push_back(make_nic_queue(device_, {shared_from_this(), &state_}, queue));
        if (kernel_) {
            end.queues[0] = std::make_unique<ListeningPort>(std::move(end.queues[0]),
                                                            drivers::Listener{*kernel_, info_, settings_.engine.vlan});
        }
        return end;
    }

private:
    bool v4() const { return !info_.address || info_.address->address.is_v4(); }

    // Some drivers, such as mlx5, leave the NIC with the kernel. The port then behaves as af_xdp does.
    void join_kernel(drivers::Interface interface) {
        if (promiscuous_) {
            throw InputError{
                "the kernel has {0} too, as {1}, so it can be neither a further rail nor a port for the forwarding "
                "header: use af_xdp:{1}",
                device_->name(), interface.name()};
        }
        drivers::require_capability(CAP_NET_RAW, "CAP_NET_RAW", device_->name());
        drivers::require_capability(CAP_NET_ADMIN, "CAP_NET_ADMIN", device_->name());
        interface.require_up();
        mtu_ = interface.mtu();  // the driver writes it back to the interface
        info_.address = drivers::address_beside_kernel(settings_.address, interface.name());
        info_.kernel_answers = drivers::kernel_has(info_.address->address);
        claim_ = interface.claim(info_.address->address, settings_.engine.vlan);
        kernel_ = std::move(interface);
    }

    // Drivers advertise more queues than they will start, or than work.
    void start_with_most_queues(std::uint16_t queues) {
        for (;; stop()) {
            try {
                start(queues);
            } catch (const DriverRefusal& error) {
                if (queues-- <= 1) throw;
                log_info(fmt::format("{}; trying fewer queues", error.what()));
                continue;
            }
            const std::uint16_t working = working_queues();
            if (working == queues) return;
            if (working == 0) {
                throw InputError{
                    "{} sends nothing, although its link is up: check that the IOMMU lets it reach memory, and that no "
                    "switch is pausing it",
                    device_->name()};
            }
            queues = working;
        }
    }

    void stop() const {
        const auto lock = lock_control();
        rte_eth_dev_stop(device_->port());
    }

    std::uint16_t working_queues() const {
        // A virtio device may hold frames for as long as its back end likes.
        if (!device_->hardware() || !device_->await_link(9s) || device_->driver() == "net_virtio")
            return device_->queues();
        std::uint16_t working = 0;
        while (working < device_->queues() && sends(*device_, working, info_.mac)) ++working;
        return working;
    }

    // All that a reset undoes.
    void start(std::uint16_t queues) {
        const auto lock = lock_control();
        const std::uint16_t port = device_->port();
        const rte_eth_dev_info can = device_->query();
        if (queues > std::min(can.max_rx_queues, can.max_tx_queues))
            throw InputError{"{} has come back with fewer than the {} queues in use", device_->name(), queues};
        if (rte_flow_error error{}; kernel_ && rte_flow_isolate(port, 1, &error) != 0)
            throw InputError{
                "{0} would take the kernel's traffic from {1}, since it cannot isolate flows: use af_xdp:{1}",
                device_->name(), kernel_->name()};

        const std::uint64_t types =
            queues > 1 && device_->hardware() ? rss_types(can, settings_.engine.format, v4()) : 0;
        const bool filters_vlan =
            settings_.engine.vlan && !kernel_ && (can.rx_offload_capa & RTE_ETH_RX_OFFLOAD_VLAN_FILTER) != 0;
        rte_eth_conf modes{};
        if (types != 0) modes.rxmode.mq_mode = RTE_ETH_MQ_RX_RSS;
        modes.rx_adv_conf.rss_conf.rss_hf = types;
        if (filters_vlan) modes.rxmode.offloads |= RTE_ETH_RX_OFFLOAD_VLAN_FILTER;
        if (state_.timestamps) modes.rxmode.offloads |= RTE_ETH_RX_OFFLOAD_TIMESTAMP;
        modes.txmode.offloads = can.tx_offload_capa & RTE_ETH_TX_OFFLOAD_MBUF_FAST_FREE;
        device_->configure({.queues = queues, .mtu = mtu_, .modes = device_->hardware() ? &modes : nullptr});

        steering_ = steer(*device_, types, v4());
        if (settings_.engine.format.csig != wire::CsigForm::off) steering_ = kInSoftware;  // the tag hides the ports
        if (kernel_) return take_own_traffic(*device_, settings_, info_, types);
        if (promiscuous_ && rte_eth_promiscuous_enable(port) != 0 && device_->hardware()) {
            throw InputError{
                "{} refuses promiscuous mode, which a further rail and the forwarding header need: name it first among "
                "the rails, or have its physical function trust it",
                device_->name()};
        }
        if (!device_->hardware()) return;
        if (filters_vlan)
            device_->check(rte_eth_dev_vlan_filter(port, *settings_.engine.vlan, 1), "open the VLAN filter of");
        if (!v4() && rte_eth_allmulticast_enable(port) != 0)
            log_warning(device_->name() + " refuses to take all multicast, so IPv6 neighbours may not find this end");
    }

    port::PortInfo describe() const {
        const auto lock = lock_control();
        port::PortInfo info = info_;
        info.mtu = mtu_;
        info.description = fmt::format("{}{} ({}{})", device_->hardware() ? device_->name() : device_->driver(),
                                       kernel_ ? " beside " + kernel_->name() : "",
                                       describe_queues(mtu_, device_->queues(), settings_.workers, steering_),
                                       state_.timestamps ? ", timestamps in hardware" : "");
        if (!device_->hardware()) return info;
        rte_eth_link link{};
        const bool known = rte_eth_link_get_nowait(device_->port(), &link) == 0 &&
                           link.link_speed != RTE_ETH_SPEED_NUM_NONE && link.link_speed != RTE_ETH_SPEED_NUM_UNKNOWN;
        if (known) info.link_gbps = link.link_speed / 1000.0;
        info.guesses_gbps = !known;
        info.base_rtt = 12us;
        info.numa_node = rte_eth_dev_socket_id(device_->port());
        return info;
    }

    const Settings settings_;
    const std::shared_ptr<Device> device_;
    const bool promiscuous_;
    std::uint32_t mtu_;
    port::PortInfo info_;
    std::string_view steering_;
    std::optional<drivers::Interface> kernel_;
    CloseOnForkDescriptor claim_;
    NicState state_;
    Monitor monitor_{*device_, state_, [this] { start(device_->queues()); }};
};

}  // namespace

port::LinkEnd open_nic(const Settings& settings, std::shared_ptr<Device> device, bool further_rail) {
    return std::make_shared<Nic>(settings, std::move(device), further_rail)->open_end();
}

}  // namespace spindrift::dpdk
