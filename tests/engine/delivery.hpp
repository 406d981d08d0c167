#pragma once

#include <gtest/gtest.h>

#include "tests/engine/network.hpp"

namespace spindrift::test {

// Two hosts whose connections are open, and a region at the second.
struct Delivery : testing::Test {
    explicit Delivery(const engine::Config& config = Network::small_config()) : net{config} {
        for (Buffer* buffer : {&word, &source})
            EXPECT_EQ(net.perform(transfer(SPINDRIFT_READ, *buffer, key)).status, SPINDRIFT_OK);
        net.run_for(100us);
        source = pattern(source.size());
        start = net.now();
    }

    spindrift_op write() { return transfer(SPINDRIFT_WRITE, source, key); }
    const Counters& sender() { return net[0].counters(); }
    const Counters& receiver() { return net[1].counters(); }
    Duration elapsed() const { return net.now() - start; }

    Network net;
    Buffer word = Buffer(8);
    Buffer source = Buffer(std::size_t{64} * 4096);
    Buffer region = Buffer(source.size());
    std::uint64_t key = net.expose(region);
    Time start;
};

inline bool is_packet_at(const Frame& frame, std::uint32_t index) {
    return frame.from == 0 && frame.is_request() && frame.packet().standard_request().message_offset() == index * 4096;
}

}  // namespace spindrift::test
