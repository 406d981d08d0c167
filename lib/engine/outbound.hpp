#pragma once

#include "engine/rod.hpp"
#include "local/outbound.hpp"

// Deciding what may be sent, and writing it into the port's buffers.
namespace spindrift::engine {

inline bool has_packet(const Core& core, const Pdc& pdc) {
    if (pdc.paused_until != Time{} || waits_for_oldest(pdc)) [[unlikely]]
        return false;
    if (pdc.out.lost_count() > 0) return true;
    if (pdc.paused != 0 && !pdc.mid_message()) [[unlikely]]
        return false;
    const bool queued = pdc.initiates() ? core.initiator.has_packet(pdc) : !pdc.target_state.unsent.empty();
    return queued && pdc.out.has_room();
}

// Gives the CCC a place in the scheduler if it has a packet and its controller allows one, and takes it away if not.
// Call it after anything that may have changed either.
inline void reschedule(Core& core, Ccc& ccc, Time now) {
    pds::Congestion& congestion = ccc.congestion;
    Time wake = kNever;
    if (ccc.ready.empty()) {
        core.scheduler.remove(ccc);
    } else if (!congestion.window_allows(ccc.ready.front()->last_size)) {
        core.scheduler.remove(ccc);
        congestion.note_blocked(now);
    } else if (!congestion.pacer().ready(now)) {
        core.scheduler.remove(ccc);
        wake = congestion.pacer().ready_at();
    } else {
        core.scheduler.add(ccc);
    }
    if (core.timelines) [[unlikely]]
        ccc.set_held(!ccc.ready.empty() && !ccc.turn.linked(), now);
    wake = std::min(wake, congestion.next_timer());
    if (wake != kNever) core.ccc_timers.arm_by(ccc, wake);
}

inline void reschedule(Core& core, Pdc& pdc, Time now) {
    if (has_packet(core, pdc)) {
        pdc.ccc.ready.ensure(pdc);
    } else {
        pdc.ccc.ready.discard(pdc);
    }
    reschedule(core, pdc.ccc, now);
}

// The same for every PDC on which operations have been queued meanwhile.
inline void reschedule_woken(Core& core, Time now) {
    while (ses::SendQueue* send_queue = core.initiator.take_woken()) {
        send_queue->unified ? local::wake(*core.pod, *send_queue)
                            : reschedule(core, static_cast<Pdc&>(*send_queue), now);
    }
}

// Tells the controller how much is waiting, ahead of an event.
void update_demand(const Core& core, Ccc& ccc);

// Whether all that is owed is an ACK that nobody waits for.
inline bool has_only_delayed_ack(const Core& core) {
    return core.delayed_ack && core.replies.empty() && !core.ack_pending.empty() && !core.ack_pending.has_several() &&
           core.ack_pending.front()->unreported.latest().psn == *core.delayed_ack;
}

inline bool wants_ordinary_slot(const Core& core) {
    return core.scheduler.has_ccc() || !core.ack_pending.empty() || !core.replies.empty();
}
std::size_t fill_slots(Core& core, std::span<TxSlot> slots, Time now);

}  // namespace spindrift::engine
