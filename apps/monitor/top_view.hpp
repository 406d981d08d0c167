#pragma once

#include <span>

#include "apps/monitor/reading.hpp"

namespace spindrift::apps::monitor {

// What happened between two readings. A port that the first lacks has no rates yet.
std::string top_text(std::span<const PortReading> before, std::span<const PortReading> now);
Json top_json(std::span<const PortReading> before, std::span<const PortReading> now);

}  // namespace spindrift::apps::monitor
