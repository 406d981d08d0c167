#pragma once

#include <array>
#include <cstdint>
#include <string>

namespace spindrift::dpdk {

// What a device says that it can do, in Spindrift's terms.
struct Capabilities {
    std::uint16_t queues = 1;
    std::uint32_t max_mtu = 1500;
    bool rss_on_addresses = false;
    bool rss_on_ports = false;
    bool rx_checksum = false;
    bool timestamps = false;  // on received frames, with a clock that can be read
    bool fast_free = false;
};

enum class Spread : std::uint8_t { one_queue, by_addresses, by_ports };

struct Choices {
    std::uint16_t queues = 1;
    std::uint32_t mtu = 1500;
    Spread spread = Spread::one_queue;
    bool rx_checksum = false;
    bool timestamps = false;
    bool fast_free = false;
    bool flow_rules = false;  // set once the device has accepted rules that send each packet to its owner's queue
};

Choices negotiate(const Capabilities& device, std::uint16_t workers, std::uint32_t wanted_mtu);
std::string describe(const Choices& choices, std::uint16_t workers);

// The top four bits of a packet's connection id tell its endpoint, and so its queue, all but exactly.
// Software still hands over the rest, and the packets that open a connection.
using QueueByIdPrefix = std::array<std::uint16_t, 16>;
QueueByIdPrefix steering_table(std::uint16_t endpoints, std::uint16_t queues);

}  // namespace spindrift::dpdk
