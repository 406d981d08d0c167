#include <fmt/core.h>

#include "apps/frame/table.hpp"
#include "apps/report/perf_page.hpp"
#include "apps/sizes.hpp"
#include "apps/traffic/report.hpp"
#include "apps/traffic/testbed.hpp"
#include "base/error.hpp"
#include "base/text.hpp"

namespace spindrift::apps {
namespace {

using namespace std::chrono_literals;

constexpr std::int64_t kMostIntervals = 1'000'000;

void check(const Work& work) {
    if (work.is_atomic() && work.size != 4 && work.size != 8) {
        throw InputError{fmt::format("--size: {} works on 4 or 8 bytes, not {}.", work.name(), work.size)};
    }
    if (work.verify && work.operation != Operation::raw && work.slot_bytes() > Work::kMaxSize) {
        throw InputError{
            "--verify gives each operation in flight its own memory, and --size times --depth must stay under 4GiB."};
    }
}

double gbit_per_second(const Work& work, const Tally& tally) {
    return tally.per_second() * static_cast<double>(work.size) * 8e-9;
}

// The operations that are in flight when the time is up still have to end, so a little is allowed for.
bool missed_rate(const Run& run, const Tally& tally) { return tally.per_second() < 0.95 * run.rate; }

// Nulls if nothing succeeded, since zero would pass for a very good latency.
Json latency_json(const Histogram& latency) {
    Json json;
    for (const auto& [key, share] : {std::pair{"p50", 0.5}, {"p99", 0.99}, {"p999", 0.999}, {"max", 1.0}}) {
        latency.count() == 0 ? json.set(key, double{NAN}) : json.set(key, latency.percentile(share));
    }
    return json;
}

Json intervals_json(const Run& run, const Tally& tally) {
    Json counts = Json::array();
    for (const std::uint64_t count : tally.by_interval) counts.push(count);
    return Json{}.set("seconds", seconds_in(run.interval)).set("counts", counts);
}

Json to_json(const Run& run, const Tally& tally, const std::string& setup) {
    Json json;
    json.set("op", run.work.name()).set("size", run.work.size).set("depth", run.work.depth);
    json.set("count", tally.count()).set("errors", tally.errors).set("mismatches", tally.mismatches);
    json.set("ops_per_s", tally.per_second()).set("gbit_per_s", gbit_per_second(run.work, tally));
    json.set("latency_ns", latency_json(tally.latency));
    json.set("counters", apps::to_json(tally.counters));
    json.set("seconds", seconds_in(tally.elapsed)).set("rate", run.rate).set("verified", run.work.verify);
    json.set("started_at", seconds_in(tally.started_at.time_since_epoch()));
    if (run.interval > 0s) json.set("intervals", intervals_json(run, tally));
    if (run.rate > 0) json.set("rate_met", !missed_rate(run, tally));
    if (tally.errors > 0) json.set("first_error", tally.first_error);
    if (!tally.breakdown.empty()) json.set("explain", apps::to_json(tally.breakdown));
    return json.set("setup", setup);
}

// Fixed widths, so that each row of a sweep can appear as soon as it is measured.
constexpr std::string_view kRow = "{:>8} {:>11} {:>11} {:>8} {:>10} {:>10} {:>10} {:>10} {:>7} {:>7} {:>7}\n";

void print_heading(const Run& run, const std::string& setup) {
    fmt::print("{}, depth {}{}\n{}\nLatency is a round trip in microseconds, from {} to its completion.\n\n",
               run.work.name(), run.work.depth, run.work.verify ? ", verified" : "", setup,
               run.rate > 0 ? fmt::format("each operation's scheduled start ({} a second)", run.rate) : "each post");
    fmt::print(kRow, "size", "count", "ops/s", "Gb/s", "p50", "p99", "p999", "max", "resent", "errors", "wrong");
    std::fflush(stdout);
}

void print_row(const Work& work, const Tally& tally) {
    const auto figure = [&](double value, int decimals) {
        return tally.count() == 0 ? "-" : fmt::format("{:.{}f}", value, decimals);
    };
    const auto at = [&](double share) { return figure(tally.percentile(share) / 1e3, 3); };
    fmt::print(kRow, format_size(work.size), tally.count(), figure(tally.per_second(), 0),
               figure(gbit_per_second(work, tally), 3), at(0.5), at(0.99), at(0.999), at(1),
               tally.counters.at("retransmits"), tally.errors, tally.mismatches);
    std::fflush(stdout);
}

// The last interval is left out, because the run ended within it.
void print_intervals(const Run& run, const Tally& tally) {
    const double seconds = seconds_in(run.interval);
    Table table{{"", "from, s", "count", "Gb/s"}};
    for (std::size_t i = 0; i + 1 < tally.by_interval.size(); ++i) {
        const std::uint64_t count = tally.by_interval[i];
        table.add({"", fmt::format("{:.3f}", static_cast<double>(i) * seconds), std::to_string(count),
                   fmt::format("{:.3f}", static_cast<double>(count * run.work.size) * 8e-9 / seconds)});
    }
    fmt::print("\n{}", table.to_string());
}

void say_rate_was_missed(const Run& run, const Tally& tally) {
    std::fflush(stdout);
    fmt::print(
        stderr,
        "spindrift: --rate {:.0f} was not reached at size {}: {:.0f} operations a second completed, so the latencies "
        "are mostly time spent waiting to be posted. Lower --rate, or raise --depth.\n",
        run.rate, format_size(run.work.size), tally.per_second());
}

Tally measure_one_size(Testbed& testbed, const Run& run) {
    Tally tally;
    const NamedCounters before = testbed.endpoints()[0].counters();
    for (const auto& [name, value] : before) tally.counters[name] = 0;
    testbed.run(run, tally);
    // What explains a failure may lie outside the measured time. `raw` counts for itself once it has begun.
    if (tally.errors > 0 && (run.work.operation != Operation::raw || tally.counters.at("tx_packets") == 0)) {
        for (const auto& [name, value] : testbed.endpoints()[0].counters())
            tally.counters[name] = value - before.at(name);
    }
    return tally;
}

class Perf final : public Command {
public:
    void declare(Flags& flags) override {
        flags.choice("OP", operation_, {kOperationNames.begin(), kOperationNames.end()}, "What to measure");
        const auto read_sizes = [this](const std::string& text) { sizes_ = parse_sizes(text, Work::kMaxSize); };
        flags
            .custom("--size", "SIZE", read_sizes,
                    "Bytes in an operation; give a list (8,64,4K) or a range (8..1MiB) to measure several sizes")
            .default_text = format_size(Work{}.size);
        flags.toggle("--sweep", sweep_, "Without --size, double from 8 bytes to 1MiB");
        flags.count("--depth", run_.work.depth, 1, Work::kMaxDepth, "Operations in flight");
        flags.seconds("--seconds", run_.duration, "How long to measure each size");
        flags.time("--warm-up", run_.warm_up, "How long to run each size before measuring it");
        flags.time("--interval", run_.interval, "Also count the operations that end in each interval of this length");
        flags.number("--rate", run_.rate, 1, 1e9,
                     "Start this many operations a second, and measure latency from each one's scheduled start");
        flags.toggle("--verify", run_.work.verify, "Check every byte and every returned value");
        flags.text("--peer", peer_, "ADDRESS",
                   "The address of a `spindrift perf serve`; by default both ends run in this process");
        flags.toggle("--explain", explain_, "Say where the median and the slowest operations spent their time");
        flags.time("--stall-target", stall_,
                   "Make the target stop polling for this long, repeatedly, for a tenth of the run");
        flags.text("--report", report_path_, "FILE.html", "Also write the results as one page with charts");
        flags.settings();
    }

    int run(const Invocation& invocation) override {
        Work& work = run_.work;
        work.operation =
            static_cast<Operation>(std::ranges::find(kOperationNames, operation_) - kOperationNames.begin());
        if (sizes_.empty()) sizes_ = parse_sizes(!sweep_ ? "8" : work.is_atomic() ? "4,8" : "8..1MiB", Work::kMaxSize);
        for (const std::uint64_t size : sizes_) check({work.operation, size, work.depth, work.verify});
        if (run_.interval > 0s && (run_.interval < 1ms || run_.duration / run_.interval > kMostIntervals)) {
            throw InputError{"--interval must be at least 1ms, and at least a millionth of --seconds."};
        }

        const settings::Settings settings = settings_for(invocation);
        std::optional<report::ReportFile> report_file;
        if (!report_path_.empty()) report_file.emplace(report_path_);
        std::vector<report::Measurement> reported;

        catch_interrupts();
        Testbed testbed{settings, peer_, stall_};
        if (!invocation.json) print_heading(run_, testbed.description());
        Json results = Json::array();
        Tally faults;
        for (const std::uint64_t size : sizes_) {
            work.size = size;
            const Tally tally = measure_one_size(testbed, run_);
            faults.add_faults_of(tally);
            results.push(to_json(run_, tally, testbed.description()));
            if (!invocation.json) print_text(tally);
            if (tally.errors == 0 && missed_rate(run_, tally)) say_rate_was_missed(run_, tally);
            if (report_file) reported.push_back({run_, tally});
            if (interrupted() || tally.errors > 0) break;
        }
        if (invocation.json) (sizes_.size() == 1 ? results.items()[0] : results).print();
        if (report_file) report::write_perf_page(*report_file, reported, testbed.description(), settings);
        return conclude(faults);
    }

private:
    void print_text(const Tally& tally) const {
        print_row(run_.work, tally);
        if (run_.interval > 0s) print_intervals(run_, tally);
        if (!tally.breakdown.empty()) print_breakdown(tally.breakdown);
        const bool with_counters = sizes_.size() == 1 || tally.errors > 0;
        if (with_counters || explain_) fmt::print("\n");
        if (with_counters) print_counters(tally.counters);
    }

    settings::Settings settings_for(const Invocation& invocation) const {
        settings::Settings settings = tool_settings(invocation);
        settings.engine.explain = explain_;
        if (stall_ > 0s && (!peer_.empty() || settings.progress != settings::Progress::in_line || stall_ > 1min)) {
            throw InputError{
                "--stall-target takes at most 1min, and needs both ends in this process, with progress inline."};
        }
        if (run_.work.operation != Operation::raw) return settings;
        if (explain_ || stall_ > 0s)
            throw InputError{"--explain and --stall-target do not work with raw, which bypasses the transport."};
        if (settings.faults.any() || !settings.capture.empty()) {
            throw InputError{
                "raw measures the bare port, so link faults and capture do not apply. Leave those settings out."};
        }
        // No thread of the runtime's may touch the port, and every frame must reach the first queue.
        settings.progress = settings::Progress::in_line;
        settings.workers = settings.endpoints = 1;
        return settings;
    }

    std::string operation_;
    Sizes sizes_;
    bool sweep_ = false;
    Run run_{.duration = 2s, .warm_up = 20ms};
    std::string peer_;
    bool explain_ = false;
    Duration stall_{0};
    std::string report_path_;
};

}  // namespace

std::unique_ptr<Command> make_perf() { return std::make_unique<Perf>(); }

}  // namespace spindrift::apps
