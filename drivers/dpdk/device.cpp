#include "drivers/dpdk/device.hpp"

#include <fmt/core.h>
#include <rte_bus.h>
#include <rte_dev.h>
#include <rte_ethdev.h>

#include <thread>

#include "base/log.hpp"
#include "drivers/dpdk/eal.hpp"
#include "drivers/dpdk/pool.hpp"
#include "drivers/dpdk/queue.hpp"
#include "drivers/inheritance.hpp"

namespace spindrift::dpdk {
namespace {

using namespace std::chrono_literals;

constexpr std::uint32_t kBuffersOfVirtualQueue = 4608;  // a driver's fill and completion rings may hold 2048 each

// vmxnet3 fills two receive rings. Drivers free sent buffers only while sending more, so those must never be the last.
std::uint32_t buffers_of_nic_queue(std::uint32_t rx_descriptors, std::uint32_t tx_descriptors) {
    return 2 * rx_descriptors + tx_descriptors + 2 * kBuffersHeldByQueue;
}

// NICs round their buffers down to whole KiB.
std::uint32_t buffer_bytes(std::uint32_t mtu) { return RTE_ALIGN_CEIL(mtu + 32, 1024U); }

}  // namespace

std::uint64_t bytes_of_nic_queue(std::uint32_t mtu) {
    return buffers_of_nic_queue(kDescriptors, kDescriptors) *
           (sizeof(rte_mbuf) + RTE_PKTMBUF_HEADROOM + buffer_bytes(mtu));
}

std::string describe_queues(std::uint32_t mtu, std::uint16_t queues, std::uint16_t workers, std::string_view steering) {
    std::string text = fmt::format("MTU {}, {} queue{}", mtu, queues, queues == 1 ? "" : "s");
    if (queues < workers) text += fmt::format(" shared by {} workers", workers);
    return workers > 1 ? fmt::format("{}, {}", text, steering) : text;
}

std::shared_ptr<Device> Device::plug(const std::string& arguments) {
    const auto lock = lock_control();
    const std::string name = arguments.substr(0, arguments.find(','));
    std::uint16_t port = 0;
    if (rte_eth_dev_get_port_by_name(name.c_str(), &port) == 0) return std::make_shared<Device>(port, false);
    const int result = rte_dev_probe(arguments.c_str());
    if (result == 0 && rte_eth_dev_get_port_by_name(name.c_str(), &port) == 0)
        return std::make_shared<Device>(port, true);
    require_memory_mapped();
    throw DriverRefusal{
        "DPDK cannot open '{}': {}. Check its name and arguments, and that its driver is installed: "
        "librte-meta-allpmds has them all",
        arguments, failure_reason(result == 0 ? ENODEV : result)};
}

Device::Device(std::uint16_t port, bool fresh) : port_{port} {
    const auto lock = lock_control();
    const rte_eth_dev_info device = query();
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
    if (driver_ == "net_ring") discard_waiting_frames(port_, queues());
    rte_eth_dev_stop(port_);
    rte_eth_dev_owner_delete(owner_);
    rte_eth_dev_close(port_);
    if (present) rte_dev_remove(device.device);
}

void Device::keep_from_children(int descriptor) { uninherited_.push_back(drivers::keep_from_children(descriptor)); }

void Device::check(int result, const char* action) const {
    if (result < 0) throw DriverRefusal{"cannot {} DPDK port {}: {}", action, name_, failure_reason(result)};
}

rte_eth_dev_info Device::query() const {
    const auto lock = lock_control();
    rte_eth_dev_info device{};
    check(rte_eth_dev_info_get(port_, &device), "query");
    return device;
}

void Device::configure(const Plan& plan) {
    const auto lock = lock_control();
    const rte_eth_dev_info device = query();
    const std::uint16_t queues = std::min({plan.queues, device.max_rx_queues, device.max_tx_queues});
    mtu_ = plan.mtu;
    rte_eth_conf configuration = plan.modes != nullptr ? *plan.modes : rte_eth_conf{};
    if (hardware_) configuration.rxmode.mtu = mtu_;
    check(rte_eth_dev_configure(port_, queues, queues, &configuration), "configure");
    // Some drivers, such as ena and gve, tell the NIC its MTU only in this call.
    if (const int result = hardware_ ? rte_eth_dev_set_mtu(port_, static_cast<std::uint16_t>(mtu_)) : 0;
        result != -ENOTSUP)
        check(result, "set the MTU of");
    std::uint16_t rx_descriptors = kDescriptors;
    std::uint16_t tx_descriptors = kDescriptors;
    check(rte_eth_dev_adjust_nb_rx_tx_desc(port_, &rx_descriptors, &tx_descriptors), "size the rings of");

    const int node = rte_eth_dev_socket_id(port_);
    const auto make_pool = [&] {
        return hardware_ ? std::make_shared<Pool>(buffers_of_nic_queue(rx_descriptors, tx_descriptors),
                                                  buffer_bytes(mtu_), node)
                         : std::make_shared<Pool>(kBuffersOfVirtualQueue, buffer_bytes(mtu_), std::nullopt);
    };
    while (pools_.size() < queues) pools_.push_back(plan.pool ? plan.pool : make_pool());
    pools_.resize(queues);
    for (std::uint16_t queue = 0; queue < queues; ++queue) {
        check(rte_eth_rx_queue_setup(port_, queue, rx_descriptors, node, nullptr, pool(queue)), "set up a queue of");
        check(rte_eth_tx_queue_setup(port_, queue, tx_descriptors, node, nullptr), "set up a queue of");
    }
    if (plan.start) check(rte_eth_dev_start(port_), "start");
    if (hardware_) require_memory_mapped();
}

rte_mempool* Device::pool(std::uint16_t queue) const { return pools_.at(queue)->get(); }

std::unique_ptr<port::Port> Device::open_queue(std::uint16_t rx, std::uint16_t tx) {
    return make_queue(shared_from_this(), rx, tx);
}

port::LinkEnd Device::open_end(std::uint16_t workers) {
    port::LinkEnd end{info(workers), {}};
    for (std::uint16_t queue = 0; queue < queues(); ++queue) end.queues.push_back(open_queue(queue, queue));
    return end;
}

port::PortInfo Device::info(std::uint16_t workers) const {
    port::PortInfo info{.mtu = mtu_};
    info.description = fmt::format("{}{} ({})", driver_, interface_ ? " on " + interface_->name() : "",
                                   describe_queues(mtu_, queues(), workers));
    rte_ether_addr mac{};
    rte_eth_macaddr_get(port_, &mac);
    std::memcpy(info.mac.data(), mac.addr_bytes, info.mac.size());
    return info;
}

std::string Device::interface_name() const {
    std::array<char, IFNAMSIZ> name{};
    if_indextoname(query().if_index, name.data());
    return name.data();
}

bool Device::await_link(Duration patience) const {
    for (Duration waited{}; !link_up(); waited += 10ms) {
        if (waited >= patience) {
            log_warning((interface_ ? interface_->name() : name_) + ": the link is down");
            return false;
        }
        std::this_thread::sleep_for(10ms);
    }
    return true;
}

bool Device::link_up() const {
    if (interface_) return interface_->running();
    const auto lock = lock_control();
    rte_eth_link link{};
    return rte_eth_link_get_nowait(port_, &link) == 0 && link.link_status == RTE_ETH_LINK_UP;
}

}  // namespace spindrift::dpdk
