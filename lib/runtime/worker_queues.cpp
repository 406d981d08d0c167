#include "runtime/worker_queues.hpp"

#include "ses/completions.hpp"

namespace spindrift::runtime {

std::size_t WorkerQueues::room() const {
    const std::size_t ended =
        completed_.load(std::memory_order_acquire) + ended_quietly_.load(std::memory_order_acquire);
    const std::size_t taken = posted_ - ended + lingering_.load(std::memory_order_acquire);
    return most_operations_ - std::min(taken, most_operations_);
}

engine::Posted WorkerQueues::post(std::span<const spindrift_op> operations, std::uint64_t polled) {
    engine::Posted posted{0, SPINDRIFT_OK};
    while (posted.accepted < operations.size() && posted.status == SPINDRIFT_OK) {
        const auto rest = operations.subspan(posted.accepted);
        const std::span<spindrift_op> slots = operations_.writable(rest.size());
        const std::size_t most = std::min({rest.size(), slots.size(), room()});
        if (most == 0) posted.status = SPINDRIFT_TRY_AGAIN;
        std::size_t count = 0;
        for (; count < most && (posted.status = engine::check(rest[count])) == SPINDRIFT_OK; ++count) {
            spindrift_op& slot = slots[count] = rest[count];
            polled_at_post_[(queued_ + count) % kSlots] = polled;
            if (ses::injects_bytes(slot)) [[unlikely]]
                slot.buffer = std::memcpy(&injected_[(queued_ + count) % kSlots], slot.buffer, slot.length);
        }
        operations_.commit(count);
        posted_ += count;
        queued_ += count;
        posted.accepted += count;
    }
    return posted;
}

engine::Posted WorkerQueues::post_directly(engine::Engine& engine, std::span<const spindrift_op> operations,
                                           std::uint64_t polled, Time now) {
    const auto unpolled = static_cast<std::uint32_t>(delivered_ - completed_.load(std::memory_order_acquire));
    const engine::Posted posted = engine.post(operations, {polled, unpolled}, now);
    posted_ += posted.accepted;
    return posted;
}

std::size_t WorkerQueues::poll(std::span<spindrift_completion> completions) {
    const std::span<spindrift_completion> waiting = completions_.readable();
    const std::size_t count = std::min(waiting.size(), completions.size());
    if (count == 0) return 0;
    std::size_t completed = completed_.load(std::memory_order_relaxed);
    for (std::size_t i = 0; i < count; ++i) {
        completions[i] = waiting[i];
        if (ses::ends_operation(waiting[i])) ++completed;
    }
    completions_.consume(count);
    polled_.store(polled() + count, std::memory_order_relaxed);
    completed_.store(completed, std::memory_order_release);
    return count;
}

bool WorkerQueues::submit(engine::Engine& engine, Time now) {
    const std::span<spindrift_op> waiting = operations_.readable();
    if (waiting.empty()) return false;
    const std::uint64_t* const polled = &polled_at_post_[submitted_ % kSlots];
    std::size_t alike = 1;
    while (alike < waiting.size() && polled[alike] == polled[0]) ++alike;
    auto [accepted, status] = engine.post(waiting.first(alike), {.polled = polled[0], .accepted = true}, now);
    // Only the engine can tell that a peer is unknown or the endpoint shut down. By then the refusal is a completion.
    if (accepted < alike) engine.refuse(waiting[accepted++], status, now);
    operations_.consume(accepted);
    submitted_ += accepted;
    return true;
}

bool WorkerQueues::deliver(engine::Engine& engine) {
    if (engine.lingering() != lingering_.load(std::memory_order_relaxed))
        lingering_.store(engine.lingering(), std::memory_order_release);
    if (engine.ended_quietly() != ended_quietly_.load(std::memory_order_relaxed))
        ended_quietly_.store(engine.ended_quietly(), std::memory_order_release);
    const std::span<spindrift_completion> slots = completions_.writable(port::kBurst);
    const std::size_t count = engine.poll(slots);
    delivered_ += static_cast<std::size_t>(std::ranges::count_if(slots.first(count), ses::ends_operation));
    completions_.commit(count);
    return count != 0;
}

}  // namespace spindrift::runtime
