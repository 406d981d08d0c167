#include "pds.hpp"

#include <algorithm>
#include <stdexcept>

namespace strict {
namespace {

constexpr uint16_t most_pdcs = 63;  // For both roles together

}  // namespace

Pds::Pds(const Options& options, Log& log, Port& port, Semantics& ses)
    : options_(options),
      log_(log),
      port_(port),
      ses_(ses),
      random_(options.seed ^ options.address.ip),
      entropy_(static_cast<uint16_t>(random_())) {
    for (uint16_t id = 1; id <= most_pdcs; ++id) free_ids_.push_back(id);
}

Pds::Pdc& Pds::open(const Address& peer, bool initiator, bool rod, uint32_t start) {
    if (free_ids_.empty()) throw std::length_error("the strict peer has no PDC id left");
    const uint16_t id = free_ids_.front();
    free_ids_.pop_front();
    Pdc& pdc = pdcs_[id] = {.id = id, .peer = peer, .initiator = initiator, .rod = rod};
    pdc.begin_at(start);
    return pdc;
}

uint16_t Pds::submit(const Address& to, bool rod, uint64_t message, std::vector<Packet> packets) {
    const auto found = std::ranges::find_if(pdcs_, [&](const auto& entry) {
        const Pdc& pdc = entry.second;
        return pdc.initiator && pdc.peer.ip == to.ip && pdc.rod == rod && !pdc.close_wanted && !pdc.gone;
    });
    Pdc& pdc = found != pdcs_.end() ? found->second
                                    : open(to, true, rod, static_cast<uint32_t>(0x10000 + random_() % 0x7FFF0000));
    packets.back().pds.ar = true;
    for (Packet& packet : packets) {
        packet.pds.type = rod ? Type::rod_request : Type::rud_request;
        pdc.unsent.push_back({message, std::move(packet)});
    }
    return pdc.id;
}

void Pds::submit_read_data(uint16_t pdc, Packet packet) {
    // The endpoint's mode, whatever the PDC's is.
    packet.pds.type = options_.ordered ? Type::rod_request : Type::rud_request;
    packet.pds.ar = true;
    if (!pdcs_.at(pdc).failed) pdcs_.at(pdc).unsent.push_back({0, std::move(packet)});
}

void Pds::submit_rudi(const Address& to, uint64_t message, std::vector<Packet> packets) {
    for (Packet& packet : packets) {
        packet.entropy = entropy_;
        packet.pds.type = Type::rudi_request;
        packet.pds.psn = ++last_rudi_id_;
        port_.send(to, packet);
        rudi_[last_rudi_id_] = {to, {message, std::move(packet), now_ + options_.timer}};
    }
}

void Pds::submit_uud(const Address& to, Packet packet) {
    packet.entropy = entropy_;
    packet.pds.type = Type::uud_request;
    port_.send(to, packet);
}

Packet* Pds::cut_short(uint16_t pdc, uint64_t message, size_t& dropped) {
    // Part of the message has left, so the rest is at the front.
    std::deque<Outgoing>& unsent = pdcs_.at(pdc).unsent;
    const auto end = std::ranges::find_if(unsent, [&](const Outgoing& next) { return next.message != message; });
    if (end == unsent.begin()) return nullptr;
    dropped = end - unsent.begin() - 1;
    unsent.erase(unsent.begin() + 1, end);
    unsent.front().packet.pds.ar = true;
    return &unsent.front().packet;
}

void Pds::cancel_rudi(uint64_t message) {
    std::erase_if(rudi_, [&](const auto& entry) { return entry.second.outgoing.message == message; });
}

void Pds::close(uint32_t ip, bool as_initiator) {
    for (auto& [id, pdc] : pdcs_) pdc.close_wanted |= pdc.peer.ip == ip && pdc.initiator == as_initiator;
}

size_t Pds::count(bool as_initiator) const {
    return std::ranges::count_if(pdcs_, [&](const auto& entry) { return entry.second.initiator == as_initiator; });
}

// The PDC itself goes in advance(), when nothing refers to it.
void Pds::release(Pdc& pdc, const std::string& why) {
    pdc.gone = true;
    ses_.closed(pdc.id, why);
}

void Pds::close_in_error(Pdc& pdc, const std::string& why) {
    ++log_.events["PDC closed in error: " + why];
    if (pdc.remote_id == 0 || pdc.close_sent) return release(pdc, why);
    // A close is still attempted or asked for, under the next PSN.
    pdc.failed = pdc.close_wanted = true;
    pdc.unsent.clear();
    for (Outgoing& outgoing : pdc.sent) outgoing.settled = true, outgoing.due = never;
    if (pdc.initiator) ses_.closed(pdc.id, why);
}

// For ACKs and NACKs, which draw no reply.
Pds::Pdc* Pds::find(const Arrival& arrival) {
    const PdsHeader& header = arrival.packet.pds;
    const auto found = pdcs_.find(header.dpdcid);
    if (found != pdcs_.end() && found->second.peer.ip == arrival.from.ip) {
        Pdc& pdc = found->second;
        if (pdc.remote_id == 0 || header.spdcid == pdc.remote_id) return &pdc;
        if (header.type == Type::nack && header.spdcid == 0) return &pdc;
    }
    ++log_.events["ACK or NACK for an unknown PDC"];
    return nullptr;
}

// For requests and control packets.
Pds::Pdc* Pds::find_or_open(const Arrival& arrival) {
    const PdsHeader& header = arrival.packet.pds;
    if (header.spdcid == 0) {
        ++log_.violations["pds.spdcid is 0"];
        return nullptr;
    }
    if (!header.syn) {
        const auto found = pdcs_.find(header.dpdcid);
        if (found == pdcs_.end()) {
            // A repeated close, or a copy that outlived its PDC.
            refuse(arrival, nullptr, Nack::inv_dpdcid, header.retx ? log_.events : log_.refusals);
            return nullptr;
        }
        Pdc& pdc = found->second;
        if (pdc.peer.ip != arrival.from.ip || pdc.remote_id != header.spdcid) {
            // Only an ACK teaches it the target's id, so read data that overtakes the first one is refused too.
            if (pdc.remote_id == 0) ++log_.refusals["read data came before the first ACK"];
            refuse(arrival, &pdc, Nack::pdc_hdr_mismatch, pdc.remote_id == 0 ? log_.refusals : log_.violations);
            return nullptr;
        }
        return &pdc;
    }

    const uint32_t start = header.psn - header.psn_offset;
    for (auto& [id, pdc] : pdcs_) {
        if (pdc.initiator || pdc.peer.ip != arrival.from.ip || pdc.remote_id != header.spdcid) continue;
        if (pdc.start == start) return &pdc;
        refuse(arrival, &pdc, Nack::invalid_syn, log_.violations);
        return nullptr;
    }
    if (options_.tss && distance(expected_psn_, start) < 0) {
        refuse(arrival, nullptr, Nack::new_start_psn, log_.refusals, expected_psn_);
        return nullptr;
    }
    if (free_ids_.empty()) {
        refuse(arrival, nullptr, Nack::no_pdc_avail, log_.refusals);
        return nullptr;
    }
    Pdc& pdc = open(arrival.from, false, header.type == Type::rod_request, start);
    pdc.remote_id = header.spdcid;
    return &pdc;
}

void Pds::receive(const Arrival& arrival) {
    const PdsHeader& header = arrival.packet.pds;
    switch (header.type) {
        case Type::rud_request:
        case Type::rod_request:
            if (Pdc* pdc = find_or_open(arrival)) receive_request(*pdc, arrival);
            break;
        case Type::ack:
        case Type::ack_cc:
        case Type::ack_ccx:
            if (Pdc* pdc = find(arrival)) receive_ack(*pdc, arrival.packet);
            break;
        case Type::nack:
            if (header.for_rudi) {
                ++log_.events["RUDI NACK ignored"];
            } else if (Pdc* pdc = find(arrival)) {
                receive_nack(*pdc, header);
            }
            break;
        case Type::control: receive_control(arrival); break;
        default: receive_unconnected(arrival);
    }
}

void Pds::receive_unconnected(const Arrival& arrival) {
    const Packet& packet = arrival.packet;
    if (packet.pds.next == Next::none ||
        (packet.pds.next == Next::request) == (packet.pds.type == Type::rudi_response)) {
        ++log_.violations["RUDI or UUD with the wrong next header"];
    } else if (packet.pds.type == Type::rudi_response) {
        // By id alone, whoever sent it.
        if (const auto node = rudi_.extract(packet.pds.psn)) {
            ses_.settle(node.mapped().outgoing.message, node.mapped().outgoing.packet, &packet);
        } else {
            ++log_.events["RUDI response for an unknown id"];
        }
    } else if (Packet reply = ses_.deliver(0, arrival.from, packet).packet; packet.pds.type == Type::rudi_request) {
        reply.entropy = packet.entropy;
        reply.pds.type = Type::rudi_response;
        reply.pds.psn = packet.pds.psn;
        port_.send(arrival.from, reply);
    }
}

void Pds::resend_rudi() {
    std::vector<uint64_t> exhausted;
    for (auto& [id, unanswered] : rudi_) {
        Outgoing& outgoing = unanswered.outgoing;
        if (outgoing.due > now_) continue;
        if (outgoing.resends++ == options_.retries) {
            exhausted.push_back(outgoing.message);
            continue;
        }
        ++log_.events["RUDI resend"];
        outgoing.due = now_ + options_.timer;
        port_.send(unanswered.to, outgoing.packet);
    }
    for (const uint64_t message : exhausted) {
        cancel_rudi(message);
        ses_.fail(message, "out of retries");
    }
}

void Pds::advance() {
    resend_rudi();
    for (auto& [id, pdc] : pdcs_) {
        if (!pdc.gone && pdc.close_by <= now_) {
            ++log_.violations["no CLOSE_COMMAND within 1 s of a CLOSE_REQUEST"];
            release(pdc, "no CLOSE_COMMAND came");
        }
        for (Outgoing& outgoing : pdc.sent) {
            if (!pdc.gone && outgoing.due <= now_) resend(pdc, outgoing, outgoing.arrived);
        }
    }
    std::erase_if(pdcs_, [&](const auto& entry) {
        if (entry.second.gone) free_ids_.push_back(entry.first);
        return entry.second.gone;
    });
    for (auto& [id, pdc] : pdcs_) send_new(pdc);
}

Time Pds::next_timer() const {
    Time next = never;
    for (const auto& [id, unanswered] : rudi_) next = std::min(next, unanswered.outgoing.due);
    for (const auto& [id, pdc] : pdcs_) {
        next = std::min(next, pdc.close_by);
        for (const Outgoing& outgoing : pdc.sent) next = std::min(next, outgoing.due);
    }
    return next;
}

}  // namespace strict
