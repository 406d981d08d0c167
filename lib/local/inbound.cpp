#include "local/inbound.hpp"

#include "local/lifecycle.hpp"
#include "local/receiver.hpp"
#include "wire/unified_extensions.hpp"

namespace spindrift::local {
namespace {

using wire::PdsType;
using wire::Reject;
using State = Pdc::State;

// The PDC with this id, if the packet comes from its peer's address.
Pdc* find_named(const Pod& pod, std::uint16_t id, const Arrival& arrival) {
    Pdc* pdc = pod.find(id);
    return pdc != nullptr && pdc->peer.ip == arrival.source ? pdc : nullptr;
}

bool is_its_own(const Pdc* pdc, std::uint16_t sender_id, const Arrival& arrival) {
    return pdc != nullptr && pdc->state != State::opening && pdc->peer_id == sender_id &&
           pdc->path.carrier() == arrival.carrier;
}

// The ids of an old PDC come back. But a sender's sequence number only rises, so all that it sealed for earlier
// PDCs lies before what began this one.
bool is_replayed(Pod& pod, const Pdc& pdc, const Arrival& arrival) {
    const std::optional<tss::Origin>& bound = pdc.peer_origin;
    if (!bound || !arrival.origin) return false;
    const bool replayed = bound->source_id != arrival.origin->source_id ||
                          static_cast<std::int64_t>(arrival.origin->sequence - bound->sequence) < 0;
    pod.counters.drop_replayed += replayed ? 1 : 0;
    return replayed;
}

// Null, and counted, if the packet is to be dropped.
[[gnu::always_inline]] inline Pdc* find_open(Pod& pod, std::uint16_t id, std::uint16_t sender_id,
                                             const Arrival& arrival) {
    Pdc* pdc = find_named(pod, id, arrival);
    if (is_its_own(pdc, sender_id, arrival)) [[likely]]
        return is_replayed(pod, *pdc, arrival) ? nullptr : pdc;
    ++pod.counters.drop_no_connection;
    return nullptr;
}

// After news that may have settled packets.
void follow_up(Pod& pod, Pdc& pdc, Time now) {
    reschedule(pod, pdc);
    if (pdc.retired) [[unlikely]]
        close_if_done(pod, pdc, now);
}

void take_any_ack(Pod& pod, const wire::Ack& ack, Bytes responses, const Arrival& arrival) {
    ++pod.counters.acks_received;
    if (Pdc* named = find_named(pod, ack.dpdcid, arrival); named != nullptr && named->state == State::opening)
        [[unlikely]] {
        return take_welcome(pod, *named, ack, responses, arrival);
    }
    Pdc* pdc = find_open(pod, ack.dpdcid, ack.spdcid, arrival);
    if (pdc == nullptr) return;
    pdc->last_heard = arrival.now;
    if (pdc->state == State::closing) [[unlikely]] {
        if (ack.cack_psn == pdc->out.next) return release_closed(pod, *pdc);
        pdc->last_progress = arrival.now;  // the peer is finishing its own operations
    }
    take_ack(pod, *pdc, ack, responses, arrival);
    reschedule(pod, *pdc);
    if (pdc->initiates && (pdc->retired || ack.request == wire::AckRequest::close)) [[unlikely]]
        retire(pod, *pdc, arrival.now);
}

void take_any_nack(Pod& pod, wire::NackView nack, const Arrival& arrival) {
    ++pod.counters.nacks_received;
    if (Pdc* named = find_named(pod, nack.dpdcid(), arrival); named != nullptr && nack.spdcid() == 0)
        return take_refusal(pod, *named, nack, arrival.now);
    Pdc* pdc = find_open(pod, nack.dpdcid(), nack.spdcid(), arrival);
    if (pdc == nullptr) return;
    pdc->last_heard = arrival.now;
    take_nack(pod, *pdc, nack, arrival.now);
    reschedule(pod, *pdc);
}

// A request without a PDC draws no reply, since a corrupt one looks the same. The probe that follows it does.
void take_control(Pod& pod, wire::ControlView control, const Arrival& arrival) {
    Pdc* pdc = find_open(pod, control.dpdcid(), control.spdcid(), arrival);
    if (pdc == nullptr) {
        if (pod.host.allows(arrival.source))
            refuse(pod, arrival, wire::NackCode::invalid_dpdcid, control.psn(), control.spdcid());
        return;
    }
    pdc->last_heard = arrival.now;
    switch (control.control_type()) {
        case wire::ControlType::ack_request: return take_probe(pod, *pdc, control);
        case wire::ControlType::clear_command: return take_clear(pod, *pdc, Psn{control.payload()});
        case wire::ControlType::close_command: return take_close(pod, *pdc, control.psn(), arrival);
        default: ++pod.counters.drop_unsupported;
    }
}

void take_short_request(Pod& pod, const wire::Ufh16View& frame, const Arrival& arrival) {
    const wire::Ufh16Request sent = frame.request();
    wire::RodlRequest header{.carries_cack = true,
                             .retx = sent.retx,
                             .syn = sent.syn,
                             .reverse_cack = sent.reverse_cack,
                             .clear_psn_offset = sent.clear_psn_offset,
                             .psn = sent.psn,
                             .spdcid = sent.spdcid};
    if (sent.syn) [[unlikely]] {
        if (frame.hidden_psn(sent.psn) == sent.psn) return take_hello(pod, header, frame.body, arrival);
        ++pod.counters.drop_crc;
        return;
    }
    Pdc* pdc = find_open(pod, sent.dpdcid, sent.spdcid, arrival);
    if (pdc == nullptr) return;
    header.psn = frame.hidden_psn(pdc->in.expected);
    take_request(pod, *pdc, header, frame.body, arrival);
    follow_up(pod, *pdc, arrival.now);
}

void take_general_request(Pod& pod, Bytes body, const Arrival& arrival) {
    const wire::RodlRequestView view{body.data()};
    const wire::RodlRequest header{.carries_cack = view.carries_cack(),
                                   .retx = view.retx(),
                                   .syn = view.syn(),
                                   .reverse_cack = view.reverse_cack(),
                                   .clear_psn_offset = wire::pds_field::kClearPsnOffset.read(body.data()),
                                   .psn = view.psn(),
                                   .spdcid = view.spdcid()};
    const Bytes messages = body.subspan(wire::RodlRequest::kSize);
    if (header.syn) return take_hello(pod, header, messages, arrival);
    Pdc* pdc = find_open(pod, view.dpdcid(), view.spdcid(), arrival);
    if (pdc == nullptr) return;
    take_request(pod, *pdc, header, messages, arrival);
    follow_up(pod, *pdc, arrival.now);
}

void take_general_ack(Pod& pod, Bytes body, const Arrival& arrival) {
    const wire::AckView view{body.data()};
    take_any_ack(pod,
                 {.next_header = wire::pds_field::kNextHeader.read(body.data()),
                  .retx = view.retx(),
                  .request = view.request(),
                  .ack_psn_offset = wire::pds_field::kAckPsnOffset.read(body.data()),
                  .cack_psn = view.cack_psn(),
                  .spdcid = view.spdcid(),
                  .dpdcid = view.dpdcid()},
                 body.subspan(wire::Ack::kSize), arrival);
}

// A NACK or a control packet, which has its ordinary header behind any carrier.
void take_unpacked(Pod& pod, Bytes body, const Arrival& arrival) {
    static_assert(wire::Nack::kSize == wire::Control::kSize);
    if (body.size() < wire::Nack::kSize) {
        ++pod.counters.drop_truncated;
    } else if (wire::pds_field::kType.read(body.data()) == PdsType::nack) {
        take_any_nack(pod, wire::NackView{body.data()}, arrival);
    } else {
        take_control(pod, wire::ControlView{body.data()}, arrival);
    }
}

std::uint32_t owner_of_id(std::uint16_t id, std::uint16_t endpoints) { return (id - 1U) / (kLastId / endpoints); }

std::uint32_t owner_of_hello(Bytes messages) {
    constexpr std::size_t kHelloAt = wire::UnifiedRequest::kSize;
    if (messages.size() < kHelloAt + wire::extension_size(wire::Hello::kEhl)) return ~std::uint32_t{0};
    return wire::Hello::at(&messages[kHelloAt]).target_endpoint;
}

}  // namespace

void take_short_frame(Pod& pod, Bytes frame, std::size_t ethernet_size, Time earliest, Time now) {
    wire::Ufh16View view;
    if (const Reject reject = parse_ufh16(frame, ethernet_size, view); reject != Reject::none) [[unlikely]] {
        ++(pod.counters.*wire::counter_of(reject));
        return;
    }
    const IpAddress& own = pod.config.route.source;
    if (view.destination() != pod.own_short_address) [[unlikely]] {
        ++pod.counters.drop_other_address;
        return;
    }
    const Arrival arrival{in_block_of(own, view.source()),
                          Carrier::ufh16,
                          static_cast<std::uint8_t>(view.traffic_class() >> 2),
                          std::nullopt,
                          earliest,
                          now};
    if (view.type() == wire::kRodlRequest) return take_short_request(pod, view, arrival);
    if (!view.crc_holds()) [[unlikely]] {
        ++pod.counters.drop_crc;
        return;
    }
    view.type() == PdsType::ack ? take_any_ack(pod, view.ack(), view.body, arrival)
                                : take_unpacked(pod, view.body, arrival);
}

bool is_local(Bytes body) {
    if (body.size() < wire::RodlRequest::kSize) return false;
    const PdsType type = wire::pds_field::kType.read(body.data());
    if (type == wire::kRodlRequest) return true;
    if (type == PdsType::control ? wire::ControlView{body.data()}.syn() : type != PdsType::ack && type != PdsType::nack)
        return false;
    return wire::ConnectedView{body.data()}.dpdcid() - 1U < kLastId;
}

void take_packet(Pod& pod, Bytes body, const Arrival& arrival) {
    const PdsType type = wire::pds_field::kType.read(body.data());
    if (type == PdsType::ack) return take_general_ack(pod, body, arrival);
    if (type != wire::kRodlRequest) return take_unpacked(pod, body, arrival);
    if (wire::pds_field::kNextHeader.read(body.data()) == wire::kUnifiedRequests)
        return take_general_request(pod, body, arrival);
    ++pod.counters.drop_malformed;
}

std::uint32_t owner_of(const wire::Ufh16View& frame, std::uint16_t endpoints) {
    if (frame.type() == PdsType::ack) return owner_of_id(frame.ack().dpdcid, endpoints);
    if (frame.type() != wire::kRodlRequest) return owner_of(frame.body, endpoints);
    return frame.request().syn ? owner_of_hello(frame.body) : owner_of_id(frame.request().dpdcid, endpoints);
}

std::uint32_t owner_of(Bytes body, std::uint16_t endpoints) {
    const wire::SequencedView header{body.data()};
    if (wire::pds_field::kType.read(body.data()) == wire::kRodlRequest && header.syn())
        return owner_of_hello(body.subspan(wire::RodlRequest::kSize));
    return owner_of_id(header.dpdcid(), endpoints);
}

}  // namespace spindrift::local
