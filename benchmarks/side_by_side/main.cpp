// What `./dev bench` runs. docs/performance.md gives the method.
#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "apps/frame/table.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "benchmarks/side_by_side/groups.hpp"

namespace spindrift::bench {
namespace {

Findings run_microbenchmarks(const Method& /*method*/) {
    using namespace testing;
    const Outcome outcome =
        Process{words("meson test --benchmark --verbose -C") + Words{build_path("")}}.wait(std::chrono::hours{1});
    return {.text = outcome.out + outcome.err, .sound = outcome.status == 0};
}

struct Group {
    std::string_view name;
    std::string_view title;
    Findings (*run)(const Method&);
    bool part_of_another = false;
};

constexpr auto kGroups = std::to_array<Group>({
    {"ring", "The speed targets: against the bare ring pair, and over AF_XDP against the peers", hold_against_targets},
    {"floor", "The bare ring pair against a minimal DPDK loop", compare_raw_with_minimal_loop},
    {"peers", "Spindrift, the bare port, TCP, UCX and libfabric on the same work (needs root)", compare_with_peers},
    {"veth", "Part of peers: udp and af_packet against TCP on a veth pair", compare_with_tcp, true},
    {"paths", "Part of peers: four equal paths, a slow path and a long one, against TCP", compare_through_routers,
     true},
    {"outage", "Part of peers: one of four paths drops everything for two seconds", measure_outage_of_a_path, true},
    {"pingpong", "Spindrift's libfabric provider against others, by fi_pingpong (needs root)", compare_providers},
    {"ebpf", "A controller loaded as eBPF against the same one built in", compare_ebpf_with_built_in},
    {"dcqcn", "DCQCN with and without ECN marks", compare_dcqcn_with_and_without_marks},
    {"tss", "Encryption against cleartext with the CRC", compare_encrypted_with_cleartext},
    {"watch", "What Prometheus scrapes and --explain cost", measure_cost_of_watching},
    {"ports", "Two processes over memif and AF_XDP (needs root)", compare_ports},
    {"idle", "An idle process: its share of a core, its wake-ups, and its time to wake (needs root)",
     measure_idle_mode},
    {"switch", "Three senders' shares of one port of `spindrift switch`", measure_shares_at_a_switch},
    {"micro", "The Google Benchmark programs", run_microbenchmarks},
});

void print_usage() {
    apps::Table table;
    for (const Group& group : kGroups) table.add({"", std::string{group.name}, std::string{group.title}});
    table.add({"", "all", "Every group above"});
    fmt::print(R"(Usage: ./dev bench [--rounds N] [--seconds S] [--out FOLDER] [--json] [GROUP...]

{}
With no group: ring, floor and peers. Tables are Markdown. Each group also leaves GROUP.md and GROUP.json in the folder,
which is bench/ in the build folder unless given, and peers leaves a chart, peers.svg. With --json, standard output
gets the JSON of all groups, and the tables go to standard error.

`./dev bench fabric` and `./dev bench instructions` stand alone, and have a --help of their own.
)",
               table.to_string());
}

void add_groups(std::string_view name, std::vector<Group>& chosen) {
    std::vector<std::string_view> names{"all", "--rounds", "--seconds", "--out", "--json"};
    const std::size_t before = chosen.size();
    for (const Group& group : kGroups) {
        if (name == group.name || (name == "all" && !group.part_of_another)) chosen.push_back(group);
        names.push_back(group.name);
    }
    if (chosen.size() == before) {
        throw InputError{fmt::format("there is no group '{}'. Did you mean '{}'?", name, nearest_name(name, names))};
    }
}

struct Request {
    Method method;
    std::vector<Group> groups;
    std::filesystem::path folder = testing::build_path("bench");
    bool json = false;
};

// Nothing if it asks for help.
std::optional<Request> parse(std::span<char*> arguments) {
    Request request;
    for (std::size_t i = 0; i < arguments.size(); ++i) {
        const std::string_view word = arguments[i];
        const auto value = [&] { return ++i < arguments.size() ? arguments[i] : ""; };
        if (word == "--help" || word == "-h") return std::nullopt;
        if (word == "--rounds") {
            request.method.rounds = static_cast<unsigned>(parse_count(value(), 1, 1000));
        } else if (word == "--seconds") {
            request.method.seconds = parse_number(value(), 0.001, 60);
        } else if (word == "--out") {
            request.folder = value();
        } else if (word == "--json") {
            request.json = true;
        } else {
            add_groups(word, request.groups);
        }
    }
    if (request.groups.empty()) request.groups = {kGroups[0], kGroups[1], kGroups[2]};
    std::error_code error;
    std::filesystem::create_directories(request.folder, error);
    if (error) throw InputError{fmt::format("--out: cannot make '{}': {}", request.folder.string(), error.message())};
    return request;
}

Findings findings_of(const Group& group, const Method& method) {
    try {
        return group.run(method);
    } catch (const Unavailable& why) {
        return {.text = fmt::format("Not run: {}.\n", why.what())};
    } catch (const std::runtime_error& error) {
        return {.text = fmt::format("Failed: {}\n", error.what()), .sound = false};
    }
}

void save(const std::filesystem::path& path, const std::string& contents) {
    if (!(std::ofstream{path} << contents << std::flush)) throw InputError{"cannot write " + path.string()};
}

int run_groups(const Request& request) {
    const Method& method = request.method;
    std::FILE* const tables = request.json ? stderr : stdout;
    fmt::print(tables, "Figures are the best (and the median) of {} alternating rounds of {} s. Costs are medians.\n",
               method.rounds, method.seconds);
    Json all;
    bool sound = true;
    for (const Group& group : request.groups) {
        fmt::print(tables, "\n{}\n\n", group.title);
        std::fflush(tables);
        const Findings findings = findings_of(group, method);
        fmt::print(tables, "{}", findings.text);
        sound = sound && findings.sound;

        Json json;
        json.set("rounds", method.rounds).set("seconds", method.seconds).set("sound", findings.sound);
        all.set(group.name, json.set("rows", findings.rows));
        const std::string stem = request.folder / group.name;
        save(stem + ".md", findings.text);
        save(stem + ".json", json.dump() + '\n');
        if (!findings.chart.empty()) save(stem + ".svg", findings.chart);
    }
    fmt::print(tables, "\nThe tables, their JSON and any chart are in {}\n", request.folder.string());
    if (request.json) all.print();
    return sound ? 0 : 1;
}

}  // namespace
}  // namespace spindrift::bench

int main(int count, char** arguments) {
    try {
        using namespace spindrift::bench;
        if (const auto request = parse({arguments + 1, arguments + count})) return run_groups(*request);
        print_usage();
        return 0;
    } catch (const spindrift::InputError& error) {
        fmt::print(stderr, "bench: {}\n", error.what());
        return 2;
    }
}
