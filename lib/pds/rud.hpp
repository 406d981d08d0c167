#pragma once

#include "pds/rodl.hpp"

// Reliable unordered delivery (RUD): the steps that every packet takes, to be inlined into the engine's loops.
// ROD takes the same steps, and differs only where `mode_` is tested.
namespace spindrift::pds {

inline Trigger trigger_of(const wire::Envelope& envelope, wire::SequencedView header, Time arrived) {
    return {.psn = header.psn(),
            .entropy = envelope.entropy(),
            .arrived = arrived,
            .marked = envelope.marked(),
            .retx = header.retx()};
}

inline bool Pdc::takes_operations(Time now) const {
    return !retiring_ && (now - last_request() < shared_.settings.idle_timeout || operations() != 0);
}

[[gnu::always_inline]] inline bool Pdc::has_packet(bool queued) const {
    if (out_.lost_count() == 0 && !queued) return false;
    if (paused_until_ != Time{} || (rodl_ != nullptr && !rodl_->may_send())) return false;
    // A ROD target that refuses the oldest packet drops the others too, so they wait until it has taken that one.
    if (pauses_ != 0 && mode_ == Mode::rod && out_.in_flight(out_.oldest())) [[unlikely]]
        return false;
    return out_.lost_count() > 0 ? out_.may_resend() : out_.has_room();
}

[[gnu::always_inline]] inline void Pdc::reschedule(bool queued, Time now) {
    has_packet(queued) ? ccc_.ready.ensure(*this) : ccc_.ready.discard(*this);
    ccc_.reschedule(shared_.scheduler, now);
}

inline bool Pdc::is_steady() const {
    return state_ != State::opening && pauses_ == 0 && out_.lost_count() == 0 && ccc_.congestion.is_window_only();
}

// One turn of a PDC at the port. Most of the work for a packet is deciding what it is and whose turn it is. While the
// PDC is steady, those decisions hold for a whole run of packets. Otherwise a run is one packet.
//
// For each, the caller takes a PSN, writes the body, charges its size, and then has the header written.
template <bool Steady>
class Run {
public:
    // `mode` is the PDC's. A caller that gives a constant gets code for that mode alone.
    [[gnu::always_inline]] Run(Pdc& pdc, Mode mode, std::size_t slots, Time now)
        : pdc_{pdc}, ccc_{pdc.ccc_}, now_{now}, ordered_{mode == Mode::rod} {
        if (pdc.out_.empty() && pdc.demands_[0]->reads_due == 0) pdc.last_progress_ = now;
        if constexpr (Steady) {
            most_ = std::min(
                {slots, pdc.out_.room_in_page(), pdc.shared_.scheduler.turn_length(ccc_, !ccc_.ready.has_several())});
            page_ = &pdc.out_.next_page();
        }
    }

    std::size_t count() const { return count_; }
    bool resends() const { return !Steady && pdc_.out_.lost_count() > 0; }
    std::size_t header_size() const {
        if (is_connectionless()) return pdc_.mode_ == Mode::rudi ? wire::RudiView::kSize : wire::kUudSize;
        return wire::Request::kSize + (with_credit_ ? wire::RequestCredit::kSize : 0);
    }
    bool is_connectionless() const { return !Steady && pdc_.is_connectionless(); }

    // A lost one before a new one. The caller fills in the descriptor of a new one.
    [[gnu::always_inline]] Sent& take_psn() {
        SendWindow& window = pdc_.out_;
        ++count_;
        if (!resends()) {
            psn_ = window.next();
            return Steady ? window.add(*page_, now_) : window.add(now_);
        }
        Sent& sent = window[psn_ = window.resend(now_)];
        pdc_.shared_.counters.retransmits += sent.resent ? 1 : 0;
        ccc_.counters.retransmits += sent.resent ? 1 : 0;
        return sent;
    }

    // This is where a path is chosen: the CCC's path policy gives the entropy. Gives the UDP source port for that.
    [[gnu::always_inline]] std::uint16_t charge(Sent& sent, std::uint32_t size, std::uint32_t user_bytes) {
        cc::Congestion& congestion = ccc_.congestion;
        sent.size = static_cast<std::uint16_t>(size_ = size);
        bytes_ += size_;
        pdc_.unasked_bytes_ += size_;
        ccc_.counters.bytes += user_bytes;
        if (!Steady && congestion.wants_each_packet()) ccc_.update_demand(pdc_.shared_.scheduler);
        std::uint8_t entropy =
            Steady ? congestion.send_by_window(size_, false, now_) : congestion.send(size_, sent.resent, now_);
        // ROD keeps to one path. It takes the policy's choice only when no packet is there to be overtaken.
        if (ordered_) {
            if (psn_ == pdc_.out_.oldest()) pdc_.entropy_ = entropy;
            entropy = pdc_.entropy_;
        }
        return ccc_.port_of(sent.entropy = entropy);
    }

    bool may_go_on() const { return Steady && count_ < most_ && ccc_.congestion.window_allows(size_); }

    // A receiver keeps no timer for its ACKs, so the sender must ask for one unless another packet will soon follow.
    [[gnu::always_inline]] bool is_last_for_now(bool queued) const {
        return !pdc_.has_packet(queued) || !ccc_.congestion.window_allows(size_) ||
               2 * (now_ - pdc_.last_sent_) >= pdc_.shared_.settings.base_rtt;
    }

    [[gnu::always_inline]] void write_header(std::byte* at, Sent& sent, wire::NextHeader next, bool last) {
        using enum wire::PdsType;
        if (is_connectionless()) return pdc_.write_connectionless(at, sent, psn_);
        const bool resent = !Steady && sent.resent;
        // A standard peer may have no SACKs, and then tells of a packet behind a gap only in an ACK of its own.
        const bool ask =
            last || resent || (!Steady && pdc_.standard_) || pdc_.unasked_bytes_ > ccc_.congestion.ack_interval() - 1;
        if (ask) {
            pdc_.unasked_bytes_ = 0;
            sent.asked = true;
        }

        at = write(at, wire::Request{.type = with_credit_ ? (ordered_ ? rod_cc_request : rud_cc_request)
                                                          : (ordered_ ? rod_request : rud_request),
                                     .next_header = next,
                                     .retx = resent,
                                     .ack_requested = ask,
                                     .syn = !Steady && pdc_.state_ == Pdc::State::opening,
                                     .clear_psn_offset = static_cast<std::int16_t>(pdc_.out_.clear_psn() - psn_),
                                     .psn = psn_,
                                     .spdcid = pdc_.id_,
                                     .dpdcid = pdc_.peer_id_,
                                     .pdc_info = pdc_info(),
                                     .psn_offset = static_cast<std::uint16_t>(psn_ - pdc_.start_)});
        if (with_credit_) write(at, wire::RequestCredit{ccc_.context_id, ccc_.congestion.credit_target()});
        if (tells_lives())
            wire::add_lives(at + header_size() - wire::Request::kSize, pdc_.shared_.settings.life,
                            ccc_.peer.address.life);
    }

    [[gnu::always_inline]] void end() {
        pdc_.last_size_ = static_cast<std::uint16_t>(size_);
        pdc_.end_turn(count_, bytes_, now_);
    }

private:
    bool tells_lives() const {
        return !Steady && pdc_.is_opening() && !pdc_.standard_ &&
               (pdc_.shared_.settings.life | ccc_.peer.address.life) != 0;
    }
    std::uint8_t pdc_info() const {
        if (Steady || pdc_.standard_) return 0;
        return tells_lives() ? wire::kPdcInfoExtended | wire::kPdcInfoHasLives : wire::kPdcInfoExtended;
    }

    Pdc& pdc_;
    Ccc& ccc_;
    const Time now_;
    const bool ordered_;
    const bool with_credit_ = !Steady && ccc_.congestion.wants_credit();
    SentPage* page_ = nullptr;
    std::size_t most_ = 1;
    std::size_t count_ = 0;
    Psn psn_{};
    std::uint32_t size_ = 0;
    std::uint32_t bytes_ = 0;
};

// The PDC goes to the back of its CCC, as the CCC does in its class. It is to be rescheduled next.
[[gnu::always_inline]] inline void Pdc::end_turn(std::size_t packets, std::uint32_t bytes, Time now) {
    ccc_.counters.packets += packets;
    last_sent_ = now;
    if (!recovery_timer.armed()) watch();
    shared_.scheduler.charge(ccc_, bytes, now);
    ccc_.ready.rotate();
}

inline void Pdc::hear(std::uint16_t peer_id, Time now) {
    last_heard_ = now;
    if (state_ != State::opening || peer_id == 0) [[likely]]
        return;
    state_ = State::open;
    peer_id_ = peer_id;
    ccc_.peer.alive_by = std::min(ccc_.peer.alive_by, now);
}

[[gnu::always_inline]] inline bool Pdc::admit(wire::RequestView header, const Trigger& trigger, Time now) {
    hear(header.spdcid(), now);
    const bool follows = in_.is_next(trigger.psn) || (unreported_.empty() && in_.follows_highest(trigger.psn));
    if (!follows && !screen(trigger.copy(), now)) [[unlikely]]
        return false;
    in_.clear_through(header.clear_psn());
    return true;
}

inline std::uint16_t Pdc::ack_port() const { return shared_.settings.source_ports.of(unreported_.latest().entropy); }

inline void Pdc::note_unawaited(Psn psn) const {
    if (shared_.ack_pending.empty()) shared_.delayed_ack = psn;
}

[[gnu::always_inline]] inline void Pdc::accept(const Trigger& trigger, std::uint32_t size, bool asked, Time now) {
    if (!in_.is_next(trigger.psn) || trigger.marked || trigger.retx) [[unlikely]]
        return accept_any(trigger.copy(), size, asked, now);
    in_.accept_next();
    received_bytes_ += size;
    if (unreported_.add_next(trigger, size, asked)) shared_.ack_pending.ensure(*this);
}

// For a response that must be kept until the sender has it. Only an ACK of its own can settle the packet.
[[gnu::always_inline]] inline void Pdc::answer(const Trigger& trigger, std::uint32_t size, bool asked,
                                               const Response& response, Time now) {
    in_.accept(trigger.psn, response);
    received_bytes_ += size;
    unreported_.add(trigger, size, asked, in_);
    queue_ack(now, &response);
}

[[gnu::always_inline]] inline void Pdc::follow_ack(bool queued, Time now) {
    // The next request carries the clear, but one may not be coming.
    if (out_.owes_clear() && (standard_ || out_.waits_on_clear()) && !has_packet(queued)) [[unlikely]]
        send_clear();
    if (queued || out_.lost_count() > 0 || !ccc_.ready.empty() || ccc_.congestion.next_timer() != kNever)
        reschedule(queued, now);
    if (retiring_) [[unlikely]]
        close_if_done(now);
}

}  // namespace spindrift::pds
