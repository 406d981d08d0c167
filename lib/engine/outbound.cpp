#include "engine/outbound.hpp"

#include "base/prefetch.hpp"
#include "engine/recovery.hpp"
#include "engine/replies.hpp"
#include "engine/security.hpp"
#include "ses/request_writer.hpp"

namespace spindrift::engine {
namespace {

// A connection can lose its work while it waits: to a cancel, or to others that take the last window pages.
[[gnu::always_inline]] inline Connection* next_sender(Core& core, Time now) {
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
        if (connection.failed_message) ses::Initiator::void_if_dependent(window[psn].cargo);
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

[[gnu::always_inline]] inline bool is_last_for_now(const Core& core, const Connection& connection,
                                                   const pds::Sent& sent, Time now) {
    return !has_packet(core, connection) || !connection.flow.congestion.window_allows(sent.size) ||
           2 * (now - connection.last_sent) >= core.config.base_rtt;
}

// A receiver keeps no timer for its ACKs, so the sender must ask for one unless another packet will soon follow.
[[gnu::always_inline]] inline bool ask_for_ack(Connection& connection, bool must) {
    const std::uint64_t interval = connection.flow.congestion.ack_interval();
    const bool ask = must || (interval != 0 && connection.unasked_bytes >= interval);
    if (ask) connection.unasked_bytes = 0;
    return ask;
}

template <bool Usual = false>
[[gnu::always_inline]] inline std::uint16_t size_of(const Core& core, const Flow& flow, const std::byte* header,
                                                    const ses::Body& body) {
    const auto length = static_cast<std::size_t>(body.end - header) + body.payload.size();
    if constexpr (Usual) return static_cast<std::uint16_t>(wire::Framer::usual_nominal_size(length));
    return static_cast<std::uint16_t>(core.charge_for(flow.framer.nominal_size(length), body.user_bytes));
}

[[gnu::noinline]] void seal_any(Core& core, const Flow& flow, TxSlot& slot, std::byte* end, Bytes payload,
                                wire::Stamp stamp) {
    slot.length = flow.framer.seal(slot.data, end, payload, stamp);
    if (core.security) core.security->sealer.seal({slot.data, slot.length}, payload);
}

template <bool Usual = false>
[[gnu::always_inline]] inline void seal(Core& core, Flow& flow, TxSlot& slot, const std::byte* header,
                                        const ses::Body& body, std::uint8_t entropy) {
    const wire::Stamp stamp{flow.port_of(entropy), flow.dscp, wire::Ecn::capable};
    const auto headers = static_cast<std::size_t>(body.end - header);
    flow.counters.bytes += slot.payload = body.user_bytes;
    if (Usual && headers == wire::Request::kSize + wire::StandardRequest::kSize) {
        slot.length = flow.framer.seal_usual<8, 4, 8, 4, 8, 4, 8, 8, 4>(slot.data, body.payload, stamp);
    } else if (Usual && headers == wire::Request::kSize + wire::StandardRequest::kSize + wire::Atomic::kSize + 8) {
        slot.length = flow.framer.seal_usual<8, 4, 8, 4, 8, 4, 8, 8, 4, 4, 8>(slot.data, body.payload, stamp);
    } else if (Usual && headers == wire::Request::kSize + wire::DataResponse::kSize) {
        slot.length = flow.framer.seal_usual<8, 4, 8, 8, 4>(slot.data, body.payload, stamp);
    } else {
        seal_any(core, flow, slot, body.end, body.payload, stamp);
    }
}

// The connection has sent these, and goes to the back of its flow, as the flow does in its class.
[[gnu::always_inline]] inline void end_turn(Core& core, Connection& connection, std::size_t packets,
                                            std::uint32_t bytes, Time now) {
    Flow& flow = connection.flow;
    flow.counters.packets += packets;
    connection.last_sent = now;
    if (!connection.recovery_timer.armed()) watch(core, connection);
    core.scheduler.charge(flow, bytes, now);
    flow.ready.rotate();
    reschedule(core, connection, now);
}

wire::PdsType request_type(const Connection& connection, bool with_credit) {
    using enum wire::PdsType;
    if (connection.ordered) return with_credit ? rod_cc_request : rod_request;
    return with_credit ? rud_cc_request : rud_request;
}

// An ordered connection keeps to one path. It takes the policy's choice only when no packet is there to be overtaken.
std::uint8_t entropy_for(Connection& connection, Psn psn, std::uint8_t chosen) {
    if (!connection.ordered) [[likely]]
        return chosen;
    if (psn == connection.out.oldest()) connection.entropy = chosen;
    return connection.entropy;
}

// Sends any packet.
[[gnu::noinline]] void send_packet(Core& core, Connection& connection, TxSlot& slot, Time now) {
    Flow& flow = connection.flow;
    pds::Congestion& congestion = flow.congestion;
    const Psn psn = take_packet(core, connection, now);
    pds::Sent& sent = connection.out[psn];

    // The PDS header is written last, because what it says depends on the size of the rest.
    const bool with_credit = congestion.wants_credit();
    std::byte* const header = flow.framer.body(slot.data);
    std::byte* const ses = header + wire::Request::kSize + (with_credit ? wire::RequestCredit::kSize : 0);
    const ses::Body body = connection.initiates() ? ses::write_request(ses, sent.cargo, core.ses_settings)
                                                  : core.target.write_reply(ses, sent.cargo);
    connection.last_size = sent.size = size_of(core, flow, header, body);
    connection.unasked_bytes += sent.size;

    if (congestion.wants_each_packet()) update_demand(core, flow);
    sent.entropy = entropy_for(connection, psn, congestion.send(sent.size, sent.resent, now));

    std::byte* const end =
        write(header,
              wire::Request{
                  .type = request_type(connection, with_credit),
                  .next_header = body.header,
                  .retx = sent.resent,
                  .ack_requested = ask_for_ack(connection, sent.resent || is_last_for_now(core, connection, sent, now)),
                  .syn = connection.state == Connection::State::opening,
                  .clear_psn_offset = static_cast<std::int16_t>(connection.out.clear_psn() - psn),
                  .psn = psn,
                  .spdcid = connection.id,
                  .dpdcid = connection.peer_id,
                  .psn_offset = static_cast<std::uint16_t>(psn - connection.start),
              });
    if (with_credit) write(end, wire::RequestCredit{flow.context_id, congestion.credit_target()});
    seal(core, flow, slot, header, body, sent.entropy);
    end_turn(core, connection, 1, sent.size, now);
}

// Most of the work for a packet is deciding what it is and whose turn it is. While only a window governs a connection
// that has lost nothing, those decisions hold for a whole run of packets from one of these sources.
struct PlainWrites {
    static bool has_next(const Core& /*core*/, const Connection& connection) {
        return ses::Initiator::has_plain_write(connection);
    }
    [[gnu::always_inline]] static ses::Body write_next(Core& core, Connection& connection, pds::Cargo& cargo,
                                                       std::byte* at) {
        const ses::Operation& operation = *connection.queue.front();
        ses::Initiator::take_plain_writes(connection, {&cargo, 1}, operation.size);
        return ses::write_plain_write(at, operation, cargo.message_id, core.ses_settings);
    }
};

struct LoneOperations {
    static bool has_next(const Core& /*core*/, const Connection& connection) {
        return ses::Initiator::has_lone_packet(connection);
    }
    [[gnu::always_inline]] static ses::Body write_next(Core& core, Connection& connection, pds::Cargo& cargo,
                                                       std::byte* at) {
        ses::Initiator::take_lone_packet(connection, cargo);
        return ses::write_request<true>(at, cargo, core.ses_settings);
    }
};

struct AnyOperations {
    static bool has_next(const Core& core, const Connection& connection) {
        return core.initiator.has_packet(connection);
    }
    [[gnu::always_inline]] static ses::Body write_next(Core& core, Connection& connection, pds::Cargo& cargo,
                                                       std::byte* at) {
        core.initiator.take_packet(connection, cargo);
        return ses::write_request(at, cargo, core.ses_settings);
    }
};

struct ReadData {
    static bool has_next(const Core& /*core*/, const Connection& connection) {
        return !connection.inbox.unsent.empty();
    }
    [[gnu::always_inline]] static ses::Body write_next(Core& core, Connection& connection, pds::Cargo& cargo,
                                                       std::byte* at) {
        ses::Target::take_packet(connection.inbox, cargo);
        return core.target.write_reply(at, cargo);
    }
};

// The next packets are probably like this one, and their lines can come while it is finished.
[[gnu::always_inline]] inline void claim_ahead(std::span<const TxSlot> next, std::size_t payload) {
    constexpr std::size_t kLarge = 1024;
    constexpr std::size_t kSmallAhead = 3;
    if (payload >= kLarge) {
        claim_lines(next.front().data, payload);
    } else if (next.size() > kSmallAhead) {
        claim_lines(next[kSmallAhead].data, 2 * kCacheLine);
    }
}

// `Usual` promises the default format, and sizes charged as they are.
template <typename Source, bool Usual>
[[gnu::noinline]] std::size_t send_run(Core& core, Connection& connection, std::span<TxSlot> slots, Time now) {
    constexpr bool kPlain = std::is_same_v<Source, PlainWrites>;  // and so neither ordered nor answered with data
    Flow& flow = connection.flow;
    pds::SendWindow& window = connection.out;
    if (window.empty() && connection.reads_due == 0) connection.last_progress = now;
    const bool alone = core.scheduler.has_port_to_itself(flow) && !flow.ready.has_several();
    const std::size_t most = alone ? std::min(slots.size(), window.room_in_page()) : 1;
    pds::SentPage& page = window.next_page();

    std::size_t count = 0;
    std::uint32_t bytes = 0;
    for (bool more = true; more;) {
        TxSlot& slot = slots[count++];
        const Psn psn = window.next();
        pds::Sent& sent = window.add(page, now);
        std::byte* const header = Usual ? slot.data + wire::Framer::kUsualBodyAt : flow.framer.body(slot.data);
        const ses::Body body = Source::write_next(core, connection, sent.cargo, header + wire::Request::kSize);
        if constexpr (!kPlain) sent.awaits_response = sent.cargo.kind == ses::kAnswered;
        const std::uint16_t size = connection.last_size = sent.size = size_of<Usual>(core, flow, header, body);
        bytes += size;
        connection.unasked_bytes += size;
        const std::uint8_t chosen = flow.congestion.send_by_window(size, false, now);
        const std::uint8_t entropy = sent.entropy = kPlain ? chosen : entropy_for(connection, psn, chosen);
        more = count < most && flow.congestion.window_allows(size) && Source::has_next(core, connection);
        write(header, wire::Request{.type = kPlain ? wire::PdsType::rud_request : request_type(connection, false),
                                    .next_header = body.header,
                                    .ack_requested =
                                        ask_for_ack(connection, !more && is_last_for_now(core, connection, sent, now)),
                                    .clear_psn_offset = static_cast<std::int16_t>(window.clear_psn() - psn),
                                    .psn = psn,
                                    .spdcid = connection.id,
                                    .dpdcid = connection.peer_id});
        if (more) claim_ahead(slots.subspan(count), body.payload.size());
        seal<Usual>(core, flow, slot, header, body, entropy);
    }
    end_turn(core, connection, count, bytes, now);
    return count;
}

template <bool Usual>
[[gnu::always_inline]] inline std::size_t send_any_run(Core& core, Connection& connection, std::span<TxSlot> slots,
                                                       Time now) {
    if (PlainWrites::has_next(core, connection)) return send_run<PlainWrites, Usual>(core, connection, slots, now);
    if (LoneOperations::has_next(core, connection))
        return send_run<LoneOperations, Usual>(core, connection, slots, now);
    if (connection.initiates()) return send_run<AnyOperations, Usual>(core, connection, slots, now);
    return send_run<ReadData, Usual>(core, connection, slots, now);
}

[[gnu::always_inline]] inline std::size_t send_data(Core& core, Connection& connection, std::span<TxSlot> slots,
                                                    Time now) {
    if (connection.state == Connection::State::opening || connection.paused != 0 || connection.pauses != 0 ||
        connection.out.lost_count() > 0 || !connection.flow.congestion.is_window_only() || core.timelines)
        [[unlikely]] {
        send_packet(core, connection, slots.front(), now);
        return 1;
    }
    const bool usual = connection.flow.framer.is_usual() && !core.config.header_bytes;
    return usual ? send_any_run<true>(core, connection, slots, now) : send_any_run<false>(core, connection, slots, now);
}

// The application's answer to a message goes ahead of that message's ACK.
[[gnu::noinline]] std::size_t send_answer(Core& core, std::span<TxSlot> slots, Time now) {
    Connection* connection = owes_unhurried_ack(core) && slots.size() > 1 ? next_sender(core, now) : nullptr;
    core.unhurried.reset();
    return connection != nullptr ? send_data(core, *connection, slots.first(1), now) : 0;
}

void send_reply(Core& core, TxSlot& slot, Time now) {
    slot.payload = 0;
    if (core.replies.empty()) {
        slot.length = write_ack(core, *core.owing.front(), slot.data, now);
        if (core.security) core.security->sealer.seal({slot.data, slot.length}, {});
        return;
    }
    slot.length = core.replies.front().length;
    std::memcpy(slot.data, core.replies.front().frame.data(), slot.length);
    core.replies.pop();
    if (core.security) seal_reply(core, slot);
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
    std::size_t count = core.unhurried ? send_answer(core, slots, now) : 0;
    while (count < slots.size()) {
        if (!core.replies.empty() || !core.owing.empty()) {
            send_reply(core, slots[count++], now);
            continue;
        }
        Connection* connection = next_sender(core, now);
        if (connection == nullptr) break;
        count += send_data(core, *connection, slots.subspan(count), now);
    }
    core.counters.tx_packets += count;
    for (const TxSlot& slot : slots.first(count)) core.counters.tx_bytes += slot.length;
    return count;
}

}  // namespace spindrift::engine
