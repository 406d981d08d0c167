// Single rules of the strict peer, and what Spindrift does in place of each extension that it lacks.
#include "tests/strict/link.hpp"

namespace spindrift::test {
namespace {

using strict::Bytes;
using strict::Code;
using strict::Verb;

// Drops the first request of one end that matches.
auto drop_once(bool of_spindrift, std::function<bool(const strict::Request&)> matches) {
    return [=, done = false](Bytes& frame, bool from_spindrift) mutable {
        if (done || from_spindrift != of_spindrift) return true;
        const strict::Packet packet = packet_in(frame);
        return !(done = packet.pds.next == strict::Next::request && matches(packet.request));
    };
}

bool is_last(const strict::Request& request) { return request.eom; }
bool is_first(const strict::Request& request) { return request.som; }

TEST(StrictRules, ALostLastPacketCostsUnderTwentyRoundTrips) {
    for (const unsigned flags : {0U, unsigned{SPINDRIFT_ORDERED}, unsigned{SPINDRIFT_IDEMPOTENT}}) {
        for (const bool is_open : {false, true}) {
            StrictLink link;
            const std::uint64_t key = link.peer.add_region({.size = 4096, .idempotent = true});
            Bytes source = noise(4096);
            if (is_open) link.perform(transfer(SPINDRIFT_WRITE, source, key, flags));
            link.filter = drop_once(true, is_last);
            const Time start = link.now();
            EXPECT_EQ(link.perform(transfer(SPINDRIFT_WRITE, source, key, flags)).status, SPINDRIFT_OK);
            EXPECT_EQ(link.counters().retransmits, 1U);
            EXPECT_LT(link.now() - start, 20 * StrictLink::kRoundTrip) << flags;
        }
    }
}

TEST(StrictRules, APeerNamedWithoutAnIndexIsFoundOutAndItsWindowLearnt) {
    StrictLink link{{.names_index = false}};
    const std::uint64_t key = link.peer.add_region({.size = 8});
    link.filter = drop_once(true, is_first);
    link.post(std::vector(2000, spindrift_op{.verb = SPINDRIFT_FETCH_ATOMIC, .key = key, .value = 1}));
    ASSERT_TRUE(link.run_until([&] { return link.completions.size() == 2000; }, 10ms));
    EXPECT_EQ(std::ranges::count(link.completions, SPINDRIFT_OK, &spindrift_completion::status), 2000);
    EXPECT_EQ(word_in(link.peer.memory(key)), 2000U);

    Bytes large = noise(50'000);
    link.post(strict::Receive{50'000});
    EXPECT_EQ(link.perform(transfer(SPINDRIFT_MESSAGE_SEND, large)).status, SPINDRIFT_OK);
    EXPECT_TRUE(link.await_peer().data == large);
    // Only the first burst may overrun the window, since nothing is known of the peer by then.
    const_cast<strict::Log&>(link.peer.log()).violations.erase("INVALID_SYN");
}

TEST(StrictRules, ADeferredSendOutlastsAPeerThatForgetsIt) {
    StrictLink link;
    Bytes source = noise(300'000);
    link.post({transfer(SPINDRIFT_MESSAGE_SEND, source, 0, SPINDRIFT_DEFERRABLE)});
    link.run_for(23s);
    EXPECT_TRUE(link.completions.empty());
    EXPECT_LT(link.counters().tx_bytes, 5 * source.size() / 2);  // each offer stops early
    link.post(strict::Receive{300'000});
    EXPECT_EQ(link.await().status, SPINDRIFT_OK);
    EXPECT_TRUE(link.await_peer().data == source);
}

TEST(StrictRules, ADeferredSendCanBeCancelled) {
    StrictLink link;
    Bytes source = noise(20'000);
    link.post({transfer(SPINDRIFT_MESSAGE_SEND, source)});
    link.run_for(1ms);
    link.engine.cancel(0, link.now());
    EXPECT_EQ(link.await().status, SPINDRIFT_CANCELLED);
    link.post(strict::Receive{20'000});
    link.run_for(10s);
    EXPECT_TRUE(link.peer_completions.empty());
}

TEST(StrictRules, AReceiveFailsIfItsDeferredSenderHasDied) {
    StrictLink link;
    Bytes buffer(20'000);
    link.post({.verb = Verb::tagged_send, .data = noise(20'000), .tag = 3});
    link.run_for(1ms);
    link.loss = 1;
    EXPECT_EQ(link.perform(transfer(SPINDRIFT_MESSAGE_RECEIVE, buffer, 3, SPINDRIFT_TAGGED)).status,
              SPINDRIFT_PEER_TIMEOUT);
}

TEST(StrictRules, AnUntaggedSendAlsoMeetsAPlainReceive) {
    for (const std::size_t size : {8, 20'000}) {
        StrictLink link;
        Bytes buffer(size);
        link.post({.verb = Verb::send, .data = noise(size)});
        link.run_for(1ms);
        EXPECT_EQ(link.perform(transfer(SPINDRIFT_RECEIVE, buffer)).status, SPINDRIFT_OK);
        EXPECT_TRUE(buffer == noise(size));
    }
}

TEST(StrictRules, OrderedMessagesBeyondOurRoomKeepTheirOrder) {
    StrictLink link{{.ordered = true, .change = [](engine::Config& config) { config.limits.unexpected_bytes = 0; }}};
    const std::array<std::size_t, 4> sizes{8, 200'000, 9, 10};
    for (const std::size_t size : sizes) link.post({.verb = Verb::send, .data = noise(size, size)});
    link.run_for(10ms);
    EXPECT_EQ(link.peer_completions.size(), 1U);
    std::vector<Bytes> buffers(sizes.size(), Bytes(200'000));
    for (Bytes& buffer : buffers) link.post({transfer(SPINDRIFT_MESSAGE_RECEIVE, buffer)});
    for (std::size_t index = 0; index < sizes.size(); ++index) {
        ASSERT_EQ(link.await().length, sizes[index]);
        buffers[index].resize(sizes[index]);
        EXPECT_TRUE(buffers[index] == noise(sizes[index], sizes[index]));
    }
}

TEST(StrictRules, WritesWaitForAClosedGenerationAndThenAdoptTheNext) {
    StrictLink link{{.ordered = true}};
    const std::uint64_t key = link.peer.add_region({.size = 5008});
    Bytes early = noise(8);
    Bytes source = noise(5000);
    link.post({transfer(SPINDRIFT_MESSAGE_SEND, early)});
    link.run_for(1ms);
    link.post(
        {transfer(SPINDRIFT_WRITE, source, key), {.verb = SPINDRIFT_ATOMIC, .key = key, .offset = 5000, .value = 1}});
    link.run_for(100ms);
    EXPECT_TRUE(link.completions.empty());
    link.post(strict::Receive{8});
    for (int each = 0; each < 3; ++each) EXPECT_EQ(link.await().status, SPINDRIFT_OK);
    EXPECT_TRUE(std::ranges::equal(std::span{link.peer.memory(key)}.first(5000), source));
    EXPECT_EQ(word_in(link.peer.memory(key), 5000), 1U);
}

TEST(StrictRules, AnOrderedFlagIsNotWrittenWithoutItsData) {
    StrictLink link;
    const std::uint64_t key = link.peer.add_region({.size = 8});
    Bytes data = noise(8);
    link.post({transfer(SPINDRIFT_WRITE, data, key + 1, SPINDRIFT_ORDERED),
               transfer(SPINDRIFT_WRITE, data, key, SPINDRIFT_ORDERED)});
    link.run_for(1ms);
    ASSERT_EQ(link.completions.size(), 2U);
    EXPECT_EQ(link.completions[0].status, SPINDRIFT_BAD_KEY);
    EXPECT_EQ(link.completions[1].status, SPINDRIFT_DEPENDENCY_FAILED);
    EXPECT_EQ(word_in(link.peer.memory(key)), 0U);
}

TEST(StrictRules, ANotificationSurvivesTheLossOfItsFirstPacket) {
    StrictLink link;
    const std::uint64_t key = link.peer.add_region({.size = 4096});
    Bytes source = noise(4096);
    link.filter = drop_once(true, is_first);
    EXPECT_EQ(link.perform(transfer(SPINDRIFT_WRITE_NOTIFY, source, key)).status, SPINDRIFT_OK);
    EXPECT_EQ(link.await_peer().kind, strict::Completion::Kind::notification);
}

TEST(StrictRules, RefusalsHaveTheirStatus) {
    StrictLink link;
    Bytes source = noise(3000);
    const std::uint64_t small = link.peer.add_region({.size = 16});
    const std::uint64_t read_only = link.peer.add_region({.size = 3000, .writable = false});
    const std::uint64_t plain = link.peer.add_region({.size = 3000});
    EXPECT_EQ(link.perform(transfer(SPINDRIFT_WRITE, source, small)).status, SPINDRIFT_BAD_RANGE);
    EXPECT_EQ(link.perform(transfer(SPINDRIFT_WRITE, source, read_only)).status, SPINDRIFT_NO_RIGHT);
    EXPECT_EQ(link.perform(transfer(SPINDRIFT_WRITE, source, plain, SPINDRIFT_IDEMPOTENT)).status, SPINDRIFT_NO_RIGHT);
    spindrift_piece piece{source.data(), 8, 0};
    const spindrift_op notifying_read{.verb = SPINDRIFT_READ,
                                      .flags = SPINDRIFT_PIECES | SPINDRIFT_NOTIFY,
                                      .buffer = &piece,
                                      .length = 1,
                                      .key = plain};
    EXPECT_EQ(link.perform(notifying_read).status, SPINDRIFT_UNSUPPORTED);

    Bytes memory(8);
    const std::uint64_t key = link.expose(memory) | SPINDRIFT_KEY_IDEMPOTENT;
    EXPECT_EQ(link.peer_performs({.verb = Verb::write, .data = noise(8), .key = key, .mode = strict::Mode::rudi}).code,
              Code::op_violation);
    EXPECT_EQ(word_in(memory), 0U);
}

TEST(StrictRules, AWrongPayloadMtuIsNamed) {
    StrictLink link{{.change = [](engine::Config& config) { config.payload_mtu = 2048; }}};
    Bytes source = noise(5000);
    EXPECT_EQ(link.perform(transfer(SPINDRIFT_WRITE, source, link.peer.add_region({.size = 5000}))).status,
              SPINDRIFT_MTU_MISMATCH);
    EXPECT_FALSE(std::exchange(const_cast<strict::Log&>(link.peer.log()).violations, {}).empty());
}

TEST(StrictRules, AControllerThatNeedsCreditGivesWay) {
    StrictLink link{{.change = [](engine::Config& config) { config.controller = cc::controller("rccc"); }}};
    Bytes source = noise(1'000'000);
    const std::uint64_t key = link.peer.add_region({.size = source.size()});
    EXPECT_EQ(link.perform(transfer(SPINDRIFT_WRITE, source, key)).status, SPINDRIFT_OK);
    EXPECT_TRUE(link.peer.memory(key) == source);
}

TEST(StrictRules, AWatchEndsOnlyWhenThePeerDies) {
    StrictLink link;
    link.post({{.verb = SPINDRIFT_WATCH_PEER}});
    link.run_for(20s);
    EXPECT_TRUE(link.completions.empty());
    link.loss = 1;
    EXPECT_EQ(link.await().status, SPINDRIFT_PEER_TIMEOUT);
}

TEST(StrictRules, OurCloseComesBehindTheAckOfItsRequestForOne) {
    StrictLink link;
    Bytes source = noise(8);
    link.perform(transfer(SPINDRIFT_WRITE, source, link.peer.add_region({.size = 8})));
    link.peer.request_close(0xc612'0001, link.peer_now());
    link.run_for(1ms);
    EXPECT_EQ(link.peer.target_pdcs(), 0U);
    EXPECT_EQ(link.peer.log().refusals, strict::Counts{});
}

// As after a restart of ours, when the peer expects a later start than we would choose.
TEST(StrictRules, ASecuredPdcOpensAgainAfterARefusalInClear) {
    StrictLink link{{.keys = Keys::cluster}};
    const std::uint64_t key = link.peer.add_region({.size = 8});
    for (std::uint64_t life = 0; life < 8; ++life) {
        engine::Config config = link.engine.config();
        config.seed = life + 2;
        config.security.reserve_counters = [life] { return (life + 2) << 32; };
        const pds::PeerAddress address = link.engine.address_of(link.peer_id).value();
        link.engine = engine::Engine{config};
        link.peer_id = link.engine.add_peer(address).value();
        const spindrift_completion added = link.perform({.verb = SPINDRIFT_FETCH_ATOMIC, .key = key, .value = 1});
        EXPECT_EQ(std::tuple(added.status, added.value), std::tuple(SPINDRIFT_OK, life));
        link.run_for(2s);
    }
    EXPECT_GT(link.peer.log().refusals.count("NEW_START_PSN") + link.peer.log().events.count("NEW_START_PSN"), 0U);
}

struct StrictGroups : testing::Test {
    std::vector<spindrift_op> data_then_flag(std::uint64_t data_key) {
        return {transfer(SPINDRIFT_WRITE, source, data_key),
                {.verb = SPINDRIFT_FENCE},
                {.verb = SPINDRIFT_ATOMIC, .key = flag, .value = 1}};
    }

    StrictLink link;
    Bytes source = noise(5000);
    std::uint64_t data = link.peer.add_region({.size = 5000});
    std::uint64_t flag = link.peer.add_region({.size = 8});
};

TEST_F(StrictGroups, OurFlagTakesOneRoundTripAndWaitsForLostData) {
    const Time start = link.now();
    link.post(data_then_flag(data));
    for (int each = 0; each < 3; ++each) EXPECT_EQ(link.await().status, SPINDRIFT_OK);
    EXPECT_LT(link.now() - start, 3 * StrictLink::kRoundTrip / 2);

    source = noise(5000, 2);
    link.filter = drop_once(true, is_first);
    link.post(data_then_flag(data));
    ASSERT_TRUE(link.run_until([&] { return word_in(link.peer.memory(flag)) == 2; }));
    EXPECT_TRUE(link.peer.memory(data) == source);
    EXPECT_EQ(link.counters().sync_groups_sent, 2U);
}

TEST_F(StrictGroups, OurFlagFailsWithItsData) {
    link.post(data_then_flag(data + 100));
    for (const spindrift_status status : {SPINDRIFT_BAD_KEY, SPINDRIFT_DEPENDENCY_FAILED, SPINDRIFT_DEPENDENCY_FAILED})
        EXPECT_EQ(link.await().status, status);
    EXPECT_EQ(word_in(link.peer.memory(flag)), 0U);
}

TEST_F(StrictGroups, OurScatteredWriteNotifiesAsAGroup) {
    std::array<spindrift_piece, 2> pieces{{{source.data(), 2000, 0}, {&source[2000], 3000, 2000}}};
    link.filter = drop_once(true, [](const strict::Request& request) { return request.length == 2000; });
    link.post({{.verb = SPINDRIFT_WRITE_NOTIFY,
                .flags = SPINDRIFT_PIECES,
                .buffer = pieces.data(),
                .length = 2,
                .key = data,
                .value = 4}});
    EXPECT_EQ(link.await_peer().immediate, 4U);
    EXPECT_TRUE(link.peer.memory(data) == source);
    EXPECT_EQ(link.await().status, SPINDRIFT_OK);
    EXPECT_EQ(link.counters().sync_groups_sent, 1U);
}

TEST(StrictGroup, NoneIsSentUnlessThePeerIsSaidToServeThem) {
    StrictLink link{{.change = [](engine::Config& config) { config.sync_groups = false; }}};
    Bytes source = noise(16);
    const std::uint64_t key = link.peer.add_region({.size = 24});
    link.post({transfer(SPINDRIFT_WRITE, source, key),
               {.verb = SPINDRIFT_FENCE},
               {.verb = SPINDRIFT_ATOMIC, .key = key, .offset = 16, .value = 1}});
    for (int each = 0; each < 3; ++each) EXPECT_EQ(link.await().status, SPINDRIFT_OK);
    EXPECT_EQ(link.counters().sync_groups_sent, 0U);
}

TEST_F(StrictGroups, TheirEndIsAcknowledgedAtOnceAndWithheldUntilTheDataIsIn) {
    for (const bool by_atomic : {true, false}) {
        Bytes memory(5008);
        const std::uint64_t key = link.expose(memory);
        link.filter = drop_once(false, is_first);
        link.post({.verb = Verb::write, .data = source, .key = key, .grouped = true});
        link.post({.verb = by_atomic ? Verb::sum : Verb::write,
                   .key = key,
                   .offset = 5000,
                   .immediate = by_atomic ? std::nullopt : std::optional{6},
                   .operand = 1,
                   .grouped = true});
        const auto has_ended = [&] { return word_in(memory, 5000) != 0 || !link.completions.empty(); };
        link.run_for(1ms);
        EXPECT_FALSE(has_ended());
        EXPECT_EQ(link.counters().packets_held, 0U);
        ASSERT_TRUE(link.run_until(has_ended));
        EXPECT_TRUE(std::ranges::equal(std::span{memory}.first(5000), source));
        link.run_for(1ms);
        link.engine.revoke(key);
    }
}

TEST_F(StrictGroups, TheirEndHasNoEffectAfterAFailedMemberOrARevoke) {
    Bytes memory(5000);
    Bytes word(8);
    const std::uint64_t data_key = link.expose(memory);
    const std::uint64_t flag_key = link.expose(word);
    link.post({.verb = Verb::write, .data = source, .key = data_key, .offset = 1, .grouped = true});
    link.post({.verb = Verb::sum, .key = flag_key, .operand = 1, .grouped = true});
    link.run_for(1ms);

    link.filter = drop_once(false, is_first);
    link.post({.verb = Verb::write, .data = source, .key = data_key, .grouped = true});
    link.post({.verb = Verb::sum, .key = flag_key, .operand = 1, .grouped = true});
    link.run_for(1ms);
    link.engine.revoke(flag_key);
    link.run_for(100ms);
    EXPECT_TRUE(memory == source);
    EXPECT_EQ(word_in(word), 0U);
    EXPECT_EQ(link.engine.usage().messages, 0U);
}

TEST_F(StrictGroups, OneThatNeverEndsIsDroppedAfterAMinute) {
    Bytes memory(5000);
    link.peer_performs({.verb = Verb::write, .data = source, .key = link.expose(memory), .grouped = true});
    link.run_for(59s);
    EXPECT_EQ(link.engine.usage().messages, 1U);
    link.run_for(2s);
    EXPECT_EQ(link.engine.usage(), engine::Usage{});
    EXPECT_EQ(link.counters().sync_groups_dropped, 1U);
}

}  // namespace
}  // namespace spindrift::test
