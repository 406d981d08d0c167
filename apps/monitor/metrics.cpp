#include "apps/monitor/metrics.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <limits>
#include <set>

#include "apps/frame/readable.hpp"
#include "base/counters.hpp"
#include "port/port.hpp"

namespace spindrift::apps::monitor {
namespace {

using prometheus::ClientMetric;
using prometheus::MetricFamily;
using prometheus::MetricType;
using Labels = std::vector<ClientMetric::Label>;

constexpr double kNanosecond = 1e-9;
constexpr std::string_view kDrop = "drop_";

struct PeerFigure {
    std::string_view key;
    std::string_view name;
    std::string_view help;
};

constexpr auto kPeerFigures = std::to_array<PeerFigure>({
    {"rtt_ns", "peer_rtt_seconds", "The smoothed round trip to a peer"},
    {"min_rtt_ns", "peer_min_rtt_seconds", "The shortest round trip to a peer"},
    {"window", "peer_window_bytes", "The congestion window towards a peer"},
    {"in_flight", "peer_in_flight_bytes", "Bytes that a peer has yet to acknowledge"},
    {"packets", "peer_packets_total", "Packets sent to a peer, retransmissions included"},
    {"bytes", "peer_bytes_total", "Payload bytes sent to a peer, retransmissions included"},
    {"retransmits", "peer_retransmits_total", "Packets retransmitted to a peer"},
    {"marks", "peer_marks_total", "Packets to a peer that arrived with an ECN mark"},
    {"trims", "peer_trims_total", "Packets to a peer that arrived trimmed"},
    {"losses", "peer_losses_total", "Packets to a peer that were declared lost"},
    {"cnps", "peer_cnps_total", "CNPs accepted from a peer"},
});

Labels with(Labels labels, std::string name, std::string_view value) {
    labels.push_back({std::move(name), printable(value)});
    return labels;
}

class Families {
public:
    // A name that ends in _total is a counter's, and any other a gauge's.
    void add(std::string_view name, std::string_view help, Labels labels, double value) {
        ClientMetric& metric = add(name, help, name.ends_with("_total") ? MetricType::Counter : MetricType::Gauge);
        metric.label = std::move(labels);
        metric.counter.value = metric.gauge.value = value;
    }

    ClientMetric& add(std::string_view name, std::string_view help, MetricType type) {
        const auto [place, fresh] = places_.emplace(name, families_.size());
        if (fresh) families_.push_back({fmt::format("spindrift_{}", name), std::string{help}, type});
        return families_[place->second].metric.emplace_back();
    }

    std::vector<MetricFamily> take() { return std::move(families_); }

private:
    std::vector<MetricFamily> families_;
    std::map<std::string, std::size_t> places_;
};

// Goes by our own list of counters, so that a name from the socket never becomes a metric's.
void add_counters(Families& families, const Labels& queue, const Counts& counts) {
    const auto add = [&](const auto& counter) {
        const auto found = counts.find(std::string{counter.name});
        if (found == counts.end()) return;
        const auto value = static_cast<double>(found->second);
        if (counter.name.starts_with(kDrop)) {
            families.add("drops_total", "Frames dropped, by reason",
                         with(queue, "reason", counter.name.substr(kDrop.size())), value);
        } else {
            families.add(fmt::format("{}_total", counter.name), counter.meaning, queue, value);
        }
    };
    std::ranges::for_each(kCounters, add);
    std::ranges::for_each(port::kPortCounters, add);
}

void add_latency(Families& families, const Labels& port, const Latency& latency) {
    ClientMetric& metric =
        families.add("operation_duration_seconds",
                     "Latency from post to completion, for a sample of successful operations", MetricType::Histogram);
    metric.label = port;
    metric.histogram = {latency.samples, static_cast<double>(latency.sum_ns) * kNanosecond};
    std::uint64_t so_far = 0;
    for (std::size_t i = 0; i < std::min(latency.counts.size(), latency.bounds_ns.size()); ++i) {
        so_far += latency.counts[i];
        if (!std::has_single_bit(latency.bounds_ns[i])) continue;
        metric.histogram.bucket.push_back({so_far, static_cast<double>(latency.bounds_ns[i]) / 1e9});
    }
    metric.histogram.bucket.push_back({latency.samples, std::numeric_limits<double>::infinity()});
}

void add_summaries(Families& families, const Labels& port, const PortReading& reading) {
    Labels info = port;
    for (const char* key : {"program", "address", "version"}) info = with(info, key, reading.info[key].text());
    families.add("port_info", "What runs on a port", info, 1);
    families.add("peers", "Congestion control contexts, one for each active peer and traffic class", port,
                 static_cast<double>(reading.peers.total));
    families.add("paths", "Paths in use, to all peers", port, static_cast<double>(reading.paths.total));
    if (!reading.peers.first.empty() && reading.peers.first[0]["rtt_ns"].number() != 0) {
        families.add("slowest_peer_rtt_seconds", "The longest smoothed round trip to any peer", port,
                     reading.peers.first[0]["rtt_ns"].number() * kNanosecond);
    }

    std::map<std::string, double> ages;
    for (const Json& anomaly : reading.anomalies.first)
        ages.emplace(anomaly["kind"].text(), anomaly["age_ns"].number());
    for (const auto& [kind, age] : ages) {
        families.add("anomaly_age_seconds", "The time since the latest anomaly of a kind", with(port, "kind", kind),
                     age * kNanosecond);
    }
}

void add_peer(Families& families, const Labels& labels, const Json& peer) {
    for (const auto& [key, name, help] : kPeerFigures) {
        const bool is_time = key.ends_with("_ns");
        if (is_time && peer[key].number() == 0) continue;  // nothing has been measured yet
        families.add(name, help, labels, peer[key].number() * (is_time ? kNanosecond : 1));
    }
}

std::set<std::string> slowest_peers(std::span<const PortReading> ports, std::size_t most) {
    std::multimap<double, std::string, std::greater<>> by_round_trip;
    for (const PortReading& port : ports) {
        for (const Json& peer : port.peers.first) by_round_trip.emplace(peer["rtt_ns"].number(), peer["peer"].text());
    }
    std::set<std::string> slowest;
    for (const auto& [round_trip, name] : by_round_trip) {
        if (slowest.size() < most) slowest.insert(name);
    }
    return slowest;
}

}  // namespace

std::vector<MetricFamily> metrics_of(std::span<const PortReading> ports, std::size_t most_peers) {
    const std::set<std::string> shown = slowest_peers(ports, most_peers);
    Families families;
    families.add("ports", "Ports that answered this scrape", {}, static_cast<double>(ports.size()));
    for (const PortReading& reading : ports) {
        const Labels port{{"process", reading.process}, {"port", std::to_string(reading.port)}};
        for (const auto& [queue, counts] : reading.queues) {
            add_counters(families, with(port, "queue", std::to_string(queue)), counts);
        }
        add_latency(families, port, reading.latency);
        add_summaries(families, port, reading);

        std::set<Labels> given;  // a row can move from one page of the table to the next while they are read
        for (const Json& peer : reading.peers.first) {
            Labels labels = with(port, "queue", peer["queue"].dump());
            labels = with(with(labels, "peer", peer["peer"].text()), "class", peer["class"].dump());
            if (shown.contains(peer["peer"].text()) && given.insert(labels).second) add_peer(families, labels, peer);
        }
    }
    return families.take();
}

}  // namespace spindrift::apps::monitor
