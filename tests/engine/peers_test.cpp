// Lives, watches and the removal of peers.
#include <gtest/gtest.h>

#include "tests/engine/network.hpp"
#include "tests/tss/insider.hpp"

namespace spindrift::test {
namespace {

enum class Kind : std::uint8_t { plain, keyed, local };

class Lives : public testing::TestWithParam<Kind> {
protected:
    static engine::Config config() {
        engine::Config config = Network::small_config();
        config.peer_timeout = 50ms;
        if (GetParam() == Kind::local) config.profile = engine::Profile::local;
        return GetParam() == Kind::keyed ? secured(config, public_keys(0x11, tss::Mode::cluster)) : config;
    }
    void begin_life(std::size_t host, std::uint32_t life) {
        net.restart(host, [life](engine::Config& own) { own.life = life; });
        ASSERT_EQ(net[host].engine.add_region_as(kKey, memory, SPINDRIFT_REMOTE_WRITE), SPINDRIFT_OK);
    }
    spindrift_peer name(std::size_t from, std::uint32_t life) {
        return net[from].engine.add_peer({.ip = Network::address_of(1 - from), .life = life}).value();
    }
    std::uint16_t notify(std::size_t from, spindrift_peer peer) {
        spindrift_op operation = transfer(SPINDRIFT_WRITE_NOTIFY, data, kKey);
        operation.peer = peer;
        EXPECT_EQ(net[from].engine.post({&operation, 1}, net.now()).accepted, 1U);
        return net.await(from).status;
    }

    static constexpr std::uint64_t kKey = 7;
    Network net{config()};
    Buffer data = pattern(10'000);
    Buffer memory = Buffer(data.size());
};
INSTANTIATE_TEST_SUITE_P(Each, Lives, testing::Values(Kind::plain, Kind::keyed, Kind::local));

TEST_P(Lives, AnAddressWithOneNeverReachesALaterEndpoint) {
    begin_life(1, 0xabcdef);
    const spindrift_peer first = name(0, 0xabcdef);
    EXPECT_EQ(notify(0, first), SPINDRIFT_OK);
    EXPECT_TRUE(memory == data);
    for (const std::uint32_t later : {0xabcdeeU, 0U}) {
        std::ranges::fill(memory, std::byte{});
        begin_life(1, later);
        EXPECT_GE(notify(0, first), SPINDRIFT_PEER_RESET);
        EXPECT_EQ(notify(0, first), SPINDRIFT_PEER_GONE);
        EXPECT_TRUE(memory == Buffer(data.size()) && net[1].completions.empty());
    }
    begin_life(1, 5);
    EXPECT_NE(name(0, 5), first);
    EXPECT_EQ(notify(0, name(0, 5)), SPINDRIFT_OK);
}

TEST_P(Lives, AReplyReachesOnlyTheLifeThatCalled) {
    begin_life(1, 0);
    for (const std::uint32_t life : {0x123456U, 0xfedcbaU}) {
        begin_life(0, life);
        EXPECT_EQ(notify(0, name(0, 0)), SPINDRIFT_OK);
    }
    const spindrift_peer earlier = net.await(1).peer;
    const spindrift_peer later = net.await(1).peer;
    EXPECT_EQ(net[1].engine.address_of(earlier).value().life, 0x123456U);
    EXPECT_EQ(name(1, 0xfedcba), later);
    EXPECT_GE(notify(1, earlier), SPINDRIFT_PEER_RESET);
    EXPECT_EQ(notify(1, earlier), SPINDRIFT_PEER_GONE);
    EXPECT_TRUE(net[0].completions.empty());
    EXPECT_EQ(notify(1, later), SPINDRIFT_OK);
}

TEST_P(Lives, AnAddressWithoutOneIsOnePeerForEveryLife) {
    begin_life(1, 0);
    begin_life(0, 1);
    EXPECT_EQ(notify(0, name(0, 0)), SPINDRIFT_OK);
    const spindrift_peer caller = net.await(1).peer;
    EXPECT_EQ(name(1, 0), caller);
    EXPECT_EQ(name(1, 1), caller);
    begin_life(0, 2);
    EXPECT_EQ(notify(0, name(0, 0)), SPINDRIFT_OK);
    EXPECT_EQ(net.await(1).peer, caller);
}

TEST_P(Lives, AnotherJobIsStillNamed) {
    net.restart(1, [](engine::Config& own) { own.life = 9, own.job = 3; });
    EXPECT_EQ(notify(0, name(0, 9)), SPINDRIFT_BAD_JOB);
}

TEST_P(Lives, AWatchEndsOnlyWhenItsPeerDiesOrRestarts) {
    struct Case {
        std::uint32_t life;
        bool restarts;
        spindrift_status status;
    };
    const spindrift_status silent = GetParam() == Kind::keyed ? SPINDRIFT_KEY_MISMATCH : SPINDRIFT_PEER_TIMEOUT;
    for (const auto& [life, restarts, status] :
         {Case{0, true, SPINDRIFT_PEER_RESET}, Case{4, true, SPINDRIFT_PEER_GONE},
          Case{4, false, SPINDRIFT_PEER_TIMEOUT}}) {
        begin_life(0, 0);
        begin_life(1, life);
        const spindrift_op watch{.verb = SPINDRIFT_WATCH_PEER, .peer = name(0, life), .context = 8};
        ASSERT_EQ(net[0].engine.post({&watch, 1}, net.now()).accepted, 1U);
        net.run_for(1s);
        EXPECT_TRUE(net[0].completions.empty());
        if (restarts) begin_life(1, 2 * life);
        net[1].dead = !restarts;
        const Time since = net.now();
        const spindrift_completion event = net.await();
        EXPECT_EQ(std::tuple(event.verb, event.peer, event.context), std::tuple(SPINDRIFT_WATCH_PEER, watch.peer, 8U));
        EXPECT_TRUE(event.status == status || (!restarts && event.status == silent)) << event.status;
        EXPECT_LE(net.now() - since, 2 * config().peer_timeout);
    }
}

TEST(Watch, AStallInMidTurnIsNotTakenForARestart) {
    for (const std::size_t stalled : {0U, 1U}) {
        engine::Config config = Network::small_config();
        config.peer_timeout = 50ms;
        Network net{config};
        for (const std::size_t host : {0U, 1U})
            net.restart(host, [&](engine::Config& own) { own.read_clock = [&] { return net.now(); }; });
        net.post({.verb = SPINDRIFT_WATCH_PEER});
        // The watcher stalls before the first answer comes, and its peer before the second question.
        if (stalled == 0) net[1].stalled_until = net.now() + 10ms;
        net.run_for(5ms);
        net[stalled].stale = net.now();
        net[stalled].stalled_until = net.now() + 12ms;
        net.run_for(200ms);
        EXPECT_TRUE(net[0].completions.empty()) << stalled;
    }
}

TEST(Removal, EndsAllThatNamesThePeerAndNothingElse) {
    Network net{Network::small_config(), 3};
    Buffer data = pattern(100'000);
    const std::uint64_t key = net.expose(data);
    const spindrift_peer peer = net.peer(0, 1);
    net.post(transfer(static_cast<spindrift_verb>(SPINDRIFT_MESSAGE_SEND), data));  // it waits for a receive
    net.run_for(1ms);
    net[1].dead = true;
    net.post(transfer(SPINDRIFT_READ, data, key));
    net.post({.verb = SPINDRIFT_FENCE});
    net.post(fetch_add(key));
    net.post({.verb = SPINDRIFT_WATCH_PEER});
    net.post({.verb = SPINDRIFT_MESSAGE_RECEIVE, .flags = SPINDRIFT_FROM_PEER});
    net.post({.verb = SPINDRIFT_WATCH_PEER, .context = 2}, 0, 2);
    net.run_for(1ms);

    ASSERT_TRUE(net[0].engine.remove_peer(peer, net.now()));
    net.run_for(1ns);
    ASSERT_EQ(net[0].completions.size(), 6U);
    EXPECT_EQ(std::ranges::count(net[0].completions, SPINDRIFT_PEER_GONE, &spindrift_completion::status), 4);
    EXPECT_EQ(net[0].counters().operations_completed, 6U);
    EXPECT_EQ(net[0].counters().operations_failed, 6U);
    EXPECT_FALSE(net[0].engine.remove_peer(peer, net.now()));
    const spindrift_op late{.verb = SPINDRIFT_WRITE, .peer = peer};
    EXPECT_EQ(net[0].engine.post({&late, 1}, net.now()).status, SPINDRIFT_INVALID_ARGUMENT);

    net[0].completions.clear();
    net[1].dead = false;
    EXPECT_NE(net.peer(0, 1), peer);
    EXPECT_EQ(net.perform(fetch_add(key)).status, SPINDRIFT_OK);
    EXPECT_TRUE(net[0].engine.cancel(2, net.now()));
    EXPECT_EQ(net.await().status, SPINDRIFT_CANCELLED);
}

TEST(Removal, GivesItsRoomBackAndKeepsTheMessagesThatCame) {
    Network net;
    Buffer sent = pattern(100);
    for (std::uint32_t life = 1; life <= 3 * Network::small_config().limits.peers; ++life) {
        net.restart(1, [life](engine::Config& own) { own.life = life; });
        const spindrift_peer peer = net[0].engine.add_peer({.ip = Network::address_of(1), .life = life}).value();
        net.post(transfer(static_cast<spindrift_verb>(SPINDRIFT_MESSAGE_SEND), sent), 1, 0);
        ASSERT_EQ(net.await(1).status, SPINDRIFT_OK);
        ASSERT_TRUE(net[0].engine.remove_peer(peer, net.now()));

        Buffer received(sent.size());
        const spindrift_op receive = transfer(static_cast<spindrift_verb>(SPINDRIFT_MESSAGE_RECEIVE), received);
        ASSERT_EQ(net[0].engine.post({&receive, 1}, net.now()).accepted, 1U);
        ASSERT_EQ(net.await().peer, peer);
        ASSERT_TRUE(received == sent);
    }
}

}  // namespace
}  // namespace spindrift::test
