#include "local/sender.hpp"

#include "local/packer.hpp"

namespace spindrift::local {
namespace {

using namespace std::chrono_literals;
using wire::NackCode;
using wire::ReturnCode;

constexpr std::uint32_t kLeastInFlight = 8;
constexpr Duration kLongestPause = 2ms;
constexpr int kProbesPerDoubling = 3;
constexpr std::int32_t kLongestStep = 0xfff;  // of the other direction's CACK, from one request to the next

bool sent_before(std::uint32_t order, std::uint32_t other) { return static_cast<std::int32_t>(order - other) < 0; }

// Gives how many messages it took.
[[gnu::always_inline]] inline std::size_t take_from(Pod& pod, Queue& queue, Sent& sent, Packer& packer) {
    pds::Cargo* cargo = sent.cargo.data();
    for (const ses::Operation* operation = nullptr;
         (operation = queue.queue.front()) != nullptr && packer.has_room_for(*operation);) {
        if (operation->lone) {
            ses::Initiator::take_lone_packet(queue, *cargo);
        } else {
            pod.initiator.take_packet<ses::ReadData::in_acks>(queue, *cargo);
        }
        packer.add(*cargo);
        cargo = packer.add_plain_writes(queue, cargo + 1);
    }
    return static_cast<std::size_t>(cargo - sent.cargo.data());
}

// Packs what is queued, and never waits for more.
[[gnu::always_inline]] inline void fill(Pod& pod, Connection& connection, Sent& sent, Packer& packer) {
    connection.bulk_first = !connection.bulk_first;
    const bool bulk_first = connection.small.queue.empty() || (connection.bulk_first && !connection.bulk.queue.empty());
    Queue& queue = bulk_first ? connection.bulk : connection.small;
    sent.count = static_cast<std::uint8_t>(take_from(pod, queue, sent, packer));
    if (sent.count == 0) [[unlikely]] {
        sent.selected = {queue.queue.front()->request.key, true};
        packer.select(sent.selected.key);
        connection.bulk_first = !bulk_first;
    }
}

// The ACK that is owed rides along, unless it has more to say than how far we have come.
void piggyback(Pod& pod, Connection& connection, Sent& sent) {
    Outgoing& out = connection.out;
    Incoming& in = connection.in;
    if (!connection.path.is_short() && (!in.owes_ack || out.owes_clear())) return sent.reverse_cack.reset();
    sent.reverse_cack = out.cack_told += std::min(in.cack() - out.cack_told, kLongestStep);
    if (!in.owes_ack || out.cack_told != in.cack() || connection.retired) return;
    ++pod.counters.acks_piggybacked;
    in.owes_ack = false;
    if (in.unsent.empty() && !in.probe) pod.owing.discard(connection);
}

[[gnu::always_inline]] inline Frame finish(Pod& pod, Connection& connection, Sent& sent, Packer& packer,
                                           std::byte* frame, Time now) {
    Outgoing& out = connection.out;
    sent.order = ++out.order;
    sent.at = connection.last_sent = connection.last_request = now;
    sent.size = static_cast<std::uint16_t>(packer.load());
    ++out.in_flight;
    if (connection.path.is_short() || !sent.reverse_cack) out.clear_told = out.clear();
    ++connection.packets;
    connection.bytes += packer.user_bytes();
    ++pod.counters.local_packets_sent;
    pod.counters.local_messages_sent += sent.count;
    if (!connection.recovery_timer.armed()) watch(pod, connection);

    const wire::RodlRequest header{.carries_cack = sent.reverse_cack.has_value(),
                                   .retx = sent.resent,
                                   .ack_requested = !has_request(pod, connection),
                                   .reverse_cack = static_cast<std::uint16_t>(sent.reverse_cack.value_or(Psn{}).raw),
                                   .clear_psn_offset = static_cast<std::int16_t>(out.clear() - sent.psn),
                                   .psn = sent.psn,
                                   .spdcid = connection.id,
                                   .dpdcid = connection.peer_id};
    return {connection.path.seal(frame, packer.finish(), header, pod.config.classes[connection.traffic_class].dscp),
            packer.user_bytes()};
}

[[gnu::noinline]] Frame resend(Pod& pod, Connection& connection, std::byte* frame, Time now) {
    Sent& sent = *connection.out.due.pop_front();
    sent.resent = true;
    ++pod.counters.retransmits;
    ++connection.retransmits;
    Packer packer{connection.path.requests(frame), pod.settings, sent.selected, connection.cookie};
    if (sent.count == 0) packer.select(sent.selected.key);
    for (const pds::Cargo& cargo : std::span{sent.cargo}.first(sent.count)) packer.add(cargo);
    return finish(pod, connection, sent, packer, frame, now);
}

void forget(Pod& pod, Outgoing& out, Sent& sent) {
    if (sent.due.linked()) {
        out.due.remove(sent);
    } else {
        --out.in_flight;
    }
    out.window.remove(sent);
    pod.sent.release(sent);
}

// No ACK says how long its packet waited at the target. So that a stall there does not pass for a slow path, there is
// one sample in a round trip, and it can at most double our patience.
void take_sample(Connection& connection, Duration measured, const Arrival& arrival) {
    pds::RoundTrip& round_trip = connection.round_trip;
    const Duration excess = round_trip.least() == Duration{0} ? Duration{0} : measured - 2 * round_trip.patience();
    round_trip.sample(measured, std::max(excess, arrival.now - arrival.earliest));
    connection.last_sample = arrival.now;
}

// Comes before the packet's operations are settled.
void note_answer(Pod& pod, Connection& connection, const Sent& sent, bool is_newest, const Arrival& arrival) {
    Outgoing& out = connection.out;
    out.eighths = std::min(out.eighths + 1, 8 * kWindow);
    out.pauses = 0;
    connection.last_progress = arrival.now;
    if (std::exchange(connection.probes, 0) != 0) watch(pod, connection);  // the timer has backed off
    const Duration round_trip = arrival.now - sent.at;
    const Duration unpolled = arrival.now - arrival.earliest;
    if (is_newest && !sent.resent && sent.at >= connection.last_sample) take_sample(connection, round_trip, arrival);
    if (pod.timelines != nullptr) [[unlikely]] {
        const Duration least = connection.round_trip.least();
        const Duration service = std::max(round_trip - least - unpolled, Duration{0});
        pod.timelines->set_answer({arrival.now, round_trip, least, service, unpolled, sent.resent});
    }
}

void settle_plainly(Pod& pod, Connection& connection, Sent& sent, bool is_newest, const Arrival& arrival) {
    note_answer(pod, connection, sent, is_newest, arrival);
    ses::Initiator& initiator = pod.initiator;
    const Time now = arrival.now;
    for (const pds::Cargo& cargo : std::span{sent.cargo}.first(sent.count)) initiator.settle(cargo, now);
    forget(pod, connection.out, sent);
}

void settle_through(Pod& pod, Connection& connection, Psn cack, const Arrival& arrival) {
    for (Sent* sent = nullptr; (sent = connection.out.window.front()) != nullptr && !precedes(cack, sent->psn);) {
        settle_plainly(pod, connection, *sent, sent->psn == cack, arrival);
    }
}

ReturnCode take_response(const pds::Cargo& cargo, const wire::PackedResponse& response, std::uint32_t payload_mtu) {
    if (!ses::is_success(response.return_code())) return response.return_code();
    if (cargo.piece == ses::Operation::kRangeCheck && response.payload.size() == kGenerationSize)
        ses::take_generation(cargo, load_be<std::uint32_t>(response.payload.data()));
    if (cargo.kind != ses::kAnswered || cargo.length == 0) return ReturnCode::ok;
    return ses::take_data(cargo, response.payload, Packer::size_of(cargo, payload_mtu));
}

// Responses come in the order of the requests, so those to our selections are found as the packer placed them.
void settle_with(Pod& pod, Connection& connection, Sent& sent, const wire::Packed<wire::PackedResponse>& responses,
                 const Arrival& arrival) {
    note_answer(pod, connection, sent, true, arrival);
    Selected selected = sent.selected;
    std::size_t index = 0;
    for (const pds::Cargo& cargo : std::span{sent.cargo}.first(sent.count)) {
        const std::uint64_t key = static_cast<const ses::Operation*>(cargo.owner)->request.key;
        if (!std::exchange(selected, {key, true}).is(key)) ++index;
        const ReturnCode code = index < responses.count
                                    ? take_response(cargo, responses.messages[index++], pod.settings.payload_mtu)
                                    : ReturnCode::undeliverable;
        pod.initiator.settle(cargo, code, arrival.now);
    }
    forget(pod, connection.out, sent);
}

Sent* find_sent(const Outgoing& out, Psn psn) {
    Sent* sent = out.window.front();
    while (sent != nullptr && precedes(sent->psn, psn)) sent = sent->link.next;
    return sent != nullptr && sent->psn == psn ? sent : nullptr;
}

// Marks packets to be sent again, in the order of their PSNs. Gives whether that is news of any.
template <typename Predicate>
bool send_again(Outgoing& out, Predicate is_lost) {
    const std::uint32_t before = out.in_flight;
    for (Sent* sent = out.window.front(); sent != nullptr; sent = sent->link.next) {
        if (sent->due.linked()) {
            out.due.remove(*sent);
        } else if (is_lost(*sent)) {
            --out.in_flight;
        } else {
            continue;
        }
        out.due.push_back(*sent);
    }
    return out.in_flight != before;
}

// Each loss costs all that is in flight behind it, so a path that loses much is given less.
void go_back(Connection& connection, Psn first) {
    Outgoing& out = connection.out;
    const std::uint32_t in_flight = out.in_flight;
    if (!send_again(out, [first](const Sent& sent) { return !precedes(sent.psn, first); })) return;
    ++connection.losses;
    out.eighths = 8 * std::max(std::min(in_flight, out.eighths / 8) / 2, kLeastInFlight);
}

// The target answers in order. So an earlier packet that is still open has been executed, and its answer is lost.
void ask_again_before(Outgoing& out, Psn psn, std::uint32_t order) {
    const auto is_lost = [=](const Sent& sent) { return precedes(sent.psn, psn) && sent_before(sent.order, order); };
    for (const Sent* sent = out.window.front(); sent != nullptr && precedes(sent->psn, psn); sent = sent->link.next) {
        if (!sent->due.linked() && is_lost(*sent)) return static_cast<void>(send_again(out, is_lost));
    }
}

// A gap is news only if what is missing left before what arrived: otherwise it has been sent again since.
void take_gap(Connection& connection, wire::NackView nack) {
    const Sent* missing = find_sent(connection.out, Psn{nack.payload()});
    const Sent* arrived = find_sent(connection.out, nack.psn());
    if (missing != nullptr && arrived != nullptr && !missing->due.linked() && nack.retx() == arrived->resent &&
        sent_before(missing->order, arrived->order)) {
        go_back(connection, missing->psn);
    }
}

// All that left before the probe has been answered by now, if it is ever going to be.
void take_probe_answer(Connection& connection, Psn expected, std::uint32_t order) {
    const auto is_lost = [order](const Sent& sent) { return !sent_before(order, sent.order); };
    if (const Sent* missing = find_sent(connection.out, expected); missing != nullptr && is_lost(*missing)) {
        go_back(connection, expected);
    }
    send_again(connection.out, is_lost);
}

void pause(Pod& pod, Connection& connection, Psn refused, Time now) {
    Outgoing& out = connection.out;
    if (find_sent(out, refused) == nullptr) return;
    go_back(connection, refused);
    send_clear(pod, connection);  // it may lack room for our responses
    const Duration round_trip = connection.round_trip.smoothed();
    out.paused_until = now + std::min(round_trip * (1 << out.pauses), std::max(kLongestPause, round_trip));
    if (out.pauses < 16) ++out.pauses;
    connection.last_refused = now;
    watch(pod, connection);
}

void send_control(Pod& pod, Connection& connection, wire::ControlType type, std::uint32_t payload) {
    connection.out.clear_told = connection.out.clear();
    // In the class of the requests, so that it does not overtake them.
    pod.reply([&](std::byte* frame) {
        return connection.path.seal(frame,
                                    wire::Control{.control_type = type,
                                                  .is_rod = true,
                                                  .psn = connection.out.clear(),
                                                  .spdcid = connection.id,
                                                  .dpdcid = connection.peer_id,
                                                  .payload = payload},
                                    pod.config.classes[connection.traffic_class].dscp);
    });
}

}  // namespace

Frame send_request(Pod& pod, Connection& connection, std::byte* frame, Time now) {
    Outgoing& out = connection.out;
    if (!out.due.empty()) [[unlikely]]
        return resend(pod, connection, frame, now);
    if (out.window.empty()) connection.last_progress = now;
    Sent& sent = *pod.sent.acquire();
    sent.psn = std::exchange(out.next, out.next + 1);
    sent.selected = out.selected;
    sent.resent = false;
    out.window.push_back(sent);

    Packer packer{connection.path.requests(frame), pod.settings, out.selected, connection.cookie};
    fill(pod, connection, sent, packer);
    out.selected = packer.selected();
    if (pod.timelines != nullptr) [[unlikely]] {
        for (const pds::Cargo& cargo : std::span{sent.cargo}.first(sent.count))
            pod.timelines->sent(pod.initiator.index_of(cargo), {}, now);
    }
    piggyback(pod, connection, sent);
    return finish(pod, connection, sent, packer, frame, now);
}

void take_reverse_cack(Pod& pod, Connection& connection, std::uint16_t low_bits, const Arrival& arrival) {
    Outgoing& out = connection.out;
    const Psn cack = out.cack_heard + ((low_bits - out.cack_heard.raw) & kLongestStep);
    if (cack == out.cack_heard || !precedes(cack, out.next)) return;
    out.cack_heard = cack;
    settle_through(pod, connection, cack, arrival);
}

void take_ack(Pod& pod, Connection& connection, const wire::Ack& ack, Bytes responses, const Arrival& arrival) {
    Outgoing& out = connection.out;
    wire::Packed<wire::PackedResponse> parsed;
    const bool answers = ack.next_header == wire::kUnifiedResponses;
    if (answers && parse_responses(responses, parsed) != wire::Reject::none) {
        ++pod.counters.drop_malformed;
        return;
    }
    if (!precedes(ack.cack_psn, out.next)) {
        ++pod.counters.drop_stale_feedback;
        return;
    }
    settle_through(pod, connection, ack.cack_psn, arrival);
    if (ack.ack_psn_offset <= 0) return;

    const Psn psn = ack.cack_psn + ack.ack_psn_offset;
    Sent* sent = find_sent(out, psn);
    if (sent == nullptr) return;
    if (precedes(out.clear_wanted, psn)) out.clear_wanted = psn;
    if (ack.retx == sent->resent) ask_again_before(out, psn, sent->order);
    answers ? settle_with(pod, connection, *sent, parsed, arrival)
            : settle_plainly(pod, connection, *sent, true, arrival);
}

void take_nack(Pod& pod, Connection& connection, wire::NackView nack, Time now) {
    switch (nack.code()) {
        case NackCode::rod_out_of_order: return take_gap(connection, nack);
        case NackCode::packet_not_received: return take_probe_answer(connection, nack.psn(), nack.payload());
        case NackCode::no_resource: return pause(pod, connection, nack.psn(), now);
        default: ++pod.counters.drop_stale_feedback;
    }
}

void send_probe(Pod& pod, Connection& connection, Time now) {
    ++pod.counters.probes;
    connection.last_sent = now;
    send_control(pod, connection, wire::ControlType::ack_request, connection.out.order);
}

void send_clear(Pod& pod, Connection& connection) {
    send_control(pod, connection, wire::ControlType::clear_command, connection.out.clear().raw);
}

void drop_window(Pod& pod, Connection& connection) {
    Outgoing& out = connection.out;
    while (Sent* sent = out.window.front()) forget(pod, out, *sent);
    out.paused_until = {};
}

Time probe_time(const Pod& pod, const Connection& connection) {
    const int doublings = std::min(connection.probes / kProbesPerDoubling, 24);
    const Duration wait = connection.round_trip.patience() * (std::int64_t{1} << doublings);
    return std::max(connection.last_sent, connection.last_progress) +
           std::min(wait, pod.settings.peer_timeout / 16 + 1ns);
}

void watch(Pod& pod, Connection& connection) {
    const Time paused_until = connection.out.paused_until;
    pod.recovery_timers.arm_by(connection, std::min(paused_until == Time{} ? probe_time(pod, connection) : paused_until,
                                                    connection.last_progress + pod.settings.peer_timeout));
}

}  // namespace spindrift::local
