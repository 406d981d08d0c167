#include <set>

#include "base/error.hpp"
#include "tests/tss/scene.hpp"
#include "tss/keygen.hpp"

namespace spindrift::test {
namespace {

using wire::PdsType;
using wire::Psn;

wire::Tss header_of(const Frame& frame) {
    wire::Tss header;
    EXPECT_TRUE(wire::starts_with_tss(frame.envelope().body) && read(frame.envelope().body, header));
    return header;
}

// Leaves one more in the word at the end of the region.
void use_every_verb(Scene& scene, std::uint64_t seed) {
    Network& network = scene.network;
    Buffer sent = pattern(20'000 + seed, seed);
    Buffer back(sent.size());
    EXPECT_EQ(network.perform(transfer(SPINDRIFT_WRITE, sent, scene.key, 3)).status, SPINDRIFT_OK);
    EXPECT_EQ(network.perform(transfer(SPINDRIFT_READ, back, scene.key, 3)).status, SPINDRIFT_OK);
    EXPECT_TRUE(back == sent);

    back.assign(back.size(), {});
    std::vector<spindrift_piece> pieces{{sent.data(), 5, 0}, {&sent[5], sent.size() - 5, 0}};
    network.post(transfer(SPINDRIFT_RECEIVE, back), 1, 0);
    EXPECT_EQ(network.perform(scattered(SPINDRIFT_SEND, pieces)).status, SPINDRIFT_OK);
    EXPECT_EQ(network.await(1).length, sent.size());
    EXPECT_TRUE(back == sent);

    spindrift_op notify = transfer(SPINDRIFT_WRITE_NOTIFY, sent, scene.key);
    notify.value = seed;
    EXPECT_EQ(network.perform(notify).status, SPINDRIFT_OK);
    EXPECT_EQ(network.await(1).value, seed);

    const std::size_t at = scene.memory.size() - 8;
    const std::uint64_t was = word_at(scene.memory, at);
    spindrift_op atomic{.verb = SPINDRIFT_ATOMIC, .key = scene.key, .offset = at, .value = 5};
    EXPECT_EQ(network.perform(atomic).status, SPINDRIFT_OK);
    atomic.verb = SPINDRIFT_FETCH_ATOMIC;
    EXPECT_EQ(network.perform(atomic).value, was + 5);
    atomic.atomic = SPINDRIFT_COMPARE_SWAP;
    atomic.compare = was + 10;
    atomic.value = was + 1;
    EXPECT_EQ(network.perform(atomic).value, was + 10);
    EXPECT_EQ(word_at(scene.memory, at), was + 1);
}

constexpr Faults kEveryFault{
    .loss = 0.05, .duplicate = 0.05, .reorder = 0.2, .corrupt = 0.05, .mark = 0.05, .trim = 0.05};

TEST(Tss, EveryVerbIsRightUnderEveryFaultAndAcrossRotations) {
    for (std::uint64_t seed = 0; seed < 12; ++seed) {
        SCOPED_TRACE(seed);
        engine::Config config = Network::small_config();
        config.seed = seed;
        config.address = Network::address_of(0, seed % 4 >= 2);
        config.controller = cc::controller(std::array{"nscc", "rccc", "dcqcn"}.at(seed % 3));
        tss::Domain keys = *public_keys(1, seed % 2 == 0 ? tss::Mode::cluster : tss::Mode::direct);
        Scene scene{secured(config, std::make_shared<tss::Domain>(keys))};
        scene.network.faults = kEveryFault;
        for (int round = 0; round < 2; ++round) {
            for (const tss::Rotation step : {tss::Rotation::add, tss::Rotation::use, tss::Rotation::retire}) {
                rotate(keys, step);
                for (std::size_t host = 0; host < 2; ++host) {
                    scene.network[host].engine.set_keys(keys);
                    use_every_verb(scene, seed + host);
                }
            }
        }
        EXPECT_GT(scene.target().drop_bad_tag, 0U);
        EXPECT_TRUE(scene.network.drains());
    }
}

TEST(Tss, ARotationInMidTransferLosesNoPacketAndEndsTheOldKey) {
    Scene scene;
    scene.records = true;
    tss::Domain keys = *public_keys();
    Buffer data = pattern(scene.memory.size());
    for (int i = 0; i < 16; ++i) scene.network.post(transfer(SPINDRIFT_WRITE, data, scene.key));
    for (const tss::Rotation step : {tss::Rotation::add, tss::Rotation::use, tss::Rotation::retire}) {
        rotate(keys, step);
        for (std::size_t host = 0; host < 2; ++host) {
            scene.network.run_for(20us);
            scene.network[host].engine.set_keys(keys);
        }
    }
    ASSERT_LT(scene.network[0].completions.size(), 16U);
    for (int i = 0; i < 16; ++i) EXPECT_EQ(scene.network.await().status, SPINDRIFT_OK);
    EXPECT_TRUE(scene.memory == data);
    EXPECT_EQ(scene.initiator().retransmits, 0U);
    EXPECT_EQ(header_of(scene.recording.back()).association, 1);
    scene.network.inject(scene.recording.front());
    scene.network.run_for(10us);
    EXPECT_EQ(scene.target().drop_unknown_key, 1U);
    EXPECT_THROW(Network{}[0].engine.set_keys(keys), InputError);
}

TEST(Tss, NoNonceRepeatsAndNoPayloadShowsAcrossResendsAndRestarts) {
    Scene scene{secured(Network::small_config(), public_keys(1, tss::Mode::direct))};
    scene.records = true;
    scene.network.faults.loss = 0.1;
    for (int life = 0; life < 3; ++life) {
        scene.write_all();
        EXPECT_GT(scene.initiator().retransmits, 0U);
        scene.network.restart(0);
    }
    std::set<std::pair<std::uint32_t, std::uint64_t>> nonces;
    const Buffer sample(scene.memory.begin(), scene.memory.begin() + 8);
    for (const Frame& frame : scene.recording) {
        EXPECT_TRUE(nonces.emplace(header_of(frame).source_id, header_of(frame).sequence).second);
        EXPECT_EQ(memmem(frame.bytes.data(), frame.bytes.size(), sample.data(), sample.size()), nullptr);
    }
}

TEST(Tss, EndsThatDifferInKeysFailWithAStatusThatSaysSo) {
    tss::Domain elsewhere = *public_keys();
    elsewhere.id = 8;
    struct Case {
        tss::DomainPtr initiator, target;
        std::uint64_t Counters::*counter;
    };
    for (const Case& each : {Case{public_keys(1), public_keys(2), &Counters::drop_bad_tag},
                             Case{public_keys(), std::make_shared<tss::Domain>(elsewhere), &Counters::drop_unknown_key},
                             Case{public_keys(), nullptr, &Counters::drop_encrypted},
                             Case{nullptr, public_keys(), &Counters::drop_cleartext}}) {
        Scene scene{secured(Network::small_config(), each.initiator)};
        scene.network.restart(1, [&](engine::Config& config) {
            config.format = {};
            config.security.keys = each.target;
        });
        scene.records = true;
        EXPECT_EQ(scene.network.perform(fetch_add(scene.network.expose(scene.memory))).status, SPINDRIFT_KEY_MISMATCH);
        EXPECT_TRUE(scene.untouched());
        EXPECT_GT(scene.target().*each.counter, 0U);
        EXPECT_EQ(scene.target().connections_opened, 0U);
        EXPECT_EQ(scene.target().tx_packets > 0, each.initiator == nullptr);
        EXPECT_EQ(scene.network[1].engine.anomaly_log().list().at(0).peer, Network::address_of(0));
        for (const Frame& frame : scene.recording) {
            EXPECT_EQ(wire::starts_with_tss(frame.envelope().body),
                      (frame.from == 0 ? each.initiator : each.target) != nullptr);
        }
    }
}

TEST(Tss, APeerThatHadOurKeyTimesOutOrIsResetLikeAnyOther) {
    Scene scene;
    scene.write_all();
    scene.network.restart(1);
    scene.key = scene.network.expose(scene.memory);
    EXPECT_EQ(scene.network.perform(transfer(SPINDRIFT_WRITE, scene.memory, scene.key)).status, SPINDRIFT_PEER_RESET);
    scene.write_all();
    scene.network[1].dead = true;
    EXPECT_EQ(scene.network.perform(fetch_add(scene.key)).status, SPINDRIFT_PEER_TIMEOUT);
}

TEST(Tss, BadTagsStopTheDomainOnlyIfAskedAndNewKeysStartItAgain) {
    for (const std::uint64_t limit : {0, 1000}) {
        engine::Config config = secured();
        config.security.max_bad_tags = limit;
        Scene scene{config};
        scene.records = true;
        scene.write_all();
        Frame forged = scene.recording.back();
        forged.bytes.back() ^= std::byte{1};
        scene.network.post(fetch_add(scene.key));
        for (int i = 0; i < 1000; ++i) scene.network.inject(forged);
        EXPECT_EQ(scene.network.await().status, limit == 0 ? SPINDRIFT_OK : SPINDRIFT_DOMAIN_STOPPED);
        EXPECT_EQ(scene.initiator().drop_bad_tag, 1000U);
        if (limit == 0) continue;
        const spindrift_op operation = fetch_add(scene.key);
        EXPECT_EQ(scene.network[0].engine.post({&operation, 1}, scene.network.now()).status, SPINDRIFT_DOMAIN_STOPPED);
        scene.network.inject(scene.recording.at(1));
        scene.network.run_for(1ms);
        EXPECT_GT(scene.initiator().drop_domain_stopped, 0U);
        scene.network[0].engine.set_keys(*public_keys());
        scene.write_all();
    }
}

TEST(Tss, EnginesAtOneAddressCanTellWhoseAFrameIs) {
    engine::Config config = secured();
    config.endpoints = 4;
    config.endpoint = 2;
    Scene scene{config};
    scene.records = true;
    spindrift_op operation = fetch_add(scene.key);
    operation.peer = scene.network[0].engine.add_peer({Network::address_of(1), 2}).value();
    scene.network[0].engine.post({&operation, 1}, scene.network.now());
    EXPECT_EQ(scene.network.await().status, SPINDRIFT_OK);
    config.endpoint = 0;
    engine::Engine neighbour{config};
    for (const Frame& frame : scene.recording) EXPECT_EQ(neighbour.owner_of(frame.bytes), 2);
}

TEST(Replay, AWholeRecordedConnectionExecutesNothing) {
    engine::Config config = secured();
    config.limits.connections = 2;
    Scene scene{config};
    Buffer message = pattern(8);
    Buffer inbox(8);
    scene.records = true;
    scene.network.post(transfer(SPINDRIFT_RECEIVE, inbox), 1, 0);
    EXPECT_EQ(scene.network.perform(transfer(SPINDRIFT_SEND, message)).status, SPINDRIFT_OK);
    EXPECT_EQ(scene.network.perform(fetch_add(scene.key)).status, SPINDRIFT_OK);
    scene.network.await(1);
    scene.records = false;

    const auto replay = [&] {
        const std::uint64_t opened = scene.target().connections_opened;
        for (const Frame& frame : scene.recording) {
            scene.network.inject(frame);
            scene.network.run_for(10us);
        }
        EXPECT_EQ(scene.target().connections_opened, opened);
        EXPECT_EQ(word_at(scene.memory), 1U);
        EXPECT_TRUE(scene.network[1].completions.empty());
    };
    // While it is open; once so many others have ended that it is forgotten; and after a restart.
    replay();
    EXPECT_GT(scene.target().duplicates, 0U);
    for (int i = 0; i < 100; ++i) {
        ASSERT_TRUE(scene.network.drains());
        replay();
        EXPECT_EQ(scene.network.perform(fetch_add(scene.key, 0)).value, 1U);
    }
    scene.network.restart(1);
    scene.network.post(transfer(SPINDRIFT_RECEIVE, inbox), 1, 0);
    replay();
    EXPECT_GT(scene.target().starts_offered, 0U);
}

TEST(Replay, AnOldPacketIsRefusedEvenIfItsIdsAndItsPsnFitALaterConnection) {
    Scene scene;
    scene.records = true;
    scene.network.perform(fetch_add(scene.key));
    Frame old = scene.recording.front();
    ASSERT_TRUE(scene.network.drains());
    scene.network.perform(fetch_add(scene.key));
    scene.recording.clear();
    scene.network.perform(fetch_add(scene.key));

    // Gives the old frame the headers that chance would have to give it.
    const Psn next = scene.insider.packet_of(scene.recording.front()).request().psn() + 1;
    Buffer body = scene.insider.body_of(scene.recording.front()).value();
    store_be(&body[4], next.raw);
    scene.insider.replace_body(old, body);
    scene.network.inject(old);
    scene.network.run_for(10us);
    EXPECT_EQ(scene.target().drop_replayed, 1U);
    EXPECT_EQ(scene.network.perform(fetch_add(scene.key)).value, 3U);
}

TEST(Replay, AnOfferThatExpiresIsReplacedAndAWholeWindowMovesToIt) {
    Scene scene;
    bool offered = false;
    scene.bend = [&](const Frame& frame) {
        if (frame.from == 1 && !std::exchange(offered, true)) scene.network[1].stalled_until = scene.network.now() + 2s;
        return true;
    };
    scene.write_all();
    EXPECT_GT(scene.target().starts_offered, 10U);
    EXPECT_EQ(scene.target().connections_opened, 1U);
    EXPECT_TRUE(scene.network.drains());
}

TEST(Replay, AWithheldPacketOfAnAbandonedConnectionDoesNotPassForOneOfTheNext) {
    Scene scene;
    scene.records = true;
    scene.bend = [&](const Frame&) { return scene.recording.size() != 3; };
    scene.network.post(fetch_add(scene.key, 100));
    scene.network.run_until([&] { return scene.recording.size() == 3; });
    Frame fatal = scene.recording[1];  // the offer, made into a refusal of what was sent under it
    scene.rewrite(fatal, [](std::byte* body) {
        const wire::NackView offer{body};
        write(body,
              wire::Nack{.code = wire::NackCode::invalid_syn, .psn = {offer.payload()}, .dpdcid = offer.dpdcid()});
    });
    scene.network.inject(fatal);
    ASSERT_EQ(scene.network.await().status, SPINDRIFT_PEER_RESET);

    scene.network.post(fetch_add(scene.key, 1));
    scene.network.run_for(5us);
    scene.network.inject(scene.recording[2]);
    EXPECT_EQ(scene.network.await().value, 100U);
    EXPECT_EQ(word_at(scene.memory), 101U);
}

TEST(Replay, AConnectionStartsAfreshOnceItHasUsedItsPsns) {
    engine::Config config = secured();
    config.security.psns_per_connection = 100;
    Scene scene{config};
    scene.network.faults = {.loss = 0.01, .reorder = 0.1};
    std::uint32_t furthest = 0;
    std::optional<Psn> start;
    scene.bend = [&](const Frame& frame) {
        const wire::Packet packet = scene.insider.packet_of(frame);
        if (frame.from != 0 || packet.type != PdsType::rud_request) return true;
        if (packet.request().syn()) start = packet.request().start_psn();
        furthest = std::max(furthest, packet.request().psn().raw - start.value().raw);
        return true;
    };
    scene.write_all(20);
    Buffer back(scene.memory.size());
    for (int i = 0; i < 20; ++i) scene.network.post(transfer(SPINDRIFT_READ, back, scene.key));
    for (int i = 0; i < 20; ++i) EXPECT_EQ(scene.network.await().status, SPINDRIFT_OK);
    EXPECT_TRUE(back == scene.memory);
    EXPECT_GE(scene.initiator().connections_opened, 5U);
    EXPECT_LT(furthest, 640U);
    EXPECT_TRUE(scene.network.drains());
}

}  // namespace
}  // namespace spindrift::test
