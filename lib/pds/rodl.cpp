// RODL: losses, duplicates, probes and control packets.
#include "pds/rodl_packets.hpp"

namespace spindrift::pds {
namespace {

using wire::NackCode;

constexpr std::uint32_t kLeastInFlight = 8;

}  // namespace

Rodl::Rodl(Pdc& pdc)
    : pdc_{pdc},
      shared_{pdc.shared_},
      framer_{local_framer_to(shared_, pdc.ccc_.peer.address, carrier_to(shared_.settings, pdc.peer_ip_))} {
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
           .probe_opaque = shared_.settings.endpoint,
           .psn = clear_told_,
           .spdcid = pdc_.id_,
           .dpdcid = pdc_.peer_id_,
           .payload = payload},
          pdc_.ccc_.dscp);
}

void Rodl::queue(const wire::Control& control, std::uint8_t dscp) const {
    shared_.replies.add({pdc_.ccc_.peer.address}, framer_.entropy(),
                        [&](std::byte* frame) { return framer_.finish(frame, control, dscp); });
}

wire::Nack Rodl::nack_of(NackCode code, Psn psn, std::uint32_t payload, bool retx) const {
    ++shared_.counters.nacks_sent;
    return {.retx = retx, .code = code, .psn = psn, .spdcid = pdc_.id_, .dpdcid = pdc_.peer_id_, .payload = payload};
}

void Rodl::refuse(NackCode code, const wire::RodlRequest& header) const {
    shared_.replies.add({pdc_.ccc_.peer.address}, framer_.entropy(), [&](std::byte* frame) {
        return framer_.finish(frame, nack_of(code, header.psn, expected_.raw, header.retx),
                              shared_.settings.control_dscp);
    });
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
        shared_.replies.add({pdc_.ccc_.peer.address}, framer_.entropy(), [&](std::byte* frame) {
            ++shared_.counters.acks_sent;
            return framer_.finish(frame, framer_.responses(frame), ack, shared_.settings.control_dscp);
        });
        pdc_.end_closed();
    }
}

}  // namespace spindrift::pds
