#include <fmt/core.h>
#include <gtest/gtest.h>

#include <deque>

#include "tests/soak/gauge.hpp"
#include "tests/support/footprint.hpp"
#include "tests/support/many_peers.hpp"

namespace spindrift::soak {
namespace {

TEST(Gauge, TellsGrowthFromWarmingUpAndNoise) {
    const auto grows = [](auto value_at) {
        Gauge gauge{10};
        for (std::size_t step = 0; step <= 100; ++step) gauge.record(static_cast<double>(step) / 100, value_at(step));
        return gauge.grew();
    };
    EXPECT_TRUE(grows([](std::size_t step) { return 1000 + step; }));
    EXPECT_FALSE(grows([](std::size_t step) { return 1000 + std::min<std::size_t>(step, 40); }));
    EXPECT_FALSE(grows([](std::size_t step) { return step % 7 == 0 ? 500 : 1000; }));
}

// Two engines with a connection for each peer, and every operation sent and executed but not yet acknowledged.
class Load {
public:
    static constexpr std::uint32_t kForEachPeer = 4;  // regions, and operations

    explicit Load(std::uint32_t peers) : initiator_{config_at(1)}, target_{config_at(2)} {
        for (std::uint32_t number = 0; number < peers * kForEachPeer; ++number) {
            const spindrift_op write{
                .verb = SPINDRIFT_WRITE,
                .peer = initiator_.add_peer({IpAddress::v4(0x0a00'0000 + number / kForEachPeer)}).value(),
                .buffer = word_.data(),
                .length = word_.size(),
                .key = target_.add_region(word_, SPINDRIFT_REMOTE_WRITE).value()};
            initiator_.post({&write, 1}, kNow);
            carry_requests();
        }
        EXPECT_EQ(initiator_.usage().operations, peers * kForEachPeer);
        EXPECT_EQ(target_.counters().rx_packets, peers * kForEachPeer);
        EXPECT_EQ(initiator_.usage().connections, peers);
        EXPECT_EQ(target_.usage().connections, peers);
    }

private:
    static constexpr Time kNow = time_at(1'000'000);

    static engine::Config config_at(std::uint32_t host) {
        engine::Config config;
        config.address = IpAddress::v4(0xc612'0000 + host);
        config.seed = host;
        return config;
    }

    void carry_requests() {
        engine::TxSlot slot{frame_.data()};
        while (initiator_.transmit({&slot, 1}, kNow) == 1) {
            testing::translate(slot, target_.config());
            const engine::RxPacket packet{{slot.data, slot.length}, kNow};
            target_.receive({&packet, 1}, kNow);
        }
        while (target_.transmit({&slot, 1}, kNow) == 1) {  // lost
        }
    }

    engine::Engine initiator_, target_;
    std::array<std::byte, 8> word_{};
    std::vector<std::byte> frame_ = std::vector<std::byte>(initiator_.max_frame());
};

TEST(Memory, GrowsNoFasterThanPeersRegionsAndOperations) {
    // Each load stays, so that the next cannot live in pages that it has freed.
    std::deque<Load> loads;
    const auto cost_of = [&](std::uint32_t peers) {
        const std::size_t before = testing::resident_bytes();
        loads.emplace_back(peers);
        const std::size_t cost = testing::resident_bytes() - before;
        fmt::print("{} peers, {} regions and as many operations: {} KiB at both ends\n", peers,
                   peers * Load::kForEachPeer, cost >> 10);
        return cost;
    };
    cost_of(1);  // brings the code in
    const std::size_t usual = cost_of(400);
    const std::size_t tenfold = cost_of(4'000);  // nearly all that the default limits allow
    EXPECT_GT(tenfold, usual);
    EXPECT_LE(tenfold, 10 * usual);
}

}  // namespace
}  // namespace spindrift::soak
