#include <fmt/core.h>

#include "apps/traffic/report.hpp"
#include "apps/traffic/testbed.hpp"

namespace spindrift::apps {
namespace {

using namespace std::chrono_literals;

// The traffic takes turns at these: small and large, and sizes that fill no packet evenly.
constexpr std::array<Work, 8> kMix{{
    {Operation::write, 64 << 10, 8, true},
    {Operation::read, 64 << 10, 8, true},
    {Operation::fetch_add, 8, 32, true},
    {Operation::cswap, 8, 32, true},
    {Operation::write, 8, 64, true},
    {Operation::read, 1001, 16, true},
    {Operation::send, 5003, 8, true},
    {Operation::write, 1 << 20, 2, true},
}};
constexpr Duration kLongestTurn = 50ms;
constexpr Duration kStatisticsInterval = 1s;

// Each endpoint's counters, as testpmd's `show port stats all` lays them out.
class Statistics {
public:
    Statistics(const std::vector<Endpoint>& endpoints, Time now)
        : endpoints_{endpoints}, before_(endpoints.size()), shown_at_{now} {}

    Time shown_at() const { return shown_at_; }

    void show(Time now) {
        const double seconds = seconds_in(now - std::exchange(shown_at_, now));
        for (std::size_t port = 0; port < endpoints_.size(); ++port) {
            NamedCounters counters = endpoints_[port].counters();
            show_port(port, counters, seconds);
            before_[port] = std::move(counters);
        }
    }

private:
    void show_port(std::size_t port, const NamedCounters& counters, double seconds) {
        const auto rate = [&](const std::string& name) {
            return static_cast<double>(counters.at(name) - before_[port][name]) / seconds;
        };
        std::uint64_t dropped = 0;
        for (const auto& [name, value] : counters) dropped += name.starts_with("drop_") ? value : 0;

        fmt::print("  {:#^76}\n", fmt::format(" Statistics for port {} ({}) ", port, endpoints_[port].address()));
        fmt::print("  RX-packets: {:<13} RX-dropped: {:<13} RX-bytes: {}\n", counters.at("rx_packets"), dropped,
                   counters.at("rx_bytes"));
        fmt::print("  TX-packets: {:<13} TX-resent:  {:<13} TX-bytes: {}\n", counters.at("tx_packets"),
                   counters.at("retransmits"), counters.at("tx_bytes"));
        fmt::print("  Rx-pps:     {:<13.0f} Rx-bps:     {:.0f}\n", rate("rx_packets"), 8 * rate("rx_bytes"));
        fmt::print("  Tx-pps:     {:<13.0f} Tx-bps:     {:.0f}\n", rate("tx_packets"), 8 * rate("tx_bytes"));
    }

    const std::vector<Endpoint>& endpoints_;
    std::vector<NamedCounters> before_;
    Time shown_at_;
};

class Loopback final : public Command {
public:
    void declare(Flags& flags) override {
        flags.seconds("--seconds", duration_, "How long to run");
        flags.settings();
    }

    int run(const Invocation& invocation) override {
        catch_interrupts();
        Testbed testbed{tool_settings(invocation), ""};
        if (!invocation.json) fmt::print("Verified writes, reads, atomics and sends\n{}\n\n", testbed.description());

        const runtime::Clock clock;
        const Time start = clock.now();
        const Duration turn = std::min(kLongestTurn, duration_ / std::ssize(kMix));
        Statistics statistics{testbed.endpoints(), start};
        Tally tally;
        for (std::size_t i = 0;; ++i) {
            testbed.run({.work = kMix[i % kMix.size()], .duration = turn}, tally);
            const Time now = clock.now();
            const bool tried_all = i + 1 >= kMix.size();
            const bool last = (tried_all && now - start >= duration_) || tally.errors > 0 || interrupted();
            if (!invocation.json && (last || now - statistics.shown_at() >= kStatisticsInterval)) {
                statistics.show(now);
                fmt::print("  After {:.1f} s: {} operations verified, {} errors, {} mismatches\n\n",
                           seconds_in(now - start), tally.count(), tally.errors, tally.mismatches);
                std::fflush(stdout);
            }
            if (last) break;
        }

        if (invocation.json) {
            Json json;
            json.set("count", tally.count()).set("errors", tally.errors).set("mismatches", tally.mismatches);
            json.set("counters", to_json(testbed.endpoints()[0].counters()));
            json.set("target_counters", to_json(testbed.endpoints()[1].counters()));
            json.set("seconds", seconds_in(clock.now() - start)).set("setup", testbed.description()).print();
        }
        return conclude(tally);
    }

private:
    Duration duration_ = 10s;
};

}  // namespace

std::unique_ptr<Command> make_loopback() { return std::make_unique<Loopback>(); }

}  // namespace spindrift::apps
