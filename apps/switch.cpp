#include "fabric/switch.hpp"

#include <fmt/core.h>

#include <cmath>
#include <thread>

#include "apps/collective/reducing.hpp"
#include "apps/frame/command.hpp"
#include "apps/frame/interrupt.hpp"
#include "apps/frame/json.hpp"
#include "apps/frame/table.hpp"
#include "base/clock.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "drivers/link.hpp"

namespace spindrift::apps {
namespace {

using namespace std::chrono_literals;

constexpr std::uint64_t kLargestQueue = 64 << 20;
// A switch often shares its core with the hosts that it serves, so it gives the core up whenever it has no work.
constexpr Duration kSleepAfter = 50us;
constexpr Duration kNap = 20us;

std::vector<port::LinkEnd> open_ports(const settings::Settings& settings) {
    if (settings.ports.size() < 2) {
        throw InputError{"a switch needs at least two ports, as in --port memif:/tmp/a.sock,memif:/tmp/b.sock"};
    }
    std::vector<port::LinkEnd> ends;
    for (const std::string& name : settings.ports) {
        settings::Settings one = settings;
        one.ports = {name};
        one.workers = 1;
        port::Link link = drivers::open_link(one);
        if (link.size() != 1 || link[0].info.address) {
            throw InputError{
                fmt::format("'{}' does not lead to an Ethernet neighbour; use memif:SOCKET, af_packet:IFACE, "
                            "af_xdp:IFACE, tap:IFACE or a PCI address",
                            name)};
        }
        ends.push_back(std::move(link[0]));
    }
    return ends;
}

IpPrefix parse_reducer(const std::string& text) {
    const std::optional<IpPrefix> address = IpPrefix::parse(text);
    if (!address) throw InputError{fmt::format("'{}' is not an address such as 198.18.1.100/24", text)};
    return *address;
}

class SwitchCommand final : public Command {
public:
    void declare(Flags& flags) override {
        flags.number("--rate-gbps", gbps_, 0.001, 1600,
                     "The rate at which each port sends; by default link-gbps, or 1");
        flags.size("--queue-bytes", queue_bytes_, kLargestQueue, "The limit of each port's queue for one class");
        flags.size("--ecn-min-bytes", ecn_min_bytes_, kLargestQueue,
                   "The queue above which marking starts; 0 for a fifth of the limit");
        flags.size("--ecn-max-bytes", ecn_max_bytes_, kLargestQueue,
                   "The queue above which every packet is marked; 0 for four fifths");
        flags.toggle("--no-marking", no_marking_, "Never set ECN marks");
        flags.toggle("--no-trimming", no_trimming_, "A full queue drops packets");
        flags.toggle("--ufh", features_.ufh,
                     "Forward on the Unified Forwarding Header; implied by settings that use it");
        flags.toggle("--no-csig", no_csig_, "Pass CSIG tags on unchanged");
        flags.text("--strip-csig", strip_csig_, "PORTS", "Remove CSIG tags from frames that leave by these ports");
        flags.count("--switch-number", features_.number, 1, wire::last_locator(wire::CsigForm::compact),
                    "What this switch calls itself in a CSIG tag");
        flags.custom(
            "--reducer", "ADDRESS", [this](const std::string& text) { reducer_address_ = parse_reducer(text); },
            "Reduce collectives in the switch, at this address, such as 198.18.1.100/24");
        declare_reducer_flags(flags, reducer_options_);
        flags.number("--seconds", seconds_, 0.001, 1e8, "Stop after this long; by default when signalled");
        flags.settings();
    }

    int run(const Invocation& invocation) override {
        settings::Settings defaults;
        defaults.engine.trimming = true;
        const settings::Settings settings = settings::load_settings(invocation.settings, defaults);
        const fabric::EgressRules rules = make_rules(settings);
        const double gbps = gbps_ > 0 ? gbps_ : settings.link_gbps.value_or(1);
        features_.csig = !no_csig_;
        features_.ufh |= uses_ufh(settings.engine);
        const std::vector<bool> strips = ports_that_strip(settings.ports);
        catch_interrupts();

        const std::vector<port::LinkEnd> ends = open_ports(settings);
        std::vector<fabric::Switch::Attachment> attachments;
        attachments.reserve(ends.size());
        for (const port::LinkEnd& end : ends) {
            attachments.push_back(
                {end.queues[0].get(), end.info.mtu + port::kLinkHeaderBytes, strips[attachments.size()]});
        }
        std::vector<std::string> names = settings.ports;
        if (reducer_address_) {
            settings::Settings own = settings;
            own.address = reducer_address_;
            reducer_.emplace(own, ends[0].info, reducer_options_);
            attachments.push_back({.port = &reducer_->port(),
                                   .max_frame = attachments[0].max_frame,
                                   .speed = static_cast<double>(ends.size())});
            names.emplace_back("reducer");
        }
        fabric::Switch device{attachments, gbps, rules, settings.engine, settings.faults.seed, features_};
        fmt::print(stderr, "Switching between {} ports at {} Gb/s\n", ends.size(), gbps);
        forward(device);
        report(device, names, invocation.json);
        return kExitSuccess;
    }

private:
    fabric::EgressRules make_rules(const settings::Settings& settings) const {
        fabric::EgressRules rules = fabric::EgressRules::for_pipe(queue_bytes_, 1, true);
        if (ecn_min_bytes_ != 0) rules.ecn_min_bytes = ecn_min_bytes_;
        if (ecn_max_bytes_ != 0) rules.ecn_max_bytes = ecn_max_bytes_;
        rules.check_thresholds();
        rules.marking = !no_marking_;
        rules.trimming = settings.engine.trimming && !no_trimming_;
        rules.last_hop = true;
        return rules;
    }

    std::vector<bool> ports_that_strip(const std::vector<std::string>& ports) const {
        std::vector<bool> strips(ports.size());
        for (const std::string_view name : split(strip_csig_, ",")) {
            const auto port = std::ranges::find(ports, name);
            if (port == ports.end()) {
                throw InputError{
                    fmt::format("--strip-csig names '{}'; give ports as they are written in --port", name)};
            }
            strips[static_cast<std::size_t>(port - ports.begin())] = true;
        }
        return strips;
    }

    void forward(fabric::Switch& device) {
        const Clock clock;
        Time busy_at = clock.now();
        const Time stop = seconds_ > 0 ? busy_at + Duration{std::llround(seconds_ * 1e9)} : kNever;
        for (Time now = busy_at; now < stop && !interrupted(); now = clock.now()) {
            const bool reduced = reducer_ && reducer_->endpoint().turn();
            if (device.turn(now) || reduced) {
                busy_at = now;
            } else if (now - busy_at < kSleepAfter) {
                std::this_thread::yield();
            } else {
                std::this_thread::sleep_for(kNap);
            }
        }
    }

    void report(const fabric::Switch& device, const std::vector<std::string>& names, bool json) {
        Table table{{"port", "forwarded", "marks", "trims", "drops", "peak queue"}};
        const auto describe = [&table](const std::string& name, const fabric::EgressCounters& counters) {
            table.add({name, std::to_string(counters.forwarded), std::to_string(counters.marks),
                       std::to_string(counters.trims), std::to_string(counters.drops),
                       std::to_string(counters.peak_queue_bytes)});
            Json figures;
            figures.set("forwarded", counters.forwarded).set("marks", counters.marks).set("trims", counters.trims);
            return figures.set("drops", counters.drops).set("peak_queue_bytes", counters.peak_queue_bytes);
        };
        Json ports = Json::array();
        fabric::EgressCounters total;
        for (std::size_t port = 0; port < names.size(); ++port) {
            total.add(device.counters(port));
            ports.push(describe(names[port], device.counters(port)).set("port", names[port]));
        }
        Json all = describe("all", total).set("ports", ports);
        if (reducer_) all.set("reducer", reducer_->endpoint().counts());
        if (json) return all.print();
        table.print();
        if (reducer_) fmt::print("{}\n", reducer_->endpoint().summary());
    }

    double gbps_ = 0;
    std::uint64_t queue_bytes_ = 128 << 10;
    std::uint64_t ecn_min_bytes_ = 0;
    std::uint64_t ecn_max_bytes_ = 0;
    bool no_marking_ = false;
    bool no_trimming_ = false;
    bool no_csig_ = false;
    std::string strip_csig_;
    fabric::SwitchFeatures features_;
    double seconds_ = 0;
    std::optional<IpPrefix> reducer_address_;
    collective::Reducer::Options reducer_options_;
    std::optional<InternalReducer> reducer_;
};

}  // namespace

std::unique_ptr<Command> make_switch() { return std::make_unique<SwitchCommand>(); }

}  // namespace spindrift::apps
