// RUDI and UUD. Their targets keep nothing, so all state is the initiator's: a PDC whose PSNs never leave this host.
#include "pds/pdc_table.hpp"

namespace spindrift::pds {
namespace {

constexpr std::uint32_t kCountMask = (1U << kPacketCountBits) - 1;

}  // namespace

// RUDI has no pieces, so a packet keeps its id in the place of one.
void Pdc::write_connectionless(std::byte* at, Sent& sent, Psn psn) {
    const Settings& settings = shared_.settings;
    std::uint32_t& id = sent.descriptor.piece;
    if (mode_ == Mode::rudi) {
        std::vector<RudiPacket>& packets = shared_.rudi_packets;
        if (packets.empty()) packets.resize(std::bit_ceil(std::max(settings.packets, SendWindow::kDefaultRange)));
        if (!sent.resent)
            id = settings.index() << kPacketCountBits | (shared_.rudi_count = (shared_.rudi_count + 1) % kCountMask);
        packets[id & (packets.size() - 1)] = {id_, psn};
    }
    at = write(
        at, wire::Connectionless{.type = mode_ == Mode::rudi ? wire::PdsType::rudi_request : wire::PdsType::uud_request,
                                 .retx = sent.resent,
                                 .extended = !standard_,
                                 .packet_id = id});
    if (!standard_) wire::add_lives(at, settings.life, ccc_.peer.address.life);
}

PacketDescriptor Pdc::settle_datagram() {
    const Sent sent = out_[out_.oldest()];
    drop_window(out_.next());
    return sent.descriptor;
}

PacketDescriptor Pdc::take_rudi_response(Psn psn, wire::RudiView header, Time arrived, Time now) {
    const Sent sent = out_[psn];
    cc::Signal signal{
        .kind = SPINDRIFT_CC_ACK,
        .flags = cc::flag_if(header.marked(), SPINDRIFT_CC_MARKED) | cc::flag_if(sent.resent, SPINDRIFT_CC_RESENT),
        .entropy = sent.entropy};
    // A standard peer may not say which copy it answers.
    const bool answers_latest = sent.answered_by(header.retx());
    if (answers_latest || standard_) out_.note_delivered(sent);
    if (answers_latest) {
        const Duration measured = std::max(now - sent.at, Duration{1});
        signal.rtt = ccc_.congestion.round_trip().sample(measured, now - arrived, shared_.settings.min_rtt);
    }
    Arrivals arrivals{.spurious = !answers_latest && !standard_ ? 1U : 0U};
    out_.settle(psn, arrivals, [](const PacketDescriptor&) {});
    if (out_.advance()) last_progress_ = now;
    out_.note_cack(out_.clear_psn(), 0);
    last_heard_ = now;
    probes_ = 0;
    ccc_.peer.alive_by = std::min(ccc_.peer.alive_by, now);
    ccc_.peer.has_our_key = shared_.origin.has_value();

    take_marks_and_losses(header.marked(), arrivals.spurious, sent.entropy, signal.rtt, now);
    signal.bytes = arrivals.bytes;
    ccc_.update_demand(shared_.scheduler);
    ccc_.congestion.on_ack(signal, now);
    if (waiting()) {
        find_losses(now);
        watch();
    }
    return sent.descriptor;
}

Pdc* PdcTable::take_rudi_response(const IpAddress& source, wire::RudiView header, Time arrived, Time now,
                                  PacketDescriptor& answered) {
    const std::vector<RudiPacket>& packets = shared_.rudi_packets;
    const RudiPacket sent = packets.empty() ? RudiPacket{} : packets[header.packet_id() & (packets.size() - 1)];
    Pdc* const pdc = find(sent.pdc_id, source);
    if (pdc == nullptr || pdc->mode_ != Mode::rudi || !pdc->out_.is_open(sent.psn) ||
        pdc->out_[sent.psn].descriptor.piece != header.packet_id()) {
        ++shared_.counters.drop_stale_feedback;
        return nullptr;
    }
    answered = pdc->take_rudi_response(sent.psn, header, arrived, now);
    return pdc;
}

bool PdcTable::admits_connectionless(const IpAddress& source, Time now) {
    if (!shared_.settings.allows(source)) {
        ++shared_.counters.drop_not_allowed;
    } else if (!shared_.admission.may_try_key(source, now)) {
        ++shared_.counters.requests_throttled;
    } else {
        return true;
    }
    return false;
}

Recipient PdcTable::recipient_at(const PeerAddress& address) const {
    const auto found = rings_.empty() ? rings_.end() : rings_.find(address.place());
    return {address, found != rings_.end() ? found->second : nullptr};
}

}  // namespace spindrift::pds
