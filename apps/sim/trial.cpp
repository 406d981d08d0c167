#include "apps/sim/trial.hpp"

#include <unistd.h>

#include <atomic>
#include <future>
#include <mutex>
#include <numeric>

#include "apps/frame/interrupt.hpp"
#include "fabric/memory.hpp"

namespace spindrift::apps::sim {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// On standard error once a second has passed: one line that is rewritten on a terminal, a few lines otherwise.
class ProgressLine {
public:
    ProgressLine() = default;
    ProgressLine(const ProgressLine&) = delete;
    ProgressLine& operator=(const ProgressLine&) = delete;
    ~ProgressLine() {
        if (terminal_ && shown_) std::fputs("\r\x1b[K", stderr);
    }

    template <typename Text>
    void show(Text text) {
        const std::scoped_lock lock{mutex_};
        if (Clock::now() < due_) return;
        due_ = Clock::now() + (terminal_ ? 250ms : 5s);
        shown_ = true;
        fmt::print(stderr, "{}{}{}", terminal_ ? "\r" : "", text(), terminal_ ? "\x1b[K" : "\n");
    }

private:
    std::mutex mutex_;
    bool terminal_ = isatty(STDERR_FILENO) != 0;
    bool shown_ = false;
    Clock::time_point due_ = Clock::now() + 1s;
};

Slowdowns summary_of(std::vector<double>& values) {
    if (values.empty()) return {};
    std::ranges::sort(values);
    const auto at = [&](std::size_t percent) { return values[(values.size() * percent + 99) / 100 - 1]; };
    return {values.size(), std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size()),
            at(50), at(99)};
}

void add_slowdowns(Run& run) {
    std::vector<double> all;
    std::map<std::uint64_t, std::vector<double>> by_size;
    for (std::size_t index = 0; index < run.flows.size(); ++index) {
        const fabric::FlowResult& flow = run.result.flows[index];
        if (!flow.completion_time) continue;
        std::uint64_t most = 1024;
        while (most < run.flows[index].bytes) most *= 4;
        by_size[most].push_back(all.emplace_back(flow.slowdown()));
    }
    run.slowdowns = summary_of(all);
    for (auto& [most, values] : by_size) run.by_size[most] = summary_of(values);
}

class Runner {
public:
    Runner(std::vector<Trial>& trials, const Detail& detail) : detail_{detail} {
        for (Trial& trial : trials) {
            trial.runs.resize(trial.setup->seeds);
            for (std::uint32_t index = 0; index < trial.runs.size(); ++index) queue_.emplace_back(&trial, index);
        }
    }

    std::size_t size() const { return queue_.size(); }

    // Any number of threads may call it.
    void work() {
        try {
            for (std::size_t next = 0; goes_on() && (next = next_++) < queue_.size(); ++ended_) {
                run(*queue_[next].first, queue_[next].second);
                if (queue_.size() > 1) line_.show([this] { return runs_ended(); });
            }
        } catch (...) {
            failed_ = true;
            throw;
        }
    }

    void drop_those_not_begun() {
        for (std::size_t index = queue_.size(); index > next_; --index) queue_[index - 1].first->runs.pop_back();
    }

private:
    bool goes_on() const { return !failed_ && !interrupted(); }
    std::string runs_ended() const { return fmt::format("{} of {} runs ended", ended_.load(), queue_.size()); }

    void run(Trial& trial, std::uint32_t index) {
        fabric::Scenario scenario = trial.setup->scenario_for(trial.setup->scenario.seed + index);
        scenario.controller = trial.programs.controller;
        scenario.paths = trial.programs.paths;
        scenario.traced = index < detail_.traced_seeds;
        scenario.trace_step = detail_.trace_step;
        Run& run = trial.runs[index];
        run.seed = scenario.seed;
        run.flow_count = scenario.flows.size();
        for (const fabric::Flow& flow : scenario.flows) run.bytes += flow.bytes;
        run.result = simulate(scenario, [&](const fabric::Progress& progress) {
            line_.show([&] {
                return queue_.size() > 1 ? runs_ended() + "; one has " + text_of(progress, run)
                                         : text_of(progress, run);
            });
            return goes_on();
        });
        run.succeeded = run.result.succeeded();
        run.flows = std::move(scenario.flows);
        add_slowdowns(run);
        if (detail_.flows || !run.succeeded) return;
        run.flows = std::vector<fabric::Flow>{};
        if (!scenario.traced) run.result.flows = std::vector<fabric::FlowResult>{};
    }

    static std::string text_of(const fabric::Progress& progress, const Run& run) {
        const std::string time = fmt::format("{:.0f} us of virtual time", fabric::in_microseconds(progress.now));
        if (run.flow_count == 0) return time;
        return fmt::format(
            "{}% of the bytes, {} of {} flows, {}",
            std::min<std::uint64_t>(100, progress.bytes_delivered * 100 / std::max<std::uint64_t>(run.bytes, 1)),
            progress.flows_ended, run.flow_count, time);
    }

    const Detail& detail_;
    std::vector<std::pair<Trial*, std::uint32_t>> queue_;
    std::atomic<std::size_t> next_ = 0, ended_ = 0;
    std::atomic<bool> failed_ = false;
    ProgressLine line_;
};

}  // namespace

std::string Trial::name(std::size_t first_swept) const {
    std::string name = fmt::format("{} with {}", programs.controller_name, programs.paths_name);
    for (const auto& [flag, value] : std::span{setup->swept}.subspan(first_swept))
        name += fmt::format(", {} {}", flag, value);
    return name;
}

void run_trials(std::vector<Trial>& trials, const Detail& detail, std::uint32_t jobs) {
    std::uint64_t largest = 0;
    for (const Trial& trial : trials) largest = std::max(largest, trial.setup->memory_bytes);
    fabric::require_memory(largest);
    Runner runner{trials, detail};
    const std::size_t threads = std::min({std::size_t{jobs}, runner.size(), fabric::usable_memory() / largest});
    std::vector<std::future<void>> helpers;
    while (helpers.size() + 1 < threads) helpers.push_back(std::async(std::launch::async, [&] { runner.work(); }));
    runner.work();
    for (std::future<void>& helper : helpers) helper.get();
    runner.drop_those_not_begun();
    std::erase_if(trials, [](const Trial& trial) { return trial.runs.empty(); });
}

}  // namespace spindrift::apps::sim
