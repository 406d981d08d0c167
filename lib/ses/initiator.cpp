#include "ses/initiator.hpp"

namespace spindrift::ses {
namespace {

using namespace std::chrono_literals;
using Phase = Operation::Phase;

constexpr Duration kFirstSendRetry = 10us;
constexpr std::uint8_t kMostRetryDoublings = 8;

spindrift_status unconfirmed(std::uint8_t stopped) {
    return stopped == SPINDRIFT_CANCELLED ? SPINDRIFT_CANCELLED_UNCONFIRMED : SPINDRIFT_TIMED_OUT_UNCONFIRMED;
}

// A stop that came too late to void anything leaves a success, and the user must hear of that.
spindrift_status outcome_of(const Operation& operation) {
    if (operation.rendezvous) {
        // A receiver that does not know it has restarted. And bytes that it has asked for may be on their way.
        if (operation.error == SPINDRIFT_NO_RECEIVE) return SPINDRIFT_PEER_RESET;
        if (operation.error != SPINDRIFT_OK) return static_cast<spindrift_status>(operation.error);
        return unconfirmed(operation.stopped);
    }
    if (operation.whole && operation.error == SPINDRIFT_OK) return SPINDRIFT_OK;
    const bool unmatched = operation.error == SPINDRIFT_NO_RECEIVE;
    if (operation.error != SPINDRIFT_OK && !unmatched) return static_cast<spindrift_status>(operation.error);
    if (operation.stopped == SPINDRIFT_CANCELLED) return SPINDRIFT_CANCELLED;
    return unmatched || operation.retries > 0 ? SPINDRIFT_NO_RECEIVE : SPINDRIFT_TIMED_OUT;
}

}  // namespace

spindrift_status status_of(wire::ReturnCode code) {
    using enum wire::ReturnCode;
    switch (code) {
        case null:
        case ok: return SPINDRIFT_OK;
        case bad_key: return SPINDRIFT_BAD_KEY;
        case bad_address: return SPINDRIFT_BAD_RANGE;
        case op_violation: return SPINDRIFT_NO_RIGHT;
        case atomic_unaligned: return SPINDRIFT_MISALIGNED;
        case bad_job_id:
        case permission_violation: return SPINDRIFT_BAD_JOB;
        case bad_pid: return SPINDRIFT_NO_ENDPOINT;
        case no_match: return SPINDRIFT_NO_RECEIVE;
        case too_long: return SPINDRIFT_TOO_LONG;
        case unsupported_size: return SPINDRIFT_MTU_MISMATCH;
        case unsupported_op:
        case atomic_unsupported_op:
        case atomic_unsupported_datatype:
        case atomic_unsupported_size: return SPINDRIFT_UNSUPPORTED;
        default: return SPINDRIFT_REMOTE_ERROR;
    }
}

Initiator::Initiator(const Settings& settings, Regions& regions, Completions& completions, Counters& counters,
                     Timelines* timelines)
    : settings_{settings},
      regions_{regions},
      completions_{completions},
      counters_{counters},
      timelines_{timelines},
      operations_{settings.operations + errand_room(settings)},
      shared_reads_{std::min(settings.packets, kReadIds - settings.connections)},
      reads_{shared_reads_ + settings.connections},
      timers_{settings.operations},
      injected_bytes_{settings.operations},
      ended_errands_{errand_room(settings)} {}

void Initiator::post_any(const spindrift_op& request, std::uint32_t size, Lane* lane, Ordering& ordering, Time now) {
    Operation& operation = *operations_.acquire(request, lane, &ordering, now, deadline_of(request, now), size);
    if ((request.flags | request.counter) != 0 || request.verb >= SPINDRIFT_MESSAGE_SEND) prepare_unusual(operation);
    operation.lone = operation.size <= settings_.payload_mtu && !has_pieces(request) && !operation.is_long_read(size);
    if (operation.deadline != kNever) timers_.arm_by(operation, operation.deadline);
    if (lane != nullptr) ++lane->operations;
    if (lane != nullptr && ordering.held.empty()) return start(operation);
    ordering.held.push_back(operation);
    release_held(ordering);
}

std::size_t Initiator::post_alike(std::span<const spindrift_op> operations, std::size_t most, Lane& lane, Time now) {
    const Operation* model = lane.queue.back();
    if (model == nullptr || !model->plain || !model->ordering->held.empty()) return 0;
    const spindrift_op& first = model->request;
    const std::uint32_t size = model->size;
    Ordering& ordering = *model->ordering;
    most = std::min({most, operations.size() - 1, std::size_t{settings_.operations + errands_ - operations_.size()}});
    std::uint32_t count = 0;
    for (const spindrift_op& request : operations.subspan(1, most)) {
        if (std::memcmp(&request, &first, offsetof(spindrift_op, buffer)) != 0 || request.length != first.length ||
            request.timeout_ns != 0 || (request.buffer == nullptr && first.buffer != nullptr)) {
            break;
        }
        add_plain(request, size, lane, ordering, now);
        ++count;
    }
    count_plain(first, size, lane, ordering, count);
    return count;
}

void Initiator::settle_without_answer(const pds::Cargo& cargo, Time now) {
    Operation& operation = *static_cast<Operation*>(cargo.owner);
    cargo.kind == kAnswered ? refuse(operation, SPINDRIFT_REMOTE_ERROR) : forgo_read_packet(cargo, now);
    close_one(operation, now);
}

void Initiator::close_last(Operation& operation, Time now) { close_one(operation, now); }

void Initiator::prepare_unusual(Operation& operation) {
    spindrift_op& request = operation.request;
    operation.unusual = true;
    injected_ += (request.flags & SPINDRIFT_INJECT) != 0 ? 1 : 0;
    if (injects_bytes(request)) request.buffer = std::memcpy(injected_bytes_.acquire(), request.buffer, request.length);
    if (!is_rendezvous(request)) return;
    ++counters_.rendezvous_sent;

    operation.rendezvous = true;
    operation.size = 0;
    const MutableBytes bytes{static_cast<std::byte*>(request.buffer), request.length};
    operation.read_key = regions_.add(bytes, SPINDRIFT_REMOTE_READ, &operation).value_or(0);
}

void Initiator::end_unusual(Operation& operation, spindrift_completion completion) {
    const spindrift_op& request = operation.request;
    if ((request.flags & kErrand) != 0) {
        --errands_;
        ended_errands_.push() = {request.context, static_cast<spindrift_status>(completion.status)};
        return;
    }
    injected_ -= (request.flags & SPINDRIFT_INJECT) != 0 ? 1 : 0;
    if (injects_bytes(request)) injected_bytes_.release(*static_cast<InjectedBytes*>(request.buffer));
    if (operation.rendezvous) {
        regions_.revoke(operation.read_key);

        if (completion.status == SPINDRIFT_OK) completion.length = static_cast<std::uint32_t>(request.length);
    }
    if (request.verb == SPINDRIFT_MESSAGE_SEND) {
        completion.flags = request.flags & SPINDRIFT_TAGGED;
        completion.queue = request.queue;
        completion.peer_queue = request.peer_queue;
    }
    completions_.end(request, completion);
}

// A receive may be a long time coming, so the sender asks now and then whether the receiver still lives and knows.
void Initiator::await_receipt(Operation& operation, Time now) {
    if (operation.reported || operation.halted()) return finish(operation, outcome_of(operation));
    operation.phase = Phase::backing_off;
    operation.retries = 1;
    operation.piece = 0;
    timers_.arm_by(operation, now + settings_.peer_timeout / 2);
}

void Initiator::take_receipt(spindrift_peer peer, std::uint64_t key, bool received) {
    const Region* region = regions_.find(key);
    if (region == nullptr || region->send == nullptr || region->send->request.peer != peer) return;
    Operation& operation = *region->send;
    const spindrift_status status = received ? SPINDRIFT_OK : SPINDRIFT_REMOTE_ERROR;
    halt(operation);
    operation.open == 0 ? finish(operation, status) : report(operation, status);
}

void Initiator::start_scattered(Operation& operation) {
    if (operation.is_read() || operation.messages() < 2) return enqueue(operation, operation.size);
    operation.extent = 0;
    for (std::uint32_t index = 0; index < operation.messages(); ++index) {
        const spindrift_piece piece = operation.message(index);
        operation.extent = std::max(operation.extent, piece.offset + std::min(piece.length, UINT64_MAX - piece.offset));
    }
    operation.piece = Operation::kRangeCheck;
    enqueue(operation, 0);
}

bool Initiator::may_read_more(const Lane& lane) const {
    const Operation& operation = *lane.queue.front();
    if (!operation.is_read() || operation.halted()) return true;
    return lane.reads_due < settings_.reads_per_lane && (operation.offset != 0 || reads_.size() < shared_reads_);
}

void Initiator::settle(const pds::Cargo& cargo, const wire::Packet& ack, Time now) {
    const wire::ReturnCode code = ack.ses_response().return_code();
    if (cargo.kind == kAnswered && is_success(code))
        take_answer(*static_cast<Operation*>(cargo.owner), cargo, ack.payload);
    settle(cargo, code, now);
}

void Initiator::settle(const pds::Cargo& cargo, wire::ReturnCode code, Time now) {
    Operation& operation = *static_cast<Operation*>(cargo.owner);
    if (is_success(code)) [[likely]] {
        if (cargo.kind == kMessageEnd) forgo_read_packet(cargo, now);
        return close_one(operation, now);
    }
    if (code == wire::ReturnCode::initiator_error && operation.halted()) {
        operation.whole = false;
    } else {
        refuse(operation, status_of(code));
    }
    if (cargo.kind == kLongRead || cargo.kind == kMessageEnd) forgo_read_packet(cargo, now);
    close_one(operation, now);
}

// No data will answer this packet.
void Initiator::forgo_read_packet(const pds::Cargo& cargo, Time now) {
    Read* read = reads_.find(cargo.message_id - kReadIds);
    if (read != nullptr && read->operation == cargo.owner && read->due > 0) close_read_packet(*read, now);
}

void Initiator::take_answer(Operation& operation, const pds::Cargo& cargo, Bytes data) {
    if (data.size() != cargo.length) return refuse(operation, SPINDRIFT_REMOTE_ERROR);
    if (!operation.is_read()) {
        operation.fetched = load_element(data);
    } else if (!operation.reported && !data.empty()) {
        std::memcpy(operation.message(cargo.piece).buffer, data.data(), data.size());
    }
}

Initiator::Read* Initiator::find_read(std::uint16_t message_id, const Lane& lane) const {
    Read* read = reads_.find(message_id - kReadIds);
    return read != nullptr && read->operation->lane == &lane ? read : nullptr;
}

bool Initiator::place(Lane& lane, const wire::Packet& packet, Time now) {
    if (packet.next_header != wire::NextHeader::response_data) return false;
    const wire::DataResponseView header = packet.data_response();
    Read* read = find_read(header.request_message_id(), lane);
    if (read == nullptr || read->due == 0) return false;

    Operation& operation = *read->operation;
    const std::uint32_t offset = header.message_offset();
    if (const spindrift_status status = status_of(header.return_code()); status != SPINDRIFT_OK) {
        refuse(operation, status);
    } else if (offset >= read->length) {
        refuse(operation, SPINDRIFT_REMOTE_ERROR);
    } else if (packet.payload.size() != std::min(read->length - offset, settings_.payload_mtu)) {
        // The first request of a read states no size, so each end goes by its own payload MTU.
        refuse(operation, SPINDRIFT_MTU_MISMATCH);
    } else if (!operation.reported) {
        std::memcpy(read->buffer + offset, packet.payload.data(), packet.payload.size());
    }
    close_read_packet(*read, now);
    return true;
}

void Initiator::close_read_packet(Read& read, Time now) {
    Operation& operation = *read.operation;
    --operation.lane->reads_due;
    if (--read.due == 0 && !read.requesting) reads_.release(read);
    if (!operation.lane->queue.empty()) woken_.ensure(*operation.lane);
    close_one(operation, now);
}

void Initiator::refuse(Operation& operation, spindrift_status status) {
    if (operation.error == SPINDRIFT_OK) operation.error = static_cast<std::uint8_t>(status);
    halt(operation);
}

// A partly sent message stays queued, for the packet that ends it.
void Initiator::halt(Operation& operation) {
    operation.plain = false;
    if (operation.phase != Phase::queued || operation.offset != 0) return;
    count_sent(operation, operation.unsent);
    dequeue(operation);
}

// Every packet that was sent has its result, and yet the operation has not succeeded.
void Initiator::resume_or_fail(Operation& operation, Time now) {
    if (operation.rendezvous) return await_receipt(operation, now);
    // A scattered write has passed its range check, or is ready to notify.
    if (!operation.halted()) return enqueue(operation, operation.piece == 0 ? operation.size : 0);
    const bool unmatched = operation.error == SPINDRIFT_NO_RECEIVE && operation.request.verb == SPINDRIFT_SEND;
    if (unmatched && operation.stopped == SPINDRIFT_OK) return retry_send(operation, now);
    finish(operation, outcome_of(operation));
}

void Initiator::sample_latency(Duration latency) {
    latency_.record(latency.count());
    until_sample_ = 17;  // prime, so that it does not fall into step with batches
}

void Initiator::retry_send(Operation& operation, Time now) {
    if (operation.retries == 0) operation.first_refused = now;
    if (operation.deadline == kNever && now - operation.first_refused >= settings_.peer_timeout)
        return finish(operation, SPINDRIFT_NO_RECEIVE);
    timers_.arm_by(operation, std::min(now + kFirstSendRetry * (1 << operation.retries), operation.deadline));
    ++counters_.sends_retried;
    if (operation.retries < kMostRetryDoublings) ++operation.retries;
    operation.phase = Phase::backing_off;
    operation.error = SPINDRIFT_OK;
    operation.whole = false;
    operation.piece = 0;
}

std::size_t Initiator::cancel(std::uint64_t context, Time now) {
    std::size_t count = 0;
    operations_.for_each([&](Operation& operation) {
        if (operation.request.context != context || operation.reported || (operation.request.flags & kErrand) != 0)
            return;
        ++count;
        if (operation.stopped == SPINDRIFT_OK) stop(operation, SPINDRIFT_CANCELLED, now);
    });
    return count;
}

void Initiator::stop(Operation& operation, spindrift_status reason, Time now) {
    operation.stopped = static_cast<std::uint8_t>(reason);
    // A fence stays in its place even so: what follows it was promised to wait.
    if (operation.lane == nullptr) return report(operation, reason);
    halt(operation);
    if (operation.open == 0 && operation.phase != Phase::queued) return finish(operation, outcome_of(operation));
    woken_.ensure(*operation.lane);
    timers_.disarm(operation);
    timers_.arm_by(operation, now + settings_.cancel_grace);
}

void Initiator::expire(Time now) {
    timers_.expire(now, [&](Operation& operation, Time) { on_timer(operation, now); });
}

void Initiator::on_timer(Operation& operation, Time now) {
    if (operation.stopped != SPINDRIFT_OK) {
        report(operation, unconfirmed(operation.stopped));
    } else if (now >= operation.deadline) {
        stop(operation, SPINDRIFT_TIMED_OUT, now);
    } else {
        enqueue(operation, operation.size);
        timers_.arm_by(operation, operation.deadline);
    }
}

void Initiator::fail(Lane& lane, Scope scope, spindrift_status status) {
    if (lane.operations != 0) {
        reads_.for_each([&](Read& read) {
            if (read.operation->lane == &lane) reads_.release(read);
        });
        operations_.for_each([&](Operation& operation) {
            if (operation.lane != &lane || (scope == Scope::begun && operation.open == 0 && operation.offset == 0))
                return;
            operation.offset = 0;
            halt(operation);
            finish(operation, status);
        });
    }
    lane.reads_due = 0;
    woken_.discard(lane);
}

void Initiator::release_held(Ordering& ordering) {
    while (Operation* operation = ordering.held.front()) {
        if (operation->lane == nullptr && ordering.under_way > 0) return;
        if (operation->lane == nullptr) {
            finish(*operation, SPINDRIFT_OK);
        } else {
            ordering.held.remove(*operation);
            start(*operation);
        }
    }
}

}  // namespace spindrift::ses
