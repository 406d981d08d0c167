#include "engine/posting.hpp"

namespace spindrift::engine {

// `room` is how many more operations max-operations allows, and is negative while the reserve is in use.
bool Posting::reserve_admits(const ses::Ordering* ordering, std::int64_t room) const {
    return ses_.initiator.reserve_admits(ordering, static_cast<std::uint32_t>(most_operations_ - room));
}

[[gnu::noinline]] Posted Posting::post_receives(std::span<const spindrift_op> requests, std::uint32_t size,
                                                std::int64_t room, Time now) {
    const spindrift_op& first = requests.front();
    if (room <= 0 && !reserve_admits(nullptr, room)) return {0, SPINDRIFT_TRY_AGAIN};
    if (ses::names_peer(first)) {
        Peer* peer = peers_.find(first.peer);
        if (peer == nullptr || peer->removed) return {0, SPINDRIFT_INVALID_ARGUMENT};
        peer->know(Peer::Known::named);
    }
    ses::Sublayer& ses = ses_;
    if (first.verb != SPINDRIFT_MESSAGE_RECEIVE) {
        ses.completions.claim_operation();
        first.verb == SPINDRIFT_RECEIVE ? static_cast<void>(ses.matcher.post(first, size, now))
                                        : ses.messages.post_watch(first, now);
        return {1, SPINDRIFT_OK};
    }
    const auto most = std::min(requests.size(), static_cast<std::size_t>(std::max<std::int64_t>(room, 1)));
    std::size_t count = 0;
    do {
        ses.completions.claim_operation();
        ses.messages.post_receive(requests[count], now);
    } while (++count < most && ses::is_alike(requests[count], first));
    return {count, SPINDRIFT_OK};
}

[[gnu::always_inline]] inline Posted Posting::post_requests(std::span<const spindrift_op> requests, std::uint32_t size,
                                                            std::int64_t room, Time now) {
    const spindrift_op& first = requests.front();
    Peer* peer = peers_.find(first.peer);
    if (peer == nullptr || (size > payload_mtu_ && first.verb == SPINDRIFT_DATAGRAM_SEND))
        return {0, SPINDRIFT_INVALID_ARGUMENT};
    if (room <= 0 && !reserve_admits(&peer->ordering, room)) [[unlikely]]
        return {0, SPINDRIFT_TRY_AGAIN};

    const bool waits = peer->ordering.backlog != nullptr || first.verb == SPINDRIFT_FENCE;
    ses::SendQueue* const send_queue = waits ? nullptr : map_.find_queue(*peer, first, size, now);
    if (send_queue == nullptr) [[unlikely]] {
        if (peer->removed) return {0, SPINDRIFT_INVALID_ARGUMENT};
        if (is_stopped()) return {0, SPINDRIFT_DOMAIN_STOPPED};
        peer->know(Peer::Known::used);
    }
    ses::Sublayer& ses = ses_;
    if (ses.timelines) [[unlikely]] {
        const Duration held = send_queue != nullptr ? send_queue->pdc->ccc().time_held(now) : Duration{0};
        ses.timelines->posted(ses.initiator.next_index(), held, now);
    }
    ses.completions.claim_operation();
    ses.initiator.post(first, size, send_queue, peer->ordering, now);
    if (requests.size() == 1 || send_queue == nullptr || room <= 1) return {1, SPINDRIFT_OK};

    const std::size_t alike = ses.initiator.post_alike(requests, static_cast<std::size_t>(room - 1), *send_queue, now);
    ses.completions.claim_operation(static_cast<std::uint32_t>(alike));
    return {1 + alike, SPINDRIFT_OK};
}

Posted Posting::post(std::span<const spindrift_op> operations, Poster poster, Time now) {
    ses::Completions& completions = ses_.completions;
    ses_.initiator.set_polled(poster.polled);
    const std::int64_t most = poster.accepted ? UINT32_MAX : std::int64_t{most_operations_} - poster.unpolled;
    std::span<const spindrift_op> rest = operations;
    spindrift_status status = SPINDRIFT_OK;
    while (!rest.empty() && status == SPINDRIFT_OK) {
        const spindrift_op& request = rest.front();
        const std::optional<std::uint32_t> size = ses::validated_size(request);
        if (!size || (request.counter != 0 && completions.find_counter(request.counter) == nullptr)) [[unlikely]] {
            status = SPINDRIFT_INVALID_ARGUMENT;
        } else if (shut_) [[unlikely]] {
            status = SPINDRIFT_CLOSED;
        } else {
            const std::int64_t room = most - completions.operations();
            const Posted posted = ses::is_receive(request) ? post_receives(rest, *size, room, now)
                                                           : post_requests(rest, *size, room, now);
            rest = rest.subspan(posted.accepted);
            status = posted.status;
        }
    }
    catch_up(now);
    return {operations.size() - rest.size(), status};
}

void Posting::end_internal(const ses::Initiator::EndedInternal& internal, Time now) {
    ses_.messages.internal_ended(internal.context, internal.status, now);
    const std::optional<spindrift_peer> asked = ses::Messages::asked_peer(internal.context);
    if (!asked || internal.status == SPINDRIFT_PEER_RESET) return;  // the next question will tell
    // A peer that has never been heard may just be late to start.
    Peer* const peer = peers_.find(*asked);
    if (peer == nullptr) return;  // it has been removed
    Time& alive_by = peer->alive_by;
    const Duration grace = alive_by < internal.posted ? Duration{0} : ses_.settings.peer_timeout / 4;
    // A standard peer shows that it lives by any answer, and tells no age.
    if (peer->standard && internal.status < SPINDRIFT_CANCELLED) return;
    if (internal.status != SPINDRIFT_OK)
        return ses_.messages.fail_watchers(*asked, internal.posted - grace, internal.status);
    // It does not tell its age, or it has a life, which shows a restart without trusting a clock.
    if (internal.answer == 0 || peer->address.life != 0) return;
    // The age is rounded up, and the two clocks may differ in pace by a thousandth.
    const Duration most = std::chrono::milliseconds{internal.answer};
    const Duration least = most - std::chrono::milliseconds{1};
    const Time earliest_start = internal.posted - most - most / 1000;
    if (alive_by < earliest_start) ses_.messages.fail_watchers(*asked, earliest_start, SPINDRIFT_PEER_RESET);
    alive_by = std::min(alive_by, ses_.settings.latest(now) - least + least / 1000);
}

// Gives whether there was one that need not wait.
bool Posting::post_internal(Time now) {
    const std::optional<spindrift_op> internal = ses_.messages.take_internal(ses_.initiator.free_internals());
    if (!internal) return false;
    Peer* const peer = peers_.find(internal->peer);
    if (!shut_ && !is_stopped() && peer != nullptr) {
        ses_.initiator.post_internal(*internal, peer->ordering, now);
    } else {
        const spindrift_status why = shut_          ? SPINDRIFT_CLOSED
                                     : is_stopped() ? SPINDRIFT_DOMAIN_STOPPED
                                                    : SPINDRIFT_PEER_GONE;
        end_internal({internal->context, why, now}, now);
    }
    return true;
}

void Posting::refuse(const spindrift_op& request, spindrift_status status, Time now) {
    ses_.completions.claim_operation();
    ses_.completions.end(request, {.context = request.context,
                                   .peer = request.peer,
                                   .status = static_cast<std::uint16_t>(status),
                                   .verb = request.verb,
                                   .flags = static_cast<std::uint8_t>(request.flags & SPINDRIFT_TAGGED),
                                   .queue = request.queue,
                                   .peer_queue = request.peer_queue});
    Peer* peer = ses::is_receive(request) ? nullptr : peers_.find(request.peer);
    if (peer == nullptr) return;
    peer->know(Peer::Known::used);
    ses_.initiator.note_refusal(request, peer->ordering, now);
    catch_up(now);
}

void Posting::start_pending(Time now) {
    ses::Initiator& initiator = ses_.initiator;
    do {
        while (initiator.has_ended_internal()) end_internal(initiator.take_ended_internal(), now);
        while (ses_.messages.has_internal() && post_internal(now)) {
        }
        while (ses::Backlog* backlog = initiator.take_woken_backlog()) {
            map_.start_waiting(*backlog, now);
            map_.carry_out_fates(now);
        }
    } while (initiator.has_ended_internal());
}

}  // namespace spindrift::engine
