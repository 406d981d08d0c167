// Where a process stands when the user has chosen no address. On the udp port, programs expect that a service on this
// host finds its server, so each service has a loopback address to itself.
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

    struct Wish {
        std::string address;
        bool can_yield = false;  // to another process that has it
    };
    std::optional<Wish> wish_of(const fi_info& info) const;

    // Begins a life at this Spindrift address. Throws Failure.
    void settle(const std::string& address, const spindrift_node_info& node);
    const Name& name() const { return name_; }  // without a port
    // The Spindrift address that a name leads to. Throws Failure if that cannot be the process that it names.
    std::string address_of(const Name& name) const;

private:
    bool automatic_;
    Name name_;
};

}  // namespace spindrift::libfabric
