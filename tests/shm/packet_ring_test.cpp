#include "wire/packet_ring.hpp"

#include <gtest/gtest.h>
#include <semaphore.h>
#include <algorithm>
#include <chrono>
#include <deque>
#include <thread>
#include <vector>

#include "base/random.hpp"

namespace spindrift::wire {
namespace {

using namespace std::chrono_literals;
using Packet = std::vector<std::byte>;

struct Ring {
    explicit Ring(std::size_t size = kMinRingSize) : words(size / 8) {}

    bool holds(const std::byte* start, std::size_t size) const {
        return start >= memory.data() && start + size <= memory.data() + memory.size();
    }
    bool write(const Packet& packet) {
        std::byte* const room = writer.reserve(packet.size());
        if (room == nullptr) return false;
        std::memcpy(room, packet.data(), packet.size());
        writer.commit(packet.size());
        return true;
    }

    std::vector<std::uint64_t> words;
    MutableBytes memory = std::as_writable_bytes(std::span{words});
    RingWriter writer{memory};
    RingReader reader{memory};
};

std::size_t any_length(Random& random) {
    return random.chance(0.05) ? kMaxRingPacket : 1 + random.below(random.chance(0.8) ? 200 : kMaxRingPacket);
}

Packet any_packet(Random& random) {
    Packet packet(any_length(random));
    std::memset(packet.data(), static_cast<int>(random.below(256)), packet.size());
    packet.front() = static_cast<std::byte>(random.next());
    packet.back() = static_cast<std::byte>(random.next());
    return packet;
}

bool same(Bytes a, Bytes b) { return a.size() == b.size() && std::memcmp(a.data(), b.data(), a.size()) == 0; }

TEST(PacketRing, BehavesAsAQueueAndKeepsWhatIsNotReleased) {
    for (std::uint64_t seed = 1; seed <= 40; ++seed) {
        SCOPED_TRACE(seed);
        Random random{seed};
        Ring ring{kMinRingSize + 8 * random.below(8192)};
        std::deque<Packet> queued;
        std::vector<std::pair<Bytes, Packet>> held;
        const double writing = 0.3 + 0.4 * random.fraction();
        for (int step = 0; step < 5000; ++step) {
            if (random.chance(writing)) {
                Packet packet = any_packet(random);
                const std::size_t asked = std::max(packet.size(), any_length(random));
                std::byte* const room = ring.writer.reserve(asked);
                if (room == nullptr) {
                    ASSERT_FALSE(queued.empty() && held.empty()) << "an empty ring takes any packet";
                    continue;
                }
                ASSERT_TRUE(ring.holds(room, asked));
                std::memset(room, 0xff, asked);
                if (random.chance(0.1)) continue;  // as if the writer had died
                std::memcpy(room, packet.data(), packet.size());
                ring.writer.commit(packet.size());
                queued.push_back(std::move(packet));
            } else if (random.chance(0.7)) {
                ASSERT_EQ(ring.reader.empty(), queued.empty());
                const Bytes packet = ring.reader.next();
                ASSERT_EQ(packet.empty(), queued.empty());
                if (packet.empty()) continue;
                held.emplace_back(packet, std::move(queued.front()));
                queued.pop_front();
            } else {
                for (const auto& [packet, expected] : held) ASSERT_TRUE(same(packet, expected));
                held.clear();
                ring.reader.release();
            }
        }
        EXPECT_FALSE(ring.reader.broken());
    }
}

TEST(PacketRing, ScribblesLeadNeitherEndOutOfBoundsNorRoundInCircles) {
    int broken = 0;
    for (std::uint64_t seed = 1; seed <= 300; ++seed) {
        SCOPED_TRACE(seed);
        Random random{seed};
        Ring ring;
        std::size_t latest_header = 0;
        for (int step = 0; step < 300; ++step) {
            if (random.chance(0.2)) {
                // Aims at the reader's offset, the latest header, or any word. A new length keeps a header plausible.
                const std::size_t targets[] = {0, latest_header, random.below(kMinRingSize / 8)};
                std::uint64_t& word = ring.words[targets[random.below(3)]];
                word = random.chance(0.7) ? (word >> 32 << 32) | random.below(2 * kMinRingSize) : random.next();
            }
            const std::size_t length = any_length(random);
            if (std::byte* const room = ring.writer.reserve(length)) {
                ASSERT_TRUE(ring.holds(room, length));
                ring.writer.commit(length);
                latest_header = (room - ring.memory.data()) / 8 - 1;
            }
            if (random.chance(0.8)) continue;
            const bool was_broken = ring.reader.broken();
            std::size_t count = 0;
            for (Bytes packet; !(packet = ring.reader.next()).empty();) {
                ASSERT_FALSE(was_broken);
                ASSERT_TRUE(ring.holds(packet.data(), packet.size()));
                ASSERT_LE(packet.size(), kMaxRingPacket);
                ASSERT_LE(++count, kMinRingSize / 16);
            }
            ring.reader.release();
        }
        broken += ring.reader.broken();
    }
    EXPECT_GT(broken, 0);
}

TEST(PacketRing, RefusesAnOversizedPacketAndPublishesNoEmptyOne) {
    Ring ring;
    EXPECT_EQ(ring.writer.reserve(kMaxRingPacket + 1), nullptr);
    EXPECT_EQ(ring.writer.reserve(SIZE_MAX), nullptr);
    ASSERT_NE(ring.writer.reserve(100), nullptr);
    ring.writer.commit(0);
    EXPECT_TRUE(ring.reader.empty());
    ASSERT_TRUE(ring.write(Packet(5)));
    EXPECT_EQ(ring.reader.next().size(), 5U);
}

TEST(PacketRing, AsksForOneWakeUpForEachSleep) {
    Ring ring;
    EXPECT_FALSE(ring.writer.reader_needs_waking());
    EXPECT_TRUE(ring.reader.prepare_to_sleep());
    ASSERT_TRUE(ring.write(Packet(5)));
    EXPECT_TRUE(ring.writer.reader_needs_waking());
    EXPECT_FALSE(ring.writer.reader_needs_waking());
    EXPECT_FALSE(ring.reader.prepare_to_sleep());
    ring.reader.awake();
    EXPECT_FALSE(ring.writer.reader_needs_waking());
}

TEST(PacketRing, TwoThreadsLoseNoPacketAndNoWakeUp) {
    constexpr int kPackets = 20'000;
    Ring ring;
    sem_t wake_ups;
    sem_init(&wake_ups, 0, 0);
    const timespec deadline{.tv_sec = time(nullptr) + 100};
    const std::jthread writer{[&](const std::stop_token& stop) {
        Random random{1};
        for (int sent = 0; sent < kPackets && !stop.stop_requested(); ++sent) {
            const Packet packet = any_packet(random);
            while (!ring.write(packet) && !stop.stop_requested()) std::this_thread::sleep_for(20us);
            if (ring.writer.reader_needs_waking()) sem_post(&wake_ups);
        }
    }};
    Random random{1};
    for (int received = 0; received < kPackets;) {
        if (const Bytes packet = ring.reader.next(); !packet.empty()) {
            ASSERT_TRUE(same(packet, any_packet(random))) << received;
            ring.reader.release();
            ++received;
        } else {
            ASSERT_TRUE(!ring.reader.prepare_to_sleep() || sem_timedwait(&wake_ups, &deadline) == 0) << received;
            ring.reader.awake();
        }
    }
}

}  // namespace
}  // namespace spindrift::wire
