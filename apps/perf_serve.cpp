#include <fmt/core.h>

#include <list>

#include "apps/traffic/raw.hpp"
#include "apps/traffic/report.hpp"
#include "apps/traffic/server.hpp"
#include "apps/traffic/tool_node.hpp"
#include "base/error.hpp"

namespace spindrift::apps {
namespace {

using namespace std::chrono_literals;

// One endpoint, served by one thread.
class Desk {
public:
    Desk(ToolNode& node, std::uint64_t max_memory)
        : endpoint_{node.open_endpoint()}, server_{endpoint_, options(node, max_memory)} {
        thread_.emplace(node.chosen_cpus(), [this](const std::atomic<bool>& stop) {
            stop_ = &stop;
            server_.turn(kServerTurn);
        });
    }

    std::string address() const { return endpoint_.address(); }
    bool failed() const { return thread_->failed(); }

    // Stops serving, and gives the number of clients served.
    std::uint64_t close(Tally& total) {
        if (failed()) total.fail("a thread of the server stopped");
        thread_.reset();
        total.mismatches += server_.mismatches();
        for (const auto& [name, value] : endpoint_.counters()) total.counters[name] += value;
        return server_.clients_served();
    }

private:
    Server::Options options(const ToolNode& node, std::uint64_t max_memory) {
        Server::Options options{.max_memory = max_memory, .mac = node.port_info().mac};
        options.log = [](const std::string& line) { fmt::print(stderr, "{}\n", line); };
        if (node.settings().progress == settings::Progress::in_line && node.info().endpoints == 1) {
            options.serve_raw = [this, &node](const Work& work) {
                RawTarget{node.bare_port(), node.settings().engine.format, work}.serve(*stop_);
            };
        }
        return options;
    }

    Endpoint endpoint_;
    Server server_;
    const std::atomic<bool>* stop_ = nullptr;
    std::optional<PollingThread> thread_;
};

class PerfServe final : public Command {
public:
    void declare(Flags& flags) override {
        flags.seconds("--seconds", duration_, "Stop after this long; without it, serve until signalled");
        flags.size("--max-memory", max_memory_, 1ULL << 40,
                   "The most memory that the clients of one endpoint may ask for");
        flags.settings();
    }

    int run(const Invocation& invocation) override {
        catch_interrupts();
        ToolNode node{tool_settings(invocation)};
        if (node.has_both_ends()) {
            throw InputError{"serving needs a port with one end here, such as --port udp or --port af_xdp:IFACE."};
        }
        std::list<Desk> desks;
        while (desks.size() < node.info().endpoints) desks.emplace_back(node, max_memory_);
        for (const Desk& desk : desks) {
            fmt::print(stderr, "Serving at {} on {}\n", desk.address(), node.info().description);
        }
        if (node.port_info().slot != 0) {
            fmt::print(stderr, "Another process was at this address first, so clients need all of --peer '{}'\n",
                       desks.front().address());
        }

        const Clock clock;
        const Time end = duration_ > Duration{0} ? clock.now() + duration_ : kNever;
        while (clock.now() < end && !interrupted() && std::ranges::none_of(desks, &Desk::failed)) {
            std::this_thread::sleep_for(20ms);
        }

        Tally total;
        std::uint64_t clients = 0;
        for (Desk& desk : desks) clients += desk.close(total);
        if (invocation.json) {
            Json json;
            json.set("clients", clients).set("errors", total.errors).set("mismatches", total.mismatches);
            json.set("counters", to_json(total.counters)).print();
        } else {
            fmt::print("Clients served: {}\n", clients);
            print_counters(total.counters);
        }
        return conclude(total);
    }

private:
    Duration duration_{0};
    std::uint64_t max_memory_ = Work::kMaxMemory;
};

}  // namespace

std::unique_ptr<Command> make_perf_serve() { return std::make_unique<PerfServe>(); }

}  // namespace spindrift::apps
