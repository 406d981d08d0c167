#include "tests/tss/scene.hpp"
#include "wire/cnp.hpp"

// What docs/security.md promises against each threat. Forging or lying "as a peer" keeps the CRC or the tag valid.
namespace spindrift::test {
namespace {

using Kind = engine::Anomaly::Kind;
using wire::PdsType;

// Where fields lie in a body.
constexpr std::size_t kPsnAt = 4;
constexpr std::size_t kSpdcidAt = 8;
constexpr std::size_t kServiceTimeAt = 24;
constexpr std::size_t kPenaltyAt = 26;
constexpr std::size_t kSesAt = 12;
constexpr std::size_t kOffsetAt = kSesAt + 12;
constexpr std::size_t kEndpointAt = kSesAt + 20;
constexpr std::size_t kKeyAt = kSesAt + 24;
constexpr std::size_t kLengthAt = kSesAt + 40;

engine::Config running(std::string_view controller, engine::Config config = secured()) {
    config.controller = cc::controller(controller);
    return config;
}

bool is_data(const Frame& frame) { return frame.from == 0 && frame.bytes.size() > 1000; }

// Runs one operation and gives its last request, which has the ids of an open connection.
Frame sample_request(Scene& scene, const spindrift_op& operation, int times = 2) {
    Frame sample;
    scene.bend = [&](const Frame& frame) {
        if (scene.insider.packet_of(frame).type == PdsType::rud_request && frame.from == 0) sample = frame;
        return true;
    };
    while (times-- > 0) scene.network.perform(operation);
    scene.bend = {};
    return sample;
}

void add_to_psn(std::byte* body, std::uint32_t amount) {
    store_be(body + kPsnAt, load_be<std::uint32_t>(body + kPsnAt) + amount);
}

// An observer who knows every id and PSN, and repeats the one true CNP as well.
struct CnpTrial {
    CnpTrial(const engine::Config& config, bool attacked) : scene{running("dcqcn", config)} {
        scene.write_all();
        std::optional<Frame> genuine;
        int packets = 0;
        scene.bend = [&](Frame& frame) {
            if (frame.envelope().is_cnp()) genuine = frame;
            if (!is_data(frame)) return true;
            if (++packets == 10) frame.mark();
            if (!attacked) return true;
            const wire::RequestView request = scene.insider.packet_of(frame).request();
            wire::Cnp cnp{.destination_qp = request.spdcid(), .psn = request.psn()};
            if (genuine) std::ranges::copy(wire::CnpView{genuine->envelope()}.reserved(), cnp.reserved.begin());
            Frame forged{Buffer(128)};
            forged.bytes.resize(write_cnp(forged.bytes.data(),
                                          {.source = Network::address_of(1), .destination = Network::address_of(0)},
                                          cnp, {}));
            scene.network.inject(forged);
            if (genuine) scene.network.inject(*genuine);
            return true;
        };
        took = scene.write_all(24);
        scene.bend = {};
    }

    Scene scene;
    Duration took{};
};

TEST(Threats, ForgedAndReplayedCnpsSlowDcqcnOnlyWithoutTss) {
    const CnpTrial calm{secured(), false};
    CnpTrial attacked{secured(), true};
    EXPECT_GE(calm.took * 100, attacked.took * 95);
    EXPECT_EQ(attacked.scene.initiator().cnps_received, 1U);
    EXPECT_GT(attacked.scene.initiator().drop_cnp_tag, 1000U);
    EXPECT_GT(attacked.scene.initiator().drop_cnp_psn, 1000U);
    const engine::Anomaly report = attacked.scene.anomaly(Kind::refused_cnps);
    EXPECT_EQ(report.peer, Network::address_of(1));
    EXPECT_NE(evidence_of(report).find(std::to_string(report.count) + " CNPs refused"), std::string::npos);

    EXPECT_GT(CnpTrial(Network::small_config(), true).took, 2 * calm.took);
}

TEST(Threats, ForgedAndReplayedAcksCompleteNothing) {
    Scene scene;
    scene.records = true;
    scene.network.perform(transfer(SPINDRIFT_WRITE, scene.memory, scene.key));
    const Frame ack = scene.recording.back();
    Frame altered = ack;
    altered.bytes[42 + 16 + kPsnAt + 3] ^= std::byte{1};
    Frame too_far = ack;
    scene.rewrite(too_far, [](std::byte* body) { add_to_psn(body, 5000); });

    scene.bend = [](const Frame& frame) { return !is_data(frame); };
    Buffer data = pattern(scene.memory.size());
    scene.network.post(transfer(SPINDRIFT_WRITE, data, scene.key));
    scene.network.run_for(1us);
    const std::uint64_t window = scene.flow().window;
    for (const Frame& frame : {ack, altered, too_far}) scene.network.inject(frame);
    scene.network.run_for(1us);
    EXPECT_EQ(scene.initiator().drop_bad_tag, 1U);
    EXPECT_EQ(scene.initiator().drop_stale_feedback, 1U);
    EXPECT_EQ(scene.flow().window, window);
    EXPECT_TRUE(scene.network[0].completions.empty() && scene.untouched());
    scene.bend = {};
    EXPECT_EQ(scene.network.await().status, SPINDRIFT_OK);
    EXPECT_TRUE(scene.memory == data);
}

// Bends frames for a while. The flow must live through it, and then get back to its speed.
void endure(Scene& scene, std::function<bool(Frame&)> bend, int writes, const std::function<void()>& check) {
    scene.write_all(8);
    const Duration usual = scene.write_all(16);
    scene.bend = std::move(bend);
    scene.write_all(writes);
    check();
    scene.bend = {};
    scene.write_all(48);
    EXPECT_LT(scene.write_all(16), usual * 5 / 4);
}

TEST(Threats, AddedDelayIsReportedAndLeavesTheLeastRttAlone) {
    Scene scene{running("nscc")};
    const auto delay = [](Frame& frame) { return frame.delay = frame.from == 0 ? 60us : 0us, true; };
    endure(scene, delay, 4, [&] {
        EXPECT_LT(scene.flow().min_rtt, 6us);
        const engine::Anomaly report = scene.anomaly(Kind::rtt_shift);
        EXPECT_EQ(report.peer, Network::address_of(1));
        EXPECT_GT(report.evidence.observed, 4 * report.evidence.usual);
    });
}

TEST(Threats, AFalseServiceTimeCannotLowerTheLeastRtt) {
    engine::Config config = running("nscc");
    config.min_rtt = 5us;
    Scene scene{config};
    const auto lie = [&, count = 0](Frame& frame) mutable {
        const auto claimed = static_cast<std::uint16_t>(++count % 2 == 0 ? 30 : 3000);
        if (frame.from == 1) scene.rewrite(frame, [&](std::byte* body) { store_be(body + kServiceTimeAt, claimed); });
        return true;
    };
    endure(scene, lie, 4, [&] {
        EXPECT_GE(scene.flow().min_rtt, 5us);
        EXPECT_GE(scene.flow().smoothed_rtt, 5us);
        EXPECT_GT(scene.initiator().rtt_samples_floored, 0U);
    });
}

TEST(Threats, MarksWithoutDelayAreReportedAndDoNotShrinkTheWindow) {
    engine::Config config = running("nscc");
    config.classes[0].max_gbps = 50;  // so that not even its own port has a queue
    Scene scene{config};
    const auto mark = [](Frame& frame) { return frame.mark(), true; };
    endure(scene, mark, 4, [&] {
        EXPECT_GT(scene.initiator().marks_without_delay, 100U);
        EXPECT_EQ(scene.anomaly(Kind::marks_without_delay).peer, Network::address_of(1));
        EXPECT_GT(scene.flow().window, 50'000U);
    });
}

TEST(Threats, AnHonestFlowRaisesNoAnomaly) {
    Scene scene;
    scene.write_all(64);
    EXPECT_TRUE(scene.network[0].engine.anomaly_log().list().empty() &&
                scene.network[1].engine.anomaly_log().list().empty());
    EXPECT_EQ(scene.initiator().retransmits, 0U);
}

TEST(Threats, AForgedTrimOpensAndDeliversNothingAndDrawsFewReplies) {
    Scene scene;
    Frame opening = sample_request(scene, transfer(SPINDRIFT_WRITE, scene.memory, scene.key), 1);
    Frame next = sample_request(scene, fetch_add(scene.key, 0));
    scene.rewrite(next, [](std::byte* body) { add_to_psn(body, 1); });
    scene.rewrite(opening, [](std::byte* body) {
        body[1] |= std::byte{0x04};
        store_be(body + kSpdcidAt, std::uint32_t{0x1234'0000});
    });
    opening.trim();
    next.trim();
    scene.network.run_for(100us);
    const engine::Usage before = scene.network[1].engine.usage();
    scene.network.inject(opening);
    for (int burst = 0; burst < 200; ++burst) {
        for (int i = 0; i < 100; ++i) scene.network.inject(next);
        scene.network.run_for(1us);
    }
    EXPECT_EQ(scene.target().trims_received, 20'001U);
    EXPECT_GT(scene.target().replies_suppressed, 0U);
    EXPECT_EQ(scene.network[1].engine.usage(), before);
    EXPECT_TRUE(scene.untouched());
    EXPECT_EQ(scene.network.perform(fetch_add(scene.key)).status, SPINDRIFT_OK);
    EXPECT_EQ(word_at(scene.memory), 1U);
}

TEST(Threats, ALyingReceiverPinsOnlyItsOwnWindowAndThatIsReported) {
    Scene scene{running("nscc"), 3};
    const auto lie = [&](Frame& frame) {
        if (frame.from != 1) return true;
        // The strongest penalty, and gigabytes received.
        scene.rewrite(frame, [](std::byte* body) { store_be(body + kPenaltyAt, std::uint32_t{0x7fff'ffff}); });
        return true;
    };
    endure(scene, lie, 8, [&] {
        EXPECT_EQ(scene.flow().in_flight, 0U);
        EXPECT_EQ(scene.anomaly(Kind::minimum_window).peer, Network::address_of(1));
        Buffer other(scene.memory.size());
        const Time start = scene.network.now();
        scene.network.post(
            transfer(SPINDRIFT_WRITE, scene.memory, scene.network.expose(other, SPINDRIFT_REMOTE_WRITE, 2)), 0, 2);
        EXPECT_EQ(scene.network.await().status, SPINDRIFT_OK);
        EXPECT_LT(scene.network.now() - start, 50us);
    });
}

TEST(Threats, ShortBurstsOfLossAndBlackHolesOnSomePathsCostOnlyTheirTime) {
    Scene scene;
    const auto bursts = [&](const Frame&) { return scene.network.now().time_since_epoch() % 200us > 20us; };
    endure(scene, bursts, 32, [&] { EXPECT_GT(scene.initiator().retransmits, 0U); });
    const auto holes = [](const Frame& frame) { return frame.envelope().entropy() % 4 != 0; };
    endure(scene, holes, 8, [&] { EXPECT_GT(scene.flow().counters.losses, 0U); });
}

TEST(Threats, AFloodTakesNoStateAndDrawsNoReplyButAFewHints) {
    Scene plain{Network::small_config()};
    const Frame cleartext = sample_request(plain, fetch_add(plain.key), 1);
    Scene scene;
    Frame forged = sample_request(scene, fetch_add(scene.key, 0));
    ASSERT_TRUE(scene.network.drains());
    const std::uint64_t sent = scene.target().tx_packets;
    for (std::uint32_t source_id = 0; source_id < 2000; ++source_id) {
        store_be(&forged.bytes[46], source_id);
        scene.network.inject(forged);
        scene.network.inject(cleartext);
    }
    scene.network.run_for(100us);
    EXPECT_EQ(scene.target().drop_bad_tag, 2000U);
    EXPECT_EQ(scene.target().drop_cleartext, 2000U);
    EXPECT_LE(scene.target().tx_packets - sent, 16U);
    EXPECT_EQ(scene.network[1].engine.usage(), engine::Usage{});
    EXPECT_TRUE(scene.untouched());
    scene.write_all();
}

TEST(Threats, OnlyAllowedAddressesAreServedOrAnswered) {
    engine::Config config = Network::small_config();
    config.security.allowed_peers = {IpPrefix::parse("198.18.0.0/31").value()};
    Scene scene{config, 3};
    scene.network.post(fetch_add(scene.key), 2, 1);
    EXPECT_EQ(scene.network.await(2).status, SPINDRIFT_PEER_TIMEOUT);
    EXPECT_GT(scene.target().drop_not_allowed, 0U);
    EXPECT_EQ(scene.target().tx_packets, 0U);
    EXPECT_TRUE(scene.untouched());
    scene.write_all();
}

TEST(Threats, GuessingRegionKeysIsThrottledAndOthersAreNot) {
    Scene scene{Network::small_config(), 3};
    std::uint64_t guess = 0;
    const Time start = scene.network.now();
    while (guess < 17'000) {
        for (int i = 0; i < 500; ++i) scene.network.post(fetch_add(++guess), 2, 1);
        scene.network.run_until([&] { return scene.network[2].completions.size() == guess; });
    }
    EXPECT_EQ(scene.target().requests_refused, guess);
    EXPECT_GT(scene.target().requests_throttled, 0U);
    EXPECT_GT(scene.network.now() - start, 50ms);
    EXPECT_TRUE(scene.untouched());
    EXPECT_LT(scene.write_all(), 50us);
    scene.network.post(fetch_add(scene.key), 2, 1);
    scene.network[2].completions.clear();
    EXPECT_EQ(scene.network.await(2).status, SPINDRIFT_OK);
}

TEST(Threats, InjectionIntoALiveConnectionNeedsItsWindowAndUnderTssItsKey) {
    for (const bool keyed : {false, true}) {
        Scene scene{keyed ? secured() : Network::small_config()};
        Frame frame = sample_request(scene, fetch_add(scene.key));
        scene.rewrite(frame, [](std::byte* body) { add_to_psn(body, 10'000); });
        scene.network.inject(frame);
        if (keyed) {
            Buffer body = scene.insider.body_of(frame).value();
            add_to_psn(body.data(), -9'999U);
            Insider{Network::small_config()}.replace_body(frame, body);
            scene.network.inject(frame);
        }
        scene.network.run_for(10us);
        EXPECT_EQ(scene.target().drop_out_of_window, 1U);
        EXPECT_EQ(scene.target().drop_cleartext, keyed);
        EXPECT_EQ(scene.network.perform(fetch_add(scene.key)).value, 2U);
    }
}

TEST(Threats, OneAddressCannotTakeEveryConnectionWhateverEndpointsItClaims) {
    Scene scene{Network::small_config(), 3};
    Frame opening = sample_request(scene, fetch_add(scene.key, 0), 1);
    scene.network[0].dead = true;
    for (std::uint16_t id = 1; id <= 200; ++id) {
        scene.rewrite(opening, [&](std::byte* body) {
            store_be(body + kSpdcidAt, id);
            store_be(body + kEndpointAt, std::uint32_t{id});
        });
        scene.network.inject(opening);
    }
    scene.network.run_for(50us);
    EXPECT_GT(scene.target().drop_no_resource, 170U);
    const Time start = scene.network.now();
    scene.network.post(fetch_add(scene.key), 2, 1);
    EXPECT_EQ(scene.network.await(2).status, SPINDRIFT_OK);
    EXPECT_LT(scene.network.now() - start, 10us);
    EXPECT_TRUE(scene.network.drains());
}

TEST(Threats, AReadWithABadKeyOrASilentSourceDrawsLittleData) {
    for (const bool knows_key : {false, true}) {
        Scene scene{Network::small_config()};
        Buffer back(4096);
        Frame read = sample_request(scene, transfer(SPINDRIFT_READ, back, scene.key));
        if (!knows_key) scene.rewrite(read, [&](std::byte* body) { store_be(body + kKeyAt, scene.key + 1); });
        scene.network.run_for(20us);
        scene.network[0].dead = true;
        const std::uint64_t before = scene.target().tx_bytes;
        for (int i = 0; i < 2000; ++i) {
            scene.rewrite(read, [](std::byte* body) { add_to_psn(body, 1); });
            scene.network.inject(read);
        }
        ASSERT_TRUE(scene.network.drains());
        EXPECT_LT(scene.target().tx_bytes - before, 2 * 2000 * read.bytes.size());
        EXPECT_EQ(scene.target().requests_refused, knows_key ? 0U : 2000U);
    }
}

TEST(Threats, APeerWithTheKeyStillCannotReachOutsideARegion) {
    Scene scene;
    Buffer data = pattern(100);
    const std::vector<std::function<void(std::byte*)>> lies{
        [](std::byte* body) { store_be(body + kOffsetAt, ~std::uint64_t{0} - 50); },
        [&](std::byte* body) { store_be(body + kOffsetAt, std::uint64_t{scene.memory.size() - 99}); },
        [](std::byte* body) { store_be(body + kLengthAt, std::uint32_t{10}); },
        [](std::byte* body) { store_be(body + kLengthAt, ~std::uint32_t{0}); },
    };
    for (const auto& lie : lies) {
        scene.bend = [&](Frame& frame) {
            if (scene.insider.packet_of(frame).type == PdsType::rud_request) scene.rewrite(frame, lie);
            return true;
        };
        EXPECT_EQ(scene.network.perform(transfer(SPINDRIFT_WRITE, data, scene.key)).status, SPINDRIFT_BAD_RANGE);
    }
    EXPECT_EQ(scene.target().requests_refused, lies.size());
    EXPECT_TRUE(scene.untouched());
    scene.bend = {};
    scene.write_all();
}

TEST(Threats, NothingOfAFrameComesFromWhatItsBufferHeldBefore) {
    const auto frames_over = [](const engine::Config& config, std::byte dirt) {
        Network network{config};
        Buffer memory(5000);
        const std::uint64_t key = network.expose(memory);
        network.post(fetch_add(key));
        network.post(transfer(SPINDRIFT_READ, memory, key));
        std::vector<Buffer> frames;
        for (std::size_t turn = 0; turn < 40; ++turn) {
            Buffer frame(network[0].engine.max_frame(), dirt);
            engine::TxSlot slot{frame.data(), 0};
            if (network[turn % 2].engine.transmit({&slot, 1}, network.now()) == 0) continue;
            frame.resize(slot.length);
            const engine::RxPacket packet{frames.emplace_back(frame), network.now()};
            network[1 - turn % 2].engine.receive({&packet, 1}, network.now());
        }
        EXPECT_GE(frames.size(), 6U);
        return frames;
    };
    EXPECT_EQ(frames_over(Network::small_config(), std::byte{0}),
              frames_over(Network::small_config(), std::byte{0xff}));
    EXPECT_EQ(frames_over(secured(), std::byte{0}), frames_over(secured(), std::byte{0xff}));
}

}  // namespace
}  // namespace spindrift::test
