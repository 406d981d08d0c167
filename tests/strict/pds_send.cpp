// What a PDC sends, and the ACKs and NACKs that come back for it.
#include <algorithm>

#include "pds.hpp"

namespace strict {

void Pds::send_new(Pdc& pdc) {
    const bool behind_a_close =
        pdc.initiator && pdc.rod && !pdc.close_wanted && std::ranges::any_of(pdcs_, [&](auto& entry) {
            const Pdc& other = entry.second;
            return other.initiator && other.rod && other.peer.ip == pdc.peer.ip && other.close_wanted;
        });
    if (behind_a_close) return;

    const bool idle = pdc.unsent.empty() && (pdc.sent.empty() || pdc.failed);
    if (pdc.close_wanted && !pdc.close_sent && idle && !ses_.awaits_data(pdc.id)) {
        pdc.close_sent = true;
        const Control control = pdc.initiator ? Control::close_command : Control::close_request;
        pdc.unsent.push_back({0, {.pds = {.type = Type::control, .control = control, .ar = true}}});
    }
    // Nothing reports the CACK that a clear releases. The reference would stall for good; here one packet may go,
    // behind another clear, when all others are settled.
    while (!pdc.unsent.empty() &&
           (distance(pdc.heard_cack, pdc.next_psn()) <= window || pdc.sent.empty() || pdc.failed)) {
        pdc.unsent.front().packet.pds.psn = pdc.next_psn();
        pdc.sent.push_back(std::move(pdc.unsent.front()));
        pdc.unsent.pop_front();
        transmit(pdc, pdc.sent.back());
    }
}

void Pds::transmit(Pdc& pdc, Outgoing& outgoing) {
    PdsHeader& header = outgoing.packet.pds;
    header.spdcid = pdc.id;
    header.dpdcid = pdc.remote_id;
    // A resend keeps the form in which it first left.
    if (!header.retx) {
        header.syn = pdc.remote_id == 0;
        header.psn_offset = static_cast<uint16_t>(header.psn - pdc.start);
        if (header.type != Type::control) header.offset = static_cast<int16_t>(pdc.clear_psn - header.psn);
    }
    if (distance(pdc.heard_cack, header.psn) > window) send_control(pdc, Control::clear_command, 0, pdc.clear_psn);
    outgoing.packet.entropy = entropy_;
    outgoing.due = now_ + options_.timer;
    port_.send(pdc.peer, outgoing.packet);
}

void Pds::resend(Pdc& pdc, Outgoing& outgoing, bool only_ask) {
    if (outgoing.resends++ == options_.retries) return close_in_error(pdc, "out of retries");
    PdsHeader& header = outgoing.packet.pds;
    header.retx = header.ar = true;
    ++log_.events[only_ask ? "ACK_REQUEST sent" : "resend"];
    if (!only_ask) return transmit(pdc, outgoing);
    outgoing.due = now_ + options_.timer;
    send_control(pdc, Control::ack_request, header.psn, outgoing.packet.request.message_id);
}

void Pds::send_control(const Pdc& pdc, Control control, uint32_t psn, uint32_t payload) {
    port_.send(pdc.peer, {entropy_,
                          {.type = Type::control,
                           .control = control,
                           .psn = psn,
                           .spdcid = pdc.id,
                           .dpdcid = pdc.remote_id,
                           .payload = payload}});
}

Pds::Outgoing* Pds::outstanding(Pdc& pdc, uint32_t psn) {
    const uint32_t index = psn - pdc.clear_psn - 1;
    return index < pdc.sent.size() && !pdc.sent[index].settled ? &pdc.sent[index] : nullptr;
}

void Pds::settle(Pdc& pdc, Outgoing& outgoing, const Packet* answer) {
    outgoing.settled = true;
    outgoing.due = never;
    const Packet& sent = outgoing.packet;
    if (sent.pds.type == Type::control) {
        if (pdc.initiator) return release(pdc, "the PDC was closed");
        pdc.close_by = now_ + second;
    } else if (answer && answer->pds.next == Next::none) {
        // The message never hears of it, and so never completes.
        ++log_.violations["the ACK of a request has no SES response"];
    } else if (sent.pds.next == Next::request) {
        ses_.settle(outgoing.message, sent, answer);
    } else if (answer && answer->response.code != Code::null && answer->response.length != sent.response.length) {
        // A response rebuilt for a copy cannot have the length.
        ++(sent.pds.retx ? log_.events : log_.violations)["the ACK of read data lacks the read's length"];
    }
}

void Pds::receive_ack(Pdc& pdc, const Packet& ack) {
    const PdsHeader& header = ack.pds;
    const uint32_t cack = header.psn, ack_psn = cack + header.offset;
    const char* fault = nullptr;
    if (distance(pdc.next_psn(), cack) >= 0 || distance(pdc.next_psn(), ack_psn) >= 0) fault = "ACK for an unsent PSN";
    if (header.spdcid == 0) fault = "pds.spdcid is 0";
    if (header.next == Next::request) fault = "a request inside an ACK";
    if (header.probe) fault = "ACK for a probe that was never sent";
    if (fault) {
        ++log_.violations[fault];
        return;
    }
    pdc.remote_id = header.spdcid;
    if (distance(pdc.heard_cack, cack) > 0) pdc.heard_cack = cack;

    Outgoing* const named = outstanding(pdc, ack_psn);
    const bool fresh = named != nullptr;
    if (fresh) {
        settle(pdc, *named, &ack);
    } else {
        ++log_.events["ACK for a settled PSN"];
    }
    for (Outgoing& outgoing : pdc.sent) {
        const uint32_t psn = outgoing.packet.pds.psn, bit = psn - cack - header.sack_offset;
        if (!outgoing.settled && distance(psn, cack) >= 0) settle(pdc, outgoing, nullptr);
        outgoing.arrived |= bit < 64 && (header.sack >> bit & 1);
    }
    for (; !pdc.sent.empty() && pdc.sent.front().settled && !pdc.failed; ++pdc.clear_psn) pdc.sent.pop_front();

    // At once and only once, even if a gap keeps CLEAR_PSN short of the response.
    if (header.req == 1 && fresh && pdc.initiator) send_control(pdc, Control::clear_command, 0, pdc.clear_psn);
    if (header.req == 2) ++log_.refusals["pds.req = 2 ignored"];
}

void Pds::receive_nack(Pdc& pdc, const PdsHeader& nack) {
    Outgoing* outgoing = outstanding(pdc, nack.psn);
    const auto code = static_cast<uint8_t>(nack.nack);
    if (code == 0 || code == 0x0C || (nack.nack > Nack::rcvr_infer_loss && nack.nack < Nack::exp_nack_normal)) {
        ++log_.violations["NACK with a reserved code"];
        return;
    }
    ++log_.events[outgoing ? "NACK received: " + name(nack.nack) : "NACK for a settled PSN"];
    if (!outgoing) return;

    switch (nack.nack) {
        case Nack::new_start_psn:
            if (pdc.remote_id != 0 || nack.payload == pdc.start) return;
            pdc.begin_at(nack.payload);
            for (uint32_t psn = pdc.start; Outgoing & renumbered : pdc.sent) {
                renumbered.packet.pds.psn = psn++;
                renumbered.resends = 0;
                transmit(pdc, renumbered);
            }
            return;
        case Nack::rcvd_ses_procg: return;
        case Nack::inv_dpdcid:
            // Only the ACK of the close was lost.
            if (outgoing->packet.pds.type == Type::control) return release(pdc, "the PDC was closed");
            [[fallthrough]];
        case Nack::pdc_hdr_mismatch:
        case Nack::closing:
        case Nack::closing_in_err:
        case Nack::gtd_resp_unavail:
        case Nack::invalid_syn:
        case Nack::pdc_mode_mismatch:
        case Nack::unexp_event:
        case Nack::exp_nack_fatal: return close_in_error(pdc, name(nack.nack));
        default:
            // Also for ROD_OOO: the NACKed PSN alone, at once, and it counts as a retry.
            outgoing->arrived = false;
            resend(pdc, *outgoing, false);
    }
}

}  // namespace strict
