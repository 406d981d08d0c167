#include "ses/messages.hpp"

#include "ses/initiator.hpp"

namespace spindrift::ses {
namespace {

using wire::Opcode;

constexpr std::uint64_t kLeastRoom = 8 * SPINDRIFT_EAGER_LIMIT;
constexpr std::uint32_t kFewWaiting = 4;
constexpr std::uint32_t kUsualOperations = 16384;  // that a sender has under way at most, by default
constexpr std::uint64_t kAsksPeer = std::uint64_t{1}
                                    << 32;  // in an internal operation's context; otherwise that names an arrival

// A quarter of the room is for headers, and the rest for bytes.
std::uint64_t quarter_of_room(const Settings& settings) { return std::max(settings.unexpected_bytes, kLeastRoom) / 4; }

void copy_into(const Place& place, std::size_t offset, Bytes payload) {
    if (offset >= place.bytes.size()) return;
    memory::copy_in(place.bytes.data(), offset, payload.first(std::min(payload.size(), place.bytes.size() - offset)));
}

}  // namespace

Messages::Messages(const Settings& settings, Initiator& initiator, Matcher& matcher, Completions& completions,
                   Counters& counters, std::uint64_t salt)
    : settings_{settings},
      initiator_{initiator},
      completions_{completions},
      counters_{counters},
      matcher_{matcher},
      most_whole_{static_cast<std::uint32_t>(quarter_of_room(settings) / sizeof(Arrival))},
      most_headers_{most_whole_ + 2 * std::max(settings.operations - settings.reserve, kUsualOperations)},
      arrivals_{most_headers_ + settings.operations},
      buffer_{3 * quarter_of_room(settings)},
      waiting_{arrivals_, salt},
      salt_{salt},
      by_key_{settings.operations} {
    watched_.reserve(std::min(settings.peers, settings.operations));
    unasked_.reserve(watched_.capacity());
}

Verdict Messages::execute(TargetState& state, const wire::Packet& packet, pds::Response& response, Time now) {
    const Request request = request_of(packet);
    if (request.first) abandon(state, SPINDRIFT_REMOTE_ERROR);
    response = {.header = wire::NextHeader::response, .message_id = request.message_id};
    std::optional<Code> code = admit(packet, settings_);
    // The ACK of a later packet may be the first that the sender gets.
    if (code == Code::ok && !request.first && state.in_message) code = state.message_error;
    if (code == Code::ok) {
        code = request.opcode == Opcode::message_error      ? Code::initiator_error
               : request.opcode == Opcode::no_op            ? take_signal(state, request, response, now)
               : request.opcode == Opcode::ready_to_restart ? initiator_.restart(state.peer, request)
               : state.follows_failure(packet)              ? Code::cancelled
               : request.first                              ? begin(state, request, packet, state.incoming)
               : state.skipping                             ? Code::ok
                                                            : go_on(state.incoming, request, packet.payload, true);
    }
    if (!code) {
        ++counters_.messages_pushed_back;
        return Verdict::busy;
    }
    const bool header_kept = state.skipping && request.first;
    if (header_kept) response.list = kHeaderKept;
    if (code == Code::bad_generation) response.generation = generation_of(state, request).number;
    if ((code != Code::ok && !header_kept) || request.last) abandon(state, SPINDRIFT_REMOTE_ERROR);
    state.in_message = !request.last;
    state.message_error = header_kept ? Code::ok : *code;
    count_refusal(counters_, *code);
    return verdict_on(response, *code);
}

// A standard peer's untagged send may be for either kind of receive. Without one, it waits here only for a program that
// has used the message kind alone.
bool Messages::takes_unordered(const TargetState& state, const Request& request, const wire::Packet& packet) {
    if (request.opcode != Opcode::send && request.opcode != Opcode::deferrable_send) return true;
    if (!state.standard) return request.key == kForMessageReceive;
    const MatchHeader header = match_header_of(state.peer, true, request, packet);
    if (request.opcode == Opcode::deferrable_send && find_deferred(header, request) != nullptr) return true;
    if (matcher_.has_unordered()) return false;
    return (receives_posted_ != 0 && !matcher_.had_unordered()) || matcher_.find(header) != nullptr;
}

Arrival& Messages::add_arrival(const MatchHeader& header, std::uint8_t traffic_class, bool unexpected) {
    Arrival& arrival = *arrivals_.acquire(header);
    arrival.traffic_class = traffic_class;
    arrival.unexpected = unexpected;
    ++source_of(header.peer).arrivals;
    counters_.messages_unexpected += unexpected ? 1 : 0;
    unexpected_ += unexpected ? 1 : 0;
    return arrival;
}

// For the first of its packets to arrive. Gives nothing if the sender must repeat that packet.
std::optional<Messages::Code> Messages::begin(TargetState& state, const Request& request, const wire::Packet& packet,
                                              Arrival*& incoming) {
    if (shut_) return Code::bad_pid;
    const bool rendezvous = wire::is_rendezvous(request.opcode);
    if (rendezvous ? !request.alone() || packet.rendezvous().key() == 0 : !request.holds(packet.payload.size()))
        return Code::bad_address;
    if (rendezvous && knows(state.peer, packet.rendezvous().key())) return Code::bad_key;
    const MatchHeader header = match_header_of(state.peer, state.standard, request, packet);
    state.peer_reported = true;

    // Only on an ordered PDC of Spindrift's can we read the bytes of any message later.
    const bool can_read = state.ordered && !state.standard;
    const bool can_defer = !can_read && wire::is_deferrable(request.opcode);
    if (Arrival* deferred = can_defer ? find_deferred(header, request) : nullptr) {
        if (deferred->restart == Arrival::Restart::unmatched) return kDeferral;
        if (deferred->restart == Arrival::Restart::asking && arrivals_.full()) return std::nullopt;
        return go_on(incoming = &take_over(*deferred), request, packet.payload, state.ordered);
    }
    if (const Code code = can_read ? Code::ok : check_generation(state, request, packet); code != Code::ok) return code;
    Receive* receive = matcher_.find(header);
    if (receive != nullptr && request.alone() && !rendezvous && !receive->is_multi()) {
        matcher_.deliver(*receive, header, packet.payload);
        return Code::ok;
    }

    // The last quarter of the room is for peers with few messages here, so that one flood does not shut out all others.
    const std::uint32_t quarters = source_of(header.peer).arrivals < kFewWaiting ? 4 : 3;
    const std::uint32_t spare = (4 - quarters) * (most_whole_ / 4);
    const bool may_keep =
        can_read ? header.length <= SPINDRIFT_EAGER_LIMIT : !can_defer && (state.ordered || request.alone());
    const bool whole =
        receive != nullptr || (may_keep && whole_ + spare < most_whole_ && buffer_.fits(header.length, quarters));
    const std::uint64_t key = rendezvous  ? packet.rendezvous().key()
                              : whole     ? 0
                              : can_defer ? token_key(request)
                                          : deferred_key(packet.request().spdcid(), packet.request().psn());
    const bool has_room = !arrivals_.full() && (receive != nullptr || unexpected_ + spare < most_headers_);
    if (can_read && (!has_room || (!rendezvous && !whole && knows(state.peer, key)))) return std::nullopt;
    if (!has_room || !(can_read || can_defer || whole || rendezvous)) return refuse_unexpected(state, request, packet);

    Arrival& arrival = add_arrival(header, state.traffic_class, receive == nullptr);
    if (rendezvous) {
        // Eager bytes that another sender puts after the header are read again with the rest.
        arrival.offset = packet.rendezvous().offset();
        keep_header(arrival, key, receive);
        return Code::ok;
    }
    if (!whole) {
        ++counters_.messages_deferred;
        if (can_defer) arrival.restart = Arrival::Restart::unmatched;
        if (can_defer) arrival.offset = initiator_of(packet);
        keep_header(arrival, key, nullptr);
        state.skipping = can_read;
        return can_read ? Code::no_match : kDeferral;
    }
    if (receive != nullptr) {
        arrival.place = matcher_.take(*receive, header.length);
    } else {
        ++whole_;
        buffer_.reserve(arrival.text, header.length);
    }
    return go_on(incoming = &arrival, request, packet.payload, state.ordered);
}

bool Messages::take_datagram(spindrift_peer peer, bool standard, const wire::Packet& packet) {
    const Request request = request_of(packet);
    if ((request.opcode != Opcode::datagram_send && request.opcode != Opcode::send) || !request.alone() ||
        !request.holds(packet.payload.size()) || admit(packet, settings_) != Code::ok || arrivals_.full()) {
        return false;
    }
    const MatchHeader header = match_header_of(peer, standard, request, packet);
    Receive* const receive = matcher_.find(header);
    if (receive == nullptr) return false;
    Arrival* arrival = &add_arrival(header, 0, false);
    arrival->place = matcher_.take(*receive, header.length);
    return go_on(arrival, request, packet.payload, true) == Code::ok;
}

void Messages::keep_header(Arrival& arrival, std::uint64_t key, Receive* receive) {
    arrival.key = key;
    by_key_.insert(hash_of(arrival.match_header.peer, key), arrival);
    if (receive != nullptr) {
        match(arrival, *receive);
    } else {
        waiting_.add(arrival);
    }
}

Messages::Code Messages::go_on(Arrival*& incoming, const Request& request, Bytes payload, bool in_order) {
    if (incoming == nullptr) return shut_ ? Code::bad_pid : Code::bad_address;
    Arrival& arrival = *incoming;
    MatchHeader& header = arrival.match_header;
    const std::uint32_t rest = header.length - arrival.received;
    if (payload.size() > rest) return Code::bad_address;
    if (in_order ? request.message_offset != arrival.received || request.last != (payload.size() == rest)
                 : !request.holds(payload.size()))
        return Code::bad_address;
    arrival.unexpected ? UnexpectedBuffer::append(arrival.text, arrival.received, payload)
                       : copy_into(arrival.place, request.message_offset, payload);
    arrival.received += static_cast<std::uint32_t>(payload.size());
    if (request.has_value) {
        header.value = request.value;
        header.flags |= SPINDRIFT_HAS_VALUE;
    }
    if (payload.size() != rest) return Code::ok;

    incoming = nullptr;
    if (!arrival.unexpected) {
        finish(arrival, SPINDRIFT_OK);
    } else if (Receive* receive = request.first ? nullptr : matcher_.find(header)) {
        match(arrival, *receive);
    } else {
        waiting_.add(arrival);
    }
    return Code::ok;
}

Messages::Code Messages::take_signal(const TargetState& state, const Request& request, pds::Response& response,
                                     Time now) {
    if (state.standard && !request.has_value) return Code::ok;
    if (!request.has_value) {
        // An extension: a watcher is told our age in milliseconds, rounded up, from which it can tell a restart.
        const auto age =
            std::chrono::duration_cast<std::chrono::milliseconds>(settings_.latest(now) - settings_.opened).count() + 1;
        response.length = static_cast<std::uint32_t>(age <= UINT32_MAX ? age : 0);
        return shut_ ? Code::bad_pid : Code::ok;
    }
    if (request.value != kStillWaiting) {
        initiator_.take_receipt(state.peer, request.key, request.value == kReceived);
        return Code::ok;
    }
    return knows(state.peer, request.key) ? Code::ok : Code::no_match;
}

bool Messages::knows(spindrift_peer peer, std::uint64_t key) const {
    const auto named = [&](const Arrival& each) { return each.key == key && each.match_header.peer == peer; };
    return by_key_.find(hash_of(peer, key), named) != nullptr;
}

void Messages::abandon(TargetState& state, spindrift_status status) {
    state.skipping = false;
    if (state.incoming != nullptr) abandon(state.incoming, status);
}

void Messages::abandon(Arrival*& incoming, spindrift_status status) {
    Arrival& arrival = *std::exchange(incoming, nullptr);
    arrival.unexpected ? discard(arrival) : finish(arrival, status);
}

void Messages::post_and_search(const spindrift_op& request, Time now) {
    if ((request.flags & SPINDRIFT_PEEK) != 0) return peek(request);
    if ((request.flags & SPINDRIFT_CLAIM) != 0) return receive_claimed(request, now);
    if ((request.flags & SPINDRIFT_WATCH) != 0) watch_by(now + settings_.peer_timeout / 32);
    Receive& receive = matcher_.post(request, static_cast<std::uint32_t>(request.length), now);
    while (Arrival* arrival = waiting_.find(request)) {
        waiting_.remove(*arrival);
        if (!match(*arrival, receive)) return;
    }
}

void Messages::post_watch(const spindrift_op& request, Time now) {
    watch_by(now + settings_.peer_timeout / 32);
    matcher_.post(request, 0, now);
}

void Messages::peek(const spindrift_op& request) {
    Arrival* arrival = waiting_.find(request);
    if (arrival == nullptr)
        return completions_.end(request, describe({.queue = request.queue}, request.context, SPINDRIFT_NOT_FOUND));
    completions_.end(request, describe(arrival->match_header, request.context, SPINDRIFT_OK));
    if ((request.flags & (SPINDRIFT_CLAIM | SPINDRIFT_DISCARD)) == 0) return;
    waiting_.remove(*arrival);
    if ((request.flags & SPINDRIFT_DISCARD) != 0) return discard(*arrival);
    claimed_.emplace(request.context, arrival);
}

void Messages::receive_claimed(const spindrift_op& request, Time now) {
    const auto claim = claimed_.lower_bound(request.context);
    if (claim == claimed_.end() || claim->first != request.context)
        return completions_.end(request, describe({.queue = request.queue}, request.context, SPINDRIFT_NOT_FOUND));
    Arrival* const arrival = claimed_.extract(claim).mapped();
    if ((request.flags & SPINDRIFT_DISCARD) == 0) {
        match(*arrival, matcher_.post(request, static_cast<std::uint32_t>(request.length), now));
        return;
    }
    completions_.end(request, describe(arrival->match_header, request.context, SPINDRIFT_OK));
    discard(*arrival);
}

// For a message that is here in full, or is a rendezvous. Gives whether the receive takes more.
bool Messages::match(Arrival& arrival, Receive& receive) {
    arrival.place = matcher_.take(receive, arrival.match_header.length);
    const bool takes_more = receive.open;
    stop_waiting(arrival, arrival.place.bytes);
    if (arrival.restart != Arrival::Restart::none) arrival.restart = Arrival::Restart::asking;
    if (arrival.key == 0 || (arrival.place.bytes.empty() && arrival.restart == Arrival::Restart::none)) {
        finish(arrival, SPINDRIFT_OK);
    } else {
        internals_.push_back(arrival);
    }
    return takes_more;
}

void Messages::discard(Arrival& arrival) {
    stop_waiting(arrival, {});
    if (arrival.restart == Arrival::Restart::none || shut_) return retire(arrival);
    // Only a restart ends a deferred send. Its bytes then go nowhere.
    arrival.restart = Arrival::Restart::asking;
    internals_.push_back(arrival);
}

void Messages::stop_waiting(Arrival& arrival, MutableBytes into) {
    if (!std::exchange(arrival.unexpected, false)) return;
    buffer_.take(arrival.text, into);
    --unexpected_;
    whole_ -= arrival.key == 0 ? 1 : 0;
}

void Messages::finish(Arrival& arrival, spindrift_status status) {
    if (arrival.place.receive == nullptr) return release(arrival);
    if (arrival.restart != Arrival::Restart::none) arrival.restart = Arrival::Restart::over;
    arrival.status = static_cast<std::uint8_t>(status);
    const bool must_queue = arrival.place.receive->is_multi() && has_backlog();
    if (must_queue || !matcher_.complete(arrival.place, arrival.match_header, status))
        return unreported_.push_back(arrival);
    retire(arrival);
}

void Messages::report_backlog() {
    while (Arrival* arrival = unreported_.front()) {
        if (!matcher_.complete(arrival->place, arrival->match_header, static_cast<spindrift_status>(arrival->status)))
            return;
        unreported_.remove(*arrival);
        retire(*arrival);
    }
}

// A rendezvous stays until its sender has the receipt, or that sender's next question could find it gone.
void Messages::retire(Arrival& arrival) {
    if (arrival.key == 0 || arrival.restart != Arrival::Restart::none || shut_ ||
        arrival.status == SPINDRIFT_PEER_TIMEOUT || arrival.status == SPINDRIFT_PEER_GONE)
        return release(arrival);
    arrival.fetched = true;
    ++receipts_owed_;
    internals_.push_back(arrival);
}

void Messages::release(Arrival& arrival) {
    if (arrival.key != 0) by_key_.remove(hash_of(arrival.match_header.peer, arrival.key), arrival);
    receipts_owed_ -= arrival.fetched ? 1 : 0;
    --source_of(arrival.match_header.peer).arrivals;
    arrivals_.release(arrival);
}

// A peer may have a fifth of the room, and the questions to watched peers half, so that a silent one does not hold up
// the messages of others.
std::optional<spindrift_op> Messages::take_internal(std::uint32_t room) {
    if (room == 0) return std::nullopt;
    if (!unasked_.empty() && watched_.size() - unasked_.size() < room) {
        const spindrift_peer peer = unasked_.back();
        unasked_.pop_back();
        return spindrift_op{.verb = kSignal, .flags = kInternal, .peer = peer, .context = kAsksPeer | peer};
    }
    Arrival* arrival = nullptr;
    while ((arrival = internals_.pop_front()) != nullptr && 4 * source_of(arrival->match_header.peer).internals >= room)
        source_of(arrival->match_header.peer).parked.push_back(*arrival);
    if (arrival == nullptr) return std::nullopt;

    ++source_of(arrival->match_header.peer).internals;
    spindrift_op internal{.verb = SPINDRIFT_READ,
                          .traffic_class = arrival->traffic_class,
                          .flags = kInternal,
                          .peer = arrival->match_header.peer,
                          .key = arrival->key,
                          .context = arrivals_.index_of(*arrival)};
    if (arrival->restart != Arrival::Restart::none) {
        // We give no token of our own, and ask for all of it, in the name of its sender.
        internal.verb = kReadyToRestart;
        internal.key = static_cast<std::uint32_t>(arrival->key);
        internal.offset = arrival->match_header.length;
        internal.value = arrival->offset;
    } else if (arrival->fetched) {
        internal.verb = kSignal;
        internal.flags |= SPINDRIFT_HAS_VALUE;
        internal.value = arrival->status == SPINDRIFT_OK ? kReceived : kNotReceived;
    } else {
        internal.buffer = arrival->place.bytes.data();
        internal.length = arrival->place.bytes.size();
        internal.offset = arrival->offset;
    }
    return internal;
}

void Messages::internal_ended(std::uint64_t context, spindrift_status status, Time now) {
    if (const std::optional<spindrift_peer> peer = asked_peer(context)) {
        watched_.erase(std::ranges::lower_bound(watched_, *peer));
        return;
    }
    Arrival& arrival = arrivals_[static_cast<std::uint32_t>(context)];
    Source& source = source_of(arrival.match_header.peer);
    if (status == SPINDRIFT_PEER_TIMEOUT) give_up_on(arrival.match_header.peer, status);
    --source.internals;
    for (int more = 0; more < 2 && !source.parked.empty(); ++more) internals_.push_back(*source.parked.pop_front());
    // The PDC may just be from the sender's last life. A read or a receipt does no harm twice.
    if (status == SPINDRIFT_PEER_RESET && !std::exchange(arrival.reset, true)) return internals_.push_back(arrival);
    arrival.reset = false;
    if (arrival.fetched) return release(arrival);
    if (arrival.restart != Arrival::Restart::none) return await_restart(arrival, status, now);
    // A key that has gone means that the sender has withdrawn the message, or restarted.
    finish(arrival, status == SPINDRIFT_BAD_KEY ? SPINDRIFT_REMOTE_ERROR : status);
}

// Or each of a dead peer's internal operations would wait its turn, and then another timeout.
void Messages::give_up_on(spindrift_peer peer, spindrift_status status) {
    for (Arrivals* arrivals : {&internals_, &source_of(peer).parked}) {
        for (Arrival* next = arrivals->front(); next != nullptr;) {
            Arrival& arrival = *std::exchange(next, next->link.next);
            if (arrival.match_header.peer != peer) continue;
            arrivals->remove(arrival);
            arrival.fetched ? release(arrival) : finish(arrival, status);
        }
    }
}

std::optional<spindrift_peer> Messages::asked_peer(std::uint64_t context) {
    return (context & kAsksPeer) != 0 ? std::optional{static_cast<spindrift_peer>(context)} : std::nullopt;
}

void Messages::fail_watchers(spindrift_peer peer, Time time, spindrift_status status) {
    matcher_.for_each_open([&](Receive& receive) {
        if (watches(receive.request) && receive.request.peer == peer && receive.posted < time)
            matcher_.stop(receive, status);
    });
}

void Messages::expire(Time now) {
    if (now < next_deadline_) return;
    if (now >= next_watch_) ask_watched_peers(now);
    give_up_restarts(now, SPINDRIFT_PEER_TIMEOUT);
}

// One look at all receives costs less than a timer for each, since nearly all are gone before it. The first question
// comes early, because a restart shows only in a peer that we have heard before.
void Messages::ask_watched_peers(Time now) {
    const Duration soon = settings_.peer_timeout / 32;
    next_watch_ = kNever;
    matcher_.for_each_open([&](const Receive& receive) {
        if (!watches(receive.request)) return;
        const bool young = now - receive.posted < soon;
        next_watch_ = std::min(next_watch_, now + (young ? soon : settings_.peer_timeout / 4) + Duration{1});
        const auto place = std::ranges::lower_bound(watched_, receive.request.peer);
        if (young || watched_.size() == watched_.capacity() ||
            (place != watched_.end() && *place == receive.request.peer))
            return;
        watched_.insert(place, receive.request.peer);
        unasked_.push_back(receive.request.peer);
    });
}

void Messages::shut_down() {
    shut_ = true;
    matcher_.for_each_open([&](Receive& receive) { matcher_.stop(receive, SPINDRIFT_CLOSED); });
    give_up_restarts(kNever, SPINDRIFT_CLOSED);
    waiting_.take_all([&](Arrival& arrival) { discard(arrival); });
    for (const auto& [context, arrival] : std::exchange(claimed_, {})) discard(*arrival);
}

}  // namespace spindrift::ses
