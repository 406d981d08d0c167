#include "shm/links.hpp"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <poll.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <fstream>

#include "base/log.hpp"
#include "shm/memory.hpp"

namespace spindrift::shm {
namespace {

using namespace std::chrono_literals;
using States = std::vector<State>;
using Step = Greeting::Step;

constexpr uid_t kStranger = 54321;
const std::string kScope = "test:" + std::to_string(getpid());

Time now() { return Time{std::chrono::steady_clock::now().time_since_epoch()}; }
Address address(int endpoint) { return {IpAddress::v4(0x7f00'0001), static_cast<std::uint16_t>(endpoint)}; }
Config config(int endpoint, std::uint32_t life = 1) { return {.scope = kScope, .self = {address(endpoint), life}}; }

bool readable(int descriptor, int milliseconds = 0) {
    pollfd wanted{.fd = descriptor, .events = POLLIN};
    return ::poll(&wanted, 1, milliseconds) == 1;
}

bool send(Link& link, std::string_view text) {
    std::byte* const room = link.writer.reserve(text.size());
    if (room == nullptr) return false;
    std::memcpy(room, text.data(), text.size());
    link.writer.commit(text.size());
    link.flush();
    return true;
}

// An endpoint that notes all that happens to it.
struct End {
    explicit End(Config settings) : links{std::move(settings)} {}

    void poll(Time time) {
        for (const Change& change : links.poll(time)) states.push_back(change.state);
        for (Link* each : links.attached()) {
            for (Bytes packet; reads && !(packet = each->reader.next()).empty(); each->reader.release()) {
                packets.emplace_back(reinterpret_cast<const char*>(packet.data()), packet.size());
            }
        }
    }
    // Sleeps in between, so a lost wake-up fails the test. A busy machine can make any peer late, so that is dropped.
    bool until(const std::function<bool()>& done) {
        for (const Time limit = now() + 30s; now() < limit;) {
            poll(now());
            std::erase(states, State::late);
            if (done()) return true;
            if (const std::optional<Time> deadline = links.prepare_to_sleep()) {
                const auto wait = std::chrono::ceil<std::chrono::milliseconds>(std::min(*deadline, limit) - now());
                readable(links.descriptor(), std::max(0, static_cast<int>(wait.count())));
                links.awake();
            }
        }
        return false;
    }
    bool sees(const States& expected) {
        return until([&] { return states.size() >= expected.size(); }) && states == expected;
    }
    Link& link() { return *links.attached().front(); }

    Links links;
    States states;
    std::vector<std::string> packets;
    bool reads = true;
};

// A forked process. Its body calls stop() to wait for the parent, and returns whether all went well.
class Child {
public:
    explicit Child(const std::function<bool()>& body) : pid_{fork()} {
        if (pid_ != 0) return;
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        _exit(body() ? 0 : 1);
    }
    Child(const Child&) = delete;
    ~Child() { kill(); }

    static bool stop() { return raise(SIGSTOP) == 0; }
    bool stopped() { return WIFSTOPPED(wait()); }
    bool succeeded() { return wait() == 0; }
    void resume() const {
        if (pid_ > 0) ::kill(pid_, SIGCONT);
    }
    void kill() {
        if (pid_ > 0 && ::kill(pid_, SIGKILL) == 0) waitpid(std::exchange(pid_, 0), nullptr, 0);
    }

private:
    int wait() {
        int status = 1;
        if (pid_ > 0 && waitpid(pid_, &status, WUNTRACED) == pid_ && !WIFSTOPPED(status)) pid_ = 0;
        return status;
    }

    pid_t pid_;
};

class ShmLinks : public ::testing::Test {
protected:
    ShmLinks() {
        set_log_sink([](void* user, spindrift_log_level,
                        const char* line) { static_cast<ShmLinks*>(user)->warnings.emplace_back(line); },
                     this);
    }
    ~ShmLinks() override { set_log_sink(nullptr, nullptr); }

    // Lets ends of this process finish what they have begun, on a virtual clock.
    void settle(std::initializer_list<End*> ends) {
        for (int round = 0; round < 8; ++round) {
            time += Links::kCheckInterval;
            for (End* end : ends) end->poll(time);
        }
    }
    void join(End& from, End& to, int endpoint) {
        ASSERT_EQ(from.links.connect(address(endpoint), time), State::connecting);
        settle({&from, &to});
    }
    bool warned_once(std::string_view fix) const {
        return warnings.size() == 1 && warnings[0].find(fix) != std::string::npos;
    }

    // Plays endpoint 9 by hand, up to the offer of this file to endpoint 1.
    Socket offer(End& end, int file, bool echo = true) {
        Socket socket = connect_to(kScope, address(1));
        Greeting greeting{.sender = {address(9), 1}, .ring_size = Config{}.ring_size};
        EXPECT_TRUE(send_message(socket, encode(greeting)));
        settle({&end});
        GreetingBytes answer{};
        Descriptor none;
        EXPECT_EQ(receive_message(socket, answer, none), std::ssize(answer));
        greeting.step = Step::offer;
        if (echo) greeting.echo = decode(answer).value().nonce;
        EXPECT_TRUE(send_message(socket, encode(greeting), file));
        settle({&end});
        return socket;
    }

    static inline const std::size_t kLinkSize = 2 * std::size_t{Config{}.ring_size};
    Time time = now();
    std::vector<std::string> warnings;
};

TEST_F(ShmLinks, CarriesPacketsBothWaysAndNamesThePeer) {
    End a{config(1)}, b{config(2)};
    EXPECT_EQ(a.links.connect(address(3), time), State::absent);
    EXPECT_EQ(a.links.connect(address(1), time), State::refused);
    join(a, b, 2);
    ASSERT_EQ(a.states, States{State::attached});
    ASSERT_EQ(b.states, States{State::attached});
    EXPECT_EQ(a.link().peer, config(2).self);
    EXPECT_EQ(b.link().peer, config(1).self);
    EXPECT_EQ(b.links.connect(address(1), time), State::attached);
    EXPECT_TRUE(send(a.link(), "ping") && send(b.link(), "pong"));
    settle({&a, &b});
    EXPECT_EQ(a.packets, std::vector<std::string>{"pong"});
    EXPECT_EQ(b.packets, std::vector<std::string>{"ping"});
    EXPECT_TRUE(warnings.empty());
}

TEST_F(ShmLinks, ChecksItsConfiguration) {
    EXPECT_THROW(Links({.scope = std::string(kMaxScope + 1, 'x')}), std::invalid_argument);
    EXPECT_THROW(Links({.ring_size = 4096}), std::invalid_argument);
    EXPECT_THROW(Links({.ring_size = 100'001}), std::invalid_argument);
}

TEST_F(ShmLinks, BothEndsMayConnectAtOnceInAnyInterleaving) {
    for (std::uint64_t seed = 1; seed <= 200; ++seed) {
        SCOPED_TRACE(seed);
        Random random{seed};
        End a{config(1)}, b{config(2)};
        for (int step = 0; step < 10; ++step) {
            const bool first = random.chance(0.5);
            End& end = first ? a : b;
            if (step == 0 || random.chance(0.5)) {
                ASSERT_NE(end.links.connect(address(first ? 2 : 1), time), State::refused);
            } else {
                end.poll(time += Links::kCheckInterval);
            }
        }
        settle({&a, &b});
        ASSERT_EQ(a.states, States{State::attached});
        ASSERT_EQ(b.states, States{State::attached});
    }
}

TEST_F(ShmLinks, ManyProcessesConnectToEachOtherAtOnce) {
    constexpr std::size_t kRanks = 12;
    std::vector<std::unique_ptr<Child>> ranks;
    for (std::size_t rank = 0; rank < kRanks; ++rank) {
        ranks.push_back(std::make_unique<Child>([rank] {
            End end{config(static_cast<int>(rank))};
            Child::stop();
            for (int other = 0; other < int{kRanks}; ++other) end.links.connect(address(other), now());
            if (!end.sees(States(kRanks - 1, State::attached))) return false;
            for (Link* link : end.links.attached()) send(*link, "hello");
            return end.until([&] { return end.packets.size() == kRanks - 1; }) && Child::stop();
        }));
    }
    for (const auto& rank : ranks) ASSERT_TRUE(rank->stopped());
    for (const auto& rank : ranks) rank->resume();
    for (const auto& rank : ranks) EXPECT_TRUE(rank->stopped());
}

TEST_F(ShmLinks, RefusesEndsThatDisagree) {
    Config small = config(2), closed_1 = config(1), closed_2 = config(2);
    small.ring_size = 64 * 1024;
    closed_1.admit = closed_2.admit = [](const Identity&) { return false; };
    const std::pair<Config, Config> pairs[] = {{config(1), small}, {config(1), closed_2}, {closed_1, config(2)}};
    for (const auto& [first, second] : pairs) {
        End a{first}, b{second};
        join(a, b, 2);
        EXPECT_EQ(a.states, States{State::refused});
        EXPECT_EQ(std::ranges::count(b.states, State::attached), 0);
    }
}

TEST_F(ShmLinks, RefusesAGreetingOfAnotherVersionOrWithUnusedBitsSet) {
    const GreetingBytes good = encode({.sender = config(1, 0xabcdef).self});
    EXPECT_EQ(decode(good).value().sender, config(1, 0xabcdef).self);
    for (const std::size_t at : {std::size_t{0}, kMagic.size() - 1, kStepAt + 1, kLifeAt, good.size() - 1}) {
        GreetingBytes bad = good;
        bad[at] ^= std::byte{1};
        EXPECT_FALSE(decode(bad)) << at;
    }
}

TEST_F(ShmLinks, RefusesUnsafeMemoryAndAStaleOffer) {
    End end{config(1)};
    const Descriptor unsealed{memfd_create("test", MFD_CLOEXEC | MFD_ALLOW_SEALING)};
    ASSERT_EQ(ftruncate(unsealed.get(), kLinkSize), 0);
    offer(end, unsealed.get());
    offer(end, make_sealed_memory(kLinkSize - 4096).get());
    offer(end, Descriptor{open("/dev/zero", O_RDWR)}.get());
    offer(end, -1);
    offer(end, make_sealed_memory(kLinkSize).get(), false);
    EXPECT_EQ(end.states, States(5, State::refused));
}

TEST_F(ShmLinks, AScribbledRingBreaksOnlyItsLink) {
    End end{config(1)}, other{config(2)};
    join(other, end, 1);
    const Descriptor file = make_sealed_memory(kLinkSize);
    const Socket socket = offer(end, file.get());
    EXPECT_NE(ftruncate(file.get(), 0), 0);
    SharedMemory memory;
    ASSERT_TRUE(memory.map(file.get(), kLinkSize));
    std::ranges::fill(memory.bytes(), std::byte{0x5a});
    send(other.link(), "sound");
    settle({&end});
    EXPECT_EQ(end.states, (States{State::attached, State::attached, State::broken}));
    EXPECT_EQ(end.packets, std::vector<std::string>{"sound"});
    EXPECT_EQ(end.links.attached().size(), 1U);
}

TEST_F(ShmLinks, EndingABrokenLinkIsNotTakenForDeath) {
    End a{config(1)}, b{config(2)};
    join(a, b, 2);
    b.link().writer.commit(wire::kMaxRingPacket + 1);
    ASSERT_TRUE(a.link().reader.next().empty());
    // More than one check reads, so that the socket closes with some unread.
    for (int count = 0; count < 8; ++count) ASSERT_TRUE(send_message(b.link().socket, kWakeUp));
    settle({&a, &b});
    EXPECT_EQ(a.states, (States{State::attached, State::broken}));
    EXPECT_EQ(b.states, (States{State::attached, State::refused}));
    EXPECT_TRUE(a.links.attached().empty() && b.links.attached().empty());
}

TEST_F(ShmLinks, DeathInMidWritePublishesNothingAndANewLifeFollows) {
    End end{config(1)};
    end.reads = false;
    Child child{[] {
        End peer{config(2)};
        peer.links.connect(address(1), now());
        if (!peer.sees({State::attached}) || !send(peer.link(), "whole")) return false;
        std::memset(peer.link().writer.reserve(8000), 0xff, 4000);
        return Child::stop();
    }};
    ASSERT_TRUE(end.sees({State::attached}));
    ASSERT_TRUE(child.stopped());
    child.kill();

    time = now();
    End reborn{config(2, 2)};
    join(reborn, end, 1);
    EXPECT_EQ(end.states, States{State::attached}) << "the old life's packet is still unread";
    end.reads = true;
    settle({&reborn, &end});
    EXPECT_EQ(end.packets, std::vector<std::string>{"whole"});
    ASSERT_EQ(end.states, (States{State::attached, State::gone, State::attached}));
    EXPECT_EQ(end.link().peer.life, 2U);
}

TEST_F(ShmLinks, AStoppedPeerStallsNobody) {
    Child child{[] {
        End peer{config(2)};
        return Child::stop() && peer.sees({State::attached}) && peer.links.prepare_to_sleep() && Child::stop();
    }};
    ASSERT_TRUE(child.stopped());
    End end{config(1)};
    ASSERT_EQ(end.links.connect(address(2), time), State::connecting);
    EXPECT_EQ(end.links.prepare_to_sleep(), time + Links::kPatience);
    end.links.awake();
    end.poll(time + Links::kPatience);
    EXPECT_EQ(end.states, States{State::late});
    EXPECT_EQ(end.links.connect(address(2), time), State::late);
    child.resume();
    ASSERT_TRUE(end.sees({State::attached}));

    ASSERT_TRUE(child.stopped());
    int sent = 0;
    while (sent < 20'000 && send(end.link(), "fills the ring")) ++sent;
    EXPECT_GT(sent, Config{}.ring_size / 26);
    EXPECT_LT(sent, Config{}.ring_size / 24);
    child.kill();
    EXPECT_TRUE(end.sees({State::attached, State::gone}));
    EXPECT_EQ(end.links.connect(address(2), now()), State::absent);
}

TEST_F(ShmLinks, OnlyASleeperIsWokenAndAnIdleOneHasNoDeadline) {
    End a{config(1)}, b{config(2)};
    join(a, b, 2);
    send(a.link(), "one");
    EXPECT_FALSE(readable(b.links.descriptor()));
    EXPECT_FALSE(b.links.prepare_to_sleep());
    send(a.link(), "two");
    EXPECT_FALSE(readable(b.links.descriptor()));
    b.poll(time);
    EXPECT_EQ(b.links.prepare_to_sleep(), kNever);
    send(a.link(), "three");
    EXPECT_TRUE(readable(b.links.descriptor()));
    b.links.awake();
    b.poll(time);
    EXPECT_EQ(b.packets.size(), 3U);
    EXPECT_FALSE(readable(b.links.descriptor()));
}

TEST_F(ShmLinks, TwoSleepingProcessesLoseNoWakeUp) {
    const auto play = [](End& end) {
        if (!end.until([&] { return !end.links.attached().empty(); })) return false;
        for (std::size_t round = 1; round <= 5000; ++round) {
            if (!send(end.link(), "ball") || !end.until([&] { return end.packets.size() >= round; })) return false;
        }
        return true;
    };
    End end{config(1)};
    Child child{[&] {
        End peer{config(2)};
        peer.links.connect(address(1), now());
        return play(peer);
    }};
    ASSERT_TRUE(play(end));
    EXPECT_TRUE(child.succeeded());
}

TEST_F(ShmLinks, LooksAtItsSocketsOnlyNowAndThen) {
    End a{config(1)}, b{config(2)};
    b.poll(time);
    a.links.connect(address(2), time);
    b.poll(time + Links::kCheckInterval - 1ns);
    EXPECT_FALSE(readable(a.links.descriptor()));
    b.poll(time + Links::kCheckInterval);
    EXPECT_TRUE(readable(a.links.descriptor()));
}

TEST_F(ShmLinks, SilentConnectionsAreBoundedAndMakeWayForAPeer) {
    Config limited = config(1);
    limited.max_links = 2;
    End end{limited}, second{config(2)}, third{config(3)}, fourth{config(4)};
    std::vector<Socket> silent;
    for (int count = 0; count < 40; ++count) silent.push_back(connect_to(kScope, address(1)));
    end.poll(time);
    EXPECT_TRUE(readable(end.links.descriptor())) << "some wait for the next check";
    settle({&end});
    EXPECT_EQ(std::ranges::count_if(silent, [](const Socket& socket) { return !readable(socket.get()); }), 2);

    join(second, end, 1);
    join(third, end, 1);
    join(fourth, end, 1);
    EXPECT_EQ(end.states, States(2, State::attached));
    EXPECT_EQ(fourth.states, States{State::refused});
    EXPECT_EQ(end.links.connect(address(4), time), State::refused);
    EXPECT_TRUE(warned_once("fewer endpoints"));
}

TEST_F(ShmLinks, RunningOutOfDescriptorsWarnsOnceAndLetsTheProcessSleep) {
    Child child{[&] {
        End a{config(1)}, b{config(2)};
        a.links.connect(address(2), time);
        const rlimit few{64, 64};
        setrlimit(RLIMIT_NOFILE, &few);
        std::vector<Descriptor> taken(64);
        for (Descriptor& each : taken) each = Descriptor{open("/dev/null", O_RDONLY)};
        settle({&a, &b});
        const bool coped = b.links.connect(address(1), time) == State::refused && !readable(b.links.descriptor());
        taken.clear();
        settle({&a, &b});
        return coped && warned_once("ulimit -n") && b.states == States{State::attached};
    }};
    EXPECT_TRUE(child.succeeded());
}

TEST_F(ShmLinks, AnOfferWaitsWhileTooManyDescriptorsAreInFlight) {
    if (Child probe{[] { return geteuid() == 0 && setuid(kStranger) == 0; }}; !probe.succeeded()) {
        GTEST_SKIP() << "only root can become a user whose limit it may use up";
    }
    Child child{[&] {
        const rlimit few{64, 64};
        if (setrlimit(RLIMIT_NOFILE, &few) != 0 || setuid(kStranger) != 0) return false;
        End a{config(1)}, b{config(2)};
        int pair[2];
        if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, pair) != 0) return false;
        const Socket sender{[&] { return pair[0]; }};
        const Descriptor file{open("/dev/null", O_RDONLY)};
        for (int count = 0; count < 100; ++count) send_message(sender, Nonce{}, file.get());
        join(a, b, 2);
        time += 1s;
        settle({&a, &b});
        const bool waits = a.states == States{State::late} && a.links.prepare_to_sleep() < time + Links::kPatience;
        close(pair[1]);
        time += Links::kPatience;
        settle({&a, &b});
        return waits && a.states == States{State::late, State::attached} && warnings.empty();
    }};
    EXPECT_TRUE(child.succeeded());
}

TEST_F(ShmLinks, ALimitOnFileSizeOnlyRefusesTheLink) {
    Child child{[&] {
        const rlimit small{4096, 4096};
        setrlimit(RLIMIT_FSIZE, &small);
        End a{config(1)}, b{config(2)};
        join(a, b, 2);
        return a.states == States{State::refused} && warned_once("ulimit -f");
    }};
    EXPECT_TRUE(child.succeeded());
}

TEST_F(ShmLinks, AnotherUserNeitherAttachesNorHarmsByHoldingAName) {
    if (Child probe{[] { return geteuid() == 0 && setuid(kStranger) == 0; }}; !probe.succeeded()) {
        GTEST_SKIP() << "only root can become another user";
    }
    End end{config(1)};
    Child stranger{[] {
        if (setuid(kStranger) != 0) return false;
        const Socket squatter = listen_at(kScope, address(2));
        const Socket socket = connect_to(kScope, address(1));
        send_message(socket, encode({.sender = {address(9), 1}, .ring_size = Config{}.ring_size}));
        Child::stop();
        GreetingBytes answer;
        Descriptor none;
        return readable(socket.get()) && receive_message(socket, answer, none) <= 0;
    }};
    ASSERT_TRUE(stranger.stopped());
    End displaced{config(2)};
    EXPECT_TRUE(warned_once("another process holds"));
    EXPECT_EQ(end.links.connect(address(2), time), State::refused);
    settle({&end, &displaced});
    EXPECT_TRUE(end.states.empty());
    stranger.resume();
    EXPECT_TRUE(stranger.succeeded());

    time += 1s;
    settle({&displaced});
    join(end, displaced, 2);
    EXPECT_EQ(end.states, States{State::attached});
}

TEST_F(ShmLinks, AnUnmappedUserTrustsNobody) {
    if (Child probe{[] { return unshare(CLONE_NEWUSER) == 0; }}; !probe.succeeded()) {
        GTEST_SKIP() << "user namespaces are not allowed";
    }
    const End end{config(1)};
    Child child{[&] {
        if (unshare(CLONE_NEWUSER) != 0) return false;
        End inside{config(2)};
        return inside.links.connect(address(1), time) == State::refused && warned_once("user namespace");
    }};
    EXPECT_TRUE(child.succeeded());
}

TEST_F(ShmLinks, AForkedChildHoldsNothingAndItsExitDisturbsNothing) {
    std::optional<End> a{config(1)};
    End b{config(2)};
    join(*a, b, 2);
    Child leaver{[&] {
        // Takes the numbers that the fork freed.
        std::vector<Descriptor> own(16);
        for (Descriptor& each : own) each = Descriptor{open("/dev/null", O_RDONLY)};
        a.reset();
        return std::ranges::all_of(own, [](const Descriptor& each) { return fcntl(each.get(), F_GETFD) >= 0; });
    }};
    EXPECT_TRUE(leaver.succeeded());
    send(a->link(), "still here");
    settle({&b});
    EXPECT_EQ(b.packets.size(), 1U);
    EXPECT_EQ(b.states, States{State::attached});

    Child stayer{[] {
        std::ifstream maps{"/proc/self/maps"};
        for (std::string line; std::getline(maps, line);) {
            if (line.find("spindrift-link") != std::string::npos) return false;
        }
        return Child::stop();
    }};
    ASSERT_TRUE(stayer.stopped());
    a.reset();
    settle({&b});
    EXPECT_EQ(b.states, (States{State::attached, State::gone}));
    EXPECT_EQ(b.links.connect(address(1), time), State::absent);
}

}  // namespace
}  // namespace spindrift::shm
