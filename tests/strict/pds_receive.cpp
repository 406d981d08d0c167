// The requests and control packets that reach a PDC, and the ACKs and NACKs that answer them.
#include <algorithm>

#include "pds.hpp"

namespace strict {
namespace {

constexpr uint32_t ack_trigger = 16 * 1024, least_packet_bytes = 1024;

// What is left of a response that was not guaranteed.
Reply rebuilt(uint16_t message_id) {
    return {{.pds = {.next = Next::response}, .response = {.code = Code::null, .message_id = message_id}}};
}

}  // namespace

void Pds::receive_request(Pdc& pdc, const Arrival& arrival) {
    const Packet& packet = arrival.packet;
    const PdsHeader& header = packet.pds;
    const int32_t ahead = distance(pdc.cack, header.psn);
    if (header.next != (pdc.initiator ? Next::response_data : Next::request)) {
        ++log_.violations["a next header that does not belong in this direction"];
    } else if (header.offset >= 0) {
        ++log_.violations["CLEAR_PSN is not before the PSN"];
    } else if (!pdc.initiator && pdc.rod != (header.type == Type::rod_request)) {
        refuse(arrival, &pdc, Nack::pdc_mode_mismatch, log_.violations);
    } else if (ahead > window || ahead <= -window) {
        // Beyond the sender's own CLEAR_PSN too, neither a lost clear nor a late copy can be the cause.
        refuse(arrival, &pdc, header.syn ? Nack::invalid_syn : Nack::psn_oor_window,
               header.offset < -window ? log_.violations : log_.events);
    } else if (ahead <= 0) {
        ++log_.events["copy"];
        acknowledge(pdc, packet, rebuilt(pdc.initiator ? packet.response.message_id : packet.request.message_id));
    } else if (repeat_answer(pdc, arrival)) {
        ++log_.events["copy"];
    } else if (pdc.rod && distance(pdc.highest, header.psn) > 1) {
        // No ACK, SACK or NACK: only the sender's timer finds the gap.
        ++log_.events["held behind a gap on ROD"];
        pdc.early[header.psn] = packet;
    } else {
        accept(pdc, packet);
        while (const auto next = pdc.early.extract(pdc.highest + 1)) accept(pdc, next.mapped());
    }
}

// For a PSN after CACK. Returns whether it has arrived before.
bool Pds::repeat_answer(Pdc& pdc, const Arrival& arrival) {
    const auto seen = pdc.seen.find(arrival.packet.pds.psn);
    if (seen == pdc.seen.end() && !pdc.early.contains(arrival.packet.pds.psn)) return false;
    if (seen != pdc.seen.end() && seen->second.ack) {
        port_.send(pdc.peer, *seen->second.ack);  // With the CACK that it had then
    } else {
        refuse(arrival, &pdc, Nack::rcvd_ses_procg, log_.events);
    }
    return true;
}

void Pds::accept(Pdc& pdc, const Packet& packet) {
    const PdsHeader& header = packet.pds;
    const Reply reply = ses_.deliver(pdc.id, pdc.peer, packet);
    pdc.seen[header.psn] = {reply.guaranteed};
    apply_clear(pdc, header.psn + header.offset);

    if (distance(pdc.highest, header.psn) > 0) pdc.highest = header.psn, pdc.highest_asked = header.ar;
    pdc.unacknowledged_bytes += std::max(static_cast<uint32_t>(packet.payload.size()), least_packet_bytes);
    if (options_.ack_every_packet || header.ar || header.syn || reply.guaranteed || pdc.highest_asked ||
        pdc.unacknowledged_bytes >= ack_trigger) {
        Packet ack = acknowledge(pdc, packet, reply);
        if (pdc.seen.contains(header.psn)) pdc.seen[header.psn].ack = std::move(ack);
    }
}

// Also moves CACK, up to a gap or to a guaranteed response that is not cleared.
void Pds::apply_clear(Pdc& pdc, uint32_t psn) {
    if (distance(pdc.heard_clear, psn) > 0) pdc.heard_clear = psn;
    for (auto next = pdc.seen.find(pdc.cack + 1); next != pdc.seen.end(); next = pdc.seen.find(++pdc.cack + 1)) {
        if (next->second.guaranteed && distance(pdc.heard_clear, next->first) > 0) return;
        pdc.seen.erase(next);
    }
    if (distance(pdc.cack, pdc.heard_clear) > 0) {
        ++log_.violations["a clear covers a PSN that never arrived"];
        pdc.heard_clear = pdc.cack;
    }
}

void Pds::receive_control(const Arrival& arrival) {
    const PdsHeader& header = arrival.packet.pds;
    if (header.syn) return refuse(arrival, nullptr, Nack::inv_dpdcid, log_.violations);
    Pdc* pdc = find_or_open(arrival);
    if (!pdc) return;
    switch (header.control) {
        case Control::clear_command: return apply_clear(*pdc, header.payload);
        case Control::ack_request:
            if (distance(pdc->cack, header.psn) <= 0) {
                ++log_.refusals["ACK_REQUEST at or before CACK dropped"];
            } else if (!repeat_answer(*pdc, arrival)) {
                refuse(arrival, pdc, Nack::pkt_not_rcvd, log_.events);
            }
            return;
        case Control::close_command:
            if (pdc->initiator) return refuse(arrival, pdc, Nack::unexp_event, log_.violations);
            return receive_close(*pdc, arrival);
        case Control::close_request:
            if (!pdc->initiator) return refuse(arrival, pdc, Nack::unexp_event, log_.violations);
            // Its PSN is not marked, so CACK never covers it.
            pdc->close_wanted = true;
            acknowledge(*pdc, arrival.packet, {});
            return;
        default: refuse(arrival, nullptr, Nack::unexp_event, log_.refusals);
    }
}

void Pds::receive_close(Pdc& pdc, const Arrival& arrival) {
    release(pdc, "the initiator closed the PDC");
    // The close does not acknowledge the return direction. A lost ACK has this effect too.
    if (!pdc.sent.empty()) return refuse(arrival, &pdc, Nack::closing_in_err, log_.refusals);
    if (distance(expected_psn_, pdc.start) >= 0) expected_psn_ = pdc.start + 1;
    Reply reply;
    reply.packet.pds.has_expected_psn = options_.tss.has_value();
    reply.packet.pds.payload = expected_psn_;
    acknowledge(pdc, arrival.packet, reply);
}

// A plain ACK, with `pds.m` and `pds.retx` left at 0.
Packet Pds::acknowledge(Pdc& pdc, const Packet& trigger, Reply reply) {
    PdsHeader& header = reply.packet.pds;
    reply.packet.entropy = trigger.entropy;
    header.type = Type::ack;
    header.req = reply.guaranteed;
    header.psn = pdc.cack;
    header.offset = static_cast<int16_t>(trigger.pds.psn - pdc.cack);
    header.spdcid = pdc.id;
    header.dpdcid = pdc.remote_id;
    pdc.unacknowledged_bytes = 0;
    port_.send(pdc.peer, reply.packet);
    return reply.packet;
}

void Pds::refuse(const Arrival& arrival, const Pdc* pdc, Nack code, Counts& counts, uint32_t payload) {
    ++counts[name(code)];
    const PdsHeader& refused = arrival.packet.pds;
    port_.send(arrival.from, {arrival.packet.entropy,
                              {.type = Type::nack,
                               .psn = refused.psn,
                               .spdcid = pdc ? pdc->id : uint16_t{0},
                               .dpdcid = refused.spdcid,
                               .nack = code,
                               .payload = payload}});
}

}  // namespace strict
