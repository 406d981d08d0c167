#include "local/receiver.hpp"

#include "local/executor.hpp"
#include "local/lifecycle.hpp"

namespace spindrift::local {
namespace {

using wire::NackCode;

wire::Nack nack_from(const Pdc& pdc, NackCode code, Psn psn, std::uint32_t payload, bool retx = false) {
    return {.retx = retx, .code = code, .psn = psn, .spdcid = pdc.id, .dpdcid = pdc.peer_id, .payload = payload};
}

void send_nack(Pod& pod, const Pdc& pdc, NackCode code, const wire::RodlRequest& header) {
    ++pod.counters.nacks_sent;
    const wire::Nack nack = nack_from(pdc, code, header.psn, pdc.in.expected.raw, header.retx);
    pod.reply([&](std::byte* frame) { return pdc.path.finish(frame, nack, pod.config.control_dscp); });
}

void owe(Pod& pod, Pdc& pdc, Answers& answers, bool retx) {
    answers.retx = retx;
    pdc.in.unsent.ensure(answers);
    pod.ack_pending.ensure(pdc);
}

// While a kept response holds the cumulative ACK back, only an ACK of its own can settle a packet. Without room for
// one, the packet waits for the clear.
void acknowledge(Pod& pod, Pdc& pdc, const wire::RodlRequest& header) {
    if (!precedes(pdc.in.cack(), header.psn) || pod.answers.size() >= pod.shared_packets) [[likely]]
        return owe_ack(pod, pdc);
    Answers& plain = *pod.answers.acquire();
    plain.psn = header.psn;
    owe(pod, pdc, plain, header.retx);
}

// It is answered as it was the first time, and not executed again.
void take_duplicate(Pod& pod, Pdc& pdc, const wire::RodlRequest& header) {
    ++pod.counters.duplicates;
    Answers* kept = pdc.in.kept.front();
    while (kept != nullptr && precedes(kept->psn, header.psn)) kept = kept->kept.next;
    if (kept != nullptr && kept->psn == header.psn) return owe(pod, pdc, *kept, header.retx);
    acknowledge(pod, pdc, header);
}

// One NACK for each time that the sender passes over the gap.
void take_beyond_gap(Pod& pod, Pdc& pdc, const wire::RodlRequest& header) {
    ++pod.counters.drop_out_of_order;
    const std::optional<Psn> latest = std::exchange(pdc.in.beyond_gap, header.psn);
    if (!latest || precedes(header.psn, *latest)) send_nack(pod, pdc, NackCode::rod_out_of_order, header);
}

void clear_through(Pod& pod, Incoming& in, Psn clear) {
    for (Answers* kept = nullptr; (kept = in.kept.front()) != nullptr && !precedes(clear, kept->psn);) {
        in.kept.remove(*kept);
        in.unsent.discard(*kept);
        pod.answers.release(*kept);
    }
}

// A packet executes whole or not at all, and any of its messages may fail. So there must be room for responses.
bool has_room(Pod& pod, Pdc& pdc, Time now) {
    const Incoming& in = pdc.in;
    if (in.throttled && !pod.host.may_try_key(pdc.peer.ip, now)) [[unlikely]] {
        ++pod.counters.requests_throttled;
        return false;
    }
    const bool can_keep =
        in.kept.empty() || (pod.answers.size() < pod.shared_packets && in.expected - in.cack() <= kWidestWindow);
    if (can_keep) [[likely]]
        return true;
    ++pod.counters.drop_no_resource;
    return false;
}

}  // namespace

void take_request(Pod& pod, Pdc& pdc, const wire::RodlRequest& header, Bytes messages, const Arrival& arrival) {
    Incoming& in = pdc.in;
    if (header.psn != in.expected) [[unlikely]] {
        const std::int32_t ahead = header.psn - in.expected;
        if (ahead > 0 && ahead < kWidestWindow) return take_beyond_gap(pod, pdc, header);
        if (ahead < 0 && ahead >= -kWidestWindow) return take_duplicate(pod, pdc, header);
        // A hidden PSN is whatever makes the CRC hold, so this is how corruption shows.
        ++(pdc.path.is_short() ? pod.counters.drop_crc : pod.counters.drop_out_of_window);
        return;
    }
    Requests requests;
    if (const wire::Reject reject = parse_requests(messages, requests); reject != wire::Reject::none) [[unlikely]] {
        ++(pod.counters.*wire::counter_of(reject));
        return;
    }
    if (pdc.state == Pdc::State::unconfirmed && !confirm(pod, pdc, requests.messages[0], arrival.now)) [[unlikely]] {
        ++pod.counters.drop_replayed;
        return;
    }
    pdc.last_heard = arrival.now;
    pdc.last_request = std::max(pdc.last_request, arrival.earliest);
    if (pdc.path.is_short() || !header.carries_cack) clear_through(pod, in, header.psn + header.clear_psn_offset);
    if (header.carries_cack) take_reverse_cack(pod, pdc, header.reverse_cack, arrival);
    if (!has_room(pod, pdc, arrival.now)) [[unlikely]] {
        in.beyond_gap = header.psn;
        return send_nack(pod, pdc, NackCode::no_resource, header);
    }

    ++pod.counters.local_packets_received;
    ++in.expected;
    in.beyond_gap.reset();
    Answers* answers = execute(pod, pdc, requests, arrival.now);
    if (answers == nullptr) return acknowledge(pod, pdc, header);
    answers->psn = header.psn;
    in.kept.push_back(*answers);
    owe(pod, pdc, *answers, header.retx);
}

void take_probe(Pod& pod, Pdc& pdc, wire::ControlView probe) {
    take_clear(pod, pdc, probe.psn());
    pdc.in.probe = probe.payload();
    owe_ack(pod, pdc);
}

// The sender may be waiting for the cumulative ACK that this frees.
void take_clear(Pod& pod, Pdc& pdc, Psn clear) {
    const Psn before = pdc.in.cack();
    clear_through(pod, pdc.in, clear);
    if (pdc.in.cack() != before && precedes(clear, pdc.in.cack())) owe_ack(pod, pdc);
}

Frame send_answer(Pod& pod, Pdc& pdc, std::byte* frame) {
    Incoming& in = pdc.in;
    const Path& path = pdc.path;
    wire::Ack ack{.type = wire::PdsType::ack,
                  .request = pdc.retired && !pdc.initiates ? wire::AckRequest::close : wire::AckRequest::none,
                  .cack_psn = in.cack(),
                  .spdcid = pdc.id,
                  .dpdcid = pdc.peer_id};
    Responses responses{path.responses(frame), 0};
    if (Answers* answers = in.unsent.pop_front()) {
        ack.retx = answers->retx;
        ack.ack_psn_offset = static_cast<std::int16_t>(std::max(answers->psn - ack.cack_psn, 0));
        if (answers->count == 0) {
            pod.answers.release(*answers);
        } else {
            ack.next_header = wire::kUnifiedResponses;
            if (ack.request == wire::AckRequest::none) ack.request = wire::AckRequest::clear;
            responses = write_responses(pod, *answers, responses.end);
            pdc.bytes += responses.user_bytes;
        }
    } else if (!in.owes_ack && in.probe) {
        ++pod.counters.nacks_sent;
        pod.ack_pending.remove(pdc);
        const std::uint32_t order = *std::exchange(in.probe, std::nullopt);
        return {path.finish(frame, nack_from(pdc, NackCode::packet_not_received, in.expected, order),
                            pod.config.control_dscp)};
    }
    ++pod.counters.acks_sent;
    in.owes_ack = false;
    if (in.unsent.empty() && !in.probe) pod.ack_pending.remove(pdc);
    return {path.finish(frame, responses.end, ack, pod.config.control_dscp), responses.user_bytes};
}

void drop_answers(Pod& pod, Pdc& pdc) {
    Incoming& in = pdc.in;
    clear_through(pod, in, in.expected);
    while (Answers* plain = in.unsent.pop_front()) pod.answers.release(*plain);
    pod.ack_pending.discard(pdc);
}

}  // namespace spindrift::local
