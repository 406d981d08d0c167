#pragma once

#include <net/if.h>

#include <string>

#include "base/address.hpp"
#include "base/close_on_fork.hpp"
#include "base/descriptor.hpp"

namespace spindrift::drivers {

// A network interface of the kernel's. Calls that can fail throw InputError.
class Interface {
public:
    explicit Interface(std::string name);  // it must exist

    const std::string& name() const { return name_; }
    std::uint32_t mtu() const;
    MacAddress mac() const;
    std::string driver() const;
    std::uint32_t receive_queues() const;
    bool running() const noexcept;  // up, with a carrier
    void require_up() const;
    // Held while a port has this address here. Processes on one interface do not hear each other's probes.
    CloseOnForkDescriptor claim(const IpAddress& address, std::optional<std::uint16_t> vlan) const;
    // The interface takes frames for any MAC address while this is held, and never longer than the process lives.
    CloseOnForkDescriptor hold_promiscuous() const;

    void set_up(bool up) const;
    void set_queue_length(int frames) const;
    void add_to_bridge(const Interface& member) const;

private:
    ifreq ask(unsigned long command, const char* purpose, ifreq request = {}) const;

    std::string name_;
    Descriptor socket_;
};

// A bridge between two interfaces, removed with this object. Also removes any that a killed process left behind.
class Bridge {
public:
    Bridge(const Interface& one, const Interface& other);
    Bridge(const Bridge&) = delete;
    Bridge& operator=(const Bridge&) = delete;
    ~Bridge();

    const std::string& name() const { return name_; }

private:
    std::string name_;
    CloseOnForkDescriptor claim_;
};

bool has_capability(unsigned capability);
// Throws unless this thread has the capability, such as CAP_NET_ADMIN.
void require_capability(unsigned capability, std::string_view capability_name, std::string_view port);

}  // namespace spindrift::drivers
