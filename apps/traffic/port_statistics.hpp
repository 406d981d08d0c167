#pragma once

#include "apps/traffic/meter.hpp"
#include "base/clock.hpp"
#include "spindrift/spindrift.hpp"

namespace spindrift::apps {

// Each endpoint's counters, laid out as testpmd lays out a port's.
class PortStatistics {
public:
    explicit PortStatistics(const std::vector<Endpoint>& endpoints);

    std::string summary(std::size_t port);  // its rates are since the last summary
    std::string every_counter(std::size_t port) const;
    void clear(std::size_t port);

private:
    struct Port {
        Endpoint endpoint;
        NamedCounters when_cleared;
        NamedCounters when_shown;
        Time shown_at;
    };

    Clock clock_;
    std::vector<Port> ports_;
};

}  // namespace spindrift::apps
