#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <thread>

#include "benchmarks/side_by_side/contenders.hpp"
#include "benchmarks/side_by_side/contest.hpp"
#include "benchmarks/side_by_side/groups.hpp"
#include "tests/support/incast.hpp"

namespace spindrift::bench {
namespace {

using namespace testing;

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

// Each time that a thread leaves its core counts, for whatever reason.
std::uint64_t context_switches(const Process& process) {
    std::uint64_t total = 0;
    for (const auto& thread : std::filesystem::directory_iterator{fmt::format("/proc/{}/task", process.pid())}) {
        std::ifstream status{thread.path() / "status"};
        for (std::string line; std::getline(status, line);) {
            if (line.find("ctxt_switches:") != std::string::npos) total += std::stoull(line.substr(line.find(':') + 1));
        }
    }
    return total;
}

void measure_idle_process(Findings& findings) {
    std::vector<Cells> lines{{"A process on udp, with no setting", "% of a core", "Wake-ups a second", "Target", ""}};
    for (const auto& [mode, name] : {std::pair{"wait", "Blocked in wait"},
                                     {"poll", "Blocked on the descriptor"},
                                     {"away", "Away from the library"}}) {
        const Host host;
        Process process{host.inside({build_path("benchmarks/idle_process"), mode})};
        if (!process.await("idle\n")) throw std::runtime_error{process.wait().err};
        std::this_thread::sleep_for(std::chrono::seconds{3});  // for its connection to close
        const auto start = std::chrono::steady_clock::now();
        const std::uint64_t before = context_switches(process);
        const double percent = 100 * share_of_a_core(process);
        const double rate = static_cast<double>(context_switches(process) - before) /
                            std::chrono::duration<double>{std::chrono::steady_clock::now() - start}.count();
        const bool met = percent < 0.1 && rate < 10;
        lines.push_back({name, bold_if(percent >= 0.1, three_digits(percent)), bold_if(rate >= 10, three_digits(rate)),
                         "under 0.1 and 10", met ? "met" : "missed"});
        Json json;
        json.set("port", "udp").set("state", mode).set("percent_of_a_core", percent);
        findings.rows.push(json.set("wake_ups_per_s", rate).set("met", met));
    }
    findings.text += '\n' + markdown_table(lines);
}

}  // namespace

Findings compare_ports(const Method& method) {
    TwoProcesses two{method};
    const auto against_raw = [&](const std::string& port, Target target) {
        return Row{"8 B write over " + port, Figure::p50, two.spindrift(kOneWrite, port),
                   two.spindrift(kOneWrite.raw(), port), target};
    };
    return hold_contest(method, {against_raw("memif", at_most(2)), against_raw("af_xdp", at_most(1.3))});
}

Findings compare_providers(const Method& method) {
    TwoProcesses two{method};
    constexpr PingPong kSmall{8, true, 1e6};
    constexpr PingPong kLarge{1 << 20, true, 4e3};
    constexpr PingPong kBetweenHosts{8, false, 1e5};
    const auto row = [&](const std::string& work, const PingPong& game, const std::string& other, Target target) {
        return Row{work, Figure::mean, two.fi_pingpong("spindrift", game), two.fi_pingpong(other, game), target};
    };
    return hold_contest(method,
                        {row("8 B round trip on one host", kSmall, "shm", at_most(1.5)),
                         row("1 MiB round trip on one host", kLarge, "shm", at_most(1.25)),
                         row("8 B round trip between hosts", kBetweenHosts, "tcp;ofi_rxm", at_most(1)),
                         row("8 B round trip between hosts", kBetweenHosts, "udp;ofi_rxd", at_most(1)),
                         {"8 B round trip over memif", Figure::mean, two.fi_pingpong("spindrift", kSmall, "memif"),
                          two.fi_pingpong("shm", kSmall), at_most(1)}});
}

Findings measure_shares_at_a_switch(const Method& /*method*/) {
    Findings findings;
    std::vector<Cells> lines{
        {"Hosts' settings", "Switch, Gb/s", "Senders, Gb/s", "Marks", "Trims", "Most / least", "Target", ""}};
    for (const std::string& flags : {fmt::format("--link-gbps {}", Incast::kSwitchGbps), std::string{}}) {
        const Incast incast{5, flags};
        std::array<double, 3> shares{};
        std::ranges::transform(incast.senders, shares.begin(),
                               [](const Outcome& sender) { return result_of(sender)["gbit_per_s"].number(); });
        const Json device = result_of(incast.device);
        const auto [least, most] = std::ranges::minmax(shares);
        const bool met = most <= 1.2 * least;
        lines.push_back({flags.empty() ? "the port's defaults" : flags, fmt::format("{}", Incast::kSwitchGbps),
                         fmt::format("{:.4f} {:.4f} {:.4f}", shares[0], shares[1], shares[2]), device["marks"].dump(),
                         device["trims"].dump(), bold_if(!met, three_digits(most / least)), "at most 1.2",
                         met ? "met" : "missed"});
        findings.rows.push(Json{}.set("settings", flags).set("ratio", most / least).set("met", met));
    }
    findings.text = markdown_table(lines);
    return findings;
}

Findings measure_idle_mode(const Method& method) {
    // The pauses are long enough for the server to fall asleep in each, and no multiple of its naps.
    const std::string sparse_writes = "write --rate 47 --seconds 3";
    const auto microseconds = [](const Json& result, const char* figure) {
        return three_digits(result["latency_ns"][figure].number() / 1e3);
    };
    TwoProcesses two{method};
    Findings findings;
    std::vector<Cells> lines{
        {"Port", "Idle, % of a core", "Target", "", "Spinning: p50, µs", "Asleep: p50, µs", "Asleep: p99, µs"}};
    for (const std::string port : {"udp", "af_xdp", "memif"}) {
        Process spinning = two.serve(port, "--idle spin");
        const Json awake = two.ask(spinning, port, sparse_writes);
        Process sleeping = two.serve(port, "--idle sleep");
        sleeping.await("Serving");
        const double percent = 100 * share_of_a_core(sleeping);
        const Json woken = two.ask(sleeping, port, sparse_writes);
        const bool met = percent < 5;
        lines.push_back({port, bold_if(!met, three_digits(percent)), "under 5", met ? "met" : "missed",
                         microseconds(awake, "p50"), microseconds(woken, "p50"), microseconds(woken, "p99")});
        Json json;
        json.set("port", port).set("percent_of_a_core", percent).set("met", met);
        findings.rows.push(json.set("spinning_ns", awake["latency_ns"]).set("asleep_ns", woken["latency_ns"]));
    }
    findings.text = markdown_table(lines);
    measure_idle_process(findings);
    return findings;
}

}  // namespace spindrift::bench
