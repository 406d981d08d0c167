#pragma once

#include "engine/config.hpp"
#include "engine/peers.hpp"
#include "pds/pdc_table.hpp"
#include "tss/security.hpp"

namespace spindrift::engine {

using pds::Pdc;
using tss::Security;
static_assert(sizeof(Pdc) + sizeof(ses::PdcState) <= 768, "all that an open, quiet PDC costs");

// What waits among the replies in the place of a RUDI read's data.
struct RudiRead {
    wire::Connectionless header;
    ses::ReadReply reply;
    std::uint8_t dscp;
};

// Maps operations to PDCs, and PDCs to what SES keeps for them. What happens to either, it tells the other.
class PdcMap {
public:
    PdcMap(const Config& config, pds::PdcTable& pdcs, ses::Sublayer& ses, Peers& peers);

    static ses::PdcState& state_of(const Pdc& pdc) { return static_cast<ses::PdcState&>(pdc.first_demand()); }
    static ses::LocalState& local_state_of(const Pdc& pdc) { return static_cast<ses::LocalState&>(state_of(pdc)); }
    static Peer& peer_of(const Pdc& pdc) { return static_cast<Peer&>(pdc.ccc().peer); }

    // The send queue for a new operation, if it has a PDC that is fit for it.
    [[gnu::always_inline]] ses::SendQueue* find_queue(const Peer& peer, const spindrift_op& request, std::uint32_t size,
                                                      Time now) const {
        const bool local = peer.in_pod && is_local(request);
        Pdc* pdc = pds::PdcTable::current(peer, request.traffic_class,
                                          local ? pds::kLocal : kind_of(peer, request, size), now);
        if (pdc == nullptr) return nullptr;
        return local ? &queue_on(*pdc, request, size) : &state_of(*pdc);
    }
    // For the others: starts what can start, in order. A peer that has not answered lately is pinged meanwhile.
    void start_waiting(ses::Backlog& backlog, Time now);
    void take_ping_answer(const IpAddress& source, wire::Psn psn, Time now);

    // Whether SES has a packet for it.
    [[gnu::always_inline]] bool has_packet(const Pdc& pdc) const {
        const ses::PdcState& state = state_of(pdc);
        if (pdc.mode() == pds::Mode::rodl) {
            return (!state.unsent.empty() || !local_state_of(pdc).bulk.unsent.empty()) &&
                   (ses_.packer.has_room() || pdc.send_window().empty());
        }
        if (!pdc.initiates()) return !state.target.unsent.empty();
        return ses_.initiator.has_packet(state) && (state.paused == 0 || state.may_go_on());
    }
    void reschedule(Pdc& pdc, Time now) const;
    // The same for every PDC on which operations have been queued meanwhile.
    [[gnu::always_inline]] void reschedule_woken(Time now) const {
        while (const ses::SendQueue* send_queue = ses_.initiator.take_woken()) reschedule(*send_queue->pdc, now);
    }

    // Due after the table has dealt with a packet: its PDC, if any, may be new or changed, and any may have a fate.
    void adopt(Pdc* pdc);
    void follow_peer(Pdc& pdc) const;  // after its address, or what it is known to serve, may have changed
    void update(Pdc* pdc, Time now);
    [[gnu::always_inline]] void follow_ack(Pdc& pdc, Time now) {
        if (state_of(pdc).paused != 0) [[unlikely]]
            resume_if_quiet(pdc, now);
        pdc.follow_ack(has_packet(pdc), now);
        if (pdcs_.has_ended()) [[unlikely]]
            carry_out_fates(now);
    }
    void carry_out_fates(Time now);
    // All that is under way with it fails with SPINDRIFT_PEER_GONE, and so does all that is posted later.
    void end_peer(Peer& peer, Time now);

    Time next_deadline() const { return backlog_timers_.next(); }
    void expire(Time now);

private:
    // Not for sends and messages, which the profile lacks, nor for what must stay in order with them. The profile knows
    // no rate limit either.
    bool is_local(const spindrift_op& request) const {
        constexpr unsigned kCarried = 1U << SPINDRIFT_WRITE | 1U << SPINDRIFT_WRITE_NOTIFY | 1U << SPINDRIFT_READ |
                                      1U << SPINDRIFT_ATOMIC | 1U << SPINDRIFT_FETCH_ATOMIC;
        constexpr unsigned kNotCarried = SPINDRIFT_ORDERED | SPINDRIFT_KEYED | SPINDRIFT_NOTIFY | SPINDRIFT_VECTOR |
                                         SPINDRIFT_IDEMPOTENT | ses::kInternal;
        return (request.flags & kNotCarried) == 0 && (kCarried >> request.verb & 1) != 0 &&
               (request.type <= SPINDRIFT_DOUBLE || !ses::is_atomic(request)) &&
               (unlimited_classes_ >> request.traffic_class & 1) != 0;
    }
    [[gnu::always_inline]] pds::Kind kind_of(const Peer& peer, const spindrift_op& request, std::uint32_t size) const {
        if (ses::keeps_order(request)) return pds::kOrdered;
        if ((request.flags & SPINDRIFT_IDEMPOTENT) != 0) [[unlikely]]
            return pds::kRudi;
        if (request.verb == SPINDRIFT_DATAGRAM_SEND) [[unlikely]]
            return pds::kUud;
        if (is_small(request, size)) return pds::kSmall;
        // A standard peer may take a value only from the first packet of a message to arrive.
        const bool has_value = request.verb == SPINDRIFT_WRITE_NOTIFY || (request.flags & SPINDRIFT_HAS_VALUE) != 0;
        if (peer.standard && has_value && !ses::has_pieces(request)) return pds::kOrdered;
        return size <= pds::kMediumBytes ? pds::kMedium : pds::kBulk;
    }
    bool is_small(const spindrift_op& request, std::uint32_t size) const {
        return size <= payload_mtu_ && !ses::has_pieces(request);
    }
    ses::SendQueue& queue_on(const Pdc& pdc, const spindrift_op& request, std::uint32_t size) const {
        ses::PdcState& state = state_of(pdc);
        return pdc.mode() == pds::Mode::rodl && !is_small(request, size) ? local_state_of(pdc).bulk : state;
    }

    bool has_answered(const Peer& peer, Time now) const;
    bool try_start(Peer& peer, ses::Operation& operation, Time now);
    void start_flag(const Peer& peer, ses::Backlog& backlog, Time now);
    bool keep_waiting(const Peer& peer, ses::Backlog& backlog, Time now);
    void resume_if_quiet(Pdc& pdc, Time now) const;
    void renew_if_quiet(Pdc& pdc, Time now) const;

    pds::PdcTable& pdcs_;
    ses::Sublayer& ses_;
    Peers& peers_;
    const std::uint32_t payload_mtu_ = ses_.settings.payload_mtu;
    unsigned unlimited_classes_ = 0;  // a bit for each
    const std::uint32_t ping_mask_;   // a ping's PSN is its peer's id under this
    Pool<ses::PdcState> states_{ses_.settings.connections};
    Pool<ses::LocalState> local_states_{pdcs_.settings().local ? ses_.settings.connections : 0};
    List<ses::Backlog, &ses::Backlog::starved> starved_;  // of live peers that wait for a PDC, oldest first
    Timers<ses::Backlog, &ses::Backlog::timer> backlog_timers_{
        std::min(ses_.settings.peers, ses::Initiator::capacity_for(ses_.settings))};
};

}  // namespace spindrift::engine
