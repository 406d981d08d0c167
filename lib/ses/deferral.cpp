// The part of Messages that puts off an unexpected message in UET's own ways: by deferring it until a ready-to-restart,
// or by refusing it and closing its generation.
#include "ses/messages.hpp"

namespace spindrift::ses {

using Restart = Arrival::Restart;

// Generations are checked only once we have closed one, since no sender's is known before.
Messages::Code Messages::check_generation(TargetState& state, const Request& request,
                                          const wire::Packet& packet) const {
    const Generation& generation = generation_of(state, request);
    if (!generation.in_use || packet.ses_request().generation() == generation.number) return Code::ok;
    return generation.closed_at == static_cast<std::uint16_t>(receives_posted_) ? Code::disabled_generation
                                                                                : Code::bad_generation;
}

// On an ordered PDC, what its sender has sent behind it must be refused too.
Messages::Code Messages::refuse_unexpected(TargetState& state, const Request& request,
                                           const wire::Packet& packet) const {
    if (state.ordered) {
        generation_of(state, request) = {true, static_cast<std::uint8_t>(packet.ses_request().generation() + 1),
                                         static_cast<std::uint16_t>(receives_posted_)};
    }
    return Code::no_match;
}

// A token may come round while an old header is still here, so the rest must agree too.
Arrival* Messages::find_deferred(const MatchHeader& header, const Request& request) const {
    return by_key_.find(hash_of(header.peer, token_key(request)), [&](const Arrival& each) {
        const MatchHeader& kept = each.match_header;
        return each.key == token_key(request) && each.restart != Restart::none && each.restart != Restart::over &&
               kept.peer == header.peer && kept.tag == header.tag && kept.length == header.length &&
               kept.queue == header.queue && kept.peer_queue == header.peer_queue &&
               ((kept.flags ^ header.flags) & SPINDRIFT_TAGGED) == 0;
    });
}

// Gives the restart its place. It may have overtaken the ACK of our ready-to-restart, which then still needs the
// header.
Arrival& Messages::take_over(Arrival& deferred) {
    const MatchHeader header = deferred.match_header;
    const Place place = std::exchange(deferred.place, {});
    const std::uint8_t traffic_class = deferred.traffic_class;
    if (std::exchange(deferred.restart, Restart::over) == Restart::awaited) {
        awaited_.remove(deferred);
        release(deferred);
    }
    Arrival& arrival = add_arrival(header, traffic_class, false);
    arrival.place = place;
    return arrival;
}

// Our ready-to-restart has ended. A second one could make a sender repeat its message, so a silent one is given up.
void Messages::await_restart(Arrival& arrival, spindrift_status status, Time now) {
    if (arrival.restart == Restart::over) return release(arrival);
    if (status != SPINDRIFT_OK) return finish(arrival, status < SPINDRIFT_CANCELLED ? SPINDRIFT_REMOTE_ERROR : status);
    if (shut_) return finish(arrival, SPINDRIFT_CLOSED);
    const Time until = now + 2 * settings_.peer_timeout;
    arrival.restart = Restart::awaited;
    arrival.offset = nanoseconds_of(until);
    awaited_.push_back(arrival);
    next_deadline_ = std::min(next_deadline_, until);
}

void Messages::give_up_restarts(Time until, spindrift_status status) {
    while (!awaited_.empty() && time_at(awaited_.front()->offset) <= until) finish(*awaited_.pop_front(), status);
    next_deadline_ = std::min(next_watch_, awaited_.empty() ? kNever : time_at(awaited_.front()->offset));
}

}  // namespace spindrift::ses
