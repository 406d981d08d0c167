// Reliable ordered delivery (ROD): one path, a target that takes only the next PSN, and a sender that goes back.
#include "pds/rud.hpp"

namespace spindrift::pds {

// Gives whether a new PSN is the next one, and tells the sender if it is not.
bool Pdc::arrives_in_order(const Trigger& trigger) {
    const Psn expected = in_.highest() + 1;
    if (trigger.psn == expected) return true;
    ++shared_.counters.drop_out_of_order;
    refuse(wire::NackCode::rod_out_of_order, trigger, expected.raw);
    return false;
}

void Pdc::take_gap_report(wire::NackView nack, Time now) {
    const Psn expected{nack.payload()};
    if (!out_.in_flight(nack.psn()) || out_[nack.psn()].resent != nack.retx() || !out_.contains(expected) ||
        nack.psn() - expected <= 0) {
        ++shared_.counters.drop_stale_feedback;
        return;
    }
    hear(nack.spdcid(), now);
    // One loss draws a NACK for each packet behind it. Only the first of those, and the first for a resend, is news.
    if (expected == gap_ && (gap_reported_again_ || !nack.retx())) return;
    gap_ = expected;
    gap_reported_again_ = nack.retx();
    probes_ = 0;
    if (out_.in_flight(expected)) {
        out_[expected].doubted = true;
        out_.mark_lost(expected);
        report_loss(out_[expected], false, now);
    }
    go_back(expected);
}

// The target will drop all that follows a lost packet, so all of it goes again.
void Pdc::go_back(Psn lost) {
    for (Psn psn = lost + 1; psn != out_.next(); ++psn) {
        if (out_.in_flight(psn)) withdraw(psn, true);
    }
}

}  // namespace spindrift::pds
