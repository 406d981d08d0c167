#include <gtest/gtest.h>

#include "tests/engine/network.hpp"

namespace spindrift::test {
namespace {

constexpr std::size_t kPage = 9000;
constexpr unsigned kAllRights = SPINDRIFT_REMOTE_READ | SPINDRIFT_REMOTE_WRITE | SPINDRIFT_REMOTE_NOTIFY;
class KeyedPieces : public testing::TestWithParam<std::tuple<spindrift_verb, engine::Profile>> {
protected:
    static engine::Config config() {
        engine::Config config = Network::small_config();
        config.profile = std::get<1>(GetParam());
        return config;
    }
    KeyedPieces() {
        net.faults = {.loss = 0.05, .duplicate = 0.05, .reorder = 0.1};
        for (std::size_t index = 0; index < regions.size(); ++index) {
            regions.at(index) = pattern(kPage + index, index + 10);
            pieces.push_back({&local[index * kPage], kPage, index, net.expose(regions.at(index), kAllRights)});
        }
    }
    spindrift_op operation() {
        const bool reads = std::get<0>(GetParam()) == SPINDRIFT_READ;
        return {
            .verb = static_cast<std::uint8_t>(std::get<0>(GetParam())),
            .flags = static_cast<std::uint16_t>(SPINDRIFT_PIECES | SPINDRIFT_KEYED | (reads ? SPINDRIFT_NOTIFY : 0)),
            .buffer = pieces.data(),
            .length = pieces.size(),
            .key = pieces[0].key,
            .value = 42};
    }
    bool all_moved() const {
        for (std::size_t index = 0; index < regions.size(); ++index) {
            if (std::memcmp(&local[index * kPage], &regions.at(index)[index], kPage) != 0) return false;
        }
        return true;
    }

    Network net{config()};
    std::array<Buffer, 5> regions;
    Buffer local = pattern(regions.size() * kPage);
    std::vector<spindrift_keyed_piece> pieces;
};
INSTANTIATE_TEST_SUITE_P(Each, KeyedPieces,
                         testing::Combine(testing::Values(SPINDRIFT_WRITE_NOTIFY, SPINDRIFT_READ),
                                          testing::Values(engine::Profile::ip, engine::Profile::local)));

TEST_P(KeyedPieces, TheNotificationComesOnceAllHaveMoved) {
    net.post(operation());
    const spindrift_completion notification = net.await(1);
    EXPECT_TRUE(all_moved());
    EXPECT_EQ(std::tuple(notification.verb, notification.value, notification.context),
              std::tuple(SPINDRIFT_NOTIFICATION, 42U, pieces[0].key));
    EXPECT_EQ(notification.flags, operation().flags & SPINDRIFT_NOTIFY);
    const spindrift_completion done = net.await();
    EXPECT_EQ(std::tuple(done.status, done.length), std::tuple(SPINDRIFT_OK, local.size()));
    EXPECT_TRUE(net.drains());
    EXPECT_TRUE(net[1].completions.empty());
}

TEST_P(KeyedPieces, OneThatFailsPreventsTheNotification) {
    for (spindrift_keyed_piece& piece : pieces) {
        ++piece.offset;
        EXPECT_EQ(net.perform(operation()).status, SPINDRIFT_BAD_RANGE);
        --piece.offset;
    }
    net[1].engine.revoke(pieces.back().key);
    EXPECT_EQ(net.perform(operation()).status, SPINDRIFT_BAD_KEY);
    EXPECT_TRUE(net.drains());
    EXPECT_TRUE(net[1].completions.empty());
}

TEST_P(KeyedPieces, TheRightToReadIsNoRightToNotify) {
    pieces[0].key = net.expose(regions[0], SPINDRIFT_REMOTE_READ);
    EXPECT_EQ(net.perform(operation()).status, SPINDRIFT_NO_RIGHT);
    EXPECT_TRUE(net.drains());
    EXPECT_TRUE(net[1].completions.empty());
}

TEST_P(KeyedPieces, ANotificationWaitsForRoom) {
    const std::size_t count = config().limits.notifications + 4;
    net[1].reaps = false;
    for (std::size_t each = 0; each < count; ++each) net.post(operation());
    net.run_for(50ms);
    net[1].reaps = true;
    EXPECT_TRUE(net.drains());
    EXPECT_EQ(std::ranges::count(net[0].completions, SPINDRIFT_OK, &spindrift_completion::status), count);
    EXPECT_EQ(net[1].completions.size(), count);
}

TEST_P(KeyedPieces, TheFlagsNeedPieces) {
    spindrift_op wrong = operation();
    wrong.flags &= ~SPINDRIFT_PIECES;
    EXPECT_EQ(engine::check(wrong), SPINDRIFT_INVALID_ARGUMENT);
}

}  // namespace
}  // namespace spindrift::test
