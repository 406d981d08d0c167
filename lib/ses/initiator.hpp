#pragma once

#include "base/counters.hpp"
#include "base/histogram.hpp"
#include "base/pool.hpp"
#include "pds/send_window.hpp"
#include "ses/completions.hpp"
#include "ses/operation.hpp"
#include "ses/regions.hpp"
#include "ses/settings.hpp"
#include "ses/timelines.hpp"
#include "ses/validate.hpp"
#include "wire/packet.hpp"

namespace spindrift::ses {

spindrift_status status_of(wire::ReturnCode code);
constexpr bool is_success(wire::ReturnCode code) { return code <= wire::ReturnCode::ok; }

// Where the data of a read comes back: in packets of its own unless it is very short, or always inside ACKs.
enum class ReadData : std::uint8_t { in_packets, in_acks };

// The life of operations, from the post to the one completion: cuts them into packets and collects the results.
class Initiator {
public:
    // Ids of long reads name their slot, and have the top bit set to keep them apart from all others.
    static constexpr std::uint32_t kReadIds = 0x8000;

    Initiator(const Settings& settings, Regions& regions, Completions& completions, Counters& counters,
              Timelines* timelines);

    bool full() const { return operations_.size() >= settings_.operations + errands_; }
    // Names the next operation to be posted, and that of a packet, for `timelines`.
    std::uint32_t next_index() const { return operations_.next_index(); }
    std::uint32_t index_of(const pds::Cargo& cargo) const {
        return operations_.index_of(*static_cast<Operation*>(cargo.owner));
    }

    [[gnu::always_inline]] void post(const spindrift_op& request, std::uint32_t size, Lane* lane, Ordering& ordering,
                                     Time now) {
        const bool plain = (request.flags | request.counter | request.timeout_ns) == 0 &&
                           request.verb < SPINDRIFT_FENCE &&
                           size <= (request.verb == SPINDRIFT_READ ? pds::kMaxAckData : settings_.payload_mtu) &&
                           ordering.held.empty() && timelines_ == nullptr;
        if (!plain) return post_any(request, size, lane, ordering, now);
        add_plain(request, size, *lane, ordering, now);
        count_plain(request, size, *lane, ordering, 1);
    }
    // Posts up to `most` of the operations that follow the first, which has just been posted on `lane`, as long as they
    // differ from it in nothing that has to be checked. Gives their number.
    std::size_t post_alike(std::span<const spindrift_op> operations, std::size_t most, Lane& lane, Time now);
    std::size_t cancel(std::uint64_t context, Time now);
    // The receiver of a rendezvous has finished with it.
    void take_receipt(spindrift_peer peer, std::uint64_t key, bool received);

    // The engine's own operations. They pass fences, since a peer's fence may be waiting for them.
    struct EndedErrand {
        std::uint64_t context;
        spindrift_status status;
    };
    bool has_errand_room() const { return errands_ + ended_errands_.size() < errand_room(settings_); }
    void post_errand(const spindrift_op& request, std::uint32_t size, Lane& lane, Time now) {
        ++errands_;
        post(request, size, &lane, errand_ordering_, now);
    }
    bool has_ended_errand() const { return !ended_errands_.empty(); }
    EndedErrand take_ended_errand() {
        const EndedErrand ended = ended_errands_.front();
        ended_errands_.pop();
        return ended;
    }
    static std::uint32_t errand_room(const Settings& settings) { return std::min(settings.operations, 1024U); }

    // Lanes that have gained work since they were last taken.
    Lane* take_woken() { return woken_.pop_front(); }
    bool has_packet(const Lane& lane) const {
        return !lane.queue.empty() && (lane.reads_due == 0 || may_read_more(lane));
    }
    template <ReadData Data = ReadData::in_packets>
    void take_packet(Lane& lane, pds::Cargo& cargo);

    // The same in fewer steps for the common case: an operation that is one packet, and is answered by its ACK.
    static bool has_lone_packet(const Lane& lane) { return !lane.queue.empty() && lane.queue.front()->lone; }
    static void take_lone_packet(Lane& lane, pds::Cargo& cargo) {
        Operation& operation = *lane.queue.front();
        lane.next_message_id = operation.message_id = (lane.next_message_id + 1) % kReadIds;
        cargo = {
            &operation, 0, 0, operation.size, operation.message_id, operation.awaits_answer() ? kAnswered : kPlain};
        operation.open = 1;
        operation.whole = !operation.rendezvous;
        count_sent(operation, operation.size);
        dequeue(operation);
    }

    static bool is_plain_write(const Operation* operation) {
        return operation != nullptr && operation->plain && operation->request.verb == SPINDRIFT_WRITE;
    }
    static bool has_plain_write(const Lane& lane) { return is_plain_write(lane.queue.front()); }
    // Takes one for each cargo. The caller has seen that so many are next, and that each has `size` bytes.
    [[gnu::always_inline]] static void take_plain_writes(Lane& lane, std::span<pds::Cargo> cargoes,
                                                         std::uint32_t size) {
        std::uint16_t id = lane.next_message_id;
        pds::Cargo* cargo = cargoes.data();
        lane.queue.pop_front(cargoes.size(), [&](Operation& operation) {
            id = (id + 1) % kReadIds;
            *cargo++ = {&operation, 0, 0, size, id, kPlain};
            operation.unsent = 0;
            operation.open = 1;
            operation.phase = Operation::Phase::draining;
            operation.whole = true;
        });
        lane.next_message_id = id;
        lane.unsent_bytes -= cargoes.size() * size;
        lane.queued -= static_cast<std::uint32_t>(cargoes.size());
    }

    // The result of a packet: a default response, or the one that `ack` carries.
    [[gnu::always_inline]] void settle(const pds::Cargo& cargo, Time now) {
        Operation& operation = *static_cast<Operation*>(cargo.owner);
        if (cargo.kind == kPlain && operation.plain) return finish_plain(operation, now);
        if (cargo.kind > kPlain && cargo.kind != kLongRead) [[unlikely]]
            return settle_without_answer(cargo, now);
        if (operation.open > 1) [[likely]] {
            --operation.open;
            return;
        }
        close_last(operation, now);
    }
    void settle(const pds::Cargo& cargo, const wire::Packet& ack, Time now);
    // The same, once the caller has put any data in its place.
    void settle(const pds::Cargo& cargo, wire::ReturnCode code, Time now);
    // A packet of read data. Gives false if nothing on this lane asked for it.
    bool place(Lane& lane, const wire::Packet& packet, Time now);

    // The lane's connection has ended, and none of its packets will be settled.
    enum class Scope : std::uint8_t { begun, all };
    void fail(Lane& lane, Scope scope, spindrift_status status);

    Time next_deadline() const { return timers_.next(); }
    void expire(Time now);

    const Histogram& latency() const { return latency_; }
    std::size_t operations() const { return operations_.size(); }
    std::size_t reads() const { return reads_.size(); }
    std::uint32_t injected() const { return injected_; }

private:
    // A message of a long read, from its first request to its last data.
    struct Read {
        Operation* operation;
        std::byte* buffer;
        std::uint32_t length;
        std::uint32_t due = 0;  // packets
        bool requesting = true;
    };

    void post_any(const spindrift_op& request, std::uint32_t size, Lane* lane, Ordering& ordering, Time now);
    [[gnu::always_inline]] void add_plain(const spindrift_op& request, std::uint32_t size, Lane& lane,
                                          Ordering& ordering, Time now) {
        Operation& operation = *operations_.acquire(request, &lane, &ordering, now, kNever, size);
        operation.unsent = size;
        operation.phase = Operation::Phase::queued;
        operation.lone = operation.plain = true;
        lane.queue.push_back(operation);
    }
    [[gnu::always_inline]] void count_plain(const spindrift_op& request, std::uint64_t size, Lane& lane,
                                            Ordering& ordering, std::uint32_t count) {
        lane.operations += count;
        lane.queued += count;
        lane.unsent_bytes += count * size;
        if (request.verb == SPINDRIFT_READ) lane.unsent_reads += count * size;
        ordering.under_way += count;
        woken_.ensure(lane);
    }
    [[gnu::always_inline]] void finish_plain(Operation& operation, Time now) {
        completions_.push({.context = operation.request.context,
                           .value = operation.fetched,
                           .length = operation.size,
                           .peer = operation.request.peer,
                           .verb = operation.request.verb});
        if (--until_sample_ == 0) [[unlikely]]
            sample_latency(now - operation.posted);
        Ordering& ordering = *operation.ordering;
        --operation.lane->operations;
        operations_.release(operation);
        if (--ordering.under_way == 0 && !ordering.held.empty()) release_held(ordering);
    }
    void start(Operation& operation) {
        ++operation.ordering->under_way;
        if (has_pieces(operation.request)) [[unlikely]]
            return start_scattered(operation);
        enqueue(operation, operation.size);
    }
    void enqueue(Operation& operation, std::uint32_t bytes) {
        Lane& lane = *operation.lane;
        operation.phase = Operation::Phase::queued;
        operation.unsent = bytes;
        lane.unsent_bytes += bytes;
        if (operation.is_read()) lane.unsent_reads += bytes;
        ++lane.queued;
        lane.queue.push_back(operation);
        woken_.ensure(lane);
    }
    [[gnu::always_inline]] void close_one(Operation& operation, Time now) {
        if (operation.plain) return finish_plain(operation, now);
        if (--operation.open != 0 || operation.phase != Operation::Phase::draining) return;
        if (!operation.whole || operation.error != SPINDRIFT_OK) [[unlikely]]
            return resume_or_fail(operation, now);
        if (--until_sample_ == 0) [[unlikely]]
            sample_latency(now - operation.posted);
        finish(operation, SPINDRIFT_OK);
    }

    static void dequeue(Operation& operation);
    static void count_sent(Operation& operation, std::uint32_t bytes);
    static void refuse(Operation& operation, spindrift_status status);
    static void halt(Operation& operation);
    void settle_without_answer(const pds::Cargo& cargo, Time now);
    void close_last(Operation& operation, Time now);
    void prepare_unusual(Operation& operation);
    void end_unusual(Operation& operation, spindrift_completion completion);
    void await_receipt(Operation& operation, Time now);
    void start_scattered(Operation& operation);
    bool may_read_more(const Lane& lane) const;
    void take_answer(Operation& operation, const pds::Cargo& cargo, Bytes data);
    Read* find_read(std::uint16_t message_id, const Lane& lane) const;
    static void expect_read_packet(Read& read) {
        ++read.due;
        ++read.operation->lane->reads_due;
        ++read.operation->open;
    }
    void close_read_packet(Read& read, Time now);
    void forgo_read_packet(const pds::Cargo& cargo, Time now);
    void resume_or_fail(Operation& operation, Time now);
    void sample_latency(Duration latency);
    void retry_send(Operation& operation, Time now);
    void stop(Operation& operation, spindrift_status reason, Time now);
    void on_timer(Operation& operation, Time now);
    void release_held(Ordering& ordering);
    void report(Operation& operation, spindrift_status status);
    void finish(Operation& operation, spindrift_status status);

    const Settings& settings_;
    Regions& regions_;
    Completions& completions_;
    Counters& counters_;
    Timelines* timelines_;  // null unless operations are explained
    Pool<Operation> operations_;
    std::uint32_t shared_reads_;  // a lane that has no read under way can always start one beyond these
    Pool<Read> reads_;
    Timers<Operation, &Operation::timer> timers_;
    List<Lane, &Lane::woken> woken_;
    Pool<InjectedBytes> injected_bytes_;
    std::uint32_t injected_ = 0;

    std::uint32_t errands_ = 0;
    Fifo<EndedErrand> ended_errands_;
    Ordering errand_ordering_;
    std::uint32_t until_sample_ = 1;
    Histogram latency_;
};

inline void Initiator::count_sent(Operation& operation, std::uint32_t bytes) {
    operation.unsent -= bytes;
    operation.lane->unsent_bytes -= bytes;
    if (operation.is_read()) operation.lane->unsent_reads -= bytes;
}

inline void Initiator::dequeue(Operation& operation) {
    operation.lane->queue.remove(operation);
    --operation.lane->queued;
    operation.phase = Operation::Phase::draining;
    operation.offset = 0;
}

template <ReadData Data>
[[gnu::always_inline]] inline void Initiator::take_packet(Lane& lane, pds::Cargo& cargo) {
    Operation& operation = *lane.queue.front();
    ++operation.open;
    if (operation.halted()) [[unlikely]] {
        cargo = {&operation,           operation.piece, operation.offset, operation.offset + operation.unsent,
                 operation.message_id, kMessageEnd};
        if (Read* read = find_read(operation.message_id, lane)) {
            // The target knows the id until this packet arrives, so it counts as one more that is due.
            read->requesting = false;
            expect_read_packet(*read);
        }
        count_sent(operation, operation.unsent);
        return dequeue(operation);
    }

    const spindrift_piece message = operation.message(operation.piece);
    const auto length = static_cast<std::uint32_t>(message.length);
    const std::uint32_t size = std::min(length - operation.offset, settings_.payload_mtu);
    const bool ends_message = operation.offset + size == length;
    PacketKind kind = operation.awaits_answer() ? kAnswered : kPlain;
    if (Data == ReadData::in_packets && operation.is_long_read(length)) {
        if (operation.offset == 0) {
            const Read& read = *reads_.acquire(&operation, static_cast<std::byte*>(message.buffer), length);
            operation.message_id = static_cast<std::uint16_t>(kReadIds | reads_.index_of(read));
        }
        Read& read = reads_[operation.message_id - kReadIds];
        read.requesting = !ends_message;
        expect_read_packet(read);
        kind = kLongRead;
    } else if (operation.offset == 0) {
        operation.message_id = ++lane.next_message_id % kReadIds;
    }
    cargo = {&operation, operation.piece, operation.offset, length, operation.message_id, kind};

    count_sent(operation, size);
    operation.offset = ends_message ? 0 : operation.offset + size;
    if (!ends_message) return;
    if (operation.piece++ == Operation::kRangeCheck) return dequeue(operation);
    if (operation.piece < operation.messages()) return;
    // A scattered write notifies with a message of its own, once all the others have landed.
    operation.whole =
        !operation.rendezvous && (!operation.notifies_with(operation.piece) || !has_pieces(operation.request));
    dequeue(operation);
}

[[gnu::always_inline]] inline void Initiator::report(Operation& operation, spindrift_status status) {
    operation.reported = true;
    timers_.disarm(operation);
    const spindrift_completion completion{
        .context = operation.request.context,
        .value = operation.request.verb == SPINDRIFT_FETCH_ATOMIC ? operation.fetched : 0,
        .length = status == SPINDRIFT_OK ? operation.size : 0,
        .peer = operation.request.peer,
        .status = static_cast<std::uint16_t>(status),
        .verb = operation.request.verb};
    if (operation.unusual) [[unlikely]] {
        end_unusual(operation, completion);
    } else {
        completions_.push(completion);
    }
    if (timelines_ != nullptr && status == SPINDRIFT_OK && operation.lane != nullptr &&
        (operation.request.flags & kErrand) == 0) [[unlikely]] {
        timelines_->completed(operations_.index_of(operation), operation.request.context);
    }
    Ordering& ordering = *operation.ordering;
    if (operation.phase != Operation::Phase::held && --ordering.under_way == 0 && !ordering.held.empty())
        release_held(ordering);
}

[[gnu::always_inline]] inline void Initiator::finish(Operation& operation, spindrift_status status) {
    if (!operation.reported) report(operation, status);
    if (operation.phase == Operation::Phase::held) operation.ordering->held.remove(operation);
    if (operation.lane != nullptr) --operation.lane->operations;
    operations_.release(operation);
}

}  // namespace spindrift::ses
