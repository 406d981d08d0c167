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

// A ROD target will drop all that follows a lost packet, so all of it goes again.
void Pdc::go_back(Psn lost) {
    for (Psn psn = lost + 1; psn != out_.next(); ++psn) {
        if (out_.in_flight(psn)) withdraw(psn, true);
    }
}

// A standard sender would count each NACK against its few retries, so its early packets are held instead. So is the
// packet that ends a synchronised group of Spindrift's. A later copy replaces an earlier one, since it may be void.
void Pdc::hold(const wire::Packet& packet, const Trigger& trigger, std::uint32_t size) {
    EarlyPackets::Packet* const earlier = shared_.early.find(*this, trigger.psn);
    if (earlier != nullptr) {
        shared_.early.remove(*earlier);
        --early_;
    }
    const bool held =
        early_ != UINT8_MAX && shared_.early.add(*this, trigger, size, wire::headers_of(packet), packet.payload);
    if (held) ++early_;
    if (held && earlier == nullptr) ++shared_.counters.packets_held;
    choose_paths();
    // It may be the packet that asked for the ACK of those before it.
    if (!unreported_.empty()) shared_.ack_pending.ensure(*this);
}

bool Pdc::release_held(const std::function<void(const wire::Packet&, const Trigger&, std::uint32_t)>& execute) {
    EarlyPackets::Packet* const held = shared_.early.find(*this, in_.first_missing());
    if (held == nullptr) return false;
    wire::Packet packet;
    if (parse_body(held->body, false, packet) == wire::Reject::none) execute(packet, held->trigger, held->nominal_size);
    shared_.early.remove(*held);
    --early_;
    choose_paths();
    return true;
}

}  // namespace spindrift::pds
