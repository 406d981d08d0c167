#include <unistd.h>

#include "apps/collective/children.hpp"
#include "apps/collective/rank.hpp"
#include "apps/collective/reducing.hpp"
#include "apps/frame/interrupt.hpp"

#include "api/api.hpp"
#include "apps/traffic/tool_node.hpp"
#include "fabric/memory.hpp"
#include "settings/cpus.hpp"

namespace spindrift::apps {
namespace {

constexpr std::uint32_t kMostProcesses = 64;
constexpr std::uint32_t kUsualRanks = 2;

// Serves until signalled or until the time is up, and then gives its counts to `report`.
void serve(const settings::Settings& settings, const collective::Reducer::Options& options, Duration time,
           const std::function<void(const char* address)>& greet,
           const std::function<void(ReducingEndpoint&)>& report) {
    catch_interrupts();
    ToolNode node{settings};
    if (node.has_both_ends()) throw InputError{"a reducer needs a port with one end here, such as --port udp"};
    const Endpoint endpoint = node.open_endpoint();
    ReducingEndpoint reducer{endpoint.get()->endpoint, options};
    greet(endpoint.address().c_str());
    const Clock clock;
    for (const Time start = clock.now(); !interrupted() && clock.now() - start < time;) {
        reducer.turn(std::chrono::milliseconds{10});
    }
    report(reducer);
}

class Serve final : public Command {
public:
    void declare(Flags& flags) override {
        declare_reducer_flags(flags, options_);
        flags.seconds("--seconds", time_, "Stop after this long").default_text = "when signalled";
        flags.settings();
    }

    int run(const Invocation& invocation) override {
        serve(
            tool_settings(invocation), options_, time_,
            [](const char* address) { fmt::print(stderr, "Reducing at {}\n", address); },
            [&](ReducingEndpoint& reducer) {
                if (invocation.json) return reducer.counts().print();
                fmt::print("{}\n", reducer.summary());
            });
        return kExitSuccess;
    }

private:
    collective::Reducer::Options options_;
    Duration time_ = Duration::max();
};

class Benchmark final : public Command {
public:
    void declare(Flags& flags) override {
        workload_.declare(flags, "KIND");
        const auto read_sizes = [this](const std::string& text) { sizes_ = parse_sizes(text, kLargestCollective); };
        flags
            .custom("--size", "SIZE", read_sizes,
                    "Bytes in the larger buffer; give a list, or a range such as 8..1MiB, to measure several sizes")
            .default_text = "8..1MiB";
        flags.count("--iterations", plan_.iterations, 1, 1'000'000'000, "Timed runs of each size");
        flags.count("--warm-up", plan_.warm_up, 0, 1'000'000'000, "Untimed runs before the timed ones");
        flags.time("--timeout", plan_.timeout, "The deadline of each run");
        flags.count("--ranks", ranks_, 1, kMostProcesses, "Start this many processes here, on the udp port")
            .default_text = std::to_string(kUsualRanks);
        const auto read_peers = [this](const std::string& text) {
            for (const std::string_view address : split(text, ", ")) plan_.group.addresses.emplace_back(address);
        };
        flags.custom("--peers", "ADDRESSES", read_peers,
                     "The addresses of all ranks, in order; this process is the rank at --address");
        flags.text("--reducer", plan_.group.reducer, "ADDRESS",
                   "The address of a `switch --reducer` or a `collective serve`");
        flags.settings();
    }

    int run(const Invocation& invocation) override {
        plan_.json = invocation.json;
        plan_.workloads = workload_.at(sizes_);
        settings::Settings settings = tool_settings(invocation);
        if (plan_.group.addresses.empty()) return launch(runtime::load_files(std::move(settings)));
        if (ranks_ != 0)
            throw InputError{"--ranks starts all ranks here, and --peers makes this one rank: give one of them"};
        check_memory(static_cast<std::uint32_t>(plan_.group.addresses.size()), 1);
        plan_.group.rank = own_rank(settings);
        return run_rank(settings, plan_);
    }

private:
    void check_memory(std::uint32_t ranks, std::uint32_t here) const {
        if (ranks > SPINDRIFT_MAX_RANKS) throw InputError{"--peers: a group has at most 1024 ranks"};
        const collective::Trial largest{std::ranges::max(plan_.workloads, {}, &collective::Workload::bytes), ranks};
        fabric::require_memory(here * largest.memory_bytes());
    }

    std::uint32_t own_rank(const settings::Settings& settings) const {
        const std::vector<std::string>& all = plan_.group.addresses;
        const auto own = std::ranges::find_if(all, [&](const std::string& address) {
            return settings.address && IpAddress::parse(address) == settings.address->address;
        });
        if (own == all.end())
            throw InputError{"--address must be one of --peers: its position in that list is this process's rank"};
        return static_cast<std::uint32_t>(own - all.begin());
    }

    int launch(settings::Settings settings) {
        if (settings.address || (!settings.ports.empty() && settings.ports != std::vector<std::string>{"udp"})) {
            throw InputError{
                "--ranks runs on the udp port, at loopback addresses of its own choice; for another port or "
                "address, start each rank with --peers"};
        }
        const std::uint32_t ranks = ranks_ != 0 ? ranks_ : kUsualRanks;
        check_memory(ranks, ranks);
        const bool adds_reducer = workload_.workload().algorithm == SPINDRIFT_IN_NETWORK && plan_.group.reducer.empty();
        settings.ports = {"udp"};
        if (settings.idle == settings::Idle::automatic &&
            ranks + (adds_reducer ? 1 : 0) > settings::caller_cpus().size()) {
            settings.idle = settings::Idle::sleep;
        }
        // Runs at the same time must not meet.
        const auto address_of = [](std::uint32_t number) {
            return fmt::format("127.{}.{}.{}", 1 + getpid() / 256 % 254, getpid() % 256, number + 1);
        };
        const auto settings_of = [&](std::uint32_t number, const std::string& address) {
            settings::Settings own = settings;
            own.address = IpPrefix::parse(address);
            own.faults.seed += number;
            if (number != 0) own.capture.clear();
            return own;
        };
        for (std::uint32_t rank = 0; rank < ranks; ++rank) plan_.group.addresses.push_back(address_of(rank));

        catch_interrupts();
        Children reducer;
        if (adds_reducer) {
            plan_.group.reducer = address_of(ranks);
            plan_.group.reducer_timeout = settings.engine.peer_timeout;
            reducer.start([&] {
                serve(
                    settings_of(ranks, plan_.group.reducer), {}, Duration::max(), [](const char*) {},
                    [](ReducingEndpoint&) {});
                return kExitSuccess;
            });
        }
        Children children;
        for (std::uint32_t rank = 0; rank < ranks; ++rank) {
            plan_.group.rank = rank;
            plan_.prints = rank == 0;
            children.start([&] { return run_rank(settings_of(rank, plan_.group.addresses[rank]), plan_); });
        }
        return children.wait();
    }

    WorkloadFlags workload_;
    Sizes sizes_ = parse_sizes("8..1MiB", kLargestCollective);
    std::uint32_t ranks_ = 0;
    RankPlan plan_;
};

}  // namespace

std::unique_ptr<Command> make_collective() { return std::make_unique<Benchmark>(); }
std::unique_ptr<Command> make_collective_serve() { return std::make_unique<Serve>(); }

}  // namespace spindrift::apps
