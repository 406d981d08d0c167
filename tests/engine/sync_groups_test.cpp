// "Data, fence, flag" and scattered notifications as synchronised groups, between two of Spindrift's endpoints.
#include <set>

#include "tests/engine/delivery.hpp"

namespace spindrift::test {
namespace {

struct SyncGroups : Delivery {
    spindrift_op flag() const { return {.verb = SPINDRIFT_ATOMIC, .key = flag_key, .value = 1, .context = 3}; }
    void post(std::vector<spindrift_op> operations) {
        for (spindrift_op& each : operations) each.peer = net.peer(0, 1);
        ASSERT_EQ(net[0].engine.post(operations, net.now()).accepted, operations.size());
    }
    void post_with_flag(spindrift_op data, const spindrift_op& last) {
        data.context = 1;
        post({data, {.verb = SPINDRIFT_FENCE, .context = 2}, last});
    }
    // In the order of the posts, which is also that of the completions.
    std::vector<int> statuses() {
        std::vector<int> all;
        for (std::uint64_t context = 1; context <= 3; ++context) {
            const spindrift_completion each = net.await();
            EXPECT_EQ(each.context, context);
            all.push_back(each.status);
        }
        return all;
    }

    Buffer flag_word = Buffer(8);
    std::uint64_t flag_key = net.expose(flag_word);
};

using Statuses = std::vector<int>;
constexpr int kOk = SPINDRIFT_OK;
constexpr int kDependent = SPINDRIFT_DEPENDENCY_FAILED;

TEST_F(SyncGroups, AFlagCostsNoRoundTripAndItsDataStaysSprayed) {
    net.perform(write());
    const Duration alone = elapsed();
    std::set<std::uint16_t> paths;
    net.filter = [&](Frame& frame) {
        if (frame.from == 0) paths.insert(frame.envelope().entropy());
        return true;
    };
    start = net.now();
    post_with_flag(write(), flag());
    EXPECT_EQ(statuses(), (Statuses{kOk, kOk, kOk}));
    EXPECT_LT(elapsed(), alone + Network::kLatency);
    EXPECT_EQ(word_at(flag_word), 1U);
    EXPECT_GT(paths.size(), 4U);
    EXPECT_EQ(sender().sync_groups_sent, 1U);
}

TEST_F(SyncGroups, AFlagNeverShowsBeforeItsDataUnderFaults) {
    net.faults = {.loss = 0.05, .duplicate = 0.05, .reorder = 0.3};
    for (std::uint64_t round = 1; round <= 200; ++round) {
        Buffer data = pattern(30'000, round);
        Buffer value(8);
        std::memcpy(value.data(), &round, 8);
        spindrift_op small = transfer(SPINDRIFT_WRITE, data, key);
        spindrift_op large = transfer(SPINDRIFT_WRITE, data, key, 8);
        small.length = 8;
        large.buffer = &data[8], large.length -= 8;
        post({small,
              large,
              {.verb = SPINDRIFT_FENCE},
              round % 2 == 0 ? flag() : transfer(SPINDRIFT_WRITE_NOTIFY, value, flag_key)});
        ASSERT_TRUE(net.run_until([&] { return word_at(flag_word) == round; }));
        ASSERT_TRUE(std::ranges::equal(std::span{region}.first(data.size()), data));
        for (int each = 0; each < 4; ++each) ASSERT_EQ(net.await().status, SPINDRIFT_OK);
    }
    EXPECT_EQ(net[1].completions.size(), 100U);
    EXPECT_EQ(sender().sync_groups_sent, 200U);
    EXPECT_GT(receiver().packets_held, 0U);
    EXPECT_TRUE(net.drains());
}

TEST_F(SyncGroups, AFlagFailsWithItsDataAndAloneWithoutFailingTheFence) {
    spindrift_op beyond = write();
    beyond.offset = 1;
    post_with_flag(beyond, flag());
    EXPECT_EQ(statuses(), (Statuses{SPINDRIFT_BAD_RANGE, kDependent, kDependent}));
    EXPECT_EQ(word_at(flag_word), 0U);

    net[1].engine.revoke(flag_key);
    post_with_flag(write(), flag());
    EXPECT_EQ(statuses(), (Statuses{kOk, kOk, SPINDRIFT_BAD_KEY}));
}

TEST_F(SyncGroups, AnyOfThemCanBeCancelledAtAnyTime) {
    for (std::uint64_t context = 1; context <= 3; ++context) {
        for (Duration after = 0us; after < 40us; after += 1us) {
            std::ranges::fill(region, std::byte{});
            std::ranges::fill(flag_word, std::byte{});
            post_with_flag(write(), flag());
            if (after != 0us) net.run_for(after);
            net[0].engine.cancel(context, net.now());
            std::array<int, 4> status{};
            for (int each = 0; each < 3; ++each) {
                const spindrift_completion done = net.await();
                status.at(done.context) = done.status;
            }
            net.run_for(1ms);
            ASSERT_EQ(word_at(flag_word), status[3] == kOk ? 1U : 0U) << context << ' ' << after.count();
            ASSERT_TRUE(status[3] != kOk || (status[1] == kOk && region == source));
            ASSERT_TRUE(context != 3 || (status[1] == kOk && status[2] == kOk));
        }
    }
    net.run_for(61s);
    EXPECT_TRUE(net.drains());
}

TEST_F(SyncGroups, AFlagWhoseDataIsInDoubtIsInDoubtToo) {
    net.filter = [](Frame& frame) { return frame.from == 0; };
    post_with_flag(transfer(SPINDRIFT_WRITE, word, key), flag());
    std::array<int, 4> status{};
    for (int each = 0; each < 3; ++each) {
        const spindrift_completion done = net.await();
        status.at(done.context) = done.status;
    }
    EXPECT_EQ(word_at(flag_word), 1U);
    EXPECT_EQ(status, (std::array<int, 4>{0, SPINDRIFT_PEER_TIMEOUT, kDependent, SPINDRIFT_PEER_TIMEOUT}));
}

// Each of these groups is left without an end, so that the target has no room for more.
TEST_F(SyncGroups, AFlagGoesByItselfWhenItsTargetIsFullOfGroupsThatNeverEnd) {
    for (int each = 0; each < 300; ++each) {
        post_with_flag(transfer(SPINDRIFT_WRITE, word, key), flag());
        net[0].engine.cancel(3, net.now());
        for (int left = 3; left > 0; --left) net.await();
    }
    EXPECT_EQ(net[1].engine.usage().messages, 256U);
    post_with_flag(write(), flag());
    EXPECT_EQ(statuses(), (Statuses{kOk, kOk, kOk}));
    EXPECT_EQ(word_at(flag_word), 1U);
    net.run_for(61s);
    EXPECT_EQ(net[1].engine.usage(), engine::Usage{});
    EXPECT_EQ(receiver().sync_groups_dropped, 256U);
}

// The data never arrives, so the flag and then its void copy are both early.
TEST_F(SyncGroups, AVoidFlagTakesThePlaceOfTheOneThatIsHeld) {
    net.filter = [](Frame& frame) {
        return !frame.is_request() || frame.packet().next_header != wire::NextHeader::request_standard ||
               frame.packet().standard_request().request_length() != 8;
    };
    spindrift_op notice = transfer(SPINDRIFT_WRITE_NOTIFY, word, flag_key);
    notice.length = 0, notice.context = 3;
    post_with_flag(transfer(SPINDRIFT_WRITE, word, key), notice);
    ASSERT_TRUE(net.run_until([&] { return receiver().packets_held == 1; }));
    net[0].engine.cancel(3, net.now());
    net.run_for(Network::small_config().peer_timeout / 4);
    net.filter = {};
    for (int each = 0; each < 3; ++each) net.await();
    net.run_for(1ms);
    EXPECT_EQ(net[1].engine.usage().window_pages, 0U);
    EXPECT_TRUE(net[1].completions.empty());
}

TEST_F(SyncGroups, AScatteredNotificationCostsNoRoundTripOfItsOwn) {
    std::vector<spindrift_piece> pieces{{source.data(), 100, 0}, {&source[100], 100, 5000}};
    net.perform(scattered(SPINDRIFT_WRITE, pieces, key));
    const Duration without = elapsed();
    start = net.now();
    EXPECT_EQ(net.perform(scattered(SPINDRIFT_WRITE_NOTIFY, pieces, key)).status, SPINDRIFT_OK);
    EXPECT_LT(elapsed(), without + Network::kLatency);
    EXPECT_EQ(net.await(1).length, 200U);
}

}  // namespace
}  // namespace spindrift::test
