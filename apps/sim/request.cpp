#include "apps/sim/request.hpp"

#include "apps/sim/connection_matrix.hpp"
#include "apps/sim/size_file.hpp"
#include "apps/sim/text_input.hpp"
#include "apps/sim/topology_file.hpp"
#include "fabric/simulate.hpp"

namespace spindrift::apps::sim {
namespace {

using namespace std::chrono_literals;
using Choices = std::vector<std::string>;

constexpr double kUsualLoad = 0.5;
constexpr Duration kUsualDuration = 1ms;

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

// The bytes keep their direction.
std::vector<fabric::Flow> with_verb(std::vector<fabric::Flow> flows, fabric::Verb verb) {
    for (fabric::Flow& flow : flows) {
        flow.verb = verb;
        if (is_atomic(verb)) flow.bytes = sizeof(std::uint64_t);
        if (verb == fabric::Verb::read) std::swap(flow.source, flow.destination);
    }
    return flows;
}

// A sweep asks for each file many times, and a pipe can be read only once.
template <auto Read>
const auto& read_once(const std::string& path) {
    static std::map<std::string, decltype(Read(path))> files;
    const auto known = files.find(path);
    return known != files.end() ? known->second : files.emplace(path, Read(path)).first->second;
}

fabric::Fabric read_fabric(const std::string& path) { return fabric::read_fabric_file(path, {.hosts = 0}); }

}  // namespace

fabric::Scenario Setup::scenario_for(std::uint64_t seed) const {
    fabric::Scenario seeded = scenario;
    seeded.seed = seed;
    if (arrivals) seeded.flows = with_verb(poisson(scenario.fabric, *arrivals, senders, seed), verb);
    return seeded;
}

void Request::declare(Flags& flags) {
    declare_traffic(flags);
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
    flags.count("--seed", seed_, 0, ~std::uint64_t{0}, "The random seed; the same seed repeats a run exactly");
    flags.count("--seeds", seeds_, 1, 1000, "Run this many seeds in a row, for means with confidence intervals");
    flags.time("--peer-timeout", peer_timeout_, "A flow fails once its peer has been silent for this long");
    flags.time("--time-limit", time_limit_, "Stop at this virtual time");

    flags
        .text("--fabric,--config", fabric_file_, "FILE",
              "A TOML file whose keys are the flags below; flags override it")
        .group = "The fabric";
    flags.text("--topology", topology_file_, "FILE.topo", "A fat tree in htsim's format; flags override it").group =
        "The fabric";
    for (const fabric::Option& option : fabric::options()) declare_option(flags, option);

    collective_.declare(flags, "--collective", "Collectives");
    flags
        .count("--ranks", ranks_, 2, fabric::kMaxRanks,
               "Evenly spaced hosts of a collective; by default --hosts, or 16")
        .group = "Collectives";
    flags
        .custom(
            "--collective-size", "SIZE",
            [this](const std::string& text) { collective_size_ = parse_size(text, kLargestCollective); },
            "Its bytes, where --size is for the flows beside it")
        .group = "Collectives";
}

void Request::declare_traffic(Flags& flags) {
    flags.text("--flows", flows_file_, "FILE",
               "A CSV flow list with src,dst,bytes and optionally start_us,class,verb,id,after,cc; or htsim's .cm");
    flags.choice("--start-unit", start_unit_, {"us", "ps"}, "Of the start times in a .cm file");
    flags.choice("--pattern", pattern_, {"permutation", "incast", "all-to-all", "poisson"}, "Built-in traffic");
    flags
        .custom(
            "--size", "SIZE", [this](const std::string& text) { sizes_ = parse_sizes(text, kLargestCollective); },
            "Bytes in each flow of a pattern, or in a collective; a list, or a range such as 8..1MiB, runs each")
        .default_text = "1MiB";
    flags.text("--sizes", sizes_file_, "FILE", "For poisson, a distribution: rows of a size and its cumulative share");
    flags
        .custom(
            "--load", "SHARE",
            [this](const std::string& text) {
                load_ = text.ends_with('%') ? parse_number(text.substr(0, text.size() - 1), 0.01, 400) / 100
                                            : parse_number(text, 1e-4, 4);
            },
            "For poisson, the payload that each sender offers, as a share of its links' speed")
        .default_text = fmt::format("{}", kUsualLoad);
    flags
        .custom(
            "--duration", "TIME",
            [this](const std::string& text) {
                duration_ = parse_duration(text);
                if (duration_ <= 0s || duration_ > fabric::kLatestTime) throw InputError{"it must be from 1ns to 1h"};
            },
            "For poisson, the time in which flows arrive")
        .default_text = format_duration(kUsualDuration);
    flags.count("--senders", senders_, 1, fabric::kMaxHosts, "The hosts that send in a pattern; by default all");
    flags.custom(
        "--verb", "VERB", [this](const std::string& text) { verb_ = parse_verb(text); },
        "What a pattern's flows do: write, read, send, add, fetch-add, swap or cswap");
}

void Request::declare_option(Flags& flags, const fabric::Option& option) {
    const auto read = [this, &option](const std::string& text) {
        const std::string& value =
            options_.emplace_back(&option, text.empty() && option.value.empty() ? "on" : text).second;
        fabric::Fabric scratch;  // so that a bad value is reported under its flag
        option.apply(scratch, value);
    };
    Flags::Flag& flag =
        flags.custom(fmt::format("--{}", option.name), std::string{option.value}, read, std::string{option.help});
    flag.default_text = option.fallback;
    flag.repeats = option.repeats;
    flag.group = "The fabric";
}

Request Request::with(const std::string& flag, const std::string& value) const {
    Request changed = *this;
    if (flag == "cc") changed.controllers_.clear();
    if (flag == "paths") changed.policies_.clear();
    Flags flags;
    changed.declare(flags);
    std::vector<std::string_view> names;
    for (const Flags::Flag& each : flags.all()) names.push_back(split(each.name, ",").front().substr(2));
    const auto found = std::ranges::find(names, flag);
    if (found == names.end())
        throw InputError{"--sweep: a run has no flag --{}. Did you mean '{}'?", flag, nearest_name(flag, names)};
    try {
        flags.all()[found - names.begin()].read(value);
    } catch (const InputError& error) {
        throw InputError{"--sweep {}: {}", flag, error.what()};
    }
    if (flag == "size" && changed.sizes_.size() > 1)
        throw InputError{"--sweep size: '{}' is several sizes; give one list", value};
    // Every result names its programs and its seed anyway.
    if (flag != "cc" && flag != "paths") changed.swept_.emplace_back(flag == "seed" ? "first-seed" : flag, value);
    return changed;
}

void Request::refuse_unused_flags() const {
    const auto require = [](bool holds, const char* complaint) {
        if (!holds) throw InputError{complaint};
    };
    const bool sized = sizes_ != Sizes{kUsualSize};
    const bool sizes_flows = !pattern_.empty() && sizes_file_.empty();
    require(flows_file_.empty() != pattern_.empty() || is_only_a_collective(),
            "give the traffic either as --flows FILE.csv or as --pattern permutation, incast, all-to-all or poisson, "
            "or name a "
            "--collective");
    require(collective_.has_kind() || (!collective_.has_others() && ranks_ == 0 && !collective_size_),
            "--ranks, --collective-size, --algorithm, --type, --reduction, --root and --in-place need a --collective");
    require(pattern_ == "poisson" || (sizes_file_.empty() && load_ == 0 && duration_ == 0s),
            "--sizes, --load and --duration need --pattern poisson");
    require(!pattern_.empty() || (senders_ == 0 && verb_ == fabric::Verb::write),
            "--senders and --verb apply only to a --pattern; a flow list has columns for them");
    require(!sized || sizes_flows || (collective_.has_kind() && !collective_size_),
            "--size applies only to a --pattern or a --collective that has no size from elsewhere");
    require(start_unit_.empty() || !flows_file_.empty(), "--start-unit needs --flows FILE.cm");
}

fabric::Fabric Request::make_fabric() const {
    fabric::Fabric network{.hosts = 0};
    if (is_only_a_collective()) network.hosts_per_leaf = fabric::kMaxRanks;
    if (!fabric_file_.empty()) network = read_once<read_fabric>(fabric_file_);
    if (!topology_file_.empty()) parse_topology(read_once<read_text>(topology_file_), topology_file_, network);
    for (const auto& [option, text] : options_) option->apply(network, text);
    if (is_only_a_collective() && topology_file_.empty()) network.hosts = std::max(network.hosts, ranks_);
    return network;
}

void Request::read_flows(Setup& setup, bool sets_hosts) const {
    fabric::Scenario& scenario = setup.scenario;
    const std::string& text = read_once<read_text>(flows_file_);
    std::optional<FlowList> list = parse_flow_list(text, flows_file_, scenario.fabric.hosts);
    if (list && !start_unit_.empty()) throw InputError{"--start-unit is for a .cm file; start_us is in microseconds"};
    if (!list && text.find("->") == std::string::npos && !lower_case(flows_file_).ends_with(".cm"))
        throw InputError{"{} has no header; start it with the line src,dst,bytes,start_us", flows_file_};
    if (!list) {
        MatrixOptions options{.sets_hosts = sets_hosts};
        if (!start_unit_.empty()) options.start_unit = start_unit_ == "us" ? 1us : fabric::Picoseconds{1};
        list = parse_connection_matrix(text, flows_file_, options, scenario.fabric);
    }
    for (const auto& [choice, line] : list->controllers) {
        try {
            scenario.flow_controllers.push_back(cc::controller(choice));
        } catch (const InputError& error) {
            throw InputError{"{}, line {}: cc: {}", flows_file_, line, error.what()};
        }
    }
    scenario.flows = std::move(list->flows);
    scenario.triggers = std::move(list->triggers);
    setup.ids = std::move(list->ids);
}

void Request::make_pattern(Setup& setup) const {
    const fabric::Fabric& network = setup.scenario.fabric;
    validate(network);
    const std::uint64_t bytes = is_atomic(verb_) ? sizeof(std::uint64_t) : sizes_[0];
    if (sizes_file_.empty() && bytes > fabric::kMaxFlowBytes) throw InputError{"--size: a flow must be under 4GiB"};
    if (pattern_ != "poisson") {
        setup.scenario.flows = with_verb(pattern_ == "incast"       ? incast(network, bytes, senders_)
                                         : pattern_ == "all-to-all" ? all_to_all(network, bytes, senders_)
                                                                    : permutation(network, bytes, senders_),
                                         verb_);
        return;
    }
    if (is_atomic(verb_) && !sizes_file_.empty()) throw InputError{"--sizes: an atomic has 8 bytes"};
    setup.arrivals = {sizes_file_.empty() ? fabric::SizeDistribution{{{static_cast<double>(bytes), 1}}}
                                          : parse_size_distribution(read_once<read_text>(sizes_file_), sizes_file_),
                      load_ != 0 ? load_ : kUsualLoad, duration_ != 0s ? duration_ : kUsualDuration};
}

Setup Request::setup() const {
    refuse_unused_flags();
    Setup setup{.scenario = {.fabric = make_fabric(),
                             .seed = seed_,
                             .peer_timeout = peer_timeout_,
                             .time_limit = std::min<Duration>(time_limit_, 2 * fabric::kLatestTime)},
                .seeds = seeds_,
                .senders = senders_,
                .verb = verb_,
                .swept = swept_};
    setup.input_files = {
        {"--flows", flows_file_}, {"--sizes", sizes_file_}, {"--topology", topology_file_}, {"--fabric", fabric_file_}};
    for (const auto& [option, text] : options_) {
        if (option->value == "FILE") setup.input_files[fmt::format("--{}", option->name)] = text;
    }
    std::uint32_t& hosts = setup.scenario.fabric.hosts;
    const bool has_hosts = hosts != 0;
    if (!has_hosts) hosts = is_only_a_collective() && fabric_file_.empty() ? kUsualRanks : fabric::Fabric{}.hosts;
    if (!flows_file_.empty()) read_flows(setup, !has_hosts);
    if (!pattern_.empty()) make_pattern(setup);
    if (collective_.has_kind()) {
        const std::uint32_t usual = has_hosts || is_only_a_collective() ? hosts : std::min(hosts, kUsualRanks);
        setup.scenario.collective = {workloads()[0], ranks_ != 0 ? ranks_ : usual};
    }
    const fabric::Scenario first = setup.scenario_for(seed_);
    validate(first);
    setup.memory_bytes = memory_needed(first);
    return setup;
}

std::vector<Programs> Request::programs() const {
    std::vector<Programs> all;
    const auto add = [&](std::string_view controller, std::string_view policy) {
        Programs pair{cc::controller(controller), cc::path_policy(policy), std::string{controller},
                      std::string{policy}};
        if (controller.empty()) pair.controller_name = pair.controller->name;
        if (policy.empty()) pair.paths_name = pair.paths->name;
        const auto same = [&](const Programs& other) {
            return other.controller_name == pair.controller_name && other.paths_name == pair.paths_name;
        };
        if (std::ranges::none_of(all, same)) all.push_back(std::move(pair));
    };
    for (const std::string& controller : controllers_.empty() ? Choices{""} : controllers_) {
        for (const std::string& policy : policies_.empty() ? Choices{""} : policies_) add(controller, policy);
    }
    if (compare_) {
        for (const auto& [controller, policy] : kUsualPairs) add(controller, policy);
    }
    return all;
}

}  // namespace spindrift::apps::sim
