#include "benchmarks/side_by_side/cpu_time.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <thread>

#include "benchmarks/side_by_side/series.hpp"
#include "settings/cpus.hpp"

namespace spindrift::bench {
namespace {

constexpr std::size_t kEnds = 2;
constexpr std::chrono::milliseconds kBetweenReadings{10};

// A tickless kernel times idleness exactly, but only samples what a busy CPU does.
double idle_seconds(std::span<const unsigned> cpus) {
    constexpr std::size_t kIdle = 4, kWaitingForDisk = 5;
    double ticks = 0;
    std::ifstream statistics{"/proc/stat"};
    for (std::string line; std::getline(statistics, line) && line.starts_with("cpu");) {
        const testing::Words fields = testing::words(line);
        if (std::ranges::any_of(cpus, [&](unsigned cpu) { return fields[0] == fmt::format("cpu{}", cpu); })) {
            ticks += std::stod(fields.at(kIdle)) + std::stod(fields.at(kWaitingForDisk));
        }
    }
    return ticks / static_cast<double>(sysconf(_SC_CLK_TCK));
}

Json run_and_watch(const std::function<Json()>& run) {
    std::vector<unsigned> cpus = settings::caller_cpus();
    cpus.resize(std::min(cpus.size(), kEnds));
    Series idle;
    const auto read = [&] { idle.add(unix_time(), idle_seconds(cpus)); };
    read();
    std::jthread reader{[&](const std::stop_token& stop) {
        while (!stop.stop_requested()) {
            std::this_thread::sleep_for(kBetweenReadings);
            read();
        }
    }};
    Json result = run();
    reader = {};
    read();

    const double start = result["started_at"].number();
    const double busy_cores = static_cast<double>(cpus.size()) - idle.rate(start, start + result["seconds"].number());
    return result.set("cpu_seconds_per_gb", busy_cores / (result["gbit_per_s"].number() / 8));
}

}  // namespace

Contender with_cpu_time(Contender contender) {
    contender.run = [run = contender.run] { return run_and_watch(run); };
    return contender;
}

}  // namespace spindrift::bench
