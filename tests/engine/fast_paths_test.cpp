// The engine has fast paths for common packets. Two runs that differ only in whether they are on must be alike in every
// byte, whatever the envelope.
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

Outcome run(std::uint64_t seed, bool fast_paths) {
    engine::Config config = Network::small_config();
    config.seed = seed;
    config.fast_paths = fast_paths;
    if (seed % 5 == 0) config.vlan = 7;
    if (seed % 7 == 0) config.address = *IpAddress::parse("fd00::1");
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
        return true;
    };
    for (int round = 0; round < 16; ++round) {
        for (std::uint32_t count = 1 + random.below(1U << random.below(7)); count > 0; --count) {
            net.post(any_operation(random, outcome.local, key));
            if (seed % 8 < 4 || !random.chance(0.3)) continue;
            const std::size_t at = 64 * std::size_t{random.below(64)};
            const spindrift_op message{.verb = SPINDRIFT_MESSAGE_SEND,
                                       .flags = SPINDRIFT_TAGGED,
                                       .buffer = &outcome.local[kRegionBytes / 2 + at],
                                       .length = random.below(64),
                                       .tag = random.below(2)};
            spindrift_op receive = message;
            receive.verb = SPINDRIFT_MESSAGE_RECEIVE;
            receive.buffer = &outcome.region[kRegionBytes / 2 + at];
            receive.length = 48;
            net[1].engine.post({&receive, 1}, net.now());
            net.post(message);
        }
        net.run_for(Duration{random.below(60'000)});
    }
    net.run_for(1ms);
    outcome.counted = net[1].engine.read_counter(counter).value_or(spindrift_counts{}).successes;
    return outcome;
}

TEST(FastPaths, DoWhatTheGeneralPathDoes) {
    for (std::uint64_t seed = 1; seed <= 200; ++seed) {
        SCOPED_TRACE(seed);
        const Outcome usual = run(seed, true);
        const Outcome general = run(seed, false);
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
