#include "drivers/dpdk/device.hpp"

#include <fmt/core.h>
#include <rte_bus.h>
#include <rte_dev.h>
#include <rte_ethdev.h>
#include <rte_flow.h>

#include "base/error.hpp"
#include "drivers/dpdk/eal.hpp"
#include "drivers/dpdk/pool.hpp"
#include "drivers/dpdk/queue.hpp"
#include "drivers/inheritance.hpp"

namespace spindrift::dpdk {
namespace {

using namespace std::chrono_literals;

constexpr std::uint16_t kDescriptors = 1024;
constexpr std::uint32_t kBuffersPerQueue = 4608;  // a driver's fill and completion rings may hold 2048 each
constexpr std::uint64_t kAddressHashes =
    RTE_ETH_RSS_IPV4 | RTE_ETH_RSS_IPV6 | RTE_ETH_RSS_NONFRAG_IPV4_OTHER | RTE_ETH_RSS_NONFRAG_IPV6_OTHER;
constexpr std::uint64_t kPortHashes = RTE_ETH_RSS_NONFRAG_IPV4_UDP | RTE_ETH_RSS_NONFRAG_IPV6_UDP;

Capabilities capabilities_of(const rte_eth_dev_info& device, bool hardware) {
    Capabilities can{.queues = std::min(device.max_rx_queues, device.max_tx_queues), .max_mtu = UINT16_MAX};
    if (!hardware) return can;  // what a virtual device offers, it does in software and at a greater cost
    can.max_mtu = std::min<std::uint32_t>(device.max_mtu, device.max_rx_pktlen - port::kLinkHeaderBytes - 8);
    can.rss_on_addresses = (device.flow_type_rss_offloads & kAddressHashes) != 0;
    can.rss_on_ports = (device.flow_type_rss_offloads & kPortHashes) != 0;
    can.rx_checksum = (device.rx_offload_capa & RTE_ETH_RX_OFFLOAD_IPV4_CKSUM) != 0;
    can.timestamps = (device.rx_offload_capa & RTE_ETH_RX_OFFLOAD_TIMESTAMP) != 0;
    can.fast_free = (device.tx_offload_capa & RTE_ETH_TX_OFFLOAD_MBUF_FAST_FREE) != 0;
    return can;
}

rte_eth_conf configuration_for(const Choices& choices, const rte_eth_dev_info& device) {
    rte_eth_conf configuration{};
    if (choices.spread != Spread::one_queue) {
        configuration.rxmode.mq_mode = RTE_ETH_MQ_RX_RSS;
        configuration.rx_adv_conf.rss_conf.rss_hf =
            device.flow_type_rss_offloads & (choices.spread == Spread::by_addresses ? kAddressHashes : kPortHashes);
    }
    if (choices.rx_checksum) configuration.rxmode.offloads |= RTE_ETH_RX_OFFLOAD_IPV4_CKSUM;
    if (choices.timestamps) configuration.rxmode.offloads |= RTE_ETH_RX_OFFLOAD_TIMESTAMP;
    if (choices.fast_free) configuration.txmode.offloads |= RTE_ETH_TX_OFFLOAD_MBUF_FAST_FREE;
    return configuration;
}

bool add_steering_rule(std::uint16_t port, const settings::Settings& settings, std::size_t id_prefix,
                       std::uint16_t queue) {
    constexpr std::int32_t kDestinationIdAt = 10;  // in the PDS header of requests, ACKs and NACKs alike
    const std::array<std::uint8_t, 2> id{static_cast<std::uint8_t>(id_prefix << 4), 0};
    const std::array<std::uint8_t, 2> id_bits{0xf0, 0};
    const rte_flow_item_raw raw{.relative = 1, .offset = kDestinationIdAt, .length = 2, .pattern = id.data()};
    const rte_flow_item_raw raw_mask{
        .relative = 1, .search = 1, .offset = -1, .limit = UINT16_MAX, .length = UINT16_MAX, .pattern = id_bits.data()};
    rte_flow_item_udp udp{};
    rte_flow_item_udp udp_mask{};
    udp.hdr.dst_port = big_endian(settings.engine.format.udp_port);
    udp_mask.hdr.dst_port = UINT16_MAX;
    const bool v6 = settings.address && !settings.address->address.is_v4();
    const std::array<rte_flow_item, 5> pattern{{{RTE_FLOW_ITEM_TYPE_ETH},
                                                {v6 ? RTE_FLOW_ITEM_TYPE_IPV6 : RTE_FLOW_ITEM_TYPE_IPV4},
                                                {RTE_FLOW_ITEM_TYPE_UDP, &udp, nullptr, &udp_mask},
                                                {RTE_FLOW_ITEM_TYPE_RAW, &raw, nullptr, &raw_mask},
                                                {RTE_FLOW_ITEM_TYPE_END}}};
    const rte_flow_action_queue to_queue{queue};
    const std::array<rte_flow_action, 2> actions{{{RTE_FLOW_ACTION_TYPE_QUEUE, &to_queue}, {RTE_FLOW_ACTION_TYPE_END}}};
    const rte_flow_attr incoming{.ingress = 1};
    rte_flow_error error{};
    return rte_flow_create(port, &incoming, pattern.data(), actions.data(), &error) != nullptr;
}

}  // namespace

std::shared_ptr<Device> Device::plug(const std::string& arguments) {
    const auto lock = lock_control();
    const std::string name = arguments.substr(0, arguments.find(','));
    std::uint16_t port = 0;
    if (rte_eth_dev_get_port_by_name(name.c_str(), &port) == 0) return std::make_shared<Device>(port, false);
    const int result = rte_dev_probe(arguments.c_str());
    if (result == 0 && rte_eth_dev_get_port_by_name(name.c_str(), &port) == 0)
        return std::make_shared<Device>(port, true);
    throw InputError{fmt::format("DPDK cannot open '{}': {}. Check its name and arguments, and run `spindrift doctor`",
                                 arguments, failure_reason(result == 0 ? ENODEV : result))};
}

Device::Device(std::uint16_t port, bool fresh) : port_{port} {
    const auto lock = lock_control();
    rte_eth_dev_info device{};
    check(rte_eth_dev_info_get(port_, &device), "query");
    name_ = rte_dev_name(device.device);
    driver_ = device.driver_name;
    hardware_ = std::string_view{rte_bus_name(rte_dev_bus(device.device))} != "vdev";

    // An owned port is left out when the host program goes through its ports.
    rte_eth_dev_owner owner{.name = "spindrift"};
    check(rte_eth_dev_owner_new(&owner.id), "claim");
    if ((!fresh && device.nb_rx_queues != 0) || rte_eth_dev_owner_set(port_, &owner) != 0) {
        throw InputError{fmt::format("DPDK port {} is already in use in this process: name another", name_)};
    }
    owner_ = owner.id;
}

Device::~Device() {
    uninherited_.clear();
    const auto lock = lock_control();
    rte_eth_dev_info device{};
    const bool present = rte_eth_dev_info_get(port_, &device) == 0;
    if (driver_ == "net_ring") discard_waiting_frames(port_, static_cast<std::uint16_t>(pools_.size()));
    rte_eth_dev_stop(port_);
    rte_eth_dev_owner_delete(owner_);
    rte_eth_dev_close(port_);
    if (present) rte_dev_remove(device.device);
}

void Device::keep_from_children(int descriptor) { uninherited_.push_back(drivers::keep_from_children(descriptor)); }

void Device::check(int result, const char* action) const {
    if (result < 0) throw InputError{fmt::format("cannot {} DPDK port {}: {}", action, name_, failure_reason(result))};
}

void Device::configure(const Plan& plan) {
    const auto lock = lock_control();
    rte_eth_dev_info device{};
    check(rte_eth_dev_info_get(port_, &device), "query");
    workers_ = plan.workers;
    choices_ = negotiate(capabilities_of(device, hardware_), std::min(plan.workers, plan.most_queues), plan.mtu);

    rte_eth_conf configuration = configuration_for(choices_, device);
    if (hardware_) configuration.rxmode.mtu = choices_.mtu;
    check(rte_eth_dev_configure(port_, choices_.queues, choices_.queues, &configuration), "configure");
    std::uint16_t rx_descriptors = kDescriptors;
    std::uint16_t tx_descriptors = kDescriptors;
    check(rte_eth_dev_adjust_nb_rx_tx_desc(port_, &rx_descriptors, &tx_descriptors), "size the rings of");

    const int node = rte_eth_dev_socket_id(port_);
    // NICs round their buffers down to whole KiB.
    const std::uint32_t frame_bytes = RTE_ALIGN_CEIL(choices_.mtu + 32, 1024U);
    for (std::uint16_t queue = 0; queue < choices_.queues; ++queue) {
        pools_.push_back(plan.pool ? plan.pool
                                   : std::make_shared<Pool>(kBuffersPerQueue, frame_bytes,
                                                            hardware_ ? std::optional{node} : std::nullopt));
        check(rte_eth_rx_queue_setup(port_, queue, rx_descriptors, node, nullptr, pools_.back()->get()),
              "set up a queue of");
        check(rte_eth_tx_queue_setup(port_, queue, tx_descriptors, node, nullptr), "set up a queue of");
    }
    if (!plan.start) return;
    check(rte_eth_dev_start(port_), "start");
    if (!hardware_) return;
    rte_eth_allmulticast_enable(port_);  // IPv6 finds its neighbours by multicast
    std::uint64_t ticks = 0;
    choices_.timestamps = choices_.timestamps && rte_eth_read_clock(port_, &ticks) == 0;
}

void Device::try_flow_rules(const settings::Settings& settings) {
    if (choices_.queues == 1 || settings.engine.format.form != wire::Form::udp) return;
    if (settings.engine.profile == engine::Profile::local) return;  // its ids are laid out otherwise
    const auto lock = lock_control();
    const QueueByIdPrefix table = steering_table(std::max(settings.endpoints, settings.workers), choices_.queues);
    choices_.flow_rules = true;
    for (std::size_t prefix = 0; prefix < table.size() && choices_.flow_rules; ++prefix) {
        choices_.flow_rules = add_steering_rule(port_, settings, prefix, table.at(prefix));
    }
    if (rte_flow_error error{}; !choices_.flow_rules) rte_flow_flush(port_, &error);
}

std::unique_ptr<port::Port> Device::open_queue(std::uint16_t rx, std::uint16_t tx) {
    return make_queue(shared_from_this(), pools_.at(rx)->get(), rx, tx);
}

port::LinkEnd Device::open_end() {
    port::LinkEnd end{info(), {}};
    for (std::uint16_t queue = 0; queue < choices_.queues; ++queue) end.queues.push_back(open_queue(queue, queue));
    return end;
}

port::PortInfo Device::info() const {
    port::PortInfo info{.mtu = choices_.mtu};
    info.description = fmt::format("{} ({})",
                                   interface_  ? driver_ + " on " + interface_->name()
                                   : hardware_ ? name_
                                               : driver_,
                                   describe(choices_, workers_));
    rte_ether_addr mac{};
    rte_eth_macaddr_get(port_, &mac);
    std::memcpy(info.mac.data(), mac.addr_bytes, info.mac.size());
    if (hardware_) {
        rte_eth_link link{};
        const bool known = rte_eth_link_get_nowait(port_, &link) == 0 && link.link_speed != RTE_ETH_SPEED_NUM_NONE &&
                           link.link_speed != RTE_ETH_SPEED_NUM_UNKNOWN;
        if (known) info.link_gbps = link.link_speed / 1000.0;
        info.guesses_gbps = !known;
        info.base_rtt = 12us;
        info.numa_node = rte_eth_dev_socket_id(port_);
    }
    return info;
}

std::string Device::interface_name() const {
    rte_eth_dev_info device{};
    std::array<char, IFNAMSIZ> name{};
    if (rte_eth_dev_info_get(port_, &device) == 0) if_indextoname(device.if_index, name.data());
    return name.data();
}

bool Device::link_up() const {
    if (interface_) return interface_->running();
    rte_eth_link link{};
    return rte_eth_link_get_nowait(port_, &link) == 0 && link.link_status == RTE_ETH_LINK_UP;
}

}  // namespace spindrift::dpdk
