#include "benchmarks/side_by_side/rounds.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>

#include "apps/frame/readable.hpp"
#include "base/text.hpp"

namespace spindrift::bench {
namespace {

constexpr std::size_t kFailuresToGiveUp = 2;

void run_once(const Contender& contender, Record& record) {
    if (record.unavailable || record.failures.size() >= kFailuresToGiveUp) return;
    try {
        record.results.push_back(contender.run());
    } catch (const Unavailable& why) {
        record.unavailable = true;
        record.failures.emplace_back(why.what());
    } catch (const std::exception& error) {
        record.failures.emplace_back(error.what());
    }
}

void check_once(const Contender& contender, Record& record) {
    if (!contender.check || record.results.empty()) return;
    try {
        contender.check();
    } catch (const std::exception& error) {
        record.failures.push_back(fmt::format("with --verify, {}", error.what()));
    }
}

std::optional<double> value_in(const Json& result, Figure figure) {
    const auto read = [](const Json& object, std::string_view key, double scale) {
        return object.has(key) ? std::optional{object[key].number() * scale} : std::nullopt;
    };
    switch (figure) {
        case Figure::cpu: return read(result, "cpu_seconds_per_gb", 1);
        case Figure::resent:
            if (!result.has("counters")) return std::nullopt;
            return read(result["counters"], "retransmits", 100 / result["counters"]["tx_packets"].number());
        case Figure::rate: return read(result, "ops_per_s", 1e-6);
        case Figure::bandwidth: return read(result, "gbit_per_s", 1);
        default: return result.has("latency_ns") ? read(result["latency_ns"], name_of(figure), 1e-3) : std::nullopt;
    }
}

}  // namespace

void require_success(const testing::Outcome& outcome) {
    constexpr int kSignalled = 128;
    if (outcome.status == 0) return;
    if (outcome.status == kSignalled + SIGKILL) throw std::runtime_error{"it hung"};
    if (outcome.status > kSignalled) {
        throw std::runtime_error{fmt::format("it crashed: {}", strsignal(outcome.status - kSignalled))};
    }
    const std::vector<std::string_view> lines = split(outcome.err, "\n");
    throw std::runtime_error{lines.empty() ? fmt::format("exit status {}", outcome.status)
                                           : apps::printable(lines.back())};
}

Json result_of(const testing::Outcome& outcome) {
    require_success(outcome);
    return outcome.json();
}

Contender verified(std::string name, std::string label, const std::function<Json(const std::string& flags)>& run) {
    return {.name = std::move(name),
            .label = std::move(label),
            .run = [run] { return run({}); },
            .check = [run] { return run("--verify"); }};
}

std::string_view name_of(Figure figure) {
    constexpr auto kNames =
        std::to_array<std::string_view>({"p50", "p99", "p999", "mean", "cpu", "resent", "rate", "bandwidth"});
    return kNames.at(static_cast<std::size_t>(figure));
}

std::string_view unit_of(Figure figure) {
    switch (figure) {
        case Figure::cpu: return "s/GB";
        case Figure::resent: return "%";
        case Figure::rate: return "M/s";
        case Figure::bandwidth: return "Gb/s";
        default: return "µs";
    }
}

double median_of(std::vector<double> values) {
    std::ranges::sort(values);
    return (values[values.size() / 2] + values[(values.size() - 1) / 2]) / 2;
}

std::vector<double> Record::values(Figure figure) const {
    std::vector<double> values;
    for (const Json& result : results) {
        if (const std::optional<double> value = value_in(result, figure)) values.push_back(*value);
    }
    return values;
}

double Record::best(Figure figure) const {
    const auto [least, most] = std::ranges::minmax(values(figure));
    return less_is_better(figure) ? least : most;
}

Json Record::to_json(Figure figure) const {
    Json json;
    json.set("unit", unit_of(figure));
    if (has(figure)) json.set("best", best(figure)).set("median", median(figure));
    Json rounds = Json::array();
    for (const double value : values(figure)) rounds.push(value);
    json.set("rounds", rounds);
    if (!failures.empty()) json.set(unavailable ? "not_run" : "failure", failures.back());
    return json;
}

Rounds::Rounds(const Method& method, const std::vector<Contender>& contenders) {
    for (const Contender& contender : contenders) {
        if (records_.try_emplace(contender.name).second) contenders_.push_back(contender);
    }
    for (unsigned round = 1; round <= method.rounds; ++round) {
        if (isatty(STDERR_FILENO) != 0) fmt::print(stderr, "round {} of {}\r", round, method.rounds);
        for (const Contender& contender : contenders_) run_once(contender, records_.at(contender.name));
    }
    for (const Contender& contender : contenders_) check_once(contender, records_.at(contender.name));
}

void Rounds::own_up(Findings& findings) const {
    std::string lines;
    for (const Contender& contender : contenders_) {
        const Record& record = (*this)[contender];
        if (record.failures.empty()) continue;
        const std::size_t failures = record.failures.size();
        const std::string line = record.unavailable
                                     ? fmt::format("- Some runs were left out: {}.\n", record.failures.back())
                                     : fmt::format("- `{}` failed in {} of {} runs: {}\n", contender.name, failures,
                                                   failures + record.results.size(), record.failures.back());
        if (lines.find(line) == std::string::npos) lines += line;
        if (!record.unavailable && !contender.foreign) findings.sound = false;
    }
    if (!lines.empty()) findings.text += '\n' + lines;
}

}  // namespace spindrift::bench
