// "Data, then flag": what follows a failed operation by a fence or by order is not applied.

#include <gtest/gtest.h>

#include "tests/engine/network.hpp"

namespace spindrift::test {
namespace {

enum class Link : std::uint8_t { fence, order };
enum class Loss : std::uint8_t { cancel, revoke, deadline, narrow_hop, bad_range, cancel_unsent };

spindrift_op named(spindrift_op operation, std::uint64_t context, unsigned flags = 0) {
    operation.context = context;
    operation.flags = static_cast<std::uint16_t>(flags);
    return operation;
}

struct Scene : Network {
    using Network::Network;

    std::map<std::uint64_t, int> statuses(std::size_t count) {
        std::map<std::uint64_t, int> by_context;
        for (; count > 0; --count) {
            const spindrift_completion done = await();
            by_context[done.context] = done.status;
        }
        return by_context;
    }
    spindrift_op data(unsigned flags) { return named(transfer(SPINDRIFT_WRITE, source, data_key), 1, flags); }
    spindrift_op flag(std::uint64_t context, unsigned flags) {
        return named(transfer(SPINDRIFT_WRITE_NOTIFY, mark, flag_key), context, flags);
    }
    bool flag_is_down() { return word_at(word) == 0 && (*this)[1].completions.empty(); }

    Buffer source = pattern(200'000);
    Buffer landed = Buffer(source.size());
    Buffer mark = pattern(8);
    Buffer word = Buffer(8);
    std::uint64_t data_key = expose(landed);
    std::uint64_t flag_key = expose(word);
};

void lose_the_data(Link link, Loss loss, std::uint64_t seed) {
    engine::Config config = Network::small_config();
    config.seed = seed;
    config.peer_timeout = 50ms;
    config.profile = seed % 4 == 0 ? engine::Profile::local : engine::Profile::ip;
    Scene scene{config};
    const unsigned flags = link == Link::order ? SPINDRIFT_ORDERED : 0;
    if (seed % 2 == 1) scene.faults = {.loss = 0.1, .duplicate = 0.05, .reorder = 0.1};
    if (loss == Loss::narrow_hop) scene.filter = [](const Frame& frame) { return frame.bytes.size() < 300; };

    spindrift_op data = scene.data(flags);
    data.timeout_ns = loss == Loss::deadline ? 5000 : 0;
    data.offset = loss == Loss::bad_range ? 1 : 0;
    scene.post(data);
    if (link == Link::fence) scene.post({.verb = SPINDRIFT_FENCE, .context = 2});
    scene.post(scene.flag(3, flags));
    if (loss != Loss::cancel_unsent) scene.run_for(6us);
    if (loss == Loss::cancel || loss == Loss::cancel_unsent) scene[0].engine.cancel(1, scene.now());
    if (loss == Loss::revoke) scene[1].engine.revoke(scene.data_key);

    for (const auto& [context, status] : scene.statuses(link == Link::fence ? 3 : 2)) {
        EXPECT_NE(status, SPINDRIFT_OK);
        const bool shares_its_connection = link == Link::order && loss == Loss::narrow_hop;
        EXPECT_EQ(status == SPINDRIFT_DEPENDENCY_FAILED, context != 1 && !shares_its_connection) << status;
    }
    scene.run_for(1ms);
    EXPECT_TRUE(scene.flag_is_down());

    // The program has seen the failure.
    if (link == Link::fence) scene.post({.verb = SPINDRIFT_FENCE, .flags = SPINDRIFT_QUIET});
    EXPECT_EQ(scene.perform(scene.flag(4, flags)).status, SPINDRIFT_OK);
    EXPECT_TRUE(scene.word == scene.mark);
    EXPECT_TRUE(scene.drains());
}

TEST(Dependencies, TheFlagStaysDownHoweverTheDataIsLost) {
    for (const Link link : {Link::fence, Link::order}) {
        for (int loss = 0; loss <= static_cast<int>(Loss::cancel_unsent); ++loss) {
            for (std::uint64_t seed = 1; seed <= 8 && !HasFailure(); ++seed) {
                SCOPED_TRACE(testing::Message()
                             << "link " << static_cast<int>(link) << ", loss " << loss << ", seed " << seed);
                lose_the_data(link, static_cast<Loss>(loss), seed);
            }
        }
    }
}

TEST(Dependencies, AFailureThatHasNotBeenPolledCountsToo) {
    for (const unsigned flags : {0U, unsigned{SPINDRIFT_ORDERED}}) {
        Scene scene;
        scene[0].reaps = false;
        scene[1].engine.revoke(scene.data_key);
        scene.post(scene.data(flags));
        scene.run_for(3s);  // its connection has closed
        if (flags == 0) scene.post({.verb = SPINDRIFT_FENCE, .context = 2});
        scene.post(scene.flag(3, flags));
        scene.run_for(1ms);
        EXPECT_TRUE(scene.flag_is_down());

        // Seeing the cause is enough, while what failed with it is still to be polled.
        spindrift_completion first{};
        ASSERT_EQ(scene[0].engine.poll({&first, 1}), 1U);
        EXPECT_EQ(first.status, SPINDRIFT_BAD_KEY);
        scene.post({.verb = SPINDRIFT_FENCE, .context = 4});
        scene.post(scene.flag(5, flags));
        scene[0].reaps = true;
        const auto statuses = scene.statuses(flags == 0 ? 4 : 3);
        EXPECT_EQ(std::tuple(statuses.at(3), statuses.at(4), statuses.at(5)),
                  std::tuple(SPINDRIFT_DEPENDENCY_FAILED, SPINDRIFT_OK, SPINDRIFT_OK));
    }
}

TEST(Dependencies, AFailureBehindAFenceReachesOnlyPastTheNext) {
    Scene scene;
    scene.post(scene.data(0));
    for (const std::uint64_t context : {2, 3, 4, 5, 6})
        scene.post(context == 2 || context == 5 ? spindrift_op{.verb = SPINDRIFT_FENCE, .context = context}
                                                : named(fetch_add(scene.flag_key), context));
    scene[0].engine.cancel(3, scene.now());
    EXPECT_EQ(scene.statuses(6), (std::map<std::uint64_t, int>{{1, SPINDRIFT_OK},
                                                               {2, SPINDRIFT_OK},
                                                               {3, SPINDRIFT_CANCELLED},
                                                               {4, SPINDRIFT_OK},
                                                               {5, SPINDRIFT_DEPENDENCY_FAILED},
                                                               {6, SPINDRIFT_DEPENDENCY_FAILED}}));
    EXPECT_EQ(word_at(scene.word), 1U);
    EXPECT_TRUE(scene.drains());
}

// The flag has left before the refusal comes back, and its first copy may be lost.
TEST(Dependencies, TheTargetRefusesWhatWasSentBehindAnOrderedFailure) {
    for (const bool flag_is_lost : {false, true}) {
        Scene scene;
        ASSERT_EQ(scene.perform(named(fetch_add(scene.data_key), 0, SPINDRIFT_ORDERED)).status, SPINDRIFT_OK);
        if (flag_is_lost) {
            scene.filter = drop_first([&](const Frame& frame) {
                return frame.is_request() && frame.packet().standard_request().match_bits() == scene.flag_key;
            });
        }
        scene.post(named(fetch_add(scene.data_key + 1), 1, SPINDRIFT_ORDERED));
        scene.post(scene.flag(2, SPINDRIFT_ORDERED));
        scene.post(named(transfer(static_cast<spindrift_verb>(SPINDRIFT_MESSAGE_SEND), scene.mark), 3));
        spindrift_op other_class = named(fetch_add(scene.data_key), 4, SPINDRIFT_ORDERED);
        other_class.traffic_class = 1;
        scene.post(other_class);
        EXPECT_EQ(scene.statuses(4), (std::map<std::uint64_t, int>{{1, SPINDRIFT_BAD_KEY},
                                                                   {2, SPINDRIFT_DEPENDENCY_FAILED},
                                                                   {3, SPINDRIFT_DEPENDENCY_FAILED},
                                                                   {4, SPINDRIFT_OK}}));
        EXPECT_TRUE(scene.flag_is_down());
        EXPECT_TRUE(scene.drains());
    }
}

}  // namespace
}  // namespace spindrift::test
