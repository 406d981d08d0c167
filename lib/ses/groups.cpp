// The part of Initiator that sends "data, fence, flag" as one synchronised group, which saves the fence's round trip.
//
// The flag leaves right behind the data, on the same PDC, and its target withholds it until all the data is in place.
// Once it has its result it returns to its place behind the fence, and completes from there.
#include "ses/initiator.hpp"

namespace spindrift::ses {
namespace {

using Phase = Operation::Phase;

bool is_unsent_write(const Operation& operation) {
    return operation.request.verb == SPINDRIFT_WRITE && !operation.has_message_per_piece() && !operation.halted() &&
           operation.open == 0 && operation.offset == 0 && operation.retries == 0;
}

}  // namespace

wire::SyncGroup Initiator::new_group(std::uint32_t messages) {
    ++counters_.sync_groups_sent;
    return {static_cast<std::uint16_t>(++last_group_ % wire::SyncGroup::kNumbers),
            static_cast<std::uint16_t>(messages)};
}

Operation* Initiator::flag_behind_fence(const Backlog& backlog) {
    Operation* const fence = backlog.held.front();
    if (fence == nullptr || !fence->is_fence() || fence->link.next == nullptr || std::exchange(fence->begun, true))
        return nullptr;
    Operation& flag = *fence->link.next;
    const spindrift_op& request = flag.request;
    const bool fits = (request.verb == SPINDRIFT_ATOMIC || request.verb == SPINDRIFT_WRITE_NOTIFY) &&
                      !flag.has_message_per_piece() && !keeps_order(request);
    return fits && !flag.reported && flag.polled >= backlog.failed && backlog.ordering.under_way < UINT16_MAX ? &flag
                                                                                                              : nullptr;
}

void Initiator::start_flag(Backlog& backlog, Operation& flag, std::span<SendQueue* const> send_queues) {
    SendQueue* shared = nullptr;
    std::uint32_t members = 0;
    for (SendQueue* each : send_queues) {
        for (const Operation* member = each->unsent.front(); member != nullptr; member = member->link.next, ++members) {
            if (!is_unsent_write(*member)) return;
            shared = each;
        }
    }
    if (shared == nullptr || members != backlog.ordering.under_way || !may_group(*shared)) return;
    // Of a write, a standard target withholds only the notification.
    if (!is_atomic(flag.request) && flag.size > (shared->standard ? 0 : shared->payload_mtu)) return;

    for (SendQueue* each : send_queues) {
        while (Operation* member = each != shared ? each->unsent.front() : nullptr) {
            count_sent(*member, member->unsent);
            dequeue(*member);
            --each->operations;
            attach(*member, *shared);
            enqueue(*member, member->size);
        }
    }
    start_waiting(flag, *shared);
    const wire::SyncGroup group = new_group(members + 1);
    for (Operation* member = shared->unsent.front(); member != nullptr; member = member->link.next) {
        member->request.flags |= kSynchronised;
        member->group = group;
        member->fast_path = false;
        member->single_packet = member == &flag;
    }
    backlog.flag = &flag;
    backlog.doubt = SPINDRIFT_OK;
    backlog.flag_is_void = false;
}

// For a flag that has its result, or that has not been sent.
void Initiator::put_behind_fence(Operation& flag) {
    SendQueue& send_queue = *flag.send_queue;
    if (flag.phase == Phase::queued) {
        count_sent(flag, flag.unsent);
        dequeue(flag);
    }
    left_group_open_ |= send_queue.standard && (!flag.whole || flag.halted());
    --send_queue.operations;
    flag.send_queue = nullptr;
    flag.phase = Phase::held;
    Ordering& ordering = *flag.ordering;
    ++ordering.inactive;
    ordering.backlog->held.insert_before(ordering.backlog->held.front()->link.next, flag);
    count_ended(ordering);
}

// For an operation that has failed with `status`, or that is to be sent again by itself.
void Initiator::leave_group(Operation& operation, spindrift_status status) {
    left_group_open_ |= operation.send_queue->standard;
    Backlog* const backlog = operation.ordering->backlog;
    if (has_pieces(operation.request) || backlog == nullptr || backlog->flag == nullptr) return;
    if (backlog->flag == &operation) return static_cast<void>(backlog->flag = nullptr);
    if (status >= SPINDRIFT_CANCELLED_UNCONFIRMED) backlog->doubt = static_cast<std::uint8_t>(status);
    backlog->flag_is_void |= status == SPINDRIFT_OK;
    if (backlog->flag->phase == Phase::queued) put_behind_fence(*backlog->flag);
}

// Once the fence has been passed. Nothing if the flag has had no effect, and is again an operation like any other.
std::optional<spindrift_status> Initiator::take_flag_result(Backlog& backlog, bool depends) {
    Operation& flag = *std::exchange(backlog.flag, nullptr);
    flag.request.flags &= ~kSynchronised;
    if (flag.reported) return std::nullopt;
    const bool taken = flag.whole && flag.error == SPINDRIFT_OK && !backlog.flag_is_void;
    if (depends)
        return taken && backlog.doubt != SPINDRIFT_OK ? static_cast<spindrift_status>(backlog.doubt)
                                                      : SPINDRIFT_DEPENDENCY_FAILED;
    flag.whole = taken;
    if (taken || flag.stopped != SPINDRIFT_OK || (flag.error != SPINDRIFT_OK && !is_put_off(flag.error))) {
        flag.failure = 0;
        return outcome_of(flag);
    }
    flag.error = SPINDRIFT_OK;
    flag.piece = 0;
    return std::nullopt;
}

}  // namespace spindrift::ses
