#include "ses/messages.hpp"

#include "ses/initiator.hpp"

namespace spindrift::ses {
namespace {

using wire::Opcode;

constexpr std::uint64_t kLeastRoom = 8 * SPINDRIFT_EAGER_LIMIT;
constexpr std::uint32_t kFewWaiting = 4;
constexpr std::uint64_t kAsksPeer = std::uint64_t{1} << 32;  // in an errand's context; otherwise that names an arrival

// A quarter of the room is for headers, and the rest for bytes.
std::uint64_t quarter_of_room(const Settings& settings) { return std::max(settings.unexpected_bytes, kLeastRoom) / 4; }

constexpr bool is_tagged(Opcode opcode) {
    return opcode >= Opcode::tagged_send && opcode <= Opcode::deferrable_tagged_send;
}
constexpr bool is_send(Opcode opcode) {
    return opcode >= Opcode::send && opcode <= Opcode::deferrable_tagged_send && opcode != Opcode::datagram_send;
}

Heading heading_of(const Inbox& inbox, const Request& request, const wire::Packet& packet) {
    const bool tagged = is_tagged(request.opcode);
    return {.tag = tagged ? request.key : 0,
            .value = request.value,
            .length = request.length,
            .peer = inbox.peer,
            .queue = packet.ses_request().resource_index(),
            .peer_queue = sending_queue(packet),
            .flags = static_cast<std::uint8_t>((tagged ? SPINDRIFT_TAGGED : 0) |
                                               (request.has_value ? SPINDRIFT_HAS_VALUE : 0))};
}

void copy_into(const Place& place, std::size_t offset, Bytes payload) {
    if (offset >= place.bytes.size()) return;
    wire::copy_payload(place.bytes.data() + offset,
                       payload.first(std::min(payload.size(), place.bytes.size() - offset)));
}

}  // namespace

Messages::Messages(const Settings& settings, Initiator& initiator, Completions& completions, Counters& counters,
                   std::uint64_t salt)
    : settings_{settings},
      initiator_{initiator},
      completions_{completions},
      counters_{counters},
      receives_{settings.operations, completions},
      most_unexpected_{static_cast<std::uint32_t>(quarter_of_room(settings) / sizeof(Arrival))},
      arrivals_{most_unexpected_ + settings.operations},
      spool_{3 * quarter_of_room(settings)},
      salt_{salt},
      by_key_{settings.operations} {
    watched_.reserve(settings.connections);
    unasked_.reserve(settings.connections);
}

bool Messages::owns(const Inbox& inbox, const wire::Packet& packet) {
    const Opcode opcode = packet.ses_request().opcode();
    return is_send(opcode) || is_signal(packet) || (opcode == Opcode::message_error && inbox.in_message);
}

Verdict Messages::execute(Inbox& inbox, const wire::Packet& packet, pds::Response& response) {
    const Request request = request_of(packet);
    if (request.first) abandon(inbox, SPINDRIFT_REMOTE_ERROR);
    std::optional<Code> code = admit(packet, settings_);
    if (code == Code::ok) {
        code = request.opcode == Opcode::message_error ? Code::initiator_error
               : request.opcode == Opcode::no_op       ? take_signal(inbox, request)
               : request.first                         ? begin(inbox, request, packet)
                                                       : go_on(inbox, request, packet.payload);
    }
    if (!code) {
        ++counters_.messages_pushed_back;
        return Verdict::busy;
    }
    if (code != Code::ok || request.last) abandon(inbox, SPINDRIFT_REMOTE_ERROR);
    inbox.in_message = !request.last;
    response = {.header = wire::NextHeader::response, .code = *code, .message_id = request.message_id};
    return code == Code::ok ? Verdict::done : Verdict::guaranteed;
}

// The last quarter of the room is for peers with few messages here, so that one flood does not shut out all others.
bool Messages::has_room_to_wait(spindrift_peer peer, std::uint32_t bytes) const {
    const bool modest = waiting_from_[peer % waiting_from_.size()] < kFewWaiting && bytes <= SPINDRIFT_EAGER_LIMIT;
    const std::uint32_t quarters = modest ? 4 : 3;
    return unexpected_ < most_unexpected_ / 4 * quarters && spool_.fits(bytes, quarters);
}

// Gives nothing if the sender must try again.
std::optional<Messages::Code> Messages::begin(Inbox& inbox, const Request& request, const wire::Packet& packet) {
    if (shut_) return Code::bad_pid;
    const bool rendezvous = wire::is_rendezvous(request.opcode);
    if (rendezvous ? !request.last || packet.rendezvous().key() == 0 : !request.holds(packet.payload.size()))
        return Code::bad_address;
    if (rendezvous && knows(inbox.peer, packet.rendezvous().key())) return Code::bad_key;
    const Heading heading = heading_of(inbox, request, packet);
    inbox.peer_reported = true;
    MessageReceive* receive = receives_.find(heading);
    if (receive != nullptr && request.last && !rendezvous && (receive->request.flags & SPINDRIFT_MULTI) == 0) {
        const Place place = receives_.take(*receive, heading.length);
        copy_into(place, 0, packet.payload);
        receives_.complete(place, heading, SPINDRIFT_OK);
        return Code::ok;
    }

    const std::uint32_t bytes = rendezvous ? 0 : heading.length;
    if (arrivals_.full() || (receive == nullptr && !has_room_to_wait(heading.peer, bytes))) return std::nullopt;
    Arrival& arrival = *arrivals_.acquire(heading);
    arrival.traffic_class = inbox.traffic_class;
    if (receive == nullptr) {
        ++counters_.messages_unexpected;
        ++unexpected_;
        ++waiting_from_[heading.peer % waiting_from_.size()];
        arrival.unexpected = true;
        spool_.reserve(arrival.text, bytes);
    }
    if (!rendezvous) {
        if (receive != nullptr) arrival.place = receives_.take(*receive, heading.length);
        inbox.incoming = &arrival;
        return go_on(inbox, request, packet.payload);
    }
    // Eager bytes that another sender puts after the header are read again with the rest.
    arrival.key = packet.rendezvous().key();
    arrival.offset = packet.rendezvous().offset();
    by_key_.insert(hash_of(heading.peer, arrival.key), arrival);
    if (receive != nullptr) {
        match(arrival, *receive);
    } else {
        waiting_for(heading.queue, heading.flags).push_back(arrival);
    }
    return Code::ok;
}

Messages::Code Messages::go_on(Inbox& inbox, const Request& request, Bytes payload) {
    if (inbox.incoming == nullptr) return shut_ ? Code::bad_pid : Code::bad_address;
    Arrival& arrival = *inbox.incoming;
    const std::uint32_t rest = arrival.heading.length - arrival.received;
    if (request.message_offset != arrival.received || payload.size() > rest || request.last != (payload.size() == rest))
        return Code::bad_address;
    arrival.unexpected ? Spool::append(arrival.text, arrival.received, payload)
                       : copy_into(arrival.place, arrival.received, payload);
    arrival.received += static_cast<std::uint32_t>(payload.size());
    if (!request.last) return Code::ok;

    inbox.incoming = nullptr;
    if (!arrival.unexpected) {
        finish(arrival, SPINDRIFT_OK);
    } else if (MessageReceive* receive = request.first ? nullptr : receives_.find(arrival.heading)) {
        match(arrival, *receive);
    } else {
        waiting_for(arrival.heading.queue, arrival.heading.flags).push_back(arrival);
    }
    return Code::ok;
}

Messages::Code Messages::take_signal(const Inbox& inbox, const Request& request) {
    if (!request.has_value) return Code::ok;
    if (request.value != kStillWaiting) {
        initiator_.take_receipt(inbox.peer, request.key, request.value == kReceived);
        return Code::ok;
    }
    return knows(inbox.peer, request.key) ? Code::ok : Code::no_match;
}

bool Messages::knows(spindrift_peer peer, std::uint64_t key) const {
    const auto named = [&](const Arrival& each) { return each.key == key && each.heading.peer == peer; };
    return by_key_.find(hash_of(peer, key), named) != nullptr;
}

void Messages::abandon(Inbox& inbox, spindrift_status status) {
    if (inbox.incoming == nullptr) [[likely]]
        return;
    Arrival& arrival = *std::exchange(inbox.incoming, nullptr);
    arrival.unexpected ? discard(arrival) : finish(arrival, status);
}

void Messages::post_receive(const spindrift_op& request, Time now) {
    if ((request.flags & SPINDRIFT_PEEK) != 0) return peek(request);
    if ((request.flags & SPINDRIFT_CLAIM) != 0) return receive_claimed(request, now);
    if ((request.flags & SPINDRIFT_WATCH) != 0) next_watch_ = std::min(next_watch_, now + settings_.peer_timeout / 4);

    MessageReceive& receive = receives_.post(request, now);
    Arrivals& waiting = waiting_for(request.queue, request.flags);
    for (Arrival* next = waiting.front(); next != nullptr;) {
        Arrival& arrival = *std::exchange(next, next->link.next);
        if (!fits(request, arrival.heading)) continue;
        waiting.remove(arrival);
        if (!match(arrival, receive)) return;
    }
}

void Messages::peek(const spindrift_op& request) {
    Arrivals& waiting = waiting_for(request.queue, request.flags);
    Arrival* arrival = waiting.front();
    while (arrival != nullptr && !fits(request, arrival->heading)) arrival = arrival->link.next;
    if (arrival == nullptr)
        return completions_.end(request, describe({.queue = request.queue}, request.context, SPINDRIFT_NOT_FOUND));
    completions_.end(request, describe(arrival->heading, request.context, SPINDRIFT_OK));
    if ((request.flags & (SPINDRIFT_CLAIM | SPINDRIFT_DISCARD)) == 0) return;
    waiting.remove(*arrival);
    if ((request.flags & SPINDRIFT_DISCARD) != 0) return discard(*arrival);
    arrival->claim = request.context;
    claimed_.push_back(*arrival);
}

void Messages::receive_claimed(const spindrift_op& request, Time now) {
    Arrival* arrival = claimed_.front();
    while (arrival != nullptr && arrival->claim != request.context) arrival = arrival->link.next;
    if (arrival == nullptr)
        return completions_.end(request, describe({.queue = request.queue}, request.context, SPINDRIFT_NOT_FOUND));
    claimed_.remove(*arrival);
    if ((request.flags & SPINDRIFT_DISCARD) == 0) {
        match(*arrival, receives_.post(request, now));
        return;
    }
    completions_.end(request, describe(arrival->heading, request.context, SPINDRIFT_OK));
    discard(*arrival);
}

// For a message that is here in full, or is a rendezvous. Gives whether the receive takes more.
bool Messages::match(Arrival& arrival, MessageReceive& receive) {
    arrival.place = receives_.take(receive, arrival.heading.length);
    const bool takes_more = receive.link.linked();
    stop_waiting(arrival, arrival.place.bytes);
    if (arrival.key == 0 || arrival.place.bytes.empty()) {
        finish(arrival, SPINDRIFT_OK);
    } else {
        errands_.push_back(arrival);
    }
    return takes_more;
}

void Messages::discard(Arrival& arrival) {
    stop_waiting(arrival, {});
    retire(arrival);
}

void Messages::stop_waiting(Arrival& arrival, MutableBytes into) {
    if (!std::exchange(arrival.unexpected, false)) return;
    spool_.take(arrival.text, into);
    --unexpected_;
    --waiting_from_[arrival.heading.peer % waiting_from_.size()];
}

void Messages::finish(Arrival& arrival, spindrift_status status) {
    arrival.status = static_cast<std::uint8_t>(status);
    const bool must_queue = arrival.place.is_multi() && has_backlog();
    if (must_queue || !receives_.complete(arrival.place, arrival.heading, status))
        return unreported_.push_back(arrival);
    retire(arrival);
}

void Messages::report_backlog() {
    while (Arrival* arrival = unreported_.front()) {
        if (!receives_.complete(arrival->place, arrival->heading, static_cast<spindrift_status>(arrival->status)))
            return;
        unreported_.remove(*arrival);
        retire(*arrival);
    }
}

// A rendezvous stays until its sender has the receipt, or that sender's next question could find it gone.
void Messages::retire(Arrival& arrival) {
    if (arrival.key == 0 || shut_ || arrival.status == SPINDRIFT_PEER_TIMEOUT) return release(arrival);
    arrival.fetched = true;
    ++receipts_owed_;
    errands_.push_back(arrival);
}

void Messages::release(Arrival& arrival) {
    if (arrival.key != 0) by_key_.remove(hash_of(arrival.heading.peer, arrival.key), arrival);
    receipts_owed_ -= arrival.fetched ? 1 : 0;
    arrivals_.release(arrival);
}

spindrift_op Messages::next_errand() const {
    const Arrival* arrival = errands_.front();
    if (!unasked_.empty())
        return {.verb = kSignal, .flags = kErrand, .peer = unasked_.back(), .context = kAsksPeer | unasked_.back()};
    spindrift_op errand{.verb = SPINDRIFT_READ,
                        .traffic_class = arrival->traffic_class,
                        .flags = kErrand,
                        .peer = arrival->heading.peer,
                        .key = arrival->key,
                        .context = arrivals_.index_of(*arrival)};
    if (arrival->fetched) {
        errand.verb = kSignal;
        errand.flags |= SPINDRIFT_HAS_VALUE;
        errand.value = arrival->status == SPINDRIFT_OK ? kReceived : kNotReceived;
    } else {
        errand.buffer = arrival->place.bytes.data();
        errand.length = arrival->place.bytes.size();
        errand.offset = arrival->offset;
    }
    return errand;
}

void Messages::errand_posted() { unasked_.empty() ? errands_.remove(*errands_.front()) : unasked_.pop_back(); }

void Messages::errand_ended(std::uint64_t context, spindrift_status status) {
    if ((context & kAsksPeer) == 0) {
        Arrival& arrival = arrivals_[static_cast<std::uint32_t>(context)];
        if (status == SPINDRIFT_PEER_TIMEOUT) give_up_on(arrival.heading.peer, status);
        if (arrival.fetched) return release(arrival);
        // A key that has gone means that the sender has withdrawn the message, or restarted.
        return finish(arrival, status == SPINDRIFT_BAD_KEY ? SPINDRIFT_REMOTE_ERROR : status);
    }
    const auto peer = static_cast<spindrift_peer>(context);
    watched_.erase(std::ranges::lower_bound(watched_, peer));
    if (status == SPINDRIFT_OK || status == SPINDRIFT_PEER_RESET) return;
    receives_.stop_if(status, [&](const spindrift_op& request) {
        return (request.flags & SPINDRIFT_WATCH) != 0 && request.peer == peer;
    });
}

// Or each of a dead peer's errands would keep room from the others for another timeout.
void Messages::give_up_on(spindrift_peer peer, spindrift_status status) {
    for (Arrival* next = errands_.front(); next != nullptr;) {
        Arrival& arrival = *std::exchange(next, next->link.next);
        if (arrival.heading.peer != peer) continue;
        errands_.remove(arrival);
        arrival.fetched ? release(arrival) : finish(arrival, status);
    }
}

// One look at all receives costs less than a timer for each, since nearly all are gone before it.
void Messages::watch(Time now) {
    next_watch_ = kNever;
    receives_.for_each_open([&](MessageReceive& receive) {
        if ((receive.request.flags & SPINDRIFT_WATCH) == 0) return;
        next_watch_ = now + settings_.peer_timeout / 4 + Duration{1};
        if (!std::exchange(receive.overdue, true) || watched_.size() == watched_.capacity()) return;
        const auto place = std::ranges::lower_bound(watched_, receive.request.peer);
        if (place != watched_.end() && *place == receive.request.peer) return;
        watched_.insert(place, receive.request.peer);
        unasked_.push_back(receive.request.peer);
    });
}

void Messages::expire(Time now) {
    receives_.expire(now);
    if (next_watch_ <= now) watch(now);
}

std::size_t Messages::cancel(std::uint64_t context) {
    return receives_.stop_if(SPINDRIFT_CANCELLED,
                             [&](const spindrift_op& request) { return request.context == context; });
}

void Messages::shut_down() {
    shut_ = true;
    receives_.stop_if(SPINDRIFT_CLOSED, [](const spindrift_op&) { return true; });
    const auto discard_all = [&](Arrivals& arrivals) {
        while (Arrival* arrival = arrivals.pop_front()) discard(*arrival);
    };
    std::ranges::for_each(waiting_, discard_all);
    discard_all(claimed_);
}

}  // namespace spindrift::ses
