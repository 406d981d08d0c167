// Many messages or receives that wait, and peers that change while they do.

#include "tests/messages/scene.hpp"

namespace spindrift::test {
namespace {

engine::Config without_room(std::uint32_t operations = 1024) {
    engine::Config config = Network::small_config();
    config.limits.unexpected_bytes = 0;
    config.limits.operations = operations;
    return config;
}

TEST(Unexpected, AMatchedMessagePassesAllThatItsSenderCanHaveUnderWay) {
    for (const std::size_t size : {std::size_t{0}, std::size_t{5000}, kLarge}) {
        Scene scene{without_room(16384)};
        Buffer bytes = pattern(size);
        spindrift_op unmatched = message(bytes, SPINDRIFT_TAGGED | SPINDRIFT_QUIET, 1);
        unmatched.peer = scene.peer(0, 1);
        std::size_t posted = 0;
        for (int round = 0; round < 3; ++round) {
            posted += scene[0].engine.post(std::vector(16384, unmatched), scene.now()).accepted;
            scene.run_for(100ms);
        }
        ASSERT_GE(posted, 16384U);
        ASSERT_TRUE(scene[0].engine.cancel(0, scene.now())) << "which makes room at the sender alone";
        scene.run_for(1ms);
        Buffer word = pattern(8);
        Buffer got(8);
        scene.expect(receive(got, SPINDRIFT_TAGGED, 2));
        scene.post(message(word, SPINDRIFT_TAGGED, 2));
        EXPECT_EQ(scene.await(1).status, SPINDRIFT_OK) << size;
        EXPECT_EQ(got, word);
        EXPECT_EQ(scene[1].counters().messages_pushed_back, 0U);
    }
}

// The receiver's read, or its receipt, may overtake the ACK that tells of the deferral.
TEST(Unexpected, DeferredMessagesArriveWholeAndInOrderUnderFaults) {
    for (std::uint64_t seed = 1; seed <= 10; ++seed) {
        engine::Config config = without_room();
        config.seed = seed;
        Scene scene{config};
        scene.faults = {.loss = 0.1, .duplicate = 0.05, .reorder = 0.1};
        std::vector<Buffer> sent;
        for (std::size_t i = 0; i < 100; ++i) sent.push_back(pattern(i % 5 * 4000, i));
        for (Buffer& each : sent) scene.post(message(each));
        for (const Buffer& each : sent) {
            const std::uint64_t deferred = scene[1].counters().messages_deferred;
            scene.run_until([&] { return scene[1].counters().messages_deferred != deferred; }, 20us);
            Buffer got(each.size());
            ASSERT_EQ(scene.take(receive(got)).status, SPINDRIFT_OK);
            ASSERT_EQ(got, each);
        }
        ASSERT_TRUE(scene.drains());
        EXPECT_GT(scene[1].counters().messages_deferred, 0U);
        EXPECT_EQ(std::ranges::count(scene[0].completions, SPINDRIFT_OK, &spindrift_completion::status), 100);
    }
}

TEST(Unexpected, OnlyItsReceiverCanReadADeferredMessage) {
    Scene scene{without_room(), 3};
    std::uint64_t key = 0;
    scene.filter = [&](const Frame& frame) {
        if (frame.from == 0 && frame.is_request() && frame.packet().next_header == wire::NextHeader::request_standard &&
            frame.packet().standard_request().start_of_message()) {
            key = std::uint64_t{1} << 61 | std::uint64_t{frame.packet().request().spdcid()} << 32 |
                  frame.packet().request().psn().raw;
        }
        return true;
    };
    Buffer secret = pattern(SPINDRIFT_EAGER_LIMIT);
    for (int i = 0; i < 10; ++i) scene.post(message(secret));
    scene.run_for(1ms);
    scene.post({.verb = SPINDRIFT_FETCH_ATOMIC, .atomic = SPINDRIFT_LOAD, .key = key}, 2, 0);
    EXPECT_EQ(scene.await(2).status, SPINDRIFT_BAD_KEY);
    for (const std::size_t size : {std::size_t{8}, secret.size()}) {
        for (const std::size_t reader : {2, 1}) {
            Buffer got(size);
            scene.post(transfer(SPINDRIFT_READ, got, key), reader, 0);
            EXPECT_EQ(scene.await(reader).status, reader == 1 ? SPINDRIFT_OK : SPINDRIFT_BAD_KEY);
            EXPECT_EQ(got == Buffer(size), reader == 2);
        }
    }
}

TEST(Unexpected, ADeadSendersLargeMessagesHoldUpNoOthers) {
    Scene scene{without_room(8192), 3};
    Buffer bytes = pattern(kLarge);
    Buffer got(kLarge);
    for (int i = 0; i < 5000; ++i) scene.post(message(bytes));
    scene.run_for(10ms);
    scene[0].dead = true;
    for (int i = 0; i < 5000; ++i) scene.expect(receive(got));
    const Time start = scene.now();
    scene.post(message(bytes), 2, 1);
    EXPECT_EQ(scene.take(receive(got)).status, SPINDRIFT_OK);
    EXPECT_LT(scene.now() - start, 1ms);
    scene.run_for(Network::small_config().peer_timeout + 1ms);
    EXPECT_EQ(scene[1].completions.size(), 5000U);
}

TEST(Unexpected, ALargeMessageFromARestartedSenderArrives) {
    Scene scene;
    Buffer bytes = pattern(kLarge);
    for (int life = 0; life < 2; ++life) {
        Buffer got(kLarge);
        scene.post(message(bytes));
        EXPECT_EQ(scene.take(receive(got)).status, SPINDRIFT_OK);
        EXPECT_EQ(scene.await().status, SPINDRIFT_OK);
        scene.restart(0);
    }
}

// Beside the obvious search through two lists, with enough wildcards and depth to bring in every hash table.
TEST(Matching, AnyOrderGivesWhatASearchFromTheOldestWould) {
    for (std::uint64_t seed = 1; seed <= 6; ++seed) {
        Random random{seed};
        Scene scene{without_room(4096), 3};
        scene.restart(1, [](engine::Config& config) { config.limits.unexpected_bytes = 16 << 20; });
        Buffer nothing;
        std::vector<spindrift_op> receives;
        std::vector<spindrift_op> messages;
        std::map<std::uint64_t, std::uint64_t> expected;  // the message of each receive
        const auto meet = [&](const spindrift_op& wanted, const spindrift_op& sent) {
            const bool fits = ((wanted.tag ^ sent.tag) & ~wanted.ignore) == 0 &&
                              ((wanted.flags & SPINDRIFT_FROM_PEER) == 0 || wanted.offset == sent.offset);
            if (fits) expected[wanted.context] = sent.value;
            return fits;
        };
        for (std::uint64_t step = 0; step < 3000; ++step) {
            const std::size_t source = std::size_t{2} * random.below(2);
            const bool sends = random.chance(step / 500 % 2 == seed % 2 ? 0.8 : 0.2);
            spindrift_op next =
                sends ? message(nothing, SPINDRIFT_TAGGED | SPINDRIFT_HAS_VALUE | SPINDRIFT_QUIET, random.below(512))
                      : receive(nothing, SPINDRIFT_TAGGED | (random.chance(0.5) ? SPINDRIFT_FROM_PEER : 0),
                                random.below(512), random.below(seed < 3 ? 1 : 8));
            next.value = next.context = step;
            next.offset = source;
            sends ? scene.post(next, source, 1) : scene.post(next, 1, source);
            scene.run_for(10us);
            std::vector<spindrift_op>& others = sends ? receives : messages;
            const auto met = std::ranges::find_if(
                others, [&](const spindrift_op& other) { return sends ? meet(other, next) : meet(next, other); });
            met != others.end() ? void(others.erase(met)) : (sends ? messages : receives).push_back(next);
        }
        std::map<std::uint64_t, std::uint64_t> matched;
        for (const spindrift_completion& done : scene[1].completions) matched[done.context] = done.value;
        EXPECT_GT(matched.size(), 500U);
        EXPECT_TRUE(matched == expected) << seed;
    }
}

TEST(Watch, ARestartFailsTheReceivesFromBeforeItAndNoLaterOnes) {
    const Duration timeout = Network::small_config().peer_timeout;
    for (const bool has_sent : {false, true}) {
        for (const Duration age : {timeout / 16, timeout / 3, 10 * timeout}) {
            Scene scene;
            Buffer word(8);
            if (has_sent) {
                scene.post(message(word));
                scene.take(receive(word));
            }
            scene.expect(with_context(receive(word, SPINDRIFT_FROM_PEER | SPINDRIFT_WATCH), 1));
            scene.run_for(age + 1ms);
            EXPECT_TRUE(scene[1].completions.empty());
            scene.restart(0);
            scene.expect(with_context(receive(word, SPINDRIFT_FROM_PEER | SPINDRIFT_WATCH), 2));
            scene.run_for(timeout);
            ASSERT_EQ(scene[1].completions.size(), 1U) << has_sent << ", " << age.count();
            const spindrift_completion failed = scene.await(1);
            EXPECT_EQ(std::pair(failed.context, int{failed.status}), std::pair(1UL, int{SPINDRIFT_PEER_RESET}));
            scene.post(message(word));
            EXPECT_EQ(scene.await(1).status, SPINDRIFT_OK);
        }
    }
}

TEST(Watch, APeerThatStartsLateHasNotRestarted) {
    Scene scene;
    Buffer word(8);
    scene[0].dead = true;
    scene.expect(receive(word, SPINDRIFT_FROM_PEER | SPINDRIFT_WATCH));
    scene.run_for(2s);
    scene.restart(0);
    scene.run_for(20s);
    scene.post(message(word));
    EXPECT_EQ(scene.await(1).status, SPINDRIFT_OK);
}

}  // namespace
}  // namespace spindrift::test
