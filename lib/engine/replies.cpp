#include "engine/replies.hpp"

#include <utility>

#include "wire/csig.hpp"

namespace spindrift::engine {
namespace {

static_assert(Reply::kLargest >= wire::Framer::kMaxOverhead + wire::kWideCsigSize + wire::Ack::kSize +
                                     wire::Sack::kSize + wire::ExtendedState::kSize + wire::DataResponse::kSize +
                                     pds::kMaxAckData);

std::uint16_t random_port(Core& core, const Ccc& ccc) {
    return ccc.port_of(static_cast<std::uint8_t>(core.random.next()));
}

[[gnu::always_inline]] inline std::byte* write_state(std::byte* at, const Pdc& pdc, wire::Ack ack, Psn sack_psn,
                                                     Duration service) {
    const pds::ReceiveWindow& window = pdc.in;
    ack.cack_psn = window.cack();
    ack.spdcid = pdc.id;
    ack.dpdcid = pdc.peer_id;
    at = write(at, ack);
    at = write(at, wire::Sack{.mpr = pds::kWindowPsns / wire::kPacketsPerMpr,
                              .sack_psn_offset = static_cast<std::int16_t>(sack_psn - window.cack()),
                              .bitmap = window.sack(sack_psn)});
    return write(at, wire::NsccState{.service_time = static_cast<std::uint16_t>(
                                         std::clamp<std::int64_t>(service.count() / 128, 0, 0xffff)),
                                     .received_bytes = static_cast<std::uint32_t>((pdc.received_bytes + 255) >> 8),
                                     .out_of_order_count = static_cast<std::uint16_t>(window.held())});
}

std::byte* write_response(std::byte* at, const pds::Response& response, Psn psn, std::uint32_t job) {
    if (response.header == wire::NextHeader::response) {
        return write(at, wire::Response{.list = response.list,
                                        .opcode = wire::ResponseOpcode::response,
                                        .return_code = response.code,
                                        .message_id = response.message_id,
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
    wire::copy_payload(at, {response.data.data(), response.data_size});
    return at + response.data_size;
}

void queue_state(Core& core, const Pdc& pdc, const wire::Ack& ack, Psn sack_psn, std::uint16_t entropy) {
    Reply* reply = next_reply(core);
    if (reply == nullptr) return;
    const wire::Framer& framer = pdc.ccc.framer;
    std::byte* const end = write_state(framer.body(reply->frame.data()), pdc, ack, sack_psn, {});
    reply->length = framer.finish(reply->frame.data(), end, {entropy, core.config.control_dscp});
    ++core.counters.acks_sent;
}

}  // namespace

Reply* next_reply(Core& core) {
    if (!core.replies.full()) return &core.replies.push();
    ++core.counters.replies_suppressed;
    return nullptr;
}

std::uint32_t write_ack(Core& core, Pdc& pdc, std::byte* frame, Time now, const pds::Response* response) {
    const pds::Trigger trigger = pdc.unreported.latest();
    const wire::NextHeader plain = trigger.has_response ? wire::NextHeader::response : wire::NextHeader::none;
    const wire::AckRequest wish = core.shut ? wire::AckRequest::close : wire::AckRequest::none;
    const wire::Ack ack{.next_header = response != nullptr ? response->header : plain,
                        .marked = trigger.marked,
                        .retx = trigger.retx,
                        .request = response != nullptr ? wire::AckRequest::clear : wish,
                        .ack_psn_offset = static_cast<std::int16_t>(trigger.psn - pdc.in.cack())};
    core.ack_pending.discard(pdc);
    ++core.counters.acks_sent;

    const wire::Framer& framer = pdc.ccc.framer;
    std::byte* at = write_state(framer.body(frame), pdc, ack, pdc.unreported.report(pdc.in), now - trigger.arrived);
    if (pdc.reflection != 0) [[unlikely]] {
        at = wire::add_reflection(framer.body(frame), at, std::exchange(pdc.reflection, 0));
        ++core.counters.csig_reflected;
    }
    if (response != nullptr) {
        at = write_response(at, *response, trigger.psn, core.config.job);
    } else if (trigger.has_response) {
        at = write(at, wire::Response{.message_id = trigger.message_id, .job_id = core.config.job});
    }
    const wire::Stamp stamp{trigger.entropy, core.config.control_dscp};
    const std::byte* const state_end =
        frame + wire::Framer::kDefaultBodyAt + wire::Ack::kSize + wire::Sack::kSize + wire::NsccState::kSize;
    if (framer.is_default() && at == state_end + wire::Response::kSize) [[likely]]
        return framer.finish_default<8, 4, 4, 8, 8, 8, 4>(frame, {}, stamp);
    if (framer.is_default() && at == state_end + wire::DataResponse::kSize + 8)
        return framer.finish_default<8, 4, 4, 8, 8, 8, 8, 4, 8>(frame, {}, stamp);
    return framer.finish(frame, at, stamp);
}

void queue_ack(Core& core, Pdc& pdc, Time now, const pds::Response* response) {
    if (Reply* reply = next_reply(core)) {
        reply->length = write_ack(core, pdc, reply->frame.data(), now, response);
    } else {
        // A later ACK must not pass this packet's response off as a default.
        pdc.unreported.report(pdc.in);
        core.ack_pending.discard(pdc);
    }
}

void queue_status(Core& core, Pdc& pdc, wire::AckRequest request) {
    queue_state(core, pdc, {.request = request}, pdc.in.cack(), random_port(core, pdc.ccc));
}

void queue_probe_answer(Core& core, Pdc& pdc, wire::ControlView probe, std::uint16_t entropy, Time now) {
    if (!pdc.unreported.empty()) queue_ack(core, pdc, now);
    const Psn cack = pdc.in.cack();
    const std::int32_t wanted = std::clamp<std::int32_t>(Psn{probe.payload()} - cack, 0, pds::kWindowPsns);
    queue_state(core, pdc, {.probe = true, .probe_opaque = probe.probe_opaque()}, cack + wanted, entropy);
}

void queue_nack(Core& core, const wire::Framer& framer, wire::Nack nack, std::uint16_t entropy,
                std::uint64_t reflection) {
    Reply* reply = next_reply(core);
    if (reply == nullptr) return;
    if (reflection != 0) nack.type = wire::PdsType::nack_ccx;
    std::byte* end = write(framer.body(reply->frame.data()), nack);
    if (reflection != 0) {
        end = write(end, wire::NackState{.type = wire::kCcxNsccCsig, .low = reflection});
        ++core.counters.csig_reflected;
    }
    reply->length = framer.finish(reply->frame.data(), end, {entropy, core.config.control_dscp});
    ++core.counters.nacks_sent;
}

void queue_nack(Core& core, const Pdc& pdc, wire::NackCode code, const pds::Trigger& trigger,
                std::uint64_t reflection) {
    queue_nack(core, pdc.ccc.framer,
               {.marked = trigger.marked,
                .retx = trigger.retx,
                .code = code,
                .psn = trigger.psn,
                .spdcid = pdc.id,
                .dpdcid = pdc.peer_id},
               trigger.entropy, reflection);
}

void queue_stray_nack(Core& core, const wire::Envelope& envelope, wire::SequencedView packet, wire::NackCode code,
                      Time now, std::uint32_t payload) {
    auto& limit = envelope.trimmed() ? core.stray_trim_replies : core.stray_replies;
    if (!core.admission.allows(envelope.source()) || !limit.take(now)) {
        ++core.counters.replies_suppressed;
        return;
    }
    queue_nack(core, wire::Framer{core.route_to(envelope.source()), core.config.format},
               {.marked = envelope.marked(),
                .retx = packet.retx(),
                .code = code,
                .psn = packet.psn(),
                .dpdcid = packet.spdcid(),
                .payload = payload},
               envelope.entropy(), envelope.trimmed() ? wire::reflection_of(envelope) : 0);
}

void queue_control(Core& core, const Pdc& pdc, wire::Control control) {
    Reply* reply = next_reply(core);
    if (reply == nullptr) return;
    const Ccc& ccc = pdc.ccc;
    control.spdcid = pdc.id;
    control.dpdcid = pdc.peer_id;
    control.is_rod = pdc.ordered;
    // A question about lost packets waits in their queues. If it overtook them, its answer would condemn them.
    const bool asks =
        control.control_type == wire::ControlType::probe || control.control_type == wire::ControlType::ack_request;
    const std::uint8_t dscp = asks ? core.config.classes[ccc.traffic_class].dscp : core.config.control_dscp;
    std::byte* const end = write(ccc.framer.body(reply->frame.data()), control);
    reply->length = ccc.framer.finish(reply->frame.data(), end, {random_port(core, ccc), dscp});
}

void queue_credit(Core& core, const Ccc& ccc) {
    if (ccc.credit_route == nullptr) return;
    queue_control(core, *ccc.credit_route,
                  {.control_type = wire::ControlType::credit, .payload = pds::narrow_credit(ccc.granted) << 8});
    ++core.counters.credits_sent;
}

}  // namespace spindrift::engine
