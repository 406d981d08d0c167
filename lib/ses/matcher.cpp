#include "ses/matcher.hpp"

namespace spindrift::ses {

void Matcher::close(Receive& receive) {
    ordered_.remove(receive);
    receive.open = false;
    timers_.disarm(receive);
}

Place Matcher::take(Receive& receive, std::uint32_t length) {
    const spindrift_op& request = receive.request;
    const MutableBytes rest =
        MutableBytes{static_cast<std::byte*>(request.buffer), request.length}.subspan(receive.used);
    const Place place{&receive, rest.first(std::min<std::size_t>(length, rest.size()))};
    receive.used += static_cast<std::uint32_t>(place.bytes.size());
    ++receive.filling;
    if (!receive.is_multi() || request.length - receive.used < std::max<std::uint64_t>(request.offset, 1))
        close(receive);
    return place;
}

bool Matcher::complete(const Place& place, const MatchHeader& message, spindrift_status status) {
    Receive& receive = *place.receive;
    const spindrift_op& request = receive.request;
    if (status == SPINDRIFT_OK && place.bytes.size() < message.length) status = SPINDRIFT_TOO_LONG;
    spindrift_completion completion = describe(message, request.context, status);
    if (receive.is_multi()) completion.offset = place.bytes.data() - static_cast<std::byte*>(request.buffer);

    const bool finished = receive.filling == 1 && !receive.open;
    if (finished && receive.stopped == SPINDRIFT_OK) {
        completions_.end(request, completion);
        pool_.release(receive);
        return true;
    }
    if (status != SPINDRIFT_OK || (request.flags & SPINDRIFT_QUIET) == 0) {
        if (!completions_.has_notification_room()) return false;
        completion.flags |= SPINDRIFT_MORE;
        completions_.notify(completion);
    }
    completions_.count(request.counter, status == SPINDRIFT_OK);
    --receive.filling;
    if (finished) end_stopped(receive);
    return true;
}

void Matcher::match(Receive*& holder) {
    holder = unordered_.pop_front();
    if (holder != nullptr) holder->holder = &holder;
}

void Matcher::fill(Receive& receive, std::uint32_t offset, Bytes data) {
    if (has_pieces(receive.request)) return receive.cursor.scatter(pieces_of(receive.request), offset, data);
    memory::copy_in(receive.request.buffer, offset, data);
}

void Matcher::put_back(Receive& receive) {
    *std::exchange(receive.holder, nullptr) = nullptr;
    unordered_.push_front(receive);
}

void Matcher::complete(Receive& receive, spindrift_completion completion) {
    completion.context = receive.request.context;
    completion.verb = receive.request.verb;
    completions_.end(receive.request, completion);
    if (receive.holder != nullptr) *receive.holder = nullptr;
    unordered_.discard(receive);
    timers_.disarm(receive);
    pool_.release(receive);
}

bool Matcher::cancel(std::uint64_t context) {
    bool found = false;
    by_context_.for_each(context, [&](Receive& receive) {
        found |= receive.open;
        if (receive.open) stop(receive, SPINDRIFT_CANCELLED);
        return false;
    });
    return found;
}

void Matcher::stop(Receive& receive, spindrift_status status) {
    if (receive.request.verb != SPINDRIFT_MESSAGE_RECEIVE)
        return complete(receive, {.peer = names_peer(receive.request) ? receive.request.peer : 0,
                                  .status = static_cast<std::uint16_t>(status)});
    close(receive);
    receive.stopped = static_cast<std::uint8_t>(status);
    if (receive.filling == 0) end_stopped(receive);
}

void Matcher::end_stopped(Receive& receive) {
    const spindrift_op& request = receive.request;
    const MatchHeader wanted{.peer = request.peer,
                             .queue = request.queue,
                             .peer_queue = request.peer_queue,
                             .flags = static_cast<std::uint8_t>(request.flags & SPINDRIFT_TAGGED)};
    completions_.end(request, describe(wanted, request.context, static_cast<spindrift_status>(receive.stopped)));
    pool_.release(receive);
}

void Matcher::expire(Time now) {
    timers_.expire(now, [&](Receive& receive, Time) { stop(receive, SPINDRIFT_TIMED_OUT); });
}

}  // namespace spindrift::ses
