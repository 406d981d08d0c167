#include "pds/rodl.hpp"

#include "pds/rud.hpp"

namespace spindrift::pds {
namespace {

using wire::NackCode;

constexpr std::uint32_t kLeastInFlight = 8;
constexpr std::int32_t kLongestStep = 0xfff;  // of the other direction's CACK, from one request to the next

}  // namespace

Rodl::Rodl(Pdc& pdc)
    : pdc_{pdc},
      shared_{pdc.shared_},
      framer_{local_framer_to(shared_, pdc.peer_ip_, carrier_to(shared_.settings, pdc.peer_ip_))} {
    restart();
}

void Rodl::restart() {
    drop_answers();
    clear_wanted_ = clear_told_ = cack_told_ = cack_heard_ = pdc_.start_;
    expected_ = pdc_.start_ + 1;
    eighths_ = 8 * kWindow;
    owes_ack_ = false;
    beyond_gap_.reset();
    probe_.reset();
}

// The ACK that is owed rides along, unless it has more to say than how far we have come. Every copy of a packet tells
// the same, so that the peer sees each step and can extend the low bits. A pack's descriptor has room to keep that.
inline void Rodl::piggyback(PacketDescriptor& descriptor) {
    const bool carries = framer_.is_short() || (owes_ack_ && !owes_clear());
    descriptor.kind = carries ? 1 : 0;
    if (!carries) return;
    descriptor.offset = (cack_told_ += std::min(cack() - cack_told_, kLongestStep)).raw;
    if (!owes_ack_ || cack_told_ != cack() || pdc_.retiring_) return;
    ++shared_.counters.acks_piggybacked;
    owes_ack_ = false;
    if (unsent_.empty() && !probe_) shared_.ack_pending.discard(pdc_);
}

Sent& Rodl::take_psn(Time now) {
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

std::uint32_t Rodl::finish_request(std::byte* frame, std::byte* end, Sent& sent, bool queued, Time now) {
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
inline void Rodl::note_answer(const Sent& newest, std::uint32_t packets, const LocalArrival& arrival) {
    unsettled_ -= packets;
    eighths_ = std::min(eighths_ + packets, 8 * kWindow);
    pdc_.pauses_ = 0;
    pdc_.last_progress_ = arrival.now;
    if (std::exchange(pdc_.probes_, 0) != 0) pdc_.watch();  // the timer has backed off

    cc::RoundTrip& round_trip = pdc_.ccc_.congestion.round_trip();
    const Duration measured = arrival.now - newest.at;
    const Duration unpolled = arrival.now - arrival.earliest;
    if (!newest.resent && newest.at >= last_sample_) {
        const Duration excess = round_trip.least() == Duration{0} ? Duration{0} : measured - 2 * round_trip.patience();
        round_trip.sample(measured, std::max(excess, unpolled));
        last_sample_ = arrival.now;
    }
    if (shared_.settings.explain) [[unlikely]] {
        const Duration service = std::max(measured - round_trip.least() - unpolled, Duration{0});
        shared_.timing = {arrival.now, measured, round_trip.least(), service, unpolled, newest.resent};
    }
}

// Settles all up to the cumulative ACK, and one open packet beyond it, which is then the last.
Settled Rodl::settle(Psn cack, std::optional<Psn> beyond, const LocalArrival& arrival) {
    SendWindow& window = pdc_.out_;
    if (!beyond && precedes(cack, window.oldest())) return {};
    PacketDescriptor* const first = shared_.settled.get();
    PacketDescriptor* next = first;
    const auto list = [&next](const PacketDescriptor& descriptor) { *next++ = descriptor; };
    Sent newest = window[beyond.value_or(cack)];
    newest.resent |= !window.is_open(beyond.value_or(cack));  // and so no sample
    Arrivals arrivals;
    window.settle_through(cack, arrivals, list);
    if (beyond) window.settle(*beyond, arrivals, list);
    window.advance();
    window.note_cack(window.clear_psn(), kWindow / wire::kPacketsPerMpr);
    note_answer(newest, static_cast<std::uint32_t>(next - first), arrival);
    return {{first, next}};
}

Settled Rodl::take_reverse_cack(std::uint16_t low_bits, const LocalArrival& arrival) {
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

Settled Rodl::take_ack(const wire::Ack& ack, Bytes responses, wire::Packed<wire::PackedResponse>& parsed,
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
    if (ack.ack_psn_offset <= 0 || !window.is_open(psn)) return settle(ack.cack_psn, std::nullopt, arrival);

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

// Each loss costs all that is in flight behind it, so a path that loses much is given less.
void Rodl::go_back(Psn first) {
    const std::uint32_t before = in_flight();
    if (!send_again([first](Psn each, const Sent&) { return !precedes(each, first); })) return;
    ++pdc_.ccc_.counters.losses;
    eighths_ = 8 * std::max(std::min(before, window()) / 2, kLeastInFlight);
}

void Rodl::take_nack(wire::NackView nack, Time now) {
    const SendWindow& window = pdc_.out_;
    const Psn psn = nack.psn();
    pdc_.last_heard_ = now;
    if (nack.code() == NackCode::rod_out_of_order) {
        // A gap is news only if what is missing left before what arrived: otherwise it has been sent again since.
        const Psn missing{nack.payload()};
        if (window.in_flight(missing) && window.is_open(psn) && nack.retx() == window[psn].resent &&
            later(window[psn].serial, window[missing].serial)) {
            go_back(missing);
        }
    } else if (nack.code() == NackCode::packet_not_received) {
        // The answer to a probe. All that left before that has been answered by now, if it is ever going to be.
        const auto is_lost = [&](Psn, const Sent& sent) { return !later(sent.serial, nack.payload()); };
        if (window.is_open(psn) && is_lost(psn, window[psn])) go_back(psn);
        send_again(is_lost);
    } else if (nack.code() != NackCode::no_resource) {
        ++shared_.counters.drop_stale_feedback;
    } else if (window.is_open(psn)) {
        go_back(psn);
        send_control(wire::ControlType::clear_command, window.clear_psn().raw);  // it may lack room for our responses
        pdc_.last_refused_ = now;
        pdc_.pause(now);
    }
}

void Rodl::on_recovery_timer(Time now) {
    if (!pdc_.waiting() && owes_clear()) send_control(wire::ControlType::clear_command, pdc_.out_.clear_psn().raw);
    if (unsettled_ != 0 && in_flight() == 0) pdc_.last_sent_ = now;  // it waits for the port, not the peer
}

// Asks what has arrived. The answer shows what is lost, so a peer that is merely not polling costs no resend.
void Rodl::probe() {
    if (pdc_.state_ == Pdc::State::opening) return send_hello();
    ++shared_.counters.probes;
    send_control(wire::ControlType::ack_request, pdc_.out_.serial());
}

// In the class of the requests, so that it does not overtake them.
void Rodl::send_control(wire::ControlType type, std::uint32_t payload) {
    clear_told_ = pdc_.out_.clear_psn();
    queue({.control_type = type,
           .is_rod = true,
           .psn = clear_told_,
           .spdcid = pdc_.id_,
           .dpdcid = pdc_.peer_id_,
           .payload = payload},
          pdc_.ccc_.dscp);
}

void Rodl::queue(const wire::Control& control, std::uint8_t dscp) const {
    shared_.replies.add(pdc_.ccc_.peer.address, framer_.entropy(),
                        [&](std::byte* frame) { return framer_.finish(frame, control, dscp); });
}

wire::Nack Rodl::nack_of(NackCode code, Psn psn, std::uint32_t payload, bool retx) const {
    ++shared_.counters.nacks_sent;
    return {.retx = retx, .code = code, .psn = psn, .spdcid = pdc_.id_, .dpdcid = pdc_.peer_id_, .payload = payload};
}

void Rodl::refuse(NackCode code, const wire::RodlRequest& header) const {
    shared_.replies.add(pdc_.ccc_.peer.address, framer_.entropy(), [&](std::byte* frame) {
        return framer_.finish(frame, nack_of(code, header.psn, expected_.raw, header.retx),
                              shared_.settings.control_dscp);
    });
}

void Rodl::owe_ack() {
    owes_ack_ = true;
    shared_.ack_pending.ensure(pdc_);
}

void Rodl::owe(Answers& answers, bool retx) {
    answers.retx = retx;
    unsent_.ensure(answers);
    shared_.ack_pending.ensure(pdc_);
}

// While a kept response holds the cumulative ACK back, only an ACK of its own can settle a packet. Without room for
// one, the packet waits for the clear.
inline void Rodl::acknowledge(const wire::RodlRequest& header) {
    if (!precedes(cack(), header.psn) || shared_.answers.size() >= shared_.shared_answers) [[likely]]
        return owe_ack();
    Answers& plain = *shared_.answers.acquire();
    plain.psn = header.psn;
    owe(plain, header.retx);
}

inline void Rodl::clear_through(Psn clear) {
    for (Answers* kept = nullptr; (kept = kept_.front()) != nullptr && !precedes(clear, kept->psn);) {
        kept_.remove(*kept);
        unsent_.discard(*kept);
        shared_.answers.release(*kept);
    }
}

void Rodl::drop_answers() {
    clear_through(expected_);
    while (Answers* plain = unsent_.pop_front()) shared_.answers.release(*plain);
}

[[gnu::noinline]] void Rodl::take_unexpected(const wire::RodlRequest& header) {
    Counters& counters = shared_.counters;
    const std::int32_t ahead = header.psn - expected_;
    if (ahead >= kWidestWindow || ahead < -kWidestWindow) {
        // A hidden PSN is whatever makes the CRC hold, so this is how corruption shows.
        ++(framer_.is_short() ? counters.drop_crc : counters.drop_out_of_window);
    } else if (ahead > 0) {
        // One NACK for each time that the sender passes over the gap.
        ++counters.drop_out_of_order;
        const std::optional<Psn> latest = std::exchange(beyond_gap_, header.psn);
        if (!latest || precedes(header.psn, *latest)) refuse(NackCode::rod_out_of_order, header);
    } else {
        // It is answered as it was the first time, and not executed again.
        ++counters.duplicates;
        Answers* kept = kept_.front();
        while (kept != nullptr && precedes(kept->psn, header.psn)) kept = kept->kept.next;
        kept != nullptr && kept->psn == header.psn ? owe(*kept, header.retx) : acknowledge(header);
    }
}

bool Rodl::admit(const wire::RodlRequest& header, Bytes messages, Requests& requests, const LocalArrival& arrival) {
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
Pool<Answers>* Rodl::room_for(const wire::RodlRequest& header, Time now) {
    if (!pdc_.throttled_ || pdc_.may_try_key(now)) [[likely]] {
        if (kept_.empty() || (shared_.answers.size() < shared_.shared_answers && expected_ - cack() <= kWidestWindow))
            return &shared_.answers;
        ++shared_.counters.drop_no_resource;
    }
    beyond_gap_ = header.psn;
    refuse(NackCode::no_resource, header);
    return nullptr;
}

void Rodl::accept(const wire::RodlRequest& header, Answers* answers) {
    ++shared_.counters.local_packets_received;
    ++expected_;
    beyond_gap_.reset();
    if (answers == nullptr) return acknowledge(header);
    answers->psn = header.psn;
    kept_.push_back(*answers);
    owe(*answers, header.retx);
}

std::uint32_t Rodl::finish_answer(std::byte* frame, std::byte* end) {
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
        return framer_.finish(frame, nack_of(NackCode::packet_not_received, expected_, serial), dscp);
    }
    ++shared_.counters.acks_sent;
    owes_ack_ = false;
    if (!unsent_.empty() || probe_) shared_.ack_pending.push_back(pdc_);
    return framer_.finish(frame, end, ack, dscp);
}

void Rodl::take_control(wire::ControlView control, Time now) {
    using enum wire::ControlType;
    const wire::ControlType type = control.control_type();
    pdc_.last_heard_ = now;
    if (type == ack_request || type == clear_command) {
        const Psn clear = type == ack_request ? control.psn() : Psn{control.payload()};
        const Psn before = cack();
        clear_through(clear);
        if (type == ack_request) probe_ = control.payload();
        // The sender may be waiting for the cumulative ACK that a clear frees.
        if (type == ack_request || (cack() != before && precedes(clear, cack()))) owe_ack();
    } else if (type != close_command) {
        ++shared_.counters.drop_unsupported;
    } else if (pdc_.initiates() || control.psn().raw - expected_.raw > kWindow) {
        ++shared_.counters.drop_out_of_window;
    } else if (pdc_.operations() != 0) {
        pdc_.retire(now);  // the initiator gets a plain ACK, and asks again
    } else {
        const wire::Ack ack{
            .type = wire::PdsType::ack, .cack_psn = control.psn(), .spdcid = pdc_.id_, .dpdcid = pdc_.peer_id_};
        shared_.replies.add(pdc_.ccc_.peer.address, framer_.entropy(), [&](std::byte* frame) {
            ++shared_.counters.acks_sent;
            return framer_.finish(frame, framer_.responses(frame), ack, shared_.settings.control_dscp);
        });
        pdc_.end_closed();
    }
}

}  // namespace spindrift::pds
