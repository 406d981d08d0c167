// A late copy or a recording of a packet has a valid CRC or tag. Within its PDC its PSN shows it for a copy;
// these keep it from opening another PDC, and from passing for a packet of a later one.
#include "pds/pdc_table.hpp"

namespace spindrift::pds {

// Gives whether an opening packet has the first PSN that we chose. If not, it is told which that is.
bool PdcTable::starts_fresh(const wire::Envelope& envelope, wire::SequencedView header, Time now) {
    const FreshStarts& starts = shared_.starts;
    const Psn offer = starts.offer(envelope.source(), header.spdcid(), now);
    if (starts.holds(header.start_psn(), offer)) return true;
    ++shared_.counters.starts_offered;
    shared_.replies.refuse_stray(envelope, wire::NackCode::new_start_psn, now,
                                 starts.aligned(offer, header.start_psn()).raw);
    return false;
}

// Gives whether the offer in a NEW_START_PSN was taken. The target has refused our first PSN, and so has executed
// nothing under it and never will.
bool Pdc::take_new_start(wire::NackView nack, Time now) {
    const Psn start{nack.payload()};
    if (state_ != State::opening || !out_.contains(nack.psn()) || !out_.can_renumber(start) ||
        !shared_.starts.take(peer_ip_, id_, start)) {
        return false;
    }
    withdraw_all();
    out_.renumber(start, shared_.renumbering);
    in_.restart(start);
    start_ = start;
    obeyed_psn_ = gap_ = start - 1;
    loss_check_ = kNever;
    probes_ = 0;
    last_heard_ = now;
    // A target that has no room for us offers a new start again and again, and that is no progress.
    if (now - opened_ < shared_.settings.peer_timeout) last_progress_ = now;
    bind_to_sender();
    return true;
}

void Pdc::bind_to_sender() {
    peer_origin_ = shared_.origin;
    ccc_.peer.has_our_key = shared_.origin.has_value();
}

// The ids of an old PDC come back, and a long one passes over the PSNs of others. But a sender's sequence
// number only rises, so all that it sealed for earlier PDCs lies before what began this one.
bool Pdc::is_from_bound_sender() const {
    return peer_origin_ && peer_origin_->source_id == shared_.origin->source_id &&
           static_cast<std::int64_t>(shared_.origin->sequence - peer_origin_->sequence) >= 0;
}

bool PdcTable::is_current(const IpAddress& source, const wire::Packet& packet) {
    if (is_connectionless(packet.type)) return true;
    // An opening packet names its PDC by the first PSN, which is proof enough.
    if (!is_ack(packet.type) && !is_nack(packet.type) && packet.sequenced().syn()) return true;
    const wire::ConnectedView header = packet.connected();
    Pdc* pdc = find(header.dpdcid(), source);
    if (pdc == nullptr || pdc->is_from_bound_sender()) [[likely]]
        return true;
    if (header.spdcid() != pdc->peer_id_ && header.spdcid() != 0 && pdc->state_ != Pdc::State::opening) return true;

    const std::optional<wire::Origin>& bound = pdc->peer_origin_;
    // An offer, or word that the peer has restarted.
    if (is_nack(packet.type) && (!bound || (header.spdcid() == 0 && bound->source_id != shared_.origin->source_id)))
        return true;
    // UET lets a target accept the initiator's own first PSN.
    if (!bound && is_ack(packet.type) && packet.ack().ack_psn() == pdc->start_) {
        pdc->bind_to_sender();
        return true;
    }
    ++shared_.counters.drop_replayed;
    return false;
}

}  // namespace spindrift::pds
