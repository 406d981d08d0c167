#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/error.hpp"
#include "drivers/interface.hpp"
#include "port/port.hpp"

struct rte_eth_conf;
struct rte_eth_dev_info;
struct rte_mempool;

namespace spindrift::dpdk {

class Pool;

inline constexpr std::uint16_t kDescriptors = 1024;  // of each ring, as far as the device allows

struct DriverRefusal : InputError {
    using InputError::InputError;
};

// One of DPDK's Ethernet ports, from when Spindrift takes it until it is closed. Set-up throws InputError.
class Device : public std::enable_shared_from_this<Device> {
public:
    struct Plan {
        std::uint16_t queues = 1;    // as far as the device has them
        std::uint32_t mtu = 1500;    // a virtual device is simply given frames of this size
        std::shared_ptr<Pool> pool;  // for all queues; otherwise each gets its own
        bool start = true;
        const rte_eth_conf* modes = nullptr;  // RSS and offloads, of which a virtual device gets none
    };

    // From a name with its arguments, as EAL's --vdev and -a take them. A device that is already there is used if
    // nobody has configured it.
    static std::shared_ptr<Device> plug(const std::string& arguments);
    Device(std::uint16_t port, bool fresh);
    Device(const Device&) = delete;
    Device& operator=(const Device&) = delete;
    ~Device();

    // Again after a stop, with the same MTU. The queues that remain keep their buffers.
    void configure(const Plan& plan);
    std::unique_ptr<port::Port> open_queue(std::uint16_t rx, std::uint16_t tx);
    port::LinkEnd open_end(std::uint16_t workers);  // a queue pair for each queue
    port::PortInfo info(std::uint16_t workers) const;

    // The kernel interface behind a virtual device. Its link state then stands for the device's.
    void watch(drivers::Interface interface) { interface_ = std::move(interface); }
    const std::optional<drivers::Interface>& interface() const { return interface_; }
    std::string interface_name() const;  // empty if the kernel has none for the device
    bool link_up() const;
    bool await_link(Duration patience) const;  // warns if it stays down
    // Released after the device has closed.
    void keep(std::shared_ptr<void> resource) { kept_.push_back(std::move(resource)); }

    void keep_from_children(int descriptor);  // one of the driver's

    rte_eth_dev_info query() const;
    void check(int result, const char* action) const;  // throws DriverRefusal

    std::uint16_t port() const { return port_; }
    const std::string& name() const { return name_; }
    const std::string& driver() const { return driver_; }
    bool hardware() const { return hardware_; }
    std::uint32_t mtu() const { return mtu_; }
    std::uint16_t queues() const { return static_cast<std::uint16_t>(pools_.size()); }
    rte_mempool* pool(std::uint16_t queue) const;

private:
    std::uint16_t port_;
    std::uint64_t owner_ = 0;
    std::string name_;
    std::string driver_;
    bool hardware_ = false;
    std::uint32_t mtu_ = 0;
    std::optional<drivers::Interface> interface_;
    std::vector<std::shared_ptr<Pool>> pools_;  // by queue
    std::vector<std::shared_ptr<void>> kept_;
    std::vector<CloseOnForkDescriptor> uninherited_;
};

inline constexpr std::string_view kInSoftware = "steering in software";

// As in "MTU 1500, 2 queues, steering in software".
std::string describe_queues(std::uint32_t mtu, std::uint16_t queues, std::uint16_t workers,
                            std::string_view steering = kInSoftware);

// The hugepages that the buffers of one queue take, at least.
std::uint64_t bytes_of_nic_queue(std::uint32_t mtu);

}  // namespace spindrift::dpdk
