#include "tests/messages/scene.hpp"

namespace spindrift::test {
namespace {

TEST(Messages, EverySizeArrivesWhetherItsReceiveComesFirstOrLast) {
    for (const std::size_t size : {0UL, 1UL, 240UL, 1024UL, 1025UL, 4096UL, 5000UL, kLarge - 1, kLarge, 300'001UL}) {
        for (const bool expected : {true, false}) {
            SCOPED_TRACE(size);
            Scene scene;
            Buffer sent = pattern(size);
            Buffer got(size);
            spindrift_op send = message(sent, SPINDRIFT_TAGGED | SPINDRIFT_HAS_VALUE, 7);
            send.value = 99;
            send.queue = 4095;
            send.peer_queue = 3;
            spindrift_op wanted = receive(got, SPINDRIFT_TAGGED, 7);
            wanted.queue = 3;
            if (expected) scene.expect(wanted);
            scene.post(send);
            scene.run_for(1ms);
            EXPECT_EQ(scene[0].completions.size(), expected || size < kLarge ? 1U : 0U);
            if (!expected) scene.expect(wanted);

            const spindrift_completion done = scene.await(1);
            EXPECT_EQ(done.status, SPINDRIFT_OK);
            EXPECT_EQ(std::tuple(done.length, done.tag, done.value, done.queue, done.peer_queue, done.peer),
                      std::tuple(size, 7U, 99U, 3, 4095, scene.peer(1, 0)));
            EXPECT_EQ(done.flags, SPINDRIFT_TAGGED | SPINDRIFT_HAS_VALUE);
            EXPECT_EQ(got, sent);
            EXPECT_EQ(scene.await().length, size);
            EXPECT_EQ(scene[1].counters().messages_unexpected, expected ? 0U : 1U);
            EXPECT_TRUE(scene.drains());
        }
    }
}

TEST(Messages, MatchByTagMaskSourceQueueAndKind) {
    Scene scene{Network::small_config(), 3};
    Buffer bytes(8);
    scene.perform(message(bytes));
    scene.perform(message(bytes, SPINDRIFT_TAGGED, 0x1234));
    scene.post(message(bytes, SPINDRIFT_TAGGED, 0x1299), 2, 1);
    scene.await(2);
    const auto peek = [&](spindrift_op operation, std::size_t source = 0) {
        operation.flags |= SPINDRIFT_PEEK;
        scene.post(operation, 1, source);
        const spindrift_completion found = scene.await(1);
        return found.status == SPINDRIFT_OK ? std::optional{found.tag} : std::nullopt;
    };
    EXPECT_EQ(peek(receive(bytes, SPINDRIFT_TAGGED, 0x1200)), std::nullopt);
    EXPECT_EQ(peek(receive(bytes, SPINDRIFT_TAGGED, 0x1200, 0xff)), 0x1234U);
    EXPECT_EQ(peek(receive(bytes, SPINDRIFT_TAGGED | SPINDRIFT_FROM_PEER, 0, ~0ULL), 2), 0x1299U);
    EXPECT_EQ(peek(receive(bytes, SPINDRIFT_FROM_PEER), 2), std::nullopt);
    EXPECT_EQ(peek(receive(bytes, 0, 55)), 0U);
    spindrift_op elsewhere = receive(bytes);
    elsewhere.queue = 64;  // shares a list with queue 0
    EXPECT_EQ(peek(elsewhere), std::nullopt);
    elsewhere = receive(bytes, SPINDRIFT_FROM_PEER);
    elsewhere.peer_queue = 1;
    EXPECT_EQ(peek(elsewhere), std::nullopt);
}

TEST(Messages, AClaimReservesAMessageAndADiscardDropsIt) {
    for (const std::size_t size : {100UL, kLarge}) {
        Scene scene;
        std::array sent{pattern(size, 1), pattern(size, 2), pattern(size, 3), pattern(size, 4)};
        Buffer got(size);
        for (Buffer& each : sent) scene.post(message(each));
        scene.run_for(1ms);
        EXPECT_EQ(scene.take(with_context(receive(got, SPINDRIFT_PEEK | SPINDRIFT_CLAIM), 5)).length, size);
        scene.take(receive(got, SPINDRIFT_PEEK | SPINDRIFT_DISCARD));
        scene.take(with_context(receive(got, SPINDRIFT_PEEK | SPINDRIFT_CLAIM), 6));
        scene.take(receive(got));
        EXPECT_EQ(got, sent[3]);
        EXPECT_EQ(scene.take(with_context(receive(got, SPINDRIFT_CLAIM | SPINDRIFT_DISCARD), 6)).status, SPINDRIFT_OK);
        EXPECT_EQ(scene.take(with_context(receive(got, SPINDRIFT_CLAIM), 6)).status, SPINDRIFT_NOT_FOUND);
        scene.take(with_context(receive(got, SPINDRIFT_CLAIM), 5));
        EXPECT_EQ(got, sent[0]);
        for (std::size_t i = 0; i < sent.size(); ++i) EXPECT_EQ(scene.await().status, SPINDRIFT_OK);
        EXPECT_TRUE(scene.drains());
    }
}

TEST(Messages, AShortReceiveIsFilledAndItsSenderSucceeds) {
    for (const std::size_t size : {600UL, 9000UL, kLarge}) {
        for (const bool expected : {true, false}) {
            Scene scene;
            Buffer sent = pattern(size);
            Buffer got(500);
            if (expected) scene.expect(receive(got));
            scene.post(message(sent));
            scene.run_for(1ms);
            if (!expected) scene.expect(receive(got));
            const spindrift_completion done = scene.await(1);
            EXPECT_EQ(done.status, SPINDRIFT_TOO_LONG);
            EXPECT_EQ(done.length, size);
            EXPECT_EQ(got, Buffer(sent.begin(), sent.begin() + 500));
            EXPECT_EQ(scene.await().status, SPINDRIFT_OK);
        }
    }
}

TEST(Messages, ACancelOrADeadlineTakesBackOnlyAnUnmatchedReceive) {
    Scene scene;
    Buffer sent = pattern(400'000);
    Buffer got(sent.size());
    scene.expect(with_context(receive(got), 1));
    EXPECT_TRUE(scene[1].engine.cancel(1, scene.now()));
    EXPECT_EQ(scene.await(1).status, SPINDRIFT_CANCELLED);
    spindrift_op timed = with_context(receive(got), 2);
    timed.timeout_ns = 10'000;
    EXPECT_EQ(scene.take(timed).status, SPINDRIFT_TIMED_OUT);

    scene.expect(timed);
    scene.post(message(sent));
    scene.run_for(5us);
    EXPECT_FALSE(scene[1].engine.cancel(2, scene.now()));
    EXPECT_EQ(scene.await(1).status, SPINDRIFT_OK);
    EXPECT_EQ(got, sent);
}

TEST(Messages, AMultiReceivePacksMessagesThoughTheyOutnumberTheRoomForCompletions) {
    engine::Config config = Network::small_config();
    config.limits.notifications = 2;
    Scene scene{config};
    std::vector<Buffer> sent;
    for (std::size_t i = 0; i < 12; ++i) sent.push_back(pattern(i == 4 ? kLarge : 100, i));
    for (Buffer& each : sent) scene.post(message(each));
    scene.run_for(1ms);
    Buffer got(kLarge + 1050);
    spindrift_op multi = receive(got, SPINDRIFT_MULTI);
    multi.offset = 100;
    scene.expect(multi);
    std::map<std::uint64_t, Buffer> by_place;
    for (int i = 0; i < 11; ++i) {
        const spindrift_completion done = scene.await(1);
        EXPECT_EQ(done.flags, i < 10 ? SPINDRIFT_MORE : 0);
        by_place[done.offset] = Buffer(&got[done.offset], &got[done.offset] + done.length);
    }
    std::size_t index = 0;
    for (const auto& [place, bytes] : by_place) EXPECT_EQ(bytes, sent[index++]);

    EXPECT_EQ(scene.take(multi).flags, SPINDRIFT_MORE);
    scene[1].engine.cancel(0, scene.now());
    const spindrift_completion last = scene.await(1);
    EXPECT_EQ(std::tuple(last.status, last.flags, last.length), std::tuple(SPINDRIFT_CANCELLED, 0, 0U));
}

TEST(Messages, AFloodLeavesOnlyHeadersAndShutsOutNoOtherPeer) {
    engine::Config config = Network::small_config();
    config.limits.unexpected_bytes = 0;
    config.limits.operations = 1024;
    Scene scene{config, 3};
    std::vector<Buffer> sent;
    for (std::size_t i = 0; i < 600; ++i) sent.push_back(pattern(i % 7 * 300, i));
    for (Buffer& each : sent) scene.post(message(each));
    scene.run_for(2 * config.peer_timeout);
    EXPECT_LT(scene[0].completions.size(), sent.size());
    EXPECT_GT(scene[1].counters().messages_deferred, 0U);
    EXPECT_EQ(scene[0].counters().retransmits, 0U);

    Buffer other = pattern(SPINDRIFT_EAGER_LIMIT);
    scene.post(message(other, SPINDRIFT_TAGGED), 2, 1);
    EXPECT_EQ(scene.await(2).status, SPINDRIFT_OK);
    for (const Buffer& each : sent) {
        Buffer got(each.size());
        ASSERT_EQ(scene.take(receive(got)).length, each.size());
        ASSERT_EQ(got, each);
        ASSERT_EQ(scene.await().status, SPINDRIFT_OK);
    }
}

TEST(Messages, ALargeSendWaitsForALateReceiveAndFailsWithItsReceiver) {
    const Duration timeout = Network::small_config().peer_timeout;
    Buffer sent = pattern(kLarge);
    Buffer got(kLarge);
    Scene late;
    late.post(message(sent));
    late.run_for(10 * timeout);
    EXPECT_TRUE(late[0].completions.empty());
    EXPECT_EQ(late.take(receive(got)).status, SPINDRIFT_OK);
    EXPECT_EQ(late.await().status, SPINDRIFT_OK);

    Scene dead;
    dead.post(message(sent));
    dead.run_for(1ms);
    dead[1].dead = true;
    EXPECT_EQ(dead.await().status, SPINDRIFT_PEER_TIMEOUT);

    Scene restarted;
    restarted.post(message(sent));
    restarted.run_for(1ms);
    restarted.restart(1);
    EXPECT_EQ(restarted.await().status, SPINDRIFT_PEER_RESET);
    EXPECT_TRUE(restarted.drains());
}

TEST(Messages, AReceiveFailsWithItsSender) {
    Buffer sent = pattern(kLarge);
    Buffer got(kLarge);
    Scene dead;
    dead.post(message(sent));
    dead.run_for(1ms);
    dead[0].dead = true;
    EXPECT_EQ(dead.take(receive(got)).status, SPINDRIFT_PEER_TIMEOUT);

    Scene withdrawn;
    withdrawn.post(message(sent));
    withdrawn.run_for(1ms);
    withdrawn[0].engine.cancel(0, withdrawn.now());
    EXPECT_EQ(withdrawn.await().status, SPINDRIFT_CANCELLED_UNCONFIRMED);
    EXPECT_EQ(withdrawn.take(receive(got)).status, SPINDRIFT_REMOTE_ERROR);
    EXPECT_TRUE(withdrawn.drains());

    Scene watched;
    const Duration timeout = Network::small_config().peer_timeout;
    watched.expect(receive(got, SPINDRIFT_FROM_PEER | SPINDRIFT_WATCH));
    watched.run_for(10 * timeout);
    EXPECT_TRUE(watched[1].completions.empty());
    watched[0].dead = true;
    const Time death = watched.now();
    EXPECT_EQ(watched.await(1).status, SPINDRIFT_PEER_TIMEOUT);
    EXPECT_LT(watched.now() - death, 2 * timeout);
}

TEST(Messages, WaitingLargeSendsLeaveConnectionsAndRegionsForTheRest) {
    engine::Config config = Network::small_config();
    config.limits.connections = 4;
    config.limits.regions = 1;
    Scene scene{config, 5};
    Buffer sent = pattern(kLarge);
    scene.expose(sent, SPINDRIFT_REMOTE_READ, 0);
    std::vector<std::size_t> accepted;
    for (std::size_t host = 1; host < 5; ++host) {
        spindrift_op send = message(sent);
        send.peer = scene.peer(0, host);
        if (scene[0].engine.post({&send, 1}, scene.now()).accepted == 1) accepted.push_back(host);
    }
    ASSERT_FALSE(accepted.empty());
    for (const std::size_t host : accepted) {
        Buffer got(kLarge);
        scene.post(receive(got), host, 0);
        EXPECT_EQ(scene.await(host).status, SPINDRIFT_OK);
    }
}

TEST(Messages, ADeadSendersLargeMessagesCostOneTimeoutInAll) {
    engine::Config config = Network::small_config();
    config.limits.operations = 4096;
    Scene scene{config};
    Buffer bytes(8);
    constexpr int kCount = 3000;  // several times the room for errands
    for (int i = 0; i < kCount; ++i) scene.post(message(bytes, SPINDRIFT_MATCHED));
    scene.run_for(10ms);
    scene[0].dead = true;
    for (int i = 0; i < kCount; ++i) scene.expect(receive(bytes));
    scene.run_for(config.peer_timeout * 3 / 2);
    EXPECT_EQ(std::ranges::count(scene[1].completions, SPINDRIFT_PEER_TIMEOUT, &spindrift_completion::status), kCount);
    EXPECT_EQ(scene[1].engine.usage().messages, 0U);
}

TEST(Messages, LargeSendsEachWayPassFences) {
    Scene scene;
    std::array sent{pattern(kLarge, 1), pattern(kLarge, 2)};
    std::array got{Buffer(kLarge), Buffer(kLarge)};
    for (const std::size_t host : {0U, 1U}) {
        scene.post(message(sent.at(host)), host, 1 - host);
        scene.post({.verb = SPINDRIFT_FENCE}, host, 1 - host);
        scene.post(receive(got.at(1 - host), SPINDRIFT_QUIET), host, 1 - host);
    }
    for (const std::size_t host : {0U, 1U}) {
        EXPECT_EQ(scene.await(host).verb, SPINDRIFT_MESSAGE_SEND);
        EXPECT_EQ(scene.await(host).verb, SPINDRIFT_FENCE);
    }
    EXPECT_EQ(got, sent);
}

TEST(Messages, ShuttingDownEndsEverything) {
    Scene scene;
    Buffer sent = pattern(1'000'000);
    Buffer got(sent.size());
    scene.expect(receive(got));
    scene.expect(receive(got, SPINDRIFT_TAGGED));
    scene.post(message(sent));
    scene.post(message(sent));
    scene.run_for(10us);
    scene[1].engine.shut_down(scene.now());
    for (int i = 0; i < 2; ++i) {
        EXPECT_EQ(scene.await(1).status, SPINDRIFT_CLOSED);
        EXPECT_NE(scene.await(0).status, SPINDRIFT_OK);
    }
    EXPECT_TRUE(scene.drains());
}

TEST(Counters, CountQuietInjectedOperationsAndPeersAccesses) {
    Scene scene;
    Buffer memory(10'000);
    const std::uint64_t key = scene.expose(memory);
    const spindrift_op_counter writes = scene[1].engine.open_counter();
    const spindrift_op_counter reads = scene[1].engine.open_counter();
    ASSERT_TRUE(scene[1].engine.count_region(key, SPINDRIFT_REMOTE_WRITE, writes));
    ASSERT_TRUE(scene[1].engine.count_region(key, SPINDRIFT_REMOTE_READ, reads));
    const spindrift_op_counter own = scene[0].engine.open_counter();

    Buffer whole(memory.size());
    scene.perform(transfer(SPINDRIFT_WRITE, whole, key));
    scene.perform(transfer(SPINDRIFT_READ, whole, key));
    Buffer bytes = pattern(SPINDRIFT_INJECT_LIMIT);
    for (const std::uint64_t to : {key, key + 1}) {
        spindrift_op write = transfer(SPINDRIFT_WRITE, bytes, to);
        write.flags = SPINDRIFT_INJECT | SPINDRIFT_QUIET;
        write.counter = own;
        scene.post(write);
    }
    std::ranges::fill(bytes, std::byte{0});
    EXPECT_EQ(scene.await().status, SPINDRIFT_BAD_KEY);
    EXPECT_TRUE(scene.drains());
    EXPECT_TRUE(scene[0].completions.empty());
    EXPECT_EQ(Buffer(memory.begin(), memory.begin() + SPINDRIFT_INJECT_LIMIT), pattern(SPINDRIFT_INJECT_LIMIT));
    const auto counts = [&](std::size_t host, spindrift_op_counter counter) {
        const spindrift_counts read = scene[host].engine.read_counter(counter).value_or(spindrift_counts{});
        return std::pair{read.successes, read.failures};
    };
    EXPECT_EQ(counts(0, own), std::pair(1UL, 1UL));
    EXPECT_EQ(counts(1, writes), std::pair(2UL, 0UL));
    EXPECT_EQ(counts(1, reads), std::pair(1UL, 0UL));
}

TEST(ChosenKeys, ShareASlotAndAreRevokedApart) {
    Scene scene;
    std::array memory{Buffer(8), Buffer(8)};
    const std::array<std::uint64_t, 2> keys{1, 1 + (1ULL << 40)};
    for (const std::size_t i : {0U, 1U})
        ASSERT_EQ(scene[1].engine.add_region_as(keys.at(i), memory.at(i), 3), SPINDRIFT_OK);
    EXPECT_EQ(scene[1].engine.add_region_as(keys[1], memory[0], 3), SPINDRIFT_TRY_AGAIN);
    EXPECT_EQ(scene[1].engine.add_region_as(0, memory[0], 3), SPINDRIFT_INVALID_ARGUMENT);
    scene.perform(fetch_add(keys[0], 5));
    EXPECT_TRUE(scene[1].engine.revoke(keys[0]));
    EXPECT_EQ(scene.perform(fetch_add(keys[0])).status, SPINDRIFT_BAD_KEY);
    scene.perform(fetch_add(keys[1], 6));
    EXPECT_EQ(std::pair(word_at(memory[0]), word_at(memory[1])), std::pair(5UL, 6UL));
}

TEST(ChosenKeys, AReadUnderWayGetsNothingOfAWriteOnlySuccessor) {
    Scene scene;
    Buffer old(1'000'000);
    Buffer secret = pattern(old.size());
    Buffer got(old.size());
    ASSERT_EQ(scene[1].engine.add_region_as(1, old, SPINDRIFT_REMOTE_READ), SPINDRIFT_OK);
    scene.post(transfer(SPINDRIFT_READ, got, 1));
    scene.run_for(20us);
    scene[1].engine.revoke(1);
    ASSERT_EQ(scene[1].engine.add_region_as(1, secret, SPINDRIFT_REMOTE_WRITE), SPINDRIFT_OK);
    EXPECT_NE(scene.await().status, SPINDRIFT_OK);
    EXPECT_TRUE(got == old);
}

TEST(Messages, FlagsThatDoNotFitAreRefused) {
    Buffer bytes(SPINDRIFT_INJECT_LIMIT + 1);
    spindrift_op far = message(bytes);
    far.peer_queue = SPINDRIFT_QUEUES;
    for (const spindrift_op& wrong :
         {far, message(bytes, SPINDRIFT_INJECT), message(bytes, SPINDRIFT_PEEK), message(bytes, SPINDRIFT_PIECES),
          receive(bytes, SPINDRIFT_WATCH), receive(bytes, SPINDRIFT_DISCARD),
          receive(bytes, SPINDRIFT_MULTI | SPINDRIFT_TAGGED), spindrift_op{.verb = SPINDRIFT_NOTIFICATION},
          spindrift_op{.verb = SPINDRIFT_READ, .flags = SPINDRIFT_INJECT},
          message(bytes, SPINDRIFT_ORDERED | SPINDRIFT_UNORDERED), spindrift_op{.verb = 0x80}}) {
        EXPECT_EQ(engine::check(wrong), SPINDRIFT_INVALID_ARGUMENT);
    }
}

}  // namespace
}  // namespace spindrift::test
