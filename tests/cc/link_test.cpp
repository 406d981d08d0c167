// Controllers on two engines, over a link that is not what they were configured for.

#include <gtest/gtest.h>

#include "tests/engine/network.hpp"

namespace spindrift::test {
namespace {

constexpr std::size_t kBytes = 4 << 20;

class Stream {
public:
    explicit Stream(const char* controller, double link_gbps = 100) : network{config(controller, link_gbps)} {}

    // The share of the link that one long write gets.
    double share_of_link() {
        const Time start = network.now();
        EXPECT_EQ(network.perform(transfer(SPINDRIFT_WRITE, source_, key_)).status, SPINDRIFT_OK);
        return 8.0 * kBytes / static_cast<double>((network.now() - start).count()) /
               network[0].engine.config().link_gbps;
    }

    Network network;

private:
    static engine::Config config(const char* controller, double link_gbps) {
        engine::Config config = Network::small_config();
        config.controller = cc::controller(controller);
        config.link_gbps = link_gbps;
        config.payload_mtu = 4096;
        config.limits.packets = 4096;
        return config;
    }

    Buffer source_ = Buffer(kBytes);
    Buffer target_ = Buffer(kBytes);
    std::uint64_t key_ = network.expose(target_);
};

TEST(OnALink, DcqcnHalvesItsRateUnderMarksAndRegainsItAfterwards) {
    Stream stream{"dcqcn"};
    const double clean = stream.share_of_link();
    EXPECT_GT(clean, 0.9);
    EXPECT_EQ(stream.network[0].counters().cnps_received, 0U);

    stream.network.faults.mark = 0.5;
    EXPECT_LT(stream.share_of_link(), clean / 2);

    stream.network.faults.mark = 0;
    stream.share_of_link();
    stream.share_of_link();
    EXPECT_GT(stream.share_of_link(), 0.9);
}

TEST(OnALink, ReferenceControllersFillAPathTenTimesLongerThanConfigured) {
    for (const char* name : {"nscc", "rccc", "nscc+rccc", "dcqcn", "swift", "fixed"}) {
        Stream stream{name, 10};
        stream.network.filter = [](Frame& frame) {
            frame.delay = 60us;
            return true;
        };
        stream.share_of_link();
        stream.share_of_link();
        EXPECT_GT(stream.share_of_link(), 0.85) << name;
    }
}

}  // namespace
}  // namespace spindrift::test
