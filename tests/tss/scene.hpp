#pragma once

#include <gtest/gtest.h>

#include <algorithm>

#include "tests/tss/insider.hpp"

namespace spindrift::test {

// Host 0 works on a region of host 1. Every frame is recorded, and then passes through `bend`.
struct Scene {
    explicit Scene(const engine::Config& config = secured(), std::size_t hosts = 2)
        : network{config, hosts}, insider{config}, key{network.expose(memory)} {
        network.filter = [this](Frame& frame) {
            if (records) recording.push_back(frame);
            return !bend || bend(frame);
        };
    }

    const Counters& initiator() { return network[0].counters(); }
    const Counters& target() { return network[1].counters(); }
    engine::FlowReport flow() { return network[0].engine.flows().at(0); }
    bool untouched() const { return memory == Buffer(memory.size()); }

    // Gives how long that took.
    Duration write_all(int times = 1) {
        const Time start = network.now();
        Buffer data = pattern(memory.size(), ++writes);
        for (int i = 0; i < times; ++i) network.post(transfer(SPINDRIFT_WRITE, data, key));
        for (int i = 0; i < times; ++i) EXPECT_EQ(network.await().status, SPINDRIFT_OK);
        EXPECT_TRUE(memory == data);
        return network.now() - start;
    }

    // Changes the plaintext of a frame, and leaves its CRC or tag valid.
    void rewrite(Frame& frame, const std::function<void(std::byte* body)>& change) {
        Buffer body = insider.body_of(frame).value();
        change(body.data());
        insider.replace_body(frame, body);
    }

    // The report of that kind on host 0's list, or one with a count of zero.
    engine::Anomaly anomaly(engine::Anomaly::Kind kind) {
        const std::vector<engine::Anomaly> all = network[0].engine.anomaly_log().list();
        const auto found = std::ranges::find(all, kind, &engine::Anomaly::kind);
        return found != all.end() ? *found : engine::Anomaly{};
    }

    Buffer memory = Buffer(256 << 10);
    Network network;
    Insider insider;
    std::uint64_t key;
    std::uint64_t writes = 0;
    bool records = false;
    std::vector<Frame> recording;
    std::function<bool(Frame&)> bend;
};

}  // namespace spindrift::test
