// The part of Initiator that decides when an operation may start, and which operations fail with another.

#include "ses/initiator.hpp"

namespace spindrift::ses {
namespace {

using Phase = Operation::Phase;

bool depends_on_failure(const Operation& operation, const Backlog& backlog) {
    const spindrift_op& request = operation.request;
    return operation.polled < backlog.fenced ||
           (keeps_order(request) && operation.polled < backlog.ordered.at(request.traffic_class));
}

bool is_after(std::uint16_t message_id, std::uint16_t other) {
    return (message_id - other - 1U) % Initiator::kReadIds < Initiator::kReadIds / 2;
}

}  // namespace

// The pool has room for every peer with an operation, or with a failure among the completions that can be waiting.
Backlog& Initiator::backlog_of(const Operation& operation) {
    Ordering& ordering = *operation.ordering;
    if (ordering.backlog != nullptr) return *ordering.backlog;
    if (backlogs_.full()) backlogs_.for_each([&](Backlog& backlog) { release_if_done(backlog); });
    if (backlogs_.full()) backlogs_.for_each([&](Backlog& backlog) { release_if_empty(backlog); });
    return *(ordering.backlog = backlogs_.acquire(ordering, operation.request.peer));
}

bool Initiator::release_if_empty(Backlog& backlog) {
    if (!backlog.empty() || backlog.starved_since != kNever) return false;
    woken_backlogs_.discard(backlog);
    backlog.ordering.backlog = nullptr;
    backlogs_.release(backlog);
    return true;
}

void Initiator::hold(Operation& operation) {
    Backlog& backlog = backlog_of(operation);
    operation.polled = polled_;
    ++operation.ordering->inactive;
    backlog.held.push_back(operation);
    wake(backlog);
}

void Initiator::resume(Operation& operation) {
    Backlog& backlog = backlog_of(operation);
    operation.phase = Phase::resuming;
    backlog.resuming.push_back(operation);
    wake(backlog);
}

void Initiator::leave_backlog(Operation& operation) {
    if (operation.phase == Phase::backing_off) return;
    Backlog& backlog = *operation.ordering->backlog;
    if (operation.phase == Phase::resuming) {
        backlog.resuming.remove(operation);
    } else {
        if (operation.reported && operation.failure != 0) record_failure(operation, operation.failure);
        if (backlog.flag == &operation) backlog.flag = nullptr;
        backlog.held.remove(operation);
        --operation.ordering->inactive;
    }
    if (backlog.starved_since != kNever && backlog.empty()) wake(backlog);
}

// Ends what needs no send queue on the way: fences, and operations that have failed or depend on one that has.
Operation* Initiator::next_held(Backlog& backlog) {
    while (Operation* operation = backlog.held.front()) {
        if (operation->is_fence()) {
            if (backlog.ordering.under_way > 0) return nullptr;
            backlog.fenced = backlog.failed;
            backlog.failed = std::max(backlog.failed, std::exchange(backlog.flag_failed, 0));
        }
        const bool depends = !operation->reported && depends_on_failure(*operation, backlog);
        const std::optional<spindrift_status> result =
            operation == backlog.flag ? take_flag_result(backlog, depends) : std::nullopt;
        if (!result && !depends && !operation->reported && !operation->is_fence()) return operation;
        finish(*operation, result.value_or(depends ? SPINDRIFT_DEPENDENCY_FAILED : SPINDRIFT_OK));
    }
    return nullptr;
}

void Initiator::start_waiting(Operation& operation, SendQueue& send_queue) {
    leave_backlog(operation);
    if (operation.phase == Phase::held) return start(operation, send_queue);
    if (operation.restart_asked) take_restart(operation);
    attach(operation, send_queue);
    if (operation.piece == 0 && operation.has_message_per_piece()) return start_scattered(operation);
    enqueue(operation, operation.piece == 0 ? operation.size : 0);
}

void Initiator::fail_waiting(Backlog& backlog, spindrift_status status) {
    while (Operation* operation = backlog.resuming.front()) finish(*operation, status);
    while (Operation* operation = next_held(backlog)) finish(*operation, status);
}

void Initiator::note_refusal(const spindrift_op& request, Ordering& ordering, Time now) {
    Operation& operation = *operations_.acquire(request, nullptr, &ordering, now, kNever, 0U);
    hold(operation);
    operation.reported = true;
    note_failure(operation, SPINDRIFT_INVALID_ARGUMENT);
    linger(operation);
}

// Only a first cause counts. A program that has seen it can tell what has failed with it.
void Initiator::note_failure(Operation& operation, spindrift_status status) {
    const bool is_cause = status != SPINDRIFT_DEPENDENCY_FAILED && !operation.is_fence();
    if (operation.phase == Phase::held) {
        operation.failure = is_cause ? completions_.total() : 0;
        return;
    }
    const bool was_flag = is_flag(operation);
    if (operation.is_synchronised()) leave_group(operation, status);
    if (was_flag) operation.ordering->backlog->flag_failed = completions_.total();
    if (!is_cause || was_flag) return;
    record_failure(operation, completions_.total());
    if (!is_ordered_access(operation.request)) return;

    // The target refuses what has begun to follow it. The rest is in the queue.
    Operation* next = operation.phase == Phase::queued ? operation.link.next : operation.send_queue->unsent.front();
    while (next != nullptr) {
        Operation& dependent = *std::exchange(next, next->link.next);
        if (dependent.offset != 0 || dependent.open != 0) continue;
        halt(dependent);
        finish(dependent, SPINDRIFT_DEPENDENCY_FAILED);
    }
}

void Initiator::record_failure(const Operation& operation, std::uint64_t failure) {
    Backlog& backlog = backlog_of(operation);
    backlog.failed = std::max(backlog.failed, failure);
    if (!is_ordered_access(operation.request)) return;
    std::uint64_t& ordered = backlog.ordered.at(operation.request.traffic_class);
    ordered = std::max(ordered, failure);
}

void Initiator::note_ordered_refusal(const pds::PacketDescriptor& descriptor) {
    SendQueue& send_queue = *static_cast<Operation*>(descriptor.owner)->send_queue;
    send_queue.paused |= SendQueue::kDraining;
    if (!send_queue.failed_message || is_after(*send_queue.failed_message, descriptor.message_id))
        send_queue.failed_message = descriptor.message_id;
}

void Initiator::void_if_dependent(const pds::PacketDescriptor& descriptor) {
    Operation& operation = *static_cast<Operation*>(descriptor.owner);
    const std::optional<std::uint16_t> failed = operation.send_queue->failed_message;
    if (failed && is_after(descriptor.message_id, *failed)) refuse(operation, SPINDRIFT_DEPENDENCY_FAILED);
}

}  // namespace spindrift::ses
