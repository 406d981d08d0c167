#include "engine/posting.hpp"

#include "engine/lifecycle.hpp"
#include "engine/outbound.hpp"
#include "engine/pod.hpp"
#include "engine/security.hpp"

namespace spindrift::engine {
namespace {

constexpr Duration kErrandRetry = std::chrono::microseconds{100};

Flow::Kind kind_of(const Core& core, const spindrift_op& request, std::uint32_t size) {
    if (request.verb >= SPINDRIFT_MESSAGE_SEND || (request.flags & SPINDRIFT_ORDERED) != 0) [[unlikely]] {
        return request.verb == ses::kSignal ? Flow::kSmall : Flow::kOrdered;
    }
    return size <= core.config.payload_mtu && !ses::has_pieces(request) ? Flow::kSmall : Flow::kBulk;
}

spindrift_status post_receive(Core& core, const spindrift_op& request, std::uint32_t size, Time now) {
    if ((request.flags & SPINDRIFT_FROM_PEER) != 0) {
        Peer* peer = core.peers.find(request.peer);
        if (peer == nullptr) return SPINDRIFT_INVALID_ARGUMENT;
        peer->known_to_user = true;
    }
    core.completions.claim_operation();
    request.verb == SPINDRIFT_RECEIVE ? core.receives.post(request, size, now)
                                      : core.messages.post_receive(request, now);
    return SPINDRIFT_OK;
}

template <Profile With>
[[gnu::always_inline]] inline spindrift_status post_one(Core& core, const spindrift_op& request, ses::Lane*& taken,
                                                        Time now) {
    const std::optional<std::uint32_t> size = ses::validated_size(request);
    if (!size || (request.counter != 0 && core.completions.find_counter(request.counter) == nullptr))
        return SPINDRIFT_INVALID_ARGUMENT;
    if (core.shut) return SPINDRIFT_CLOSED;
    if (!core.completions.has_operation_room()) return SPINDRIFT_TRY_AGAIN;
    if (request.verb == SPINDRIFT_RECEIVE || request.verb == SPINDRIFT_MESSAGE_RECEIVE)
        return post_receive(core, request, *size, now);

    Peer* peer = core.peers.find(request.peer);
    if (peer == nullptr) return SPINDRIFT_INVALID_ARGUMENT;
    if (core.initiator.full()) return SPINDRIFT_TRY_AGAIN;
    if constexpr (With == Profile::local) {
        const bool small = *size <= core.config.payload_mtu && !ses::has_pieces(request);
        if (ses::Lane* lane = is_stopped(core) ? nullptr : local_lane_for(core, request, *peer, small, now))
            [[likely]] {
            core.completions.claim_operation();
            if (core.timelines) [[unlikely]]
                core.timelines->posted(core.initiator.next_index(), {}, now);
            core.initiator.post(request, *size, taken = lane, peer->ordering, now);
            return SPINDRIFT_OK;
        }
    }
    Connection* lane = nullptr;
    if (request.verb != SPINDRIFT_FENCE) {
        lane = lane_for(core, *peer, request.traffic_class, kind_of(core, request, *size), now);
        if (lane == nullptr) return is_stopped(core) ? SPINDRIFT_DOMAIN_STOPPED : SPINDRIFT_TRY_AGAIN;
    }
    core.completions.claim_operation();
    if (core.timelines && lane != nullptr) [[unlikely]] {
        core.timelines->posted(core.initiator.next_index(), lane->flow.time_held(now), now);
    }
    core.initiator.post(request, *size, taken = lane, peer->ordering, now);
    return SPINDRIFT_OK;
}

// Gives false if the errand has to wait.
bool post_errand(Core& core, Time now) {
    const spindrift_op errand = core.messages.next_errand();
    if (core.shut || is_stopped(core)) {
        core.messages.errand_posted();
        core.messages.errand_ended(errand.context, core.shut ? SPINDRIFT_CLOSED : SPINDRIFT_DOMAIN_STOPPED);
        return true;
    }
    if (!core.initiator.has_errand_room()) return false;
    const auto size = static_cast<std::uint32_t>(errand.length);
    Connection* lane =
        lane_for(core, *core.peers.find(errand.peer), errand.traffic_class, kind_of(core, errand, size), now);
    if (lane == nullptr) {
        core.errands_at = now + kErrandRetry;
        return false;
    }
    core.messages.errand_posted();
    core.initiator.post_errand(errand, size, *lane, now);
    return true;
}

template <Profile With>
[[gnu::noinline]] Posted post_all(Core& core, std::span<const spindrift_op> operations, Time now) {
    Posted posted{0, SPINDRIFT_OK};
    while (posted.accepted < operations.size()) {
        const std::span<const spindrift_op> rest = operations.subspan(posted.accepted);
        ses::Lane* lane = nullptr;
        posted.status = post_one<With>(core, rest.front(), lane, now);
        if (posted.status != SPINDRIFT_OK) break;
        ++posted.accepted;
        if (rest.size() == 1 || lane == nullptr) continue;
        const std::size_t alike = core.initiator.post_alike(rest, core.completions.operation_room(), *lane, now);
        core.completions.claim_operation(static_cast<std::uint32_t>(alike));
        posted.accepted += alike;
    }
    attend_errands(core, now);
    reschedule_woken(core, now);
    return posted;
}

}  // namespace

Posted post_operations(Core& core, std::span<const spindrift_op> operations, Time now) {
    return core.pod == nullptr ? post_all<Profile::ip>(core, operations, now)
                               : post_all<Profile::local>(core, operations, now);
}

void run_errands(Core& core, Time now) {
    while (core.initiator.has_ended_errand()) {
        const auto [context, status] = core.initiator.take_ended_errand();
        core.messages.errand_ended(context, status);
    }
    if (core.errands_at != kNever && now < core.errands_at && !core.shut) return;
    core.errands_at = kNever;
    while (core.messages.has_errand() && post_errand(core, now)) {
    }
    reschedule_woken(core, now);
}

}  // namespace spindrift::engine
