#include "engine/outbound.hpp"

#include "base/prefetch.hpp"
#include "ses/request_writer.hpp"

namespace spindrift::engine {
namespace {

using ses::Initiator;
using wire::Shape;

// A run takes its packets from one of these sources, and the compiler makes a loop for each.
template <std::uint8_t Verb>
struct SinglePackets {
    static pds::Mode mode_of(const Pdc& /*pdc*/) {
        return Verb == SPINDRIFT_MESSAGE_SEND ? pds::Mode::rod : pds::Mode::rud;
    }
    static bool has_next(const ses::Sublayer& /*ses*/, const ses::PdcState& state) {
        return Initiator::is_single_packet<Verb>(state.unsent.front());
    }
    [[gnu::always_inline]] static void take(ses::Sublayer& /*ses*/, ses::PdcState& state, pds::Sent& sent) {
        Initiator::take_single_packets<Verb>(state, {&sent.descriptor, 1}, state.unsent.front()->size);
        if (sent.descriptor.kind == ses::kAnswered) sent.awaits_response = true;
    }
    [[gnu::always_inline]] static ses::Body write(ses::Sublayer& ses, const pds::Sent& sent, std::byte* at) {
        return ses::write_request<true, Verb>(at, sent.descriptor, ses.settings);
    }
};

template <std::uint8_t Verb = ses::kAnyVerb, ses::ReadData Data = ses::ReadData::in_packets>
struct Requests {
    static pds::Mode mode_of(const Pdc& pdc) { return Verb == ses::kAnyVerb ? pdc.mode() : pds::Mode::rud; }
    static bool has_next(const ses::Sublayer& ses, const ses::PdcState& state) {
        return ses.initiator.has_packet(state) && Initiator::is_plain<Verb>(*state.unsent.front());
    }
    [[gnu::always_inline]] static void take(ses::Sublayer& ses, ses::PdcState& state, pds::Sent& sent) {
        ses.initiator.take_packet<Data, Verb>(state, sent.descriptor);
        if (sent.descriptor.kind == ses::kAnswered) sent.awaits_response = true;
    }
    [[gnu::always_inline]] static ses::Body write(ses::Sublayer& ses, const pds::Sent& sent, std::byte* at) {
        return ses::write_request<false, Verb>(at, sent.descriptor, ses.settings);
    }
};

struct ReadData {
    static pds::Mode mode_of(const Pdc& pdc) { return pdc.mode(); }
    static bool has_next(const ses::Sublayer& /*ses*/, const ses::PdcState& state) {
        return !state.target.unsent.empty();
    }
    static void take(ses::Sublayer& /*ses*/, ses::PdcState& state, pds::Sent& sent) {
        ses::Target::take_packet(state.target, sent.descriptor);
    }
    [[gnu::always_inline]] static ses::Body write(ses::Sublayer& ses, const pds::Sent& sent, std::byte* at) {
        return ses.target.write_reply(at, *static_cast<const ses::ReadReply*>(sent.descriptor.owner));
    }
};

struct NoOp : Requests<> {
    static bool has_next(const ses::Sublayer& /*ses*/, const ses::PdcState& /*state*/) { return false; }
    static void take(ses::Sublayer& /*ses*/, ses::PdcState& /*state*/, pds::Sent& sent) {
        sent.descriptor = Initiator::no_op();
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

}  // namespace

[[gnu::noinline]] void Outbound::finish_any(const wire::Framer& framer, TxSlot& slot, std::byte* end, Bytes payload,
                                            wire::Stamp stamp) {
    slot.length = framer.finish(slot.data, end, payload, stamp);
    if (security_ != nullptr) security_->seal({slot.data, slot.length}, payload);
}

template <Shape Known>
[[gnu::always_inline]] inline void Outbound::finish(const wire::Framer& framer, TxSlot& slot, std::byte* header,
                                                    const ses::Body& body, wire::Stamp stamp) {
    slot.payload = static_cast<std::uint16_t>(body.user_bytes);
    slot.entropy = stamp.entropy;
    if constexpr (Known != Shape::other) {
        const auto size = static_cast<std::size_t>(body.end - header) - wire::Request::kSize;
        if (size == wire::StandardRequest::kSize) {
            slot.length = framer.finish_as<Known, 8, 4, 8, 4, 8, 4, 8, 8, 4>(slot.data, header, body.payload, stamp);
        } else if (size == wire::StandardRequest::kSize + wire::Atomic::kSize + 8) {
            slot.length =
                framer.finish_as<Known, 8, 4, 8, 4, 8, 4, 8, 8, 4, 4, 8>(slot.data, header, body.payload, stamp);
        } else if (size == wire::DataResponse::kSize) {
            slot.length = framer.finish_as<Known, 8, 4, 8, 8, 4>(slot.data, header, body.payload, stamp);
        } else {
            finish_any(framer, slot, body.end, body.payload, stamp);
        }
    } else {
        finish_any(framer, slot, body.end, body.payload, stamp);
    }
}

template <typename Source, Shape Known, bool Steady>
[[gnu::noinline]] std::size_t Outbound::send_run(Pdc& pdc, std::span<TxSlot> slots, Time now) {
    ses::Sublayer& ses = ses_;
    ses::PdcState& state = PdcMap::state_of(pdc);
    const pds::Ccc& ccc = pdc.ccc();
    pds::Run<Steady> run{pdc, Source::mode_of(pdc), slots.size(), now};
    constexpr bool kMayShare = Known == Shape::other && Steady;
    wire::RingWriter* const ring = ccc.ring;
    bool queued = true;
    std::uint64_t bytes = 0;
    for (bool more = true; more;) {
        TxSlot& slot = slots[run.count()];
        if constexpr (kMayShare) slot.data = ring != nullptr ? ring->next() : slot.data;
        std::byte* const header = ccc.framer.body(slot.data);
        const bool resends = run.resends();
        pds::Sent& sent = run.take_psn();
        if (!resends) {
            Source::take(ses, state, sent);
            if (!Steady && !std::is_same_v<Source, NoOp> && ses.timelines && pdc.initiates())
                ses.timelines->sent(ses.initiator.index_of(sent.descriptor), ccc.time_held(now), now);
        } else if (state.failed_message && sent.descriptor.kind != pds::kOpeningNoOp) {
            Initiator::void_if_dependent(sent.descriptor);
        }

        // The PDS header is written last, because what it says depends on the size of the rest.
        // A no-op may be sent again after its PDC has opened.
        const ses::Body body = !Steady && sent.descriptor.kind == pds::kOpeningNoOp
                                   ? ses::write_no_op(header + run.header_size(), state, ses.settings)
                                   : Source::write(ses, sent, header + run.header_size());
        auto length = static_cast<std::size_t>(body.end - header) + body.payload.size();
        // No window of the target's governs the data that answers a RUDI read, so ours does.
        if (run.is_connectionless() && sent.descriptor.kind == ses::kAnswered)
            length += std::min<std::uint32_t>(sent.descriptor.length - sent.descriptor.offset, state.payload_mtu);
        const std::uint32_t size = Known != Shape::other
                                       ? static_cast<std::uint32_t>(wire::Framer::shaped_nominal_size(length))
                                       : pdcs_.settings().charge_for(ccc.framer.nominal_size(length), body.user_bytes);
        const std::uint16_t entropy = run.charge(sent, size, body.user_bytes);
        more = run.may_go_on() && Source::has_next(ses, state);
        if (!more) {
            queued = map_.has_packet(pdc);
        } else if (!kMayShare || ring == nullptr) {
            claim_ahead(slots.subspan(run.count()), body.payload.size());
        }
        run.write_header(header, sent, body.header, !more && run.is_last_for_now(queued));
        finish<Known>(ccc.framer, slot, header, body, {entropy, ccc.dscp, wire::Ecn::capable});
        if (kMayShare && ring != nullptr) ring->commit(slot.length);
        bytes += slot.length;
    }
    counters_.tx_bytes += bytes;
    run.end();
    pdc.reschedule(queued, now);
    return run.count();
}

template <Shape Known>
[[gnu::always_inline]] inline std::size_t Outbound::send_steadily(Pdc& pdc, std::span<TxSlot> slots, Time now) {
    const ses::Operation* next = PdcMap::state_of(pdc).unsent.front();
    if (next == nullptr) return send_run<ReadData, Known>(pdc, slots, now);
    if (pdc.mode() == pds::Mode::rod) {
        if (Initiator::is_single_packet<SPINDRIFT_MESSAGE_SEND>(next))
            return send_run<SinglePackets<SPINDRIFT_MESSAGE_SEND>, Known>(pdc, slots, now);
    } else if (Initiator::is_single_packet<SPINDRIFT_WRITE>(next)) {
        return send_run<SinglePackets<SPINDRIFT_WRITE>, Known>(pdc, slots, now);
    } else if (Initiator::is_single_packet<SPINDRIFT_FETCH_ATOMIC>(next)) {
        return send_run<SinglePackets<SPINDRIFT_FETCH_ATOMIC>, Known>(pdc, slots, now);
    } else if (Initiator::is_plain<SPINDRIFT_WRITE>(*next)) {
        return send_run<Requests<SPINDRIFT_WRITE>, Known>(pdc, slots, now);
    } else if (Initiator::is_plain<SPINDRIFT_READ>(*next)) {
        return send_run<Requests<SPINDRIFT_READ>, Known>(pdc, slots, now);
    }
    return send_run<Requests<>, Known>(pdc, slots, now);
}

[[gnu::noinline]] void Outbound::send_pack(Pdc& pdc, TxSlot& slot, Time now) {
    pds::Rodl& rodl = pdc.rodl();
    const bool resends = pdc.send_window().lost_count() > 0;
    pds::Sent& sent = rodl.take_psn(now);
    std::byte* const at = rodl.framer().requests(slot.data);
    const ses::Packer::Written written =
        resends ? ses_.packer.rewrite(at, sent.descriptor, rodl.cookie())
                : ses_.packer.write(at, PdcMap::local_state_of(pdc), sent.descriptor, rodl.cookie(), now);
    sent.size = written.load;
    pdc.ccc().counters.bytes += slot.payload = static_cast<std::uint16_t>(written.user_bytes);
    slot.entropy = rodl.framer().entropy();
    counters_.tx_bytes += slot.length = rodl.finish_request(slot.data, written.end, sent, map_.has_packet(pdc), now);
    if (security_ != nullptr) security_->seal({slot.data, slot.length});
}

[[gnu::always_inline]] inline bool Outbound::is_steady(const Pdc& pdc) const {
    return pdc.is_steady() && PdcMap::state_of(pdc).paused == 0 && !ses_.timelines;
}

void Outbound::send_one(Pdc& pdc, TxSlot& slot, Time now) {
    if (!pdc.initiates()) {
        send_run<ReadData, Shape::other, false>(pdc, {&slot, 1}, now);
    } else if (pdc.is_connectionless()) {
        send_run<Requests<ses::kAnyVerb, ses::ReadData::in_acks>, Shape::other, false>(pdc, {&slot, 1}, now);
    } else if (pdc.is_standard() && pdc.opens_with_no_op()) {
        send_run<NoOp, Shape::other, false>(pdc, {&slot, 1}, now);
    } else {
        send_run<Requests<>, Shape::other, false>(pdc, {&slot, 1}, now);
    }
    if (pdc.mode() != pds::Mode::uud) return;
    ses_.initiator.settle(pdc.settle_datagram(), now);
    map_.reschedule(pdc, now);
    posting_.catch_up_soon();
}

// The packet may turn out larger than the slot, so it is built aside.
[[gnu::noinline]] void Outbound::send_oversize(Pdc& pdc, TxSlot& slot, Time now) {
    const pds::Ccc& ccc = pdc.ccc();
    TxSlot built{fragments_.buffer(), 0};
    send_one(pdc, built, now);
    if (built.length <= ccc.framer.overhead() + pds::kLargestHeaders + ccc.payload_mtu) {
        copy_bytes(slot.data, {built.data, built.length});
        slot = {slot.data, built.length, built.payload, built.entropy};
        return;
    }
    const auto protection = security_ != nullptr ? std::optional{wire::Protection::none} : std::nullopt;
    fragments_.begin(ccc, framer_to(pdcs_.settings(), ccc.peer.address, protection), built);
    counters_.tx_bytes -= built.length;
    send_fragment(slot);
}

[[gnu::noinline]] void Outbound::send_fragment(TxSlot& slot) {
    fragments_.write_next(slot);
    counters_.tx_bytes += slot.length;
    ++counters_.fragments_sent;
}

// Sealing reads the frame back, which the peer could change in the ring. A full ring loses the frame, as a full queue
// does.
template <typename Write>
[[gnu::always_inline]] inline void Outbound::put_in_ring(wire::RingWriter& ring, Write write) {
    std::byte* const room = ring.reserve(pds::kLargestFrame);
    TxSlot slot{room != nullptr && security_ == nullptr ? room : fragments_.buffer(), 0};
    write(slot);
    ++counters_.tx_packets;
    ++counters_.shared_memory_tx_packets;
    if (room == nullptr) return static_cast<void>(++counters_.drop_ring_full);
    if (slot.data != room) copy_bytes(room, {slot.data, slot.length});
    ring.commit(slot.length);
}

[[gnu::noinline]] void Outbound::send_to_ring(Pdc& pdc, std::size_t most, Time now) {
    wire::RingWriter& ring = *pdc.ccc().ring;
    const std::size_t room = security_ == nullptr && is_steady(pdc) ? ring.room_for(pds::kLargestFrame) : 0;
    if (room == 0) return put_in_ring(ring, [&](TxSlot& slot) { send_one(pdc, slot, now); });
    const std::size_t count =
        send_steadily<Shape::other>(pdc, std::span{ring_slots_}.first(std::min({most, room, ring_slots_.size()})), now);
    counters_.tx_packets += count;
    counters_.shared_memory_tx_packets += count;
}

[[gnu::always_inline]] inline std::size_t Outbound::send_data(Pdc& pdc, std::span<TxSlot> slots, Time now) {
    const ses::PdcState& state = PdcMap::state_of(pdc);
    std::size_t count = 1;
    if (pdc.mode() == pds::Mode::rodl) {
        send_pack(pdc, slots.front(), now);
        if (slots.size() > 1 && pdc.is_scheduled()) claim_lines(slots[1].data, slots.front().length);
    } else if (pdc.ccc().ring != nullptr) {
        send_to_ring(pdc, slots.size(), now);
        return 0;
    } else if (state.oversize || state.target.oversize) [[unlikely]] {
        send_oversize(pdc, slots.front(), now);
    } else if (!is_steady(pdc)) [[unlikely]] {
        // A controller that asks for credit may have been swapped in while a group was queued.
        state.has_groups&& pdc.ccc().congestion.wants_credit() ? send_oversize(pdc, slots.front(), now)
                                                               : send_one(pdc, slots.front(), now);
    } else {
        const Shape shape = pdcs_.settings().header_bytes ? Shape::other : pdc.ccc().framer.shape();
        count = shape == Shape::ipv4   ? send_steadily<Shape::ipv4>(pdc, slots, now)
                : shape == Shape::ipv6 ? send_steadily<Shape::ipv6>(pdc, slots, now)
                                       : send_steadily<Shape::other>(pdc, slots, now);
    }
    add_run(pdc.ccc().peer.address, slots.first(count));
    return count;
}

[[gnu::always_inline]] inline void Outbound::write_ack(Pdc& pdc, TxSlot& slot, Time now) {
    if (pdc.mode() != pds::Mode::rodl) {
        slot.payload = 0;
        slot.entropy = pdc.ack_port();
        slot.length = pdc.write_ack(slot.data, now);
    } else {
        pds::Rodl& rodl = pdc.rodl();
        ses::Body body{rodl.framer().responses(slot.data)};
        if (const pds::Answers* answers = rodl.next_responses()) body = ses_.target.write_responses(body.end, *answers);
        pdc.ccc().counters.bytes += slot.payload = static_cast<std::uint16_t>(body.user_bytes);
        slot.entropy = rodl.framer().entropy();
        slot.length = rodl.finish_answer(slot.data, body.end);
    }
    counters_.tx_bytes += slot.length;
    if (security_ != nullptr) security_->seal({slot.data, slot.length});
}

[[gnu::always_inline]] inline std::size_t Outbound::send_ack(Pdc& pdc, TxSlot& slot, Time now) {
    if (wire::RingWriter* ring = pdc.ccc().ring) {
        put_in_ring(*ring, [&](TxSlot& in_ring) { write_ack(pdc, in_ring, now); });
        return 0;
    }
    write_ack(pdc, slot, now);
    add_run(pdc.ccc().peer.address, {&slot, 1});
    return 1;
}

[[gnu::noinline]] void Outbound::write_rudi_read(const pds::Reply& reply, TxSlot& slot) {
    RudiRead read{};
    std::memcpy(&read, reply.frame.data(), sizeof read);
    const wire::Framer framer = framer_to(pdcs_.settings(), reply.to);
    const ses::Body body = ses_.target.write_reply(write(framer.body(slot.data), read.header), read.reply);
    slot = {slot.data, 0, static_cast<std::uint16_t>(body.user_bytes), reply.entropy};
    finish_any(framer, slot, body.end, body.payload, {reply.entropy, read.dscp, wire::Ecn::capable});
    counters_.tx_bytes += slot.length;
}

// Replies go first, except that a stream of RUDI reads must leave gaps for all else.
[[gnu::always_inline]] inline bool Outbound::is_turn_of_replies() {
    constexpr std::uint8_t kMostInARow = 16;
    if (pdcs_.replies().empty()) return false;
    if (pdcs_.replies().front().length != 0 || ++rudi_reads_ % kMostInARow != 0) return true;
    return pdcs_.next_to_acknowledge() == nullptr && pdcs_.next_to_send() == nullptr;
}

[[gnu::always_inline]] inline std::size_t Outbound::send_reply(TxSlot& slot) {
    const pds::Reply& reply = pdcs_.replies().front();
    const auto write = [&](TxSlot& into) {
        if (reply.length == 0) [[unlikely]]
            return write_rudi_read(reply, into);
        into = {into.data, reply.length, 0, reply.entropy};
        counters_.tx_bytes += reply.length;
        copy_bytes(into.data, {reply.frame.data(), reply.length});
        if (security_ != nullptr && !reply.in_clear) security_->seal({into.data, into.length});
    };
    const bool by_network = reply.to.ring == nullptr;
    by_network ? write(slot) : put_in_ring(*reply.to.ring, write);
    if (by_network) add_run(reply.to.address, {&slot, 1});
    pdcs_.replies().pop();
    return by_network ? 1 : 0;
}

// A PDC can lose its work while it waits: to a cancel, or to others that take the last window pages.
[[gnu::always_inline]] inline Pdc* Outbound::next_sender(Time now) {
    Pdc* pdc = nullptr;
    while ((pdc = pdcs_.next_to_send()) != nullptr && !pdc->has_packet(map_.has_packet(*pdc)))
        map_.reschedule(*pdc, now);
    return pdc;
}

std::size_t Outbound::fill(std::span<TxSlot> slots, Time now) {
    pds::PdcTable& pdcs = pdcs_;
    // The application's answer to a message goes ahead of that message's ACK.
    bool answers_first = pdcs.has_only_delayed_ack() && slots.size() > 1;
    pdcs.end_ack_delay();
    runs_end_ = runs_.data();
    slots = slots.first(std::min(slots.size(), runs_.size()));
    std::size_t count = 0;
    const std::uint64_t enough = counters_.shared_memory_tx_packets + 2 * ring_slots_.size();
    while (count < slots.size() && counters_.shared_memory_tx_packets < enough) {
        if (has_fragment()) [[unlikely]] {
            send_fragment(slots[count]);
            add_run(fragments_.destination(), slots.subspan(count++, 1));
            continue;
        }
        if (!pdcs.wants_transmit()) break;
        if (is_turn_of_replies()) {
            count += send_reply(slots[count]);
            continue;
        }
        // RODL's answers hold read data, so they take turns with requests. And a request may carry its own PDC's ACK.
        Pdc* const debtor = pdcs.next_to_acknowledge();
        const bool at_once = debtor != nullptr && debtor->mode() != pds::Mode::rodl && !answers_first;
        Pdc* const sender = at_once ? nullptr : next_sender(now);
        if (sender != nullptr && (debtor == nullptr || answers_first || !answers_next_ ||
                                  (sender == debtor && debtor->rodl().may_piggyback()))) {
            count += send_data(*sender, slots.subspan(count, answers_first ? 1 : slots.size() - count), now);
            answers_next_ = true;
        } else if (debtor != nullptr) {
            count += send_ack(*debtor, slots[count], now);
            answers_next_ = false;
        } else if (pdcs.replies().empty()) {
            break;
        }
        answers_first = false;
    }
    counters_.tx_packets += count;
    return count;
}

}  // namespace spindrift::engine
