#include "drivers/dpdk/capabilities.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "wire/pdc_ids.hpp"

namespace spindrift::dpdk {

Choices negotiate(const Capabilities& device, std::uint16_t workers, std::uint32_t wanted_mtu) {
    Choices choices{.queues = std::min(workers, device.queues),
                    .mtu = std::min(wanted_mtu, device.max_mtu),
                    .rx_checksum = device.rx_checksum,
                    .timestamps = device.timestamps,
                    .fast_free = device.fast_free};
    // Spraying varies the source port, so a hash that includes it scatters each connection over all queues.
    if (choices.queues > 1 && device.rss_on_ports) choices.spread = Spread::by_ports;
    if (choices.queues > 1 && device.rss_on_addresses) choices.spread = Spread::by_addresses;
    return choices;
}

std::string describe(const Choices& choices, std::uint16_t workers) {
    std::string text = fmt::format("MTU {}, {} queue{}", choices.mtu, choices.queues, choices.queues == 1 ? "" : "s");
    if (choices.queues < workers) text += fmt::format(" shared by {} workers", workers);
    if (choices.spread == Spread::by_addresses) text += ", RSS on addresses";
    if (choices.spread == Spread::by_ports) text += ", RSS on addresses and ports";
    if (workers > 1) text += choices.flow_rules ? ", steering by flow rules" : ", steering in software";
    return text + fmt::format(", checksums in {}, timestamps in {}", choices.rx_checksum ? "hardware" : "software",
                              choices.timestamps ? "hardware" : "software");
}

QueueByIdPrefix steering_table(std::uint16_t endpoints, std::uint16_t queues) {
    QueueByIdPrefix table{};
    for (std::size_t prefix = 0; prefix < table.size(); ++prefix) {
        const auto middle = static_cast<std::uint16_t>(prefix << 12 | 0x800);
        table.at(prefix) = static_cast<std::uint16_t>(wire::PdcIds::endpoint_of(middle, endpoints) % queues);
    }
    return table;
}

}  // namespace spindrift::dpdk
