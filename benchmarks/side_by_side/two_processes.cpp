#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <thread>

#include "apps/frame/table.hpp"
#include "benchmarks/side_by_side/groups.hpp"
#include "runtime/cpus.hpp"
#include "tests/support/incast.hpp"
#include "tests/support/two_hosts.hpp"

namespace spindrift::bench {
namespace {

using namespace testing;

// Each host has a core to itself, whichever program is measured.
class Bench : public TwoHosts {
public:
    explicit Bench(const Method& method) : method_{method} {
        if (cpus_.size() < 2) throw std::runtime_error{"two processes need two CPUs"};
    }

    Process serve(const std::string& port, const std::string& flags = {}) const {
        return Process{on_cpu(0) + server.tool("perf serve " + server_flags(port) + flags)};
    }

    Json ask(Process& serving, const std::string& port, const std::string& arguments) const {
        if (!serving.await("Serving")) throw std::runtime_error{serving.wait().err};
        Json result =
            result_of(run(on_cpu(1) + client.tool(fmt::format("perf {} --json {}", arguments, client_flags(port)))));
        serving.stop();
        return result;
    }

    Contender perf(const std::string& operation, const std::string& port) const {
        return {operation + port, [=, this] {
                    Process serving = serve(port);
                    return ask(serving, port, fmt::format("{} --size 8 --seconds {}", operation, method_.seconds));
                }};
    }

    Json ucx_fetch_add() const {
        const Words perftest = words("env UCX_TLS=tcp UCX_NET_DEVICES=eth0 stdbuf -oL ucx_perftest");
        Process serving{on_cpu(0) + server.inside(perftest)};
        serving.await("Waiting for connection");
        const auto operations = static_cast<unsigned>(method_.seconds * 1e5) + 1000;  // of about ten microseconds each
        const Outcome outcome =
            run(on_cpu(1) + client.inside(perftest) +
                words(fmt::format("{} -t ucp_fadd -s 8 -O 1 -w 2000 -n {} -f", kServerKernel, operations)));
        // The last line holds the count, then the median round trip in microseconds, then six more figures.
        const Words figures = words(outcome.out);
        if (outcome.status != 0 || figures.size() < 8) throw std::runtime_error{outcome.out + outcome.err};
        return Json{}.set("latency_ns", Json{}.set("p50", std::stod(figures[figures.size() - 7]) * 1e3));
    }

private:
    Words on_cpu(std::size_t index) const { return words(fmt::format("taskset -c {}", cpus_[index])); }

    Method method_;
    std::vector<unsigned> cpus_ = runtime::caller_cpus();
};

// Of all its threads together.
double share_of_a_core(const Process& process) {
    constexpr std::chrono::duration<double> kWatch{2};
    clockid_t clock{};
    clock_getcpuclockid(process.pid(), &clock);
    const auto seconds_used = [&] {
        timespec used{};
        clock_gettime(clock, &used);
        return static_cast<double>(used.tv_sec) + static_cast<double>(used.tv_nsec) * 1e-9;
    };
    const double before = seconds_used();
    std::this_thread::sleep_for(kWatch);
    return (seconds_used() - before) / kWatch.count();
}

}  // namespace

void compare_ports(const Method& method) {
    const Bench bench{method};
    const auto against_raw = [&](const std::string& port, double at_most) {
        return Row{fmt::format("8 B write over {}, against raw", port),
                   Figure::p50,
                   bench.perf("write", port),
                   bench.perf("raw", port),
                   {},
                   at_most};
    };
    const Contender ucx{"ucx", [&] { return bench.ucx_fetch_add(); }};
    hold_contest(method, "Spindrift", "other",
                 {against_raw("memif", 2.0),
                  against_raw("af_xdp", 1.3),
                  {"Fetch-add over af_xdp, against UCX over TCP",
                   Figure::p50,
                   bench.perf("fetch-add", "af_xdp"),
                   ucx,
                   {},
                   1.0}});
}

void measure_shares_at_a_switch(const Method& /*method*/) {
    apps::Table table{{"Hosts' settings", "Switch, Gb/s", "Senders, Gb/s", "Marks", "Trims", "Most / least", "Target"}};
    for (const std::string& flags : {fmt::format("--link-gbps {}", Incast::kSwitchGbps), std::string{}}) {
        const Incast incast{5, flags};
        std::array<double, 3> shares{};
        std::ranges::transform(incast.senders, shares.begin(),
                               [](const Outcome& sender) { return result_of(sender)["gbit_per_s"].number(); });
        const Json device = result_of(incast.device);
        const auto [least, most] = std::ranges::minmax(shares);
        table.add({flags.empty() ? "the port's defaults" : flags, fmt::format("{}", Incast::kSwitchGbps),
                   fmt::format("{:.4f} {:.4f} {:.4f}", shares[0], shares[1], shares[2]), device["marks"].dump(),
                   device["trims"].dump(), fmt::format("{:.2f}", most / least), "at most 1.2",
                   most <= 1.2 * least ? "met" : "MISSED"});
    }
    table.print();
}

void measure_idle_mode(const Method& method) {
    // The pauses are long enough for the server to fall asleep in each, and no multiple of its naps.
    const std::string sparse_writes = "write --rate 47 --seconds 3";
    const auto microseconds = [](const Json& result, const char* figure) {
        return fmt::format("{:.1f}", result["latency_ns"][figure].number() / 1e3);
    };
    const Bench bench{method};
    apps::Table table{{"Port", "Idle, % of a core", "Target", "", "Spinning: p50, us", "Asleep: p50, us", "p99, us"}};
    for (const std::string port : {"udp", "af_xdp", "memif"}) {
        Process spinning = bench.serve(port, " --idle spin");
        const Json awake = bench.ask(spinning, port, sparse_writes);
        Process sleeping = bench.serve(port, " --idle sleep");
        sleeping.await("Serving");
        const double percent = 100 * share_of_a_core(sleeping);
        const Json woken = bench.ask(sleeping, port, sparse_writes);
        table.add({port, fmt::format("{:.2f}", percent), "under 5", percent < 5 ? "met" : "MISSED",
                   microseconds(awake, "p50"), microseconds(woken, "p50"), microseconds(woken, "p99")});
    }
    table.print();
}

}  // namespace spindrift::bench
