// One thread, ports in memory and a clock that moves only when it is read.
#include <gtest/gtest.h>

#include <cmath>
#include <set>

#include "port/faults.hpp"
#include "port/rails.hpp"
#include "runtime/worker.hpp"
#include "spindrift/messages.h"
#include "tests/runtime/harness.hpp"
#include "tests/support/process.hpp"

namespace spindrift::testing {
namespace {

using port::Link;

Node stepped_node(Link link, Node::Options options = {}) {
    options.insert(options.begin(), {{"progress", "inline"}, {"linger", "20us"}});
    return open_node(std::move(link), options, 200ns);
}

class Runtime : public ::testing::Test {
protected:
    Pair& open(const Node::Options& options = {}) {
        node.emplace(stepped_node(link_over({cable}), options));
        return opened.emplace(*node);
    }

    std::shared_ptr<Cable> cable = std::make_shared<Cable>();
    std::optional<Node> node;
    std::optional<Pair> opened;
};

TEST_F(Runtime, APostReachesTheWireInTheSameCall) {
    Pair& pair = open();
    ASSERT_EQ(pair.initiator.post(op::write(pair.remote, 0, {})), SPINDRIFT_OK);
    EXPECT_EQ(cable->carried, 1U);
}

TEST_F(Runtime, BackPressureDelaysFramesAndResendsNone) {
    Pair& pair = open();
    cable->room = 0;
    ASSERT_EQ(pair.initiator.post(op::write(pair.remote, 0, {})), SPINDRIFT_OK);
    EXPECT_FALSE(pair.initiator.wait(40us));
    cable->room = 3;
    EXPECT_EQ(pair.next().status, SPINDRIFT_OK);
    EXPECT_TRUE(pair.round_trip(1 << 20));
    EXPECT_EQ(pair.count("retransmits"), 0U);
}

TEST_F(Runtime, EveryFaultStrikesAndNoByteIsWrong) {
    Pair& pair = open({{"config", source_path("config/lossy.toml")}, {"mark", "5%"}});
    for (const std::size_t size : {0, 1, 4096, 4097, 1 << 20}) EXPECT_TRUE(pair.round_trip(size)) << size;
    for (const char* counter :
         {"link_lost", "link_duplicated", "link_reordered", "link_corrupted", "link_marked", "retransmits"}) {
        EXPECT_GT(pair.count(counter), 0U) << counter;
    }
}

TEST_F(Runtime, WorksOverIpv6WithAVlanAndNoUdp) {
    Pair& pair = open({{"address", "fd00::ff/64"}, {"vlan", "7"}, {"encapsulation", "ip"}});
    EXPECT_EQ(pair.target.address(), "fd00::100");
    EXPECT_TRUE(pair.round_trip(10000));
    EXPECT_REFUSED(pair.initiator.add_peer("198.18.0.2"), "one IP version");
}

TEST_F(Runtime, ASilentPeerFailsAtThePeerTimeout) {
    Pair& pair = open({{"peer-timeout", "2ms"}});
    cable->swallows = true;
    EXPECT_EQ(pair.finish(op::write(pair.remote, 0, {})).status, SPINDRIFT_PEER_TIMEOUT);
}

TEST_F(Runtime, ADeadlineHoldsForAProgramThatPollsSeldomAndAlwaysFindsAFrame) {
    node.emplace(open_node(link_over({cable}), {{"progress", "inline"}}, 100us));
    Pair& pair = opened.emplace(*node);
    ASSERT_TRUE(pair.round_trip(8));
    Op receive = op::receive_message({});
    receive.timeout_ns = 1000;
    ASSERT_EQ(pair.initiator.post(receive), SPINDRIFT_OK);
    int timed_out = 0;
    for (int polls = 0; polls < 3; ++polls) {
        ASSERT_EQ(pair.initiator.post(op::write(pair.remote, 0, {})), SPINDRIFT_OK);
        pair.target.poll({});
        pair.target.poll({});
        std::array<Completion, 4> done{};
        for (const Completion& each : std::span{done}.first(pair.initiator.poll(done)))
            timed_out += each.status == SPINDRIFT_TIMED_OUT ? 1 : 0;
    }
    EXPECT_EQ(timed_out, 1);
}

TEST_F(Runtime, AClassKeepsToItsRateLimit) {
    Pair& pair = open({{"class-gbps", "0,0.5"}});
    Op write = op::write(pair.remote, 0, std::span{pair.memory}.last(1 << 18));
    write.traffic_class = 1;
    const auto now = [&] { return pair.initiator.get()->endpoint.control([](auto&, Time time) { return time; }); };
    const Time start = now();
    EXPECT_EQ(pair.finish(write).status, SPINDRIFT_OK);
    EXPECT_NEAR(static_cast<double>((now() - start).count()), (1 << 18) * 8 / 0.5, 0.8e6);
}

TEST_F(Runtime, AnotherJobIsRefused) {
    Link first = link_over({cable});
    Link second;
    second.push_back(std::move(first.back()));
    first.pop_back();
    Pair pair{stepped_node(std::move(first), {{"address", "198.18.0.1"}, {"job", "1"}}).open_endpoint(),
              stepped_node(std::move(second), {{"address", "198.18.0.2"}, {"job", "2"}}).open_endpoint()};
    EXPECT_EQ(pair.finish(op::atomic(pair.remote, 0, SPINDRIFT_ADD, 1)).status, SPINDRIFT_BAD_JOB);
    EXPECT_EQ(pair.memory[0], std::byte{0});
}

TEST_F(Runtime, AnEndpointOpensAgainWithNothingOfItsOldLife) {
    node.emplace(stepped_node(link_over({cable})));
    Endpoint initiator = node->open_endpoint();
    std::optional<Pair> pair{std::in_place, initiator, *node};
    EXPECT_REFUSED(node->open_endpoint(), "raise the setting endpoints");
    ASSERT_TRUE(pair->round_trip(100));
    const Remote old = pair->remote;
    pair.reset();
    pair.emplace(initiator, *node);
    EXPECT_EQ(pair->target.counters().at("tx_packets"), 0U);
    EXPECT_EQ(pair->finish(op::write(old, 0, {})).status, SPINDRIFT_PEER_RESET);
    EXPECT_EQ(pair->finish(op::write(old, 0, std::span{pair->memory}.last(8))).status, SPINDRIFT_BAD_KEY);
    EXPECT_TRUE(pair->round_trip(100));
}

TEST_F(Runtime, ADamagedHandleIsRefused) {
    Pair& pair = open();
    EXPECT_EQ(pair.remote.length, pair.memory.size());
    for (std::size_t at = 0; at < sizeof(RegionHandle); ++at) {
        RegionHandle damaged = pair.region.handle();
        damaged.bytes[at] ^= 1;
        EXPECT_REFUSED(pair.initiator.import_region(damaged), "not a region handle");
    }
}

TEST_F(Runtime, TheCInterfaceRefusesWrongArgumentsWithAReason) {
    spindrift_endpoint* endpoint = open().initiator.get();
    spindrift_node* unopened = nullptr;
    const spindrift_node_options unsized{};
    struct {
        spindrift_node_options known{.size = sizeof(spindrift_node_options) + 8};
        std::uint64_t newer = 1;
    } const from_the_future;
    std::uint64_t value = 0;
    spindrift_region region{};
    EXPECT_REFUSED(Error::unless_ok(spindrift_node_open(&unsized, &unopened)), "sizeof");
    EXPECT_REFUSED(Error::unless_ok(spindrift_node_open(&from_the_future.known, &unopened)), "newer");
    EXPECT_REFUSED(Error::unless_ok(spindrift_region_expose(endpoint, nullptr, 8, 1, &region)), "null");
    EXPECT_REFUSED(Error::unless_ok(spindrift_region_expose(endpoint, &value, 8, 4, &region)), "rights");
    EXPECT_REFUSED(Error::unless_ok(spindrift_counter_read(endpoint, "retransmit", &value)), "'retransmits'");
    EXPECT_REFUSED(opened->initiator.add_peer("198.18.0"), "not a peer's address");
    EXPECT_EQ(spindrift_region_revoke(endpoint, 1), SPINDRIFT_NOT_FOUND);
    EXPECT_EQ(spindrift_cancel(endpoint, 1), SPINDRIFT_NOT_FOUND);
    EXPECT_EQ(spindrift_counter_name(spindrift_counter_count()), nullptr);
}

TEST_F(Runtime, TheCaptureHoldsEachFrameOnceAndTheStatisticsAreWritten) {
    const TemporaryFolder folder;
    Pair& pair = open({{"capture", folder.path("c.pcap")}, {"stats-dir", folder.path("new/stats")}, {"linger", "0"}});
    ASSERT_TRUE(pair.round_trip(50000));
    opened.reset();
    node.reset();
    const Json counters = Json::parse(folder.read("new/stats/" + std::to_string(getpid()) + ".json"))["counters"];
    EXPECT_EQ(counters["tx_packets"].number(), static_cast<double>(cable->carried));

    const Outcome decoded = run_tool("decode --json " + folder.path("c.pcap"));
    EXPECT_FALSE(decoded.prints("\"error\"")) << decoded;
    // The target closed first, so the initiator saw every frame.
    EXPECT_EQ(decoded.json_lines().size(), cable->carried);
}

TEST_F(Runtime, SwapsApplyByPrefixAndRollBackInOrder) {
    Pair& pair = open({{"cc", "nscc"}, {"paths", "reps"}});
    const auto running = [&] {
        EXPECT_TRUE(pair.round_trip(20000));
        const spindrift_flow flow = pair.initiator.flows().at(0);
        return std::string{flow.controller} + " " + flow.paths;
    };
    Endpoint& endpoint = pair.initiator;
    endpoint.swap_program(SPINDRIFT_CONTROLLER, "fixed", "10.0.0.0/8");
    EXPECT_EQ(running(), "nscc reps");
    endpoint.swap_program(SPINDRIFT_CONTROLLER, "swift");
    endpoint.swap_program(SPINDRIFT_CONTROLLER, "dcqcn", "198.18.0.0/24");
    endpoint.swap_program(SPINDRIFT_PATH_POLICY, "ecmp");
    EXPECT_REFUSED(endpoint.swap_program(SPINDRIFT_CONTROLLER, source_path("LICENSE")), "LICENSE");
    EXPECT_REFUSED(endpoint.swap_program(SPINDRIFT_CONTROLLER, "fixed", "everyone"), "not a prefix");
    EXPECT_EQ(running(), "dcqcn ecmp");
    endpoint.roll_back_program(SPINDRIFT_CONTROLLER);
    EXPECT_EQ(running(), "swift ecmp");
    endpoint.roll_back_program(SPINDRIFT_CONTROLLER);
    endpoint.roll_back_program(SPINDRIFT_PATH_POLICY);
    EXPECT_EQ(running(), "nscc reps");
    EXPECT_REFUSED(endpoint.roll_back_program(SPINDRIFT_PATH_POLICY), "no swap");
}

TEST_F(Runtime, AProgramThatFaultsIsLoggedAndLosesNothing) {
    LogRecorder log;
    Pair& pair = open();
    const auto broken = std::make_shared<cc::Program>(
        cc::Program{.name = "broken", .sender = [](spindrift_cc_sender*) { return std::uint64_t{0}; }});
    pair.initiator.get()->endpoint.swap_program(SPINDRIFT_CONTROLLER, {}, broken);
    EXPECT_TRUE(pair.round_trip(100000));
    pair.initiator.wait(10us);
    EXPECT_GT(pair.count("program_faults"), 0U);
    EXPECT_TRUE(log.saw("'broken' faulted"));
}

TEST_F(Runtime, AHelperStepsInOnlyAfterAMillisecondWithoutPolls) {
    Pair& pair = open();
    Time time = time_at(1);
    const std::array charges{&pair.target.get()->endpoint};
    runtime::Worker helper{runtime::Worker::Role::helper, charges, {}, Clock{[&] { return time; }}};
    EXPECT_FALSE(helper.turn());
    time += 999us;
    EXPECT_FALSE(helper.turn());
    time += 1us;
    EXPECT_TRUE(helper.turn());
    pair.target.poll({});
    EXPECT_FALSE(helper.turn());
}

TEST(Sharing, StraysReachTheirOwnerEvenFromAQueueThatNobodyPolls) {
    Node node = stepped_node(link_over({std::make_shared<Cable>(), std::make_shared<Cable>()}),
                             {{"workers", "2"}, {"endpoints", "3"}});
    Pair first{node};
    Pair second{node};
    EXPECT_EQ(second.target.address(), "198.18.0.2#1");
    Pair crossed{first.initiator, second.target};
    EXPECT_TRUE(crossed.round_trip(300000));
    EXPECT_GT(crossed.count("strays_handed"), 0U);

    Remote unopened = first.remote;
    unopened.peer = first.initiator.add_peer("198.18.0.2#2");
    EXPECT_EQ(first.finish(op::write(unopened, 0, {})).status, SPINDRIFT_NO_ENDPOINT);
}

TEST(Sharing, OnTheLocalProfileFramesReachTheirOwnerToo) {
    for (const char* encapsulation : {"udp", "ufh32"}) {
        Node node = stepped_node(
            link_over({std::make_shared<Cable>(), std::make_shared<Cable>()}),
            {{"workers", "2"}, {"endpoints", "3"}, {"profile", "local"}, {"encapsulation", encapsulation}});
        Pair first{node};
        Pair second{node};
        Pair crossed{first.initiator, second.target};
        EXPECT_TRUE(crossed.round_trip(300000));
        EXPECT_GT(crossed.count("strays_handed"), 0U);
        EXPECT_STREQ(crossed.initiator.flows().at(0).profile, "local");
        const std::uint64_t local_packets = crossed.count("local_packets_sent");

        // Ordinary UET finds its owner by the ids that are left to it.
        Op ordered = op::write(crossed.remote, 0, std::span{first.memory}.first(100000));
        ordered.flags = SPINDRIFT_ORDERED;
        EXPECT_EQ(crossed.finish(ordered).status, SPINDRIFT_OK);
        EXPECT_TRUE((Pair{first.initiator, second.initiator}.round_trip(10000)));
        EXPECT_EQ(crossed.count("local_packets_sent"), local_packets);

        Remote unopened = first.remote;
        unopened.peer = first.initiator.add_peer("198.18.0.2#2");
        EXPECT_EQ(first.finish(op::write(unopened, 0, {})).status, SPINDRIFT_NO_ENDPOINT);
    }
}

TEST(Sharing, EndpointsAtOneAddressReachEachOtherAndThemselves) {
    const auto cable = std::make_shared<Cable>();
    Node node = stepped_node(link_over({cable}), {{"endpoints", "2"}});
    Pair first{node};
    Pair second{node};
    EXPECT_TRUE((Pair{first.initiator, second.initiator}.round_trip(300000)));
    EXPECT_TRUE((Pair{first.target, first.target}.round_trip(300000)));
    EXPECT_EQ(cable->carried, 0U);
    EXPECT_TRUE(first.round_trip(300000));
}

TEST_F(Runtime, TheOnlyEndpointAtAnAddressReachesItselfPastTheFaultsOfTheLink) {
    Pair& pair = open({{"loss", "10%"}});
    EXPECT_TRUE((Pair{pair.initiator, pair.initiator}.round_trip(300000)));
    EXPECT_EQ(cable->carried, 0U);
    EXPECT_EQ(pair.count("link_lost"), 0U);
    EXPECT_TRUE(pair.round_trip(300000));
}

TEST_F(Runtime, APeersAddressMayHaveAResourceIndex) {
    Endpoint& endpoint = open().initiator;
    for (const std::string address : {"198.18.0.9#0.15", "198.18.0.9#4095.4095", "198.18.0.9#7.0"}) {
        std::array<char, SPINDRIFT_ADDRESS_SIZE> text{};
        ASSERT_EQ(spindrift_peer_address(endpoint.get(), endpoint.add_peer(address), text.data()), SPINDRIFT_OK);
        EXPECT_EQ(text.data(), address);
    }
    EXPECT_REFUSED(endpoint.add_peer("198.18.0.9#0.4096"), "4095");
    EXPECT_REFUSED(endpoint.add_peer("198.18.0.9#0.15@3fa9c1"), "cannot have a life");
}

TEST(HandoffRing, KeepsFramesWholeAndInOrderAcrossItsEndAndRefusesWhenFull) {
    const auto ring = std::make_unique<port::HandoffRing>();
    const std::vector<std::byte> bytes = pattern(9000, 1);
    const auto frame = [&](std::int64_t number) { return std::span{bytes}.subspan(number * 997 % 8999); };
    std::int64_t pushed = 0;
    for (std::int64_t taken = 0; taken < 3000; ring->release()) {
        while (ring->push({frame(pushed), time_at(pushed)})) ++pushed;
        ASSERT_GT(pushed - taken, 400);
        for (const port::RxPacket& packet : ring->receive()) {
            ASSERT_EQ(packet.arrived, time_at(taken));
            ASSERT_EQ(packet.frame.size(), frame(taken).size());
            ASSERT_EQ(std::memcmp(packet.frame.data(), frame(taken++).data(), packet.frame.size()), 0);
        }
    }
}

class Rails : public ::testing::Test {
protected:
    Link joined() const {
        std::vector<Link> rails;
        for (const auto& cable : cables) rails.push_back(link_over({cable}));
        return port::join_rails(std::move(rails));
    }
    // The second rail's share of the frames of some verified traffic.
    double second_share() {
        for (const auto& cable : cables) cable->carried = 0;
        for (int round = 0; round < 4; ++round) EXPECT_TRUE(pair.round_trip(1 << 20));
        return static_cast<double>(cables[1]->carried) / static_cast<double>(cables[0]->carried + cables[1]->carried);
    }

    std::array<std::shared_ptr<Cable>, 2> cables{std::make_shared<Cable>(), std::make_shared<Cable>()};
    Node node = stepped_node(joined());
    Pair pair{node};
};

TEST_F(Rails, OneCutUnderLoadFailsNothingAndIsTakenBack) {
    EXPECT_NEAR(second_share(), 0.5, 0.35);
    ASSERT_EQ(pair.initiator.post(op::write(pair.remote, 0, std::span{pair.memory}.last(1 << 19))), SPINDRIFT_OK);
    cables[1]->up = false;
    EXPECT_EQ(pair.next().status, SPINDRIFT_OK);
    pair.initiator.wait(1ms);
    EXPECT_EQ(second_share(), 0);
    cables[1]->up = true;
    int tries = 0;
    while (++tries < 30 && second_share() < 0.1) pair.initiator.wait(1ms);
    EXPECT_LT(tries, 30);
    EXPECT_EQ(pair.count("rail_changes"), 2U);
}

TEST_F(Rails, OneThatFailsSilentlyOrJamsIsSurvived) {
    cables[1]->swallows = true;
    EXPECT_EQ(second_share(), 0);
    cables[1]->swallows = false;
    cables[0]->room = 0;
    EXPECT_EQ(second_share(), 1);
}

TEST(Faults, StrikeAtTheirStatedRates) {
    constexpr std::uint32_t kFrames = 20000;
    const auto cable = std::make_shared<Cable>();
    const auto near = port::with_faults(plug(cable, 0), {.loss = 0.1, .duplicate = 0.2, .reorder = 0.3}, 64);
    const auto far = plug(cable, 1);
    std::vector<std::uint32_t> arrived;
    for (std::uint32_t number = 0; number < kFrames; ++number) {
        port::TxSlot& slot = near->lend().front();
        store_be(slot.data, number);
        slot.length = 4;
        near->transmit_run({{}, {&slot, 1}}, time_at(number + 1 == kFrames ? 1'000'000 : 0));
        for (const port::RxPacket& packet : far->receive({}))
            arrived.push_back(load_be<std::uint32_t>(packet.frame.data()));
        far->release();
    }
    EXPECT_NEAR(static_cast<double>(std::set(arrived.begin(), arrived.end()).size()), kFrames * 0.9, 200);
    EXPECT_NEAR(static_cast<double>(arrived.size()), kFrames * 0.9 * 1.2, 300);
    EXPECT_FALSE(std::ranges::is_sorted(arrived));
}

TEST(Faults, LossAloneStrikesEachWayAtItsRateAndCountsEveryFrame) {
    constexpr std::uint32_t kFrames = 21000;
    constexpr std::size_t kEachBurst = 7;
    for (const double loss : {0.0, 0.01, 0.5, 1.0}) {
        const auto cable = std::make_shared<Cable>();
        const auto near = port::with_faults(plug(cable, 0), {.loss = loss, .seed = 1}, 64);
        const auto far = port::with_faults(plug(cable, 1), {.loss = loss, .seed = 2}, 64);
        std::vector<std::uint32_t> arrived;
        for (std::uint32_t number = 0; number < kFrames;) {
            const std::span<port::TxSlot> slots = near->lend().first(kEachBurst);
            for (port::TxSlot& slot : slots) {
                store_be(slot.data, number++);
                slot.length = 4;
            }
            near->transmit_run({{}, slots}, {});
            const std::span<const port::RxPacket> burst = far->receive({});
            for (const port::RxPacket& packet : burst) arrived.push_back(load_be<std::uint32_t>(packet.frame.data()));
            if (!burst.empty()) far->release();
        }
        port::PortCounters out;
        port::PortCounters in;
        near->add_counters(out);
        far->add_counters(in);
        const double spread = 4 * std::sqrt(kFrames * loss * (1 - loss));
        EXPECT_NEAR(static_cast<double>(out.link_lost), kFrames * loss, spread);
        EXPECT_NEAR(static_cast<double>(in.link_lost), static_cast<double>(kFrames - out.link_lost) * loss, spread);
        EXPECT_EQ(arrived.size() + out.link_lost + in.link_lost, kFrames);
        EXPECT_EQ(std::ranges::adjacent_find(arrived, std::greater_equal{}), arrived.end());
    }
}

}  // namespace
}  // namespace spindrift::testing
