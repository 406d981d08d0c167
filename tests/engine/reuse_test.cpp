// Names that come round again: chosen keys, connections and peer ids. Nothing meant for the old may reach the new.

#include <gtest/gtest.h>

#include "tests/engine/network.hpp"

namespace spindrift::test {
namespace {

constexpr std::uint64_t kKey = 7;
constexpr std::size_t kSize = 64 * 1024;

engine::Config on(engine::Profile profile) {
    engine::Config config = Network::small_config();
    config.profile = profile;
    return config;
}

std::vector<spindrift_piece> in_pieces(Buffer& buffer, std::size_t count) {
    std::vector<spindrift_piece> pieces;
    for (std::size_t at = 0; at < buffer.size(); at += buffer.size() / count)
        pieces.push_back({&buffer[at], buffer.size() / count, at});
    return pieces;
}

// Gives whether it succeeded.
bool swap_in_mid_operation(engine::Profile profile, spindrift_verb verb, std::size_t piece_count, Duration delay) {
    Network net{on(profile)};
    const bool reads = verb == SPINDRIFT_READ;
    Buffer local = reads ? Buffer(kSize) : pattern(kSize);
    std::array regions{pattern(kSize, 2), pattern(kSize, 3)};
    std::vector<spindrift_piece> pieces = in_pieces(local, std::max<std::size_t>(piece_count, 1));
    // The first region's key is chosen or random, by turns.
    const bool chosen = delay / 1us % 2 == 0;
    const std::uint64_t key = chosen ? kKey : net.expose(regions[0]);
    EXPECT_EQ(net[1].engine.add_region_as(key, regions[0], 3), chosen ? SPINDRIFT_OK : SPINDRIFT_TRY_AGAIN);
    net.post(piece_count == 0 ? transfer(verb, local, key) : scattered(verb, pieces, key));
    net.run_for(delay);
    const bool notified_before = !net[1].completions.empty();
    net[1].engine.revoke(key);
    EXPECT_EQ(net[1].engine.add_region_as(key, regions[1], 3), SPINDRIFT_OK);

    const std::uint16_t status = net.await().status;
    EXPECT_TRUE(status == SPINDRIFT_OK ? local == regions[0] || local == regions[1] : status == SPINDRIFT_BAD_KEY)
        << status;
    if (!net[1].completions.empty()) {
        EXPECT_TRUE(local == regions[notified_before ? 0 : 1]);
    }
    EXPECT_EQ(net.perform(transfer(verb, local, key)).status, SPINDRIFT_OK);
    EXPECT_TRUE(local == regions[1]);
    return status == SPINDRIFT_OK;
}

TEST(ChosenKeys, AnOperationThatSucceedsHasMetOneRegion) {
    for (const engine::Profile profile : {engine::Profile::ip, engine::Profile::local}) {
        for (const spindrift_verb verb : {SPINDRIFT_WRITE_NOTIFY, SPINDRIFT_READ}) {
            for (const std::size_t pieces : {0, 1, 16}) {
                SCOPED_TRACE(testing::Message()
                             << "profile " << static_cast<int>(profile) << ", verb " << verb << ", pieces " << pieces);
                std::set<bool> outcomes;
                for (Duration delay{0}; delay < 32us; delay += 1us)
                    outcomes.insert(swap_in_mid_operation(profile, verb, pieces, delay));
                EXPECT_EQ(outcomes.size(), 2U);
            }
        }
    }
}

TEST(Notifications, ThatOfAScatteredWriteGivesAllItsBytes) {
    for (const engine::Profile profile : {engine::Profile::ip, engine::Profile::local}) {
        for (const std::size_t count : {1, 4}) {
            Network net{on(profile)};
            Buffer local = pattern(kSize);
            Buffer region(kSize + 100);
            std::vector<spindrift_piece> pieces = in_pieces(local, count);
            spindrift_op write = scattered(SPINDRIFT_WRITE_NOTIFY, pieces, net.expose(region));
            write.offset = 24;
            net.post(write);
            const spindrift_completion heard = net.await(1);
            EXPECT_EQ(std::tuple(heard.offset, heard.length, heard.context), std::tuple(24U, kSize, write.key));
        }
    }
}

TEST(LateCopies, NoneOpensAConnectionAgain) {
    constexpr std::uint64_t kConnections = 3000;  // far more than are remembered one by one
    Network net;
    Buffer counter(8);
    const std::uint64_t key = net.expose(counter);
    std::vector<Frame> recording;
    net.filter = [&](const Frame& frame) {
        if (frame.is_request()) recording.push_back(frame);
        return true;
    };
    for (std::uint64_t count = 0; count < kConnections; ++count) {
        ASSERT_EQ(net.perform(fetch_add(key)).value, count);
        ASSERT_TRUE(net.drains());
    }
    net.filter = {};
    for (const Frame& frame : recording) {
        net.inject(frame);
        net.run_for(10us);
    }
    EXPECT_EQ(word_at(counter), kConnections);
    EXPECT_GT(net[1].counters().starts_offered, kConnections / 2);
}

TEST(LateCopies, AnHonestOpeningThatLooksLikeOneStartsAgainWithItsWholeWindow) {
    engine::Config config = Network::small_config();
    config.limits.packets = 1;
    Network net{config};
    Buffer counter(8);
    const std::uint64_t key = net.expose(counter);
    std::uint64_t added = 0;
    for (int round = 0; round < 40'000 && net[1].counters().starts_offered < 100; ++round) {
        const int count = round < 10'000 ? 1 : 60;
        for (int i = 0; i < count; ++i)
            net.post({.verb = SPINDRIFT_ATOMIC, .flags = SPINDRIFT_QUIET, .key = key, .value = 1});
        added += count;
        ASSERT_TRUE(net.drains());
    }
    EXPECT_GE(net[1].counters().starts_offered, 100U);
    EXPECT_TRUE(net[0].completions.empty());
    EXPECT_EQ(word_at(counter), added);
}

TEST(PeerTable, ThoseThatCameAndWentGiveWayAndTheirIdsLeadNowhere) {
    for (const engine::Profile profile : {engine::Profile::ip, engine::Profile::local}) {
        engine::Config config = on(profile);
        config.limits.peers = 4;
        Network net{config, 20};
        Buffer word(8);
        const std::uint64_t key = net.expose(word, 3, 0);
        const spindrift_peer named = net.peer(0, 1);
        std::vector<spindrift_peer> shown;
        for (std::size_t host = 2; host < 20; ++host) {
            net.post(transfer(SPINDRIFT_WRITE_NOTIFY, word, key), host, 0);
            ASSERT_EQ(net.await(host).status, SPINDRIFT_OK);
            shown.push_back(net.await(0).peer);
            EXPECT_EQ(net[0].engine.address_of(shown.back()).value().ip, Network::address_of(host));
            ASSERT_TRUE(net.drains());
        }
        EXPECT_EQ(std::set(shown.begin(), shown.end()).size(), shown.size());
        EXPECT_FALSE(net[0].engine.address_of(shown.front()));
        EXPECT_EQ(net[0].engine.address_of(named).value().ip, Network::address_of(1));
        EXPECT_TRUE(net[0].engine.add_peer({Network::address_of(50)}));
    }
}

TEST(EarlySender, ReachesTheEndpointOnceItIsOpen) {
    engine::Config config = Network::small_config();
    config.endpoints = 2;
    Network net{config};
    spindrift_op add = fetch_add(kKey);
    add.peer = net[0].engine.add_peer({Network::address_of(1), 1}).value();
    net[0].engine.post({&add, 1}, net.now());
    ASSERT_EQ(net.await().status, SPINDRIFT_NO_ENDPOINT);
    net.run_for(100us);
    EXPECT_EQ(net[1].engine.usage().connections, 0U) << "its next packet must open a connection, to be steered afresh";

    net.restart(1, [](engine::Config& own) { own.endpoint = 1; });
    Buffer counter(8);
    ASSERT_EQ(net[1].engine.add_region_as(kKey, counter, 3), SPINDRIFT_OK);
    net[0].engine.post({&add, 1}, net.now());
    EXPECT_EQ(net.await().status, SPINDRIFT_OK);
}

}  // namespace
}  // namespace spindrift::test
