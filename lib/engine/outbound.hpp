#pragma once

#include "engine/ordered.hpp"
#include "local/outbound.hpp"

// Deciding what may be sent, and writing it into the port's buffers.
namespace spindrift::engine {

inline bool has_packet(const Core& core, const Connection& connection) {
    if (connection.paused_until != Time{} || waits_for_oldest(connection)) [[unlikely]]
        return false;
    if (connection.out.lost_count() > 0) return true;
    if (connection.paused != 0 && !connection.mid_message()) [[unlikely]]
        return false;
    const bool queued =
        connection.initiates() ? core.initiator.has_packet(connection) : !connection.inbox.unsent.empty();
    return queued && connection.out.has_room();
}

// Gives the flow a place in the scheduler if it has a packet and its controller allows one, and takes it away if not.
// Call it after anything that may have changed either.
inline void reschedule(Core& core, Flow& flow, Time now) {
    pds::Congestion& congestion = flow.congestion;
    Time wake = kNever;
    if (flow.ready.empty()) {
        core.scheduler.remove(flow);
    } else if (!congestion.window_allows(flow.ready.front()->last_size)) {
        core.scheduler.remove(flow);
        congestion.note_blocked(now);
    } else if (!congestion.pacer().ready(now)) {
        core.scheduler.remove(flow);
        wake = congestion.pacer().ready_at();
    } else {
        core.scheduler.add(flow);
    }
    if (core.timelines) [[unlikely]]
        flow.set_held(!flow.ready.empty() && !flow.turn.linked(), now);
    wake = std::min(wake, congestion.next_timer());
    if (wake != kNever) core.flow_timers.arm_by(flow, wake);
}

inline void reschedule(Core& core, Connection& connection, Time now) {
    if (has_packet(core, connection)) {
        connection.flow.ready.ensure(connection);
    } else {
        connection.flow.ready.discard(connection);
    }
    reschedule(core, connection.flow, now);
}

// The same for every connection on which operations have been queued meanwhile.
inline void reschedule_woken(Core& core, Time now) {
    while (ses::Lane* lane = core.initiator.take_woken()) {
        lane->unified ? local::wake(*core.pod, *lane) : reschedule(core, static_cast<Connection&>(*lane), now);
    }
}

// Tells the controller how much is waiting, ahead of an event.
void update_demand(const Core& core, Flow& flow);

// Whether all that is owed is an ACK that nobody waits for.
inline bool owes_unhurried_ack(const Core& core) {
    return core.unhurried && core.replies.empty() && !core.owing.empty() && !core.owing.has_several() &&
           core.owing.front()->unreported.latest().psn == *core.unhurried;
}

inline bool wants_ordinary_slot(const Core& core) {
    return core.scheduler.has_flow() || !core.owing.empty() || !core.replies.empty();
}
std::size_t fill_slots(Core& core, std::span<TxSlot> slots, Time now);

}  // namespace spindrift::engine
