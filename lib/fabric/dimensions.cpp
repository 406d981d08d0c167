#include "fabric/dimensions.hpp"

#include <cmath>

#include "base/error.hpp"

namespace spindrift::fabric {
namespace {

constexpr std::uint64_t kLeastQueuePackets = 2;  // one leaving and one waiting, or a busy link would idle

}  // namespace

Dimensions::Dimensions(const Fabric& fabric, std::uint32_t data_header_bytes, std::uint32_t ack_bytes)
    : tiers{tiers_of(fabric)},
      header_bytes{fabric.header_bytes.value_or(data_header_bytes)},
      control_bytes{fabric.header_bytes.value_or(ack_bytes)},
      packet_bytes{fabric.payload_mtu + header_bytes} {
    const std::uint32_t top = top_tier(tiers, 0, fabric.hosts - 1);
    base_rtt = one_way(top, packet_bytes) + one_way(top, control_bytes);
    pipe_packets = static_cast<std::uint64_t>(
        std::ceil(in_microseconds(base_rtt) / in_microseconds(time_to_send(packet_bytes, fabric.link_gbps))));
    pause_bytes = fabric.queue_bytes.value_or(pipe_packets * packet_bytes);
    rules = EgressRules::for_pipe(pipe_packets, packet_bytes, fabric.trimming && !fabric.pfc);
    rules.lossless = fabric.pfc;
    rules.queue_bytes = fabric.queue_bytes.value_or(rules.queue_bytes);
    rules.ecn_min_bytes = fabric.ecn_min_bytes.value_or(rules.ecn_min_bytes);
    rules.ecn_max_bytes = fabric.ecn_max_bytes.value_or(std::max(rules.ecn_max_bytes, rules.ecn_min_bytes));
    if (rules.queue_bytes < kLeastQueuePackets * packet_bytes) {
        throw InputError{"queue-bytes is {}; a queue must hold two packets, {} bytes", rules.queue_bytes,
                         kLeastQueuePackets * packet_bytes};
    }
    rules.check_thresholds();
}

Picoseconds Dimensions::one_way(std::uint32_t top_tier, std::uint64_t bytes) const {
    Picoseconds time = -tiers[top_tier].switch_latency;
    for (const Tier& tier : std::span{tiers}.first(top_tier + 1))
        time += 2 * (time_to_send(bytes, tier.gbps) + tier.link_latency + tier.switch_latency);
    return time;
}

EgressRules Dimensions::rules_at(double gbps) const {
    const auto scaled = [share = gbps / tiers[0].gbps](std::uint64_t bytes) {
        return static_cast<std::uint64_t>(static_cast<double>(bytes) * share);
    };
    EgressRules result = rules;
    result.queue_bytes = std::max(scaled(rules.queue_bytes), kLeastQueuePackets * packet_bytes);
    result.ecn_min_bytes = scaled(rules.ecn_min_bytes);
    result.ecn_max_bytes = scaled(rules.ecn_max_bytes);
    return result;
}

}  // namespace spindrift::fabric
