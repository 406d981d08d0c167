#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>

#include "apps/collective/model.hpp"
#include "apps/flow_list.hpp"
#include "apps/frame/command.hpp"
#include "apps/frame/interrupt.hpp"
#include "apps/report/sim_page.hpp"
#include "apps/sim_report.hpp"
#include "base/error.hpp"
#include "base/file.hpp"
#include "fabric/options.hpp"
#include "fabric/simulate_collective.hpp"
#include "fabric/traffic.hpp"

namespace spindrift::apps {
namespace {

using Clock = std::chrono::steady_clock;
using Choices = std::vector<std::string>;

constexpr std::size_t kLargestFlowList = 128 << 20;

// Each built-in controller with the path policy that it was designed for. Empty is the default.
constexpr std::array<std::pair<std::string_view, std::string_view>, 6> kUsualPairs{
    {{"", ""}, {"nscc", "reps"}, {"rccc", "reps"}, {"nscc+rccc", "reps"}, {"swift", "reps"}, {"dcqcn", "ecmp"}}};

// "a,b" names two programs, but in "a:x=1,y=2" the comma divides parameters.
void add_choices(Choices& choices, std::string_view text) {
    while (text.find(',') < text.find(':')) {
        choices.emplace_back(text.substr(0, text.find(',')));
        text.remove_prefix(text.find(',') + 1);
    }
    choices.emplace_back(text);
}

// On standard error once a run has taken a second: one line that is rewritten on a terminal, a few lines otherwise.
class ProgressLine {
public:
    explicit ProgressLine(const fabric::Scenario& scenario) : flows_{scenario.flows.size()} {
        for (const fabric::Flow& flow : scenario.flows) bytes_ += flow.bytes;
    }
    ProgressLine(const ProgressLine&) = delete;
    ProgressLine& operator=(const ProgressLine&) = delete;
    ~ProgressLine() {
        if (terminal_ && shown_) std::fputs("\r\x1b[K", stderr);
    }

    void show(const fabric::Progress& progress) {
        using namespace std::chrono_literals;
        if (Clock::now() < due_) return;
        due_ = Clock::now() + (terminal_ ? 250ms : 5s);
        shown_ = true;
        fmt::print(stderr, "{}{}% of the bytes, {} of {} flows, {:.0f} us of virtual time{}", terminal_ ? "\r" : "",
                   std::min<std::uint64_t>(100, progress.bytes_delivered * 100 / std::max<std::uint64_t>(bytes_, 1)),
                   progress.flows_ended, flows_, fabric::in_microseconds(progress.now), terminal_ ? "" : "\n");
    }

private:
    std::size_t flows_;
    std::uint64_t bytes_ = 0;
    bool terminal_ = isatty(STDERR_FILENO) != 0;
    bool shown_ = false;
    Clock::time_point due_ = Clock::now() + std::chrono::seconds{1};
};

class Sim final : public Command {
public:
    void declare(Flags& flags) override {
        flags.text("--flows", flows_file_, "FILE", "A CSV flow list: src,dst,bytes and optionally start_us,class,verb");
        flags.choice("--pattern", pattern_, {"permutation", "incast", "all-to-all"}, "Built-in traffic");
        flags
            .custom(
                "--size", "SIZE", [this](const std::string& text) { sizes_ = parse_sizes(text, kLargestCollective); },
                "Bytes in each flow of a pattern, or in a collective; a collective also takes a list, or a range such "
                "as 8..1MiB")
            .default_text = "1MiB";
        flags.count("--senders", senders_, 1, fabric::kMaxHosts, "The hosts that send in a pattern; by default all");
        flags.custom(
            "--verb", "VERB", [this](const std::string& text) { verb_ = parse_verb(text); },
            "What a pattern's flows do: write, read, send, add, fetch-add, swap or cswap");
        flags
            .custom(
                "--cc", "NAME", [this](const std::string& text) { add_choices(controllers_, text); },
                "A built-in controller or an eBPF object; give several to compare them")
            .repeats = true;
        flags
            .custom(
                "--paths", "NAME", [this](const std::string& text) { add_choices(policies_, text); },
                "A built-in path policy or an eBPF object; give several to compare them")
            .repeats = true;
        flags.toggle("--compare", compare_, "Compare with the built-in controllers");
        flags.count("--seed", scenario_.seed, 0, ~std::uint64_t{0},
                    "The random seed; the same seed repeats a run exactly");
        flags.count("--seeds", seeds_, 1, 1000, "Run this many seeds in a row; the table shows means");
        flags.toggle("--per-flow", per_flow_, "Also give each flow's completion time");
        flags.text("--report", report_path_, "FILE.html",
                   "Also write one page with queues, windows and path use over time");
        flags.time("--peer-timeout", scenario_.peer_timeout,
                   "A flow fails once its peer has been silent for this long");
        flags.time("--time-limit", time_limit_, "Stop at this virtual time");
        flags.text("--fabric,--config", fabric_file_, "FILE",
                   "A TOML file whose keys are the flags below; flags override it");
        for (const fabric::Option& option : fabric::options()) declare_option(flags, option);
        collective_.declare(flags, "--collective", "Collectives");
        flags.count("--ranks", ranks_, 2, fabric::kMaxRanks, "The hosts of a collective; by default --hosts, or 16")
            .group = "Collectives";
    }

    int run(const Invocation& invocation) override {
        if (collective_.has_kind()) scenario_.fabric = {.hosts = kUsualRanks, .hosts_per_leaf = fabric::kMaxRanks};
        if (!fabric_file_.empty()) scenario_.fabric = fabric::read_fabric_file(fabric_file_);
        for (const auto& [option, text] : given_) option->apply(scenario_.fabric, text);
        scenario_.time_limit = std::min<Duration>(time_limit_, 2 * fabric::kLatestTime);
        if (collective_.has_kind()) return run_collective(invocation.json);
        if (collective_.has_others() || ranks_ != 0) {
            throw InputError{"--ranks, --algorithm, --type, --reduction, --root and --in-place need a --collective"};
        }
        validate(scenario_.fabric);
        scenario_.flows = make_flows();

        std::vector<Trial> trials = make_trials();
        std::optional<report::ReportFile> report_file;
        if (!report_path_.empty()) report_file.emplace(report_path_);
        scenario_.traced = report_file.has_value();
        catch_interrupts();
        bool succeeded = true;
        for (Trial& trial : trials) succeeded &= run_seeds(trial);
        std::erase_if(trials, [](const Trial& trial) { return trial.runs.empty(); });

        const bool single = !compare_ && trials.size() == 1 && seeds_ == 1;
        if (invocation.json) {
            print_json(scenario_.flows, trials, single, per_flow_);
        } else {
            print_text(scenario_.flows, trials, single, per_flow_);
        }
        if (report_file) report::write_sim_page(*report_file, scenario_, trials);
        return succeeded ? kExitSuccess : kExitRunFailed;
    }

private:
    int run_collective(bool json) {
        const std::vector<Trial> trials = make_trials();
        if (!flows_file_.empty() || !pattern_.empty() || senders_ != 0 || verb_ != fabric::Verb::write || per_flow_ ||
            !report_path_.empty() || seeds_ != 1 || trials.size() != 1) {
            throw InputError{
                "a --collective runs by itself, with one --cc, --paths and --seed: remove the flags that describe, "
                "compare or report flows"};
        }
        if (ranks_ != 0) scenario_.fabric.hosts = ranks_;
        scenario_.controller = trials[0].controller;
        scenario_.paths = trials[0].paths;
        return sweep_in_model(scenario_, collective_.at(sizes_), json);
    }

    void declare_option(Flags& flags, const fabric::Option& option) {
        const auto read = [this, &option](const std::string& text) {
            const std::string& value = given_.emplace_back(&option, option.value.empty() ? "true" : text).second;
            fabric::Fabric scratch;  // so that a bad value is reported under its flag
            option.apply(scratch, value);
        };
        Flags::Flag& flag =
            flags.custom(fmt::format("--{}", option.name), std::string{option.value}, read, std::string{option.help});
        flag.default_text = option.fallback;
        flag.repeats = option.repeats;
    }

    std::vector<fabric::Flow> make_flows() const {
        const fabric::Fabric& network = scenario_.fabric;
        if (flows_file_.empty() == pattern_.empty()) {
            throw InputError{
                "give the traffic either as --flows FILE.csv or as --pattern permutation, incast or all-to-all, or "
                "name a --collective"};
        }
        if (!flows_file_.empty()) {
            if (sizes_ != Sizes{kUsualSize} || senders_ != 0 || verb_ != fabric::Verb::write) {
                throw InputError{
                    "--size, --senders and --verb apply only to a --pattern; a flow list has columns for them"};
            }
            return parse_flow_list(read_file(flows_file_, kLargestFlowList), flows_file_, network.hosts);
        }
        if (sizes_.size() != 1 || sizes_[0] > fabric::kMaxFlowBytes)
            throw InputError{"--size: a pattern takes one size, under 4GiB"};
        const std::uint64_t bytes = is_atomic(verb_) ? sizeof(std::uint64_t) : sizes_[0];
        std::vector<fabric::Flow> flows = pattern_ == "incast"       ? incast(network, bytes, senders_)
                                          : pattern_ == "all-to-all" ? all_to_all(network, bytes, senders_)
                                                                     : permutation(network, bytes, senders_);
        for (fabric::Flow& flow : flows) {
            flow.verb = verb_;
            if (verb_ == fabric::Verb::read)
                std::swap(flow.source, flow.destination);  // the bytes keep their direction
        }
        return flows;
    }

    std::vector<Trial> make_trials() const {
        std::vector<Trial> trials;
        const auto add = [&](std::string_view controller, std::string_view policy) {
            Trial trial{cc::controller(controller), cc::path_policy(policy), std::string{controller},
                        std::string{policy}};
            if (controller.empty()) trial.controller_name = trial.controller->name;
            if (policy.empty()) trial.paths_name = trial.paths->name;
            const auto same = [&](const Trial& other) {
                return other.controller_name == trial.controller_name && other.paths_name == trial.paths_name;
            };
            if (std::ranges::none_of(trials, same)) trials.push_back(std::move(trial));
        };
        for (const std::string& controller : controllers_.empty() ? Choices{""} : controllers_) {
            for (const std::string& policy : policies_.empty() ? Choices{""} : policies_) add(controller, policy);
        }
        if (compare_) {
            for (const auto& [controller, policy] : kUsualPairs) add(controller, policy);
        }
        return trials;
    }

    bool run_seeds(Trial& trial) const {
        fabric::Scenario scenario = scenario_;
        scenario.controller = trial.controller;
        scenario.paths = trial.paths;
        bool succeeded = true;
        for (; trial.runs.size() < seeds_; ++scenario.seed) {
            if (interrupted()) return false;
            trial.runs.push_back({scenario.seed, simulate_with_progress(scenario)});
            succeeded &= report_failures(scenario.flows, trial, trial.runs.back());
        }
        return succeeded;
    }

    static fabric::Result simulate_with_progress(const fabric::Scenario& scenario) {
        ProgressLine line{scenario};
        return simulate(scenario, [&line](const fabric::Progress& progress) {
            line.show(progress);
            return !interrupted();
        });
    }

    static constexpr std::uint64_t kUsualSize = 1 << 20;
    static constexpr std::uint32_t kUsualRanks = 16;

    fabric::Scenario scenario_;
    std::string fabric_file_;
    std::vector<std::pair<const fabric::Option*, std::string>> given_;
    std::string flows_file_;
    std::string pattern_;
    Sizes sizes_{kUsualSize};
    WorkloadFlags collective_;
    std::uint32_t ranks_ = 0;
    std::uint32_t senders_ = 0;
    fabric::Verb verb_ = fabric::Verb::write;
    Choices controllers_;
    Choices policies_;
    bool compare_ = false;
    std::uint32_t seeds_ = 1;
    bool per_flow_ = false;
    std::string report_path_;
    Duration time_limit_ = 2 * fabric::kLatestTime;
};

}  // namespace

std::unique_ptr<Command> make_sim() { return std::make_unique<Sim>(); }

}  // namespace spindrift::apps
