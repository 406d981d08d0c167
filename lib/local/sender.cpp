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
    pds::PacketDescriptor* descriptor = sent.descriptor.data();
    for (const ses::Operation* operation = nullptr;
         (operation = queue.unsent.front()) != nullptr && packer.has_room_for(*operation);) {
        if (operation->single_packet) {
            ses::Initiator::take_single_packet(queue, *descriptor);
        } else {
            pod.initiator.take_packet<ses::ReadData::in_acks>(queue, *descriptor);
        }
        packer.add(*descriptor);
        descriptor = packer.add_fast_path_writes(queue, descriptor + 1);
    }
    return static_cast<std::size_t>(descriptor - sent.descriptor.data());
}

// Packs what is queued, and never waits for more.
[[gnu::always_inline]] inline void fill(Pod& pod, Pdc& pdc, Sent& sent, Packer& packer) {
    pdc.bulk_first = !pdc.bulk_first;
    const bool bulk_first = pdc.small.unsent.empty() || (pdc.bulk_first && !pdc.bulk.unsent.empty());
    Queue& queue = bulk_first ? pdc.bulk : pdc.small;
    sent.count = static_cast<std::uint8_t>(take_from(pod, queue, sent, packer));
    if (sent.count == 0) [[unlikely]] {
        sent.selected = {queue.unsent.front()->request.key, true};
        packer.select(sent.selected.key);
        pdc.bulk_first = !bulk_first;
    }
}

// The ACK that is owed rides along, unless it has more to say than how far we have come.
void piggyback(Pod& pod, Pdc& pdc, Sent& sent) {
    Outgoing& out = pdc.out;
    Incoming& in = pdc.in;
    if (!pdc.path.is_short() && (!in.owes_ack || out.owes_clear())) return sent.reverse_cack.reset();
    sent.reverse_cack = out.cack_told += std::min(in.cack() - out.cack_told, kLongestStep);
    if (!in.owes_ack || out.cack_told != in.cack() || pdc.retired) return;
    ++pod.counters.acks_piggybacked;
    in.owes_ack = false;
    if (in.unsent.empty() && !in.probe) pod.ack_pending.discard(pdc);
}

[[gnu::always_inline]] inline Frame finish(Pod& pod, Pdc& pdc, Sent& sent, Packer& packer, std::byte* frame, Time now) {
    Outgoing& out = pdc.out;
    sent.order = ++out.order;
    sent.at = pdc.last_sent = pdc.last_request = now;
    sent.size = static_cast<std::uint16_t>(packer.load());
    ++out.in_flight;
    if (pdc.path.is_short() || !sent.reverse_cack) out.clear_told = out.clear();
    ++pdc.packets;
    pdc.bytes += packer.user_bytes();
    ++pod.counters.local_packets_sent;
    pod.counters.local_messages_sent += sent.count;
    if (!pdc.recovery_timer.armed()) watch(pod, pdc);

    const wire::RodlRequest header{.carries_cack = sent.reverse_cack.has_value(),
                                   .retx = sent.resent,
                                   .ack_requested = !has_request(pod, pdc),
                                   .reverse_cack = static_cast<std::uint16_t>(sent.reverse_cack.value_or(Psn{}).raw),
                                   .clear_psn_offset = static_cast<std::int16_t>(out.clear() - sent.psn),
                                   .psn = sent.psn,
                                   .spdcid = pdc.id,
                                   .dpdcid = pdc.peer_id};
    return {pdc.path.finish(frame, packer.finish(), header, pod.config.classes[pdc.traffic_class].dscp),
            packer.user_bytes()};
}

[[gnu::noinline]] Frame resend(Pod& pod, Pdc& pdc, std::byte* frame, Time now) {
    Sent& sent = *pdc.out.due.pop_front();
    sent.resent = true;
    ++pod.counters.retransmits;
    ++pdc.retransmits;
    Packer packer{pdc.path.requests(frame), pod.settings, sent.selected, pdc.cookie};
    if (sent.count == 0) packer.select(sent.selected.key);
    for (const pds::PacketDescriptor& descriptor : std::span{sent.descriptor}.first(sent.count)) packer.add(descriptor);
    return finish(pod, pdc, sent, packer, frame, now);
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
void take_sample(Pdc& pdc, Duration measured, const Arrival& arrival) {
    pds::RoundTrip& round_trip = pdc.round_trip;
    const Duration excess = round_trip.least() == Duration{0} ? Duration{0} : measured - 2 * round_trip.patience();
    round_trip.sample(measured, std::max(excess, arrival.now - arrival.earliest));
    pdc.last_sample = arrival.now;
}

// Comes before the packet's operations are settled.
void note_answer(Pod& pod, Pdc& pdc, const Sent& sent, bool is_newest, const Arrival& arrival) {
    Outgoing& out = pdc.out;
    out.eighths = std::min(out.eighths + 1, 8 * kWindow);
    out.pauses = 0;
    pdc.last_progress = arrival.now;
    if (std::exchange(pdc.probes, 0) != 0) watch(pod, pdc);  // the timer has backed off
    const Duration round_trip = arrival.now - sent.at;
    const Duration unpolled = arrival.now - arrival.earliest;
    if (is_newest && !sent.resent && sent.at >= pdc.last_sample) take_sample(pdc, round_trip, arrival);
    if (pod.timelines != nullptr) [[unlikely]] {
        const Duration least = pdc.round_trip.least();
        const Duration service = std::max(round_trip - least - unpolled, Duration{0});
        pod.timelines->set_answer({arrival.now, round_trip, least, service, unpolled, sent.resent});
    }
}

void settle_by_default(Pod& pod, Pdc& pdc, Sent& sent, bool is_newest, const Arrival& arrival) {
    note_answer(pod, pdc, sent, is_newest, arrival);
    ses::Initiator& initiator = pod.initiator;
    const Time now = arrival.now;
    for (const pds::PacketDescriptor& descriptor : std::span{sent.descriptor}.first(sent.count))
        initiator.settle(descriptor, now);
    forget(pod, pdc.out, sent);
}

void settle_through(Pod& pod, Pdc& pdc, Psn cack, const Arrival& arrival) {
    for (Sent* sent = nullptr; (sent = pdc.out.window.front()) != nullptr && !precedes(cack, sent->psn);) {
        settle_by_default(pod, pdc, *sent, sent->psn == cack, arrival);
    }
}

ReturnCode take_response(const pds::PacketDescriptor& descriptor, const wire::PackedResponse& response,
                         std::uint32_t payload_mtu) {
    if (!ses::is_success(response.return_code())) return response.return_code();
    if (descriptor.piece == ses::Operation::kRangeCheck && response.payload.size() == kGenerationSize)
        ses::take_generation(descriptor, load_be<std::uint32_t>(response.payload.data()));
    if (descriptor.kind != ses::kAnswered || descriptor.length == 0) return ReturnCode::ok;
    return ses::take_data(descriptor, response.payload, Packer::size_of(descriptor, payload_mtu));
}

// Responses come in the order of the requests, so those to our selections are found as the packer placed them.
void settle_with(Pod& pod, Pdc& pdc, Sent& sent, const wire::Packed<wire::PackedResponse>& responses,
                 const Arrival& arrival) {
    note_answer(pod, pdc, sent, true, arrival);
    Selected selected = sent.selected;
    std::size_t index = 0;
    for (const pds::PacketDescriptor& descriptor : std::span{sent.descriptor}.first(sent.count)) {
        const std::uint64_t key = static_cast<const ses::Operation*>(descriptor.owner)->request.key;
        if (!std::exchange(selected, {key, true}).is(key)) ++index;
        const ReturnCode code = index < responses.count
                                    ? take_response(descriptor, responses.messages[index++], pod.settings.payload_mtu)
                                    : ReturnCode::undeliverable;
        pod.initiator.settle(descriptor, code, arrival.now);
    }
    forget(pod, pdc.out, sent);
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
void go_back(Pdc& pdc, Psn first) {
    Outgoing& out = pdc.out;
    const std::uint32_t in_flight = out.in_flight;
    if (!send_again(out, [first](const Sent& sent) { return !precedes(sent.psn, first); })) return;
    ++pdc.losses;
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
void take_gap(Pdc& pdc, wire::NackView nack) {
    const Sent* missing = find_sent(pdc.out, Psn{nack.payload()});
    const Sent* arrived = find_sent(pdc.out, nack.psn());
    if (missing != nullptr && arrived != nullptr && !missing->due.linked() && nack.retx() == arrived->resent &&
        sent_before(missing->order, arrived->order)) {
        go_back(pdc, missing->psn);
    }
}

// All that left before the probe has been answered by now, if it is ever going to be.
void take_probe_answer(Pdc& pdc, Psn expected, std::uint32_t order) {
    const auto is_lost = [order](const Sent& sent) { return !sent_before(order, sent.order); };
    if (const Sent* missing = find_sent(pdc.out, expected); missing != nullptr && is_lost(*missing)) {
        go_back(pdc, expected);
    }
    send_again(pdc.out, is_lost);
}

void pause(Pod& pod, Pdc& pdc, Psn refused, Time now) {
    Outgoing& out = pdc.out;
    if (find_sent(out, refused) == nullptr) return;
    go_back(pdc, refused);
    send_clear(pod, pdc);  // it may lack room for our responses
    const Duration round_trip = pdc.round_trip.smoothed();
    out.paused_until = now + std::min(round_trip * (1 << out.pauses), std::max(kLongestPause, round_trip));
    if (out.pauses < 16) ++out.pauses;
    pdc.last_refused = now;
    watch(pod, pdc);
}

void send_control(Pod& pod, Pdc& pdc, wire::ControlType type, std::uint32_t payload) {
    pdc.out.clear_told = pdc.out.clear();
    // In the class of the requests, so that it does not overtake them.
    pod.reply([&](std::byte* frame) {
        return pdc.path.finish(frame,
                               wire::Control{.control_type = type,
                                             .is_rod = true,
                                             .psn = pdc.out.clear(),
                                             .spdcid = pdc.id,
                                             .dpdcid = pdc.peer_id,
                                             .payload = payload},
                               pod.config.classes[pdc.traffic_class].dscp);
    });
}

}  // namespace

Frame send_request(Pod& pod, Pdc& pdc, std::byte* frame, Time now) {
    Outgoing& out = pdc.out;
    if (!out.due.empty()) [[unlikely]]
        return resend(pod, pdc, frame, now);
    if (out.window.empty()) pdc.last_progress = now;
    Sent& sent = *pod.sent.acquire();
    sent.psn = std::exchange(out.next, out.next + 1);
    sent.selected = out.selected;
    sent.resent = false;
    out.window.push_back(sent);

    Packer packer{pdc.path.requests(frame), pod.settings, out.selected, pdc.cookie};
    fill(pod, pdc, sent, packer);
    out.selected = packer.selected();
    if (pod.timelines != nullptr) [[unlikely]] {
        for (const pds::PacketDescriptor& descriptor : std::span{sent.descriptor}.first(sent.count))
            pod.timelines->sent(pod.initiator.index_of(descriptor), {}, now);
    }
    piggyback(pod, pdc, sent);
    return finish(pod, pdc, sent, packer, frame, now);
}

void take_reverse_cack(Pod& pod, Pdc& pdc, std::uint16_t low_bits, const Arrival& arrival) {
    Outgoing& out = pdc.out;
    const Psn cack = out.cack_heard + ((low_bits - out.cack_heard.raw) & kLongestStep);
    if (cack == out.cack_heard || !precedes(cack, out.next)) return;
    out.cack_heard = cack;
    settle_through(pod, pdc, cack, arrival);
}

void take_ack(Pod& pod, Pdc& pdc, const wire::Ack& ack, Bytes responses, const Arrival& arrival) {
    Outgoing& out = pdc.out;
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
    settle_through(pod, pdc, ack.cack_psn, arrival);
    if (ack.ack_psn_offset <= 0) return;

    const Psn psn = ack.cack_psn + ack.ack_psn_offset;
    Sent* sent = find_sent(out, psn);
    if (sent == nullptr) return;
    if (precedes(out.clear_wanted, psn)) out.clear_wanted = psn;
    if (ack.retx == sent->resent) ask_again_before(out, psn, sent->order);
    answers ? settle_with(pod, pdc, *sent, parsed, arrival) : settle_by_default(pod, pdc, *sent, true, arrival);
}

void take_nack(Pod& pod, Pdc& pdc, wire::NackView nack, Time now) {
    switch (nack.code()) {
        case NackCode::rod_out_of_order: return take_gap(pdc, nack);
        case NackCode::packet_not_received: return take_probe_answer(pdc, nack.psn(), nack.payload());
        case NackCode::no_resource: return pause(pod, pdc, nack.psn(), now);
        default: ++pod.counters.drop_stale_feedback;
    }
}

void send_probe(Pod& pod, Pdc& pdc, Time now) {
    ++pod.counters.probes;
    pdc.last_sent = now;
    send_control(pod, pdc, wire::ControlType::ack_request, pdc.out.order);
}

void send_clear(Pod& pod, Pdc& pdc) { send_control(pod, pdc, wire::ControlType::clear_command, pdc.out.clear().raw); }

void drop_window(Pod& pod, Pdc& pdc) {
    Outgoing& out = pdc.out;
    while (Sent* sent = out.window.front()) forget(pod, out, *sent);
    out.paused_until = {};
}

Time probe_time(const Pod& pod, const Pdc& pdc) {
    const int doublings = std::min(pdc.probes / kProbesPerDoubling, 24);
    const Duration wait = pdc.round_trip.patience() * (std::int64_t{1} << doublings);
    return std::max(pdc.last_sent, pdc.last_progress) + std::min(wait, pod.settings.peer_timeout / 16 + 1ns);
}

void watch(Pod& pod, Pdc& pdc) {
    const Time paused_until = pdc.out.paused_until;
    pod.recovery_timers.arm_by(pdc, std::min(paused_until == Time{} ? probe_time(pod, pdc) : paused_until,
                                             pdc.last_progress + pod.settings.peer_timeout));
}

}  // namespace spindrift::local
