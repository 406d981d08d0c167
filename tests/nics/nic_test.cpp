// What no emulated NIC does, on a driver that behaves as real ones do.
#include <gtest/gtest.h>
#include <rte_ethdev.h>
#include <sched.h>

#include <thread>

#include "drivers/link.hpp"
#include "tests/nics/test_nic.hpp"
#include "tests/runtime/harness.hpp"
#include "tests/support/network.hpp"
#include "wire/framer.hpp"

namespace spindrift::testing {
namespace {

constexpr std::size_t kBytes = 600000;

Node node_on(const std::string& port, const std::string& address, Node::Options options = {}) {
    options.insert(options.end(), {{"port", port}, {"progress", "inline"}, {"linger", "1ms"}, {"peer-timeout", "60s"}});
    if (!address.empty()) options.emplace_back("address", address);
    return Node{options};
}

std::vector<Endpoint> endpoints_of(Node& node, std::size_t count) {
    std::vector<Endpoint> all;
    while (all.size() < count) all.push_back(node.open_endpoint());
    return all;
}

// A plain NIC, cabled to the one under test.
struct Cabled {
    explicit Cabled(Traits traits = {}) : nic{std::move(traits)} { nic.cable(far); }

    Node open_near(Node::Options options = {}) const {
        return node_on(nic.port(), v6 ? "2001:db8::1/64" : "198.18.1.1/24", std::move(options));
    }
    Node open_far(Node::Options options = {}) const {
        return node_on(far.port(), v6 ? "2001:db8::2/64" : "198.18.1.2/24", std::move(options));
    }

    // The share of a transfer's bytes that arrived on that queue.
    double share_of_queue(Pair& pair, std::size_t queue) const {
        const std::vector<std::uint64_t> before = nic.seen().bytes_by_queue;
        EXPECT_TRUE(pair.round_trip(kBytes));
        const std::vector<std::uint64_t> after = nic.seen().bytes_by_queue;
        double all = 0;
        for (std::size_t each = 0; each < after.size(); ++each) all += static_cast<double>(after[each] - before[each]);
        return static_cast<double>(after[queue] - before[queue]) / all;
    }

    TestNic nic;
    TestNic far;
    bool v6 = false;
};

port::Link link_on(const TestNic& nic, const settings::GivenSettings& more = {}) {
    settings::GivenSettings given{{"port", nic.port()}, {"address", "198.18.1.1/24"}};
    given.insert(given.end(), more.begin(), more.end());
    return drivers::open_link(settings::load_settings(given));
}

std::vector<std::byte> udp_frame(const MacAddress& to, std::uint16_t source_port, std::uint16_t port = 4793) {
    const wire::Framer framer{{.destination_mac = to,
                               .source = *IpAddress::parse("198.18.1.9"),
                               .destination = *IpAddress::parse("198.18.1.1")},
                              {.udp_port = port}};
    std::vector<std::byte> frame(200);
    frame.resize(framer.finish(frame.data(), framer.body(frame.data()) + 20, {source_port}));
    return frame;
}

port::PortCounters counters_of(const port::Port& queue) {
    port::PortCounters counters;
    queue.add_counters(counters);
    return counters;
}

TEST(Steering, PutsEachEndpointsDataOnItsOwnQueueWithAndWithoutAKey) {
    const TemporaryFolder folder;
    ASSERT_EQ(run_tool("keygen " + folder.path("key")).status, 0);
    for (const bool v6 : {false, true}) {
        for (const bool keyed : {false, true}) {
            Cabled cabled;
            cabled.v6 = v6;
            const auto options = [&](const char* workers) {
                return keyed ? Node::Options{{"workers", workers}, {"key-file", folder.path("key")}}
                             : Node::Options{{"workers", workers}};
            };
            Node near = cabled.open_near(options("3"));
            const Endpoint sender = cabled.open_far(options("1")).open_endpoint();
            EXPECT_PRED_FORMAT2(::testing::IsSubstring, "3 queues, steering by RSS", near.info().description);
            const std::vector<Endpoint> targets = endpoints_of(near, 3);
            for (std::size_t number = 0; number < targets.size(); ++number) {
                Pair pair{sender, targets[number]};
                EXPECT_GT(cabled.share_of_queue(pair, number), 0.95) << v6 << keyed << number;
            }
        }
    }
}

TEST(Steering, SpreadsASenderThatNamesNoEndpoint) {
    TestNic nic;
    const port::Link link = link_on(nic, {{"workers", "4"}});
    for (std::uint16_t port = 61440; port < 61472; ++port) nic.arrive(udp_frame(link[0].info.mac, port));
    for (const auto& queue : link[0].queues) {
        EXPECT_EQ(queue->receive({}).size(), 8U);
        queue->release();
    }
}

TEST(Steering, LeavesEveryPathToASwitchThatXorsBytes) {
    std::set<int> folded;
    for (int entropy = 0; entropy < 256; ++entropy) {
        const std::uint16_t port = wire::SourcePorts::naming(5).of_path(static_cast<std::uint8_t>(entropy));
        folded.insert((port ^ port >> 8) & 0xff);
    }
    EXPECT_EQ(folded.size(), 256U);
}

TEST(Steering, FallsBackToSoftwareAndSaysSo) {
    for (const auto& [traits, words] :
         {std::pair{Traits{.takes_rss_key = false}, "2 queues, RSS on ports, steering in software"},
          {Traits{.hashes_udp = false}, "2 queues, steering in software"}}) {
        const Cabled cabled{traits};
        Node near = cabled.open_near({{"workers", "2"}});
        EXPECT_PRED_FORMAT2(::testing::IsSubstring, words, near.info().description);
        EXPECT_EQ(cabled.nic.seen().rss_types, traits.hashes_udp ? RTE_ETH_RSS_NONFRAG_IPV4_UDP : 0);
        const std::vector<Endpoint> targets = endpoints_of(near, 2);
        EXPECT_TRUE((Pair{cabled.open_far().open_endpoint(), targets[1]}.round_trip(kBytes)));
    }
}

TEST(Steering, ClaimsNoRssBehindACsigTag) {
    const TestNic nic;
    const port::Link link = link_on(nic, {{"workers", "2"}, {"csig", "compact"}});
    EXPECT_PRED_FORMAT2(::testing::IsSubstring, "2 queues, steering in software", link[0].info.description);
}

TEST(Start, UsesOnlyTheQueuesThatWork) {
    for (const auto& [traits, words] : {std::pair{Traits{.wants_power_of_two = true}, "2 queues shared by 3 workers"},
                                        {Traits{.sending_queues = 1}, "1 queue shared by 3 workers"}}) {
        const Cabled cabled{traits};
        Node near = cabled.open_near({{"workers", "3"}});
        EXPECT_PRED_FORMAT2(::testing::IsSubstring, words, near.info().description);
        const Endpoint sender = cabled.open_far().open_endpoint();
        for (const Endpoint& target : endpoints_of(near, 3)) EXPECT_TRUE((Pair{sender, target}.round_trip(kBytes)));
    }
}

TEST(Start, HasBuffersLeftWhenEveryRingIsFull) {
    const Cabled cabled{{.hoards = true}};
    EXPECT_TRUE((Pair{cabled.open_near().open_endpoint(), cabled.open_far().open_endpoint()}.round_trip(kBytes)));
}

TEST(Start, RefusesANicThatSendsNothing) {
    const TestNic nic{{.sending_queues = 0}};
    EXPECT_REFUSED(link_on(nic), "sends nothing");
}

TEST(Start, CarriesJumboFramesOnAVlanEvenInChainedBuffers) {
    const Cabled cabled{{.chains = true}};
    const Node::Options options{{"payload-mtu", "4096"}, {"vlan", "7"}};
    Pair pair{cabled.open_far(options).open_endpoint(), cabled.open_near(options).open_endpoint()};
    EXPECT_TRUE(pair.round_trip(kBytes));
    EXPECT_EQ(pair.count("payload_mtu_lowered"), 0U);
}

TEST(Start, LeavesRoomForACsigTag) {
    for (const char* form : {"compact", "wide"}) {
        const Cabled cabled;
        const Node::Options options{{"csig", form}, {"vlan", "7"}};
        Pair pair{cabled.open_far(options).open_endpoint(), cabled.open_near(options).open_endpoint()};
        EXPECT_TRUE(pair.round_trip(kBytes));
        EXPECT_EQ(pair.count("payload_mtu_lowered") + pair.count("drop_oversize"), 0U);
    }
}

TEST(Offloads, NoneThatDoesNotPayIsTurnedOn) {
    const TestNic nic{{.offers_timestamps = true}};
    const port::Link link = link_on(nic);
    EXPECT_EQ(nic.seen().rx_offloads, 0U);
}

TEST(Offloads, ATimestampGivesTheArrivalWithoutAReadingOfTheClock) {
    TestNic nic{{.offers_timestamps = true, .has_clock = true}};
    const port::Link link = link_on(nic);
    port::Port& queue = *link[0].queues[0];
    const Clock clock;
    nic.forget_callers();
    queue.receive(clock.now());
    ASSERT_TRUE(eventually([&] { return nic.seen().clock_readings > 8; }));
    const Time before = clock.now();
    nic.arrive(udp_frame(link[0].info.mac, 1));
    const Time after = clock.now();
    std::this_thread::sleep_for(100ms);
    const Time arrived = queue.receive(clock.now()).front().arrived;
    queue.release();
    EXPECT_GT(arrived, before - 1ms);
    EXPECT_LT(arrived, after + 1ms);
    EXPECT_EQ(nic.seen().callers, std::set<std::string>{"spindrift-nic"});
}

TEST(Rails, OnlyAFurtherOneNeedsPromiscuousMode) {
    const TestNic first;
    const TestNic second{{.refuses_promiscuous = true}};
    EXPECT_REFUSED(node_on(first.port() + ',' + second.port(), "198.18.1.1/24"), "refuses promiscuous mode");
    EXPECT_FALSE(first.seen().promiscuous);
}

TEST(Rails, LearnOfTheirLinksFromOneThreadAndCountOnlyRealChanges) {
    std::array<Cabled, 2> rails;
    const auto open = [&](TestNic Cabled::*end, const char* address) {
        return node_on((rails[0].*end).port() + ',' + (rails[1].*end).port(), address,
                       {{"workers", "2"}, {"paths", "oblivious"}});
    };
    Pair pair{open(&Cabled::nic, "198.18.1.1/24").open_endpoint(), open(&Cabled::far, "198.18.1.2/24").open_endpoint()};
    rails[1].nic.forget_callers();
    EXPECT_TRUE(pair.round_trip(kBytes));
    EXPECT_EQ(pair.count("rail_changes"), 0U);
    EXPECT_GT(rails[1].far.seen().bytes_by_queue[0], kBytes / 8);
    rails[1].nic.set_link(false);
    EXPECT_TRUE(eventually([&] { return pair.round_trip(kBytes) && pair.count("rail_changes") == 1; }));
    EXPECT_EQ(rails[1].nic.seen().callers, std::set<std::string>{"spindrift-nic"});
}

TEST(Rails, AreDownWhenEveryLinkIsEvenBeforeAPoll) {
    std::array<TestNic, 2> nics;
    const port::Link link = drivers::open_link(
        settings::load_settings({{"port", nics[0].port() + ',' + nics[1].port()}, {"address", "198.18.1.1/24"}}));
    EXPECT_TRUE(link[0].queues[0]->link_up());
    for (TestNic& nic : nics) nic.set_link(false);
    EXPECT_TRUE(eventually([&] { return !link[0].queues[0]->link_up(); }));
}

TEST(Counters, TheNicsDropsCountOnceAndOutliveAReset) {
    TestNic nic;
    const port::Link link = link_on(nic, {{"workers", "2"}});
    const auto overflow = [&] {
        for (int frame = 0; frame < 1024 + 5; ++frame) nic.arrive(udp_frame(link[0].info.mac, 0));
    };
    overflow();
    EXPECT_TRUE(eventually([&] { return counters_of(*link[0].queues[0]).drop_port == 5; }));
    nic.lose_state(0);
    ASSERT_TRUE(eventually([&] { return counters_of(*link[0].queues[0]).port_resets == 1; }));
    overflow();
    EXPECT_TRUE(eventually([&] { return counters_of(*link[0].queues[0]).drop_port == 10; }));
    EXPECT_EQ(counters_of(*link[0].queues[1]).drop_port, 0U);
}

TEST(Reset, UnderTrafficFailsNothingAndRestoresEverySetting) {
    Cabled cabled;
    const Node::Options options{{"payload-mtu", "4096"}, {"vlan", "7"}, {"workers", "3"}};
    Node near = cabled.open_near(options);
    const std::vector<Endpoint> targets = endpoints_of(near, 3);
    Pair pair{cabled.open_far(options).open_endpoint(), targets[2]};
    EXPECT_TRUE(pair.round_trip(kBytes));
    for (const unsigned failing_resets : {0, 2}) {
        cabled.nic.lose_state(failing_resets);
        EXPECT_TRUE(pair.round_trip(kBytes));
    }
    EXPECT_GT(cabled.share_of_queue(pair, 2), 0.95);
    EXPECT_EQ(targets[0].counters().at("port_resets"), 2U);
    EXPECT_EQ(cabled.nic.seen().mtu, 4352);
    EXPECT_EQ(cabled.nic.seen().bursts_while_stopped, 0U);
}

TEST(Reset, ThatOnlyTheDriversTimerReportsIsSeen) {
    TestNic nic{{.reports_from_timer = true}};
    const port::Link link = link_on(nic);
    for (const std::uint64_t resets : {1, 2}) {
        nic.lose_state(0);
        EXPECT_TRUE(eventually([&] { return counters_of(*link[0].queues[0]).port_resets == resets; }));
    }
}

TEST(Reset, WaitsUntilEveryQueueIsBack) {
    TestNic nic;
    const port::Link link = link_on(nic, {{"workers", "2"}});
    nic.set_queues(1);
    nic.lose_state(0);
    ASSERT_TRUE(eventually([&] { return nic.seen().resets_tried > 1; }));
    EXPECT_EQ(counters_of(*link[0].queues[0]).port_resets, 0U);
    nic.set_queues(2);
    EXPECT_TRUE(eventually([&] { return counters_of(*link[0].queues[0]).port_resets == 1; }));
}

TEST(Reset, ThatNeverSucceedsDoesNotHoldUpClosing) {
    TestNic nic;
    const port::Link link = link_on(nic);
    nic.lose_state(1000000);
    ASSERT_TRUE(eventually([&] { return nic.seen().resets_tried > 1; }));
    EXPECT_FALSE(link[0].queues[0]->link_up());
    EXPECT_TRUE(link[0].queues[0]->receive({}).empty());
}

// The test's thread moves to a network namespace of its own, where the kernel has k0.
class BesideTheKernel : public ::testing::Test {
protected:
    void SetUp() override {
        SKIP_WITHOUT_HOSTS();
        ASSERT_EQ(unshare(CLONE_NEWNET), 0);
        const Outcome made = run({"sh", "-ec",
                                  "ip link add k0 mtu 9000 up type veth peer k1 mtu 9000; ip link set k1 up arp off; "
                                  "ip address add 198.18.1.1/24 dev k0; ip address add 2001:db8::1/64 dev k0 nodad"});
        ASSERT_EQ(made.status, 0) << made;
    }

    const Traits mlx5_{.interface = "k0", .interface_peer = "k1"};
};

TEST_F(BesideTheKernel, TakesOnlyItsOwnTrafficAndLeavesTheMtu) {
    TestNic nic{mlx5_};
    const port::Link link = link_on(nic);
    const std::vector<std::byte> for_the_host = udp_frame(link[0].info.mac, 50000, 53);
    for (int life = 0; life < 2; ++life) {
        nic.arrive(udp_frame(link[0].info.mac, 50000));
        nic.arrive(for_the_host);
        EXPECT_EQ(nic.seen().for_kernel, std::vector(life + 1, for_the_host));
        EXPECT_EQ(nic.seen().mtu, 9000);
        nic.lose_state(0);
        ASSERT_TRUE(eventually([&] { return counters_of(*link[0].queues[0]).port_resets == life + 1U; }));
    }
    EXPECT_EQ(link[0].info.mtu, 9000U);
    EXPECT_FALSE(nic.seen().promiscuous);
}

TEST_F(BesideTheKernel, FindsNeighboursAndSteersOnTheKernelsAddressOrItsOwn) {
    for (const std::string address : {"", "198.18.1.7/24", "2001:db8::1/64", "2001:db8::7/64"}) {
        Cabled cabled{mlx5_};
        cabled.v6 = address.starts_with("2001");
        Node near = node_on(cabled.nic.port(), address, {{"workers", "3"}, {"payload-mtu", "1024"}});
        const std::vector<Endpoint> targets = endpoints_of(near, 3);
        Pair pair{cabled.open_far().open_endpoint(), targets[1]};
        EXPECT_GT(cabled.share_of_queue(pair, 1), 0.95) << address;
    }
}

TEST_F(BesideTheKernel, AFloodOfArpDoesNotStarveTheQueue) {
    TestNic nic{mlx5_};
    const port::Link link = link_on(nic);
    std::vector<std::byte> arp(60, std::byte{0xff});
    store_be(&arp[12], wire::kEtherTypeArp);
    for (int frame = 0; frame < 50; ++frame) nic.arrive(arp);
    const std::vector<std::byte> ours = udp_frame(link[0].info.mac, 50000);
    nic.arrive(ours);
    for (const std::size_t size : {arp.size(), ours.size(), arp.size()}) {
        const auto burst = link[0].queues[0]->receive({});
        ASSERT_EQ(burst.size(), 1U);
        EXPECT_EQ(burst[0].frame.size(), size);
        link[0].queues[0]->release();
    }
}

TEST_F(BesideTheKernel, RefusesWhatWouldTakeTheHostsTraffic) {
    Traits traits = mlx5_;
    traits.isolates = false;
    const TestNic greedy{traits};
    EXPECT_REFUSED(link_on(greedy), "cannot isolate flows: use af_xdp:k0");
    const TestNic nic{mlx5_};
    EXPECT_REFUSED(link_on(nic, {{"profile", "local"}}), "use af_xdp:k0");
    const TestNic first{mlx5_};
    const TestNic second{mlx5_};
    const port::Link held = link_on(first);
    EXPECT_REFUSED(link_on(second), "in use by another process");
}

}  // namespace
}  // namespace spindrift::testing
