#include "engine/posting.hpp"

#include "engine/backlog.hpp"
#include "engine/lifecycle.hpp"
#include "engine/outbound.hpp"
#include "engine/pod.hpp"
#include "engine/security.hpp"

namespace spindrift::engine {
namespace {

bool is_receive(const spindrift_op& request) {
    return request.verb == SPINDRIFT_RECEIVE || request.verb == SPINDRIFT_MESSAGE_RECEIVE;
}

spindrift_status post_receive(Core& core, const spindrift_op& request, std::uint32_t size, Time now) {
    if ((request.flags & SPINDRIFT_FROM_PEER) != 0) {
        Peer* peer = core.peers.find(request.peer);
        if (peer == nullptr) return SPINDRIFT_INVALID_ARGUMENT;
        peer->know(Peer::Known::named);
    }
    core.completions.claim_operation();
    request.verb == SPINDRIFT_RECEIVE ? core.receives.post(request, size, now)
                                      : core.messages.post_receive(request, now);
    return SPINDRIFT_OK;
}

// `room` is how many more operations max-operations allows, and is negative while the reserve is in use.
template <Profile With>
[[gnu::always_inline]] inline spindrift_status post_one(Core& core, const spindrift_op& request, std::int64_t room,
                                                        ses::SendQueue*& send_queue, Time now) {
    const std::optional<std::uint32_t> size = ses::validated_size(request);
    if (!size || (request.counter != 0 && core.completions.find_counter(request.counter) == nullptr))
        return SPINDRIFT_INVALID_ARGUMENT;
    if (core.shut) return SPINDRIFT_CLOSED;
    const auto has_room = [&](const ses::Ordering* ordering) {
        return room > 0 || core.initiator.reserve_admits(
                               ordering, static_cast<std::uint32_t>(core.config.limits.operations - room));
    };
    if (is_receive(request)) return has_room(nullptr) ? post_receive(core, request, *size, now) : SPINDRIFT_TRY_AGAIN;

    Peer* peer = core.peers.find(request.peer);
    if (peer == nullptr) return SPINDRIFT_INVALID_ARGUMENT;
    if (!has_room(&peer->ordering)) [[unlikely]]
        return SPINDRIFT_TRY_AGAIN;

    Pdc* pdc = nullptr;
    if (peer->ordering.backlog == nullptr && request.verb != SPINDRIFT_FENCE) [[likely]] {
        if constexpr (With == Profile::local)
            send_queue = is_stopped(core) ? nullptr : local_send_queue_for(core, request, *peer, *size, now);
        if (send_queue == nullptr)
            send_queue = pdc = current_pdc_for(core, *peer, request.traffic_class, kind_of(core, request, *size), now);
    }
    if (send_queue == nullptr) [[unlikely]] {
        if (is_stopped(core)) return SPINDRIFT_DOMAIN_STOPPED;
        peer->know(Peer::Known::used);
    }
    core.completions.claim_operation();
    if (core.timelines) [[unlikely]] {
        const Duration held = pdc != nullptr ? pdc->ccc.time_held(now) : Duration{0};
        core.timelines->posted(core.initiator.next_index(), held, now);
    }
    core.initiator.post(request, *size, send_queue, peer->ordering, now);
    return SPINDRIFT_OK;
}

void end_internal(Core& core, const ses::Initiator::EndedInternal& internal, Time now) {
    core.messages.internal_ended(internal.context, internal.status);
    const std::optional<spindrift_peer> asked = ses::Messages::asked_peer(internal.context);
    if (!asked || internal.status == SPINDRIFT_PEER_RESET) return;  // the next question will tell
    // A peer that has never been heard may just be late to start.
    Time& alive_by = core.peers.find(*asked)->alive_by;
    const Duration grace = alive_by < internal.posted ? Duration{0} : core.config.peer_timeout / 4;
    if (internal.status != SPINDRIFT_OK)
        return core.messages.fail_watchers(*asked, internal.posted - grace, internal.status);
    if (internal.answer == 0) return;  // it does not tell its age
    // The age is rounded up, and the two clocks may differ in pace by a thousandth.
    const Duration most = std::chrono::milliseconds{internal.answer};
    const Duration least = most - std::chrono::milliseconds{1};
    const Time earliest_start = internal.posted - most - most / 1000;
    if (alive_by < earliest_start) core.messages.fail_watchers(*asked, earliest_start, SPINDRIFT_PEER_RESET);
    alive_by = std::min(alive_by, now - least + least / 1000);
}

// Gives whether there was one that need not wait.
bool post_internal(Core& core, Time now) {
    const std::optional<spindrift_op> internal = core.messages.take_internal(core.initiator.free_internals());
    if (!internal) return false;
    if (core.shut || is_stopped(core)) {
        end_internal(core, {internal->context, core.shut ? SPINDRIFT_CLOSED : SPINDRIFT_DOMAIN_STOPPED, now}, now);
    } else {
        core.initiator.post_internal(*internal, core.peers.find(internal->peer)->ordering, now);
    }
    return true;
}

template <Profile With>
[[gnu::noinline]] Posted post_all(Core& core, std::span<const spindrift_op> operations, Poster poster, Time now) {
    core.initiator.set_polled(poster.polled);
    const std::int64_t most =
        poster.accepted ? UINT32_MAX : std::int64_t{core.config.limits.operations} - poster.unpolled;
    const auto room = [&core, most] { return most - core.completions.operations(); };
    Posted posted{0, SPINDRIFT_OK};
    while (posted.accepted < operations.size()) {
        const std::span<const spindrift_op> rest = operations.subspan(posted.accepted);
        ses::SendQueue* send_queue = nullptr;
        posted.status = post_one<With>(core, rest.front(), room(), send_queue, now);
        if (posted.status != SPINDRIFT_OK) break;
        ++posted.accepted;
        if (rest.size() == 1 || send_queue == nullptr || room() <= 0) continue;
        const std::size_t alike = core.initiator.post_alike(rest, static_cast<std::size_t>(room()), *send_queue, now);
        core.completions.claim_operation(static_cast<std::uint32_t>(alike));
        posted.accepted += alike;
    }
    start_pending_if_any(core, now);
    reschedule_woken(core, now);
    return posted;
}

}  // namespace

Posted post_operations(Core& core, std::span<const spindrift_op> operations, Poster poster, Time now) {
    return core.pod == nullptr ? post_all<Profile::ip>(core, operations, poster, now)
                               : post_all<Profile::local>(core, operations, poster, now);
}

void refuse_operation(Core& core, const spindrift_op& request, spindrift_status status, Time now) {
    core.completions.claim_operation();
    core.completions.end(request, {.context = request.context,
                                   .peer = request.peer,
                                   .status = static_cast<std::uint16_t>(status),
                                   .verb = request.verb,
                                   .flags = static_cast<std::uint8_t>(request.flags & SPINDRIFT_TAGGED),
                                   .queue = request.queue,
                                   .peer_queue = request.peer_queue});
    Peer* peer = is_receive(request) ? nullptr : core.peers.find(request.peer);
    if (peer == nullptr) return;
    peer->know(Peer::Known::used);
    core.initiator.note_refusal(request, peer->ordering, now);
    start_pending(core, now);
}

void start_pending(Core& core, Time now) {
    do {
        while (core.initiator.has_ended_internal()) end_internal(core, core.initiator.take_ended_internal(), now);
        while (core.messages.has_internal() && post_internal(core, now)) {
        }
        while (ses::Backlog* backlog = core.initiator.take_woken_backlog()) start_waiting(core, *backlog, now);
    } while (core.initiator.has_ended_internal());
    reschedule_woken(core, now);
}

}  // namespace spindrift::engine
