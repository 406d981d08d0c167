#include <set>

#include "tests/cc/hooks.hpp"

// The default controller and path policy, one event at a time. model_test.cpp has them in whole fabrics.
namespace spindrift::cc::testing {
namespace {

void acknowledge(Sender& sender, int packets, std::uint64_t rtt, std::uint32_t flags = 0) {
    for (int packet = 0; packet < packets; ++packet) {
        sender.tell({.kind = SPINDRIFT_CC_ACK, .flags = flags, .bytes = kMtu, .rtt = rtt});
    }
}

std::uint64_t pick(Path& path, std::uint32_t flags = 0) {
    path.tell({.kind = SPINDRIFT_CC_SEND, .flags = flags, .bytes = kMtu});
    return path.entropy;
}

// Every twentieth packet finds the hosts ready.
void acknowledge_with_stalls(Sender& sender, int packets) {
    for (int packet = 0; packet < packets; ++packet) acknowledge(sender, 1, (packet % 20 == 0 ? 1 : 30) * kBaseRtt);
}

TEST(Surge, StallsWidenTheWindowAndMarksShrinkIt) {
    Sender surge{"surge"};
    const std::uint64_t first = surge.window;
    acknowledge_with_stalls(surge, 2000);
    EXPECT_GT(surge.window, 2 * first) << "a host that stalls needs more in flight";
    EXPECT_EQ(surge.ack_interval, 0U);
    acknowledge(surge, 60, 30 * kBaseRtt, SPINDRIFT_CC_MARKED);
    EXPECT_LT(surge.window, first / 2);
    EXPECT_EQ(surge.ack_interval, kMtu);
}

TEST(Surge, AStandingQueueWithoutMarksLeavesOnePipeInFlight) {
    Sender surge{"surge"};
    const std::uint64_t pipe = spindrift_cc_bytes_in(surge.link.rate, kBaseRtt);
    acknowledge_with_stalls(surge, 2000);
    acknowledge(surge, 2000, 30 * kBaseRtt);
    EXPECT_NEAR(static_cast<double>(surge.window), static_cast<double>(pipe), 3.0 * kMtu);
}

TEST(Surge, OutgrowsRandomLossOnANoisyPort) {
    Sender surge{"surge"};
    const std::uint64_t first = surge.window;
    for (int round = 0; round < 100; ++round) {
        acknowledge(surge, 49, (3 + round % 20) * kBaseRtt);
        surge.in_flight = surge.window;
        surge.tell({.kind = SPINDRIFT_CC_LOSS, .bytes = kMtu});
        ASSERT_GT(surge.window, first * 9 / 10);
    }
}

TEST(Surge, RestsBelowOnePacketAndRecoversOnceThereIsRoom) {
    Sender surge{"surge"};
    const std::uint64_t first = surge.window;
    surge.in_flight = kMtu;
    for (int trim = 0; trim < 20; ++trim) {
        surge.tell({.kind = SPINDRIFT_CC_NACK, .flags = SPINDRIFT_CC_TRIMMED, .bytes = kMtu, .rtt = kBaseRtt});
    }
    EXPECT_LT(surge.window, 2 * kMtu);
    EXPECT_GT(surge.rate, 0U);
    EXPECT_LT(spindrift_cc_bytes_in(surge.rate, kBaseRtt), kMtu / 8);
    acknowledge(surge, 40, kBaseRtt);
    EXPECT_EQ(surge.rate, 0U);
    EXPECT_GT(surge.window, first * 9 / 10);
}

TEST(Surge, ObeysTheReceiversPenalty) {
    Sender surge{"surge"};
    const std::uint64_t first = surge.window;
    for (int ack = 0; ack < 40; ++ack) {
        surge.tell({.kind = SPINDRIFT_CC_ACK, .bytes = kMtu, .rtt = 2 * kBaseRtt, .penalty = 127});
    }
    EXPECT_LT(surge.window, first / 4);
}

// The share of 1,000 ACKs for entropy 7 that handed it on, while as many for entropy 9 took `others`.
int handed_on(std::uint64_t rtt, std::uint64_t others) {
    Path drift{"drift"};
    int count = 0;
    for (int round = 0; round < 1000; ++round) {
        for (const auto& [entropy, time] : {std::pair{9U, others}, {7U, rtt}}) {
            drift.tell({.kind = SPINDRIFT_CC_ACK,
                        .flags = SPINDRIFT_CC_MARKED,
                        .bytes = kMtu,
                        .rtt = time,
                        .entropy = entropy});
            count += pick(drift) == 7 ? 1 : 0;
        }
    }
    return count;
}

TEST(Drift, LeavesASlowPathButNotAQueueThatAllShare) {
    EXPECT_GT(handed_on(4 * kBaseRtt, 4 * kBaseRtt), 950);
    EXPECT_LT(handed_on(4 * kBaseRtt, kBaseRtt), 870);
}

TEST(Drift, KeepsToProvenEntropiesAfterALossAndStillScouts) {
    Path drift{"drift"};
    drift.tell({.kind = SPINDRIFT_CC_ACK, .bytes = kMtu, .rtt = kBaseRtt, .entropy = 7});
    drift.tell({.kind = SPINDRIFT_CC_LOSS, .bytes = kMtu, .entropy = 9});
    for (int packet = 0; packet < 100; ++packet) ASSERT_EQ(pick(drift, SPINDRIFT_CC_RESENT), 7U);
    std::multiset<std::uint64_t> used;
    for (int packet = 0; packet < 320; ++packet) used.insert(pick(drift));
    EXPECT_GT(used.count(7), 310U);
    EXPECT_LT(used.count(7), 320U);

    drift.tell({.kind = SPINDRIFT_CC_TIMEOUT, .bytes = kMtu, .entropy = 7});
    EXPECT_NE(pick(drift, SPINDRIFT_CC_RESENT), pick(drift, SPINDRIFT_CC_RESENT)) << "the proven one has died too";
}

}  // namespace
}  // namespace spindrift::cc::testing
