#include "spindrift/messages.h"
#include "tests/local/two_in_pod.hpp"
#include "wire/local_framer.hpp"
#include "wire/unified_extensions.hpp"

namespace spindrift::test {
namespace {

spindrift_op changed(spindrift_op operation, const std::function<void(spindrift_op&)>& change) {
    change(operation);
    return operation;
}

TEST(LocalProfile, MovesEverySizeAndSplitsTheLargeOnes) {
    TwoInPod pod;
    for (const std::size_t size : {0, 1, 7, 8, 33, 4095, 4096, 4097, 16384, 60001}) {
        Buffer data = pattern(size, size + 1);
        Buffer back(size);
        EXPECT_EQ(pod.network.perform(transfer(SPINDRIFT_WRITE, data, pod.key, 3)).length, size);
        EXPECT_EQ(pod.status_of(transfer(SPINDRIFT_READ, back, pod.key, 3)), SPINDRIFT_OK);
        EXPECT_TRUE(back == data) << size;
    }
    EXPECT_EQ(pod.network[0].engine.flows().size(), 1);
    EXPECT_EQ(pod.network[0].engine.flows().at(0).profile, engine::Profile::local);
    EXPECT_EQ(pod.initiator().retransmits, 0);
    EXPECT_TRUE(pod.network.drains());
    EXPECT_EQ(pod.initiator().connections_failed + pod.target().connections_failed, 0);
}

TEST(LocalProfile, PacksWhatIsQueuedAndNeverWaitsForMore) {
    TwoInPod pod;
    pod.connect();
    Buffer data = pattern(8);
    const Time start = pod.network.now();
    EXPECT_EQ(pod.status_of(transfer(SPINDRIFT_WRITE, data, pod.key)), SPINDRIFT_OK);
    EXPECT_LT(pod.network.now() - start, 2 * Network::kLatency + 100ns);

    const Counters before = pod.initiator();
    for (std::size_t i = 0; i < 256; ++i) pod.network.post(transfer(SPINDRIFT_WRITE, data, pod.key, 8 * i));
    EXPECT_EQ(pod.await_all(256), 256);
    EXPECT_EQ(pod.initiator().tx_packets - before.tx_packets, 16);
    EXPECT_EQ(pod.initiator().tx_bytes - before.tx_bytes, 16 * 280) << "17.5 bytes a write";
    EXPECT_LE(pod.initiator().tx_bytes + pod.initiator().rx_bytes - before.tx_bytes - before.rx_bytes, 256 * 24);
}

TEST(LocalProfile, ARequestCarriesTheAckOfTheOtherDirection) {
    TwoInPod pod;
    Buffer own(4096);
    const std::uint64_t own_key = pod.network.expose(own, SPINDRIFT_REMOTE_WRITE, 0);
    Buffer data = pattern(4096);
    pod.connect();
    // So long one way first that the twelve bits of the piggybacked ACK wrap.
    for (int i = 0; i < 9; ++i) {
        for (int j = 0; j < 1000; ++j) pod.network.post(transfer(SPINDRIFT_WRITE, data, pod.key));
        ASSERT_EQ(pod.await_all(1000), 1000);
    }
    for (int i = 0; i < 200; ++i) {
        pod.network.post(transfer(SPINDRIFT_WRITE, data, pod.key));
        pod.network.post(transfer(SPINDRIFT_WRITE, data, own_key), 1, 0);
    }
    EXPECT_EQ(pod.await_all(200) + pod.await_all(200, 1), 400);
    EXPECT_GT(pod.initiator().acks_piggybacked, 10);
    EXPECT_GT(pod.target().acks_piggybacked, 10);
    EXPECT_EQ(pod.target().connections_opened, 1) << "the target's requests use the initiator's connection";
    EXPECT_EQ(pod.initiator().probes + pod.target().probes, 0);
    EXPECT_TRUE(pod.network.drains());
}

TEST(LocalProfile, ARefusedOperationTouchesNothingAndSparesItsPacket) {
    TwoInPod pod;
    Buffer read_only(64);
    const std::uint64_t read_key = pod.network.expose(read_only, SPINDRIFT_REMOTE_READ);
    Buffer small = pattern(8);
    Buffer large = pattern(20000);
    std::vector<spindrift_piece> pieces{{small.data(), 8, 0}, {small.data(), 8, pod.memory.size()}};
    const std::vector<std::pair<spindrift_op, spindrift_status>> cases{
        {transfer(SPINDRIFT_WRITE, small, pod.key ^ std::uint64_t{1} << 47), SPINDRIFT_BAD_KEY},
        {transfer(SPINDRIFT_WRITE, small, 0), SPINDRIFT_BAD_KEY},
        {transfer(SPINDRIFT_WRITE, small, pod.key, pod.memory.size() - 7), SPINDRIFT_BAD_RANGE},
        {transfer(SPINDRIFT_WRITE, small, pod.key, std::uint64_t{1} << 60), SPINDRIFT_BAD_RANGE},
        {transfer(SPINDRIFT_WRITE, large, pod.key, ~std::uint64_t{0} - 100), SPINDRIFT_BAD_RANGE},
        {transfer(SPINDRIFT_WRITE_NOTIFY, large, pod.key, pod.memory.size() - 19999), SPINDRIFT_BAD_RANGE},
        {transfer(SPINDRIFT_READ, large, pod.key, pod.memory.size() - 19999), SPINDRIFT_BAD_RANGE},
        {scattered(SPINDRIFT_WRITE, pieces, pod.key), SPINDRIFT_BAD_RANGE},
        {transfer(SPINDRIFT_WRITE, small, read_key), SPINDRIFT_NO_RIGHT},
        {fetch_add(read_key), SPINDRIFT_NO_RIGHT},
        {changed(fetch_add(pod.key), [](auto& op) { op.offset = 4; }), SPINDRIFT_MISALIGNED},
        {fetch_add(pod.key, 0), SPINDRIFT_OK},
    };
    for (std::size_t i = 0; i < cases.size(); ++i)
        pod.network.post(changed(cases[i].first, [i](auto& op) { op.context = i; }));
    for (std::size_t i = 0; i < cases.size(); ++i) {
        const spindrift_completion done = pod.network.await();
        EXPECT_EQ(done.status, cases.at(done.context).second) << done.context;
    }
    EXPECT_TRUE(pod.untouched());
    EXPECT_TRUE(large == pattern(20000));
    EXPECT_TRUE(pod.network[1].completions.empty());
}

TEST(LocalProfile, ALostErrorDoesNotReadAsASuccess) {
    TwoInPod pod;
    pod.connect();
    Buffer data = pattern(4096);
    pod.network.filter = drop_first([](const Frame& frame) { return frame.from == 1; });
    pod.network.post(transfer(SPINDRIFT_WRITE, data, pod.key, pod.memory.size()));
    pod.network.post(transfer(SPINDRIFT_WRITE, data, pod.key));
    EXPECT_EQ(pod.network.await().status, SPINDRIFT_OK);
    EXPECT_EQ(pod.network.await().status, SPINDRIFT_BAD_RANGE);
    EXPECT_EQ(pod.target().duplicates, 1);
    EXPECT_EQ(pod.target().requests_refused, 1);
}

TEST(LocalProfile, ARevokedKeyReachesNeitherItsRegionNorALaterOne) {
    engine::Config config = with_profile();
    config.limits.regions = 1;
    TwoInPod pod{config};
    pod.connect();
    Buffer data = pattern(8);
    std::uint64_t current = pod.key;
    for (int round = 0; round < 20; ++round) {
        ASSERT_TRUE(pod.network[1].engine.revoke(current));
        current = pod.network.expose(pod.memory);
        EXPECT_EQ(pod.status_of(transfer(SPINDRIFT_WRITE, data, pod.key)), SPINDRIFT_BAD_KEY);
    }
    EXPECT_TRUE(pod.untouched());
}

TEST(LocalProfile, NotifiesOnceWhenEveryByteIsInPlace) {
    TwoInPod pod;
    for (const std::size_t size : {4096, 0, 8, 10000, 8192}) {
        Buffer data = pattern(size, size);
        pod.network.post(changed(transfer(SPINDRIFT_WRITE_NOTIFY, data, pod.key, 16), [size](auto& op) {
            op.value = size + 1;
            op.queue = 5;
            op.peer_queue = 6;
        }));
        const spindrift_completion heard = pod.network.await(1);
        EXPECT_TRUE(std::equal(data.begin(), data.end(), pod.memory.begin() + 16));
        EXPECT_EQ(std::tuple(heard.verb, heard.context, heard.value, heard.offset, heard.length, heard.peer),
                  std::tuple(SPINDRIFT_NOTIFICATION, pod.key, size + 1, 16, size, pod.network.peer(1, 0)));
        EXPECT_EQ(std::pair(heard.queue, heard.peer_queue), (std::pair<std::uint16_t, std::uint16_t>{6, 5}));
        EXPECT_EQ(pod.network.await().status, SPINDRIFT_OK);
    }
    // A target that does not poll holds its peer back, and loses nothing.
    Buffer data = pattern(8);
    pod.network[1].reaps = false;
    for (int i = 0; i < 200; ++i) pod.network.post(transfer(SPINDRIFT_WRITE_NOTIFY, data, pod.key));
    pod.network.run_for(100ms);
    EXPECT_LE(pod.network[0].completions.size(), 64);
    pod.network[1].reaps = true;
    EXPECT_EQ(pod.await_all(200) + pod.await_all(200, 1), 400);
    EXPECT_TRUE(pod.network.drains() && pod.network[1].completions.empty());
}

// The NACK with which a target without room would answer this request.
Frame refusal_of(const Frame& frame) {
    const wire::Ufh16View view = short_view(frame).value();
    const wire::RodlRequest request = view.request();
    const wire::LocalFramer path{
        wire::Carrier::ufh16, {.source = Network::address_of(1), .destination = Network::address_of(0)}, {}, 0};
    Frame nack{Buffer(128), 1, Network::kLatency};
    nack.bytes.resize(path.finish(nack.bytes.data(),
                                  wire::Nack{.code = wire::NackCode::no_resource,
                                             .psn = view.hidden_psn({}),
                                             .spdcid = request.dpdcid,
                                             .dpdcid = request.spdcid},
                                  0));
    return nack;
}

TEST(LocalProfile, APauseEndsEvenIfItsPacketGetsThroughMeanwhile) {
    for (Duration lead{0}; lead < 20us; lead += 1us) {
        TwoInPod pod;
        bool refused = false;
        ASSERT_EQ(pod.status_of(fetch_add(pod.key)), SPINDRIFT_OK);
        pod.network.run_for(lead);  // moves the timer that that has armed against the pause
        pod.network.filter = [&](Frame& frame) {
            if (is_short_request(frame)) pod.network.inject({frame.bytes, 0, Network::kLatency + 500ns});
            if (!is_short_request(frame) || std::exchange(refused, true)) return true;
            pod.network.inject(refusal_of(frame));
            return false;
        };
        for (int i = 0; i < 2; ++i) ASSERT_EQ(pod.status_of(fetch_add(pod.key)), SPINDRIFT_OK);
        EXPECT_GT(pod.initiator().nacks_received, 0);
    }
}

TEST(LocalProfile, FencesAndCountersSpanBothTransports) {
    TwoInPod pod;
    engine::Engine& ours = pod.network[0].engine;
    const spindrift_op_counter posted = ours.open_counter();
    const spindrift_op_counter landed = pod.network[1].engine.open_counter();
    ASSERT_TRUE(pod.network[1].engine.count_region(pod.key, SPINDRIFT_REMOTE_WRITE, landed));
    Buffer data = pattern(40000);
    Buffer lent = pattern(8, 2);
    Buffer flag = pattern(8, 3);
    Buffer inbox(8);
    pod.network.filter = drop_first(is_short_request, 3);
    pod.network.post(transfer(SPINDRIFT_RECEIVE, inbox), 1, 0);
    pod.network.post(changed(transfer(SPINDRIFT_WRITE, data, pod.key), [&](auto& op) {
        op.flags = SPINDRIFT_QUIET;
        op.counter = posted;
    }));
    pod.network.post(changed(transfer(SPINDRIFT_WRITE, lent, pod.key, 40000),
                             [](auto& op) { op.flags = SPINDRIFT_QUIET | SPINDRIFT_INJECT; }));
    lent = Buffer(8);
    pod.network.post({.verb = SPINDRIFT_FENCE});
    pod.network.post(transfer(SPINDRIFT_SEND, flag));
    EXPECT_EQ(pod.network.await(1).verb, SPINDRIFT_RECEIVE);
    EXPECT_TRUE(std::equal(data.begin(), data.end(), pod.memory.begin()));
    EXPECT_EQ(word_at(pod.memory, 40000), word_at(pattern(8, 2)));
    EXPECT_EQ(ours.read_counter(posted)->successes, 1);
    EXPECT_EQ(pod.network[1].engine.read_counter(landed)->successes, 2);
    EXPECT_EQ(pod.await_all(2), 2);
    EXPECT_TRUE(pod.network.drains() && pod.network[0].completions.empty());
}

TEST(LocalProfile, NothingLandsAfterAConfirmedCancelAndNobodyIsNotified) {
    TwoInPod pod;
    pod.connect();
    Buffer data = pattern(12000);
    // Its three parts are held up. The first goes again void, and then the first copies of the others turn up.
    std::vector<Frame> seen;
    pod.network.filter = [&](Frame& frame) {
        if (!is_short_request(frame)) return true;
        seen.push_back(frame);
        if (seen.size() > 4) frame = seen.at(seen.size() - 4);
        return seen.size() > 3;
    };
    pod.network.post(changed(transfer(SPINDRIFT_WRITE_NOTIFY, data, pod.key), [](auto& op) { op.timeout_ns = 1000; }));
    EXPECT_EQ(pod.network.await().status, SPINDRIFT_TIMED_OUT);
    pod.network.inject(seen.at(0));
    EXPECT_TRUE(pod.network.drains());
    EXPECT_EQ(word_at(pod.memory), 0);
    EXPECT_EQ(word_at(pod.memory, 4096), word_at(data, 4096));
    EXPECT_TRUE(pod.network[1].completions.empty());
}

TEST(LocalProfile, ADeadPeerCostsOneTimeoutForBothTransports) {
    TwoInPod pod;
    pod.connect();
    pod.network[1].dead = true;
    Buffer data = pattern(8);
    const Time start = pod.network.now();
    for (const spindrift_verb verb : {SPINDRIFT_WRITE, SPINDRIFT_SEND, SPINDRIFT_READ}) {
        pod.network.post(transfer(verb, data, pod.key));
        pod.network.run_for(1s);
    }
    int timeouts = 0;
    for (int i = 0; i < 3; ++i) timeouts += pod.network.await().status == SPINDRIFT_PEER_TIMEOUT ? 1 : 0;
    EXPECT_EQ(timeouts, 3);
    EXPECT_LT(pod.network.now() - start, 5100ms);
    EXPECT_EQ(pod.initiator().local_packets_sent, 3) << "silence is met with probes";
    EXPECT_TRUE(pod.network.drains());
}

TEST(LocalProfile, ALossAfterALongStallIsFoundAsQuicklyAsAny) {
    TwoInPod pod;
    for (const char* stalled : {"while opening", "while open"}) {
        pod.network[1].stalled_until = pod.network.now() + 900ms;
        ASSERT_EQ(pod.status_of(fetch_add(pod.key)), SPINDRIFT_OK);
        pod.network.filter = drop_first(is_short_request);
        const Time start = pod.network.now();
        ASSERT_EQ(pod.status_of(fetch_add(pod.key)), SPINDRIFT_OK);
        EXPECT_LT(pod.network.now() - start, 1ms) << stalled;
    }
    EXPECT_EQ(word_at(pod.memory), 4);
}

TEST(LocalProfile, ARestartFailsWhatWasUnderWayAndTheRestStartsAfresh) {
    for (const std::size_t opener : {0, 1}) {
        TwoInPod pod;
        pod.network.post(fetch_add(1), opener, 1 - opener);
        pod.network.await(opener);
        pod.network.restart(1);
        const std::uint64_t key = pod.network.expose(pod.memory);
        pod.network.post(fetch_add(key));
        EXPECT_EQ(pod.network.await().status, SPINDRIFT_PEER_RESET);
        pod.network.post({.verb = SPINDRIFT_FENCE});
        pod.network.post(fetch_add(key));
        EXPECT_EQ(pod.await_all(2), 2);
        EXPECT_EQ(word_at(pod.memory), 1);
        EXPECT_TRUE(pod.network.drains());
    }
}

TEST(LocalProfile, ShuttingDownEndsOperationsAndCloses) {
    TwoInPod pod;
    pod.connect();
    Buffer data = pattern(60000);
    pod.network.post(transfer(SPINDRIFT_WRITE, data, pod.key));
    pod.network.run_for(1us);
    pod.network[0].engine.shut_down(pod.network.now());
    EXPECT_TRUE(pod.network[0].engine.closing());
    EXPECT_EQ(pod.network.await().status, SPINDRIFT_CLOSED);
    pod.network.run_for(100us);
    EXPECT_EQ(pod.network[0].engine.usage(), engine::Usage{});
    EXPECT_EQ(pod.network[1].engine.usage(), engine::Usage{});
}

TEST(LocalProfile, EachMismatchHasItsStatus) {
    using Change = std::function<void(engine::Config&)>;
    const std::vector<std::pair<Change, spindrift_status>> cases{
        {[](auto& config) { config.profile = engine::Profile::ip; }, SPINDRIFT_PROFILE_MISMATCH},
        {[](auto& config) { config.pod = {*IpPrefix::parse("198.19.0.0/24")}; }, SPINDRIFT_PROFILE_MISMATCH},
        {[](auto& config) { config.kernel_frames = true; }, SPINDRIFT_PROFILE_MISMATCH},
        {[](auto& config) { config.job = 256; }, SPINDRIFT_BAD_JOB},
        {[](auto& config) { config.endpoints = 2, config.endpoint = 1; }, SPINDRIFT_NO_ENDPOINT},
        {[](auto& config) { config.payload_mtu = 1024; }, SPINDRIFT_MTU_MISMATCH},
        {[](auto& config) { config.security = secured().security; }, SPINDRIFT_KEY_MISMATCH},
    };
    for (const auto& [change, status] : cases) {
        TwoInPod pod;
        pod.network.restart(1, change);
        Buffer data(8192);
        EXPECT_EQ(pod.status_of(transfer(SPINDRIFT_READ, data, pod.network.expose(pod.memory))), status);
        EXPECT_TRUE(pod.network.drains());
    }
    TwoInPod pod;
    Buffer data(4096);
    pod.network.filter = [](Frame& frame) { return frame.bytes.size() < 1500; };
    EXPECT_EQ(pod.status_of(transfer(SPINDRIFT_READ, data, pod.key)), SPINDRIFT_MTU_MISMATCH);
    EXPECT_EQ(pod.status_of(transfer(SPINDRIFT_WRITE, data, pod.key)), SPINDRIFT_MTU_MISMATCH);
    EXPECT_EQ(pod.status_of(fetch_add(pod.key)), SPINDRIFT_OK);
}

TEST(LocalProfile, OneEndpointSpeaksItInsideThePodAndRudBeyond) {
    engine::Config config = with_profile();
    config.pod = {*IpPrefix::parse("198.18.0.1"), *IpPrefix::parse("198.18.0.2")};
    TwoInPod pod{config, 3};
    pod.network.restart(2, [](engine::Config& own) { own.profile = engine::Profile::ip; });
    Buffer beyond(1024);
    Buffer data = pattern(1024);
    std::map<bool, std::size_t> largest;
    pod.network.filter = [&](Frame& frame) {
        std::size_t& size = largest[short_view(frame).has_value()];
        size = frame.bytes.size() > 1024 ? frame.bytes.size() : size;
        return true;
    };
    pod.connect();
    pod.network.post(transfer(SPINDRIFT_WRITE, data, pod.key));
    pod.network.post(transfer(SPINDRIFT_WRITE, data, pod.network.expose(beyond, SPINDRIFT_REMOTE_WRITE, 2)), 0, 2);
    EXPECT_EQ(pod.await_all(2), 2);
    EXPECT_TRUE(beyond == data);
    EXPECT_EQ(largest[false] - largest[true], 70);

    std::array<engine::FlowReport, 1> slice;
    std::map<std::string, engine::Profile> shown;
    for (std::size_t cursor = 0; pod.network[0].engine.flows(slice, cursor) == 1;)
        shown[slice[0].peer.ip.to_string()] = slice[0].profile;
    EXPECT_EQ(shown, (decltype(shown){{"198.18.0.2", engine::Profile::local}, {"198.18.0.3", engine::Profile::ip}}));
}

TEST(LocalProfile, PeersTakeTurnsAtAFullTableOfConnections) {
    engine::Config config = with_profile();
    config.limits.connections = 4;
    TwoInPod pod{config, 9};
    for (std::size_t host = 2; host < 9; ++host) {
        for (int i = 0; i < 20; ++i) pod.network.post(fetch_add(pod.key), host, 1);
    }
    for (std::size_t host = 2; host < 9; ++host) EXPECT_EQ(pod.await_all(20, host), 20);
    EXPECT_EQ(word_at(pod.memory), 140);
    EXPECT_GT(pod.target().drop_no_resource, 0);
    EXPECT_TRUE(pod.network.drains());
}

TEST(LocalProfile, HellosFromOneAddressNeitherFillTheTableNorEndOthersConnections) {
    TwoInPod pod{with_profile(), 4};
    Frame hello;
    pod.network.filter = [&](Frame& frame) {
        if (frame.from == 2 && hello.bytes.empty()) hello = frame;
        return true;
    };
    pod.connect();
    pod.network.post(fetch_add(pod.key), 2, 1);
    ASSERT_EQ(pod.await_all(1, 2), 1);
    const auto repeat_hello = [&](bool from_other_endpoints) {
        for (std::uint16_t i = 1; i <= 200; ++i) {
            const wire::Hello other{.source_endpoint = from_other_endpoints ? i : std::uint16_t{0}, .nonce = i};
            write(&hello.bytes[wire::Ufh16::kSize + wire::UnifiedRequest::kSize], other);
            wire::finish_ufh16(hello.bytes.data(), &hello.bytes[56], short_view(hello)->request().psn);
            pod.network.inject(hello);
        }
        pod.network.run_for(50us);
    };
    const Time start = pod.network.now();
    repeat_hello(false);
    pod.network.post(changed(fetch_add(pod.key), [](auto& op) { op.traffic_class = 1; }), 2, 1);
    EXPECT_EQ(pod.await_all(1, 2), 1);
    repeat_hello(true);
    EXPECT_GT(pod.target().drop_no_resource, 0);
    pod.network.post(fetch_add(pod.key), 3, 1);
    EXPECT_EQ(pod.await_all(1, 3), 1);
    EXPECT_LT(pod.network.now() - start, 1ms);
    EXPECT_EQ(pod.initiator().connections_closed, 0);
    EXPECT_TRUE(pod.network.drains());
}

TEST(LocalProfile, ARefusedNotificationTakesNoRoomAmongThePeers) {
    engine::Config config = with_profile();
    config.limits.peers = 1;
    TwoInPod pod{config};
    Buffer data = pattern(8);
    EXPECT_EQ(pod.status_of(transfer(SPINDRIFT_WRITE_NOTIFY, data, pod.key + 1)), SPINDRIFT_BAD_KEY);
    EXPECT_TRUE(pod.network[1].engine.add_peer({Network::address_of(5)}));
}

TEST(LocalProfile, APacketWithABadMessageExecutesNoneOfIt) {
    TwoInPod pod;
    pod.connect();
    Buffer data = pattern(8);
    bool spoilt = false;
    pod.network.filter = [&](Frame& frame) {
        if (!is_short_request(frame) || std::exchange(spoilt, true)) return true;
        const wire::Psn psn = short_view(frame)->hidden_psn({});
        frame.bytes[16 + 20 + 16 + 3] = std::byte{200};  // the length of the third message
        wire::finish_ufh16(frame.bytes.data(), &frame.bytes[frame.bytes.size() - wire::kCrcSize], psn);
        return true;
    };
    for (std::size_t i = 0; i < 3; ++i) pod.network.post(transfer(SPINDRIFT_WRITE, data, pod.key, 8 * i));
    ASSERT_TRUE(pod.network.run_until([&] { return pod.target().drop_truncated == 1; }));
    EXPECT_TRUE(pod.untouched());
    EXPECT_EQ(pod.await_all(3), 3);
}

TEST(LocalProfile, UnderAKeyItIsEncryptedAndARecordingExecutesNothing) {
    TwoInPod pod{with_profile(secured())};
    std::vector<Frame> recording;
    pod.network.filter = [&](Frame& frame) {
        wire::IpView view{};
        EXPECT_TRUE(parse_forwarding(frame.bytes, view) == wire::Reject::none && view.ufh == wire::Ufh::ufh32);
        recording.push_back(frame);
        return true;
    };
    Buffer secret = pattern(64);
    EXPECT_EQ(pod.status_of(transfer(SPINDRIFT_WRITE, secret, pod.key, 64)), SPINDRIFT_OK);
    EXPECT_EQ(pod.status_of(fetch_add(pod.key)), SPINDRIFT_OK);
    ASSERT_TRUE(pod.network.drains());
    pod.network.filter = {};
    for (const Frame& frame : recording) {
        EXPECT_EQ(memmem(frame.bytes.data(), frame.bytes.size(), secret.data(), secret.size()), nullptr);
    }

    // Often enough for the target to hand out the recorded id again.
    for (int round = 0; round < 4200 && pod.target().drop_replayed == 0; ++round) {
        for (const Frame& frame : recording) pod.network.inject(frame);
        ASSERT_TRUE(pod.network.drains());
    }
    EXPECT_GT(pod.target().drop_replayed, 0);
    EXPECT_EQ(word_at(pod.memory), 1);
}

}  // namespace
}  // namespace spindrift::test
