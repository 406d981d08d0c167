#include "apps/prompt/session.hpp"

#include <fmt/core.h>

#include "api/api.hpp"
#include "apps/frame/readable.hpp"
#include "apps/frame/table.hpp"
#include "apps/prompt/line_reader.hpp"
#include "apps/traffic/port_statistics.hpp"
#include "base/error.hpp"
#include "base/text.hpp"

namespace spindrift::apps {
namespace {

using namespace std::chrono_literals;
using Plan = Generator::Plan;
using Text = const std::string&;

constexpr std::size_t kMostPathsShown = 16;

struct Fault {
    std::string_view name;
    double Faults::*chance;
};
constexpr auto kFaults = std::to_array<Fault>({{"loss", &Faults::loss},
                                               {"duplicate", &Faults::duplicate},
                                               {"reorder", &Faults::reorder},
                                               {"corrupt", &Faults::corrupt},
                                               {"mark", &Faults::mark}});

std::string cell(std::uint64_t count) { return std::to_string(count); }
std::string rtt_cell(std::uint64_t nanoseconds) { return readable_round_trip(static_cast<double>(nanoseconds)); }
bool is_mix(Text value) { return normal_name(value) == "mix"; }

class Session {
public:
    Session(Generator& traffic, const settings::Settings& settings, std::FILE* output)
        : traffic_{traffic}, endpoints_{traffic.endpoints()}, faults_{settings.faults}, output_{output} {
        add("start", "Start verified traffic", [this](Text) { start(); });
        add("stop", "Stop the traffic, and print its totals", [this](Text) { stop(); });
        add_reports();
        add_traffic_settings();
        add_link_settings();
        add("sleep TIME", "Wait while traffic runs, for use in scripts",
            [](Text time) { sleep(parse_duration(time)); });
        add("help", "This list", [this](Text) { say(grammar_.help()); });
        for (const char* word : {"quit", "exit"}) add(word, "Stop and leave", [this](Text) { done_ = true; });
    }

    void run() {
        LineReader reader{grammar_, output_};
        say(fmt::format("{}\nType start to begin, or help.\n", traffic_.description()));
        for (std::optional<std::string> line; !done_ && (line = reader.next());) {
            try {
                grammar_.execute(*line);
            } catch (const std::runtime_error& error) {
                say(printable(error.what()) + '\n');
            }
        }
        if (traffic_.running()) stop();
    }

private:
    void add(std::string pattern, std::string help, std::function<void(Text)> action,
             std::vector<std::string> suggestions = {}) {
        grammar_.add({std::move(pattern), std::move(help), std::move(action), std::move(suggestions)});
    }
    void say(std::string_view text) const { fmt::print(output_, "{}", text); }

    void add_for_ports(std::string pattern, std::string help, const std::function<std::string(std::size_t)>& action) {
        const auto each = [this, action](Text which) {
            const std::size_t choice = parse_choice(which, std::array<std::string_view, 3>{"0", "1", "all"});
            for (std::size_t port = 0; port < endpoints_.size(); ++port) {
                if (choice == port || choice == endpoints_.size()) say(action(port));
            }
        };
        add(std::move(pattern), std::move(help), each, {"all", "0", "1"});
    }

    void add_reports() {
        const auto clear = [this](std::size_t port) {
            statistics_.clear(port);
            return fmt::format("  Statistics for port {} cleared\n", port);
        };
        add_for_ports("show port stats PORT|all", "Packets, bytes, and rates since this command last ran",
                      [this](std::size_t port) { return statistics_.summary(port); });
        add_for_ports("show port xstats PORT|all", "Every counter",
                      [this](std::size_t port) { return statistics_.every_counter(port); });
        add_for_ports("clear port stats PORT|all", "Reset the counters", clear);
        add_for_ports("clear port xstats PORT|all", "Reset the counters", clear);
        add("show peers", "Round trip, window, congestion and loss for each peer", [this](Text) { show_peers(); });
        add("show paths", "Round trip, congestion and loss on each port's worst paths", [this](Text) { show_paths(); });
        add("show anomalies", "Signs of a faulty or misconfigured fabric", [this](Text) { show_anomalies(); });
        add("show config", "The settings that were given", [this](Text) { show_config(); });
    }

    void add_traffic_settings() {
        const auto set_operation = [this](Text value) {
            const auto verbs = std::span{kOperationNames}.first(static_cast<std::size_t>(Operation::raw));
            std::optional<Operation> operation;
            if (!is_mix(value)) operation = static_cast<Operation>(parse_choice(value, verbs));
            traffic_.change([&](Plan& plan) { plan.operation = operation; });
        };
        const auto set_size = [this](Text value) {
            const auto size = is_mix(value) ? std::nullopt : std::optional{parse_size(value, Generator::kMaxSize)};
            traffic_.change([&](Plan& plan) { plan.size = size; });
        };
        const auto set_depth = [this](Text value) {
            std::optional<std::uint32_t> depth;
            if (!is_mix(value)) depth = static_cast<std::uint32_t>(parse_count(value, 1, Work::kMaxDepth));
            traffic_.change([&](Plan& plan) { plan.depth = depth; });
        };
        add("set op OP|mix", "write, read, send, fetch-add or cswap", set_operation,
            {"write", "read", "send", "fetch-add", "cswap", "mix"});
        add("set size SIZE|mix", "Bytes in a write, a read or a send, such as 4K", set_size, {"mix"});
        add("set depth COUNT|mix", "Operations in flight", set_depth, {"mix"});
    }

    void add_link_settings() {
        for (const Fault& fault : kFaults) {
            const auto rows = settings::setting_table();
            const std::string_view help = std::ranges::find(rows, fault.name, &settings::Setting::name)->help;
            add(fmt::format("set {} CHANCE", fault.name), std::string{help}, [this, &fault](Text value) {
                faults_.*fault.chance = parse_probability(value);
                endpoints_[0].get()->endpoint.set_faults(faults_);
            });
        }
        add(
            "set cc NAME|FILE", "Swap the congestion controller",
            [this](Text choice) { swap(SPINDRIFT_CONTROLLER, choice); }, builtin_names(SPINDRIFT_CONTROLLER));
        add(
            "set paths NAME|FILE", "Swap the path policy", [this](Text choice) { swap(SPINDRIFT_PATH_POLICY, choice); },
            builtin_names(SPINDRIFT_PATH_POLICY));
    }

    static std::vector<std::string> builtin_names(spindrift_program_kind kind) {
        std::vector<std::string> names;
        for (const cc::ProgramPtr& program : cc::builtins()) {
            if ((program->path != nullptr) == (kind == SPINDRIFT_PATH_POLICY)) names.push_back(program->name);
        }
        return names;
    }

    void swap(spindrift_program_kind kind, Text choice) {
        for (Endpoint& endpoint : endpoints_) endpoint.swap_program(kind, choice);
    }

    static void sleep(Duration length) {
        for (; length > 0s && !interrupted(); length -= 50ms)
            std::this_thread::sleep_for(std::min<Duration>(length, 50ms));
    }

    void start() {
        if (traffic_.running()) return say("Traffic is running already\n");
        traffic_.start();
        say("Traffic started\n");
    }

    void stop() {
        if (!traffic_.running()) return say("Traffic is not running\n");
        traffic_.stop();
        const Tally tally = traffic_.tally();
        say(fmt::format("Traffic stopped: {} operations verified, {} errors, {} mismatches\n", tally.count(),
                        tally.errors, tally.mismatches));
    }

    // Takes the heading after "port", and a function from an endpoint to its rows.
    template <typename Rows>
    void show_table(Table::Row heading, std::string_view if_none, Rows rows_of) const {
        heading.insert(heading.begin(), "port");
        Table table{heading};
        bool any = false;
        for (std::size_t port = 0; port < endpoints_.size(); ++port) {
            rows_of(endpoints_[port], [&](Table::Row row) {
                row.insert(row.begin(), cell(port));
                table.add(std::move(row));
                any = true;
            });
        }
        say(any ? table.to_string() : std::string{if_none});
    }

    void show_peers() const {
        show_table({"peer", "class", "profile", "cc", "paths", "rtt", "min rtt", "window", "packets", "resent", "marks",
                    "trims", "cnps", "exports"},
                   "No peers: there has been no traffic\n", [](const Endpoint& endpoint, const auto& add_row) {
                       for (const spindrift_flow& flow : endpoint.flows()) {
                           add_row({flow.peer, cell(flow.traffic_class), flow.profile, printable(flow.controller),
                                    printable(flow.paths), rtt_cell(flow.smoothed_rtt_ns), rtt_cell(flow.min_rtt_ns),
                                    readable_bytes(static_cast<double>(flow.window)), cell(flow.packets),
                                    cell(flow.retransmits), cell(flow.marks), cell(flow.trims), cell(flow.cnps),
                                    printable(flow.exports)});
                       }
                   });
    }

    void show_paths() const {
        show_table(
            {"peer", "class", "source port", "rtt", "acks", "marks", "trims", "losses"},
            "No paths: there has been no traffic\n", [](const Endpoint& endpoint, const auto& add_row) {
                const std::vector<spindrift_path> paths = endpoint.paths();
                for (const spindrift_path& path : std::span{paths}.first(std::min(paths.size(), kMostPathsShown))) {
                    add_row({path.peer, cell(path.traffic_class), cell(path.source_port), rtt_cell(path.rtt_ns),
                             cell(path.acks), cell(path.marks), cell(path.trims), cell(path.losses)});
                }
                if (paths.size() > kMostPathsShown)
                    add_row({fmt::format("and {} more", paths.size() - kMostPathsShown)});
            });
    }

    void show_anomalies() const {
        show_table({"kind", "peer", "times", "ago", "evidence"}, "No anomalies\n",
                   [](const Endpoint& endpoint, const auto& add_row) {
                       for (const spindrift_anomaly& anomaly : endpoint.anomalies()) {
                           add_row({anomaly.kind, anomaly.peer, cell(anomaly.count),
                                    readable_time(static_cast<double>(anomaly.age_ns)), anomaly.evidence});
                       }
                   });
    }

    void show_config() const {
        const Plan plan = traffic_.plan();
        say(fmt::format("  traffic: {}\n  op: {}\n  size: {}\n  depth: {}\n",
                        traffic_.running() ? "running" : "stopped",
                        plan.operation ? Work{*plan.operation}.name() : "mix",
                        plan.size ? format_size(*plan.size) : "mix", plan.depth ? cell(*plan.depth) : "mix"));
        for (const Fault& fault : kFaults) say(fmt::format("  {}: {}\n", fault.name, faults_.*fault.chance));
    }

    Generator& traffic_;
    std::vector<Endpoint> endpoints_;
    PortStatistics statistics_{endpoints_};
    Faults faults_;
    std::FILE* output_;
    Grammar grammar_;
    bool done_ = false;
};

}  // namespace

settings::Settings prompt_settings(const Invocation& invocation) {
    settings::Settings defaults{.faults = {.adjustable = true}};
    defaults.engine.idle_timeout = 1h;
    return tool_settings(invocation, defaults);
}

void run_prompt(Generator& traffic, const settings::Settings& settings, std::FILE* output) {
    Session{traffic, settings, output}.run();
}

}  // namespace spindrift::apps
