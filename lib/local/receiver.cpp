#include "local/receiver.hpp"

#include "local/executor.hpp"
#include "local/lifecycle.hpp"

namespace spindrift::local {
namespace {

using wire::NackCode;

wire::Nack nack_from(const Connection& connection, NackCode code, Psn psn, std::uint32_t payload, bool retx = false) {
    return {.retx = retx,
            .code = code,
            .psn = psn,
            .spdcid = connection.id,
            .dpdcid = connection.peer_id,
            .payload = payload};
}

void send_nack(Pod& pod, const Connection& connection, NackCode code, const wire::RodlRequest& header) {
    ++pod.counters.nacks_sent;
    const wire::Nack nack = nack_from(connection, code, header.psn, connection.in.expected.raw, header.retx);
    pod.reply([&](std::byte* frame) { return connection.path.seal(frame, nack, pod.config.control_dscp); });
}

void owe(Pod& pod, Connection& connection, Answers& answers, bool retx) {
    answers.retx = retx;
    connection.in.unsent.ensure(answers);
    pod.owing.ensure(connection);
}

// While a kept response holds the cumulative ACK back, only an ACK of its own can settle a packet. Without room for
// one, the packet waits for the clear.
void acknowledge(Pod& pod, Connection& connection, const wire::RodlRequest& header) {
    if (!precedes(connection.in.cack(), header.psn) || pod.answers.size() >= pod.shared_packets) [[likely]]
        return owe_ack(pod, connection);
    Answers& plain = *pod.answers.acquire();
    plain.psn = header.psn;
    owe(pod, connection, plain, header.retx);
}

// It is answered as it was the first time, and not executed again.
void take_duplicate(Pod& pod, Connection& connection, const wire::RodlRequest& header) {
    ++pod.counters.duplicates;
    Answers* kept = connection.in.kept.front();
    while (kept != nullptr && precedes(kept->psn, header.psn)) kept = kept->kept.next;
    if (kept != nullptr && kept->psn == header.psn) return owe(pod, connection, *kept, header.retx);
    acknowledge(pod, connection, header);
}

// One NACK for each time that the sender passes over the gap.
void take_beyond_gap(Pod& pod, Connection& connection, const wire::RodlRequest& header) {
    ++pod.counters.drop_out_of_order;
    const std::optional<Psn> latest = std::exchange(connection.in.beyond_gap, header.psn);
    if (!latest || precedes(header.psn, *latest)) send_nack(pod, connection, NackCode::rod_out_of_order, header);
}

void clear_through(Pod& pod, Incoming& in, Psn clear) {
    for (Answers* kept = nullptr; (kept = in.kept.front()) != nullptr && !precedes(clear, kept->psn);) {
        in.kept.remove(*kept);
        in.unsent.discard(*kept);
        pod.answers.release(*kept);
    }
}

// A packet executes whole or not at all, and any of its messages may fail. So there must be room for responses.
bool has_room(Pod& pod, Connection& connection, Time now) {
    const Incoming& in = connection.in;
    if (in.suspect && !pod.host.may_try_key(connection.peer.ip, now)) [[unlikely]] {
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

void take_request(Pod& pod, Connection& connection, const wire::RodlRequest& header, Bytes messages,
                  const Arrival& arrival) {
    Incoming& in = connection.in;
    if (header.psn != in.expected) [[unlikely]] {
        const std::int32_t ahead = header.psn - in.expected;
        if (ahead > 0 && ahead < kWidestWindow) return take_beyond_gap(pod, connection, header);
        if (ahead < 0 && ahead >= -kWidestWindow) return take_duplicate(pod, connection, header);
        // A hidden PSN is whatever makes the CRC hold, so this is how corruption shows.
        ++(connection.path.is_short() ? pod.counters.drop_crc : pod.counters.drop_out_of_window);
        return;
    }
    Requests requests;
    if (const wire::Reject reject = parse_requests(messages, requests); reject != wire::Reject::none) [[unlikely]] {
        ++(pod.counters.*wire::counter_of(reject));
        return;
    }
    if (connection.state == Connection::State::unconfirmed &&
        !confirm(pod, connection, requests.messages[0], arrival.now)) [[unlikely]] {
        ++pod.counters.drop_replayed;
        return;
    }
    connection.last_heard = arrival.now;
    connection.last_request = std::max(connection.last_request, arrival.earliest);
    if (connection.path.is_short() || !header.carries_cack)
        clear_through(pod, in, header.psn + header.clear_psn_offset);
    if (header.carries_cack) take_reverse_cack(pod, connection, header.reverse_cack, arrival);
    if (!has_room(pod, connection, arrival.now)) [[unlikely]] {
        in.beyond_gap = header.psn;
        return send_nack(pod, connection, NackCode::no_resource, header);
    }

    ++pod.counters.local_packets_received;
    ++in.expected;
    in.beyond_gap.reset();
    Answers* answers = execute(pod, connection, requests, arrival.now);
    if (answers == nullptr) return acknowledge(pod, connection, header);
    answers->psn = header.psn;
    in.kept.push_back(*answers);
    owe(pod, connection, *answers, header.retx);
}

void take_probe(Pod& pod, Connection& connection, wire::ControlView probe) {
    take_clear(pod, connection, probe.psn());
    connection.in.probe = probe.payload();
    owe_ack(pod, connection);
}

// The sender may be waiting for the cumulative ACK that this frees.
void take_clear(Pod& pod, Connection& connection, Psn clear) {
    const Psn before = connection.in.cack();
    clear_through(pod, connection.in, clear);
    if (connection.in.cack() != before && precedes(clear, connection.in.cack())) owe_ack(pod, connection);
}

Frame send_answer(Pod& pod, Connection& connection, std::byte* frame) {
    Incoming& in = connection.in;
    const Path& path = connection.path;
    wire::Ack ack{
        .type = wire::PdsType::ack,
        .request = connection.retired && !connection.initiates ? wire::AckRequest::close : wire::AckRequest::none,
        .cack_psn = in.cack(),
        .spdcid = connection.id,
        .dpdcid = connection.peer_id};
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
            connection.bytes += responses.user_bytes;
        }
    } else if (!in.owes_ack && in.probe) {
        ++pod.counters.nacks_sent;
        pod.owing.remove(connection);
        const std::uint32_t order = *std::exchange(in.probe, std::nullopt);
        return {path.seal(frame, nack_from(connection, NackCode::packet_not_received, in.expected, order),
                          pod.config.control_dscp)};
    }
    ++pod.counters.acks_sent;
    in.owes_ack = false;
    if (in.unsent.empty() && !in.probe) pod.owing.remove(connection);
    return {path.seal(frame, responses.end, ack, pod.config.control_dscp), responses.user_bytes};
}

void drop_answers(Pod& pod, Connection& connection) {
    Incoming& in = connection.in;
    clear_through(pod, in, in.expected);
    while (Answers* plain = in.unsent.pop_front()) pod.answers.release(*plain);
    pod.owing.discard(connection);
}

}  // namespace spindrift::local
