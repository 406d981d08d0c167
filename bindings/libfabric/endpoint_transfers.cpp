// An endpoint's data path: from a request to a post, and from Spindrift's completion to libfabric's.
#include <cstring>

#include "endpoint.hpp"
#include "limits.hpp"

namespace spindrift::libfabric {
namespace {

using State = Operation::State;

constexpr std::uint64_t kKinds = kMessageCaps | kMemoryCaps;

void flag_if(std::uint64_t condition, std::uint16_t flag, spindrift_op& op) {
    if (condition != 0) op.flags |= flag;
}

void store_fetched(const Operation& operation, std::uint64_t value) {
    const auto low = static_cast<std::uint32_t>(value);
    std::memcpy(operation.buffer, operation.length == sizeof low ? static_cast<const void*>(&low) : &value,
                operation.length);
}

// A receive that names a life takes nothing from a later one at that address, and ends when its own has.
spindrift_status status_of(const Operation& operation, const spindrift_completion& completion) {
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

inline ssize_t Endpoint::admit(const Side& side, const Request& request, std::size_t length) {
    if (!enabled_) return -FI_EOPBADSTATE;
    if ((request.kind & kKinds & caps_) == 0) return -FI_EOPNOTSUPP;
    if (length > kLargestTransfer) return -FI_EMSGSIZE;
    if (side.queue) return side.queue->is_backed_up() ? -FI_EAGAIN : 0;
    return counter_for(request.kind) || (request.flags & kSilent) != 0 ? 0 : -FI_ENOCQ;
}

Operation& Endpoint::standing_for(std::uint64_t kind) {
    return standing_[std::countr_zero(kind & kKinds) - std::countr_zero(kKinds)];
}

Operation& Endpoint::record(const spindrift_op& op, const Request& request, const Side& side) {
    return operations_.take({.endpoint = this,
                             .context = request.context,
                             .flags = request.kind,
                             .buffer = static_cast<std::byte*>(op.buffer),
                             .length = op.length,
                             .counter = counter_for(request.kind).get(),
                             .state = State::posted,
                             .reports_success = side.reports_success(request.flags),
                             .is_injected = (request.flags & kSilent) != 0 || (op.flags & SPINDRIFT_INJECT) != 0});
}

// The caller keeps a record that is not accepted. One that is may have ended already.
spindrift_status Endpoint::post(spindrift_op& op, Operation& operation, Life* to) {
    const bool quiet = operation.state == State::standing;
    op.context = reinterpret_cast<std::uint64_t>(&operation);
    op.queue = queue_;
    op.traffic_class = traffic_class_;
    if (quiet) {
        op.flags |= SPINDRIFT_QUIET;
        op.counter = quiet_successes_.counter();
    }
    spindrift_status status = SPINDRIFT_OK;
    if (op.verb != SPINDRIFT_MESSAGE_RECEIVE && unread_failures_.stop(op)) [[unlikely]] {
        end_unposted(op, SPINDRIFT_DEPENDENCY_FAILED);
    } else if (to != nullptr) {
        status = shared_.lives().post(*to, op);
    } else {
        spindrift_post(shared_.transport(), &op, 1, &status);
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

ssize_t Endpoint::transmit(spindrift_op& op, const Request& request) {
    const std::uint64_t flags = request.flags;
    if ((flags & ~(kTransmitFlags | FI_REMOTE_CQ_DATA | FI_FENCE | FI_MORE | kSilent)) != 0) return -FI_EBADFLAGS;
    const bool is_message = op.verb == SPINDRIFT_MESSAGE_SEND;
    // An empty message that reports nothing is as good as injected, so closing does not cancel it either.
    const bool is_unseen = is_message && op.length == 0 && !transmit_.reports_success(flags);
    if (((flags & FI_INJECT) != 0 || is_unseen) && (is_message || (request.kind & FI_WRITE) != 0)) {
        if (op.length > SPINDRIFT_INJECT_LIMIT) return -FI_EMSGSIZE;
        op.flags |= SPINDRIFT_INJECT;
    }
    if (is_message) {
        flag_if(flags & FI_REMOTE_CQ_DATA, SPINDRIFT_HAS_VALUE, op);
        flag_if(flags & FI_MATCH_COMPLETE, SPINDRIFT_MATCHED, op);
    } else if (orders_writes_ && op.verb != SPINDRIFT_READ) {
        op.flags |= SPINDRIFT_ORDERED;
    }

    auto locked = shared_.lock();
    if (const ssize_t error = admit(transmit_, request, op.length)) return error;
    const Route* const route = addresses_->route(request.address);
    if (route == nullptr) return -FI_EINVAL;
    op.peer = route->peer;
    op.peer_queue = route->queue;

    if ((flags & FI_FENCE) != 0) [[unlikely]] {
        spindrift_op fence{.verb = SPINDRIFT_FENCE, .peer = op.peer};
        if (const spindrift_status status = post(fence, standing_for(request.kind), route->life))
            return refuse(status, locked);
    }
    const bool quiet = (flags & kSilent) != 0 && !counter_for(request.kind);
    Operation& operation = quiet ? standing_for(request.kind) : record(op, request, transmit_);
    const spindrift_status status = post(op, operation, route->life);
    if (status == SPINDRIFT_OK) [[likely]]
        return 0;
    if (!quiet) operations_.give_back(operation);
    return refuse(status, locked);
}

ssize_t Endpoint::receive(spindrift_op& op, const Request& request) {
    const std::uint64_t flags = request.flags;
    const bool peeks = (flags & FI_PEEK) != 0;
    const bool takes_claim = (flags & FI_CLAIM) != 0 && !peeks;
    flag_if(peeks, SPINDRIFT_PEEK, op);
    flag_if(flags & FI_CLAIM, SPINDRIFT_CLAIM, op);
    flag_if(flags & FI_DISCARD, SPINDRIFT_DISCARD, op);
    flag_if(flags & FI_MULTI_RECV, SPINDRIFT_MULTI, op);
    if ((flags & FI_MULTI_RECV) != 0) op.offset = least_multi_receive_;
    op.length = std::min(op.length, kLargestTransfer);  // no message is longer

    auto locked = shared_.lock();
    if (const ssize_t error = admit(receive_, request, op.length)) return error;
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
    entry.buf = operation.buffer + offset;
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
    const auto status = status_of(operation, completion);
    operation.status = static_cast<std::uint16_t>(status);
    const bool succeeded = status == SPINDRIFT_OK;
    const bool received = completion.verb == SPINDRIFT_MESSAGE_RECEIVE;
    const bool is_last = !received || (completion.flags & SPINDRIFT_MORE) == 0;
    if (completion.verb == SPINDRIFT_FETCH_ATOMIC && succeeded) store_fetched(operation, completion.value);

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
    if (!succeeded && !received) [[unlikely]]
        note_failure(operation, completion);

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

void Endpoint::note_failure(const Operation& operation, const spindrift_completion& completion) {
    if (completion.verb == SPINDRIFT_FENCE) {
        if (enabled_) unread_failures_.add_fence(completion.peer);
    } else if (completion.status != SPINDRIFT_DEPENDENCY_FAILED) {
        const bool was_ordered =
            orders_writes_ && completion.verb != SPINDRIFT_READ && completion.verb != SPINDRIFT_MESSAGE_SEND;
        if (enabled_) unread_failures_.add(completion.peer, was_ordered, transmit_.queue.get(), operation.counter);
        shared_.lives().take_failure(completion.peer, was_ordered);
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
    return spindrift_cancel(shared_.transport(), context) == SPINDRIFT_OK || shared_.lives().cancel(context);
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
