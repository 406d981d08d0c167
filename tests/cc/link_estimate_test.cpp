// What a sender learns of a path that is not what its port guessed, and the runs that it sends on it.

#include <gtest/gtest.h>

#include "tests/engine/network.hpp"

namespace spindrift::test {
namespace {

constexpr cc::LinkEstimate::Open kBoth{true, true};
constexpr double kGuessedGbps = 10;
constexpr Duration kGuessedRtt = 100us;

// Host 0 writes to host 1 through one queue that never drops.
class Path {
public:
    Path(double rate, Duration round_trip, cc::LinkEstimate::Open learnt = kBoth) : gbps{rate}, net_{config(learnt)} {
        net_.filter = [this, round_trip](Frame& frame) {
            frame.delay = round_trip / 2;
            if (frame.from != 0) return true;
            const Time arrives = net_[0].port_free;
            free_at_ = std::max(free_at_, arrives) +
                       Duration{static_cast<std::int64_t>(8.0 * static_cast<double>(frame.bytes.size()) / gbps)};
            frame.delay += free_at_ - arrives;
            longest_wait = std::max(longest_wait, free_at_ - arrives);
            ++packets_;
            runs_ += std::exchange(entropy_, frame.envelope().entropy()) != entropy_ ? 1 : 0;
            return true;
        };
    }

    // Gives the share of the path's rate that the write got. The other figures start afresh.
    double write() {
        longest_wait = {};
        packets_ = runs_ = 0;
        const Time start = net_.now();
        EXPECT_EQ(net_.perform(transfer(SPINDRIFT_WRITE, source_, key_)).status, SPINDRIFT_OK);
        return 8.0 * static_cast<double>(source_.size()) / static_cast<double>((net_.now() - start).count()) / gbps;
    }

    spindrift_cc_link link() { return net_[0].engine.flows().at(0).link; }
    double learnt_gbps() { return static_cast<double>(link().rate) * 8e-9; }
    double packets_in_run() const { return static_cast<double>(packets_) / runs_; }

    double gbps;
    Duration longest_wait{};

private:
    static engine::Config config(cc::LinkEstimate::Open learnt) {
        engine::Config config = Network::small_config();
        config.link_gbps = kGuessedGbps;
        config.base_rtt = config.min_rtt = kGuessedRtt;
        config.learnt = learnt;
        config.port_segments = true;
        config.payload_mtu = 1408;
        config.limits.packets = 4096;
        return config;
    }

    Network net_;
    Buffer source_ = Buffer(8 << 20);
    Buffer target_ = Buffer(source_.size());
    std::uint64_t key_ = net_.expose(target_);
    Time free_at_{};
    std::uint16_t entropy_ = 0;
    int packets_ = 0;
    int runs_ = 0;
};

TEST(LinkEstimate, ASlowPathIsFilledWithAMuchShorterQueue) {
    Path guessed{0.1, 20us, {}};
    Path learnt{0.1, 20us};
    for (Path* path : {&guessed, &learnt}) {
        path->write();
        EXPECT_GT(path->write(), 0.9);
    }
    EXPECT_NEAR(learnt.learnt_gbps(), 0.1, 0.03);
    EXPECT_LT(learnt.longest_wait, guessed.longest_wait / 4);
}

TEST(LinkEstimate, ALongPathIsFilledAndItsRoundTripIsLearnt) {
    Path path{1, 2ms};
    path.write();
    EXPECT_GT(path.write(), 0.85);
    EXPECT_NEAR(static_cast<double>(path.link().base_rtt), 2e6, 1e5);
}

TEST(LinkEstimate, TheRateFollowsAPathThatBecomesFaster) {
    Path path{0.1, 500us};
    path.write();
    ASSERT_LT(path.learnt_gbps(), 0.2);
    path.gbps = 4;
    path.write();
    EXPECT_GT(path.write(), 0.85);
    EXPECT_GT(path.learnt_gbps(), 3);
}

TEST(LinkEstimate, WhatIsSetStays) {
    Path with_rate{0.5, 1ms, {.base_rtt = true}};
    with_rate.write();
    EXPECT_DOUBLE_EQ(with_rate.learnt_gbps(), kGuessedGbps);
    EXPECT_GT(Duration{with_rate.link().base_rtt}, 1ms);

    Path with_rtt{0.5, 1ms, {.rate = true}};
    with_rtt.write();
    EXPECT_EQ(Duration{with_rtt.link().base_rtt}, kGuessedRtt);
    EXPECT_LT(with_rtt.learnt_gbps(), 1);
}

TEST(Runs, AreLongOnAFastPathAndSinglePacketsOnASlowOne) {
    Path fast{10, 20us};
    Path slow{0.5, 20us};
    for (Path* path : {&fast, &slow}) {
        path->write();
        EXPECT_GT(path->write(), 0.85);
    }
    EXPECT_GT(fast.packets_in_run(), 8);
    EXPECT_LT(slow.packets_in_run(), 1.5);
}

}  // namespace
}  // namespace spindrift::test
