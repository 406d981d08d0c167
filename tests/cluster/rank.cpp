// One process of a test cluster. It writes blocks to the others and reads them back, and exits at the first wrong byte
// or the first error towards a rank that has not been killed.
// Usage: rank ROSTER_DESCRIPTOR ENTRY [SETTING VALUE]...
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <iostream>
#include <spindrift/spindrift.hpp>

#include "tests/cluster/roster.hpp"

namespace spindrift::testing {
namespace {

using namespace std::chrono_literals;
using State = Roster::State;

constexpr std::size_t kBlock = 16 << 10;
constexpr std::size_t kPatterns = 4093;

void require(bool holds, const std::string& otherwise) {
    if (!holds) throw std::runtime_error{otherwise};
}

class Rank {
public:
    Rank(Node& node, Roster& roster, std::size_t number)
        : roster_{roster}, number_{number}, own_{roster.entries.at(number)}, endpoint_{node.open_endpoint()} {
        std::uint64_t state = number;
        for (std::byte& byte : noise_) byte = static_cast<std::byte>((state = state * 6364136223846793005U + 1) >> 56);
        endpoint_.address().copy(own_.address.data(), own_.address.size() - 1);
        own_.handle = region_.handle();
    }

    [[noreturn]] void run() {
        State starting = State::starting;
        own_.state.compare_exchange_strong(starting, State::up);
        std::array<Completion, 64> completions{};
        for (std::chrono::steady_clock::time_point due;;) {
            if (const auto now = std::chrono::steady_clock::now(); own_.role.calls && now >= due) {
                due = now + 50ms;
                meet_newcomers();
                report();
            }
            const std::size_t count = endpoint_.wait(completions, own_.role.calls ? 50ms : 1h);
            for (const Completion& done : std::span{completions}.first(count)) take(done);
        }
    }

private:
    struct Other {
        Remote remote;
        std::vector<std::byte> read_back = std::vector<std::byte>(kBlock);
        unsigned under_way = 0;
        bool removed = false;
    };

    void meet_newcomers() {
        for (std::size_t other = 0; other < roster_.size; ++other) {
            const Roster::Entry& entry = roster_.entries.at(other);
            if (other == number_ || entry.state != State::up || others_.contains(other)) continue;
            const Remote remote = others_[other].remote = endpoint_.import_region(entry.handle);
            post(op::watch_peer(remote.peer), other);
            post(op::write(remote, own_.lane * kBlock, pattern_for(other)), other);
        }
    }

    void report() {
        const auto counters = endpoint_.counters();
        own_.shared_memory_packets = counters.at("shared_memory_rx_packets");
        own_.network_packets = counters.at("rx_packets") - own_.shared_memory_packets;
        own_.peers = static_cast<std::uint32_t>(others_.size());
    }

    std::span<const std::byte> pattern_for(std::size_t other) const {
        return std::span{noise_}.subspan((other * 61 + own_.exchanges.at(other)) % kPatterns, kBlock);
    }

    void post(Op op, std::size_t other) {
        op.context = other;
        const Status status = endpoint_.post(op);
        require(status == SPINDRIFT_OK, std::string{"a post was refused: "} + spindrift_status_text(status));
        ++others_.at(other).under_way;
    }

    void take(const Completion& done) {
        const std::size_t number = done.context;
        const Roster::Entry& entry = roster_.entries.at(number);
        Other& other = others_.at(number);
        --other.under_way;
        if (done.status != SPINDRIFT_OK) {
            require(entry.state == State::killed, "verb " + std::to_string(done.verb) + " towards the living " +
                                                      entry.address.data() + ": " + status_text(done));
            ++own_.errors_towards_dead;
            other.removed |= done.verb == SPINDRIFT_WATCH_PEER;
            if (done.verb == SPINDRIFT_WATCH_PEER) endpoint_.remove_peer(other.remote.peer);
        } else if (done.verb == SPINDRIFT_WRITE) {
            if (!other.removed) post(op::read(other.remote, own_.lane * kBlock, other.read_back), number);
        } else {
            require(std::memcmp(other.read_back.data(), pattern_for(number).data(), kBlock) == 0,
                    std::string{"wrong bytes from "} + entry.address.data());
            if (++own_.exchanges.at(number) < roster_.most_exchanges && !other.removed)
                post(op::write(other.remote, own_.lane * kBlock, pattern_for(number)), number);
        }
        if (other.under_way == 0) others_.erase(number);
    }

    Roster& roster_;
    std::size_t number_;
    Roster::Entry& own_;
    std::vector<std::byte> noise_ = std::vector<std::byte>(kBlock + kPatterns);
    std::vector<std::byte> memory_ = std::vector<std::byte>(roster_.lanes * kBlock);
    std::map<std::size_t, Other> others_;
    Endpoint endpoint_;
    Region region_ = endpoint_.expose(memory_);
};

// One child runs the static destructors. The other outlives this process, until the test ends it.
pid_t fork_children() {
    const pid_t leaving = fork();
    if (leaving == 0) std::exit(0);  // NOLINT(concurrency-mt-unsafe)
    int status = -1;
    require(waitpid(leaving, &status, 0) == leaving && status == 0, "a child's exit gave " + std::to_string(status));
    const pid_t staying = fork();
    if (staying != 0) return staying;
    sleep(300);  // NOLINT(concurrency-mt-unsafe)
    _exit(0);
}

}  // namespace
}  // namespace spindrift::testing

int main(int argc, char** argv) try {
    using namespace spindrift::testing;
    const std::vector<std::string> arguments{argv, argv + argc};
    Roster& roster = Roster::map(std::stoi(arguments.at(1)));
    const std::size_t number = std::stoul(arguments.at(2));
    Roster::Entry& own = roster.entries.at(number);
    if (own.role.user != 0) {  // here, since that user may not be able to reach the build folder
        require(setgid(own.role.user) == 0 && setuid(own.role.user) == 0, "cannot become another user");
        prctl(PR_SET_DUMPABLE, 1);
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    }
    spindrift::Node::Options options;
    for (std::size_t i = 3; i < arguments.size(); i += 2) options.emplace_back(arguments[i], arguments.at(i + 1));
    static spindrift::Node node{options};
    static Rank rank{node, roster, number};
    if (own.role.forks) own.child = fork_children();
    rank.run();
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    std::_Exit(1);  // closing would give the other ranks errors of their own, which would hide this one
}
