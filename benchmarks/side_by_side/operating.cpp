#include <fmt/core.h>

#include <atomic>
#include <thread>

#include "benchmarks/side_by_side/groups.hpp"
#include "tests/support/exporter.hpp"

namespace spindrift::bench {
namespace {

using namespace testing;

constexpr auto kScrapeInterval = std::chrono::milliseconds{100};

Words small_writes(const Method& method, std::string_view flags) {
    return tool(fmt::format("perf write --size 8 --depth 256 --seconds {} --json {}", method.seconds, flags));
}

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
    Json result = result_of(run(folder.command(small_writes(method, ""))));
    if (answered + 1 < std::chrono::duration<double>{method.seconds} / kScrapeInterval) {
        throw std::runtime_error{fmt::format("only {} scrapes reached the process", answered.load())};
    }
    return result;
}

}  // namespace

void measure_cost_of_watching(const Method& method) {
    const auto with = [&](const char* flags) {
        return Contender{flags, [command = small_writes(method, flags)] { return result_of(run(command)); }};
    };
    const Contender unwatched = with("--telemetry off");
    hold_contest(method, "watched", "unwatched",
                 {{"8 B writes, 10 scrapes a second",
                   Figure::rate,
                   {"scraped", [&] { return while_scraped(method); }},
                   unwatched,
                   0.97},
                  {"8 B writes, nobody reading", Figure::rate, with(""), unwatched},
                  {"8 B writes, --explain", Figure::rate, with("--explain"), unwatched}});
}

}  // namespace spindrift::bench
