#include <set>

#include "tests/messages/scene.hpp"

namespace spindrift::test {
namespace {

using wire::PdsType;

TEST(Ordered, OneLossCostsOneRoundOnOnePath) {
    Scene scene;
    Buffer bytes(8);
    scene.perform(message(bytes));
    std::set<std::uint16_t> paths;
    int seen = 0;
    scene.filter = [&](const Frame& frame) {
        if (frame.packet().type != PdsType::rod_request) return true;
        if (++seen <= 10) paths.insert(frame.envelope().entropy());
        return seen != 3;
    };
    for (int i = 0; i < 10; ++i) scene.post(message(bytes));
    for (int i = 0; i < 10; ++i) EXPECT_EQ(scene.await().status, SPINDRIFT_OK);
    EXPECT_EQ(paths.size(), 1U);
    EXPECT_EQ(scene[1].counters().drop_out_of_order, 7U);
    EXPECT_EQ(scene[0].counters().retransmits, 8U);
    EXPECT_EQ(scene[0].counters().probes, 0U);
}

TEST(Ordered, TheBytesOfALargeMessageAreSprayed) {
    Scene scene;
    Buffer sent = pattern(500'000);
    Buffer got(sent.size());
    std::set<std::uint16_t> paths;
    int headers = 0;
    scene.filter = [&](const Frame& frame) {
        headers += frame.packet().type == PdsType::rod_request ? 1 : 0;
        if (frame.from == 0 && frame.packet().type == PdsType::rud_request) paths.insert(frame.envelope().entropy());
        return true;
    };
    scene.expect(receive(got));
    EXPECT_EQ(scene.perform(message(sent)).status, SPINDRIFT_OK);
    EXPECT_EQ(headers, 1);
    EXPECT_GT(paths.size(), 8U);
}

TEST(Ordered, TheAckOfAnInjectedMessageFollowsItsAnswer) {
    Scene scene;
    Buffer bytes(8);
    for (const std::size_t host : {0U, 1U}) scene.post(message(bytes, SPINDRIFT_TAGGED), host, 1 - host);
    scene.run_for(1ms);
    scene.expect(receive(bytes));
    std::optional<Frame> held;
    scene.filter = [&](const Frame& frame) { return !held.emplace(frame).is_request(); };
    scene.post(message(bytes, SPINDRIFT_INJECT | SPINDRIFT_QUIET));
    scene.run_for(1us);
    ASSERT_TRUE(held);

    engine::Engine& engine = scene[1].engine;
    engine.receive(std::array{engine::RxPacket{held->bytes, scene.now()}}, scene.now());
    EXPECT_TRUE(engine.may_put_off_transmit());
    spindrift_op answer = message(bytes);
    answer.peer = scene.peer(1, 0);
    engine.post({&answer, 1}, scene.now());
    std::array frames{Frame{Buffer(engine.max_frame())}, Frame{Buffer(engine.max_frame())}};
    std::array slots{engine::TxSlot{frames[0].bytes.data(), 0}, engine::TxSlot{frames[1].bytes.data(), 0}};
    ASSERT_EQ(engine.transmit(slots, scene.now()), 2U);
    for (const std::size_t i : {0U, 1U}) frames.at(i).bytes.resize(slots.at(i).length);
    EXPECT_TRUE(frames[0].is_request());
    EXPECT_TRUE(frames[1].is_ack());
}

// Messages of all sizes between ordered writes to one word, with receives that come early and late.
TEST(Ordered, NoFaultLosesOrReordersAMessage) {
    for (std::uint64_t seed = 1; seed <= 60; ++seed) {
        SCOPED_TRACE(seed);
        Random random{seed};
        const auto chance = [&] { return static_cast<double>(random.next() % 3) * 0.04; };
        engine::Config config = Network::small_config();
        config.seed = seed;

        config.limits.unexpected_bytes = 0;
        config.controller = cc::controller(std::array{"", "nscc", "rccc"}.at(seed % 3));
        Scene scene{config};
        scene.faults = {chance(), chance(), chance(), chance(), chance(), chance()};

        constexpr std::size_t kCount = 50;
        Buffer memory(8);
        const std::uint64_t key = scene.expose(memory);
        std::vector<Buffer> sent;
        std::vector<Buffer> got;
        for (std::size_t i = 0; i < kCount; ++i) {
            sent.push_back(pattern(random.next() % std::array{9, 2000, 16000, 40000}.at(random.next() % 4), i));
            got.emplace_back(sent.back().size());
        }
        const std::size_t early = random.next() % kCount;
        for (std::size_t i = 0; i < early; ++i) scene.expect(receive(got[i]));
        for (std::size_t i = 0; i < kCount; ++i) {
            scene.post(message(sent[i], random.next() % 8 == 0 ? SPINDRIFT_MATCHED : 0));
            spindrift_op swap = with_context(fetch_add(key, i + 1), i);
            swap.atomic = SPINDRIFT_SWAP;
            swap.flags = SPINDRIFT_ORDERED;
            scene.post(swap);
        }
        for (std::size_t i = early; i < kCount; ++i) {
            scene.run_for(Duration{random.next() % 50'000});
            scene.expect(receive(got[i]));
        }
        for (std::size_t i = 0; i < kCount; ++i) ASSERT_EQ(scene.await(1).status, SPINDRIFT_OK);
        for (std::size_t i = 0; i < 2 * kCount; ++i) {
            const spindrift_completion done = scene.await();
            ASSERT_EQ(done.status, SPINDRIFT_OK);
            ASSERT_EQ(done.value, done.context);
        }
        ASSERT_EQ(got, sent);
        scene.faults = {};
        ASSERT_TRUE(scene.drains());
    }
}

TEST(Ordered, CancelledMessagesLeaveTheRestInOrder) {
    for (std::uint64_t seed = 1; seed <= 40; ++seed) {
        SCOPED_TRACE(seed);
        Random random{seed};
        Scene scene;
        scene.faults.loss = 0.05;
        std::vector<Buffer> sent;
        for (std::size_t i = 0; i < 20; ++i) sent.push_back(pattern(SPINDRIFT_EAGER_LIMIT, i));
        for (std::size_t i = 0; i < sent.size(); ++i) {
            spindrift_op send = with_context(message(sent[i], SPINDRIFT_HAS_VALUE), i);
            send.value = i;
            send.timeout_ns = random.next() % 2 == 0 ? 1 + random.next() % 40'000 : 0;
            scene.post(send);
        }
        std::set<std::uint64_t> succeeded;
        for (std::size_t i = 0; i < sent.size(); ++i) {
            if (const spindrift_completion done = scene.await(); done.status == SPINDRIFT_OK)
                succeeded.insert(done.context);
        }
        Buffer got(SPINDRIFT_EAGER_LIMIT);
        std::optional<std::uint64_t> last;
        while (scene.take(receive(got, SPINDRIFT_PEEK)).status == SPINDRIFT_OK) {
            const std::uint64_t index = scene.take(receive(got)).value;
            ASSERT_GT(index, last);
            ASSERT_EQ(got, sent.at(index));
            succeeded.erase(*(last = index));
        }
        EXPECT_TRUE(succeeded.empty());
        ASSERT_TRUE(scene.drains());
    }
}

}  // namespace
}  // namespace spindrift::test
