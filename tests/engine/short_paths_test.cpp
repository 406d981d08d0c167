// The engine has fast paths for common packets in untagged frames. With a VLAN tag the same packets take the general
// path, so two runs that differ only in that tag must be alike in every byte.
#include <gtest/gtest.h>

#include "tests/engine/network.hpp"

namespace spindrift::test {
namespace {

constexpr std::size_t kRegionBytes = std::size_t{64} * 1024;

struct Outcome {
    std::vector<Buffer> frames;
    Buffer region = pattern(kRegionBytes);
    Buffer local = pattern(kRegionBytes, 2);
    std::uint64_t counted = 0;
};

void add_vlan_tag(Frame& frame) {
    constexpr std::array kTag{std::byte{0x81}, std::byte{0}, std::byte{0}, std::byte{0}};
    frame.bytes.insert(frame.bytes.begin() + 2 * sizeof(MacAddress), kTag.begin(), kTag.end());
}

// As a faulty peer might send it: under a right CRC.
void bend_a_header(Frame& frame, Random& random) {
    constexpr std::size_t kHeaders = wire::Request::kSize + wire::StandardRequest::kSize;
    const Bytes body = frame.envelope().body;
    std::byte* const pds = frame.bytes.data() + (body.data() - frame.bytes.data());
    if (random.chance(0.3)) {
        store_be(pds + wire::pds_field::kClearPsnOffset.kFirst / 8, static_cast<std::uint16_t>(random.below(5) - 2));
    } else {
        // The flags and the opcode come first, and matter most.
        const std::size_t span = std::min(body.size(), random.chance(0.6) ? wire::Request::kSize + 2 : kHeaders);
        pds[1 + random.below(static_cast<std::uint32_t>(span - 1))] ^= std::byte{1} << random.below(8);
    }
    frame.reseal();
}

spindrift_op any_operation(Random& random, Buffer& local, std::uint64_t key) {
    constexpr std::array kSizes{0U, 4U, 8U, 16U, 17U, 4096U, 30'000U};
    spindrift_op operation = random.chance(0.4)
                                 ? fetch_add(key, random.next())
                                 : transfer(random.chance(0.5) ? SPINDRIFT_READ : SPINDRIFT_WRITE, local, key);
    if (operation.verb != SPINDRIFT_FETCH_ATOMIC) operation.length = kSizes[random.below(kSizes.size())];
    operation.offset = random.chance(0.02) ? kRegionBytes - 1 : std::size_t{8} * random.below(64);
    return operation;
}

Outcome run(std::uint64_t seed, bool tagged) {
    engine::Config config = Network::small_config();
    config.seed = seed;
    Network net{config};
    Random random{seed};
    Outcome outcome;
    const std::uint64_t key = net.expose(outcome.region);
    const spindrift_op_counter counter = net[1].engine.open_counter();
    if (seed % 4 == 0) net[1].engine.count_region(key, SPINDRIFT_REMOTE_READ | SPINDRIFT_REMOTE_WRITE, counter);
    if (seed % 3 != 0) net.faults = {.loss = 0.02, .duplicate = 0.02, .reorder = 0.1, .mark = 0.02};
    net.filter = [&](Frame& frame) {
        outcome.frames.push_back(frame.bytes);
        if (seed % 2 != 0 && frame.is_request() && random.chance(0.03)) bend_a_header(frame, random);
        if (tagged) add_vlan_tag(frame);
        return true;
    };
    for (int round = 0; round < 16; ++round) {
        for (std::uint32_t count = 1 + random.below(1U << random.below(7)); count > 0; --count)
            net.post(any_operation(random, outcome.local, key));
        net.run_for(Duration{random.below(60'000)});
    }
    net.run_for(1ms);
    outcome.counted = net[1].engine.read_counter(counter).value_or(spindrift_counts{}).successes;
    return outcome;
}

TEST(ShortPaths, DoWhatTheGeneralPathDoes) {
    for (std::uint64_t seed = 1; seed <= 200; ++seed) {
        SCOPED_TRACE(seed);
        const Outcome usual = run(seed, false);
        const Outcome general = run(seed, true);
        ASSERT_GT(usual.frames.size(), 32U);
        const auto differing = std::ranges::mismatch(usual.frames, general.frames).in1;
        ASSERT_EQ(differing - usual.frames.begin(), std::ssize(general.frames));
        ASSERT_EQ(usual.frames.size(), general.frames.size());
        ASSERT_TRUE(usual.region == general.region && usual.local == general.local);
        ASSERT_EQ(usual.counted, general.counted);
    }
}

}  // namespace
}  // namespace spindrift::test
