#pragma once

#include "runtime/endpoint.hpp"
#include "spindrift/statistics.h"

// The statistics of some endpoints together, in the order that statistics.h gives. None of these stalls a worker.
namespace spindrift::telemetry {

using Endpoints = std::span<runtime::Endpoint* const>;

runtime::CounterValues read_counters(Endpoints endpoints);
std::unique_ptr<Histogram> read_latency(Endpoints endpoints);
std::vector<spindrift_flow> read_flows(Endpoints endpoints);
std::vector<spindrift_path> read_paths(Endpoints endpoints);
std::vector<spindrift_anomaly> read_anomalies(Endpoints endpoints);

// Cuts the text to fit.
inline void copy_text(std::string_view text, std::span<char> to) { to[text.copy(to.data(), to.size() - 1)] = '\0'; }

}  // namespace spindrift::telemetry
