#pragma once

#include "pds/rodl.hpp"
#include "pds/rud.hpp"

// RODL: the steps that every packet takes, to be inlined into the engine's loops.
namespace spindrift::pds {

inline constexpr std::int32_t kLongestStep = 0xfff;  // of the other direction's CACK, from one request to the next

// The ACK that is owed rides along, unless it has more to say than how far we have come. Every copy of a packet tells
// the same, so that the peer sees each step and can extend the low bits. A pack's descriptor has room to keep that.
[[gnu::always_inline]] inline void Rodl::piggyback(PacketDescriptor& descriptor) {
    const bool carries = framer_.is_short() || (owes_ack_ && !owes_clear());
    descriptor.kind = carries ? 1 : 0;
    if (!carries) return;
    descriptor.offset = (cack_told_ += std::min(cack() - cack_told_, kLongestStep)).raw;
    if (!owes_ack_ || cack_told_ != cack() || pdc_.retiring_) return;
    ++shared_.counters.acks_piggybacked;
    owes_ack_ = false;
    if (unsent_.empty() && !probe_) shared_.ack_pending.discard(pdc_);
}

[[gnu::always_inline]] inline Sent& Rodl::take_psn(Time now) {
    SendWindow& window = pdc_.out_;
    if (window.lost_count() > 0) [[unlikely]] {
        ++shared_.counters.retransmits;
        ++pdc_.ccc_.counters.retransmits;
        return window[taken_ = window.resend(now)];
    }
    if (window.empty()) pdc_.last_progress_ = now;
    taken_ = window.next();
    ++unsettled_;
    Sent& sent = window.add(now);
    piggyback(sent.descriptor);
    return sent;
}

[[gnu::always_inline]] inline std::uint32_t Rodl::finish_request(std::byte* frame, std::byte* end, Sent& sent,
                                                                 bool queued, Time now) {
    const Psn clear = pdc_.out_.clear_psn();
    const bool carries_cack = sent.descriptor.kind != 0;
    if (framer_.is_short() || !carries_cack) clear_told_ = clear;
    ++shared_.counters.local_packets_sent;
    pdc_.last_request_ = now;
    pdc_.end_turn(1, sent.size, now);
    pdc_.reschedule(queued, now);
    const wire::RodlRequest header{
        .carries_cack = carries_cack,
        .retx = sent.resent,
        .ack_requested = !pdc_.is_scheduled(),
        .reverse_cack = static_cast<std::uint16_t>(carries_cack ? sent.descriptor.offset : 0),
        .clear_psn_offset = static_cast<std::int16_t>(clear - taken_),
        .psn = taken_,
        .spdcid = pdc_.id_,
        .dpdcid = pdc_.peer_id_};
    return framer_.finish(frame, end, header, pdc_.ccc_.dscp);
}

// No ACK says how long its packet waited at the target. So that a stall there does not pass for a slow path, there is
// one sample in a round trip, and it can at most double our patience.
[[gnu::always_inline]] inline void Rodl::note_answer(Time sent_at, bool ambiguous, std::uint32_t packets,
                                                     const LocalArrival& arrival) {
    unsettled_ -= packets;
    eighths_ = std::min(eighths_ + packets, 8 * kWindow);
    pdc_.pauses_ = 0;
    pdc_.last_progress_ = arrival.now;
    if (std::exchange(pdc_.probes_, 0) != 0) pdc_.watch();  // the timer has backed off

    cc::RoundTrip& round_trip = pdc_.ccc_.congestion.round_trip();
    const Duration measured = arrival.now - sent_at;
    const Duration unpolled = arrival.now - arrival.earliest;
    if (!ambiguous && sent_at >= last_sample_) {
        const Duration excess = round_trip.least() == Duration{0} ? Duration{0} : measured - 2 * round_trip.patience();
        round_trip.sample(measured, std::max(excess, unpolled));
        last_sample_ = arrival.now;
    }
    if (shared_.settings.explain) [[unlikely]] {
        const Duration service = std::max(measured - round_trip.least() - unpolled, Duration{0});
        shared_.timing = {arrival.now, measured, round_trip.least(), service, unpolled, ambiguous};
    }
}

// Settles all up to the cumulative ACK, and one open packet beyond it, which is then the last.
[[gnu::always_inline]] inline Settled Rodl::settle(Psn cack, std::optional<Psn> beyond, const LocalArrival& arrival) {
    SendWindow& window = pdc_.out_;
    if (!beyond && precedes(cack, window.oldest())) return {};
    PacketDescriptor* const first = shared_.settled.get();
    PacketDescriptor* next = first;
    const auto list = [&next](const PacketDescriptor& descriptor) { *next++ = descriptor; };
    const Psn newest = beyond.value_or(cack);
    const Time sent_at = window[newest].at;
    const bool ambiguous = window[newest].resent || !window.is_open(newest);
    Arrivals arrivals;
    window.settle_through(cack, arrivals, list);
    if (beyond) window.settle(*beyond, arrivals, list);
    window.advance();
    window.note_cack(window.clear_psn(), kWindow / wire::kPacketsPerMpr);
    note_answer(sent_at, ambiguous, static_cast<std::uint32_t>(next - first), arrival);
    return {{first, next}};
}

[[gnu::always_inline]] inline Settled Rodl::take_reverse_cack(std::uint16_t low_bits, const LocalArrival& arrival) {
    const Psn cack = cack_heard_ + ((low_bits - cack_heard_.raw) & kLongestStep);
    if (cack == cack_heard_ || !pdc_.out_.has_sent(cack)) return {};
    cack_heard_ = cack;
    return settle(cack, std::nullopt, arrival);
}

// Marks packets in flight to be sent again. Gives whether there were any.
template <typename Predicate>
bool Rodl::send_again(Predicate is_lost) {
    SendWindow& window = pdc_.out_;
    const std::uint32_t before = window.lost_count();
    for (Psn psn = window.oldest(); psn != window.next(); ++psn) {
        if (window.in_flight(psn) && is_lost(psn, window[psn])) window.mark_lost(psn);
    }
    return window.lost_count() != before;
}

[[gnu::always_inline]] inline Settled Rodl::take_ack(const wire::Ack& ack, Bytes responses,
                                                     wire::Packed<wire::PackedResponse>& parsed,
                                                     const LocalArrival& arrival) {
    SendWindow& window = pdc_.out_;
    if (pdc_.state_ == Pdc::State::opening) [[unlikely]] {
        take_welcome(ack, responses, arrival);
        return {};
    }
    pdc_.last_heard_ = arrival.now;
    if (pdc_.is_closing()) [[unlikely]] {
        if (ack.cack_psn == window.next()) pdc_.end_closed();
        pdc_.last_progress_ = arrival.now;  // the peer is finishing its own operations
        return {};
    }
    if (ack.request == wire::AckRequest::close && pdc_.initiates()) [[unlikely]]
        pdc_.retire(arrival.now);
    const bool answers = ack.next_header == wire::kUnifiedResponses;
    if (answers && parse_responses(responses, parsed) != wire::Reject::none) {
        ++shared_.counters.drop_malformed;
        return {};
    }
    if (!window.has_sent(ack.cack_psn)) {
        ++shared_.counters.drop_stale_feedback;
        return {};
    }
    const Psn psn = ack.cack_psn + ack.ack_psn_offset;
    if (ack.ack_psn_offset <= 0 || !window.is_open(psn)) [[likely]]
        return settle(ack.cack_psn, std::nullopt, arrival);
    if (precedes(clear_wanted_, psn)) clear_wanted_ = psn;
    const Sent answered = window[psn];
    Settled settled = settle(ack.cack_psn, psn, arrival);
    if (answers) settled.answered = &settled.packets.back();
    // The target answers in order. So an earlier packet that is still open has been executed, and its answer is lost.
    if (ack.retx == answered.resent && precedes(window.oldest(), psn))
        send_again(
            [&](Psn each, const Sent& sent) { return precedes(each, psn) && later(answered.serial, sent.serial); });
    return settled;
}

[[gnu::always_inline]] inline void Rodl::owe_ack() {
    owes_ack_ = true;
    shared_.ack_pending.ensure(pdc_);
}

inline void Rodl::owe(Answers& answers, bool retx) {
    answers.retx = retx;
    unsent_.ensure(answers);
    shared_.ack_pending.ensure(pdc_);
}

// While a kept response holds the cumulative ACK back, only an ACK of its own can settle a packet. Without room for
// one, the packet waits for the clear.
[[gnu::always_inline]] inline void Rodl::acknowledge(const wire::RodlRequest& header) {
    if (!precedes(cack(), header.psn) || shared_.answers.size() >= shared_.shared_answers) [[likely]]
        return owe_ack();
    Answers& plain = *shared_.answers.acquire();
    plain.psn = header.psn;
    owe(plain, header.retx);
}

[[gnu::always_inline]] inline void Rodl::clear_through(Psn clear) {
    for (Answers* kept = nullptr; (kept = kept_.front()) != nullptr && !precedes(clear, kept->psn);) {
        kept_.remove(*kept);
        unsent_.discard(*kept);
        shared_.answers.release(*kept);
    }
}

[[gnu::always_inline]] inline bool Rodl::admit(const wire::RodlRequest& header, Bytes messages, Requests& requests,
                                               const LocalArrival& arrival) {
    if (header.psn != expected_) [[unlikely]] {
        take_unexpected(header);
        return false;
    }
    if (const wire::Reject reject = parse_requests(messages, requests); reject != wire::Reject::none) [[unlikely]] {
        ++(shared_.counters.*wire::counter_of(reject));
        return false;
    }
    if (pdc_.state_ == Pdc::State::unconfirmed && !confirm(requests.messages[0], arrival.now)) [[unlikely]] {
        ++shared_.counters.drop_replayed;
        return false;
    }
    pdc_.last_heard_ = arrival.now;
    pdc_.last_request_ = std::max(pdc_.last_request_, arrival.earliest);
    if (framer_.is_short() || !header.carries_cack) clear_through(header.psn + header.clear_psn_offset);
    return true;
}

// A packet executes whole or not at all, and any of its messages may fail. So there must be room for responses.
[[gnu::always_inline]] inline Pool<Answers>* Rodl::room_for(const wire::RodlRequest& header, Time now) {
    if (!pdc_.throttled_ || pdc_.may_try_key(now)) [[likely]] {
        if (kept_.empty() || (shared_.answers.size() < shared_.shared_answers && expected_ - cack() <= kWidestWindow))
            return &shared_.answers;
        ++shared_.counters.drop_no_resource;
    }
    beyond_gap_ = header.psn;
    refuse(wire::NackCode::no_resource, header);
    return nullptr;
}

[[gnu::always_inline]] inline void Rodl::accept(const wire::RodlRequest& header, Answers* answers) {
    ++shared_.counters.local_packets_received;
    ++expected_;
    beyond_gap_.reset();
    if (answers == nullptr) return acknowledge(header);
    answers->psn = header.psn;
    kept_.push_back(*answers);
    owe(*answers, header.retx);
}

[[gnu::always_inline]] inline std::uint32_t Rodl::finish_answer(std::byte* frame, std::byte* end) {
    const std::uint8_t dscp = shared_.settings.control_dscp;
    wire::Ack ack{.type = wire::PdsType::ack,
                  .request = pdc_.retiring_ && !pdc_.initiates() ? wire::AckRequest::close : wire::AckRequest::none,
                  .cack_psn = cack(),
                  .spdcid = pdc_.id_,
                  .dpdcid = pdc_.peer_id_};
    shared_.ack_pending.remove(pdc_);
    if (Answers* answers = unsent_.pop_front()) {
        ack.retx = answers->retx;
        ack.ack_psn_offset = static_cast<std::int16_t>(std::max(answers->psn - ack.cack_psn, 0));
        if (answers->count == 0) {
            shared_.answers.release(*answers);
        } else {
            ack.next_header = wire::kUnifiedResponses;
            if (ack.request == wire::AckRequest::none) ack.request = wire::AckRequest::clear;
        }
    } else if (!owes_ack_ && probe_) {
        const std::uint32_t serial = *std::exchange(probe_, std::nullopt);
        return framer_.finish(frame, nack_of(wire::NackCode::packet_not_received, expected_, serial), dscp);
    }
    ++shared_.counters.acks_sent;
    owes_ack_ = false;
    if (!unsent_.empty() || probe_) shared_.ack_pending.push_back(pdc_);
    return framer_.finish(frame, end, ack, dscp);
}

}  // namespace spindrift::pds
