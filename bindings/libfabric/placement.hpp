// Where a process stands when the user has chosen no address. That is on the host's network, except that on the udp
// port programs expect that a service on this host finds its server, so each service has a loopback address to itself.
#pragma once

#include <rdma/fabric.h>

#include "name.hpp"
#include "spindrift/spindrift.h"

namespace spindrift::libfabric {

std::optional<std::string> variable(const char* name);  // empty means unset

// What SPINDRIFT_ADDRESS says, or else the IPv4 wildcard.
Name configured_name();

class Placement {
public:
    Placement();

    // An address, or else the interface that gives one. With neither, the process stays on loopback.
    struct Wish {
        std::string address;
        std::string interface;
    };
    Wish wish_of(const fi_info& info) const;

    // Begins a life at this Spindrift address. Throws Failure.
    void settle(const std::string& address, const spindrift_node_info& node);
    const Name& name() const { return name_; }  // without a port
    // Whether the service of this source leads to another process, which took the address first.
    bool has_lost_service(const fi_info& info) const;
    // The Spindrift address that a name leads to. Throws Failure if that cannot be the process that it names.
    std::string address_of(const Name& name) const;

private:
    bool automatic_;
    Name name_;
};

}  // namespace spindrift::libfabric
