#include "tests/engine/delivery.hpp"

#include <set>

namespace spindrift::test {
namespace {

TEST_F(Delivery, AcksAreCoalescedAndPacketsAreSprayed) {
    std::set<std::uint16_t> ports;
    net.filter = [&](Frame& frame) {
        if (frame.is_request()) ports.insert(frame.envelope().entropy());
        return true;
    };
    net[0].engine.set_program(SPINDRIFT_CONTROLLER, {}, cc::controller("nscc"), net.now());
    const std::uint64_t acks_before = receiver().acks_sent;
    net.perform(write());
    EXPECT_LE(receiver().acks_sent - acks_before, 32U);
    EXPECT_GE(ports.size(), 8U);
}

TEST_F(Delivery, ReorderingIsNotLoss) {
    net.filter = [random = Random{1}](Frame& frame) mutable {
        frame.delay = Duration{random.below(2500)};
        return true;
    };
    for (int round = 0; round < 50; ++round) net.perform(write());
    EXPECT_TRUE(region == source);
    EXPECT_EQ(sender().retransmits, 0U);
}

TEST_F(Delivery, OnlyTheLostPacketIsResentWhereverItLies) {
    for (const std::uint32_t index : {0, 30, 63}) {
        const std::uint64_t before = sender().retransmits;
        region.assign(region.size(), {});
        start = net.now();
        net.filter = drop_first([&](const Frame& frame) { return is_packet_at(frame, index); });
        EXPECT_EQ(net.perform(write()).status, SPINDRIFT_OK);
        EXPECT_TRUE(region == source);
        EXPECT_EQ(sender().retransmits - before, 1U);
        EXPECT_LT(elapsed(), 100us);
    }
    EXPECT_GT(sender().probes, 0U);
    EXPECT_EQ(sender().timeouts, 0U);
}

TEST_F(Delivery, LostReadDataIsResentWhileRequestsKeepComing) {
    net.filter = drop_first([](const Frame& frame) { return frame.from == 1 && frame.is_request(); });
    Buffer local(1000);
    net.post(transfer(SPINDRIFT_READ, local, key));
    for (int count = 0; count < 100; ++count) {
        net.post(transfer(SPINDRIFT_WRITE, word, key));
        net.run_for(1us);
    }
    EXPECT_EQ(receiver().retransmits, 1U);
}

TEST_F(Delivery, ALostAckCostsAProbeAndNoResend) {
    net.filter = drop_first(&Frame::is_ack);
    EXPECT_EQ(net.perform(transfer(SPINDRIFT_WRITE, word, key)).status, SPINDRIFT_OK);
    EXPECT_EQ(sender().probes, 1U);
    EXPECT_EQ(sender().retransmits, 0U);
}

TEST_F(Delivery, ALostFetchedValueComesAgainAndIsNotRecomputed) {
    net.filter = drop_first(&Frame::is_ack);
    for (int count = 0; count < 3; ++count) net.post(fetch_add(key, 5));
    std::multiset<std::uint64_t> values;
    for (int count = 0; count < 3; ++count) values.insert(net.await().value);
    EXPECT_EQ(values, (std::multiset<std::uint64_t>{0, 5, 10}));
    EXPECT_EQ(word_at(region), 15U);
    EXPECT_EQ(receiver().duplicates, 1U);
}

TEST_F(Delivery, ALostErrorIsNotTakenForSuccess) {
    net.filter = drop_first(&Frame::is_ack);
    spindrift_op refused = transfer(SPINDRIFT_WRITE, word, key + 1);
    refused.context = 1;
    net.post(refused);
    net.post(transfer(SPINDRIFT_WRITE, word, key));
    EXPECT_EQ(net.await().status, SPINDRIFT_OK);
    const spindrift_completion second = net.await();
    EXPECT_EQ(second.context, 1U);
    EXPECT_EQ(second.status, SPINDRIFT_BAD_KEY);
}

TEST_F(Delivery, ATrimmedPacketIsResentAtOnce) {
    net.filter = [trims = 5](Frame& frame) mutable {
        if (is_packet_at(frame, 63) && trims-- > 0) frame.trim();
        return true;
    };
    EXPECT_EQ(net.perform(write()).status, SPINDRIFT_OK);
    EXPECT_TRUE(region == source);
    EXPECT_EQ(sender().trims_echoed, 5U);
    EXPECT_EQ(sender().retransmits, 5U);
    EXPECT_EQ(sender().probes, 0U);
    EXPECT_EQ(net[0].engine.flows().at(0).counters.trims, 5U);
}

TEST_F(Delivery, AStalledHostIsNeitherLossNorCongestion) {
    for (const std::size_t host : {0, 1}) {
        for (const Duration stall : {Duration{300us}, Duration{800ms}}) {
            net.post(write());
            net.run_for(10us);
            net[host].stalled_until = net.now() + stall;
            EXPECT_EQ(net.await().status, SPINDRIFT_OK);
            EXPECT_LT(net[0].engine.flows().at(0).smoothed_rtt, 10us);
        }
    }
    EXPECT_EQ(sender().retransmits, 0U);
}

TEST_F(Delivery, OurOwnLongStallDoesNotCountAgainstThePeer) {
    net.filter = drop_first(&Frame::is_request);
    net.post(fetch_add(key));
    net.run_for(1us);
    net[0].stalled_until = net.now() + 6s;
    EXPECT_EQ(net.await().status, SPINDRIFT_OK);
}

TEST(Opening, TakesNoIdFromALateControlPacketWhosePsnHappensToFit) {
    Network net;
    Buffer word(8);
    Frame late;
    net.filter = [&](const Frame& frame) {
        if (frame.is_control(wire::ControlType::close_command)) late = frame;
        return true;
    };
    net.post(fetch_add(net.expose(word, SPINDRIFT_REMOTE_READ | SPINDRIFT_REMOTE_WRITE, 0)), 1, 0);
    ASSERT_EQ(net.await(1).status, SPINDRIFT_OK);
    ASSERT_TRUE(net.drains());

    net.filter = [&](const Frame& frame) {
        if (!frame.is_request()) return true;
        write(late.bytes.data() + (late.envelope().body.data() - late.bytes.data()),
              wire::Control{.control_type = wire::ControlType::close_command,
                            .psn = frame.packet().request().psn(),
                            .spdcid = 77,
                            .dpdcid = frame.packet().request().spdcid()});
        late.reseal();
        net.inject(late);
        return true;
    };
    EXPECT_EQ(net.perform(fetch_add(net.expose(word))).status, SPINDRIFT_OK);
}

TEST(Opening, TimesOutBeforeItsTargetCanForgetItEvenIfWeStall) {
    engine::Config config = Network::small_config();
    config.idle_timeout = 1s;
    Network net{config};
    Buffer memory(8);
    net.filter = [&](Frame& frame) { return frame.from == 0 && word_at(memory) == 0; };
    net.post(fetch_add(net.expose(memory)));
    for (int stalls = 0; stalls < 8; ++stalls) {
        net.run_for(10ms);
        net[0].stalled_until = net.now() + 4s;
        net.run_for(4s);
    }
    net.filter = {};
    EXPECT_EQ(net.await().status, SPINDRIFT_PEER_TIMEOUT);
    EXPECT_EQ(word_at(memory), 1U);
}

TEST_F(Delivery, ASmallOperationPassesBulk) {
    for (int count = 0; count < 8; ++count) net.post(write());
    net.run_for(5us);
    net.post(fetch_add(key));
    EXPECT_EQ(net.await().verb, SPINDRIFT_FETCH_ATOMIC);
}

TEST_F(Delivery, AHigherClassGoesFirst) {
    spindrift_op urgent = write();
    urgent.traffic_class = 2;
    urgent.context = 2;
    urgent.length = std::uint64_t{8} * 4096;
    std::vector<int> dscps;
    net.filter = [&](Frame& frame) {
        if (frame.is_request()) dscps.push_back(frame.envelope().dscp());
        return true;
    };
    net.post(write());
    net.post(urgent);
    EXPECT_EQ(net.await().context, 2U);
    dscps.resize(8);
    EXPECT_EQ(dscps, std::vector<int>(8, net[0].engine.config().classes[2].dscp));
}

TEST_F(Delivery, AClassKeepsToItsRateLimit) {
    net.restart(0, [](engine::Config& config) { config.classes[0].max_gbps = 1; });
    net.perform(write());
    EXPECT_NEAR(8.0 * static_cast<double>(source.size()) / static_cast<double>(elapsed().count()), 1, 0.05);
}

TEST_F(Delivery, AMessageLargerThanThePeersRangePausesAtAHole) {
    net.restart(0, [](engine::Config& config) {
        config.payload_mtu = 256;
        config.limits.packets = 16384;
    });
    Buffer large = pattern(std::size_t{256} * 20'000);
    Buffer target(large.size());
    std::int32_t furthest = 0;
    wire::Psn hole{};
    net.filter = [&](Frame& frame) {
        if (!frame.is_request()) return true;
        if (is_packet_at(frame, 1)) hole = frame.packet().request().psn();
        if (hole.raw != 0 && elapsed() < 2ms) furthest = std::max(furthest, frame.packet().request().psn() - hole);
        return !is_packet_at(frame, 1) || elapsed() >= 2ms;
    };
    EXPECT_EQ(net.perform(transfer(SPINDRIFT_WRITE, large, net.expose(target))).status, SPINDRIFT_OK);
    EXPECT_TRUE(target == large);
    EXPECT_EQ(furthest, 63 * 128 - 1);
    EXPECT_EQ(receiver().drop_out_of_window, 0U);
}

TEST_F(Delivery, AFullQueueSaysTryAgainAndLosesNoCompletion) {
    net[0].reaps = net[1].reaps = false;
    spindrift_op notify = transfer(SPINDRIFT_WRITE_NOTIFY, word, key);
    notify.peer = net.peer(0, 1);
    const std::vector<spindrift_op> batch(2000, notify);
    const engine::Posted posted = net[0].engine.post(batch, net.now());
    EXPECT_EQ(posted.accepted, 1024U);
    EXPECT_EQ(posted.status, SPINDRIFT_TRY_AGAIN);

    net.run_for(100ms);
    EXPECT_GT(sender().sends_retried, 0U);
    EXPECT_EQ(net[0].engine.post(batch, net.now()).accepted, 0U);
    net[0].reaps = net[1].reaps = true;
    EXPECT_TRUE(net.drains());
    EXPECT_EQ(std::ranges::count(net[0].completions, SPINDRIFT_OK, &spindrift_completion::status), 1024);
    EXPECT_EQ(net[1].completions.size(), 1024U);
}

TEST_F(Delivery, ForeignCutAndDamagedFramesAreCountedAndChangeNothing) {
    Frame good;
    net.filter = [&](Frame& frame) {
        good = frame;
        return false;
    };
    net.post(write());
    net.run_for(0us);
    const auto drops = [&](const std::uint64_t& counter, const std::function<void(Buffer&)>& change) {
        Buffer bytes = good.bytes;
        change(bytes);
        const std::uint64_t before = counter;
        const engine::RxPacket packet{bytes, net.now()};
        net[1].engine.receive({&packet, 1}, net.now());
        return counter - before;
    };
    EXPECT_EQ(drops(receiver().drop_foreign, [](Buffer& bytes) { bytes[13] = std::byte{6}; }), 1U);
    EXPECT_EQ(drops(receiver().drop_truncated, [](Buffer& bytes) { bytes.resize(200); }), 1U);
    EXPECT_EQ(drops(receiver().drop_crc, [](Buffer& bytes) { bytes[200] ^= std::byte{1}; }), 1U);
    const auto resealed = [](std::size_t at, std::uint8_t flip) {
        return [=](Buffer& bytes) {
            Frame frame{bytes};
            frame.bytes[at] ^= std::byte{flip};
            frame.reseal();
            bytes = frame.bytes;
        };
    };
    EXPECT_EQ(drops(receiver().drop_malformed, resealed(42, 0xe8)), 1U);
    EXPECT_EQ(drops(receiver().drop_out_of_window, resealed(47, 0x01)) + receiver().duplicates, 1U);
    EXPECT_EQ(drops(receiver().drop_no_connection, resealed(51, 0x01)), 1U);
    EXPECT_TRUE(region == Buffer(region.size()));
}

TEST_F(Delivery, ADeadSendersReceiveServesTheNextSenderInTime) {
    Buffer received(source.size());
    net.post(transfer(SPINDRIFT_RECEIVE, received), 1, 0);
    net.post(transfer(SPINDRIFT_SEND, source));
    net.run_for(5us);
    net.restart(0);
    EXPECT_EQ(net.perform(transfer(SPINDRIFT_SEND, word)).status, SPINDRIFT_OK);
}

TEST_F(Delivery, ASendThatHasFoundItsReceiveMayTakeAsLongAsItNeeds) {
    net.restart(0, [](engine::Config& config) { config.classes[0].max_gbps = 0.001; });
    Buffer received(source.size());
    net.post(transfer(SPINDRIFT_SEND, source));
    net.run_for(4s);
    net.post(transfer(SPINDRIFT_RECEIVE, received), 1, 0);
    EXPECT_EQ(net.await().status, SPINDRIFT_OK);
    EXPECT_GT(elapsed(), 6s);
}

TEST_F(Delivery, AReadDoesNotInheritTheErrorOfOneWhoseEndWasLost) {
    net.filter = drop_first([](const Frame& frame) {
        return frame.from == 0 && frame.is_request() &&
               frame.packet().ses_request().opcode() == wire::Opcode::message_error;
    });
    Buffer large(4 << 20);
    net.post(transfer(SPINDRIFT_READ, large, key + 1));
    net.run_for(9us);
    net.post(transfer(SPINDRIFT_READ, source, key));
    EXPECT_EQ((std::set{net.await().status, net.await().status}),
              (std::set<std::uint16_t>{SPINDRIFT_OK, SPINDRIFT_BAD_KEY}));
}

TEST_F(Delivery, AReadMayWaitItsTurnForLongerThanPeerTimeout) {
    net.restart(1, [](engine::Config& config) {
        config.link_gbps = 0.001;
        config.base_rtt = 200ms;
        config.controller = cc::controller("fixed:window=1000000");
    });
    net.restart(0, [](engine::Config& config) { config.peer_timeout = 1s; });
    Buffer sink(source.size());
    spindrift_op urgent = transfer(SPINDRIFT_WRITE, source, net.expose(sink, 3, 0));
    urgent.traffic_class = 3;
    net.post(urgent, 1, 0);
    Buffer local(100);
    EXPECT_EQ(net.perform(transfer(SPINDRIFT_READ, local, net.expose(region))).status, SPINDRIFT_OK);
    EXPECT_GT(elapsed(), 2s);
}

TEST_F(Delivery, ACancelIsConfirmedAlthoughTheTargetHasNoRoomForNotifications) {
    net[1].reaps = false;
    net.filter = [](const Frame& frame) { return !is_packet_at(frame, 1) || frame.packet().payload.empty(); };
    spindrift_op stuck = transfer(SPINDRIFT_WRITE_NOTIFY, source, key);
    stuck.context = 1;
    net.post(stuck);
    net.run_for(50us);
    for (int count = 0; count < 63; ++count)  // the stuck write holds the last place
        ASSERT_EQ(net.perform(transfer(SPINDRIFT_WRITE_NOTIFY, word, key)).status, SPINDRIFT_OK);
    net[0].engine.cancel(1, net.now());
    EXPECT_EQ(net.await().status, SPINDRIFT_CANCELLED);
}

TEST_F(Delivery, ACancelIsConfirmedAndVoidsCopiesStillOnTheirWay) {
    net.filter = [](Frame& frame) {
        if (frame.is_request() && !frame.packet().payload.empty()) frame.delay = 5ms;
        return true;
    };
    net.post(write());
    net.run_for(2us);
    EXPECT_TRUE(net[0].engine.cancel(0, net.now()));
    EXPECT_EQ(net.await().status, SPINDRIFT_CANCELLED);
    EXPECT_LT(elapsed(), 5ms);
    EXPECT_TRUE(net.drains());
    EXPECT_TRUE(region == Buffer(region.size()));
}

TEST_F(Delivery, ADeadlineAgainstASilentPeerEndsUnconfirmedAndFreesTheBuffer) {
    net[1].stalled_until = net.now() + 1s;
    auto buffer = std::make_unique<Buffer>(source.size());
    spindrift_op read = transfer(SPINDRIFT_READ, *buffer, key);
    read.timeout_ns = 1'000'000;
    region = source;
    EXPECT_EQ(net.perform(read).status, SPINDRIFT_TIMED_OUT_UNCONFIRMED);
    EXPECT_EQ(elapsed(), 1ms + net[0].engine.config().cancel_grace);
    EXPECT_TRUE(net.drains());
    EXPECT_TRUE(*buffer == Buffer(source.size()));
    EXPECT_TRUE(net[0].completions.empty());
}

TEST_F(Delivery, ACancelThatComesTooLateLeavesTheFetchedValue) {
    region[0] = std::byte{41};
    net.post(fetch_add(key));
    net.run_for(3us);
    net[0].engine.cancel(0, net.now());
    const spindrift_completion done = net.await();
    EXPECT_EQ(done.status, SPINDRIFT_OK);
    EXPECT_EQ(done.value, 41U);
}

TEST_F(Delivery, ReadDataOwedFromARevokedRegionGoesOutAsAnError) {
    net.post(transfer(SPINDRIFT_READ, source, key));
    net.run_for(8us);
    ASSERT_GT(net[1].engine.usage().reads, 16U);
    net[1].engine.revoke(key);
    region.assign(region.size(), std::byte{0xee});
    EXPECT_EQ(net.await().status, SPINDRIFT_BAD_KEY);
    EXPECT_NE(word_at(source, source.size() - 8), word_at(region));
    EXPECT_TRUE(net.drains());
}

struct Explained : Delivery {
    static engine::Config explaining() {
        engine::Config config = Network::small_config();
        config.explain = true;
        return config;
    }
    Explained() : Delivery{explaining()} {}

    ses::Explanation explain(const spindrift_op& operation) {
        net.perform(operation);
        std::array<ses::Explanation, 8> all{};
        const ses::Explanation parts = all.at(net[0].engine.explain(all) - 1);
        EXPECT_EQ(parts.queued + parts.held + parts.wire + parts.target + parts.recovering + parts.unpolled, elapsed());
        return parts;
    }
};

TEST_F(Explained, AStalledTarget) {
    net[1].stalled_until = net.now() + 20ms;
    EXPECT_GT(explain(fetch_add(key)).target, 19ms);
}

TEST_F(Explained, ALoss) {
    net.filter = drop_first(&Frame::is_request);
    const ses::Explanation parts = explain(fetch_add(key));
    EXPECT_GT(parts.recovering, elapsed() / 2);
}

TEST_F(Explained, ASmallWindow) {
    net[0].engine.set_program(SPINDRIFT_CONTROLLER, {}, cc::controller("fixed:window=4096"), net.now());
    const ses::Explanation parts = explain(write());
    EXPECT_GT(parts.held, elapsed() * 9 / 10);
}

}  // namespace
}  // namespace spindrift::test
