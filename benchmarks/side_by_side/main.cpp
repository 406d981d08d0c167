// What `./dev bench` runs. docs/performance.md gives the method.
#include <fmt/core.h>

#include <algorithm>

#include "apps/frame/table.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "benchmarks/side_by_side/groups.hpp"

namespace spindrift::bench {
namespace {

void run_microbenchmarks(const Method& /*method*/) {
    using namespace testing;
    const Outcome outcome =
        Process{words("meson test --benchmark --verbose -C") + Words{build_path("")}}.wait(std::chrono::hours{1});
    fmt::print("{}", outcome.out);
    if (outcome.status != 0) throw std::runtime_error{"a benchmark failed\n" + outcome.err};
}

struct Group {
    std::string_view name;
    std::string_view title;
    void (*run)(const Method&);
};

constexpr auto kGroups = std::to_array<Group>({
    {"ring", "The transport against the bare ring pair", compare_with_raw},
    {"floor", "The bare ring pair against a minimal DPDK loop", compare_raw_with_minimal_loop},
    {"ebpf", "A controller loaded as eBPF against the same one built in", compare_ebpf_with_built_in},
    {"dcqcn", "DCQCN with and without ECN marks", compare_dcqcn_with_and_without_marks},
    {"tss", "Encryption against cleartext with the CRC", compare_encrypted_with_cleartext},
    {"watch", "What Prometheus scrapes and --explain cost", measure_cost_of_watching},
    {"ports", "Two processes over memif and AF_XDP (needs root)", compare_ports},
    {"idle", "A server's idle mode: its share of a core, and its time to wake (needs root)", measure_idle_mode},
    {"switch", "Three senders' shares of one port of `spindrift switch`", measure_shares_at_a_switch},
    {"micro", "The Google Benchmark programs", run_microbenchmarks},
});

void print_usage() {
    apps::Table table;
    for (const Group& group : kGroups) table.add({"", std::string{group.name}, std::string{group.title}});
    table.add({"", "all", "Every group"});
    fmt::print("Usage: ./dev bench [--rounds N] [--seconds S] [GROUP...]\n\n{}\nWith no group: ring and floor.\n",
               table.to_string());
}

void add_groups(std::string_view name, std::vector<Group>& chosen) {
    std::vector<std::string_view> names{"all", "--rounds", "--seconds"};
    const std::size_t before = chosen.size();
    for (const Group& group : kGroups) {
        if (name == group.name || name == "all") chosen.push_back(group);
        names.push_back(group.name);
    }
    if (chosen.size() == before) {
        throw InputError{fmt::format("there is no group '{}'. Did you mean '{}'?", name, nearest_name(name, names))};
    }
}

int run_groups(std::span<char*> arguments) {
    Method method;
    std::vector<Group> chosen;
    for (std::size_t i = 0; i < arguments.size(); ++i) {
        const std::string_view word = arguments[i];
        const auto value = [&] { return ++i < arguments.size() ? arguments[i] : ""; };
        if (word == "--help" || word == "-h") {
            print_usage();
            return 0;
        }
        if (word == "--rounds") {
            method.rounds = static_cast<unsigned>(parse_count(value(), 1, 1000));
        } else if (word == "--seconds") {
            method.seconds = parse_number(value(), 0.001, 60);
        } else {
            add_groups(word, chosen);
        }
    }
    if (chosen.empty()) chosen = {kGroups[0], kGroups[1]};

    fmt::print("Comparisons give the best (and the median) of {} alternating rounds of {} s.\n", method.rounds,
               method.seconds);
    int status = 0;
    for (const Group& group : chosen) {
        fmt::print("\n{}\n", group.title);
        std::fflush(stdout);
        try {
            group.run(method);
        } catch (const std::runtime_error& error) {
            fmt::print(stderr, "bench: {}\n", error.what());
            status = 1;
        }
    }
    return status;
}

}  // namespace
}  // namespace spindrift::bench

int main(int count, char** arguments) {
    try {
        return spindrift::bench::run_groups({arguments + 1, arguments + count});
    } catch (const spindrift::InputError& error) {
        fmt::print(stderr, "bench: {}\n", error.what());
        return 2;
    }
}
