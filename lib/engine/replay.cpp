#include "engine/replay.hpp"

#include "engine/outbound.hpp"
#include "engine/replies.hpp"
#include "engine/security.hpp"

namespace spindrift::engine {
namespace {

using wire::PdsType;
using State = Pdc::State;

bool is_ack(PdsType type) { return wire::is_one_of<PdsType::ack, PdsType::ack_cc, PdsType::ack_ccx>(type); }
bool is_nack(PdsType type) { return wire::is_one_of<PdsType::nack, PdsType::nack_ccx>(type); }

// The PDC that would act on the packet. An opening packet names its own by the first PSN, which is proof enough.
Pdc* named_pdc(const Core& core, const wire::Envelope& envelope, const wire::Packet& packet) {
    using enum PdsType;
    if (wire::is_one_of<rudi_request, rudi_response, uud_request>(packet.type)) return nullptr;
    if (!is_ack(packet.type) && !is_nack(packet.type) && packet.sequenced().syn()) return nullptr;
    const wire::ConnectedView header = packet.connected();
    Pdc* pdc = core.pdc_for(header.dpdcid(), envelope);
    if (pdc == nullptr) return nullptr;
    const bool ids_fit = header.spdcid() == pdc->peer_id || header.spdcid() == 0 || pdc->state == State::opening;
    return ids_fit ? pdc : nullptr;
}

void bind_to_sender(const Core& core, Pdc& pdc) {
    if (!core.security) return;
    pdc.peer_origin = core.security->origin();
    pdc.ccc.peer.has_our_key = true;
}

}  // namespace

bool starts_fresh(Core& core, const wire::Envelope& envelope, wire::SequencedView header, Time now) {
    const Psn offer = core.starts.offer(envelope.source(), header.spdcid(), now);
    if (core.starts.holds(header.start_psn(), offer)) return true;
    ++core.counters.starts_offered;
    queue_stray_nack(core, envelope, header, wire::NackCode::new_start_psn, now,
                     core.starts.aligned(offer, header.start_psn()).raw);
    return false;
}

void confirm_start(Core& core, Pdc& pdc) {
    core.starts.use_up(pdc.ccc.peer.address.ip, pdc.peer_id);
    bind_to_sender(core, pdc);
}

// The target has refused this first PSN, and so has executed nothing under it and never will.
bool take_new_start(Core& core, Pdc& pdc, wire::NackView nack, Time now) {
    pds::SendWindow& window = pdc.out;
    const Psn start{nack.payload()};
    if (pdc.state != State::opening || !window.contains(nack.psn()) || !window.can_renumber(start) ||
        !core.starts.take(pdc.ccc.peer.address.ip, pdc.id, start)) {
        return false;
    }
    window.for_each_open([&](const pds::Sent& sent, bool in_flight) {
        if (in_flight) pdc.ccc.congestion.withdraw(sent.size);
    });
    window.renumber(start, core.renumbering);
    pdc.in.restart(start);
    pdc.start = start;
    pdc.obeyed_psn = pdc.gap = start - 1;
    pdc.loss_check = kNever;
    pdc.probes = 0;
    pdc.last_heard = now;
    // A target that has no room for us offers a new start again and again, and that is no progress.
    if (now - pdc.opened < core.config.peer_timeout) pdc.last_progress = now;
    bind_to_sender(core, pdc);
    reschedule(core, pdc, now);
    return true;
}

// The ids of an old PDC come back, and a long one passes over the PSNs of others. But a sender's sequence
// number only rises, so all that it sealed for earlier PDCs lies before what began this one.
bool admit_as_current(Core& core, const wire::Envelope& envelope, const wire::Packet& packet) {
    Pdc* pdc = named_pdc(core, envelope, packet);
    if (pdc == nullptr) return true;
    const tss::Origin origin = core.security->origin();
    const std::optional<tss::Origin>& bound = pdc->peer_origin;
    if (bound && bound->source_id == origin.source_id) [[likely]] {
        if (static_cast<std::int64_t>(origin.sequence - bound->sequence) >= 0) return true;
    } else if (is_nack(packet.type) && (!bound || packet.nack().spdcid() == 0)) {
        return true;  // an offer, or word that the peer has restarted
    } else if (!bound && is_ack(packet.type) && packet.ack().ack_psn() == pdc->start) {
        bind_to_sender(core, *pdc);  // UET lets a target accept the initiator's own first PSN
        return true;
    }
    ++core.counters.drop_replayed;
    return false;
}

}  // namespace spindrift::engine
