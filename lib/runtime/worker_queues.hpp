#pragma once

#include "runtime/spsc_ring.hpp"
#include "ses/validate.hpp"

namespace spindrift::runtime {

// Operations from the application to a worker thread, and completions back. No more are accepted than the engine
// holds, so a cancel or a close can move what waits here into the engine first.
class WorkerQueues {
public:
    explicit WorkerQueues(std::size_t most_operations) : most_operations_{most_operations} {}

    // The application's side.
    engine::Posted post(std::span<const spindrift_op> operations);
    std::size_t poll(std::span<spindrift_completion> completions);

    // The worker's side. Each gives whether it moved anything.
    bool submit(engine::Engine& engine, Time now);
    bool deliver(engine::Engine& engine);
    bool has_waiting() { return !operations_.readable().empty(); }
    std::size_t cancel(std::uint64_t context);  // those that the engine had no connection for; gives their number

private:
    static constexpr std::size_t kSlots = 1024;

    const std::size_t most_operations_;
    alignas(kCacheLine) std::size_t posted_ = 0;
    alignas(kCacheLine) std::atomic<std::size_t> completed_{0};
    alignas(kCacheLine) std::atomic<std::size_t> ended_quietly_{0};
    SpscRing<spindrift_op, kSlots> operations_;
    SpscRing<spindrift_completion, kSlots> completions_;
    std::unique_ptr<ses::InjectedBytes[]> injected_{
        new ses::InjectedBytes[kSlots]};  // one for each slot of operations_
};

}  // namespace spindrift::runtime
