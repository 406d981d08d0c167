#include "runtime/worker_queues.hpp"

#include "ses/completions.hpp"

namespace spindrift::runtime {

// As an operation's traffic class, which makes the engine refuse it.
constexpr std::uint8_t kCancelled = 0xff;

engine::Posted WorkerQueues::post(std::span<const spindrift_op> operations) {
    engine::Posted posted{0, SPINDRIFT_OK};
    while (posted.accepted < operations.size() && posted.status == SPINDRIFT_OK) {
        const auto rest = operations.subspan(posted.accepted);
        const std::span<spindrift_op> slots = operations_.writable(rest.size());
        const std::size_t ended =
            completed_.load(std::memory_order_acquire) + ended_quietly_.load(std::memory_order_acquire);
        const std::size_t allowed = most_operations_ - (posted_ - ended);
        const std::size_t room = std::min({rest.size(), slots.size(), allowed});
        if (room == 0) posted.status = SPINDRIFT_TRY_AGAIN;
        std::size_t count = 0;
        for (; count < room && (posted.status = engine::check(rest[count])) == SPINDRIFT_OK; ++count) {
            spindrift_op& slot = slots[count] = rest[count];
            if (ses::injects_bytes(slot)) [[unlikely]]
                slot.buffer = std::memcpy(&injected_[(posted_ + count) % kSlots], slot.buffer, slot.length);
        }
        operations_.commit(count);
        posted_ += count;
        posted.accepted += count;
    }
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
    completed_.store(completed, std::memory_order_release);
    return count;
}

bool WorkerQueues::submit(engine::Engine& engine, Time now) {
    const std::span<spindrift_op> waiting = operations_.readable();
    if (waiting.empty()) return false;
    auto [accepted, status] = engine.post(waiting, now);
    // Only the engine can tell that a peer is unknown or the endpoint shut down. By then the refusal is a completion.
    if (accepted < waiting.size() && status != SPINDRIFT_TRY_AGAIN) {
        if (const auto room = completions_.writable(); !room.empty()) {
            const spindrift_op& refused = waiting[accepted++];
            if (refused.traffic_class == kCancelled) status = SPINDRIFT_CANCELLED;
            engine.count_failure(refused.counter);
            room[0] = {.context = refused.context,
                       .peer = refused.peer,
                       .status = static_cast<std::uint16_t>(status),
                       .verb = refused.verb,
                       .flags = static_cast<std::uint8_t>(refused.flags & SPINDRIFT_TAGGED),
                       .queue = refused.queue,
                       .peer_queue = refused.peer_queue};
            completions_.commit(1);
        }
    }
    operations_.consume(accepted);
    return accepted != 0;
}

std::size_t WorkerQueues::cancel(std::uint64_t context) {
    std::size_t count = 0;
    operations_.for_each_readable([&](spindrift_op& operation) {
        if (operation.context != context) return;
        operation.traffic_class = kCancelled;
        ++count;
    });
    return count;
}

bool WorkerQueues::deliver(engine::Engine& engine) {
    if (engine.ended_quietly() != ended_quietly_.load(std::memory_order_relaxed))
        ended_quietly_.store(engine.ended_quietly(), std::memory_order_release);
    const std::size_t count = engine.poll(completions_.writable(kBurst));
    completions_.commit(count);
    return count != 0;
}

}  // namespace spindrift::runtime
