#include "apps/monitor/top_view.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "apps/frame/readable.hpp"
#include "apps/frame/table.hpp"

namespace spindrift::apps::monitor {
namespace {

constexpr std::size_t kTopRows = 6;  // of peers, of paths and of anomalies

double real(std::uint64_t count) { return static_cast<double>(count); }
std::string text_of(const Json& row, std::string_view key) { return printable(row[key].text()); }
std::string name_of(const PortReading& port) { return fmt::format("{}/{}", port.pid, port.port); }

// One port from one reading to the next. What is not known is NaN, which prints as a dash.
class Interval {
public:
    Interval(std::span<const PortReading> readings, const PortReading& now) {
        const auto before = std::ranges::find(readings, name_of(now), name_of);
        if (before == readings.end()) return;
        // A closing endpoint takes its counts with it.
        const auto rise = [](std::uint64_t from, std::uint64_t to) { return real(to - std::min(from, to)); };
        const double seconds = std::chrono::duration<double>{now.at - before->at}.count();
        Counts earlier = before->counters();
        for (const auto& [name, value] : now.counters()) rates_[name] = rise(earlier[name], value) / seconds;
        for (std::size_t i = 0; i < now.latency.counts.size(); ++i) {
            samples_ += rise(before->latency.counts.at(i), now.latency.counts[i]);
            samples_up_to_.emplace_back(samples_, real(now.latency.bounds_ns.at(i)));
        }
    }

    const std::map<std::string, double>& rates() const { return rates_; }
    double rate(const std::string& counter) const { return rates_.contains(counter) ? rates_.at(counter) : NAN; }
    double latency(double share) const {
        if (samples_ == 0) return NAN;
        return std::ranges::lower_bound(samples_up_to_, std::pair{share * samples_, 0.0})->second;
    }

private:
    std::map<std::string, double> rates_;
    std::vector<std::pair<double, double>> samples_up_to_;
    double samples_ = 0;
};

struct Entry {
    std::string port;
    Json row;
};

// The rows of all ports together that score highest.
std::vector<Entry> leading(std::span<const PortReading> ports, Rows PortReading::*table, double (*score)(const Json&)) {
    std::vector<Entry> entries;
    for (const PortReading& port : ports) {
        for (const Json& row : (port.*table).first) entries.push_back({name_of(port), row});
    }
    std::ranges::stable_sort(entries, std::greater{}, [score](const Entry& entry) { return score(entry.row); });
    entries.resize(std::min(entries.size(), kTopRows));
    return entries;
}

std::string section(std::string_view title, std::span<const PortReading> ports, Rows PortReading::*rows,
                    const Table& table) {
    std::uint64_t total = 0;
    for (const PortReading& port : ports) total += (port.*rows).total;
    if (total == 0) return fmt::format("\n{}: none\n", title);
    return fmt::format("\n{} ({} of {})\n{}", title, std::min(total, kTopRows), total, table.to_string());
}

std::string traffic(std::span<const PortReading> before, std::span<const PortReading> ports) {
    Table rates{{"PID/PORT", "PROGRAM", "ADDRESS", "RX PKT/S", "TX PKT/S", "RX", "TX"}};
    Table health{{"PID/PORT", "P50", "P99", "P99.9", "RESENT/S", "MARKS/S", "TRIMS/S", "CNPS/S", "DROPS/S"}};
    std::string reasons;
    for (const PortReading& port : ports) {
        const Interval interval{before, port};
        const auto per_second = [&](const std::string& counter) { return readable_count(interval.rate(counter)); };
        double drops = interval.rates().empty() ? NAN : 0;
        for (const auto& [name, rate] : interval.rates()) {
            if (!name.starts_with("drop_") || rate == 0) continue;
            drops += rate;
            reasons += fmt::format("  {} {}: {} a second\n", name_of(port), printable(name), readable_count(rate));
        }
        rates.add({name_of(port), text_of(port.info, "program"), text_of(port.info, "address"),
                   per_second("rx_packets"), per_second("tx_packets"), readable_bit_rate(8 * interval.rate("rx_bytes")),
                   readable_bit_rate(8 * interval.rate("tx_bytes"))});
        health.add({name_of(port), readable_time(interval.latency(0.5)), readable_time(interval.latency(0.99)),
                    readable_time(interval.latency(0.999)), per_second("retransmits"), per_second("marks_echoed"),
                    per_second("trims_echoed"), per_second("cnps_received"), readable_count(drops)});
    }
    return fmt::format("Rates\n{}\nLatency from post to completion, congestion and loss\n{}{}", rates.to_string(),
                       health.to_string(), reasons);
}

std::string peers(std::span<const PortReading> ports) {
    Table table{{"PID/PORT", "PEER", "CLASS", "PROFILE", "CC", "RTT", "MIN RTT", "WINDOW", "RESENT", "MARKED"}};
    for (const auto& [port, row] :
         leading(ports, &PortReading::peers, [](const Json& peer) { return peer["rtt_ns"].number(); })) {
        const auto share = [&row = row](const char* key) {
            return readable_share(row[key].number() / row["packets"].number());
        };
        table.add({port, text_of(row, "peer"), row["class"].dump(), text_of(row, "profile"), text_of(row, "controller"),
                   readable_round_trip(row["rtt_ns"].number()), readable_round_trip(row["min_rtt_ns"].number()),
                   readable_bytes(row["window"].number()), share("retransmits"), share("marks")});
    }
    return section("Slowest peers", ports, &PortReading::peers, table);
}

std::string paths(std::span<const PortReading> ports) {
    const auto failures = [](const Json& path) { return path["losses"].number() + path["trims"].number(); };
    Table table{{"PID/PORT", "PEER", "SOURCE PORT", "RTT", "ACKS", "LOST", "TRIMMED", "MARKED"}};
    for (const auto& [port, row] : leading(ports, &PortReading::paths, failures)) {
        Table::Row cells{port, text_of(row, "peer"), row["source_port"].dump(),
                         readable_round_trip(row["rtt_ns"].number())};
        for (const char* key : {"acks", "losses", "trims", "marks"}) cells.push_back(readable_count(row[key].number()));
        table.add(std::move(cells));
    }
    return section("Worst paths", ports, &PortReading::paths, table);
}

std::string anomalies(std::span<const PortReading> ports) {
    const auto recency = [](const Json& anomaly) { return -anomaly["age_ns"].number(); };
    Table table{{"PID/PORT", "KIND", "PEER", "TIMES", "AGO", "EVIDENCE"}};
    for (const auto& [port, row] : leading(ports, &PortReading::anomalies, recency)) {
        table.add({port, text_of(row, "kind"), text_of(row, "peer"), readable_count(row["count"].number()),
                   readable_time(row["age_ns"].number()), text_of(row, "evidence")});
    }
    return section("Anomalies", ports, &PortReading::anomalies, table);
}

Json to_json(const Rows& rows) {
    Json array = Json::array();
    for (const Json& row : rows.first) array.push(row);
    return array;
}

}  // namespace

std::string top_text(std::span<const PortReading> before, std::span<const PortReading> now) {
    return traffic(before, now) + anomalies(now) + peers(now) + paths(now);
}

Json top_json(std::span<const PortReading> before, std::span<const PortReading> now) {
    Json ports = Json::array();
    for (const PortReading& port : now) {
        const Interval interval{before, port};
        Json counters;
        Json rates;
        Json latency;
        for (const auto& [name, value] : port.counters()) counters.set(name, value);
        for (const auto& [name, rate] : interval.rates()) rates.set(name, rate);
        latency.set("p50", interval.latency(0.5))
            .set("p99", interval.latency(0.99))
            .set("p999", interval.latency(0.999));
        Json json = port.info;
        json.set("pid", port.pid).set("port", port.port).set("counters", counters).set("per_second", rates);
        json.set("latency_ns", latency).set("peers", to_json(port.peers)).set("paths", to_json(port.paths));
        ports.push(json.set("anomalies", to_json(port.anomalies)));
    }
    return Json{}.set("ports", ports);
}

}  // namespace spindrift::apps::monitor
