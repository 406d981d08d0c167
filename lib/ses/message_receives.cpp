#include "ses/message_receives.hpp"

#include "ses/validate.hpp"

namespace spindrift::ses {

spindrift_completion describe(const MatchHeader& message, std::uint64_t context, spindrift_status status) {
    return {.context = context,
            .value = message.value,
            .tag = message.tag,
            .length = status == SPINDRIFT_OK || status == SPINDRIFT_TOO_LONG ? message.length : 0,
            .peer = message.peer,
            .status = static_cast<std::uint16_t>(status),
            .verb = SPINDRIFT_MESSAGE_RECEIVE,
            .flags = message.flags,
            .queue = message.queue,
            .peer_queue = message.peer_queue};
}

MessageReceive& MessageReceives::post(const spindrift_op& request, Time now) {
    MessageReceive& receive = *pool_.acquire(request, now);
    open_.add(receive);
    by_context_.add(receive);
    timers_.arm_by(receive, deadline_of(request, now));
    return receive;
}

void MessageReceives::close(MessageReceive& receive) {
    open_.remove(receive);
    receive.open = false;
    timers_.disarm(receive);
}

Place MessageReceives::take(MessageReceive& receive, std::uint32_t length) {
    const spindrift_op& request = receive.request;
    const MutableBytes rest =
        MutableBytes{static_cast<std::byte*>(request.buffer), request.length}.subspan(receive.used);
    const Place place{&receive, rest.first(std::min<std::size_t>(length, rest.size()))};
    receive.used += static_cast<std::uint32_t>(place.bytes.size());
    ++receive.filling;
    if (!place.is_multi() || request.length - receive.used < std::max<std::uint64_t>(request.offset, 1)) close(receive);
    return place;
}

bool MessageReceives::complete(const Place& place, const MatchHeader& message, spindrift_status status) {
    MessageReceive& receive = *place.receive;
    const spindrift_op& request = receive.request;
    if (status == SPINDRIFT_OK && place.bytes.size() < message.length) status = SPINDRIFT_TOO_LONG;
    spindrift_completion completion = describe(message, request.context, status);
    if (place.is_multi()) completion.offset = place.bytes.data() - static_cast<std::byte*>(request.buffer);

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

bool MessageReceives::cancel(std::uint64_t context) {
    bool found = false;
    by_context_.for_each(context, [&](MessageReceive& receive) {
        found |= receive.open;
        if (receive.open) stop(receive, SPINDRIFT_CANCELLED);
        return false;
    });
    return found;
}

void MessageReceives::stop(MessageReceive& receive, spindrift_status status) {
    close(receive);
    receive.stopped = static_cast<std::uint8_t>(status);
    if (receive.filling == 0) end_stopped(receive);
}

void MessageReceives::end_stopped(MessageReceive& receive) {
    const spindrift_op& request = receive.request;
    const MatchHeader wanted{.peer = request.peer,
                             .queue = request.queue,
                             .peer_queue = request.peer_queue,
                             .flags = static_cast<std::uint8_t>(request.flags & SPINDRIFT_TAGGED)};
    completions_.end(request, describe(wanted, request.context, static_cast<spindrift_status>(receive.stopped)));
    pool_.release(receive);
}

void MessageReceives::expire(Time now) {
    timers_.expire(now, [&](MessageReceive& receive, Time) { stop(receive, SPINDRIFT_TIMED_OUT); });
}

}  // namespace spindrift::ses
