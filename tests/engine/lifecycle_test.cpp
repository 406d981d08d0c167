// How connections open, close, and outlive or lose their peers.
#include "tests/engine/delivery.hpp"

namespace spindrift::test {
namespace {

using wire::ControlType;
using Lifecycle = Delivery;

TEST(Opening, TheFirstPacketCarriesDataAndAnyMayArriveFirst) {
    Network net;
    Buffer source = pattern(std::size_t{3} * 4096);
    Buffer region(source.size());
    std::vector<Frame> requests;
    net.filter = [&](Frame& frame) {
        if (is_packet_at(frame, 0)) frame.delay = 3us;
        if (frame.is_request()) requests.push_back(frame);
        return true;
    };
    EXPECT_EQ(net.perform(transfer(SPINDRIFT_WRITE, source, net.expose(region))).status, SPINDRIFT_OK);
    EXPECT_TRUE(region == source);
    ASSERT_EQ(requests.size(), 3U);
    for (const Frame& frame : requests) EXPECT_TRUE(frame.packet().request().syn());
    EXPECT_EQ(net[1].counters().connections_opened, 1U);
}

TEST(Opening, WaitsForAPeerThatStartsLate) {
    Network net;
    Buffer counter(8);
    net[1].dead = true;
    net.post(fetch_add(net.expose(counter)));
    net.run_for(100ms);
    net[1].dead = false;
    EXPECT_EQ(net.await().status, SPINDRIFT_OK);
    EXPECT_EQ(net[0].counters().retransmits, 1U);
    EXPECT_EQ(net[0].counters().timeouts, 0U);
}

TEST(Opening, ALateCopyOfAnOpeningPacketRunsNothingAfterTheClose) {
    Network net;
    Buffer counter(8);
    Frame opening;
    net.filter = [&](Frame& frame) {
        if (frame.is_request()) opening = frame;
        return true;
    };
    net.perform(fetch_add(net.expose(counter)));
    ASSERT_TRUE(net.drains());
    net.inject(opening);
    ASSERT_TRUE(net.drains());
    EXPECT_EQ(word_at(counter), 1U);
    EXPECT_EQ(net[1].counters().connections_opened, 1U);
}

TEST_F(Lifecycle, ARestartedTargetFailsWhatWasUnderWayAndThenServes) {
    net.post(write());
    net.run_for(5us);
    net.restart(1);
    EXPECT_EQ(net.await().status, SPINDRIFT_PEER_RESET);
    EXPECT_LT(elapsed(), 1ms);
    EXPECT_EQ(net.perform(write()).status, SPINDRIFT_BAD_KEY);
    key = net.expose(region);
    EXPECT_EQ(net.perform(write()).status, SPINDRIFT_OK);
    EXPECT_TRUE(region == source);
}

TEST_F(Lifecycle, ARestartIsNoticedEvenIfEveryRequestMissedIt) {
    net[1].dead = true;
    net.post(fetch_add(key));
    net.run_for(1ms);
    net.restart(1);
    EXPECT_EQ(net.await().status, SPINDRIFT_PEER_RESET);
    EXPECT_LT(elapsed(), 5ms);
}

TEST_F(Lifecycle, ARestartedInitiatorIsKeptApartFromItsOldLife) {
    Buffer received(source.size());
    net.post(transfer(SPINDRIFT_RECEIVE, received), 1, 0);
    net.post(transfer(SPINDRIFT_SEND, source));
    net.run_for(5us);
    net.restart(0);
    EXPECT_EQ(net.perform(write()).status, SPINDRIFT_OK);
    EXPECT_TRUE(net[1].completions.empty());

    // The old life's message never ends, so its receive returns for the next one.
    net.run_for(8s);
    Buffer message = pattern(100, 9);
    EXPECT_EQ(net.perform(transfer(SPINDRIFT_SEND, message)).status, SPINDRIFT_OK);
    EXPECT_EQ(net.await(1).length, 100U);
    EXPECT_TRUE(net.drains());
}

TEST_F(Lifecycle, ALongSleepBetweenOperationsIsNoError) {
    net[0].dead = true;
    net.run_for(60s);
    net[0].dead = false;
    EXPECT_EQ(net.perform(write()).status, SPINDRIFT_OK);
    EXPECT_TRUE(net.drains());
}

TEST_F(Lifecycle, ALostCloseOrItsAckIsRepeated) {
    const auto lose_close = drop_first([](const Frame& frame) { return frame.is_control(ControlType::close_command); });
    net.filter = [lose_close, lose_ack = drop_first(&Frame::is_ack, 2)](Frame& frame) {
        return lose_close(frame) && lose_ack(frame);
    };
    EXPECT_TRUE(net.drains());
    EXPECT_LT(elapsed(), 1100ms);
    EXPECT_EQ(sender().connections_closed, 2U);
    EXPECT_EQ(receiver().connections_closed, 2U);
}

TEST_F(Lifecycle, ShuttingDownCompletesEverythingAtOnce) {
    net.post(write());
    net.post({.verb = SPINDRIFT_FENCE});
    net.post(fetch_add(key));
    net.post(transfer(SPINDRIFT_RECEIVE, word));
    net.run_for(3us);
    net[0].engine.shut_down(net.now());
    EXPECT_TRUE(net[0].engine.closing());
    net.run_for(0us);
    EXPECT_EQ(net[0].completions.size(), 4U);
    EXPECT_EQ(std::ranges::count(net[0].completions, SPINDRIFT_CLOSED, &spindrift_completion::status), 4);
    EXPECT_TRUE(net.drains());
    EXPECT_LT(elapsed(), 1ms);
}

TEST_F(Lifecycle, ATargetThatShutsDownLeavesNoConnectionForItsNextLifeToReset) {
    net[1].engine.shut_down(net.now());
    net.run_for(100us);
    EXPECT_EQ(net[1].engine.usage(), engine::Usage{});
    net.restart(1);
    key = net.expose(region);
    EXPECT_EQ(net.perform(write()).status, SPINDRIFT_OK);
}

TEST_F(Lifecycle, ATargetThatShutsDownRepeatsItsRequestToClose) {
    net.filter = drop_first(&Frame::is_ack, 6);  // three for each connection
    net[1].engine.shut_down(net.now());
    net.run_for(3ms);
    EXPECT_EQ(net[1].engine.usage().connections, 2U);
    net.run_for(2ms);
    EXPECT_EQ(net[1].engine.usage(), engine::Usage{});
}

TEST_F(Lifecycle, AConnectionThatOpensAfterAShutDownIsAskedToCloseToo) {
    net[1].engine.shut_down(net.now());
    net.run_for(100us);
    EXPECT_EQ(net.perform(write()).status, SPINDRIFT_BAD_KEY);
    net.run_for(2ms);
    EXPECT_EQ(net[1].engine.usage(), engine::Usage{});
}

TEST_F(Lifecycle, ATargetThatShutsDownGivesUpOnADeadPeer) {
    const std::uint64_t before = receiver().acks_sent;
    net[0].dead = true;
    net[1].engine.shut_down(net.now());
    EXPECT_TRUE(net.drains());
    EXPECT_LT(receiver().acks_sent - before, 32U);
}

TEST(DeadPeer, FailsWithinPeerTimeoutAndSparesTheOthers) {
    for (const bool was_open : {false, true}) {
        Network net{Network::small_config(), 3};
        Buffer local(100'000);
        Buffer region(local.size());
        const std::array keys{net.expose(region, 3, 1), net.expose(region, 3, 2)};
        net.post(transfer(SPINDRIFT_READ, local, keys[0]));
        if (was_open) net.run_for(5us);
        net[1].dead = true;
        const Time death = net.now();
        net.post({.verb = SPINDRIFT_FENCE});
        net.post(fetch_add(keys[0]));
        net.post(transfer(SPINDRIFT_WRITE, local, keys[1]), 0, 2);

        EXPECT_EQ(net.await().status, SPINDRIFT_OK);
        EXPECT_TRUE(net.run_until([&] { return net[0].completions.size() == 3; }));
        for (const spindrift_status status :
             {SPINDRIFT_PEER_TIMEOUT, SPINDRIFT_DEPENDENCY_FAILED, SPINDRIFT_DEPENDENCY_FAILED})
            EXPECT_EQ(net.await().status, status);
        EXPECT_LE(net.now() - death, net[0].engine.config().peer_timeout + 10us);
        EXPECT_TRUE(net.drains());
    }
}

TEST(Connections, MorePeersThanConnectionsTakeTurns) {
    engine::Config config = Network::small_config();
    config.limits.connections = 4;
    Network net{config, 10};
    Buffer counter(8);
    for (std::size_t host = 1; host < 10; ++host) {
        net.post(fetch_add(net.expose(counter, 3, host)), 0, host);
        EXPECT_EQ(net.await().value, host - 1);
    }
    const std::uint64_t key = net.expose(counter, 3, 0);
    for (std::size_t host = 1; host < 10; ++host) net.post(fetch_add(key), host, 0);
    const Time start = net.now();
    for (std::size_t host = 1; host < 10; ++host) EXPECT_EQ(net.await(host).status, SPINDRIFT_OK);
    EXPECT_LT(net.now() - start, 10ms);
    EXPECT_EQ(word_at(counter), 18U);
    EXPECT_TRUE(net.drains());
}

TEST(Connections, ThoseOfDeadPeersAreFreedWhileOthersKeepAsking) {
    engine::Config config = Network::small_config();
    config.limits.connections = 2;
    Network net{config, 4};
    Buffer counter(8);
    const std::uint64_t key = net.expose(counter);
    for (const std::size_t host : {2, 3}) {
        net.post(fetch_add(key), host);
        net.await(host);
        net[host].dead = true;
    }
    EXPECT_EQ(net.perform(fetch_add(key)).value, 2U);
}

}  // namespace
}  // namespace spindrift::test
