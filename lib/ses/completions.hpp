#pragma once

#include <cstring>
#include <span>

#include "base/counters.hpp"
#include "base/fifo.hpp"
#include "base/pool.hpp"
#include "spindrift/messages.h"

namespace spindrift::ses {

// Whether a completion is the one that its operation is owed. Notifications and a multi-receive's earlier ones are not.
constexpr bool ends_operation(const spindrift_completion& completion) {
    return completion.verb != SPINDRIFT_NOTIFICATION && (completion.flags & SPINDRIFT_MORE) == 0;
}

// Room for a completion is claimed before its work is accepted and kept until it is polled, so none is ever lost.
class Completions {
public:
    static constexpr std::uint32_t kCounters = 4095;

    Completions(std::uint32_t operations, std::uint32_t notifications, Counters& totals)
        : totals_{totals},
          queue_{operations + notifications},
          notification_room_{notifications},
          notifications_{notifications} {}

    std::uint32_t operations() const { return operations_; }
    void claim_operation(std::uint32_t count = 1) { operations_ += count; }
    void release_operation() { --operations_; }

    bool has_notification_room() const { return notification_room_ > 0; }
    void claim_notification() { --notification_room_; }
    void release_notification() { ++notification_room_; }
    void notify(const spindrift_completion& notification) {
        claim_notification();
        push(notification);
    }

    // Ends an operation that is neither quiet nor counted. A copy of the whole would stall on its fresh fields.
    [[gnu::always_inline]] spindrift_completion& push(const spindrift_completion& completion) {
        static_assert(sizeof completion == 40 && std::endian::native == std::endian::little);
        if (completion.status != SPINDRIFT_OK && completion.status != SPINDRIFT_NOT_FOUND && ends_operation(completion))
            ++totals_.operations_failed;
        spindrift_completion& slot = queue_.push();
        slot.context = completion.context;
        slot.value = completion.value;
        slot.offset = completion.offset;
        slot.length = completion.length;
        slot.peer = completion.peer;
        const std::uint64_t rest = completion.status | std::uint64_t{completion.verb} << 16 |
                                   std::uint64_t{completion.flags} << 24 | std::uint64_t{completion.queue} << 32 |
                                   std::uint64_t{completion.peer_queue} << 48;
        std::memcpy(reinterpret_cast<std::byte*>(&slot) + offsetof(spindrift_completion, status), &rest, sizeof rest);
        return slot;
    }
    // Ends any operation.
    [[gnu::always_inline]] void end(const spindrift_op& request, const spindrift_completion& completion) {
        const bool success = completion.status == SPINDRIFT_OK;
        if (request.counter != 0) count(request.counter, success);
        if (success && (request.flags & SPINDRIFT_QUIET) != 0) {
            release_operation();
            ++ended_quietly_;
            ++totals_.operations_completed;
        } else {
            push(completion);
        }
    }
    std::uint64_t ended_quietly() const { return ended_quietly_; }
    std::uint32_t size() const { return queue_.size(); }
    std::uint64_t polled() const { return polled_; }
    std::uint64_t total() const { return polled_ + size(); }
    std::size_t poll(std::span<spindrift_completion> out) {
        if (queue_.empty()) return 0;
        const auto count = static_cast<std::uint32_t>(queue_.take(out));
        std::uint32_t ended = count;
        if (notification_room_ != notifications_)
            ended = static_cast<std::uint32_t>(std::ranges::count_if(out.first(count), ends_operation));
        polled_ += count;
        operations_ -= ended;
        totals_.operations_completed += ended;
        notification_room_ += count - ended;
        return count;
    }

    // Counters are numbered from one. Zero if there is no room.
    spindrift_op_counter open_counter() {
        const spindrift_counts* counts = counters_.acquire(0U, 0U);
        return counts != nullptr ? static_cast<spindrift_op_counter>(counters_.index_of(*counts) + 1) : 0;
    }
    spindrift_counts* find_counter(spindrift_op_counter counter) const { return counters_.find(counter - 1U); }
    void close_counter(spindrift_counts& counts) { counters_.release(counts); }
    void count(spindrift_op_counter counter, bool success) const {
        if (spindrift_counts* counts = find_counter(counter)) ++(success ? counts->successes : counts->failures);
    }

private:
    Counters& totals_;
    Fifo<spindrift_completion> queue_;
    std::uint64_t polled_ = 0;
    std::uint32_t operations_ = 0;
    std::uint32_t notification_room_;
    const std::uint32_t notifications_;
    std::uint64_t ended_quietly_ = 0;
    Pool<spindrift_counts> counters_{kCounters};
};

}  // namespace spindrift::ses
