#pragma once

#include <linux/types.h>

// Which frames are Spindrift's. The loader fills this in before the kernel verifies the program.
struct steering_rule {
    __be32 address[4];  // IPv4 uses the first word
    __be16 ether_type;
    __u16 udp_port;   // the first
    __u16 udp_ports;  // one for each slot; none if UET runs directly over IP
    __u16 vlan;       // zero for none
    __u8 ip_protocol;
    __u8 whole_address;  // the kernel does not have this address, so all traffic to it is ours
    __u8 ufh;            // frames with the Unified Forwarding Header may be ours too
};
