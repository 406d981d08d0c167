#include <fmt/core.h>

#include "apps/prompt/session.hpp"
#include "apps/traffic/mix.hpp"
#include "apps/traffic/port_statistics.hpp"
#include "apps/traffic/report.hpp"
#include "apps/traffic/testbed.hpp"

namespace spindrift::apps {
namespace {

using namespace std::chrono_literals;

constexpr Duration kStatisticsInterval = 1s;

int finish(const Invocation& invocation, const Tally& tally, const std::vector<Endpoint>& endpoints, Duration elapsed,
           const std::string& setup) {
    if (invocation.json) {
        Json json;
        json.set("count", tally.count()).set("errors", tally.errors).set("mismatches", tally.mismatches);
        json.set("counters", to_json(endpoints[0].counters())).set("target_counters", to_json(endpoints[1].counters()));
        json.set("seconds", seconds_in(elapsed)).set("setup", setup).print();
    }
    return conclude(tally);
}

int interact(const Invocation& invocation) {
    const settings::Settings settings = prompt_settings(invocation);
    Generator traffic{settings};
    run_prompt(traffic, settings, invocation.json ? stderr : stdout);
    const Tally tally = traffic.tally();
    return finish(invocation, tally, traffic.endpoints(), tally.elapsed, traffic.description());
}

class Loopback final : public Command {
public:
    void declare(Flags& flags) override {
        flags.seconds("--seconds", duration_, "How long to run; ignored with --interactive");
        flags.toggle("-i,--interactive", interactive_, "Take commands at a prompt, or from a pipe");
        flags.settings();
    }

    int run(const Invocation& invocation) override {
        catch_interrupts();
        if (interactive_) return interact(invocation);
        Testbed testbed{tool_settings(invocation), ""};
        if (!invocation.json) fmt::print("Verified writes, reads, atomics and sends\n{}\n\n", testbed.description());

        const Clock clock;
        const Time start = clock.now();
        const Duration turn = std::min(kLongestTurn, duration_ / std::ssize(kMix));
        PortStatistics statistics{testbed.endpoints()};
        Time shown_at = start;
        Tally tally;
        for (std::size_t i = 0;; ++i) {
            testbed.run({.work = kMix[i % kMix.size()], .duration = turn}, tally);
            const Time now = clock.now();
            const bool tried_all = i + 1 >= kMix.size();
            const bool last = (tried_all && now - start >= duration_) || tally.errors > 0 || interrupted();
            if (!invocation.json && (last || now - shown_at >= kStatisticsInterval)) {
                shown_at = now;
                for (const std::size_t port : {0, 1}) fmt::print("{}", statistics.summary(port));
                fmt::print("  After {:.1f} s: {} operations verified, {} errors, {} mismatches\n\n",
                           seconds_in(now - start), tally.count(), tally.errors, tally.mismatches);
                std::fflush(stdout);
            }
            if (last) break;
        }
        return finish(invocation, tally, testbed.endpoints(), clock.now() - start, testbed.description());
    }

private:
    Duration duration_ = 10s;
    bool interactive_ = false;
};

}  // namespace

std::unique_ptr<Command> make_loopback() { return std::make_unique<Loopback>(); }

}  // namespace spindrift::apps
