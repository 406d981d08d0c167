#include "apps/collective/sweep.hpp"

#include <fmt/format.h>

namespace spindrift::apps {
namespace {

using Names = std::span<const std::string_view>;

std::string without_dashes(std::string_view name) {
    std::string plain = normal_name(name);
    std::erase(plain, '-');
    return plain;
}

std::vector<std::string_view> used(Names names) {
    std::vector<std::string_view> listed;
    std::ranges::remove_copy(names, std::back_inserter(listed), std::string_view{});
    return listed;
}

// all-reduce, all_reduce and allreduce are all in use.
std::uint8_t number_of(std::string_view text, Names names) {
    const auto same = [&](std::string_view name) {
        return !name.empty() && without_dashes(name) == without_dashes(text);
    };
    auto found = std::ranges::find_if(names, same);
    if (found == names.end()) found = std::ranges::find(names, used(names).at(parse_choice(text, used(names))));
    return static_cast<std::uint8_t>(found - names.begin());
}

template <typename... Cells>
void print_line(char lead, const Cells&... cells) {
    std::string line =
        fmt::format("{}{:>11} {:>11} {:>7} {:>6} {:>5} {:>11} {:>8} {:>8} {:>7} {:>12}  {}", lead, cells...);
    fmt::print("{}\n", line.erase(line.find_last_not_of(' ') + 1));
    std::fflush(stdout);
}

}  // namespace

void WorkloadFlags::declare(Flags& flags, const std::string& kind_flag, const std::string& group) {
    const auto add = [&](const std::string& name, const std::string& value, std::string_view fallback,
                         const std::string& help, const Flags::Reader& read) {
        const auto note = [read, given = name == kind_flag ? &has_kind_ : &has_others_](const std::string& text) {
            *given = true;
            read(text);
        };
        Flags::Flag& flag = flags.custom(name, value, note, help);
        flag.default_text = fallback;
        flag.group = group;
    };
    const auto add_choice = [&]<typename Target>(const std::string& name, Target& target, Names names,
                                                 std::string_view what) {
        add(name, "NAME", name == kind_flag ? "" : names[target],
            fmt::format("{}: {}", what, fmt::join(used(names), ", ")),
            [&target, names](const std::string& text) { target = static_cast<Target>(number_of(text, names)); });
    };
    add_choice(kind_flag, workload_.kind, collective::kKinds, "The collective");
    add_choice("--algorithm", workload_.algorithm, collective::kAlgorithms, "The algorithm");
    add_choice("--type", workload_.reduction.type, collective::kTypes, "The type of the elements");
    add_choice("--reduction", workload_.reduction.operation, collective::kReductions, "How elements are combined");
    add("--root", "RANK", "0", "The root of a broadcast, reduce, gather or scatter", [this](const std::string& text) {
        workload_.root = static_cast<std::uint32_t>(parse_count(text, 0, SPINDRIFT_MAX_RANKS - 1));
    });
    add("--in-place", "", "", "Use one buffer for input and output",
        [this](const std::string& text) { workload_.in_place = text.empty() || parse_switch(text); });
}

std::vector<collective::Workload> WorkloadFlags::at(const Sizes& sizes) const {
    std::vector<collective::Workload> workloads;
    for (const std::uint64_t size : workload_.kind == SPINDRIFT_BARRIER ? Sizes{0} : sizes) {
        workloads.emplace_back(workload_).bytes = size;
    }
    return workloads;
}

void Sweep::add(const collective::Workload& workload, const Measurement& measured, std::string_view why_not,
                Json more) {
    const collective::Trial trial{workload, ranks_};
    const std::string_view kind = collective::kKinds[workload.kind];
    const std::string_view type = collective::kTypes[workload.reduction.type];
    const std::string_view asked = collective::kAlgorithms[workload.algorithm];
    const std::string_view algorithm = measured.errors != 0 ? asked : collective::kAlgorithms[measured.algorithm];
    const bool reduces = collective::Task{.kind = workload.kind}.reduces();
    const std::string_view reduction = reduces ? collective::kReductions[workload.reduction.operation] : "none";
    const int root = collective::has_root(workload.kind) ? static_cast<int>(workload.root) : -1;
    const double bandwidth = measured.time_us > 0 ? static_cast<double>(trial.bytes()) / measured.time_us / 1000 : 0;
    const double bus_bandwidth = bandwidth * trial.bus_factor();

    if (workload.algorithm != SPINDRIFT_ANY_ALGORITHM && algorithm != asked && !std::exchange(explained_, true)) {
        const collective::Task task{.kind = workload.kind, .algorithm = workload.algorithm};
        const bool exists = workload.algorithm == SPINDRIFT_HOSTS_FIRST
                                ? collective::has_hosts_first(task)
                                : available_algorithm(task, ranks_, true) == workload.algorithm;
        if (workload.algorithm == SPINDRIFT_HOSTS_FIRST)
            why_not = "it is for large vectors, on several hosts of which one has several ranks";
        fmt::print(stderr, "All ranks use the {} algorithm in place of {}: {}\n", algorithm, asked,
                   exists ? std::string{why_not} : fmt::format("{} has no such algorithm", kind));
    }
    Json row;
    row.set("collective", kind).set("ranks", ranks_).set("size", trial.bytes()).set("count", trial.count());
    row.set("type", type).set("reduction", reduction).set("root", root).set("in_place", workload.in_place);
    row.set("algorithm", algorithm).set("time_us", measured.time_us);
    row.set("algbw_gbyte_per_s", bandwidth).set("busbw_gbyte_per_s", bus_bandwidth);
    row.set("bytes_sent_per_rank", measured.bytes_sent_per_rank).set("mismatches", measured.mismatches);
    row.set("errors", measured.errors).set("setup", setup_);
    for (const std::string& key : more.keys()) row.set(key, more[key]);
    rows_.push_back(std::move(row));
    bus_bandwidths_ += bus_bandwidth;
    if (json_) return;

    if (rows_.size() == 1) {
        fmt::print("# {}, {} ranks, {}; {}\n", kind, ranks_, workload.in_place ? "in place" : "out of place", setup_);
        print_line('#', "size", "count", "type", "redop", "root", "time", "algbw", "busbw", "#wrong", "sent/rank",
                   "algorithm");
        print_line('#', "(B)", "(elements)", "", "", "", "(us)", "(GB/s)", "(GB/s)", "", "(B)", "");
    }
    const auto figure = [&](double value) { return measured.errors != 0 ? "failed" : fmt::format("{:.2f}", value); };
    print_line(' ', trial.bytes(), trial.count(), type, reduction, root, figure(measured.time_us), figure(bandwidth),
               figure(bus_bandwidth), measured.mismatches, measured.bytes_sent_per_rank, algorithm);
}

void Sweep::finish(bool several) const {
    if (!json_) {
        if (rows_.size() > 1)
            fmt::print("# Avg bus bandwidth: {:.2f} GB/s\n", bus_bandwidths_ / static_cast<double>(rows_.size()));
        return;
    }
    Json all = Json::array();
    for (const Json& row : rows_) all.push(row);
    (several || rows_.empty() ? all : rows_.front()).print();
}

}  // namespace spindrift::apps
