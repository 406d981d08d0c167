#pragma once

#include "base/counters.hpp"
#include "port/port.hpp"

namespace spindrift::runtime {

// An endpoint's counters: the engine's, then the port's.
inline constexpr std::size_t kCounterCount = kCounters.size() + port::kPortCounters.size();
using CounterValues = std::array<std::uint64_t, kCounterCount>;

inline constexpr auto kCounterNames = [] {
    std::array<std::string_view, kCounterCount> names{};
    std::size_t at = 0;
    for (const auto& counter : kCounters) names.at(at++) = counter.name;
    for (const auto& counter : port::kPortCounters) names.at(at++) = counter.name;
    return names;
}();

CounterValues values_of(const Counters& engine, const port::PortCounters& port,
                        const port::PortCounters& port_at_start);

void prepare_stats_dir(const std::string& folder);  // throws InputError
// PID.json holds the sum over every endpoint that this process has closed with that folder. If another process has that
// name, the file is PID-2.json, and so on.
void add_to_stats_file(const std::string& folder, const CounterValues& values);

}  // namespace spindrift::runtime
