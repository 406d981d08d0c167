// An endpoint's data path: from a request to a post, and from Spindrift's completion to libfabric's.
#include "elements.hpp"
#include "endpoint.hpp"
#include "group.hpp"
#include "limits.hpp"

namespace spindrift::libfabric {
namespace {

using State = Operation::State;

constexpr std::uint64_t kKinds = kMessageCaps | kMemoryCaps;

void flag_if(std::uint64_t condition, std::uint16_t flag, spindrift_op& op) {
    if (condition != 0) op.flags |= flag;
}

// A vector's old values are in its staging, and a lone element's in the completion.
void store_fetched(const Operation& operation, std::uint64_t value) {
    if (!operation.staging) std::ranges::copy(low_bytes(value, operation.length), operation.buffer);
}

// A part that failed by itself says more than one that only followed a failure.
std::uint16_t worse_of(std::uint16_t earlier, std::uint16_t later) {
    return earlier == SPINDRIFT_OK || (earlier == SPINDRIFT_DEPENDENCY_FAILED && later != SPINDRIFT_OK) ? later
                                                                                                        : earlier;
}

// A receive that names a life takes nothing from a later one at that address, and ends when its own has.
spindrift_status status_of(const Operation& operation, const spindrift_completion& completion) {
    if (operation.part_status != SPINDRIFT_OK) [[unlikely]]
        return static_cast<spindrift_status>(worse_of(operation.part_status, completion.status));
    const Life* const source = operation.source;
    const bool lost_source =
        source != nullptr && (source->replaced || (source->ended && completion.status == SPINDRIFT_CANCELLED));
    return lost_source ? SPINDRIFT_PEER_RESET : static_cast<spindrift_status>(completion.status);
}

// MPI reports only libfabric's number, and Spindrift's words name the cause.
void log_failure(spindrift_status status) {
    if (status == SPINDRIFT_NOT_FOUND || error_of(status) == FI_ECANCELED) return;
    log(FI_LOG_WARN, spindrift_status_text(status));
}

}  // namespace

Operation& Endpoint::standing_for(std::uint64_t kind) {
    return standing_[std::countr_zero(kind & kKinds) - std::countr_zero(kKinds)];
}

Operation& Endpoint::record(const spindrift_op& op, Request& request, const Side& side) {
    return operations_.take({.endpoint = this,
                             .context = request.context,
                             .flags = request.kind,
                             .buffer = static_cast<std::byte*>(op.buffer),
                             .length = op.length,
                             .staging = std::move(request.staging),
                             .counter = counter_for(request.kind).get(),
                             .state = State::posted,
                             .reports_success = side.reports_success(request.flags),
                             .is_injected = (request.flags & kSilent) != 0 || (op.flags & SPINDRIFT_INJECT) != 0,
                             .is_ordered = (op.flags & SPINDRIFT_ORDERED) != 0});
}

bool Endpoint::is_ordered(std::uint64_t kind) const {
    if ((kind & FI_ATOMIC) != 0) return (orders_ & (kWriteOrders | kAtomicOrders)) != 0;
    return kind == (FI_RMA | FI_WRITE) && (orders_ & kWriteOrders) != 0;
}

// The caller keeps a record that is not accepted. One that is may have ended already.
spindrift_status Endpoint::post(spindrift_op& op, Operation& operation, Life* to, bool must_accept) {
    const bool quiet = operation.state == State::standing;
    op.context = reinterpret_cast<std::uint64_t>(&operation);
    op.queue = queue_;
    op.traffic_class = traffic_class_;
    if (quiet) {
        op.flags |= SPINDRIFT_QUIET;
        op.counter = quiet_successes_.counter();
    }
    spindrift_status status = SPINDRIFT_OK;
    if (op.verb == SPINDRIFT_MESSAGE_RECEIVE) {
        spindrift_post(shared_.transport(), &op, 1, &status);
    } else if (unread_failures_.stop(op)) [[unlikely]] {
        end_unposted(op, SPINDRIFT_DEPENDENCY_FAILED);
    } else {
        status = shared_.lives().post(to, op, must_accept);
    }
    if (status == SPINDRIFT_OK) ++(quiet ? quiet_ : posted_);
    return status;
}

void Endpoint::end_unposted(const spindrift_op& op, spindrift_status status) noexcept {
    Operation& operation = *reinterpret_cast<Operation*>(op.context);
    operation.endpoint->complete(operation,
                                 {.peer = op.peer, .status = static_cast<std::uint16_t>(status), .verb = op.verb});
    operation.endpoint->shared_.wake_waiters();
}

// A program may retry without reading a queue, so room is made here.
ssize_t Endpoint::refuse(spindrift_status status, std::unique_lock<BriefLock>& locked) {
    locked.unlock();
    if (status == SPINDRIFT_TRY_AGAIN) shared_.poll();
    return -error_of(status);
}

ssize_t Endpoint::transmit(std::span<spindrift_op> parts, Request& request) {
    const std::uint64_t flags = request.flags;
    const std::uint64_t known = known_transmit_flags() | (is_datagram_ ? 0 : FI_FENCE);
    if ((flags & ~(known | FI_REMOTE_CQ_DATA | FI_MORE | kSilent)) != 0) return -FI_EBADFLAGS;
    std::size_t length = 0;
    for (const spindrift_op& op : parts) length += op.length;
    const bool is_message = (request.kind & kMessageCaps) != 0;
    // An empty message that reports nothing is as good as injected, so closing does not cancel it either.
    const bool is_unseen = is_message && length == 0 && !transmit_.reports_success(flags);
    const bool injects = ((flags & FI_INJECT) != 0 || is_unseen) && (is_message || (request.kind & FI_WRITE) != 0);
    if (length > (injects ? std::size_t{SPINDRIFT_INJECT_LIMIT} : largest_transfer())) return -FI_EMSGSIZE;
    // Spindrift does not copy a vector's operands, so they are in the staging until the completion.
    const bool is_owed = injects && !is_message && (parts.front().flags & SPINDRIFT_VECTOR) != 0;

    auto locked = shared_.lock();
    if (const ssize_t error = admit(transmit_, request)) return error;
    const Route* const route = addresses_->route(request.address);
    if (route == nullptr) return -FI_EINVAL;
    Life* const life = is_datagram_ ? nullptr : route->life;  // a datagram waits for no answer
    for (spindrift_op& op : parts) {
        op.peer = route->peer;
        op.peer_queue = route->queue;
        flag_if(injects && !is_owed, SPINDRIFT_INJECT, op);
        if (is_message) {
            if (is_datagram_) op.verb = SPINDRIFT_DATAGRAM_SEND;
            flag_if(flags & FI_REMOTE_CQ_DATA, SPINDRIFT_HAS_VALUE, op);
            flag_if(flags & FI_MATCH_COMPLETE, SPINDRIFT_MATCHED, op);
        } else {
            flag_if(is_ordered(request.kind) && op.verb != SPINDRIFT_READ, SPINDRIFT_ORDERED, op);
        }
    }

    if ((flags & FI_FENCE) != 0) [[unlikely]] {
        spindrift_op fence{.verb = SPINDRIFT_FENCE, .peer = route->peer};
        if (const spindrift_status status = post(fence, standing_for(request.kind), life))
            return refuse(status, locked);
    }
    const bool quiet = (flags & kSilent) != 0 && !counter_for(request.kind) && !is_owed;
    Operation& operation = quiet ? standing_for(request.kind) : record(parts.front(), request, transmit_);
    operation.other_parts = static_cast<std::uint8_t>(parts.size() - 1);
    if (is_owed) [[unlikely]] {
        operation.is_injected = true;
        operation.debt = Use{shared_.debts()};
    }
    if (const spindrift_status status = post(parts.front(), operation, life)) [[unlikely]] {
        if (!quiet) operations_.give_back(operation);
        return refuse(status, locked);
    }
    for (spindrift_op& op : parts.subspan(1)) post(op, operation, life, true);
    return 0;
}

ssize_t Endpoint::receive(spindrift_op& op, Request& request) {
    const std::uint64_t flags = request.flags;
    if (is_datagram_ && (flags & FI_MULTI_RECV) != 0) return -FI_EBADFLAGS;
    const bool peeks = (flags & FI_PEEK) != 0;
    const bool takes_claim = (flags & FI_CLAIM) != 0 && !peeks;
    flag_if(peeks, SPINDRIFT_PEEK, op);
    flag_if(flags & FI_CLAIM, SPINDRIFT_CLAIM, op);
    flag_if(flags & FI_DISCARD, SPINDRIFT_DISCARD, op);
    flag_if(flags & FI_MULTI_RECV, SPINDRIFT_MULTI, op);
    if ((flags & FI_MULTI_RECV) != 0) op.offset = least_multi_receive_;

    auto locked = shared_.lock();
    if (const ssize_t error = admit(receive_, request)) return error;
    Life* source = nullptr;
    if ((caps_ & FI_DIRECTED_RECV) != 0 && request.address != FI_ADDR_UNSPEC && !takes_claim) {
        const Route* const route = addresses_->route(request.address);
        if (route == nullptr) return -FI_EINVAL;
        op.peer = route->peer;
        op.peer_queue = route->queue;
        source = route->life;
        op.flags |= SPINDRIFT_FROM_PEER;
        if (!peeks) op.flags |= SPINDRIFT_WATCH;
    }

    // Spindrift knows a claim by its context, so the receive has to use the peek's record: it is freed to be taken
    // again.
    auto claim = claims_.end();
    if (takes_claim) [[unlikely]] {
        claim = std::ranges::find(claims_, request.context, &Operation::context);
        if (claim == claims_.end()) return -FI_ENOMSG;
        operations_.give_back(**claim);
    } else if ((flags & FI_CLAIM) != 0) [[unlikely]] {
        claims_.reserve(std::bit_ceil(claims_.size() + posted_ + 1));  // a completion cannot fail
    }
    Operation& operation = record(op, request, receive_);
    operation.flags |= flags & FI_MULTI_RECV;
    if (peeks) operation.counter = nullptr;
    if (peeks && (flags & FI_CLAIM) != 0) operation.state = State::claiming;

    if (source != nullptr && source->replaced) [[unlikely]] {  // what comes from that address is another's
        ++posted_;
        op.context = reinterpret_cast<std::uint64_t>(&operation);
        end_unposted(op, SPINDRIFT_PEER_RESET);
        return 0;
    }
    if (const spindrift_status status = post(op, operation)) [[unlikely]] {
        if (takes_claim) {
            operation.state = State::claimed;
        } else {
            operations_.give_back(operation);
        }
        return refuse(status, locked);
    }
    if (takes_claim) claims_.erase(claim);
    if (source != nullptr && !peeks) {
        operation.source = source;
        ++source->users;
        shared_.lives().refresh(*source);
        if (source->ended) cancel_one(operation);  // unless a message has waited for it
    }
    return 0;
}

fi_addr_t Endpoint::source_of(const spindrift_completion& completion) const {
    return (caps_ & FI_SOURCE) != 0 ? addresses_->address_of({completion.peer, completion.peer_queue})
                                    : FI_ADDR_NOTAVAIL;
}

inline void Endpoint::describe_message(const Operation& operation, const spindrift_completion& completion,
                                       Completion& described) const {
    fi_cq_tagged_entry& entry = described.entry;
    std::size_t offset = 0;
    if ((operation.flags & FI_MULTI_RECV) != 0) {
        offset = completion.offset;
    } else {
        entry.tag = completion.tag;
    }
    entry.buf = operation.staging ? nullptr : operation.buffer + offset;
    entry.len = completion.length;
    if (completion.status == SPINDRIFT_TOO_LONG) [[unlikely]] {
        entry.len = operation.length - offset;
        described.overflow = static_cast<std::uint32_t>(completion.length - entry.len);
    }
    if ((completion.flags & SPINDRIFT_HAS_VALUE) != 0) {
        entry.flags |= FI_REMOTE_CQ_DATA;
        entry.data = completion.value;
    }
    described.source = source_of(completion);
}

void Endpoint::complete(Operation& operation, const spindrift_completion& completion) noexcept {
    if (operation.other_parts != 0) [[unlikely]]
        return end_part(operation, completion);
    const auto status = status_of(operation, completion);
    if (operation.group != nullptr && operation.group->take_end(status)) [[unlikely]] {
        --posted_;
        return operations_.give_back(operation);
    }
    operation.status = static_cast<std::uint16_t>(status);
    const bool succeeded = status == SPINDRIFT_OK;
    const bool received = completion.verb == SPINDRIFT_MESSAGE_RECEIVE;
    const bool is_last = !received || (completion.flags & SPINDRIFT_MORE) == 0;
    if (completion.verb == SPINDRIFT_FETCH_ATOMIC && succeeded) store_fetched(operation, completion.value);
    if (operation.staging && (succeeded || (received && status == SPINDRIFT_TOO_LONG))) [[unlikely]]
        operation.staging->deliver(received ? completion.length : SIZE_MAX);

    const Use<CompletionQueue>& queue = (received ? receive_ : transmit_).queue;
    const bool releases_buffer = is_last && (operation.flags & FI_MULTI_RECV) != 0;
    const bool is_fence = completion.verb == SPINDRIFT_FENCE;  // only a flag of the program's next operation
    if (enabled_ && queue && !is_fence && (operation.reports_success || !succeeded || releases_buffer)) {
        Completion described{.entry = {operation.context, operation.flags}, .source = FI_ADDR_NOTAVAIL};
        if (!is_last) described.entry.flags &= ~FI_MULTI_RECV;
        if (received && (succeeded || status == SPINDRIFT_TOO_LONG)) describe_message(operation, completion, described);
        if (!succeeded) [[unlikely]] {
            described.error = static_cast<std::uint16_t>(error_of(status));
            described.status = operation.status;
            log_failure(status);
        }
        queue->push(described);
    }
    if (enabled_ && operation.counter != nullptr) operation.counter->count(succeeded ? 1 : 0, succeeded ? 0 : 1);
    if (!succeeded && !received && operation.group == nullptr) [[unlikely]]
        note_failure(operation, completion, status);

    if (operation.state == State::standing) [[unlikely]] {
        --quiet_;
    } else if (operation.state == State::claiming && succeeded) [[unlikely]] {
        --posted_;
        operation.state = State::claimed;
        claims_.push_back(&operation);
    } else if (is_last) {
        --posted_;
        if (operation.source != nullptr) shared_.lives().release(*operation.source);
        operations_.give_back(operation);
    }
}

void Endpoint::end_part(Operation& operation, const spindrift_completion& completion) {
    --operation.other_parts;
    --posted_;
    operation.part_status = worse_of(operation.part_status, completion.status);
    if (completion.status == SPINDRIFT_OK || completion.status == SPINDRIFT_DEPENDENCY_FAILED) return;
    if (enabled_) unread_failures_.add_unreported(completion.peer, operation.is_ordered);
    shared_.lives().take_failure(completion.peer, operation.is_ordered);
}

void Endpoint::note_failure(const Operation& operation, const spindrift_completion& completion,
                            spindrift_status status) {
    if (completion.verb == SPINDRIFT_FENCE) {
        if (enabled_) unread_failures_.add_fence(completion.peer);
    } else if (status != SPINDRIFT_DEPENDENCY_FAILED) {
        if (enabled_ && (transmit_.queue || operation.counter != nullptr))
            unread_failures_.add(completion.peer, operation.is_ordered, transmit_.queue.get(), operation.counter);
        shared_.lives().take_failure(completion.peer, operation.is_ordered);
    }
}

void Endpoint::notify(const spindrift_completion& notification) noexcept {
    if (!enabled_ || !receive_.queue) return;
    receive_.queue->push({.entry = {.flags = FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA,
                                    .len = notification.length,
                                    .data = notification.value},
                          .source = source_of(notification)});
}

bool Endpoint::cancel_one(Operation& operation) {
    const auto context = reinterpret_cast<std::uint64_t>(&operation);
    if (operation.state != State::posted) return false;
    const bool was_posted = spindrift_cancel(shared_.transport(), context) == SPINDRIFT_OK;
    if (was_posted && operation.other_parts == 0) return true;
    return shared_.lives().cancel(context) || was_posted;
}

void Endpoint::cancel_receives_from(const Life& life) {
    for (Operation& operation : operations_) {
        if (operation.source == &life) cancel_one(operation);
    }
}

// Only one is cancelled, and none that has ended. Either way, the queue tells.
ssize_t Endpoint::cancel(void* context) {
    const auto locked = shared_.lock();
    if (context != nullptr) operations_.find(context, [this](Operation& operation) { return cancel_one(operation); });
    return 0;
}

}  // namespace spindrift::libfabric
