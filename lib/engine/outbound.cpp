#include "engine/outbound.hpp"

#include "base/prefetch.hpp"
#include "engine/loss_detection.hpp"
#include "engine/replies.hpp"
#include "engine/security.hpp"
#include "ses/request_writer.hpp"

namespace spindrift::engine {
namespace {

// A PDC can lose its work while it waits: to a cancel, or to others that take the last window pages.
[[gnu::always_inline]] inline Pdc* next_sender(Core& core, Time now) {
    while (core.scheduler.has_ccc()) {
        Pdc& pdc = *core.scheduler.next().ready.front();
        if (has_packet(core, pdc)) [[likely]]
            return &pdc;
        reschedule(core, pdc, now);
    }
    return nullptr;
}

// Takes the packet that is next on the PDC: a lost one before a new one.
Psn take_packet(Core& core, Pdc& pdc, Time now) {
    pds::SendWindow& window = pdc.out;
    if (window.lost_count() > 0) [[unlikely]] {
        const Psn psn = window.resend(now);
        if (pdc.failed_message) ses::Initiator::void_if_dependent(window[psn].descriptor);
        core.counters.retransmits += window[psn].resent ? 1 : 0;
        pdc.ccc.counters.retransmits += window[psn].resent ? 1 : 0;
        return psn;
    }
    if (window.empty() && pdc.reads_due == 0) pdc.last_progress = now;
    const Psn psn = window.next();
    pds::Sent& sent = window.add(now);
    if (pdc.initiates()) {
        core.initiator.take_packet(pdc, sent.descriptor);
        sent.awaits_response = sent.descriptor.kind == ses::kAnswered;
        if (core.timelines) [[unlikely]] {
            core.timelines->sent(core.initiator.index_of(sent.descriptor), pdc.ccc.time_held(now), now);
        }
    } else {
        ses::Target::take_packet(pdc.target_state, sent.descriptor);
    }
    return psn;
}

[[gnu::always_inline]] inline bool is_last_for_now(const Core& core, const Pdc& pdc, const pds::Sent& sent, Time now) {
    return !has_packet(core, pdc) || !pdc.ccc.congestion.window_allows(sent.size) ||
           2 * (now - pdc.last_sent) >= core.config.base_rtt;
}

// A receiver keeps no timer for its ACKs, so the sender must ask for one unless another packet will soon follow.
[[gnu::always_inline]] inline bool ask_for_ack(Pdc& pdc, bool must) {
    const std::uint64_t interval = pdc.ccc.congestion.ack_interval();
    const bool ask = must || (interval != 0 && pdc.unasked_bytes >= interval);
    if (ask) pdc.unasked_bytes = 0;
    return ask;
}

template <bool DefaultEnvelope = false>
[[gnu::always_inline]] inline std::uint16_t size_of(const Core& core, const Ccc& ccc, const std::byte* header,
                                                    const ses::Body& body) {
    const auto length = static_cast<std::size_t>(body.end - header) + body.payload.size();
    if constexpr (DefaultEnvelope) return static_cast<std::uint16_t>(wire::Framer::default_nominal_size(length));
    return static_cast<std::uint16_t>(core.charge_for(ccc.framer.nominal_size(length), body.user_bytes));
}

[[gnu::noinline]] void finish_any(Core& core, const Ccc& ccc, TxSlot& slot, std::byte* end, Bytes payload,
                                  wire::Stamp stamp) {
    slot.length = ccc.framer.finish(slot.data, end, payload, stamp);
    if (core.security) core.security->sealer.seal({slot.data, slot.length}, payload);
}

template <bool DefaultEnvelope = false>
[[gnu::always_inline]] inline void finish_frame(Core& core, Ccc& ccc, TxSlot& slot, const std::byte* header,
                                                const ses::Body& body, std::uint8_t entropy) {
    const wire::Stamp stamp{ccc.port_of(entropy), ccc.dscp, wire::Ecn::capable};
    const auto headers = static_cast<std::size_t>(body.end - header);
    ccc.counters.bytes += slot.payload = body.user_bytes;
    if (DefaultEnvelope && headers == wire::Request::kSize + wire::StandardRequest::kSize) {
        slot.length = ccc.framer.finish_default<8, 4, 8, 4, 8, 4, 8, 8, 4>(slot.data, body.payload, stamp);
    } else if (DefaultEnvelope &&
               headers == wire::Request::kSize + wire::StandardRequest::kSize + wire::Atomic::kSize + 8) {
        slot.length = ccc.framer.finish_default<8, 4, 8, 4, 8, 4, 8, 8, 4, 4, 8>(slot.data, body.payload, stamp);
    } else if (DefaultEnvelope && headers == wire::Request::kSize + wire::DataResponse::kSize) {
        slot.length = ccc.framer.finish_default<8, 4, 8, 8, 4>(slot.data, body.payload, stamp);
    } else {
        finish_any(core, ccc, slot, body.end, body.payload, stamp);
    }
}

// The PDC has sent these, and goes to the back of its CCC, as the CCC does in its class.
[[gnu::always_inline]] inline void end_turn(Core& core, Pdc& pdc, std::size_t packets, std::uint32_t bytes, Time now) {
    Ccc& ccc = pdc.ccc;
    ccc.counters.packets += packets;
    pdc.last_sent = now;
    if (!pdc.recovery_timer.armed()) watch(core, pdc);
    core.scheduler.charge(ccc, bytes, now);
    ccc.ready.rotate();
    reschedule(core, pdc, now);
}

wire::PdsType request_type(const Pdc& pdc, bool with_credit) {
    using enum wire::PdsType;
    if (pdc.ordered) return with_credit ? rod_cc_request : rod_request;
    return with_credit ? rud_cc_request : rud_request;
}

// An ordered PDC keeps to one path. It takes the policy's choice only when no packet is there to be overtaken.
std::uint8_t entropy_for(Pdc& pdc, Psn psn, std::uint8_t chosen) {
    if (!pdc.ordered) [[likely]]
        return chosen;
    if (psn == pdc.out.oldest()) pdc.entropy = chosen;
    return pdc.entropy;
}

// Sends any packet.
[[gnu::noinline]] void send_packet(Core& core, Pdc& pdc, TxSlot& slot, Time now) {
    Ccc& ccc = pdc.ccc;
    pds::Congestion& congestion = ccc.congestion;
    const Psn psn = take_packet(core, pdc, now);
    pds::Sent& sent = pdc.out[psn];

    // The PDS header is written last, because what it says depends on the size of the rest.
    const bool with_credit = congestion.wants_credit();
    std::byte* const header = ccc.framer.body(slot.data);
    std::byte* const ses = header + wire::Request::kSize + (with_credit ? wire::RequestCredit::kSize : 0);
    const ses::Body body = pdc.initiates() ? ses::write_request(ses, sent.descriptor, core.ses_settings)
                                           : core.target.write_reply(ses, sent.descriptor);
    pdc.last_size = sent.size = size_of(core, ccc, header, body);
    pdc.unasked_bytes += sent.size;

    if (congestion.wants_each_packet()) update_demand(core, ccc);
    sent.entropy = entropy_for(pdc, psn, congestion.send(sent.size, sent.resent, now));

    std::byte* const end =
        write(header, wire::Request{
                          .type = request_type(pdc, with_credit),
                          .next_header = body.header,
                          .retx = sent.resent,
                          .ack_requested = ask_for_ack(pdc, sent.resent || is_last_for_now(core, pdc, sent, now)),
                          .syn = pdc.state == Pdc::State::opening,
                          .clear_psn_offset = static_cast<std::int16_t>(pdc.out.clear_psn() - psn),
                          .psn = psn,
                          .spdcid = pdc.id,
                          .dpdcid = pdc.peer_id,
                          .psn_offset = static_cast<std::uint16_t>(psn - pdc.start),
                      });
    if (with_credit) write(end, wire::RequestCredit{ccc.context_id, congestion.credit_target()});
    finish_frame(core, ccc, slot, header, body, sent.entropy);
    end_turn(core, pdc, 1, sent.size, now);
}

// Most of the work for a packet is deciding what it is and whose turn it is. While only a window governs a PDC
// that has lost nothing, those decisions hold for a whole run of packets from one of these sources.
struct FastPathWrites {
    static bool has_next(const Core& /*core*/, const Pdc& pdc) { return ses::Initiator::has_fast_path_write(pdc); }
    [[gnu::always_inline]] static ses::Body write_next(Core& core, Pdc& pdc, pds::PacketDescriptor& descriptor,
                                                       std::byte* at) {
        const ses::Operation& operation = *pdc.unsent.front();
        ses::Initiator::take_fast_path_writes(pdc, {&descriptor, 1}, operation.size);
        return ses::write_fast_path_write(at, operation, descriptor.message_id, core.ses_settings);
    }
};

struct SinglePacketOperations {
    static bool has_next(const Core& /*core*/, const Pdc& pdc) { return ses::Initiator::has_single_packet(pdc); }
    [[gnu::always_inline]] static ses::Body write_next(Core& core, Pdc& pdc, pds::PacketDescriptor& descriptor,
                                                       std::byte* at) {
        ses::Initiator::take_single_packet(pdc, descriptor);
        return ses::write_request<true>(at, descriptor, core.ses_settings);
    }
};

struct AnyOperations {
    static bool has_next(const Core& core, const Pdc& pdc) { return core.initiator.has_packet(pdc); }
    [[gnu::always_inline]] static ses::Body write_next(Core& core, Pdc& pdc, pds::PacketDescriptor& descriptor,
                                                       std::byte* at) {
        core.initiator.take_packet(pdc, descriptor);
        return ses::write_request(at, descriptor, core.ses_settings);
    }
};

struct ReadData {
    static bool has_next(const Core& /*core*/, const Pdc& pdc) { return !pdc.target_state.unsent.empty(); }
    [[gnu::always_inline]] static ses::Body write_next(Core& core, Pdc& pdc, pds::PacketDescriptor& descriptor,
                                                       std::byte* at) {
        ses::Target::take_packet(pdc.target_state, descriptor);
        return core.target.write_reply(at, descriptor);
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

// `DefaultEnvelope` promises the default format, and sizes charged as they are.
template <typename Source, bool DefaultEnvelope>
[[gnu::noinline]] std::size_t send_run(Core& core, Pdc& pdc, std::span<TxSlot> slots, Time now) {
    constexpr bool kFastPath = std::is_same_v<Source, FastPathWrites>;  // and so neither ordered nor answered with data
    Ccc& ccc = pdc.ccc;
    pds::SendWindow& window = pdc.out;
    if (window.empty() && pdc.reads_due == 0) pdc.last_progress = now;
    const bool alone = core.scheduler.has_port_to_itself(ccc) && !ccc.ready.has_several();
    const std::size_t most = alone ? std::min(slots.size(), window.room_in_page()) : 1;
    pds::SentPage& page = window.next_page();

    std::size_t count = 0;
    std::uint32_t bytes = 0;
    for (bool more = true; more;) {
        TxSlot& slot = slots[count++];
        const Psn psn = window.next();
        pds::Sent& sent = window.add(page, now);
        std::byte* const header =
            DefaultEnvelope ? slot.data + wire::Framer::kDefaultBodyAt : ccc.framer.body(slot.data);
        const ses::Body body = Source::write_next(core, pdc, sent.descriptor, header + wire::Request::kSize);
        if constexpr (!kFastPath) sent.awaits_response = sent.descriptor.kind == ses::kAnswered;
        const std::uint16_t size = pdc.last_size = sent.size = size_of<DefaultEnvelope>(core, ccc, header, body);
        bytes += size;
        pdc.unasked_bytes += size;
        const std::uint8_t chosen = ccc.congestion.send_by_window(size, false, now);
        const std::uint8_t entropy = sent.entropy = kFastPath ? chosen : entropy_for(pdc, psn, chosen);
        more = count < most && ccc.congestion.window_allows(size) && Source::has_next(core, pdc);
        write(header, wire::Request{.type = kFastPath ? wire::PdsType::rud_request : request_type(pdc, false),
                                    .next_header = body.header,
                                    .ack_requested = ask_for_ack(pdc, !more && is_last_for_now(core, pdc, sent, now)),
                                    .clear_psn_offset = static_cast<std::int16_t>(window.clear_psn() - psn),
                                    .psn = psn,
                                    .spdcid = pdc.id,
                                    .dpdcid = pdc.peer_id});
        if (more) claim_ahead(slots.subspan(count), body.payload.size());
        finish_frame<DefaultEnvelope>(core, ccc, slot, header, body, entropy);
    }
    end_turn(core, pdc, count, bytes, now);
    return count;
}

template <bool DefaultEnvelope>
[[gnu::always_inline]] inline std::size_t send_any_run(Core& core, Pdc& pdc, std::span<TxSlot> slots, Time now) {
    if (FastPathWrites::has_next(core, pdc)) return send_run<FastPathWrites, DefaultEnvelope>(core, pdc, slots, now);
    if (SinglePacketOperations::has_next(core, pdc))
        return send_run<SinglePacketOperations, DefaultEnvelope>(core, pdc, slots, now);
    if (pdc.initiates()) return send_run<AnyOperations, DefaultEnvelope>(core, pdc, slots, now);
    return send_run<ReadData, DefaultEnvelope>(core, pdc, slots, now);
}

[[gnu::always_inline]] inline std::size_t send_data(Core& core, Pdc& pdc, std::span<TxSlot> slots, Time now) {
    if (pdc.state == Pdc::State::opening || pdc.paused != 0 || pdc.pauses != 0 || pdc.out.lost_count() > 0 ||
        !pdc.ccc.congestion.is_window_only() || core.timelines) [[unlikely]] {
        send_packet(core, pdc, slots.front(), now);
        return 1;
    }
    const bool is_default = pdc.ccc.framer.is_default() && !core.config.header_bytes;
    return is_default ? send_any_run<true>(core, pdc, slots, now) : send_any_run<false>(core, pdc, slots, now);
}

// The application's answer to a message goes ahead of that message's ACK.
[[gnu::noinline]] std::size_t send_answer(Core& core, std::span<TxSlot> slots, Time now) {
    Pdc* pdc = has_only_delayed_ack(core) && slots.size() > 1 ? next_sender(core, now) : nullptr;
    core.delayed_ack.reset();
    return pdc != nullptr ? send_data(core, *pdc, slots.first(1), now) : 0;
}

void send_reply(Core& core, TxSlot& slot, Time now) {
    slot.payload = 0;
    if (core.replies.empty()) {
        slot.length = write_ack(core, *core.ack_pending.front(), slot.data, now);
        if (core.security) core.security->sealer.seal({slot.data, slot.length}, {});
        return;
    }
    slot.length = core.replies.front().length;
    std::memcpy(slot.data, core.replies.front().frame.data(), slot.length);
    core.replies.pop();
    if (core.security) seal_reply(core, slot);
}

}  // namespace

void update_demand(const Core& core, Ccc& ccc) {
    const spindrift_cc_link& link = core.congestion.link;
    std::uint64_t backlog = 0;
    for (const Pdc* each = ccc.pdcs.front(); each != nullptr; each = each->sibling.next) {
        const std::uint64_t moved = each->unsent_bytes + each->target_state.unsent_bytes;
        const std::uint64_t messages = each->queued + (each->target_state.unsent.empty() ? 0 : 1);
        const std::uint64_t packets = messages + (moved < link.payload ? 0 : moved / link.payload);
        backlog += moved - each->unsent_reads + packets * (link.mtu - link.payload);
        backlog += std::uint64_t{each->out.lost_count()} * link.mtu;
    }
    ccc.congestion.set_demand(backlog, core.scheduler.size() + (ccc.turn.linked() ? 0 : 1));
}

std::size_t fill_slots(Core& core, std::span<TxSlot> slots, Time now) {
    std::size_t count = core.delayed_ack ? send_answer(core, slots, now) : 0;
    while (count < slots.size()) {
        if (!core.replies.empty() || !core.ack_pending.empty()) {
            send_reply(core, slots[count++], now);
            continue;
        }
        Pdc* pdc = next_sender(core, now);
        if (pdc == nullptr) break;
        count += send_data(core, *pdc, slots.subspan(count), now);
    }
    core.counters.tx_packets += count;
    for (const TxSlot& slot : slots.first(count)) core.counters.tx_bytes += slot.length;
    return count;
}

}  // namespace spindrift::engine
