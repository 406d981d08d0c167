#include "engine/ordered.hpp"

#include "engine/outbound.hpp"
#include "engine/recovery.hpp"
#include "engine/replies.hpp"

namespace spindrift::engine {

bool arrives_in_order(Core& core, Connection& connection, const pds::Trigger& trigger) {
    const Psn expected = connection.in.highest() + 1;
    if (trigger.psn == expected) return true;
    ++core.counters.drop_out_of_order;
    queue_nack(core, connection.flow.framer,
               {.marked = trigger.marked,
                .retx = trigger.retx,
                .code = wire::NackCode::rod_out_of_order,
                .psn = trigger.psn,
                .spdcid = connection.id,
                .dpdcid = connection.peer_id,
                .payload = expected.raw},
               trigger.entropy);
    return false;
}

void take_gap_report(Core& core, Connection& connection, wire::NackView nack, Time now) {
    pds::SendWindow& window = connection.out;
    const Psn expected{nack.payload()};
    if (!window.in_flight(nack.psn()) || window[nack.psn()].resent != nack.retx() || !window.contains(expected) ||
        nack.psn() - expected <= 0) {
        ++core.counters.drop_stale_feedback;
        return;
    }
    hear(connection, nack.spdcid(), now);
    // One loss draws a NACK for each packet behind it. Only the first of those, and the first for a resend, is news.
    if (expected == connection.gap && (connection.gap_reported_again || !nack.retx())) return;
    connection.gap = expected;
    connection.gap_reported_again = nack.retx();
    connection.probes = 0;
    if (window.in_flight(expected)) {
        window[expected].doubted = true;
        window.mark_lost(expected);
        report_loss(core, connection, window[expected], false, now);
    }
    go_back(connection, expected);
    reschedule(core, connection, now);
}

void go_back(Connection& connection, Psn lost) {
    pds::SendWindow& window = connection.out;
    for (Psn psn = lost + 1; psn != window.next(); ++psn) {
        if (!window.in_flight(psn)) continue;
        window[psn].doubted = true;
        window.mark_lost(psn);
        connection.flow.congestion.withdraw(window[psn].size);
    }
}

}  // namespace spindrift::engine
