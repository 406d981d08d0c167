#include "engine/rod.hpp"

#include "engine/loss_detection.hpp"
#include "engine/outbound.hpp"
#include "engine/replies.hpp"

namespace spindrift::engine {

bool arrives_in_order(Core& core, Pdc& pdc, const pds::Trigger& trigger) {
    const Psn expected = pdc.in.highest() + 1;
    if (trigger.psn == expected) return true;
    ++core.counters.drop_out_of_order;
    queue_nack(core, pdc.ccc.framer,
               {.marked = trigger.marked,
                .retx = trigger.retx,
                .code = wire::NackCode::rod_out_of_order,
                .psn = trigger.psn,
                .spdcid = pdc.id,
                .dpdcid = pdc.peer_id,
                .payload = expected.raw},
               trigger.entropy);
    return false;
}

void take_gap_report(Core& core, Pdc& pdc, wire::NackView nack, Time now) {
    pds::SendWindow& window = pdc.out;
    const Psn expected{nack.payload()};
    if (!window.in_flight(nack.psn()) || window[nack.psn()].resent != nack.retx() || !window.contains(expected) ||
        nack.psn() - expected <= 0) {
        ++core.counters.drop_stale_feedback;
        return;
    }
    hear(pdc, nack.spdcid(), now);
    // One loss draws a NACK for each packet behind it. Only the first of those, and the first for a resend, is news.
    if (expected == pdc.gap && (pdc.gap_reported_again || !nack.retx())) return;
    pdc.gap = expected;
    pdc.gap_reported_again = nack.retx();
    pdc.probes = 0;
    if (window.in_flight(expected)) {
        window[expected].doubted = true;
        window.mark_lost(expected);
        report_loss(core, pdc, window[expected], false, now);
    }
    go_back(pdc, expected);
    reschedule(core, pdc, now);
}

void go_back(Pdc& pdc, Psn lost) {
    pds::SendWindow& window = pdc.out;
    for (Psn psn = lost + 1; psn != window.next(); ++psn) {
        if (!window.in_flight(psn)) continue;
        window[psn].doubted = true;
        window.mark_lost(psn);
        pdc.ccc.congestion.withdraw(window[psn].size);
    }
}

}  // namespace spindrift::engine
