// Packet sizes that follow the path, and rings in shared memory.
#include <gtest/gtest.h>

#include "tests/engine/network.hpp"
#include "tests/tss/insider.hpp"

namespace spindrift::test {
namespace {

constexpr auto kSend = static_cast<spindrift_verb>(SPINDRIFT_MESSAGE_SEND);
constexpr auto kReceive = static_cast<spindrift_verb>(SPINDRIFT_MESSAGE_RECEIVE);

// The seed picks the IP version and the key.
engine::Config config_for(std::uint64_t seed) {
    engine::Config config = Network::small_config();
    config.seed = seed;
    config.address = Network::address_of(0, seed % 2 == 0);
    return seed % 3 == 0 ? secured(config, public_keys(0x11, tss::Mode::cluster)) : config;
}

// Every way of moving bytes at once, with `meanwhile` called while they are under way.
void move_bytes(Network& net, std::size_t size, const std::function<void()>& meanwhile = {}) {
    Buffer source = pattern(size, size);
    std::array<Buffer, 4> copies;
    copies.fill(Buffer(size));
    const std::array keys{net.expose(copies[0]), net.expose(source)};
    net.post(transfer(SPINDRIFT_RECEIVE, copies[2]), 1, 0);
    net.post(transfer(kReceive, copies[3]), 1, 0);
    net.post(transfer(SPINDRIFT_WRITE, source, keys[0]));
    net.post(transfer(SPINDRIFT_READ, copies[1], keys[1]));
    net.post(transfer(SPINDRIFT_SEND, source));
    net.post(transfer(kSend, source));
    if (meanwhile) meanwhile();
    for (const std::size_t host : {0, 0, 0, 0, 1, 1}) EXPECT_EQ(net.await(host).status, SPINDRIFT_OK) << size;
    for (const Buffer& copy : copies) EXPECT_TRUE(copy == source) << size;
    for (const std::uint64_t key : keys) net[1].engine.revoke(key);
}

std::uint64_t total(Network& net, std::uint64_t Counters::*counter) {
    return net[0].counters().*counter + net[1].counters().*counter;
}

TEST(PacketSize, ANarrowHopLowersItAndFailsNothing) {
    for (std::uint64_t seed = 1; seed <= 36; ++seed) {
        SCOPED_TRACE(seed);
        const std::uint32_t mtu = std::array{1500U, 1400U, 576U, 3000U}.at(seed % 4);
        const bool reports = seed % 5 < 2;
        Network net{config_for(seed)};
        if (seed > 18) net.faults = {.loss = 0.01, .duplicate = 0.02, .reorder = 0.05, .corrupt = 0.01, .mark = 0.02};
        // It may appear in the middle of a message.
        const Time narrow_from = net.now() + (seed % 7 < 3 ? 0us : 15us);
        std::size_t dropped = 0;
        net.filter = [&](const Frame& frame) {
            if (net.now() < narrow_from || frame.bytes.size() <= mtu + wire::kEthernetSize) return true;
            if (reports) net[frame.from].engine.note_too_big(frame.envelope().destination(), mtu, net.now());
            ++dropped;
            return false;
        };
        move_bytes(net, 300'000);
        for (const std::size_t size : {3000, 16'000}) move_bytes(net, size);
        EXPECT_GT(total(net, &Counters::fragments_sent), 0U);

        // The size outlasts the connections.
        ASSERT_TRUE(net.drains());
        const auto before = std::pair{dropped, total(net, &Counters::fragments_sent)};
        for (const std::size_t size : {3000, 300'000}) move_bytes(net, size);
        EXPECT_EQ(std::pair(dropped, total(net, &Counters::fragments_sent)), before);
    }
}

TEST(PacketSize, EndsThatDifferAgreeOnTheSmallerWithoutAWait) {
    for (const std::size_t smaller : {0, 1}) {
        Network net;
        net.restart(smaller, [](engine::Config& own) { own.payload_mtu = 2048; });
        std::size_t largest = 0;
        net.filter = [&](const Frame& frame) {
            if (frame.bytes.size() <= net[smaller].engine.max_frame()) largest = std::max(largest, frame.bytes.size());
            return frame.bytes.size() <= net[smaller].engine.max_frame();
        };
        const Time start = net.now();
        move_bytes(net, 100'000);
        EXPECT_LT(net.now() - start, 5ms);
        EXPECT_GT(largest, 2048U);
    }
}

TEST(PacketSize, ThePeerIsAskedAlsoIfSmallPacketsOpenedTheConnection) {
    for (std::uint64_t seed = 1; seed <= 6; ++seed) {
        Network net{config_for(seed)};
        net.restart(1, [](engine::Config& own) { own.payload_mtu = 2048; });
        net.filter = [&](const Frame& frame) { return frame.bytes.size() <= net[1].engine.max_frame(); };
        Buffer data = pattern(3000);
        Buffer region(data.size());
        const std::uint64_t key = net.expose(region);
        EXPECT_EQ(net.perform(fetch_add(key)).status, SPINDRIFT_OK);
        const Time start = net.now();
        EXPECT_EQ(net.perform(transfer(SPINDRIFT_WRITE, data, key)).status, SPINDRIFT_OK);
        EXPECT_TRUE(region == data);
        EXPECT_LT(net.now() - start, 5ms) << seed;
    }
}

TEST(PacketSize, HeavyLossAndSilenceDoNotLowerIt) {
    for (std::uint64_t seed = 1; seed <= 12; ++seed) {
        Network net{config_for(seed)};
        net.faults.loss = 0.2;
        move_bytes(net, 300'000, [&] { net[1].stalled_until = net.now() + 1s; });
        EXPECT_EQ(total(net, &Counters::payload_mtu_lowered), 0U) << seed;
    }
}

TEST(PacketSize, APathThatDropsEvenTheSmallestDataIsNamed) {
    Network net;
    net.filter = [](const Frame& frame) { return frame.bytes.size() <= 200; };
    Buffer data = pattern(100'000);
    const std::uint64_t key = net.expose(data);
    EXPECT_EQ(net.perform(transfer(SPINDRIFT_WRITE, data, key)).status, SPINDRIFT_MTU_MISMATCH);
    EXPECT_EQ(net.perform(transfer(SPINDRIFT_READ, data, key)).status, SPINDRIFT_MTU_MISMATCH);
    EXPECT_EQ(net.perform(fetch_add(key)).status, SPINDRIFT_OK);
    EXPECT_TRUE(net.drains());
}

TEST(PacketSize, ForgedFragmentsHarmNothing) {
    Network net;
    Random random{1};
    net.filter = [&](const Frame& frame) {
        for (int count = 0; count < 20; ++count) {
            Frame forged = frame;
            std::byte* const body = forged.bytes.data() + (forged.envelope().body.data() - forged.bytes.data());
            write(body, wire::Fragment{static_cast<std::uint16_t>(random.below(3)), 0, random.below(200),
                                       static_cast<std::uint16_t>(random.below(random.chance(0.9) ? 700 : 65536)),
                                       static_cast<std::uint16_t>(random.chance(0.9) ? 256 : random.below(65536))});
            forged.reseal();
            net.inject(forged);
        }
        return true;
    };
    move_bytes(net, 100'000);
    EXPECT_GT(total(net, &Counters::drop_malformed), 0U);
    EXPECT_EQ(total(net, &Counters::payload_mtu_lowered), 0U);
}

TEST(SharedMemory, CarriesEverythingWithoutTheNetwork) {
    for (std::uint64_t seed = 1; seed <= 6; ++seed) {
        Network net{config_for(seed)};
        net.share_memory(true);
        for (const std::size_t size : {1, 200, 8192, 16'384, 3'000'000}) move_bytes(net, size);
        Buffer word(8);
        EXPECT_EQ(net.perform(fetch_add(net.expose(word))).status, SPINDRIFT_OK);
        EXPECT_TRUE(net.drains());
        // An answer to a packet that has no PDC yet takes the network.
        EXPECT_EQ(total(net, &Counters::shared_memory_rx_packets) + total(net, &Counters::starts_offered),
                  total(net, &Counters::tx_packets));
        EXPECT_EQ(total(net, &Counters::drop_ring_full) + total(net, &Counters::retransmits), 0U);
    }
}

TEST(SharedMemory, ALinkMayComeAndGoInMidMessage) {
    for (std::uint64_t seed = 1; seed <= 60; ++seed) {
        SCOPED_TRACE(seed);
        Network net{config_for(seed)};
        Random random{seed};
        move_bytes(net, 1 + random.below(seed % 4 == 0 ? 16'000 : 2'000'000), [&] {
            for (int change = 0; change < 4 + static_cast<int>(seed % 2); ++change) {
                net[random.below(2)].stalled_until = net.now() + Duration{random.below(20'000)};
                net.share_memory(change % 2 == 0);
                net.run_for(Duration{random.below(15'000)});
            }
        });
        EXPECT_TRUE(net.drains());
    }
}

TEST(SharedMemory, AllClassesFitTheRingOfAPeerThatPauses) {
    Network net;
    net.share_memory(true);
    Buffer data = pattern(1'000'000);
    const std::uint64_t key = net.expose(data);
    net[1].stalled_until = net.now() + 1s;
    for (std::uint8_t traffic_class = 0; traffic_class < SPINDRIFT_TRAFFIC_CLASSES; ++traffic_class) {
        spindrift_op write = transfer(SPINDRIFT_WRITE, data, key);
        write.traffic_class = traffic_class;
        net.post(write);
    }
    for (int each = 0; each < SPINDRIFT_TRAFFIC_CLASSES; ++each) EXPECT_EQ(net.await().status, SPINDRIFT_OK);
    EXPECT_EQ(net[0].counters().drop_ring_full, 0U);
}

TEST(SharedMemory, APeerThatNeverReadsTimesOut) {
    Network net;
    net.share_memory(true);
    net[1].stalled_until = kNever;
    Buffer data(1'000'000);
    for (int round = 0; round < 3; ++round)
        EXPECT_EQ(net.perform(transfer(SPINDRIFT_WRITE, data, 1)).status, SPINDRIFT_PEER_TIMEOUT);
    EXPECT_GT(net[0].counters().drop_ring_full, 0U);
}

TEST(SharedMemory, APeerThatScribblesHarmsNoOther) {
    for (std::uint64_t seed = 1; seed <= 24; ++seed) {
        engine::Config config = config_for(seed);
        config.peer_timeout = 10ms;
        Network net{config, 3};
        net.share_memory(true);
        Random random{seed};
        Buffer data = pattern(200'000);
        Buffer of_scribbler(data.size());
        Buffer of_other(data.size());
        const std::uint64_t key = net.expose(of_scribbler);
        net.post(transfer(SPINDRIFT_WRITE, data, net.expose(of_other)), 2, 1);
        for (int round = 0; round < 40; ++round) {
            net[1].stalled_until = net.now() + 2ns;
            spindrift_op operation = transfer(round % 2 == 0 ? SPINDRIFT_WRITE : SPINDRIFT_READ, of_scribbler, key);
            operation.length = random.below(round % 4 < 2 ? 100 : 10'000);
            net.post(operation);
            net.run_for(1ns);
            for (int count = 0; count < 200; ++count) {
                const std::uint64_t ring = random.below(2);
                const std::uint64_t at = random.below(200'000);
                net.scribble(ring, at, static_cast<std::uint8_t>(random.next()));
            }
            net.run_for(1us);
        }
        EXPECT_EQ(net.await(2).status, SPINDRIFT_OK);
        EXPECT_TRUE(of_other == data);
        EXPECT_TRUE(net.drains()) << seed;
        EXPECT_EQ(net[0].completions.size(), 40U);
    }
}

}  // namespace
}  // namespace spindrift::test
