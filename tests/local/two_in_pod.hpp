#pragma once

#include <gtest/gtest.h>

#include "tests/engine/network.hpp"
#include "tests/tss/insider.hpp"
#include "wire/ufh16.hpp"

namespace spindrift::test {

inline engine::Config with_profile(engine::Config config = Network::small_config()) {
    config.profile = engine::Profile::local;
    config.limits.packets = 16384;
    return config;
}

// Nothing for a frame behind any other header.
inline std::optional<wire::Ufh16View> short_view(const Frame& frame) {
    wire::Ufh16View view{};
    const bool is_short = wire::is_ufh16(frame.bytes, wire::kEthernetSize) &&
                          parse_ufh16(frame.bytes, wire::kEthernetSize, view) == wire::Reject::none;
    return is_short ? std::optional{view} : std::nullopt;
}

inline bool is_short_request(const Frame& frame) {
    const auto view = short_view(frame);
    return view && view->type() == wire::kRodlRequest && !view->request().syn;
}

// Host 0 works on a region of host 1, on the local profile.
struct TwoInPod {
    explicit TwoInPod(const engine::Config& config = with_profile(), std::size_t hosts = 2)
        : network{config, hosts}, key{network.expose(memory)} {}

    const Counters& initiator() { return network[0].counters(); }
    const Counters& target() { return network[1].counters(); }
    bool untouched() const { return memory == Buffer(memory.size()); }
    spindrift_status status_of(const spindrift_op& operation) {
        return static_cast<spindrift_status>(network.perform(operation).status);
    }
    void connect() {
        Buffer nothing;
        ASSERT_EQ(status_of(transfer(SPINDRIFT_WRITE, nothing, key)), SPINDRIFT_OK);
    }
    // Gives how many succeeded.
    std::size_t await_all(std::size_t count, std::size_t host = 0) {
        std::size_t good = 0;
        for (std::size_t i = 0; i < count; ++i) good += network.await(host).status == SPINDRIFT_OK ? 1 : 0;
        return good;
    }

    Buffer memory = Buffer(64 << 10);
    Network network;
    std::uint64_t key;
};

}  // namespace spindrift::test
