// Bulk writes on four paths, one of which silently drops everything for a while.
#include <fmt/core.h>

#include <algorithm>
#include <thread>

#include "benchmarks/side_by_side/groups.hpp"
#include "benchmarks/side_by_side/routed.hpp"
#include "benchmarks/side_by_side/tcp_stream.hpp"

namespace spindrift::bench {
namespace {

using namespace testing;
using namespace std::chrono_literals;

// In seconds. A run begins with a warm-up, and has some time to spare at its end.
constexpr double kWarmUp = 0.3, kBefore = 1, kOutage = 2, kAfter = 1, kToAdapt = 0.2;
constexpr double kRun = 4.9;

// Shares of the rate before the fault. Operations are counted as they end, 1 % of a second's bytes at a time.
constexpr double kTargetDuring = 0.65, kTargetAfter = 0.97;

void sleep_for(double seconds) { std::this_thread::sleep_for(std::chrono::duration<double>{seconds}); }

class Outage {
public:
    explicit Outage(const RoutedHosts& hosts) : hosts_{hosts}, earlier_{bytes_by_path()} {}

    // The busiest path fails, so that a stream that takes only one cannot escape.
    void happen() {
        constexpr std::uint64_t kFlowing = 64 << 10;
        const std::uint64_t idle = hosts_.client.statistic("eth0", "tx_bytes");
        if (!eventually([&] { return hosts_.client.statistic("eth0", "tx_bytes") > idle + kFlowing; }, 10s)) return;
        sleep_for(kWarmUp);
        std::vector<std::uint64_t> bytes = bytes_by_path();
        std::ranges::transform(bytes, earlier_, bytes.begin(), std::minus{});
        const auto busiest = static_cast<unsigned>(std::ranges::max_element(bytes) - bytes.begin());
        sleep_for(kBefore);
        failed_at_ = unix_time();
        hosts_.fail(busiest);
        sleep_for(kOutage);
        repaired_at_ = unix_time();
        hosts_.repair(busiest);
    }

    Json result(const Series& bits) const {
        const double before = bits.rate(failed_at_ - kBefore, failed_at_);
        const double recovered_at = repaired_at_ + kToAdapt;
        return Json{}
            .set("gbit_per_s", before / 1e9)
            .set("during", bits.rate(failed_at_ + kToAdapt, repaired_at_) / before)
            .set("at_first", bits.rate(failed_at_ + kToAdapt, failed_at_ + 2 * kToAdapt) / before)
            .set("after", bits.rate(recovered_at, recovered_at + kAfter) / before);
    }

private:
    std::vector<std::uint64_t> bytes_by_path() const {
        std::vector<std::uint64_t> bytes(kFourPaths.count);
        for (unsigned path = 0; path < bytes.size(); ++path) bytes[path] = hosts_.bytes_towards_server(path);
        return bytes;
    }

    const RoutedHosts& hosts_;
    std::vector<std::uint64_t> earlier_;
    double failed_at_ = 0;
    double repaired_at_ = 0;
};

std::vector<Contender> contenders_on(const RoutedHosts& hosts) {
    const auto tcp = [&] {
        Outage outage{hosts};
        const TcpStream stream{
            {hosts.server, hosts.client}, RoutedHosts::kServerKernel, kRun, [&] { outage.happen(); }};
        return outage.result(stream.bits);
    };
    std::vector<Contender> contenders{{"A failed path: iperf3", kTcpStream, tcp, true}};
    for (const std::string& port : kRoutedPorts) {
        contenders.push_back(verified("A failed path: " + port, "Spindrift on " + port, [&](const std::string& flags) {
            Outage outage{hosts};
            const Json result =
                write_through(hosts, port, kRun, "--warm-up 0s --interval 5ms " + flags, [&] { outage.happen(); });
            return outage.result(bits_completed(result)).set("counters", result["counters"]);
        }));
    }
    return contenders;
}

// The best round would hide a slow recovery, so these are medians, and the worst round is shown too.
void add_figures(const Record& record, bool ours, Cells& line, Json& json) {
    line.push_back(three_digits(record.median(Figure::bandwidth)));
    json.set("before", record.to_json(Figure::bandwidth));
    bool met = record.failures.empty();
    for (const auto& [key, target] :
         {std::pair{"at_first", kTargetDuring}, {"during", kTargetDuring}, {"after", kTargetAfter}}) {
        std::vector<double> shares;
        Json rounds = Json::array();
        for (const Json& result : record.results) rounds.push(shares.emplace_back(result[key].number()));
        const double median = median_of(shares);
        line.push_back(
            bold_if(ours && median < target, fmt::format("{:.2f} ({:.2f})", median, std::ranges::min(shares))));
        json.set(key, Json{}.set("median", median).set("rounds", rounds));
        met = met && median >= target;
    }
    if (!ours) return;
    line.insert(line.end(), {three_digits(record.median(Figure::resent)), met ? "met" : "missed"});
    json.set("resent", record.to_json(Figure::resent)).set("met", met);
}

}  // namespace

Findings measure_outage_of_a_path(const Method& asked) {
    require_hosts();
    const Method method = for_routers(asked);
    const RoutedHosts hosts{kFourPaths};
    const std::vector<Contender> contenders = contenders_on(hosts);
    const Rounds rounds{method, contenders};

    Findings findings;
    std::vector<Cells> lines{{"One of four paths fails for 2 s", "Runs with a failed operation", "Before, Gb/s",
                              "0.2 to 0.4 s", "0.2 s to the repair", "After it", "Resent, %", ""}};
    for (const Contender& contender : contenders) {
        const Record& record = rounds[contender];
        Cells line{contender.label, record.unavailable ? record.excuse() : std::to_string(record.failures.size())};
        Json json;
        json.set("work", "A failed path").set("stack", contender.label).set("failed_runs", record.failures.size());
        if (!record.results.empty()) add_figures(record, !contender.foreign, line, json);
        lines.push_back(line);
        findings.rows.push(json);
    }
    findings.text = markdown_table(lines);
    rounds.own_up(findings);
    findings.text += conditions(method, kRun);
    findings.text += fmt::format(
        "Later rates are shares of the rate before: the median (and the worst). The targets are {} during the fault "
        "and {} after it.\n",
        kTargetDuring, kTargetAfter);
    return findings;
}

}  // namespace spindrift::bench
