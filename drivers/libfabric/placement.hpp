// Where a process stands when the user has chosen no address. On the udp port, programs expect that a service on this
// host finds its server, so each service has a loopback address to itself.
#pragma once

#include <rdma/fabric.h>

#include "name.hpp"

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

    // The name to hand out for an endpoint at this Spindrift address.
    Name name_at(const std::string& address) const;
    // The Spindrift address that a name leads to. Throws Failure.
    std::string address_of(const Name& name) const;

private:
    bool automatic_;
    std::uint64_t origin_;
};

}  // namespace spindrift::libfabric
