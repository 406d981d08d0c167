#include <set>

#include "tests/model/oracle.hpp"

namespace spindrift::model {
namespace {

constexpr Duration kSlack = 4 * kLongestStep;  // timers are seen only at a poll

Time last_trouble(const Host& host) { return std::max(host.down_at, host.silent_at); }

// From when nothing of either end's past may hold the operation up.
Time calm_from(const Model& model, const Op& op) {
    if (op.to >= kHosts) return kNever;
    return std::max(model.hosts[op.from].silent_at, last_trouble(model.hosts[op.to])) + model.aftermath();
}

// Whether only the transport stands between the operation and its end.
bool needs_nobody(const Model& model, const Op& op) {
    if (!op.unfenced || op.to >= kHosts || op.is(SPINDRIFT_SEND)) return false;
    if (op.is(SPINDRIFT_MESSAGE_SEND) &&
        (op.partner == nullptr || op.partner->cancelled != kNever || op.partner->status > SPINDRIFT_OK)) {
        return false;
    }
    return !(op.is(SPINDRIFT_WRITE_NOTIFY) || op.in_order()) || model.hosts[op.to].hoarded_at < op.posted;
}

bool needs_notification_room(const Model& model, const Op& op) {
    const Path& path = model.hosts[op.from].paths[op.to];
    return op.is(SPINDRIFT_WRITE_NOTIFY) || (op.in_order() && path.ordered_notify_ended >= op.posted) ||
           (op.in_order() && std::ranges::any_of(path.live, [&](const Op* ahead) {
                return ahead->id < op.id && ahead->is(SPINDRIFT_WRITE_NOTIFY) && ahead->in_order();
            }));
}

// The earlier visitors that the target may not forget yet, for a connection or for something unread.
std::size_t visitors_held(const Model& model, const Op& op) {
    const Host& target = model.hosts[op.to];
    std::set<std::uint8_t> held;
    for (const Op& other : model.ops) {
        if (other.from != kVisitor || other.to != op.to || other.status == kNotPosted || other.sender == op.sender)
            continue;
        // The port's queue may have kept it for the target's next life.
        const bool kept = other.target_life == target.life ? other.status == SPINDRIFT_OK || other.unconfirmed()
                                                           : other.target_life + 1 == target.life;
        const bool unread = other.is(SPINDRIFT_MESSAGE_SEND) && kept &&
                            (other.match == nullptr || other.match->ended >= op.posted - model.aftermath());
        if (unread || target.hoarded_at >= op.posted || other.ended >= op.posted - model.aftermath())
            held.insert(other.sender);
    }
    return held.size();
}

void check_path(Model& model, const Host& host, const Path& path) {
    const Time now = model.now();
    // In a small pool, connections to dead peers may have to time out first.
    const Duration wait_for_connection = model.plan.few_connections ? 3 * kPeerTimeout : 0s;
    const Op& oldest = *path.live.front();
    const auto overdue = [&](Time Host::*last) {
        const Time since = oldest.to < kHosts ? model.hosts[oldest.to].*last : Time{};
        return now - std::max({since, path.oldest_since, host.frozen_at}) >
               5 * kPeerTimeout / 2 + wait_for_connection + kSlack;
    };
    if (oldest.to != host.index && overdue(&Host::reachable_at)) {
        violate(model, "dead_peer_not_noticed", &oldest);
    } else if (oldest.is(SPINDRIFT_WRITE_NOTIFY) && oldest.deadline == kNever && overdue(&Host::reaping_at) &&
               !troubled(model, oldest)) {
        violate(model, "refused_without_end", &oldest);
    }
    for (const Op* op : path.live) {
        if (now - op->posted < kPeerTimeout / 2 + wait_for_connection) break;
        // Those that were put off take turns at the room for notifications, each after a longer pause.
        if (op->is(SPINDRIFT_WRITE_NOTIFY) && now - op->posted < 3 * kPeerTimeout) continue;
        if (needs_nobody(model, *op) && !troubled(model, *op) && !may_be_refused(model, *op)) {
            const bool unread = model.hosts[op->to].hoarded_at >= op->posted;
            violate(model,
                    op->is(SPINDRIFT_MESSAGE_SEND) ? "matched_message_stalled"
                    : unread                       ? "stalled_by_notifications"
                                                   : "healthy_peer_stalled",
                    op, &oldest);
        }
    }
}

}  // namespace

bool troubled(const Model& model, const Op& op) { return op.posted <= calm_from(model, op); }

// Whether a live target may have had no room for it, for as long as peer-timeout.
bool may_be_refused(const Model& model, const Op& op) {
    if (op.to >= kHosts) return false;
    if ((op.is(SPINDRIFT_WRITE_NOTIFY) || op.in_order()) && model.hosts[op.to].hoarded_at >= op.posted) return true;
    if (op.from == kVisitor && (model.plan.replays || visitors_held(model, op) >= kSparePeers)) return true;
    // A connection whose initiator has gone keeps its slot for a while, and the room for a notification it had begun.
    const bool has_dead_connections = model.plan.replays || std::ranges::any_of(model.hosts, [&](const Host& host) {
                                          return last_trouble(host) + model.aftermath() >= op.posted;
                                      });
    if (has_dead_connections && (model.plan.few_connections || needs_notification_room(model, op))) return true;
    // So does an ordered connection that waits for such room.
    return model.plan.few_connections &&
           std::ranges::any_of(model.hosts, [&](const Host& host) { return host.hoarded_at >= op.posted; });
}

bool must_survive_close(const Model& model, const Op& op) {
    return op.has(SPINDRIFT_INJECT | SPINDRIFT_QUIET) && op.writes() && !op.in_order() && op.to != op.from &&
           kept_its_region(op) && std::min(op.deadline, op.cancelled) == kNever && needs_nobody(model, op) &&
           !troubled(model, op) && !may_be_refused(model, op) && !model.plan.few_connections;
}

void check_punctual(Model& model, const Op& op) {
    const Host& host = model.hosts[op.from];
    const Time stop = std::min(op.deadline, op.cancelled);
    const bool unmatched = op.status == SPINDRIFT_CANCELLED || op.status == SPINDRIFT_TIMED_OUT;
    if (stop == kNever || (op.is(SPINDRIFT_MESSAGE_RECEIVE) && (!unmatched || op.has(SPINDRIFT_MULTI)))) return;
    if (host.dry_at > std::max(stop, host.frozen_at) + kCancelGrace + kSlack) violate(model, "ended_late", &op);
}

void check_progress(Model& model, const Host& host) {
    for (const Path& path : host.paths) {
        if (!path.live.empty()) check_path(model, host, path);
    }
    for (const Op* receive : host.receives) {
        if (!receive->hopeless || receive->to == host.index || receive->cancelled != kNever ||
            model.plan.few_connections)
            continue;
        const Time dead_since = receive->to < kHosts ? model.hosts[receive->to].reachable_at : Time{};
        const Time since = std::max({std::min(receive->orphaned, dead_since), receive->posted, host.silent_at});
        if (model.now() - since > 5 * kPeerTimeout / 2 + kSlack)
            violate(model, receive->orphaned != kNever ? "watch_missed_restart" : "watch_missed_death", receive);
    }
}

}  // namespace spindrift::model
