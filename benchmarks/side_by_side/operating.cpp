#include <fmt/core.h>

#include <atomic>
#include <thread>

#include "benchmarks/side_by_side/contenders.hpp"
#include "benchmarks/side_by_side/contest.hpp"
#include "benchmarks/side_by_side/groups.hpp"
#include "tests/support/exporter.hpp"

namespace spindrift::bench {
namespace {

using namespace testing;

constexpr auto kScrapeInterval = std::chrono::milliseconds{100};

// The exporter and its scraper share the cores with both polling threads.
Json while_scraped(const Method& method) {
    const RuntimeFolder folder;
    const Exporter exporter{folder};
    std::atomic<unsigned> answered = 0;
    const std::jthread scraper{[&](const std::stop_token& stop) {
        for (auto due = std::chrono::steady_clock::now(); !stop.stop_requested(); due += kScrapeInterval) {
            std::this_thread::sleep_until(due);
            answered += exporter.scrape().find("spindrift_peer_rtt_seconds") != std::string::npos ? 1 : 0;
        }
    }};
    const Words command = tool(fmt::format("perf {} --seconds {} --json", kSmallWrites.arguments(), method.seconds));
    Json result = result_of(run(folder.command(command)));
    if (answered + 1 < std::chrono::duration<double>{method.seconds} / kScrapeInterval) {
        throw std::runtime_error{fmt::format("only {} scrapes reached the process", answered.load())};
    }
    return result;
}

}  // namespace

Findings measure_cost_of_watching(const Method& method) {
    const Contender scraped{"perf write, scraped", {}, [&] { return while_scraped(method); }};
    const Contender unwatched = on_ring(method, kSmallWrites, "telemetry off", "--telemetry off");
    return hold_contest(
        method, {{"8 B writes, 10 scrapes a second", Figure::rate, scraped, unwatched, at_least(0.97)},
                 {"8 B writes, nobody reading", Figure::rate, on_ring(method, kSmallWrites), unwatched},
                 {"8 B writes, --explain", Figure::rate, on_ring(method, kSmallWrites, {}, "--explain"), unwatched}});
}

}  // namespace spindrift::bench
