// What `./dev soak` runs. docs/performance.md says what it checks.
#include <fmt/core.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <thread>

#include "apps/frame/interrupt.hpp"
#include "apps/frame/readable.hpp"
#include "apps/frame/table.hpp"
#include "base/descriptor.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "tests/soak/cluster.hpp"
#include "tests/soak/gauge.hpp"
#include "tests/support/footprint.hpp"
#include "tests/support/process.hpp"

namespace spindrift::soak {
namespace {

using namespace std::chrono_literals;
using Wall = std::chrono::steady_clock;

constexpr int kExitSkipped = 77;
constexpr std::string_view kUsage = R"(Usage: ./dev soak [TIME] [--cpu SHARE] [--seed N] [--only CLUSTER]

Runs mixed verbs and messages under link faults, restarts and controller swaps, for 30min or for TIME, such as 90s.
Exits 1 on a wrong byte, a lost or doubled completion, a failure that no restart explains, or memory that grows.

  --cpu SHARE     Sleep enough to use about this much of one core, such as 25%
  --seed N        Seeds the work and the faults; timing still varies
  --only CLUSTER  Run only one of: udp, udp-key, udp-local, udp-local-key, ring, ring-local-worker
)";

struct Options {
    Duration length = 30min;
    double cpu = 1;
    std::uint64_t seed = 1;
    std::string only;
};

// Nothing if it asks for help.
std::optional<Options> parse(std::span<char*> arguments) {
    Options options;
    for (std::size_t i = 0; i < arguments.size(); ++i) {
        const std::string_view word = arguments[i];
        const auto value = [&] { return ++i < arguments.size() ? arguments[i] : ""; };
        if (word == "--help" || word == "-h") return std::nullopt;
        if (word == "--cpu") {
            options.cpu = parse_probability(value());
        } else if (word == "--seed") {
            options.seed = parse_count(value(), 0, UINT64_MAX);
        } else if (word == "--only") {
            options.only = value();
        } else if (word.starts_with('-')) {
            throw InputError{fmt::format("there is no flag '{}'; --help lists them", word)};
        } else {
            options.length = parse_duration(word);
        }
    }
    if (options.length < 1s) throw InputError{"the time must be at least 1s"};
    if (options.cpu < 0.01) throw InputError{"--cpu must be at least 1%"};
    return options;
}

std::vector<Arrangement> arrangements(const std::string& key_file, const std::string& only) {
    const std::pair<std::string, std::string> key{"key-file", key_file}, local{"profile", "local"},
        in_line{"progress", "inline"};
    std::vector<Arrangement> all{
        {"udp", {{"port", "udp:14801"}, in_line}},
        {"udp-key", {{"port", "udp:14802"}, in_line, key}},
        {"udp-local", {{"port", "udp:14803"}, in_line, local}},
        {"udp-local-key", {{"port", "udp:14804"}, in_line, local, key}},
        {"ring", {{"progress", "auto"}}, true},
        {"ring-local-worker", {{"progress", "worker"}, {"idle", "sleep"}, local}, true},
    };
    if (!only.empty()) std::erase_if(all, [&](const Arrangement& each) { return each.name != only; });
    if (all.empty()) throw InputError{fmt::format("there is no cluster '{}'; --help lists them", only)};
    return all;
}

// Moves this process, which must have no other thread yet, to a network that has only a loopback interface.
bool enter_own_network() {
    if (unshare(CLONE_NEWNET) != 0 && unshare(CLONE_NEWUSER | CLONE_NEWNET) != 0) return false;
    const Descriptor control{socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
    ifreq loopback{.ifr_ifrn = {"lo"}, .ifr_ifru = {.ifru_flags = IFF_UP}};
    return ioctl(control.get(), SIOCSIFFLAGS, &loopback) == 0;
}

// What the process holds, at 200 moments of the run.
class Holdings {
public:
    // Pools take their pages as they are first used, which goes on for a while.
    explicit Holdings(Duration length) : judges_resident_{length >= 2min} {}

    void sample(double progress) {
        if (progress < next_sample_) return;
        next_sample_ = progress + 0.005;
        resident_.record(progress, testing::resident_bytes());
        heap_.record(progress, testing::heap_bytes());
        descriptors_.record(progress, testing::open_descriptors());
    }

    // Prints them, and gives whether all stayed flat.
    bool report() const {
        if (heap_.late_least() == SIZE_MAX) {
            fmt::print("The run ended too early to judge its memory.\n");
            return true;
        }
        apps::Table table{{"", "Most in the first half", "Least in the last tenth", ""}};
        bool flat = true;
        const auto add = [&](const char* name, const Gauge& gauge, std::size_t unit, bool judged) {
            flat = flat && !(judged && gauge.grew());
            table.add({name, std::to_string(gauge.early_most() / unit), std::to_string(gauge.late_least() / unit),
                       !judged        ? "judged only in 2min or more"
                       : gauge.grew() ? "GREW"
                                      : "flat"});
        };
        add("Resident, KiB", resident_, 1024, judges_resident_);
        add("Heap, KiB", heap_, 1024, true);
        add("Descriptors", descriptors_, 1, true);
        table.print();
        return flat;
    }

private:
    bool judges_resident_;
    double next_sample_ = 0;
    Gauge resident_{4 << 20};
    Gauge heap_{1 << 20};
    Gauge descriptors_{0};
};

class Soak {
public:
    Soak(const Options& options, const std::vector<Arrangement>& arrangements)
        : options_{options}, holdings_{options.length} {
        const Duration interval = std::min<Duration>(options.length / 4, 3s);
        Random seeds{options.seed};
        for (const Arrangement& arrangement : arrangements) clusters_.emplace_back(arrangement, interval, seeds.next());
    }

    // Gives whether all was well. Throws Violation.
    bool run() {
        const Wall::time_point start = Wall::now();
        Duration next_line = 1min;
        for (Duration elapsed{0}; elapsed < options_.length && !apps::interrupted(); elapsed = Wall::now() - start) {
            slice(true);
            // A host that is down has freed enough to hide any leak.
            if (std::ranges::all_of(clusters_, &Cluster::whole)) {
                holdings_.sample(std::chrono::duration<double>{elapsed} / options_.length);
            }
            if (elapsed < next_line) continue;
            fmt::print(stderr, "{}: {} resident\n", format_duration(std::exchange(next_line, next_line + 1min)),
                       apps::readable_bytes(static_cast<double>(testing::resident_bytes())));
        }
        while (!std::ranges::all_of(clusters_, &Cluster::idle)) slice(false);
        const bool worked = report_work();
        return holdings_.report() && worked;
    }

private:
    // The clusters' clock runs only while they do, so that a stalled process takes nothing for lost.
    void slice(bool busy) {
        constexpr Duration kSlice = 10ms;
        constexpr Duration kLongestTurn = 10ms;
        const Time end = now_ + kSlice;
        while (now_ < end) {
            const Wall::time_point began = Wall::now();
            for (Cluster& cluster : clusters_) {
                try {
                    cluster.turn(now_, busy);
                } catch (const std::runtime_error& error) {
                    throw Violation{fmt::format("{}: {}", cluster.name(), error.what())};
                }
            }
            now_ += std::min<Duration>(Wall::now() - began, kLongestTurn);
        }
        std::this_thread::sleep_for(kSlice * (1 / options_.cpu - 1));
    }

    bool report_work() const {
        apps::Table table{{"Cluster", "Completions", "Verified", "Cut short", "Link faults", "Restarts", "Swaps"}};
        bool worked = true;
        for (const Cluster& cluster : clusters_) {
            const Totals totals = cluster.totals();
            table.add({cluster.name(), std::to_string(totals.operations),
                       apps::readable_bytes(static_cast<double>(totals.verified_bytes)),
                       std::to_string(totals.interrupted), std::to_string(totals.link_faults),
                       std::to_string(totals.restarts), std::to_string(totals.swaps)});
            worked = worked && totals.verified_bytes > 0 && totals.link_faults > 0;
        }
        fmt::print("{}\n", table.to_string());
        return worked;
    }

    Options options_;
    Holdings holdings_;
    std::deque<Cluster> clusters_;
    Time now_{};
};

int run(const Options& options) {
    const testing::TemporaryFolder folder;
    const std::vector<Arrangement> chosen = arrangements(folder.path("keys"), options.only);
    const testing::Outcome keygen = testing::run_tool("keygen " + folder.path("keys"));
    if (keygen.status != 0) throw std::runtime_error{"spindrift keygen failed. " + keygen.err};
    if (!enter_own_network()) {
        fmt::print(stderr, "soak: making a network namespace needs root, or user namespaces\n");
        return kExitSkipped;
    }
    apps::catch_interrupts();
    const bool sound = Soak{options, chosen}.run();
    fmt::print("\n{}\n", sound ? "Passed: no wrong byte, and no completion lost or doubled."
                               : "FAILED: something grew, or a cluster did no work.");
    return sound ? 0 : 1;
}

}  // namespace
}  // namespace spindrift::soak

int main(int count, char** arguments) {
    using namespace spindrift;
    try {
        if (const auto options = soak::parse({arguments + 1, arguments + count})) return soak::run(*options);
        fmt::print("{}", soak::kUsage);
        return 0;
    } catch (const InputError& error) {
        fmt::print(stderr, "soak: {}\n", error.what());
        return 2;
    } catch (const std::runtime_error& error) {
        fmt::print(stderr, "soak: FAILED: {}\n", error.what());
        return 1;
    }
}
