#include "apps/traffic/port_statistics.hpp"

#include <fmt/core.h>

namespace spindrift::apps {
namespace {

NamedCounters since(const NamedCounters& earlier, NamedCounters now) {
    for (const auto& [name, value] : earlier) now[name] -= value;
    return now;
}

std::string title(std::string_view what, std::size_t port, const Endpoint& endpoint) {
    return fmt::format("  {:#^76}\n", fmt::format(" {} for port {} ({}) ", what, port, endpoint.address()));
}

}  // namespace

PortStatistics::PortStatistics(const std::vector<Endpoint>& endpoints) {
    for (const Endpoint& endpoint : endpoints) ports_.push_back({endpoint, {}, {}, clock_.now()});
}

std::string PortStatistics::summary(std::size_t port) {
    auto& [endpoint, when_cleared, when_shown, shown_at] = ports_.at(port);
    const NamedCounters now = endpoint.counters();
    const NamedCounters all = since(when_cleared, now);
    const NamedCounters recent = since(std::exchange(when_shown, now), now);
    const Time before = std::exchange(shown_at, clock_.now());
    const double seconds = seconds_in(shown_at - before);
    const auto rate = [&](const std::string& name) { return static_cast<double>(recent.at(name)) / seconds; };
    std::uint64_t dropped = 0;
    for (const auto& [name, value] : all) dropped += name.starts_with("drop_") ? value : 0;

    return title("Statistics", port, endpoint) +
           fmt::format("  RX-packets: {:<13} RX-dropped: {:<13} RX-bytes: {}\n", all.at("rx_packets"), dropped,
                       all.at("rx_bytes")) +
           fmt::format("  TX-packets: {:<13} TX-resent:  {:<13} TX-bytes: {}\n", all.at("tx_packets"),
                       all.at("retransmits"), all.at("tx_bytes")) +
           fmt::format("  Rx-pps:     {:<13.0f} Rx-bps:     {:.0f}\n", rate("rx_packets"), 8 * rate("rx_bytes")) +
           fmt::format("  Tx-pps:     {:<13.0f} Tx-bps:     {:.0f}\n", rate("tx_packets"), 8 * rate("tx_bytes"));
}

std::string PortStatistics::every_counter(std::size_t port) const {
    const Port& chosen = ports_.at(port);
    std::string text = title("Extended statistics", port, chosen.endpoint);
    for (const auto& [name, value] : since(chosen.when_cleared, chosen.endpoint.counters())) {
        text += fmt::format("  {}: {}\n", name, value);
    }
    return text;
}

void PortStatistics::clear(std::size_t port) {
    Port& chosen = ports_.at(port);
    chosen.when_shown = chosen.when_cleared = chosen.endpoint.counters();
    chosen.shown_at = clock_.now();
}

}  // namespace spindrift::apps
