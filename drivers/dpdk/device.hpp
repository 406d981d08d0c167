#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "drivers/dpdk/capabilities.hpp"
#include "drivers/interface.hpp"
#include "port/port.hpp"
#include "settings/settings.hpp"

namespace spindrift::dpdk {

class Pool;

// One of DPDK's Ethernet ports, from when Spindrift takes it until it is closed. Set-up throws InputError.
class Device : public std::enable_shared_from_this<Device> {
public:
    struct Plan {
        std::uint16_t workers = 1;
        std::uint16_t most_queues = UINT16_MAX;
        std::uint32_t mtu = 1500;    // a virtual device is simply given frames of this size
        std::shared_ptr<Pool> pool;  // for all queues; otherwise each gets its own
        bool start = true;
    };

    // From a name with its arguments, as EAL's --vdev and -a take them. A device that is already there is used if
    // nobody has configured it.
    static std::shared_ptr<Device> plug(const std::string& arguments);
    Device(std::uint16_t port, bool fresh);
    Device(const Device&) = delete;
    Device& operator=(const Device&) = delete;
    ~Device();

    void configure(const Plan& plan);
    // Asks a NIC to put each packet on its owner's queue. If it will not, software hands them over.
    void try_flow_rules(const settings::Settings& settings);
    std::unique_ptr<port::Port> open_queue(std::uint16_t rx, std::uint16_t tx);
    port::LinkEnd open_end();  // a queue pair for each queue
    port::PortInfo info() const;

    // The kernel interface behind a virtual device. Its link state then stands for the device's.
    void watch(drivers::Interface interface) { interface_ = std::move(interface); }
    const std::optional<drivers::Interface>& interface() const { return interface_; }
    std::string interface_name() const;
    bool link_up() const;
    // Released after the device has closed.
    void keep(std::shared_ptr<void> resource) { kept_.push_back(std::move(resource)); }

    void keep_from_children(int descriptor);  // one of the driver's

    std::uint16_t port() const { return port_; }
    const std::string& driver() const { return driver_; }
    bool hardware() const { return hardware_; }
    const Choices& choices() const { return choices_; }

private:
    void check(int result, const char* action) const;

    std::uint16_t port_;
    std::uint64_t owner_ = 0;
    std::string name_;
    std::string driver_;
    bool hardware_ = false;
    std::uint16_t workers_ = 1;
    Choices choices_;
    std::optional<drivers::Interface> interface_;
    std::vector<std::shared_ptr<Pool>> pools_;  // by queue
    std::vector<std::shared_ptr<void>> kept_;
    std::vector<CloseOnForkDescriptor> uninherited_;
};

}  // namespace spindrift::dpdk
