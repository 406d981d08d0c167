#pragma once

#include <prometheus/metric_family.h>

#include <span>

#include "apps/monitor/reading.hpp"

namespace spindrift::apps::monitor {

// Readings as Prometheus metrics. Whoever sends a packet becomes a peer, so only the `most_peers` slowest get series of
// their own; the rest show in the figures of their port. Paths get none.
std::vector<prometheus::MetricFamily> metrics_of(std::span<const PortReading> ports, std::size_t most_peers);

}  // namespace spindrift::apps::monitor
