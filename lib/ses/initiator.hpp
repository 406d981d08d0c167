#pragma once

#include <unordered_map>

#include "base/counters.hpp"
#include "base/histogram.hpp"
#include "base/pool.hpp"
#include "base/zero_pages.hpp"
#include "memory/regions.hpp"
#include "pds/packet_descriptor.hpp"
#include "ses/completions.hpp"
#include "ses/context_index.hpp"
#include "ses/operation.hpp"
#include "ses/request.hpp"
#include "ses/responses.hpp"
#include "ses/settings.hpp"
#include "ses/timelines.hpp"
#include "ses/validate.hpp"
#include "wire/packet.hpp"

namespace spindrift::ses {

// Where the data of a read comes back: in packets of its own unless it is very short, or always inside ACKs.
enum class ReadData : std::uint8_t { in_packets, in_acks };

// The life of operations, from the post to the one completion: cuts them into packets and collects the results.
class Initiator {
public:
    // Ids of long reads name their slot, and have the top bit set to keep them apart from all others.
    static constexpr std::uint32_t kReadIds = 0x8000;

    Initiator(const Settings& settings, memory::Regions& regions, Completions& completions, Counters& counters,
              Timelines* timelines)
        : settings_{settings},
          regions_{regions},
          completions_{completions},
          counters_{counters},
          timelines_{timelines} {}

    // How many completions the program had polled before the posts that follow.
    void set_polled(std::uint64_t polled) { polled_ = polled; }

    // Whether the reserve takes an operation for this peer, or a receive, when `taken` are outstanding in all.
    bool reserve_admits(const Ordering* ordering, std::uint32_t taken) const;
    std::uint32_t lingering() const { return lingering_; }  // reported, and still counted as outstanding

    // Names the next operation to be posted, and that of a packet, for `timelines`.
    std::uint32_t next_index() const { return operations_.next_index(); }
    std::uint32_t index_of(const Operation& operation) const { return operations_.index_of(operation); }
    std::uint32_t index_of(const pds::PacketDescriptor& descriptor) const {
        return index_of(*static_cast<Operation*>(descriptor.owner));
    }

    // Without a send queue it joins its peer's backlog. If the peer has one, it must come without.
    [[gnu::always_inline]] void post(const spindrift_op& request, std::uint32_t size, SendQueue* send_queue,
                                     Ordering& ordering, Time now) {
        constexpr unsigned kOnlyInHeader = SPINDRIFT_TAGGED | SPINDRIFT_HAS_VALUE | SPINDRIFT_DEFERRABLE;
        const bool fast_path = ((request.flags & ~kOnlyInHeader) | request.counter | request.timeout_ns) == 0 &&
                               send_queue != nullptr &&
                               size <= (request.verb == SPINDRIFT_READ ? pds::kMaxAckData : send_queue->payload_mtu) &&
                               timelines_ == nullptr && !by_context_.active();
        if (!fast_path) return post_any(request, size, send_queue, ordering, now);
        add_fast_path(request, size, *send_queue, ordering, now);
        count_fast_path(request, size, *send_queue, ordering, 1);
    }
    // Posts up to `most` of the operations that follow the first, which has just been posted on `send_queue`, as long
    // as they differ from it in nothing that has to be checked. Gives their number.
    std::size_t post_alike(std::span<const spindrift_op> operations, std::size_t most, SendQueue& send_queue, Time now);
    // For an operation whose post was refused too late to tell the program, and whose completion has just been given.
    void note_refusal(const spindrift_op& request, Ordering& ordering, Time now);

    // Backlogs that may have changed since they were last taken. The engine finds a send queue for each operation that
    // next_held() gives or that is resuming, and then calls release_if_done().
    bool has_woken_backlog() const { return !woken_backlogs_.empty(); }
    Backlog* take_woken_backlog() { return woken_backlogs_.pop_front(); }
    void wake(Backlog& backlog) { woken_backlogs_.ensure(backlog); }
    Operation* next_held(Backlog& backlog);
    void start_waiting(Operation& operation, SendQueue& send_queue);
    void fail_waiting(Backlog& backlog, spindrift_status status);
    void release_if_done(Backlog& backlog) {
        if (backlog.failed <= polled_) release_if_empty(backlog);
    }
    bool release_if_empty(Backlog& backlog);
    void end_back_offs(const Ordering& ordering);  // they resume at once

    bool cancel(std::uint64_t context, Time now);

    // The operation right behind the first fence, if it could end a synchronised group. It is given only once.
    static Operation* flag_behind_fence(const Backlog& backlog);
    // Starts it at once, as the end of such a group, if all that the fence waits for are unsent writes on these queues.
    void start_flag(Backlog& backlog, Operation& flag, std::span<SendQueue* const> send_queues);
    // The target of a deferred send is ready for it.
    wire::ReturnCode restart(spindrift_peer peer, const Request& ready);

    // The receiver has kept only the header of the message that this packet begins, and reads the rest under `key`.
    void defer(const pds::PacketDescriptor& descriptor, std::uint64_t key);
    // The receiver of a rendezvous has finished with it.
    void take_receipt(spindrift_peer peer, std::uint64_t key, bool received);

    // The engine's own operations. They pass fences, since a peer's fence may be waiting for them.
    struct EndedInternal {
        std::uint64_t context;
        spindrift_status status;
        Time posted;
        std::uint64_t answer;
    };
    std::uint32_t free_internals() const { return internal_room(settings_) - internals_ - ended_internals_.size(); }
    void post_internal(const spindrift_op& request, Ordering& ordering, Time now);
    bool has_ended_internal() const { return !ended_internals_.empty(); }
    EndedInternal take_ended_internal() {
        const EndedInternal ended = ended_internals_.front();
        ended_internals_.pop();
        return ended;
    }
    static std::uint32_t internal_room(const Settings& settings) { return std::clamp(settings.operations, 64U, 4096U); }
    static std::uint32_t capacity_for(const Settings& settings) {
        return settings.operations + internal_room(settings);
    }
    // Send queues that have gained work since they were last taken.
    SendQueue* take_woken() { return woken_.pop_front(); }
    bool has_packet(const SendQueue& send_queue) const {
        return !send_queue.unsent.empty() && (send_queue.reads_due == 0 || may_read_more(send_queue));
    }
    // Code for one verb may take it that the operation is in one piece and no group, and has not halted.
    template <std::uint8_t Verb>
    static bool is_plain(const Operation& operation) {
        return Verb == kAnyVerb ||
               (operation.request.verb == Verb && (operation.request.flags & (SPINDRIFT_PIECES | kSynchronised)) == 0 &&
                !operation.halted());
    }
    template <ReadData Data, std::uint8_t Verb = kAnyVerb>
    void take_packet(SendQueue& send_queue, pds::PacketDescriptor& descriptor);

    // The same in fewer steps for the common case: an operation that is one packet, and is answered by its ACK.
    template <std::uint8_t Verb = kAnyVerb>
    static bool is_single_packet(const Operation* operation) {
        return operation != nullptr && (Verb == kAnyVerb || operation->request.verb == Verb) &&
               operation->single_packet && (Verb != SPINDRIFT_MESSAGE_SEND || !operation->rendezvous);
    }
    // Takes one for each descriptor. The caller has seen that so many are next, and that each has `size` bytes.
    template <std::uint8_t Verb = kAnyVerb>
    [[gnu::always_inline]] static void take_single_packets(SendQueue& send_queue,
                                                           std::span<pds::PacketDescriptor> descriptors,
                                                           std::uint32_t size) {
        std::uint16_t id = send_queue.next_message_id;
        pds::PacketDescriptor* descriptor = descriptors.data();
        send_queue.unsent.pop_front(descriptors.size(), [&](Operation& operation) {
            const std::uint8_t verb = Verb == kAnyVerb ? operation.request.verb : Verb;

            id = (id + 1) % kReadIds;
            *descriptor++ = {&operation, 0, 0, size, id, awaits_answer(verb) ? kAnswered : kDefaultResponse};
            operation.unsent = 0;
            operation.open = 1;
            operation.phase = Operation::Phase::draining;
            operation.whole = Verb != kAnyVerb || !operation.rendezvous;
            if (verb == SPINDRIFT_READ) send_queue.unsent_reads -= size;
        });
        send_queue.next_message_id = id;
        send_queue.unsent_bytes -= descriptors.size() * size;
        send_queue.queued -= static_cast<std::uint32_t>(descriptors.size());
    }

    // Before a packet is sent again. By now it would tell the target that we know of the failure before it.
    static void void_if_dependent(const pds::PacketDescriptor& descriptor);

    // The descriptor of a packet that belongs to no operation.
    static pds::PacketDescriptor no_op() { return {.owner = &no_operation_, .kind = pds::kOpeningNoOp}; }

    // The result of a packet: a default response, or the one that `ack` carries.
    [[gnu::always_inline]] void settle(const pds::PacketDescriptor& descriptor, Time now) {
        Operation& operation = *static_cast<Operation*>(descriptor.owner);
        if (descriptor.kind == kDefaultResponse && operation.fast_path) return finish_fast_path(operation, now);
        if (descriptor.kind > kDefaultResponse && descriptor.kind != kLongRead) [[unlikely]]
            return settle_without_answer(descriptor, now);
        if (operation.open > 1) [[likely]] {
            --operation.open;
            return;
        }
        close_last(operation, now);
    }
    [[gnu::always_inline]] void settle(const pds::PacketDescriptor& descriptor, const wire::Packet& ack, Time now) {
        Operation& operation = *static_cast<Operation*>(descriptor.owner);
        const bool answered = descriptor.kind == kAnswered && operation.fast_path &&
                              is_success(ack.ses_response().return_code()) &&
                              take_data(descriptor, ack.payload, descriptor.length) == wire::ReturnCode::ok;
        answered ? finish_fast_path(operation, now) : settle_any(descriptor, ack.copy(), now);
    }
    // The same, once the caller has put any data in its place.
    void settle(const pds::PacketDescriptor& descriptor, wire::ReturnCode code, Time now);
    // A packet of read data. Gives false if nothing on this send queue asked for it.
    bool place(SendQueue& send_queue, wire::DataResponseView header, Bytes payload, Time now);

    // The send queue's PDC has ended, and none of its packets will be settled.
    enum class Scope : std::uint8_t { begun, all };
    void fail(SendQueue& send_queue, Scope scope, spindrift_status status);
    void fail_without_pdc(spindrift_status status);
    Time next_deadline() const { return timers_.next(); }
    void expire(Time now);

    const Histogram& latency() const { return *latency_; }
    std::size_t operations() const { return operations_.size(); }
    std::size_t reads() const { return reads_.size(); }
    std::uint32_t unawaited() const { return unawaited_; }  // injected or quiet
    std::int64_t remaining_work() const;                    // falls as operations advance

private:
    // A message of a long read, from its first request to its last data.
    struct Read {
        Operation* operation;
        std::byte* buffer;
        std::uint32_t length;
        std::uint32_t due = 0;  // packets
        bool requesting = true;
    };

    Operation& add(const spindrift_op& request, std::uint32_t size, Ordering& ordering, Time now);
    void post_any(const spindrift_op& request, std::uint32_t size, SendQueue* send_queue, Ordering& ordering, Time now);
    [[gnu::always_inline]] void add_fast_path(const spindrift_op& request, std::uint32_t size, SendQueue& send_queue,
                                              Ordering& ordering, Time now) {
        Operation& operation = *operations_.acquire(request, &send_queue, &ordering, now, kNever, size);
        operation.unsent = size;
        operation.phase = Operation::Phase::queued;
        operation.single_packet = operation.fast_path = true;
        send_queue.unsent.push_back(operation);
    }
    [[gnu::always_inline]] void count_fast_path(const spindrift_op& request, std::uint64_t size, SendQueue& send_queue,
                                                Ordering& ordering, std::uint32_t count) {
        send_queue.operations += count;
        send_queue.queued += count;
        send_queue.unsent_bytes += count * size;
        if (request.verb == SPINDRIFT_READ) send_queue.unsent_reads += count * size;
        ordering.under_way += count;
        woken_.ensure(send_queue);
    }
    [[gnu::always_inline]] void finish_fast_path(Operation& operation, Time now) {
        const spindrift_op& request = operation.request;
        spindrift_completion& completion = completions_.push({.context = request.context,
                                                              .value = operation.fetched,
                                                              .length = operation.size,
                                                              .peer = request.peer,
                                                              .verb = request.verb});
        if (request.verb >= SPINDRIFT_MESSAGE_SEND) describe_message(request, completion);
        if (--until_sample_ == 0) [[unlikely]]
            sample_latency(now - operation.posted);
        Ordering& ordering = *operation.ordering;
        --operation.send_queue->operations;
        operations_.release(operation);
        count_ended(ordering);
    }
    static void describe_message(const spindrift_op& request, spindrift_completion& completion) {
        completion.flags = request.flags & SPINDRIFT_TAGGED;
        completion.queue = request.queue;
        completion.peer_queue = request.peer_queue;
    }
    [[gnu::always_inline]] void count_ended(Ordering& ordering) {
        if (--ordering.under_way == 0 && ordering.backlog != nullptr) [[unlikely]]
            wake(*ordering.backlog);
    }

    static void attach(Operation& operation, SendQueue& send_queue) {
        operation.send_queue = &send_queue;
        if (operation.size > send_queue.payload_mtu) {
            // A datagram cannot be cut.
            operation.single_packet = operation.request.verb == SPINDRIFT_DATAGRAM_SEND;
            send_queue.oversize |= operation.single_packet;
        }
        ++send_queue.operations;
    }
    void start(Operation& operation, SendQueue& send_queue) {
        if (waits_for_receive(operation.request) && keeps_order(operation.request) && !send_queue.standard)
            make_rendezvous(operation);
        attach(operation, send_queue);
        ++operation.ordering->under_way;
        if (has_pieces(operation.request) || is_vector(operation.request)) [[unlikely]]
            return start_scattered(operation);
        enqueue(operation, operation.size);
    }
    void enqueue(Operation& operation, std::uint32_t bytes, Operation* before = nullptr) {
        SendQueue& send_queue = *operation.send_queue;
        operation.phase = Operation::Phase::queued;
        operation.unsent = bytes;
        send_queue.unsent_bytes += bytes;
        if (operation.is_read()) send_queue.unsent_reads += bytes;
        ++send_queue.queued;
        send_queue.unsent.insert_before(before, operation);
        woken_.ensure(send_queue);
    }
    [[gnu::always_inline]] void close_one(Operation& operation, Time now) {
        if (operation.fast_path) return finish_fast_path(operation, now);
        if (--operation.open != 0 || operation.phase != Operation::Phase::draining) return;
        if (!operation.whole || operation.error != SPINDRIFT_OK || operation.is_synchronised()) [[unlikely]]
            return resume_or_fail(operation, now);
        if (--until_sample_ == 0) [[unlikely]]
            sample_latency(now - operation.posted);
        finish(operation, SPINDRIFT_OK);
    }

    static spindrift_status outcome_of(const Operation& operation);
    static void dequeue(Operation& operation);
    static void count_sent(Operation& operation, std::uint32_t bytes);
    static void refuse(Operation& operation, std::uint8_t error);
    static void halt(Operation& operation);
    void settle_any(const pds::PacketDescriptor& descriptor, const wire::Packet& ack, Time now);
    void settle_without_answer(const pds::PacketDescriptor& descriptor, Time now);
    void close_last(Operation& operation, Time now);
    void prepare_unusual(Operation& operation);
    void end_unusual(Operation& operation, spindrift_completion completion);
    void await_receipt(Operation& operation, Time now);
    void make_rendezvous(Operation& operation);
    void start_scattered(Operation& operation);
    void enqueue_pieces(Operation& operation);
    bool may_read_more(const SendQueue& send_queue) const {
        const Operation& operation = *send_queue.unsent.front();
        if (!operation.is_read() || operation.halted()) return true;
        return send_queue.reads_due < settings_.reads_per_pdc &&
               (operation.offset != 0 || reads_.size() < shared_reads_);
    }
    static void note_ordered_refusal(const pds::PacketDescriptor& descriptor);
    Read* find_read(std::uint16_t message_id, const SendQueue& send_queue) const;
    static void expect_read_packet(Read& read) {
        ++read.due;
        ++read.operation->send_queue->reads_due;
        ++read.operation->open;
    }
    void close_read_packet(Read& read, Time now);
    void forgo_read_packet(const pds::PacketDescriptor& descriptor, Time now);
    void resume_or_fail(Operation& operation, Time now);
    void sample_latency(Duration latency);
    void back_off(Operation& operation, Time until);

    // retries.cpp
    static bool was_put_off(const Operation& operation);
    static void note_put_off(const pds::PacketDescriptor& descriptor, const wire::Packet& ack);
    void retry(Operation& operation, Time now);
    void requeue(Operation& operation, Time until);
    void give_token(Operation& operation);
    static void take_restart(Operation& operation);
    Time& last_notified(const Operation& operation) { return notified_[operation.request.peer % notified_.size()]; }

    // groups.cpp
    bool may_group(const SendQueue& send_queue) const {
        return send_queue.has_groups && !(send_queue.standard && left_group_open_);
    }
    wire::SyncGroup new_group(std::uint32_t messages);
    static bool is_flag(const Operation& operation) {
        return operation.ordering->backlog != nullptr && operation.ordering->backlog->flag == &operation;
    }
    void put_behind_fence(Operation& flag);
    void leave_group(Operation& operation, spindrift_status status);
    static std::optional<spindrift_status> take_flag_result(Backlog& backlog, bool depends);

    void stop(Operation& operation, spindrift_status reason, Time now);
    Backlog& backlog_of(const Operation& operation);
    void hold(Operation& operation);
    void resume(Operation& operation);
    void leave_backlog(Operation& operation);
    void note_failure(Operation& operation, spindrift_status status);
    void record_failure(const Operation& operation, std::uint64_t failure);

    void report(Operation& operation, spindrift_status status);
    void report_early(Operation& operation, spindrift_status status);
    void linger(Operation& operation);
    void stop_lingering(Operation& operation);
    void finish(Operation& operation, spindrift_status status);

    static inline Operation no_operation_{};  // never written

    const Settings settings_;
    memory::Regions& regions_;
    Completions& completions_;
    Counters& counters_;
    Timelines* timelines_;  // null unless operations are explained
    Pool<Operation> operations_{capacity_for(settings_)};
    ContextIndex<Operation> by_context_{operations_};
    std::uint32_t lingering_ = 0;
    std::uint64_t polled_ = 0;
    Pool<Backlog> backlogs_{std::min(settings_.peers, operations_.capacity() + 1)};
    List<Backlog, &Backlog::woken> woken_backlogs_;
    Time last_retry_{};
    std::array<Time, 64> notified_{};  // by peer: when it last took a notification that it had put off
    // A send queue that has no read under way can always start one beyond these.
    std::uint32_t shared_reads_ = std::min(settings_.packets, kReadIds - settings_.connections);
    Pool<Read> reads_{shared_reads_ + settings_.connections};
    Timers<Operation, &Operation::timer> timers_{settings_.operations};
    List<SendQueue, &SendQueue::woken> woken_;
    Pool<InjectedBytes> injected_bytes_{settings_.operations};
    std::uint32_t unawaited_ = 0;

    std::unordered_map<std::uint16_t, Operation*> by_token_;
    std::uint16_t last_token_ = 0;
    std::uint16_t last_group_ = settings_.first_group;
    // A standard target then keeps it for a time of its own choosing, and would take a later one of that number for it.
    bool left_group_open_ = false;

    std::uint32_t internals_ = 0;
    Fifo<EndedInternal> ended_internals_{internal_room(settings_)};
    std::uint32_t until_sample_ = 1;
    ZeroPages<Histogram> latency_;
};

inline void Initiator::count_sent(Operation& operation, std::uint32_t bytes) {
    operation.unsent -= bytes;
    operation.send_queue->unsent_bytes -= bytes;
    if (operation.is_read()) operation.send_queue->unsent_reads -= bytes;
}

inline void Initiator::dequeue(Operation& operation) {
    operation.send_queue->unsent.remove(operation);
    --operation.send_queue->queued;
    operation.phase = Operation::Phase::draining;
    operation.offset = 0;
}

template <ReadData Data, std::uint8_t Verb>
[[gnu::always_inline]] inline void Initiator::take_packet(SendQueue& send_queue, pds::PacketDescriptor& descriptor) {
    Operation& operation = *send_queue.unsent.front();
    constexpr bool kPlain = Verb != kAnyVerb;
    const std::uint8_t verb = kPlain ? Verb : operation.request.verb;
    ++operation.open;
    if (!kPlain && operation.halted()) [[unlikely]] {
        descriptor = {&operation,           operation.piece, operation.offset, operation.offset + operation.unsent,
                      operation.message_id, kMessageEnd};
        if (Read* read = find_read(operation.message_id, send_queue)) {
            // The target knows the id until this packet arrives, so it counts as one more that is due.
            read->requesting = false;
            expect_read_packet(*read);
        }
        count_sent(operation, operation.unsent);
        return dequeue(operation);
    }

    if (operation.offset == 0 && operation.open == 1 && !operation.single_packet &&
        (kPlain || !is_vector(operation.request)))
        operation.payload_mtu = send_queue.payload_mtu;
    if (!kPlain && operation.offset == 0) {
        operation.begun = true;
        send_queue.sent_access = verb != SPINDRIFT_MESSAGE_SEND;
        if (verb == SPINDRIFT_MESSAGE_SEND && (send_queue.standard || !keeps_order(operation.request)))
            give_token(operation);
    }
    const spindrift_keyed_piece message = kPlain ? operation.whole_message() : operation.message(operation.piece);
    const auto length = static_cast<std::uint32_t>(message.length);
    const std::uint32_t size = std::min<std::uint32_t>(length - operation.offset, operation.payload_mtu);
    const bool ends_message = operation.offset + size == length;
    const bool checks_range = !kPlain && operation.piece == Operation::kRangeCheck && is_atomic(verb);
    PacketKind kind = awaits_answer(verb) || checks_range ? kAnswered : kDefaultResponse;
    if (Data == ReadData::in_packets && verb == SPINDRIFT_READ && length > pds::kMaxAckData) {
        if (operation.offset == 0) {
            const Read& read = *reads_.acquire(&operation, static_cast<std::byte*>(message.buffer), length);
            operation.message_id = static_cast<std::uint16_t>(kReadIds | reads_.index_of(read));
        }
        Read& read = reads_[operation.message_id - kReadIds];
        read.requesting = !ends_message;
        expect_read_packet(read);
        kind = kLongRead;
    } else if (operation.offset == 0) {
        operation.message_id = ++send_queue.next_message_id % kReadIds;
    }
    descriptor = {&operation, operation.piece, operation.offset, length, operation.message_id, kind};

    operation.unsent -= size;
    send_queue.unsent_bytes -= size;
    if (verb == SPINDRIFT_READ) send_queue.unsent_reads -= size;
    operation.offset = ends_message ? 0 : operation.offset + size;
    if (!ends_message) return;
    if (operation.piece++ == Operation::kRangeCheck) return dequeue(operation);
    // A scattered operation notifies with a message of its own: as the end of its group, or once the others have
    // landed.
    if (operation.piece <
        (kPlain ? 1 : operation.messages() + (operation.is_synchronised() && has_pieces(operation.request) ? 1 : 0)))
        return;
    operation.whole = !operation.rendezvous && !operation.deferred &&
                      (!operation.notifies_with(operation.piece) || !has_pieces(operation.request));
    dequeue(operation);
}

[[gnu::always_inline]] inline void Initiator::report(Operation& operation, spindrift_status status) {
    operation.reported = true;
    timers_.disarm(operation);
    const spindrift_completion completion{
        .context = operation.request.context,
        .value =
            operation.request.verb == SPINDRIFT_FETCH_ATOMIC && !is_vector(operation.request) ? operation.fetched : 0,
        .length = status == SPINDRIFT_OK ? operation.size : 0,
        .peer = operation.request.peer,
        .status = static_cast<std::uint16_t>(status),
        .verb = operation.request.verb};
    if (operation.unusual || operation.request.verb >= SPINDRIFT_MESSAGE_SEND) [[unlikely]] {
        end_unusual(operation, completion);
    } else {
        completions_.push(completion);
    }
    if (operation.is_internal()) [[unlikely]]
        return;
    if (status != SPINDRIFT_OK || operation.is_fence()) [[unlikely]] {
        note_failure(operation, status);
    } else if (timelines_ != nullptr) [[unlikely]] {
        timelines_->completed(index_of(operation), operation.request.context);
    }
    if (operation.phase != Operation::Phase::held) count_ended(*operation.ordering);
}

[[gnu::always_inline]] inline void Initiator::finish(Operation& operation, spindrift_status status) {
    operation.reported ? stop_lingering(operation) : report(operation, status);
    if (operation.send_queue != nullptr) [[likely]] {
        --operation.send_queue->operations;
    } else {
        leave_backlog(operation);
    }
    operations_.release(operation);
}

}  // namespace spindrift::ses
