#include <fmt/core.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <map>
#include <random>
#include <set>
#include <span>
#include <thread>

#include "tests/cluster/roster.hpp"
#include "tests/support/two_hosts.hpp"

namespace spindrift::testing {
namespace {

using namespace std::chrono_literals;
using State = Roster::State;

constexpr bool kSanitized = SANITIZED;  // a process then takes far more memory, and does not reuse what it frees
constexpr uid_t kNobody = 65534;
constexpr std::size_t kMebibyte = 1 << 20;
constexpr std::uint32_t kWarm = 16;  // exchanges, after which all of a ring has been touched
constexpr std::string_view kUnaided = "port udp interface auto";
constexpr std::string_view kQuickStart = "port udp interface auto telemetry off";

std::uint32_t parameter(const char* name, std::uint32_t fallback) {
    const char* text = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
    return text != nullptr ? static_cast<std::uint32_t>(std::stoul(text)) : fallback;
}

struct Footprint {
    std::size_t resident = 0;
    std::size_t descriptors = 0;
};

class Cluster : public ::testing::Test {
protected:
    void SetUp() override {
        SKIP_WITHOUT_HOSTS();
        ASSERT_EQ(ftruncate(file_, sizeof(Roster)), 0);
        roster_ = &Roster::map(file_);
        roster_->lanes = 8;
        roster_->most_exchanges = UINT32_MAX;
        hosts_ = std::make_unique<TwoHosts>();
        ASSERT_TRUE(eventually([&] { return is_up(0, "eth0") && is_up(1, "eth0"); }));
        // Folders of their own show what is left behind. The build may lie in one of those that they hide.
        for (const Host* each : {&host(0), &host(1)}) {
            each->shell(fmt::format(
                "cd '{0}'; for folder in /tmp /dev/shm /run; do mount -n -t tmpfs none $folder; done; mkdir -p '{0}'; "
                "mount -n --no-canonicalize --bind . '{0}'",
                build_path("")));
        }
    }

    void TearDown() override {
        for (auto& [number, rank] : ranks_) {
            if (entry(number).child > 0) ::kill(entry(number).child, SIGKILL);
            EXPECT_FALSE(rank.ended()) << address(number) << '\n' << rank.wait();
        }
        ranks_.clear();
        if (roster_ != nullptr) munmap(roster_, sizeof(Roster));
        close(file_);
    }

    const Host& host(std::size_t which) const { return which == 0 ? hosts_->server : hosts_->client; }
    bool is_up(std::size_t which, const std::string& interface) const {
        return host(which).shell("cat /sys/class/net/" + interface + "/operstate") == "up\n";
    }
    Roster::Entry& entry(std::size_t number) const { return roster_->entries.at(number); }
    std::string address(std::size_t number) const { return entry(number).address.data(); }
    std::string place(std::size_t number) const { return address(number).substr(0, address(number).find('@')); }

    Words enrol(const Host& on, Roster::Role role, std::uint32_t lane, std::string_view settings) {
        const std::size_t number = roster_->size;
        entry(number).role = role;
        entry(number).lane = lane;
        ++roster_->size;
        // A forked child lacks the threads that hold its parent's memory, so all of that would look leaked.
        return on.inside(
            words(role.forks ? "env -u XDG_RUNTIME_DIR LSAN_OPTIONS=detect_leaks=0" : "env -u XDG_RUNTIME_DIR") +
            Words{build_path("tests/cluster/rank")} +
            words(fmt::format("{} {} peer-timeout {}s {}", file_, number, parameter("CLUSTER_PEER_TIMEOUT", 5),
                              settings)));
    }

    std::size_t start(const Host& on, Roster::Role role, std::uint32_t lane = 0, std::string_view settings = kUnaided) {
        const std::size_t number = roster_->size;
        ranks_.try_emplace(number, enrol(on, role, lane, settings));
        return number;
    }

    void kill(std::size_t number) {
        Process& rank = ranks_.at(number);
        EXPECT_FALSE(rank.ended()) << address(number) << '\n' << rank.wait();
        entry(number).state = State::killed;
        ranks_.erase(number);
    }

    // Gives up as soon as a rank has failed.
    bool await(const std::function<bool()>& holds) {
        bool failed = false;
        const auto settled = [&] {
            for (auto& [number, rank] : ranks_) failed |= rank.ended();
            if (failed || holds()) return true;
            std::this_thread::sleep_for(10ms);
            return false;
        };
        return eventually(settled, kPatience + 2s * ranks_.size()) && !failed;
    }

    bool all_come_up() {
        return await([&] {
            return std::ranges::all_of(ranks_, [&](const auto& rank) { return entry(rank.first).state == State::up; });
        });
    }

    // Whether each caller comes to have that many exchanges with every other living rank, and no other peer.
    bool all_exchange(std::uint32_t count) {
        return await([&] {
            for (const auto& [from, caller] : ranks_) {
                if (!entry(from).role.calls) continue;
                if (entry(from).peers != ranks_.size() - 1) return false;
                for (const auto& [to, callee] : ranks_) {
                    if (to != from && entry(from).exchanges.at(to) < count) return false;
                }
            }
            return true;
        });
    }

    Footprint footprint(std::size_t number) const {
        const std::string folder = fmt::format("/proc/{}/", ranks_.at(number).pid());
        std::size_t mapped = 0;
        std::size_t pages = 0;
        std::ifstream{folder + "statm"} >> mapped >> pages;
        return {pages * static_cast<std::size_t>(sysconf(_SC_PAGESIZE)),
                static_cast<std::size_t>(std::distance(std::filesystem::directory_iterator{folder + "fd"}, {}))};
    }

    Footprint largest_footprint(std::string_view when) const {
        Footprint most;
        for (const auto& [number, rank] : ranks_) {
            const Footprint own = footprint(number);
            most = {std::max(most.resident, own.resident), std::max(most.descriptors, own.descriptors)};
        }
        fmt::print("{}, the largest of {} ranks has {:.1f} MiB resident and {} descriptors\n", when, ranks_.size(),
                   static_cast<double>(most.resident) / kMebibyte, most.descriptors);
        std::fflush(stdout);
        return most;
    }

    std::string address_found() {
        const std::size_t number = start(host(0), {.calls = false}, 0, kQuickStart);
        EXPECT_TRUE(all_come_up());
        kill(number);
        return place(number);
    }

    int file_ = memfd_create("roster", 0);  // which the ranks inherit
    Roster* roster_ = nullptr;
    std::unique_ptr<TwoHosts> hosts_;
    std::map<std::size_t, Process> ranks_;
    std::mt19937 random_{parameter("CLUSTER_SEED", 1)};
};

TEST_F(Cluster, SurvivorsOfKillsSeeErrorsOnlyTowardsTheDeadAndDoNotGrow) {
    const std::uint32_t size = parameter("CLUSTER_RANKS", 6);
    const std::uint32_t kills = parameter("CLUSTER_SECONDS", 2);
    ASSERT_TRUE(size >= 4 && size + kills <= Roster::kMost)
        << "give at least 4 ranks, and at most 1024 with the seconds";
    roster_->lanes = 2 * size;
    std::vector<std::size_t> seats(size);
    for (std::uint32_t seat = 0; seat < size; ++seat) seats[seat] = start(host(seat % 2), {}, 2 * seat);
    ASSERT_TRUE(all_exchange(kWarm));
    const Footprint before = largest_footprint("Before the kills");

    const auto begun = std::chrono::steady_clock::now();
    for (std::uint32_t second = 0; second < kills; ++second) {
        std::this_thread::sleep_until(begun + 1s * second);
        const std::size_t seat = 1 + random_() % (size - 1);  // the first rank lives through it all
        kill(seats[seat]);
        // In another lane, since what the dead rank sent may still land.
        seats[seat] = start(host(seat % 2), {}, entry(seats[seat]).lane ^ 1);
    }
    ASSERT_TRUE(all_exchange(kWarm));
    const Footprint after = largest_footprint(fmt::format("After {} kills", kills));
    EXPECT_TRUE(kSanitized || after.resident <= before.resident + 2 * kMebibyte);
    for (const std::size_t number : seats) {
        EXPECT_TRUE(await([&] { return footprint(number).descriptors <= before.descriptors; })) << address(number);
        EXPECT_TRUE(
            await([&] { return entry(number).shared_memory_packets > 0 && entry(number).network_packets > 0; }));
    }
    EXPECT_GT(entry(0).errors_towards_dead, 0U);

    std::uint64_t exchanges = 0;
    std::uint64_t errors = 0;
    for (const Roster::Entry& each : std::span{roster_->entries}.first(roster_->size)) {
        for (const auto& count : each.exchanges) exchanges += count;
        errors += each.errors_towards_dead;
    }
    fmt::print("{} blocks were written, read back and compared; {} errors, all towards the dead\n", exchanges, errors);
}

TEST_F(Cluster, RanksOfOneHostStaySmall) {
    const std::uint32_t size = roster_->lanes = parameter("CLUSTER_RANKS", 4);
    for (std::uint32_t lane = 0; lane < size; ++lane) start(host(0), {}, lane);
    ASSERT_TRUE(all_exchange(kWarm));
    ASSERT_TRUE(await([&] { return entry(0).shared_memory_packets > entry(0).network_packets; }));
    const Footprint most = largest_footprint("With every peer busy");
    EXPECT_TRUE(kSanitized || most.resident < 64 * kMebibyte);
}

TEST_F(Cluster, ManyProcessesOfTwoUsersShareAnAddressAndLeaveNothingBehind) {
    const std::size_t size = kSanitized ? 24 : 256;
    const std::string list_files = "find /tmp /dev/shm -xdev | sort";
    const std::string files = host(0).shell(list_files);
    roster_->lanes = 2;
    roster_->most_exchanges = 1;
    const auto fill = [&] {
        // Hundreds that load at once on a few cores would keep the living from running for seconds.
        constexpr std::size_t kAtOnce = 16;
        while (ranks_.size() < size) {
            start(host(0), {.calls = false, .user = random_() % 2 == 0 ? kNobody : 0}, 0, kQuickStart);
            if (ranks_.size() % kAtOnce == 0 && !all_come_up()) return false;
        }
        return all_come_up();
    };
    start(host(0), {}, 0, kQuickStart);
    start(host(0), {.user = kNobody}, 1, kQuickStart);
    ASSERT_TRUE(fill() && all_exchange(1));
    for (std::size_t i = 0; i < size / 4; ++i)
        kill(std::next(ranks_.begin(), static_cast<std::ptrdiff_t>(2 + random_() % (ranks_.size() - 2)))->first);
    ASSERT_TRUE(fill() && all_exchange(1));

    std::set<std::string> places;
    for (const auto& [number, rank] : ranks_) places.insert(place(number));
    EXPECT_EQ(places.size(), size);
    std::set<std::string> addresses;
    for (std::size_t number = 0; number < roster_->size; ++number) {
        EXPECT_TRUE(address(number).starts_with(TwoHosts::kServerKernel)) << address(number);
        EXPECT_TRUE(addresses.insert(address(number)).second) << address(number) << " was given twice";
    }
    kill(0);
    kill(1);
    while (!ranks_.empty()) kill(ranks_.begin()->first);
    EXPECT_EQ(host(0).shell(list_files), files);
}

TEST_F(Cluster, OnlyOneUsersProcessesShareMemory) {
    const std::size_t caller = start(host(0), {}, 0, kQuickStart);
    start(host(0), {.user = kNobody}, 1, kQuickStart);
    ASSERT_TRUE(all_exchange(500));
    ASSERT_TRUE(await([&] { return entry(caller).network_packets >= 500; }));
    EXPECT_EQ(entry(caller).shared_memory_packets, 0U);
    start(host(0), {.calls = false}, 2, kQuickStart);
    EXPECT_TRUE(await([&] { return entry(caller).shared_memory_packets > 0; }));
}

TEST_F(Cluster, AForkedChildHoldsNoAddressAndItsExitDisturbsNothing) {
    const std::size_t parent = start(host(0), {.calls = false, .forks = true});
    ASSERT_TRUE(all_come_up());
    const std::size_t neighbour = start(host(0), {}, 0);
    start(host(1), {}, 1);
    ASSERT_TRUE(all_exchange(kWarm));
    EXPECT_TRUE(await([&] { return entry(neighbour).shared_memory_packets > 0; }));

    kill(parent);
    const std::size_t heir = start(host(0), {}, 2);
    EXPECT_TRUE(all_exchange(kWarm));
    EXPECT_EQ(place(heir), place(parent));
    EXPECT_TRUE(await([&] { return entry(heir).shared_memory_packets > 0; }));
    ASSERT_GT(entry(parent).child, 0);
    EXPECT_EQ(::kill(entry(parent).child, SIGKILL), 0) << "the child was not there all along";
}

TEST_F(Cluster, ErrorsNameTheirFix) {
    const std::string two_slots = "port udp:65534 interface eth0 telemetry off";
    for (int i = 0; i < 2; ++i) start(host(0), {.calls = false}, 0, two_slots);
    ASSERT_TRUE(all_come_up());
    const Outcome full = run(enrol(host(0), {}, 0, two_slots));
    EXPECT_TRUE(full.status == 1 && full.says("198.18.1.101 has no free endpoint number") &&
                full.says("stop a process, or choose another address"))
        << full;
    const Outcome wrong = run(enrol(host(0), {}, 0, "port udp interface eth7"));
    EXPECT_TRUE(wrong.status == 1 && wrong.says("'eth7'") && wrong.says("write one of auto, lo, eth0")) << wrong;
}

TEST_F(Cluster, TheInterfaceIsThatOfTheDefaultRouteOrTheOneRealOne) {
    host(0).cable("docker0", host(1), "guest");
    host(0).shell("ip address add 198.18.17.1/24 dev docker0");
    EXPECT_EQ(address_found(), "198.18.1.101");
    host(0).shell("ip route add default via 198.18.17.2");
    EXPECT_EQ(address_found(), "198.18.1.101");

    host(0).cable("eth1", host(1), "eth1");
    host(0).shell("ip address add 198.18.2.101/24 dev eth1; ip route replace default via 198.18.2.102");
    ASSERT_TRUE(eventually([&] { return is_up(0, "eth1"); }));
    EXPECT_EQ(address_found(), "198.18.2.101");
    host(0).shell("ip link delete eth0; ip link delete eth1");
    EXPECT_EQ(address_found(), "127.0.0.1");
}

}  // namespace
}  // namespace spindrift::testing
