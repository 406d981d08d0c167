#include "engine/replies.hpp"

#include <utility>

#include "wire/csig.hpp"

namespace spindrift::engine {
namespace {

static_assert(Reply::kLargest >= wire::Framer::kMaxOverhead + wire::kWideCsigSize + wire::Ack::kSize +
                                     wire::Sack::kSize + wire::ExtendedState::kSize + wire::DataResponse::kSize +
                                     pds::kMaxAckData);

std::uint16_t random_port(Core& core, const Flow& flow) {
    return flow.port_of(static_cast<std::uint8_t>(core.random.next()));
}

[[gnu::always_inline]] inline std::byte* write_state(std::byte* at, const Connection& connection, wire::Ack ack,
                                                     Psn sack_psn, Duration service) {
    const pds::ReceiveWindow& window = connection.in;
    ack.cack_psn = window.cack();
    ack.spdcid = connection.id;
    ack.dpdcid = connection.peer_id;
    at = write(at, ack);
    at = write(at, wire::Sack{.mpr = pds::kWindowPsns / wire::kPacketsPerMpr,
                              .sack_psn_offset = static_cast<std::int16_t>(sack_psn - window.cack()),
                              .bitmap = window.sack(sack_psn)});
    return write(
        at, wire::NsccState{
                .service_time = static_cast<std::uint16_t>(std::clamp<std::int64_t>(service.count() / 128, 0, 0xffff)),
                .received_bytes = static_cast<std::uint32_t>((connection.received_bytes + 255) >> 8),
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

void queue_state(Core& core, const Connection& connection, const wire::Ack& ack, Psn sack_psn, std::uint16_t entropy) {
    Reply* reply = next_reply(core);
    if (reply == nullptr) return;
    const wire::Framer& framer = connection.flow.framer;
    std::byte* const end = write_state(framer.body(reply->frame.data()), connection, ack, sack_psn, {});
    reply->length = framer.seal(reply->frame.data(), end, {entropy, core.config.control_dscp});
    ++core.counters.acks_sent;
}

}  // namespace

Reply* next_reply(Core& core) {
    if (!core.replies.full()) return &core.replies.push();
    ++core.counters.replies_suppressed;
    return nullptr;
}

std::uint32_t write_ack(Core& core, Connection& connection, std::byte* frame, Time now, const pds::Response* response) {
    const pds::Trigger trigger = connection.unreported.latest();
    const wire::NextHeader plain = trigger.has_response ? wire::NextHeader::response : wire::NextHeader::none;
    const wire::AckRequest wish = core.shut ? wire::AckRequest::close : wire::AckRequest::none;
    const wire::Ack ack{.next_header = response != nullptr ? response->header : plain,
                        .marked = trigger.marked,
                        .retx = trigger.retx,
                        .request = response != nullptr ? wire::AckRequest::clear : wish,
                        .ack_psn_offset = static_cast<std::int16_t>(trigger.psn - connection.in.cack())};
    core.owing.discard(connection);
    ++core.counters.acks_sent;

    const wire::Framer& framer = connection.flow.framer;
    std::byte* at = write_state(framer.body(frame), connection, ack, connection.unreported.report(connection.in),
                                now - trigger.arrived);
    if (connection.reflection != 0) [[unlikely]] {
        at = wire::add_reflection(framer.body(frame), at, std::exchange(connection.reflection, 0));
        ++core.counters.csig_reflected;
    }
    if (response != nullptr) {
        at = write_response(at, *response, trigger.psn, core.config.job);
    } else if (trigger.has_response) {
        at = write(at, wire::Response{.message_id = trigger.message_id, .job_id = core.config.job});
    }
    const wire::Stamp stamp{trigger.entropy, core.config.control_dscp};
    const std::byte* const state_end =
        frame + wire::Framer::kUsualBodyAt + wire::Ack::kSize + wire::Sack::kSize + wire::NsccState::kSize;
    if (framer.is_usual() && at == state_end + wire::Response::kSize) [[likely]]
        return framer.seal_usual<8, 4, 4, 8, 8, 8, 4>(frame, {}, stamp);
    if (framer.is_usual() && at == state_end + wire::DataResponse::kSize + 8)
        return framer.seal_usual<8, 4, 4, 8, 8, 8, 8, 4, 8>(frame, {}, stamp);
    return framer.seal(frame, at, stamp);
}

void queue_ack(Core& core, Connection& connection, Time now, const pds::Response* response) {
    if (Reply* reply = next_reply(core)) {
        reply->length = write_ack(core, connection, reply->frame.data(), now, response);
    } else {
        // A later ACK must not pass this packet's response off as a default.
        connection.unreported.report(connection.in);
        core.owing.discard(connection);
    }
}

void queue_status(Core& core, Connection& connection, wire::AckRequest request) {
    queue_state(core, connection, {.request = request}, connection.in.cack(), random_port(core, connection.flow));
}

void queue_probe_answer(Core& core, Connection& connection, wire::ControlView probe, std::uint16_t entropy, Time now) {
    if (!connection.unreported.empty()) queue_ack(core, connection, now);
    const Psn cack = connection.in.cack();
    const std::int32_t wanted = std::clamp<std::int32_t>(Psn{probe.payload()} - cack, 0, pds::kWindowPsns);
    queue_state(core, connection, {.probe = true, .probe_opaque = probe.probe_opaque()}, cack + wanted, entropy);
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
    reply->length = framer.seal(reply->frame.data(), end, {entropy, core.config.control_dscp});
    ++core.counters.nacks_sent;
}

void queue_nack(Core& core, const Connection& connection, wire::NackCode code, const pds::Trigger& trigger,
                std::uint64_t reflection) {
    queue_nack(core, connection.flow.framer,
               {.marked = trigger.marked,
                .retx = trigger.retx,
                .code = code,
                .psn = trigger.psn,
                .spdcid = connection.id,
                .dpdcid = connection.peer_id},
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

void queue_control(Core& core, const Connection& connection, wire::Control control) {
    Reply* reply = next_reply(core);
    if (reply == nullptr) return;
    const Flow& flow = connection.flow;
    control.spdcid = connection.id;
    control.dpdcid = connection.peer_id;
    control.is_rod = connection.ordered;
    // A question about lost packets waits in their queues. If it overtook them, its answer would condemn them.
    const bool asks =
        control.control_type == wire::ControlType::probe || control.control_type == wire::ControlType::ack_request;
    const std::uint8_t dscp = asks ? core.config.classes[flow.traffic_class].dscp : core.config.control_dscp;
    std::byte* const end = write(flow.framer.body(reply->frame.data()), control);
    reply->length = flow.framer.seal(reply->frame.data(), end, {random_port(core, flow), dscp});
}

void queue_credit(Core& core, const Flow& flow) {
    if (flow.credit_route == nullptr) return;
    queue_control(core, *flow.credit_route,
                  {.control_type = wire::ControlType::credit, .payload = pds::narrow_credit(flow.granted) << 8});
    ++core.counters.credits_sent;
}

}  // namespace spindrift::engine
