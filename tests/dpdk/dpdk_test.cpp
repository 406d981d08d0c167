// DPDK's ports in this process.
#include <gtest/gtest.h>
#include <sys/wait.h>

#include <csignal>

#include "drivers/dpdk/eal.hpp"
#include "drivers/link.hpp"
#include "settings/cpus.hpp"
#include "tests/runtime/harness.hpp"
#include "tests/support/allocations.hpp"
#include "tests/support/process.hpp"

namespace spindrift::testing {
namespace {

Node inline_node(Node::Options options = {}) {
    options.insert(options.end(), {{"progress", "inline"}, {"linger", "1ms"}, {"peer-timeout", "60s"}});
    return Node{options};
}

// First in the file, so that it is the one that starts EAL.
TEST(Guest, LeavesTheCallersCpusAndSignalsAlone) {
    const auto handlers = [] {
        std::vector<void (*)(int)> all;
        for (int number = 1; number < NSIG; ++number) {
            struct sigaction action {};
            sigaction(number, nullptr, &action);
            all.push_back(action.sa_handler);
        }
        return all;
    };
    const auto cpus = settings::caller_cpus();
    const auto before = handlers();
    const Node node{{{"eal", "-l " + std::to_string(cpus.back())}, {"progress", "worker"}}};
    EXPECT_EQ(settings::caller_cpus(), cpus);
    EXPECT_EQ(handlers(), before);
}

TEST(Guest, KeepsWorkingAfterAFork) {
    Node node = inline_node();
    Pair pair{node};
    const pid_t child = fork();
    if (child == 0) _exit(0);
    EXPECT_TRUE(pair.round_trip(100000));
    EXPECT_EQ(waitpid(child, nullptr, 0), child);
}

TEST(Guest, OpensAndClosesMoreNodesThanDpdkHasPortsWithEveryBufferReturned) {
    LogRecorder log;
    Node other = inline_node();
    Pair bystander{other};
    for (int life = 0; life < 20; ++life) {
        Node node = life % 2 == 0 ? inline_node() : inline_node({{"eal", "--vdev=net_ring0"}});
        Pair pair{node};
        ASSERT_TRUE(pair.round_trip(10000));
        ASSERT_EQ(pair.initiator.post(op::write(pair.remote, 0, pair.memory)), SPINDRIFT_OK);  // left in the ring
        pair.initiator.shut_down();
    }
    EXPECT_TRUE(bystander.round_trip(10000));
    EXPECT_FALSE(log.saw("not back in their pool"));
}

TEST(Ring, KeepsWhatAFullRingRefusesAndDropsOnlyWhatIsTooLong) {
    const port::Link link = drivers::open_link({});
    port::Port& near = *link[0].queues[0];
    port::Port& far = *link[1].queues[0];
    const std::span<port::TxSlot> too_long = near.lend().first(1);
    too_long[0].length = link[0].info.mtu + port::kLinkHeaderBytes + 1;
    near.transmit_run({{}, too_long}, {});
    std::uint32_t sent = 0;
    for (auto slots = near.lend(); !slots.empty(); slots = near.lend()) {
        for (port::TxSlot& slot : slots) {
            store_be(slot.data, sent++);
            slot.length = 64;
        }
        near.transmit_run({{}, slots}, {});
    }
    EXPECT_FALSE(near.drained());

    std::uint32_t received = 0;
    for (auto burst = far.receive({}); !burst.empty(); burst = far.receive({})) {
        for (const port::RxPacket& packet : burst) ASSERT_EQ(load_be<std::uint32_t>(packet.frame.data()), received++);
        far.release();
        near.receive({});
    }
    EXPECT_EQ(received, sent);
    port::PortCounters counters;
    near.add_counters(counters);
    EXPECT_EQ(counters.drop_oversize, 1U);
    EXPECT_EQ(counters.tx_deferred, 1U);
}

TEST(Ring, SendsNoSlotThatIsEmptyOrInNoRunAndLosesNoBuffer) {
    LogRecorder log;
    {
        const port::Link link = drivers::open_link({});
        port::Port& near = *link[0].queues[0];
        port::Port& far = *link[1].queues[0];
        for (std::uint32_t first = 0; first < 20000; first += 6) {
            const std::span<port::TxSlot> slots = near.lend();
            ASSERT_EQ(slots.size(), port::kBurst);
            for (std::uint32_t i = 0; i < 6; ++i) {
                store_be(slots[i].data, first + i);
                slots[i].length = i == 2 ? 0 : 64;
            }
            near.transmit(std::array<port::TxRun, 2>{{{{}, slots.subspan(1, 3)}, {{}, slots.subspan(5, 1)}}}, {});
            std::vector<std::uint32_t> arrived;
            for (const port::RxPacket& packet : far.receive({}))
                arrived.push_back(load_be<std::uint32_t>(packet.frame.data()));
            far.release();
            ASSERT_EQ(arrived, (std::vector{first + 1, first + 3, first + 5}));
        }
    }
    EXPECT_FALSE(log.saw("not back in their pool"));
}

TEST(Ring, AFrameArrivedNoEarlierThanTheLastPollThatEmptiedTheQueue) {
    const port::Link link = drivers::open_link({});
    port::Port& far = *link[1].queues[0];
    far.receive(time_at(100));
    const auto send = [&near = *link[0].queues[0]](std::size_t count) {
        const std::span<port::TxSlot> slots = near.lend().first(count);
        for (port::TxSlot& slot : slots) slot.length = 64;
        near.transmit_run({{}, slots}, {});
    };
    const auto arrival = [&](std::int64_t now) {
        const Time arrived = far.receive(time_at(now)).front().arrived;
        far.release();
        return nanoseconds_of(arrived);
    };
    send(port::kBurst);
    send(1);
    EXPECT_EQ(arrival(200), 100);
    EXPECT_EQ(arrival(300), 100);
    send(1);
    EXPECT_EQ(arrival(400), 300);
}

TEST(Ring, CarriesWorkersAndRails) {
    Node node = inline_node({{"port", "ring,ring"}, {"workers", "2"}});
    Pair first{node};
    Pair second{node};
    EXPECT_TRUE(first.round_trip(1 << 20));
    EXPECT_TRUE((Pair{first.initiator, second.target}.round_trip(1 << 20)));
    EXPECT_PRED_FORMAT2(::testing::IsSubstring, "2 queues, steering in software", node.info().description);
}

TEST(Ring, AllocatesNothingAfterStartUp) {
    for (const char* faults : {"0", "0.02"}) {
        Node node = inline_node({{"loss", faults}, {"reorder", faults}, {"endpoints", faults[1] == 0 ? "1" : "2"}});
        Pair pair{node};
        std::vector<std::byte> local(200000);
        const AllocationCounter allocations;
        for (const Op& op : {op::write(pair.remote, 0, local), op::read(pair.remote, 0, local),
                             op::fetch_atomic(pair.remote, 0, SPINDRIFT_ADD, 1.0)}) {
            for (int i = 0; i < 20; ++i) ASSERT_EQ(pair.finish(op).status, SPINDRIFT_OK);
        }
        EXPECT_EQ(allocations.count(), 0U);
    }
}

TEST(Memif, EitherEndMayRestartAndAStaleSocketIsReplaced) {
    const TemporaryFolder folder;
    const auto open = [&](const char* address) {
        return inline_node({{"port", "memif:" + folder.path("m.sock")}, {"address", address}}).open_endpoint();
    };
    // The first operation after a restart may be told of it.
    const auto works = [](const Endpoint& from, const Endpoint& to) {
        Pair pair{from, to};
        return pair.round_trip(300000) || pair.round_trip(300000);
    };
    std::optional listener{open("198.18.1.1")};
    std::optional caller{open("198.18.1.2")};
    EXPECT_TRUE(works(*caller, *listener));
    caller.reset();
    caller = open("198.18.1.2");
    EXPECT_TRUE(works(*caller, *listener));

    ASSERT_EQ(link(folder.path("m.sock").c_str(), folder.path("stale").c_str()), 0);
    listener.reset();
    ASSERT_EQ(rename(folder.path("stale").c_str(), folder.path("m.sock").c_str()), 0);
    listener = open("198.18.1.1");
    EXPECT_TRUE(works(*caller, *listener));
}

TEST(Ports, AWrongOneIsRefusedWithItsFix) {
    const TemporaryFolder folder;
    const auto open = [](const std::string& port) { inline_node({{"port", port}}); };
    EXPECT_REFUSED(open("rign"), "did you mean 'ring'");
    EXPECT_REFUSED(open("memif"), "memif:SOCKET");
    EXPECT_REFUSED(open("af_packet:nothing0"), "there is no interface 'nothing0'");
    EXPECT_REFUSED(open("00ff:fe:1f.7"), "there is no PCI device");
    EXPECT_REFUSED(open("memif:" + folder.write("notes", "mine")), "is not a socket");
    EXPECT_EQ(folder.read("notes"), "mine");
    EXPECT_REFUSED(open("memif:" + folder.path("m")), "needs the setting address");
    EXPECT_REFUSED(open("ring,memif:" + folder.path("m")), "a single end");
    EXPECT_REFUSED(inline_node({{"eal", "--vdev=net_nothing0"}}), "cannot open 'net_nothing0'");
    EXPECT_REFUSED(inline_node({{"eal", "--help"}}), "dpdk-testpmd --help");
    const Node holder = inline_node({{"eal", "--vdev=net_ring0"}});
    EXPECT_REFUSED(inline_node({{"eal", "--vdev=net_ring0"}}), "already in use");
}

TEST(Eal, GetsOnlyWhatItNeedsAndWhatTheUserGave) {
    const auto line = [](std::string_view given, bool hardware) {
        return dpdk::EalArguments{words(given)}.command_line(hardware ? Words{"3b:00.0"} : Words{},
                                                             std::vector<unsigned>{2, 3});
    };
    const auto has = [](const Words& all, const char* word) { return std::ranges::count(all, word) == 1; };
    const Words plain = line("-l 0-1 --no-huge --vdev net_ring0 -n 4", false);
    for (const char* word : {"--lcores=0@(2,3)", "--no-huge", "--no-pci", "--no-shconf", "-n"})
        EXPECT_TRUE(has(plain, word)) << word;
    for (const char* word : {"-l", "0-1", "net_ring0"}) EXPECT_FALSE(has(plain, word)) << word;
    EXPECT_TRUE(has(line("", true), "--in-memory"));
    EXPECT_TRUE(has(line("", true), "--allow=3b:00.0"));
    EXPECT_FALSE(has(line("", true), "--no-huge"));
    EXPECT_FALSE(has(line("--huge-dir=/mnt", false), "--no-huge"));
}

}  // namespace
}  // namespace spindrift::testing
