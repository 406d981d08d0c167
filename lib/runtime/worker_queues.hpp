#pragma once

#include "base/spsc_ring.hpp"
#include "engine/engine.hpp"
#include "port/port.hpp"
#include "ses/validate.hpp"

namespace spindrift::runtime {

// Operations from the application to a worker thread, and completions back. No more are accepted than the engine
// takes from any peer, so nothing waits here for long, and a cancel or a close can move it into the engine first.
class WorkerQueues {
public:
    explicit WorkerQueues(std::size_t most_operations) : most_operations_{most_operations} {}

    // The application's side.
    engine::Posted post(std::span<const spindrift_op> operations, std::uint64_t polled);
    std::size_t poll(std::span<spindrift_completion> completions);
    std::uint64_t polled() const { return polled_.load(std::memory_order_relaxed); }
    bool is_at_limit() const { return room() == 0; }
    // For the engine's reserve, which goes by the peer. Only under the endpoint's lock, and while nothing waits here.
    engine::Posted post_directly(engine::Engine& engine, std::span<const spindrift_op> operations, std::uint64_t polled,
                                 Time now);

    // The worker's side. Each gives whether it moved anything.
    bool submit(engine::Engine& engine, Time now);
    bool deliver(engine::Engine& engine);

private:
    static constexpr std::size_t kSlots = 1024;

    std::size_t room() const;

    const std::size_t most_operations_;
    alignas(kCacheLine) std::size_t posted_ = 0;
    std::size_t queued_ = 0;  // of those, through the ring
    alignas(kCacheLine) std::atomic<std::size_t> completed_{0};
    std::atomic<std::uint64_t> polled_{0};
    alignas(kCacheLine) std::atomic<std::size_t> ended_quietly_{0};
    std::atomic<std::uint32_t> lingering_{0};
    alignas(kCacheLine) std::size_t submitted_ = 0;
    std::size_t delivered_ = 0;  // completions that end an operation
    SpscRing<spindrift_op, kSlots> operations_;
    SpscRing<spindrift_completion, kSlots> completions_;
    // For each slot of operations_.
    alignas(kCacheLine) std::array<std::uint64_t, kSlots> polled_at_post_;
    std::unique_ptr<ses::InjectedBytes[]> injected_{new ses::InjectedBytes[kSlots]};
};

}  // namespace spindrift::runtime
