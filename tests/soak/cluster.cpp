#include "tests/soak/cluster.hpp"

#include <fmt/core.h>

#include "tests/support/process.hpp"

namespace spindrift::soak {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kLanesPerPair = 8;
constexpr Duration kMeanDowntime = 20ms;
constexpr Duration kTimeToSettle = 1500ms;  // longer than idle-timeout, after which unused connections are gone
constexpr int kSwapsPerRestart = 8;

// Closing never waits for the peers, so to them it often looks like a crash. The process may be denied its core for
// seconds, which is no reason to give up on a peer.
const Node::Options kSettings{{"loss", "1%"},   {"duplicate", "1%"}, {"reorder", "2%"},       {"corrupt", "0.3%"},
                              {"mark", "0.5%"}, {"linger", "0s"},    {"peer-timeout", "20s"}, {"telemetry", "off"}};

std::uint64_t link_faults_at(const Endpoint& endpoint) {
    std::uint64_t sum = 0;
    for (const auto& [name, value] : endpoint.counters()) sum += name.starts_with("link_") ? value : 0;
    return sum;
}

void flush(Host& host) {
    if (host.outbox.empty()) return;
    Status status = SPINDRIFT_OK;
    if (host.endpoint->post(host.outbox, &status) != host.outbox.size()) {
        throw Violation{fmt::format("host {} refused an operation: {}", host.number, spindrift_status_text(status))};
    }
    host.outbox.clear();
}

}  // namespace

Cluster::Cluster(Arrangement arrangement, Duration interval, std::uint64_t seed)
    : arrangement_{std::move(arrangement)},
      interval_{interval},
      random_{seed},
      hosts_(arrangement_.ring ? 2 : 3),
      next_change_{soon({}, interval)} {
    arrangement_.settings.insert(arrangement_.settings.end(), kSettings.begin(), kSettings.end());
    for (std::size_t number = 0; number < hosts_.size(); ++number) {
        hosts_[number].number = number;
        open(hosts_[number], Time{} - kTimeToSettle);
    }
    for (Host& from : hosts_) {
        for (Host& to : hosts_) {
            for (std::size_t lane = 0; lane < kLanesPerPair && &from != &to; ++lane) {
                const bool sends = lane == 0 && from.number == 0;
                lanes_.emplace_back(static_cast<std::uint16_t>(lanes_.size()), from, to, sends, random_.next(),
                                    totals_);
            }
        }
    }
}

// After a violation, operations still point into the lanes.
Cluster::~Cluster() {
    for (Host& host : hosts_) {
        if (host.endpoint) host.endpoint->shut_down();
    }
}

Time Cluster::soon(Time now, Duration mean) { return now + mean * (50 + random_.below(101)) / 100; }

void Cluster::open(Host& host, Time now) {
    Node::Options settings = arrangement_.settings;
    settings.emplace_back("seed", std::to_string(random_.below(UINT32_MAX)));
    if (arrangement_.ring) {
        if (!ring_) ring_.emplace(settings);
        host.endpoint = ring_->open_endpoint();
    } else {
        settings.emplace_back("address", fmt::format("127.0.0.{}/24", host.number + 1));
        host.endpoint = Node{settings}.open_endpoint();
    }
    host.settled_at = now + kTimeToSettle;
}

void Cluster::close(Host& host, Time now) {
    host.settled_at = kNever;
    for (Lane& lane : lanes_) lane.before_restart(host);
    host.endpoint->shut_down();
    testing::eventually([&] {  // A worker hands the completions over in its own time.
        while (reap(host)) {
        }
        return std::ranges::none_of(lanes_, [&](const Lane& lane) { return lane.awaits(host); });
    });
    for (Lane& lane : lanes_) lane.after_shut_down(host);
    totals_.link_faults += link_faults_at(*host.endpoint);
    host.endpoint.reset();
    ++totals_.restarts;
    down_ = &host;
    next_change_ = soon(now, kMeanDowntime);
}

void Cluster::swap_program(Host& host) {
    // RCCC is left out: it needs both ends to run it, and these swap one at a time.
    static const std::vector<std::string> kControllers{"surge", "nscc",  "dcqcn",
                                                       "swift", "fixed", testing::build_path("cc/nscc.bpf.o")};
    static const std::vector<std::string> kPolicies{"drift", "reps", "oblivious", "bitmap", "mixed", "ecmp"};
    const auto kind = random_.chance(0.7) ? SPINDRIFT_CONTROLLER : SPINDRIFT_PATH_POLICY;
    if (!random_.chance(0.2) || spindrift_program_roll_back(host.endpoint->get(), kind) != SPINDRIFT_OK) {
        const std::vector<std::string>& choices = kind == SPINDRIFT_CONTROLLER ? kControllers : kPolicies;
        host.endpoint->swap_program(kind, choices[random_.below(static_cast<std::uint32_t>(choices.size()))]);
    }
    ++totals_.swaps;
}

bool Cluster::reap(Host& host) {
    std::array<Completion, 64> completions;
    const std::size_t count = host.endpoint->poll(completions);
    for (const Completion& done : std::span{completions}.first(count)) {
        if (Lane::owner_of(done) >= lanes_.size()) throw Violation{"a completion with a context that nobody gave"};
        lanes_[Lane::owner_of(done)].take(done, host);
    }
    return count > 0;
}

void Cluster::turn(Time now, bool busy) {
    const auto any_host_from = [&](std::uint32_t first) -> Host& {
        return hosts_[first + random_.below(static_cast<std::uint32_t>(hosts_.size()) - first)];
    };
    if (now >= next_change_ && down_ != nullptr) {
        open(*std::exchange(down_, nullptr), now);
        next_change_ = soon(now, interval_);
    } else if (now >= next_change_ && busy) {
        close(any_host_from(1), now);
    }
    if (now >= next_swap_ && busy) {
        if (Host& host = any_host_from(0); host.endpoint) swap_program(host);
        next_swap_ = soon(now, interval_ / kSwapsPerRestart);
    }

    for (Lane& lane : lanes_) lane.advance(now, busy);
    for (Host& host : hosts_) flush(host);
    for (Host& host : hosts_) {
        if (host.endpoint) reap(host);
    }
}

bool Cluster::idle() const { return std::ranges::all_of(lanes_, &Lane::idle); }

Totals Cluster::totals() const {
    Totals totals = totals_;
    for (const Host& host : hosts_) totals.link_faults += host.endpoint ? link_faults_at(*host.endpoint) : 0;
    return totals;
}

}  // namespace spindrift::soak
