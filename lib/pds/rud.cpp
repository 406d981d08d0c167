// Reliable unordered delivery (RUD): the receiver's side, beyond the packet that is simply next.
#include "pds/rud.hpp"

#include "wire/csig.hpp"

namespace spindrift::pds {
namespace {

using wire::ControlType;
using wire::NackCode;

constexpr std::size_t kStateSize = wire::Ack::kSize + wire::Sack::kSize + wire::NsccState::kSize;
static_assert(Reply::kLargest >= wire::Framer::kMaxOverhead + wire::kWideCsigSize + wire::Ack::kSize +
                                     wire::Sack::kSize + wire::ExtendedStateView::kSize + wire::DataResponse::kSize +
                                     kLargestElement);

[[gnu::always_inline]] inline std::byte* write_response(std::byte* at, const Response& response, Psn psn,
                                                        std::uint32_t job) {
    if (response.header == wire::NextHeader::response) {
        return write(at, wire::Response{.list = response.list,
                                        .opcode = response.is_default ? wire::ResponseOpcode::default_response
                                                                      : wire::ResponseOpcode::response,
                                        .return_code = response.code,
                                        .message_id = response.message_id,
                                        .generation = response.generation,
                                        .job_id = job,
                                        .modified_length = response.length});
    }
    if (response.header == wire::NextHeader::response_data) {
        at = write(at, wire::DataResponse{.response_message_id = response.message_id,
                                          .job_id = job,
                                          .request_message_id = response.message_id,
                                          .payload_length = response.data_size,
                                          .modified_length = response.length});
    } else {
        at =
            write(at, wire::SmallDataResponse{.payload_length = response.data_size, .job_id = job, .request_psn = psn});
    }
    copy_bytes(at, {response.data.data(), response.data_size});
    return at + response.data_size;
}

template <wire::Shape Known>
[[gnu::always_inline]] inline std::uint32_t finish_ack(const wire::Framer& framer, std::byte* frame, std::byte* body,
                                                       std::byte* end, wire::Stamp stamp) {
    if (end == body + kStateSize + wire::Response::kSize) [[likely]]
        return framer.finish_as<Known, 8, 4, 4, 8, 8, 8, 4>(frame, body, {}, stamp);
    if (end == body + kStateSize + wire::DataResponse::kSize + 8)
        return framer.finish_as<Known, 8, 4, 4, 8, 8, 8, 8, 4, 8>(frame, body, {}, stamp);
    return framer.finish(frame, end, stamp);
}

}  // namespace

// Gives whether the PSN is new, and deals with it if it is not.
bool Pdc::screen(const Trigger& trigger, Time now) {
    const Arrival arrival = in_.classify(trigger.psn);
    if (arrival == Arrival::fresh) [[likely]] {
        if (mode_ == Mode::rod && !standard_) return arrives_in_order(trigger);
        if (!unreported_.can_add(trigger.psn, in_)) queue_ack(now);
        return true;
    }
    ++(arrival == Arrival::beyond_window ? shared_.counters.drop_out_of_window : shared_.counters.duplicates);
    if (arrival == Arrival::duplicate) repeat_ack(trigger, now);
    return false;
}

void Pdc::accept_any(const Trigger& trigger, std::uint32_t size, bool asked, Time now) {
    in_.accept(trigger.psn);
    received_bytes_ += size;
    const bool due = unreported_.add(trigger, size, asked, in_);
    // While a stored response holds CACK back, only an ACK of its own can settle a packet.
    if (trigger.marked || trigger.retx || in_.stores_responses()) {
        queue_ack(now);
    } else if (due) {
        shared_.ack_pending.ensure(*this);
    }
}

bool Pdc::may_try_key(Time now) const {
    if (!throttled_ || shared_.admission.may_try_key(peer_ip_, now)) return true;
    ++shared_.counters.requests_throttled;
    return false;
}

void Pdc::note_bad_key(Time now) {
    throttled_ = true;
    choose_paths();
    shared_.admission.note_bad_key(peer_ip_, now);
}

void Pdc::refuse(NackCode code, const Trigger& trigger, std::uint32_t payload, std::uint64_t reflection) const {
    shared_.replies.add_nack(ccc_.recipient(), ccc_.framer,
                             {.marked = trigger.marked,
                              .retx = trigger.retx,
                              .code = code,
                              .psn = trigger.psn,
                              .spdcid = id_,
                              .dpdcid = peer_id_,
                              .payload = payload},
                             trigger.entropy, reflection);
}

void Pdc::reflect(const wire::Envelope& envelope) { reflection_ = wire::reflection_of(envelope); }

void Pdc::take_signals(const wire::Envelope& envelope, const wire::Packet& packet, Time now) {
    if (envelope.marked()) note_mark(envelope, packet.request().psn(), now);
    if (asks_credit(packet.type)) take_credit_target(envelope, packet, now);
}

// Nothing has verified a trimmed packet, so it marks nothing as received.
void Pdc::take_trimmed(const wire::Envelope& envelope, const wire::Packet& packet, NackCode code, Time now) {
    const Arrival arrival = in_.classify(packet.request().psn());
    if (arrival == Arrival::beyond_window || arrival == Arrival::cleared) {
        ++shared_.counters.drop_out_of_window;
        return;
    }
    if (!ccc_.trim_replies.take(now)) {
        ++shared_.counters.replies_suppressed;
        return;
    }
    // It may be the packet that asked for an ACK, and its resend may be waiting for the room that this gives.
    if (!unreported_.empty()) queue_ack(now);
    refuse(code, trigger_of(envelope, packet.request(), now), 0, wire::reflection_of(envelope));
    // A credit target lasts, so under TSS it is taken only from a packet that proves it.
    if (asks_credit(packet.type) && !shared_.settings.format.secured()) take_credit_target(envelope, packet, now);
}

[[gnu::always_inline]] inline std::byte* Pdc::write_state(std::byte* at, wire::Ack ack, Psn sack_psn,
                                                          Duration service) const {
    ack.cack_psn = in_.cack();
    ack.spdcid = id_;
    ack.dpdcid = peer_id_;
    const wire::Sack sack{.cc_flags = standard_ ? std::uint8_t{0} : wire::kCcFlagExtended,
                          .mpr = kWindowPsns / wire::kPacketsPerMpr,
                          .sack_psn_offset = static_cast<std::int16_t>(sack_psn - ack.cack_psn),
                          .bitmap = in_.sack(sack_psn)};
    const wire::NsccState state{
        .service_time = static_cast<std::uint16_t>(std::clamp<std::int64_t>(service.count() >> 7, 0, 0xffff)),
        .received_bytes = static_cast<std::uint32_t>((received_bytes_ + 255) >> 8),
        .out_of_order_count = static_cast<std::uint16_t>(in_.held())};
    return write(write(write(at, ack), sack), state);
}

std::uint32_t Pdc::write_ack(std::byte* frame, Time now, const Response* response) {
    const Trigger& trigger = unreported_.latest();
    const wire::NextHeader plain = trigger.has_response ? wire::NextHeader::response : wire::NextHeader::none;
    const wire::AckRequest wish = shared_.shut_at != kNever ? wire::AckRequest::close : wire::AckRequest::none;
    const wire::Ack ack{.next_header = response != nullptr ? response->header : plain,
                        .marked = trigger.marked,
                        .retx = trigger.retx,
                        .request = response != nullptr && !response->is_default ? wire::AckRequest::clear : wish,
                        .ack_psn_offset = static_cast<std::int16_t>(trigger.psn - in_.cack())};
    shared_.ack_pending.discard(*this);
    ++shared_.counters.acks_sent;

    const wire::Framer& framer = ccc_.framer;
    const std::uint32_t job = shared_.settings.job;
    const wire::Stamp stamp{ack_port(), shared_.settings.control_dscp};
    std::byte* const body = framer.body(frame);
    std::byte* at = write_state(body, ack, unreported_.report(in_), now - trigger.arrived);
    const bool reflects = reflection_ != 0;
    if (reflects) [[unlikely]] {
        at = wire::add_reflection(body, at, std::exchange(reflection_, 0));
        ++shared_.counters.csig_reflected;
    }
    if (response != nullptr) {
        at = write_response(at, *response, trigger.psn, job);
    } else if (trigger.has_response) {
        at = write(at, wire::Response{.message_id = trigger.message_id, .job_id = job});
    }
    if (framer.shape() == wire::Shape::ipv4) return finish_ack<wire::Shape::ipv4>(framer, frame, body, at, stamp);
    if (framer.shape() == wire::Shape::ipv6) return finish_ack<wire::Shape::ipv6>(framer, frame, body, at, stamp);
    return framer.finish(frame, at, stamp);
}

void Pdc::queue_ack(Time now, const Response* response) {
    const auto make = [&](std::byte* frame) { return write_ack(frame, now, response); };
    if (shared_.replies.add(ccc_.recipient(), ack_port(), make)) return;
    // A later ACK must not pass this packet's response off as a default.
    unreported_.report(in_);
    shared_.ack_pending.discard(*this);
}

// Answers a PSN that was executed before, with the response that it had then.
void Pdc::repeat_ack(const Trigger& trigger, Time now) {
    if (!unreported_.empty()) queue_ack(now);
    unreported_.add(trigger, 0, true, in_);
    const std::optional<Response> stored = in_.stored(trigger.psn);
    queue_ack(now, stored ? &*stored : nullptr);
}

void Pdc::queue_state(const wire::Ack& ack, Psn sack_psn, std::uint16_t entropy) {
    shared_.replies.add(ccc_.recipient(), entropy, [&](std::byte* frame) {
        ++shared_.counters.acks_sent;
        std::byte* const end = write_state(ccc_.framer.body(frame), ack, sack_psn, {});
        return ccc_.framer.finish(frame, end, {entropy, shared_.settings.control_dscp});
    });
}

// An ACK that answers no packet, to tell the peer where our CACK stands or to ask it to close.
void Pdc::queue_status(wire::AckRequest request) { queue_state({.request = request}, in_.cack(), random_port()); }

std::uint16_t Pdc::random_port() const { return ccc_.port_of(static_cast<std::uint8_t>(shared_.random.next())); }

// Fills in the ids and picks a path.
void Pdc::queue_control(wire::Control control, std::uint16_t dpdcid) const {
    control.spdcid = id_;
    control.dpdcid = dpdcid;
    if (control.control_type != ControlType::probe && !standard_) control.probe_opaque = shared_.settings.endpoint;
    control.is_rod = mode_ != Mode::rud && !standard_;
    // A question about lost packets waits in their queues. If it overtook them, its answer would condemn them.
    const bool asks = control.control_type == ControlType::probe || control.control_type == ControlType::ack_request;
    const std::uint8_t dscp = asks ? ccc_.dscp : shared_.settings.control_dscp;
    if (mode_ == Mode::rodl) return rodl_->queue(control, dscp);
    shared_.replies.add_control(ccc_.recipient(), ccc_.framer, control, {random_port(), dscp});
}

void Pdc::take_control(wire::ControlView header, Trigger trigger, Time now) {
    using enum ControlType;
    const ControlType type = header.control_type();
    hear(header.spdcid(), now);
    trigger.has_response = type == ack_request;
    switch (type) {
        case noop:
        case negotiation:
        case close_request:
            if (screen(trigger, now)) accept_any(trigger, 0, true, now);
            if (type == close_request) retire(now);
            return;
        case ack_request:
            trigger.message_id = static_cast<std::uint16_t>(header.payload() | header.payload() >> 16);
            if (in_.classify(trigger.psn) == Arrival::duplicate) repeat_ack(trigger, now);
            if (in_.classify(trigger.psn) == Arrival::fresh) refuse(NackCode::packet_not_received, trigger);
            return;
        case clear_command:
            // The sender may be waiting for the CACK that this frees. The ACK names a PSN that needs no response.
            in_.clear_through(Psn{header.payload()});
            return queue_state(
                {.ack_psn_offset = static_cast<std::int16_t>(standard_ ? in_.cleared() - in_.cack() : 0)}, in_.cack(),
                random_port());
        case clear_request: return send_clear();
        case close_command:
            if (initiates() || in_.classify(trigger.psn) != Arrival::fresh) {
                ++shared_.counters.drop_out_of_window;
                return;
            }
            repeat_ack(trigger, now);
            return end_closed();
        case probe:
            if (!unreported_.empty()) queue_ack(now);
            return queue_state(
                {.probe = true, .probe_opaque = header.probe_opaque()},
                in_.cack() + std::clamp<std::int32_t>(Psn{header.payload()} - in_.cack(), 0, kWindowPsns),
                shared_.settings.source_ports.of(trigger.entropy));
        case credit: return take_credit(header.payload() >> 8, now);
        case credit_request:
            return ask_credit(static_cast<std::uint8_t>(header.payload() >> 24), header.payload() & 0xff'ffff,
                              {.kind = SPINDRIFT_CC_DATA}, now);
    }
}

void Pdc::take_credit_target(const wire::Envelope& envelope, const wire::Packet& packet, Time now) {
    const cc::Signal signal{.kind = SPINDRIFT_CC_DATA,
                            .flags = cc::flag_if(envelope.marked(), SPINDRIFT_CC_MARKED) |
                                     cc::flag_if(envelope.trimmed(), SPINDRIFT_CC_TRIMMED) |
                                     cc::flag_if(envelope.trimmed_at_last_hop(), SPINDRIFT_CC_LAST_HOP),
                            .bytes = shared_.settings.charge_for(envelope.nominal_size(), packet.payload.size())};
    ask_credit(packet.request_credit().ccc_id(), packet.request_credit().credit_target(), signal, now);
}

void Pdc::ask_credit(std::uint8_t ccc_id, std::uint32_t target, const cc::Signal& signal, Time now) {
    ccc_.credit_route = this;
    if (shared_.scheduler.credit().on_request(ccc_, ccc_id, target, signal, now)) send_credit();
}

void Pdc::send_credit() const {
    queue_control({.control_type = ControlType::credit, .payload = cc::narrow_credit(ccc_.granted) << 8});
    ++shared_.counters.credits_sent;
}

void Pdc::take_credit(std::uint32_t units, Time now) {
    ++shared_.counters.credits_received;
    ccc_.update_demand(shared_.scheduler);
    ccc_.congestion.on_credit(units, now);
    ccc_.reschedule(shared_.scheduler, now);
}

}  // namespace spindrift::pds
