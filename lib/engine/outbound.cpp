#include "engine/outbound.hpp"

#include "engine/recovery.hpp"
#include "engine/replies.hpp"
#include "engine/security.hpp"
#include "ses/request_writer.hpp"

namespace spindrift::engine {
namespace {

// A connection can lose its work while it waits: to a cancel, or to others that take the last window pages.
Connection* next_sender(Core& core, Time now) {
    while (core.scheduler.has_flow()) {
        Connection& connection = *core.scheduler.next().ready.front();
        if (has_packet(core, connection)) [[likely]]
            return &connection;
        reschedule(core, connection, now);
    }
    return nullptr;
}

// Takes the packet that is next on the connection: a lost one before a new one.
Psn take_packet(Core& core, Connection& connection, Time now) {
    pds::SendWindow& window = connection.out;
    if (window.lost_count() > 0) [[unlikely]] {
        const Psn psn = window.resend(now);
        core.counters.retransmits += window[psn].resent ? 1 : 0;
        connection.flow.counters.retransmits += window[psn].resent ? 1 : 0;
        return psn;
    }
    if (window.empty() && connection.reads_due == 0) connection.last_progress = now;
    const Psn psn = window.next();
    pds::Sent& sent = window.add(now);
    if (connection.initiates()) {
        core.initiator.take_packet(connection, sent.cargo);
        sent.awaits_response = sent.cargo.kind == ses::kAnswered;
        if (core.timelines) [[unlikely]] {
            core.timelines->sent(core.initiator.index_of(sent.cargo), connection.flow.time_held(now), now);
        }
    } else {
        ses::Target::take_packet(connection.inbox, sent.cargo);
    }
    return psn;
}

// A receiver keeps no timer for its ACKs, so the sender asks for one unless another packet will soon follow.
bool should_ask_for_ack(const Core& core, Connection& connection, const pds::Sent& sent, bool more, Time now) {
    const pds::Congestion& congestion = connection.flow.congestion;
    connection.unasked_bytes += sent.size;
    const bool ask = !more || sent.resent || !congestion.window_allows(sent.size) ||
                     2 * (now - connection.last_sent) >= core.config.base_rtt ||
                     (congestion.ack_interval() != 0 && connection.unasked_bytes >= congestion.ack_interval());
    if (ask) connection.unasked_bytes = 0;
    return ask;
}

void send_packet(Core& core, Connection& connection, TxSlot& slot, Time now) {
    Flow& flow = connection.flow;
    pds::Congestion& congestion = flow.congestion;
    const Psn psn = take_packet(core, connection, now);
    pds::Sent& sent = connection.out[psn];

    // The PDS header is written last, because what it says depends on the size of the rest.
    const bool asks_credit = congestion.wants_credit();
    std::byte* const header = flow.framer.body(slot.data);
    std::byte* const ses = header + wire::Request::kSize + (asks_credit ? wire::RequestCredit::kSize : 0);
    const ses::Body body = connection.initiates() ? ses::write_request(ses, sent.cargo, core.ses_settings)
                                                  : core.target.write_reply(ses, sent.cargo);
    const std::uint32_t nominal =
        flow.framer.nominal_size(static_cast<std::size_t>(body.end - header) + body.payload.size());
    connection.last_size = sent.size = static_cast<std::uint16_t>(core.charge_for(nominal, body.user_bytes));

    if (congestion.wants_each_packet()) update_demand(core, flow);
    sent.entropy = congestion.send(sent.size, sent.resent, now);
    const bool more = has_packet(core, connection);
    std::byte* const end =
        write(header, wire::Request{
                          .type = asks_credit ? wire::PdsType::rud_cc_request : wire::PdsType::rud_request,
                          .next_header = body.header,
                          .retx = sent.resent,
                          .ack_requested = should_ask_for_ack(core, connection, sent, more, now),
                          .syn = connection.state == Connection::State::opening,
                          .clear_psn_offset = static_cast<std::int16_t>(connection.out.clear_psn() - psn),
                          .psn = psn,
                          .spdcid = connection.id,
                          .dpdcid = connection.peer_id,
                          .psn_offset = static_cast<std::uint16_t>(psn - connection.start),
                      });
    if (asks_credit) write(end, wire::RequestCredit{flow.context_id, congestion.credit_target()});
    const wire::Stamp stamp{flow.port_of(sent.entropy), core.config.classes[flow.traffic_class].dscp,
                            wire::Ecn::capable};
    slot.length = flow.framer.seal(slot.data, body.end, body.payload, stamp);
    slot.payload = body.user_bytes;
    if (core.security) core.security->sealer.seal({slot.data, slot.length}, body.payload);

    ++flow.counters.packets;
    flow.counters.bytes += body.user_bytes;
    connection.last_sent = now;
    if (!connection.recovery_timer.armed()) watch(core, connection);
    core.scheduler.charge(flow, sent.size, now);
    if (more) {
        flow.ready.rotate();
    } else {
        flow.ready.remove(connection);
    }
}

}  // namespace

void update_demand(const Core& core, Flow& flow) {
    const spindrift_cc_link& link = core.congestion.link;
    std::uint64_t backlog = 0;
    for (const Connection* each = flow.connections.front(); each != nullptr; each = each->sibling.next) {
        const std::uint64_t moved = each->unsent_bytes + each->inbox.unsent_bytes;
        const std::uint64_t messages = each->queued + (each->inbox.unsent.empty() ? 0 : 1);
        const std::uint64_t packets = messages + (moved < link.payload ? 0 : moved / link.payload);
        backlog += moved - each->unsent_reads + packets * (link.mtu - link.payload);
        backlog += std::uint64_t{each->out.lost_count()} * link.mtu;
    }
    flow.congestion.set_demand(backlog, core.scheduler.size() + (flow.turn.linked() ? 0 : 1));
}

std::size_t fill_slots(Core& core, std::span<TxSlot> slots, Time now) {
    std::size_t count = 0;
    std::uint64_t bytes = 0;
    for (; count < slots.size(); bytes += slots[count++].length) {
        TxSlot& slot = slots[count];
        slot.payload = 0;
        if (!core.replies.empty()) {
            slot.length = core.replies.front().length;
            std::memcpy(slot.data, core.replies.front().frame.data(), slot.length);
            core.replies.pop();
            if (core.security) seal_reply(core, slot);
        } else if (!core.owing.empty()) {
            slot.length = write_ack(core, *core.owing.front(), slot.data, now);
            if (core.security) core.security->sealer.seal({slot.data, slot.length}, {});
        } else if (Connection* connection = next_sender(core, now)) {
            send_packet(core, *connection, slot, now);
            reschedule(core, connection->flow, now);
        } else {
            break;
        }
    }
    core.counters.tx_packets += count;
    core.counters.tx_bytes += bytes;
    return count;
}

}  // namespace spindrift::engine
