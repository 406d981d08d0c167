#pragma once

#include <prometheus/metric_family.h>

#include <set>
#include <span>

#include "apps/monitor/reading.hpp"

namespace spindrift::apps::monitor {

// Readings as Prometheus metrics. Whoever sends a packet becomes a peer, so only the first `most_peers` that are ever
// seen get series of their own; the rest show in the figures of their port. Paths get none.
class Metrics {
public:
    explicit Metrics(std::size_t most_peers) : most_peers_{most_peers} {}

    std::vector<prometheus::MetricFamily> of(std::span<const PortReading> ports);

private:
    bool admits(const std::string& peer);

    std::size_t most_peers_;
    std::set<std::string> admitted_;
};

}  // namespace spindrift::apps::monitor
