#include "ses/initiator.hpp"

namespace spindrift::ses {
namespace {

using Phase = Operation::Phase;

spindrift_status unconfirmed(std::uint8_t stopped) {
    return stopped == SPINDRIFT_CANCELLED ? SPINDRIFT_CANCELLED_UNCONFIRMED : SPINDRIFT_TIMED_OUT_UNCONFIRMED;
}

}  // namespace

// A stop that came too late to void anything leaves a success, and the user must hear of that.
spindrift_status Initiator::outcome_of(const Operation& operation) {
    if (operation.rendezvous || operation.deferred) {
        // A receiver that does not know it has restarted. And bytes that it has asked for may be on their way.
        if (operation.error == SPINDRIFT_NO_RECEIVE) return SPINDRIFT_PEER_RESET;
        if (operation.error >= kGenerationRefused) return SPINDRIFT_UNSUPPORTED;
        if (operation.error != SPINDRIFT_OK) return static_cast<spindrift_status>(operation.error);
        return unconfirmed(operation.stopped);
    }
    if (operation.whole && operation.error == SPINDRIFT_OK) return SPINDRIFT_OK;
    if (operation.error != SPINDRIFT_OK && !is_put_off(operation.error))
        return static_cast<spindrift_status>(operation.error);
    if (operation.stopped == SPINDRIFT_OK && operation.error >= kGenerationRefused) return SPINDRIFT_PEER_BUSY;
    // Nothing keeps a late copy of a RUDI write from landing.
    const spindrift_op& request = operation.request;
    if (request.verb == SPINDRIFT_WRITE && (request.flags & SPINDRIFT_IDEMPOTENT) != 0 && operation.begun)
        return unconfirmed(operation.stopped);
    if (operation.stopped == SPINDRIFT_CANCELLED) return SPINDRIFT_CANCELLED;
    const bool is_send = request.verb == SPINDRIFT_SEND || request.verb == SPINDRIFT_MESSAGE_SEND;
    if (!is_send && operation.stopped != SPINDRIFT_OK) return SPINDRIFT_TIMED_OUT;
    return operation.error != SPINDRIFT_OK || operation.retries > 0 ? SPINDRIFT_NO_RECEIVE : SPINDRIFT_TIMED_OUT;
}

// A peer gets an eighth of what is left, so that it takes many in trouble to use it up.
bool Initiator::reserve_admits(const Ordering* ordering, std::uint32_t taken) const {
    const std::uint32_t own = ordering != nullptr ? ordering->under_way + ordering->inactive : 0;
    const std::uint32_t of_others = operations_.size() - internals_ - own;
    const std::uint32_t claim = ordering != nullptr ? 8 * own : settings_.reserve / 2;
    return taken - of_others < settings_.operations - settings_.reserve && taken + claim < settings_.operations;
}

Operation& Initiator::add(const spindrift_op& request, std::uint32_t size, Ordering& ordering, Time now) {
    Operation& operation = *operations_.acquire(request, nullptr, &ordering, now, deadline_of(request, now), size);
    if ((request.flags | request.counter) != 0 || request.verb >= SPINDRIFT_MESSAGE_SEND) prepare_unusual(operation);
    operation.single_packet = !has_pieces(request) && !is_vector(request) && !operation.is_long_read(size);
    if (operation.deadline != kNever) timers_.arm_by(operation, operation.deadline);
    return operation;
}

[[gnu::flatten]] void Initiator::post_any(const spindrift_op& request, std::uint32_t size, SendQueue* send_queue,
                                          Ordering& ordering, Time now) {
    Operation& operation = add(request, size, ordering, now);
    by_context_.add(operation);
    send_queue != nullptr ? start(operation, *send_queue) : hold(operation);
}

void Initiator::post_internal(const spindrift_op& request, Ordering& ordering, Time now) {
    ++internals_;
    resume(add(request, static_cast<std::uint32_t>(request.length), ordering, now));
}

std::size_t Initiator::post_alike(std::span<const spindrift_op> operations, std::size_t most, SendQueue& send_queue,
                                  Time now) {
    const Operation* model = send_queue.unsent.back();
    if (model == nullptr || !model->fast_path || by_context_.active()) return 0;
    const spindrift_op& first = model->request;
    const std::uint32_t size = model->size;
    Ordering& ordering = *model->ordering;
    most = std::min(most, operations.size() - 1);
    std::uint32_t count = 0;
    for (const spindrift_op& request : operations.subspan(1, most)) {
        if (!is_alike(request, first)) break;
        add_fast_path(request, size, send_queue, ordering, now);
        ++count;
    }
    count_fast_path(first, size, send_queue, ordering, count);
    return count;
}

void Initiator::settle_without_answer(const pds::PacketDescriptor& descriptor, Time now) {
    if (descriptor.kind == pds::kOpeningNoOp) return;
    Operation& operation = *static_cast<Operation*>(descriptor.owner);
    descriptor.kind == kAnswered ? refuse(operation, SPINDRIFT_REMOTE_ERROR) : forgo_read_packet(descriptor, now);
    close_one(operation, now);
}

void Initiator::close_last(Operation& operation, Time now) { close_one(operation, now); }

void Initiator::prepare_unusual(Operation& operation) {
    spindrift_op& request = operation.request;
    operation.unusual = true;
    unawaited_ += (request.flags & (SPINDRIFT_INJECT | SPINDRIFT_QUIET)) != 0 ? 1 : 0;
    if (injects_bytes(request)) {
        InjectedBytes& copy = *injected_bytes_.acquire();
        memory::copy_out(MutableBytes{copy}.first(request.length), std::exchange(request.buffer, &copy), 0);
    }
}

void Initiator::make_rendezvous(Operation& operation) {
    const spindrift_op& request = operation.request;
    ++counters_.rendezvous_sent;
    operation.rendezvous = true;
    operation.size = 0;
    const MutableBytes bytes{static_cast<std::byte*>(request.buffer), request.length};
    operation.read_key = regions_.add(bytes, SPINDRIFT_REMOTE_READ, &operation).value_or(0);
}

void Initiator::end_unusual(Operation& operation, spindrift_completion completion) {
    const spindrift_op& request = operation.request;
    if (operation.is_internal()) {
        --internals_;
        ended_internals_.push() = {request.context, static_cast<spindrift_status>(completion.status), operation.posted,
                                   operation.fetched};
        return;
    }
    unawaited_ -= (request.flags & (SPINDRIFT_INJECT | SPINDRIFT_QUIET)) != 0 ? 1 : 0;
    if (injects_bytes(request)) injected_bytes_.release(*static_cast<InjectedBytes*>(request.buffer));
    if (operation.retries != 0 && completion.status == SPINDRIFT_OK && notifies(request))
        last_notified(operation) = last_retry_;  // which is about now, if any other is being put off
    if (operation.rendezvous || operation.deferred) regions_.revoke(operation.read_key);
    if (operation.has_token) by_token_.erase(static_cast<std::uint16_t>(request.offset >> 32));
    if (request.verb >= SPINDRIFT_MESSAGE_SEND) {
        describe_message(request, completion);
        if (completion.status == SPINDRIFT_OK) completion.length = static_cast<std::uint32_t>(request.length);
    }
    completions_.end(request, completion);
}

void Initiator::defer(const pds::PacketDescriptor& descriptor, std::uint64_t key) {
    Operation& operation = *static_cast<Operation*>(descriptor.owner);
    const spindrift_op& request = operation.request;
    if (request.verb != SPINDRIFT_MESSAGE_SEND || operation.rendezvous || operation.deferred ||
        descriptor.offset != 0 || operation.send_queue->standard || !keeps_order(request))
        return;
    operation.deferred = true;
    operation.whole = operation.fast_path = false;
    const MutableBytes bytes{static_cast<std::byte*>(request.buffer), request.length};
    if (!operation.reported && regions_.add_deferred(key, bytes, &operation)) operation.read_key = key;
}

// A receive may be a long time coming, so the sender asks now and then whether the receiver still lives and knows.
void Initiator::await_receipt(Operation& operation, Time now) {
    if (operation.reported || operation.halted()) return finish(operation, outcome_of(operation));
    operation.rendezvous = operation.single_packet = true;
    operation.size = operation.piece = 0;
    operation.retries = 1;
    back_off(operation, now + settings_.peer_timeout / 2);
}

// It holds no PDC meanwhile.
void Initiator::back_off(Operation& operation, Time until) {
    --std::exchange(operation.send_queue, nullptr)->operations;
    operation.phase = Phase::backing_off;
    timers_.arm_by(operation, std::min(until, operation.deadline));
}

void Initiator::end_back_offs(const Ordering& ordering) {
    operations_.for_each([&](Operation& operation) {
        if (operation.ordering == &ordering && operation.phase == Phase::backing_off) timers_.arm_by(operation, Time{});
    });
}

void Initiator::take_receipt(spindrift_peer peer, std::uint64_t key, bool received) {
    const memory::Region* region = regions_.find(key);
    if (region == nullptr || region->send == nullptr) return;
    Operation& operation = *static_cast<Operation*>(region->send);
    if (operation.request.peer != peer) return;
    const spindrift_status status = received ? SPINDRIFT_OK : SPINDRIFT_REMOTE_ERROR;
    operation.stopped = SPINDRIFT_CANCELLED;  // whatever is still to be sent must not read the buffer
    halt(operation);
    operation.open == 0 && operation.phase != Phase::queued ? finish(operation, status)
                                                            : report_early(operation, status);
}

void Initiator::start_scattered(Operation& operation) {
    const spindrift_op& request = operation.request;
    const SendQueue& send_queue = *operation.send_queue;
    // Such a peer would serve the read, and ignore the rest.
    if (operation.is_read() && notifies(request) && send_queue.standard) {
        operation.phase = Phase::draining;
        return finish(operation, SPINDRIFT_UNSUPPORTED);
    }
    if (is_vector(request) && request.offset > UINT64_MAX - request.length) {
        operation.phase = Phase::draining;
        return finish(operation, SPINDRIFT_BAD_RANGE);
    }
    if (is_vector(request)) {
        const wire::Atomic header = atomic_header(request);
        const bool one_by_one = awaits_answer(request.verb) || wire::has_two_operands(header.opcode);
        // The atomic header takes some of the payload's room.
        const std::size_t room =
            (send_queue.payload_mtu - wire::Atomic::kSize) / pds::kLargestElement * pds::kLargestElement;
        operation.payload_mtu = static_cast<std::uint16_t>(one_by_one ? size_of(header.datatype) : room);
    }
    if (operation.messages() + (notifies(request) ? 1 : 0) < 2 ||
        (request.flags & (SPINDRIFT_KEYED | SPINDRIFT_ORDERED)) != 0)
        return enqueue_pieces(operation);
    operation.extent = 0;
    for (std::uint32_t index = is_vector(request) ? operation.messages() - 1 : 0; index < operation.messages();
         ++index) {
        const spindrift_keyed_piece piece = operation.message(index);
        const std::uint64_t end = piece.offset + std::min(piece.length, UINT64_MAX - piece.offset);
        operation.extent = std::max(operation.extent, end);
    }
    operation.piece = Operation::kRangeCheck;
    enqueue(operation, 0);
}

void Initiator::enqueue_pieces(Operation& operation) {
    if (operation.request.verb == SPINDRIFT_WRITE_NOTIFY && operation.messages() - 1 < UINT16_MAX - 1 &&
        may_group(*operation.send_queue)) {
        operation.request.flags |= kSynchronised;
        operation.group = new_group(operation.messages() + 1);
    }
    if (is_vector(operation.request)) operation.refused = {};
    enqueue(operation, operation.size);
}

void Initiator::settle_any(const pds::PacketDescriptor& descriptor, const wire::Packet& ack, Time now) {
    Operation& operation = *static_cast<Operation*>(descriptor.owner);
    if (descriptor.kind == pds::kOpeningNoOp) return;
    if (operation.send_queue->standard && !is_success(ack.ses_response().return_code())) note_put_off(descriptor, ack);
    if (ack.ses_response().list() != kHeaderKept || ack.ses_response().return_code() != wire::ReturnCode::no_match)
        [[likely]]
        return settle(descriptor, take_response(descriptor, ack), now);
    defer(descriptor, deferred_key(ack.ack().dpdcid(), ack.ack().ack_psn()));
    settle(descriptor, operation.deferred ? wire::ReturnCode::ok : wire::ReturnCode::undeliverable, now);
}

void Initiator::settle(const pds::PacketDescriptor& descriptor, wire::ReturnCode code, Time now) {
    Operation& operation = *static_cast<Operation*>(descriptor.owner);
    if (is_success(code)) [[likely]] {
        if (descriptor.kind == kMessageEnd) forgo_read_packet(descriptor, now);
        return close_one(operation, now);
    }
    if (operation.is_synchronised() && operation.ends_group_with(descriptor.piece) &&
        (code == wire::ReturnCode::cancelled || code == wire::ReturnCode::no_match)) {
        // Unless a member has failed, it goes again by itself.
        operation.whole = false;
        operation.piece = operation.messages();
        return close_one(operation, now);
    }
    const std::uint8_t error = error_of(code, operation);
    if (is_ordered_access(operation.request) && !is_put_off(error)) note_ordered_refusal(descriptor);
    // Another endpoint at that address has answered, and would go on doing so once ours is open.
    if (code == wire::ReturnCode::bad_pid) operation.send_queue->paused |= SendQueue::kRenewing;
    // A standard peer may call a void packet malformed.
    const bool was_void =
        code == wire::ReturnCode::initiator_error ||
        (operation.send_queue->standard && operation.stopped != SPINDRIFT_OK && code == wire::ReturnCode::op_violation);
    if (was_void && operation.halted()) {
        operation.whole = false;
    } else {
        refuse(operation, error);
    }
    if (descriptor.kind == kLongRead || descriptor.kind == kMessageEnd) forgo_read_packet(descriptor, now);
    close_one(operation, now);
}

// No data will answer this packet.
void Initiator::forgo_read_packet(const pds::PacketDescriptor& descriptor, Time now) {
    Read* read = reads_.find(descriptor.message_id - kReadIds);
    if (read != nullptr && read->operation == descriptor.owner && read->due > 0) close_read_packet(*read, now);
}

Initiator::Read* Initiator::find_read(std::uint16_t message_id, const SendQueue& send_queue) const {
    Read* read = reads_.find(message_id - kReadIds);
    return read != nullptr && read->operation->send_queue == &send_queue ? read : nullptr;
}

[[gnu::flatten]] bool Initiator::place(SendQueue& send_queue, wire::DataResponseView header, Bytes payload, Time now) {
    Read* read = find_read(header.request_message_id(), send_queue);
    if (read == nullptr || read->due == 0) return false;

    Operation& operation = *read->operation;
    const std::uint32_t offset = header.message_offset();
    if (!is_success(header.return_code())) {
        refuse(operation, error_of(header.return_code(), operation));
    } else if (offset >= read->length) {
        refuse(operation, SPINDRIFT_REMOTE_ERROR);
    } else if (payload.size() != std::min<std::uint32_t>(read->length - offset, operation.payload_mtu)) {
        // A target that takes no size from the first request of a read goes by its own payload MTU.
        refuse(operation, SPINDRIFT_MTU_MISMATCH);
    } else if (!operation.reported) {
        memory::copy_in(read->buffer, offset, payload);
    }
    close_read_packet(*read, now);
    return true;
}

void Initiator::close_read_packet(Read& read, Time now) {
    Operation& operation = *read.operation;
    --operation.send_queue->reads_due;
    if (--read.due == 0 && !read.requesting) reads_.release(read);
    if (!operation.send_queue->unsent.empty()) woken_.ensure(*operation.send_queue);
    close_one(operation, now);
}

void Initiator::refuse(Operation& operation, std::uint8_t error) {
    if (operation.error == SPINDRIFT_OK) operation.error = error;
    halt(operation);
}

// A partly sent message stays queued, for the packet that ends it, unless its target keeps no state.
void Initiator::halt(Operation& operation) {
    operation.fast_path = false;
    if (operation.phase != Phase::queued || operation.needs_ending()) return;
    count_sent(operation, operation.unsent);
    dequeue(operation);
}

// Every packet that was sent has its result, and yet the operation may not be over.
void Initiator::resume_or_fail(Operation& operation, Time now) {
    if (operation.rendezvous || operation.deferred) return await_receipt(operation, now);
    if (is_flag(operation)) return put_behind_fence(operation);
    if (was_put_off(operation)) return retry(operation, now);
    if (operation.halted() || operation.whole) return finish(operation, outcome_of(operation));
    // A scattered operation has passed its range check, or is ready to notify.
    operation.request.flags &= ~kSynchronised;
    operation.piece == 0 ? enqueue_pieces(operation) : enqueue(operation, 0);
}

void Initiator::sample_latency(Duration latency) {
    latency_->record(latency.count());
    until_sample_ = 17;  // prime, so that it does not fall into step with batches
}

bool Initiator::cancel(std::uint64_t context, Time now) {
    bool found = false;
    by_context_.for_each(context, [&](Operation& operation) {
        if (operation.reported || operation.is_internal()) return false;
        if (operation.stopped == SPINDRIFT_OK) stop(operation, SPINDRIFT_CANCELLED, now);
        return found = true;
    });
    return found;
}

void Initiator::stop(Operation& operation, spindrift_status reason, Time now) {
    operation.stopped = static_cast<std::uint8_t>(reason);
    if (is_flag(operation) && operation.phase == Phase::queued) put_behind_fence(operation);
    // A flag that has been sent has its result, and only waits for its turn to complete.
    if (is_flag(operation) && operation.phase == Phase::held && operation.whole) {
        timers_.disarm(operation);
        return timers_.arm_by(operation, now + settings_.cancel_grace);
    }
    if (operation.pauses_queue) woken_.ensure(*operation.send_queue);
    // It keeps its place: what follows a fence was promised to wait, and what follows any other may depend on it.
    if (operation.phase == Phase::held) {
        report_early(operation, reason);
        return wake(*operation.ordering->backlog);
    }
    if (operation.open == 0 && !operation.needs_ending()) {
        report_early(operation, outcome_of(operation));  // while its place in the queue still shows what follows it
        halt(operation);
        return finish(operation, reason);
    }
    halt(operation);
    if (is_ordered_access(operation.request)) operation.send_queue->paused |= SendQueue::kDraining;
    woken_.ensure(*operation.send_queue);
    timers_.disarm(operation);
    timers_.arm_by(operation, now + settings_.cancel_grace);
}

// The program gets its completion and its buffers back, and the operation stays until its packets are settled.
void Initiator::report_early(Operation& operation, spindrift_status status) {
    report(operation, status);
    linger(operation);
}

void Initiator::linger(Operation& operation) {
    completions_.claim_operation();
    ++lingering_;
    if (operation.phase != Phase::held) ++operation.ordering->inactive;
}

void Initiator::stop_lingering(Operation& operation) {
    completions_.release_operation();
    --lingering_;
    if (operation.phase != Phase::held) --operation.ordering->inactive;
}

std::int64_t Initiator::remaining_work() const {
    std::int64_t work = 0;
    operations_.for_each([&](const Operation& operation) {
        if (operation.reported || operation.is_internal()) return;
        const bool begun = operation.phase != Phase::held && operation.retries == 0;
        work += std::int64_t{1} + (begun ? operation.unsent : operation.size);
    });
    return work;
}

void Initiator::expire(Time now) {
    timers_.expire(now, [&](Operation& operation, Time) {
        if (operation.stopped != SPINDRIFT_OK) {
            report_early(operation, unconfirmed(operation.stopped));
        } else if (now >= operation.deadline) {
            stop(operation, SPINDRIFT_TIMED_OUT, now);
        } else {
            if (operation.phase == Phase::backing_off) resume(operation);
            if (std::exchange(operation.pauses_queue, false)) woken_.ensure(*operation.send_queue);
            timers_.arm_by(operation, operation.deadline);
        }
    });
}

void Initiator::fail(SendQueue& send_queue, Scope scope, spindrift_status status) {
    if (send_queue.operations != 0) {
        reads_.for_each([&](Read& read) {
            if (read.operation->send_queue == &send_queue) reads_.release(read);
        });
        // So that what is queued gets this status too, and is not taken to depend on the others.
        while (Operation* operation = scope == Scope::all ? send_queue.unsent.front() : nullptr) {
            operation->offset = 0;
            is_flag(*operation) ? put_behind_fence(*operation) : halt(*operation);
        }
        operations_.for_each([&](Operation& operation) {
            if (operation.send_queue != &send_queue ||
                (scope == Scope::begun && operation.open == 0 && operation.offset == 0))
                return;
            operation.offset = 0;
            halt(operation);
            finish(operation, status);
        });
    }

    send_queue.reads_due = 0;
    woken_.discard(send_queue);
}

void Initiator::fail_without_pdc(spindrift_status status) {
    operations_.for_each([&](Operation& operation) {
        if (operation.send_queue == nullptr) finish(operation, status);
    });
}

}  // namespace spindrift::ses
