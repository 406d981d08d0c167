#include "telemetry/snapshot.hpp"

#include <fmt/core.h>

#include "runtime/names.hpp"

namespace spindrift::telemetry {
namespace {

using engine::Engine;
using engine::FlowReport;

// Bounds what one deferred call adds to a turn, however many peers there are.
constexpr std::size_t kFlowsPerCall = 16;

std::uint64_t in_nanoseconds(Duration time) { return static_cast<std::uint64_t>(std::max(time, Duration{0}).count()); }

void for_each_flow(Endpoints endpoints, const std::function<void(const runtime::Endpoint&, const FlowReport&)>& visit) {
    std::vector<FlowReport> slice(kFlowsPerCall);
    for (runtime::Endpoint* const endpoint : endpoints) {
        for (std::size_t cursor = 0, count = slice.size(); count == slice.size();) {
            endpoint->observe([&](const Engine& engine, Time /*now*/) { count = engine.flows(slice, cursor); });
            for (FlowReport& report : std::span{slice}.first(count)) {
                visit(*endpoint, report);
                report.controller = report.paths = nullptr;  // or the worker might be the one to free a program
            }
        }
    }
}

std::string exports_of(const FlowReport& report) {
    std::string text;
    const auto add = [&text](const cc::Program& program, const auto& values) {
        for (std::size_t i = 0; i < program.export_names.size(); ++i) {
            text += fmt::format("{}{}={}", text.empty() ? "" : " ", program.export_names[i], values.at(i));
        }
    };
    add(*report.controller, report.controller_exports);
    add(*report.paths, report.path_exports);
    constexpr std::size_t kRoom = sizeof spindrift_flow::exports - 1;
    return text.size() <= kRoom ? text : text.substr(0, text.rfind(' ', kRoom));  // never half a value
}

spindrift_flow to_flow(const runtime::Endpoint& endpoint, const FlowReport& report) {
    const engine::FlowCounters& counters = report.counters;
    spindrift_flow flow{.traffic_class = report.traffic_class,
                        .window = report.window,
                        .in_flight = report.in_flight,
                        .min_rtt_ns = in_nanoseconds(report.observed_rtt.least),
                        .smoothed_rtt_ns = in_nanoseconds(report.observed_rtt.smoothed),
                        .queue = endpoint.config().endpoint,
                        .packets = counters.packets,
                        .bytes = counters.bytes,
                        .retransmits = counters.retransmits,
                        .marks = counters.marks,
                        .trims = counters.trims,
                        .losses = counters.losses,
                        .cnps = counters.cnps,
                        .link_bits_per_second = 8 * report.link.rate,
                        .base_rtt_ns = report.link.base_rtt};
    copy_text(runtime::to_text(report.peer), flow.peer);
    copy_text(report.profile == engine::Profile::local ? "local" : "ip", flow.profile);
    if (report.controller == nullptr) return flow;
    copy_text(report.controller->name, flow.controller);
    copy_text(report.paths->name, flow.paths);
    copy_text(exports_of(report), flow.exports);
    return flow;
}

// A few imagined good packets keep a path that lost its only one from leading the list.
auto badness(const spindrift_path& path) {
    constexpr std::uint64_t kImagined = 16;
    const auto heard = static_cast<double>(kImagined + path.acks + path.trims + path.losses);
    return std::tuple{static_cast<double>(path.losses + path.trims) / heard, static_cast<double>(path.marks) / heard,
                      path.rtt_ns};
}

spindrift_anomaly to_anomaly(std::string_view kind, std::string_view peer, std::string_view evidence,
                             std::uint64_t count, Duration age) {
    spindrift_anomaly anomaly{.count = count, .age_ns = in_nanoseconds(age)};
    copy_text(kind, anomaly.kind);
    copy_text(peer, anomaly.peer);
    copy_text(evidence, anomaly.evidence);
    return anomaly;
}

}  // namespace

runtime::CounterValues read_counters(Endpoints endpoints) {
    runtime::CounterValues sums{};
    for (runtime::Endpoint* const endpoint : endpoints) {
        std::ranges::transform(sums, endpoint->counters(), sums.begin(), std::plus{});
    }
    return sums;
}

std::unique_ptr<Histogram> read_latency(Endpoints endpoints) {
    auto all = std::make_unique<Histogram>();
    for (runtime::Endpoint* const endpoint : endpoints) {
        endpoint->observe([&](const Engine& engine, Time /*now*/) { all->add(engine.latency()); });
    }
    return all;
}

std::vector<spindrift_flow> read_flows(Endpoints endpoints) {
    std::vector<spindrift_flow> flows;
    for_each_flow(endpoints, [&](const runtime::Endpoint& endpoint, const FlowReport& report) {
        flows.push_back(to_flow(endpoint, report));
    });
    std::ranges::stable_sort(flows, std::greater{}, &spindrift_flow::smoothed_rtt_ns);
    return flows;
}

std::vector<spindrift_path> read_paths(Endpoints endpoints) {
    std::vector<spindrift_path> paths;
    for_each_flow(endpoints, [&](const runtime::Endpoint& /*endpoint*/, const FlowReport& report) {
        const std::string peer = runtime::to_text(report.peer);
        // Several entropies have one source port where the port has few.
        cc::PathTable by_port{};
        for (std::size_t entropy = 0; entropy < by_port.size(); ++entropy) {
            const cc::PathCounters& its = report.by_path.at(entropy);
            auto& [acks, marks, trims, losses, rtt_ns] = by_port.at(entropy & report.source_ports.mask);
            acks += its.acks;
            marks += its.marks;
            trims += its.trims;
            losses += its.losses;
            rtt_ns = std::max(rtt_ns, its.rtt_ns);
        }
        for (std::size_t entropy = 0; entropy < by_port.size(); ++entropy) {
            const auto [acks, marks, trims, losses, rtt_ns] = by_port.at(entropy);
            if ((acks | marks | trims | losses) == 0) continue;
            const std::uint16_t port = report.source_ports.of_path(static_cast<std::uint8_t>(entropy));
            paths.push_back({{}, report.traffic_class, port, rtt_ns, acks, marks, trims, losses});
            copy_text(peer, paths.back().peer);
        }
    });
    std::ranges::stable_sort(paths, std::greater{}, badness);
    return paths;
}

std::vector<spindrift_anomaly> read_anomalies(Endpoints endpoints) {
    std::vector<spindrift_anomaly> anomalies;
    for (runtime::Endpoint* const endpoint : endpoints) {
        engine::Anomalies log;
        runtime::StallWatch stalls;
        Time read_at{};
        endpoint->observe([&](const Engine& engine, Time now) {
            log = engine.anomaly_log();
            stalls = endpoint->stalls();
            read_at = now;
        });
        for (const engine::Anomaly& anomaly : log.list()) {
            anomalies.push_back(to_anomaly(name_of(anomaly.kind), anomaly.peer.to_string(), evidence_of(anomaly),
                                           anomaly.count, read_at - anomaly.last));
        }
        if (stalls.count() == 0) continue;
        const std::string evidence = fmt::format("queue {} took no frame for {} ms", endpoint->config().endpoint,
                                                 stalls.length() / std::chrono::milliseconds{1});
        anomalies.push_back(
            to_anomaly("transmit-stalled", "", evidence, stalls.count(), read_at - stalls.stalled_at()));
    }
    std::ranges::stable_sort(anomalies, {}, &spindrift_anomaly::age_ns);
    return anomalies;
}

}  // namespace spindrift::telemetry
