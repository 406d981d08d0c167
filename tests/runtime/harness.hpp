#pragma once

#include <atomic>
#include <cstdlib>

#include "api/api.hpp"
#include "port/frames.hpp"
#include "port/handoff_ring.hpp"
#include "spindrift/spindrift.hpp"

namespace spindrift::testing {

using namespace std::chrono_literals;

// Both directions of a link in memory, which the thread sanitizer can see through.
struct Cable {
    static constexpr std::uint32_t kMtu = 4352;

    std::array<port::HandoffRing, 2> towards;
    std::atomic<bool> up = true;
    std::atomic<bool> swallows = false;            // loses everything while claiming to be up
    std::atomic<std::size_t> room = port::kBurst;  // of each burst
    std::atomic<std::uint64_t> carried = 0;
};

std::unique_ptr<port::Port> plug(const std::shared_ptr<Cable>& cable, std::size_t end);
port::Link link_over(const std::vector<std::shared_ptr<Cable>>& cable_of_each_queue);

// On a clock that advances by `step` with each reading, if one is given.
Node open_node(port::Link link, const Node::Options& options, Duration step = {});

std::vector<std::byte> pattern(std::size_t size, std::uint64_t seed);

// An initiator, and a target that exposes memory to it.
struct Pair {
    explicit Pair(Node& node) : Pair{node.open_endpoint(), node} {}
    Pair(Endpoint from, Node& node) : Pair{std::move(from), node.open_endpoint()} {}
    Pair(Endpoint from, Endpoint to);

    // Waits for one completion, polling the target too unless it is left to its own threads.
    Completion finish(const Op& op);
    Completion next();
    // Writes fresh bytes and reads them back.
    bool round_trip(std::size_t size);
    std::uint64_t count(const std::string& counter) const { return initiator.counters().at(counter); }

    Endpoint initiator;
    Endpoint target;
    bool polls_target = true;
    std::vector<std::byte> memory = std::vector<std::byte>(1 << 20);
    Region region;
    Remote remote;
    std::uint64_t round = 0;
};

// Collects what is logged during its life.
class LogRecorder {
public:
    LogRecorder();
    LogRecorder(const LogRecorder&) = delete;
    LogRecorder& operator=(const LogRecorder&) = delete;
    ~LogRecorder();

    bool saw(std::string_view text);

private:
    std::mutex mutex_;
    std::string lines_;
};

// The text of the exception that a call throws.
template <typename Call>
std::string refusal(Call call) {
    try {
        call();
    } catch (const std::runtime_error& error) {
        return error.what();
    }
    return "(accepted)";
}

}  // namespace spindrift::testing

#define EXPECT_REFUSED(call, text) \
    EXPECT_PRED_FORMAT2(::testing::IsSubstring, text, ::spindrift::testing::refusal([&] { call; }))
