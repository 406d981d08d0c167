#include "drivers/dpdk/ports.hpp"

#include <fmt/core.h>
#include <linux/capability.h>
#include <rte_errno.h>
#include <rte_eth_ring.h>
#include <rte_ethdev.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/log.hpp"
#include "drivers/dpdk/device.hpp"
#include "drivers/dpdk/eal.hpp"
#include "drivers/dpdk/nic.hpp"
#include "drivers/dpdk/pci.hpp"
#include "drivers/dpdk/pool.hpp"
#include "drivers/dpdk/queue.hpp"
#include "drivers/host_addresses.hpp"
#include "drivers/inheritance.hpp"

namespace spindrift::dpdk {
namespace {

using namespace std::chrono_literals;
using port::Link;
using port::LinkEnd;
using settings::Settings;

constexpr std::uint32_t kHeaderRoom = 256;  // more than any headers and trailer above Ethernet
constexpr std::uint32_t kEthernetMtu = 1500;
constexpr unsigned kRingFrames = 512;
constexpr int kKernelQueueFrames = 4096;  // holds a whole window of the smallest packets

// Ours, and not the device's: the kernel would take frames for a TAP's own address to be for itself.
MacAddress local_mac(std::uint32_t number) {
    MacAddress mac{std::byte{0x02}, std::byte{0x53}};
    store_be(&mac[2], number);
    return mac;
}

Link cabled(LinkEnd first, LinkEnd second) {
    first.info.peer_mac = second.info.mac;
    second.info.peer_mac = first.info.mac;
    Link link;
    link.push_back(std::move(first));
    link.push_back(std::move(second));
    return link;
}

std::shared_ptr<Pool> ring_pool(const Settings& settings, unsigned ring_frames) {
    return std::make_shared<Pool>(2 * (ring_frames + kBuffersHeldByQueue),
                                  memory_port_mtu(settings) + port::kLinkHeaderBytes, std::nullopt);
}

LinkEnd ring_end(const Device& device, const Settings& settings, std::uint16_t queues, std::uint32_t number) {
    LinkEnd end{{.mac = local_mac(number), .mtu = device.mtu()}, {}};
    end.info.description = fmt::format("net_ring ({})", describe_queues(end.info.mtu, queues, settings.workers));
    describe_memory_port(end.info);
    return end;
}

std::shared_ptr<rte_ring> make_ring() {
    rte_ring* ring =
        rte_ring_create(unique_name("ring").c_str(), kRingFrames, SOCKET_ID_ANY, RING_F_SP_ENQ | RING_F_SC_DEQ);
    if (ring == nullptr) throw InputError{"cannot make a ring: " + failure_reason(rte_errno)};
    return {ring, rte_ring_free};
}

std::shared_ptr<Device> ring_device(rte_ring* rx, rte_ring* tx) {
    const int port = rte_eth_from_rings(unique_name("end").c_str(), &rx, 1, &tx, 1, SOCKET_ID_ANY);
    if (port < 0) throw InputError{"cannot make a ring port: " + failure_reason(rte_errno) + "; close another node"};
    return std::make_shared<Device>(port, true);
}

// Each queue of a plain net_ring device receives what it sends. Two ends that send on each other's queue make a pair.
Link open_looped_ring(const Settings& settings, const std::string& arguments) {
    constexpr std::uint16_t kFar = 8;  // keeps the driver's counters for the two queues on separate cache lines
    constexpr unsigned kDriverRingFrames = 1024;
    const auto device = Device::plug(arguments);
    device->configure(
        {.queues = kFar + 1, .mtu = memory_port_mtu(settings), .pool = ring_pool(settings, kDriverRingFrames)});
    LinkEnd first = ring_end(*device, settings, 1, 1);
    LinkEnd second = ring_end(*device, settings, 1, 2);
    first.queues.push_back(device->open_queue(0, kFar));
    second.queues.push_back(device->open_queue(kFar, 0));
    return cabled(std::move(first), std::move(second));
}

std::shared_ptr<Device> tap_device(const Settings& settings, const std::string& arguments) {
    drivers::require_capability(CAP_NET_ADMIN, "CAP_NET_ADMIN", "tap");
    if (access("/dev/net/tun", R_OK | W_OK) != 0) {
        throw InputError{
            fmt::format("port tap needs /dev/net/tun: {}; load the tun module, or choose port ring", error_text())};
    }
    start_eal(EalArguments{settings.eal});
    auto device = Device::plug(arguments);
    drivers::Interface interface { device->interface_name() };
    interface.set_queue_length(kKernelQueueFrames);
    const std::uint32_t mtu = std::min(interface.mtu(), kEthernetMtu);  // the driver takes no more
    device->watch(std::move(interface));
    device->configure({.queues = settings.workers, .mtu = mtu});
    for (const int each : drivers::tap_descriptors(device->interface()->name())) device->keep_from_children(each);
    device->await_link(2s);
    return device;
}

Link join_taps(const Settings& settings, const std::string& first_arguments, const std::string& second_arguments) {
    const std::array devices{tap_device(settings, first_arguments), tap_device(settings, second_arguments)};
    const auto bridge = std::make_shared<drivers::Bridge>(*devices[0]->interface(), *devices[1]->interface());
    const auto open = [&](std::uint32_t number) {
        devices.at(number)->keep(bridge);
        LinkEnd end = devices.at(number)->open_end(settings.workers);
        end.info.mac = local_mac(number + 1);
        return end;
    };
    return cabled(open(0), open(1));
}

LinkEnd tap_end(const Settings& settings, const std::string& arguments) {
    LinkEnd end = tap_device(settings, arguments)->open_end(settings.workers);
    // From the IP address, so that what neighbours have learnt still holds after a restart.
    end.info.mac = local_mac(static_cast<std::uint32_t>(settings.address.value_or(IpPrefix{}).address.hash(0)));
    return end;
}

}  // namespace

std::uint32_t memory_port_mtu(const Settings& settings) {
    return std::max(settings.payload_mtu.value_or(0), 4096U) + kHeaderRoom;
}

void describe_memory_port(port::PortInfo& info) {
    info.link_gbps = 200;
    info.base_rtt = 12us;
    info.guesses_gbps = info.guesses_rtt = false;
}

std::uint32_t nic_mtu(const Settings& settings) {
    return settings.payload_mtu ? std::max(kEthernetMtu, *settings.payload_mtu + kHeaderRoom) : kEthernetMtu;
}

// A port for each worker, since one port's queues share cache lines inside the driver.
Link open_ring_pair(const Settings& settings) {
    constexpr std::uint16_t kMostQueues = 8;  // DPDK has 32 ports in all
    start_eal(EalArguments{settings.eal});
    const auto lock = lock_control();
    const std::uint16_t queues = std::min(settings.workers, kMostQueues);
    Link link;
    for (std::uint16_t queue = 0; queue < queues; ++queue) {
        const std::array rings{make_ring(), make_ring()};
        const Device::Plan plan{.mtu = memory_port_mtu(settings), .pool = ring_pool(settings, kRingFrames)};
        for (std::uint32_t end = 0; end < 2; ++end) {
            const auto device = ring_device(rings.at(end).get(), rings.at(1 - end).get());
            for (const auto& ring : rings) device->keep(ring);
            device->configure(plan);
            if (queue == 0) link.push_back(ring_end(*device, settings, queues, end + 1));
            link[end].queues.push_back(device->open_queue(0, 0));
        }
    }
    return cabled(std::move(link[0]), std::move(link[1]));
}

Link open_tap_pair(const Settings& settings) {
    return join_taps(settings, unique_name("net_tap"), unique_name("net_tap"));
}

Link open_eal_devices(const Settings& settings) {
    const EalArguments arguments{settings.eal};
    std::vector<std::string> devices = arguments.allowed;
    devices.insert(devices.end(), arguments.vdevs.begin(), arguments.vdevs.end());
    const auto all_are = [&](std::string_view driver) {
        return std::ranges::all_of(devices, [&](const std::string& device) { return device.starts_with(driver); });
    };
    if (devices.empty()) return {};
    if (devices.size() > 2) {
        throw InputError{
            "the EAL arguments name more than two devices: give one for each end, or list rails in the setting port"};
    }
    if (all_are("net_ring")) {
        if (devices.size() == 2) log_warning(devices[0] + " carries both ends, so " + devices[1] + " is not used");
        start_eal(arguments);
        return open_looped_ring(settings, devices[0]);
    }
    if (devices.size() == 2 && all_are("net_tap")) return join_taps(settings, devices[0], devices[1]);
    Link link;
    for (const std::string& device : devices) link.push_back(open_named(settings, device));
    return link.size() == 2 ? cabled(std::move(link[0]), std::move(link[1])) : std::move(link);
}

LinkEnd open_tap(const Settings& settings, std::string_view interface) {
    if (interface.size() >= IFNAMSIZ)
        throw InputError{fmt::format("'{}' is too long for an interface: the most is 15 bytes", interface)};
    return tap_end(settings, fmt::format("{},iface={}", unique_name("net_tap"), interface));
}

LinkEnd open_named(const Settings& settings, std::string_view device) {
    if (device.starts_with("net_tap")) return tap_end(settings, std::string{device});
    const bool further_rail = settings.ports.size() > 1 && !settings.ports[0].ends_with(device);
    const std::optional<std::string> pci = pci_name(device);
    if (!pci) {
        start_eal(EalArguments{settings.eal}, pci_devices(settings));
        return open_nic(settings, Device::plug(std::string{device}), further_rail);
    }
    const auto machine = drivers::Machine::here();
    drivers::Findings findings;
    examine_access(machine, settings, *pci, findings);
    if (const drivers::Finding* fault = findings.first_failed())
        throw InputError{"{}. Fix: {}", fault->found, fault->fix};
    // Before EAL takes any hugepages. The rest only explains a failure, since DPDK may know a way that we do not.
    examine_pci(machine, settings, *pci, findings);
    try {
        start_eal(EalArguments{settings.eal}, pci_devices(settings));
        const std::string_view arguments = device.substr(std::min(device.find(','), device.size()));
        return open_nic(settings, Device::plug(std::string{*pci}.append(arguments)), further_rail);
    } catch (const InputError& error) {
        const drivers::Finding* fault = findings.first_failed();
        if (fault == nullptr) throw;
        log_info(error.what());
        throw InputError{"cannot open {}: {}. Fix: {}", *pci, fault->found, fault->fix};
    }
}

}  // namespace spindrift::dpdk
