#include <set>
#include <thread>

#include "apps/collective/model.hpp"
#include "apps/commands.hpp"
#include "apps/frame/interrupt.hpp"
#include "apps/sim/output.hpp"
#include "fabric/memory.hpp"

namespace spindrift::apps::sim {
namespace {

constexpr std::size_t kMostSetups = 1000;
constexpr std::size_t kMostRuns = 100'000;

struct Dimension {
    std::string flag;
    std::vector<std::string> values;
};

Dimension of_sizes(std::string flag, const Sizes& sizes) {
    Dimension dimension{std::move(flag), std::vector<std::string>(sizes.size())};
    std::ranges::transform(sizes, dimension.values.begin(), [&](std::uint64_t size) {
        return dimension.flag.ends_with("size") ? format_size(size) : std::to_string(size);
    });
    return dimension;
}

Dimension parse_sweep(std::string_view text) {
    const std::size_t equals = text.find('=');
    const std::string_view list = text.substr(std::min(equals, text.size() - 1) + 1);
    const std::vector<std::string_view> values = split(list, list.find(';') != list.npos ? ";" : ",");
    if (values.empty()) throw InputError{"'{}' is not a flag and its values, such as load=0.3,0.5,0.7", text};
    const std::size_t start = text.find_first_not_of('-');
    std::string flag = normal_name(trimmed(text.substr(start, equals - start)));
    if (list.find("..") == list.npos || list.find('/') != list.npos) return {flag, {values.begin(), values.end()}};
    try {
        return of_sizes(flag, parse_sizes(list, kLargestCollective));
    } catch (const InputError& error) {
        throw InputError{"a range is of whole numbers or sizes, so list other values one by one: {}", error.what()};
    }
}

class Sim final : public Command {
public:
    void declare(Flags& flags) override {
        request_.declare(flags);
        const std::string group = "Results";
        Flags::Flag& sweep = flags.custom(
            "--sweep", "FLAG=VALUES", [this](const std::string& text) { add_sweep(parse_sweep(text)); },
            "Run with each value of a flag, as in load=0.3,0.5 or hosts=16..128; several sweeps run every combination");
        sweep.repeats = true;
        sweep.group = group;
        flags.count("--jobs", jobs_, 1, 4096, "Runs at the same time; by default one for each core, as memory allows")
            .group = group;
        flags.toggle("--per-flow", detail_.flows, "Also give each flow's completion time").group = group;
        const auto add_file = [&](File& file, const std::string& value, const std::string& help) {
            flags.text(file.flag, file.path, value, help).group = group;
        };
        add_file(report_, "FILE.html", "Also write one page with queues, windows and path use over time");
        add_file(figure_, "FILE.svg", "Also draw slowdown by flow size, with error bars");
        add_file(summary_, "FILE.csv", "Also write every mean with its confidence interval");
        add_file(series_, "FILE.csv", "Also write each run's throughput, queues and windows over time");
        flags
            .custom(
                "--series-step", "TIME",
                [this](const std::string& text) {
                    detail_.trace_step = std::min<Duration>(parse_duration(text), fabric::kLatestTime);
                },
                "The virtual time between samples; by default a run has up to 256")
            .group = group;
    }

    int run(const Invocation& invocation) override {
        const bool wants_files = std::ranges::any_of(files_, [](const File* file) { return !file->path.empty(); });
        const Setup first = dimensions_.empty() ? request_.setup() : Setup{};
        const bool one_run =
            dimensions_.empty() && !request_.compares() && first.seeds == 1 && request_.programs().size() == 1;
        if (request_.is_only_a_collective() && (detail_.flows || !figure_.path.empty()))
            throw InputError{"--per-flow and --figure are about flows, and a --collective alone has none"};
        if (detail_.trace_step.count() != 0 && series_.path.empty())
            throw InputError{"--series-step needs --series FILE.csv"};
        if (one_run && request_.is_only_a_collective() && !wants_files) return run_collective(first, invocation.json);

        if (request_.sizes().size() > 1) add_sweep(of_sizes("size", request_.sizes()));
        std::vector<Trial> trials = dimensions_.empty() ? trials_of(request_, first) : swept_trials();
        open_files(trials);
        detail_.traced_seeds = series_.output ? UINT32_MAX : report_.output ? 1 : 0;
        catch_interrupts();
        run_trials(trials, detail_, jobs_ != 0 ? jobs_ : std::max(1U, std::thread::hardware_concurrency()));
        if (trials.empty()) return kExitRunFailed;

        const bool succeeded = report_failures(trials) && !interrupted();
        (invocation.json ? print_json : print_text)(trials, one_run && dimensions_.empty(), detail_.flows);
        if (report_.output) write_page(*report_.output, trials);
        if (figure_.output) figure_.output->write(slowdown_figure(trials));
        if (summary_.output) summary_.output->write(summary_csv(trials));
        if (series_.output) series_.output->write(series_csv(trials));
        return succeeded ? kExitSuccess : kExitRunFailed;
    }

private:
    struct File {
        std::string flag, path;
        std::optional<report::ReportFile> output;
    };

    void add_sweep(Dimension dimension) {
        if (std::ranges::count(dimensions_, dimension.flag, &Dimension::flag) != 0)
            throw InputError{"{} is swept twice; give all its values at once", dimension.flag};
        setups_ *= dimension.values.size();
        if (setups_ > kMostSetups) throw InputError{"the sweeps have over {} combinations", kMostSetups};
        dimensions_.push_back(std::move(dimension));
    }

    int run_collective(const Setup& setup, bool json) const {
        fabric::Scenario scenario = setup.scenario;
        const Programs programs = request_.programs().front();
        scenario.controller = programs.controller;
        scenario.paths = programs.paths;
        return sweep_in_model(scenario, request_.workloads(), json);
    }

    static std::vector<Trial> trials_of(const Request& request, Setup setup) {
        const auto shared = std::make_shared<const Setup>(std::move(setup));
        std::vector<Trial> trials;
        for (Programs& programs : request.programs()) trials.push_back({shared, std::move(programs)});
        return trials;
    }

    std::vector<Trial> swept_trials() const {
        std::vector<Trial> trials;
        std::size_t runs = 0, flows = 0;
        for (std::size_t index = 0; index < setups_; ++index) {
            Request request = request_;
            std::size_t stride = setups_;
            for (const auto& [flag, values] : dimensions_) {
                stride /= values.size();
                request = request.with(flag, values[index / stride % values.size()]);
            }
            for (const Trial& trial : trials_of(request, request.setup()))
                runs += trials.emplace_back(trial).setup->seeds;
            if (runs > kMostRuns) throw InputError{"the sweeps have over {} runs", kMostRuns};
            flows += trials.back().setup->scenario.flows.size();
            fabric::require_memory(flows * (sizeof(fabric::Flow) + sizeof(std::string)));
        }
        return trials;
    }

    void open_files(std::span<const Trial> trials) {
        std::set<std::pair<std::string, std::string>> in_use;
        for (const Trial& trial : trials)
            in_use.insert(trial.setup->input_files.begin(), trial.setup->input_files.end());
        for (File* file : files_) {
            if (file->path.empty()) continue;
            file->output.emplace(file->path, file->flag);
            for (const auto& [flag, path] : in_use) {
                if (file->output->is_same_file(path))
                    throw InputError{"{} would overwrite {}, the file of {}", file->flag, path, flag};
            }
            in_use.emplace(file->flag, file->path);
        }
    }

    Request request_;
    std::vector<Dimension> dimensions_;
    std::size_t setups_ = 1;
    std::uint32_t jobs_ = 0;
    Detail detail_;
    File report_{"--report"}, figure_{"--figure"}, summary_{"--summary"}, series_{"--series"};
    const std::array<File*, 4> files_{&report_, &figure_, &summary_, &series_};
};

}  // namespace
}  // namespace spindrift::apps::sim

std::unique_ptr<spindrift::apps::Command> spindrift::apps::make_sim() { return std::make_unique<sim::Sim>(); }
