// One peer's trouble stays its own, and what is refused still ends.

#include <gtest/gtest.h>

#include "tests/engine/network.hpp"

namespace spindrift::test {
namespace {

struct Isolation : testing::Test {
    static engine::Config brief() {
        engine::Config config = Network::small_config();
        config.peer_timeout = 100ms;
        config.limits.peers = 1024;
        return config;
    }

    std::size_t post_to_silence(std::uint32_t peer, std::size_t count, std::uint64_t timeout_ns = 0) {
        spindrift_op add = fetch_add(1);
        add.peer = net[0].engine.add_peer({IpAddress::v4(0x0a00'0000 + peer)}).value();
        add.timeout_ns = timeout_ns;
        return net[0].engine.post(std::vector(count, add), net.now()).accepted;
    }
    std::ptrdiff_t count(spindrift_status status) {
        return std::ranges::count(net[0].completions, status, &spindrift_completion::status);
    }

    Network net{brief()};
    Buffer word = Buffer(8);
    std::uint64_t key = net.expose(word);
};

TEST_F(Isolation, SilentPeersThatOutnumberTheConnectionsHoldUpNoLiveOne) {
    const Time start = net.now();
    for (std::uint32_t peer = 0; peer < 200; ++peer) ASSERT_EQ(post_to_silence(peer, 1), 1U);
    ASSERT_EQ(post_to_silence(200, 1, 5'000'000), 1U);
    EXPECT_EQ(net.perform(fetch_add(key)).status, SPINDRIFT_OK);
    EXPECT_LT(net.now() - start, 100us);

    EXPECT_EQ(net.await().status, SPINDRIFT_TIMED_OUT);
    EXPECT_EQ(net.now() - start, 5ms);
    net.run_for(2 * brief().peer_timeout);
    EXPECT_EQ(count(SPINDRIFT_PEER_TIMEOUT), 200);
    EXPECT_TRUE(net.drains());
}

TEST_F(Isolation, SilentPeersThatHoldEveryOperationLeaveRoomForOthers) {
    EXPECT_EQ(post_to_silence(0, 2000), brief().limits.operations);
    for (std::uint32_t peer = 1; peer < 10; ++peer) EXPECT_LT(post_to_silence(peer, 2000), 20U);
    EXPECT_EQ(post_to_silence(0, 1), 0U);
    for (std::uint64_t added = 0; added < 100; ++added) ASSERT_EQ(net.perform(fetch_add(key)).value, added);
}

TEST_F(Isolation, OperationsThatHaveTimedOutUnconfirmedLeaveRoomToo) {
    net.restart(0, [](engine::Config& config) { config.cancel_grace = 1us; });
    ASSERT_EQ(post_to_silence(0, 1024, 50'000), 1024U);
    net.run_for(1ms);
    ASSERT_EQ(std::exchange(net[0].completions, {}).size(), 1024U);
    post_to_silence(0, 2000);
    net.post(transfer(SPINDRIFT_RECEIVE, word));
    EXPECT_EQ(net.perform(fetch_add(key)).status, SPINDRIFT_OK);
}

TEST_F(Isolation, SendsThatOnePeerPutsOffDelayNoneToAnother) {
    Network three{Network::small_config(), 3};
    for (int i = 0; i < 1000; ++i) three.post(transfer(SPINDRIFT_SEND, word));
    three.post(transfer(SPINDRIFT_SEND, word), 0, 2);
    three.run_for(30ms);
    const Time posted = three.now();
    three.post(transfer(SPINDRIFT_RECEIVE, word), 2, 0);
    EXPECT_EQ(three.await().status, SPINDRIFT_OK);
    EXPECT_LT(three.now() - posted, 3ms);
}

TEST_F(Isolation, APostThatAWorkersQueueHasAcceptedAlwaysFindsRoom) {
    // Each of these counts twice in the engine until its completion is polled.
    net[0].reaps = false;
    ASSERT_EQ(post_to_silence(0, 600, 1000), 600U);
    net.run_for(60ms);
    spindrift_op add = fetch_add(key);
    add.peer = net.peer(0, 1);
    EXPECT_EQ(net[0].engine.post(std::vector(400, add), {.polled = 0, .accepted = true}, net.now()).accepted, 400U);
}

TEST_F(Isolation, BusyConnectionsTakeTurns) {
    engine::Config config = brief();
    config.limits.connections = 2;
    Network busy{config, 5};
    std::array<std::uint64_t, 5> keys{};
    std::array<int, 5> served{};
    for (std::size_t host = 1; host < 5; ++host) {
        keys[host] = busy.expose(word, 3, host);
        for (int depth = 0; depth < 2; ++depth)
            busy.post({.verb = SPINDRIFT_ATOMIC, .key = keys[host], .context = host}, 0, host);
    }
    for (int round = 0; round < 2000; ++round) {
        const spindrift_completion done = busy.await();
        ASSERT_EQ(done.status, SPINDRIFT_OK);
        ++served.at(done.context);
        busy.post({.verb = SPINDRIFT_ATOMIC, .key = keys.at(done.context), .context = done.context}, 0, done.context);
    }
    for (std::size_t host = 1; host < 5; ++host) EXPECT_GT(served[host], 100) << host;
}

TEST_F(Isolation, AWriteToAFullPeerTableEndsAsBusy) {
    net.restart(1, [](engine::Config& config) { config.limits.peers = 1; });
    ASSERT_TRUE(net[1].engine.add_peer({Network::address_of(9)}));
    const Time start = net.now();
    EXPECT_EQ(net.perform(fetch_add(net.expose(word))).status, SPINDRIFT_PEER_BUSY);
    EXPECT_LE(net.now() - start, 2 * brief().peer_timeout);
}

TEST_F(Isolation, APacketThatIsAlwaysTrimmedEndsAsBusy) {
    net.faults.trim = 1;
    net.restart(0, [](engine::Config& config) { config.peer_timeout = 5ms; });
    EXPECT_EQ(net.perform(fetch_add(key)).status, SPINDRIFT_PEER_BUSY);
}

TEST_F(Isolation, UnreadNotificationsHoldUpOnlyNotifiedWrites) {
    for (const engine::Profile profile : {engine::Profile::ip, engine::Profile::local}) {
        for (const std::size_t host : {0, 1})
            net.restart(host, [&](engine::Config& config) { config.profile = profile; });
        Buffer region(20'000);
        key = net.expose(region);
        net[1].reaps = false;
        Buffer large = pattern(region.size());
        for (int i = 0; i < 100; ++i) net.post(transfer(SPINDRIFT_WRITE_NOTIFY, i % 2 == 0 ? word : large, key));
        net.run_for(10ms);
        EXPECT_EQ(std::exchange(net[0].completions, {}).size(), 64U);
        for (Buffer* buffer : {&word, &large})
            EXPECT_EQ(net.perform(transfer(SPINDRIFT_WRITE, *buffer, key)).verb, SPINDRIFT_WRITE);

        // They wait for longer than peer-timeout while the target takes some, and end once it has stopped.
        for (int round = 0; round < 6; ++round) {
            net.run_for(brief().peer_timeout / 2);
            spindrift_completion one{};
            EXPECT_EQ(net[1].engine.poll({&one, 1}), 1U);
        }
        EXPECT_EQ(count(SPINDRIFT_PEER_BUSY), 0);
        net.run_for(2 * brief().peer_timeout);
        EXPECT_EQ(std::pair(count(SPINDRIFT_OK), count(SPINDRIFT_PEER_BUSY)), std::pair(6L, 30L));
        net[1].reaps = true;
        EXPECT_TRUE(net.drains());
        EXPECT_EQ(net[1].completions.size(), 64U);
    }
}

}  // namespace
}  // namespace spindrift::test
