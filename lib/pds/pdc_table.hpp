#pragma once

#include <unordered_map>

#include "base/hash_index.hpp"
#include "pds/ended_pdcs.hpp"
#include "pds/rodl_packets.hpp"

namespace spindrift::pds {

// Whether a packet behind UFH_32 or IP belongs to RODL, by its type or by the id that it names.
inline bool is_local(Bytes body) {
    using enum wire::PdsType;
    if (body.size() < wire::RodlRequest::kSize) return false;
    const wire::PdsType type = wire::pds_field::kType.read(body.data());
    if (type == wire::kRodlRequest) return true;
    if (type == control ? wire::ControlView{body.data()}.syn() : type != ack && type != nack) return false;
    return wire::ConnectedView{body.data()}.dpdcid() - 1U < kLastShortId;
}

// All PDCs of an endpoint: opens them, finds the one that a packet names, runs their timers and frees them.
class PdcTable {
public:
    enum class Lookup : std::uint8_t {
        existing,
        add,         // null if the table of peers is full
        add_caller,  // outside that table's limit: anyone can send a hello, which carries no key
    };
    using FindPeer = std::function<Peer*(const PeerAddress&, Lookup)>;

    PdcTable(Settings settings, const cc::Scheduler::Settings& of_scheduler, Counters& counters, std::uint64_t seed,
             FindPeer find_peer);

    const Settings& settings() const { return shared_.settings; }
    cc::Scheduler& scheduler() { return shared_.scheduler; }
    Replies& replies() { return shared_.replies; }
    cc::Anomalies& anomalies() { return shared_.anomalies; }
    const AnswerTiming& timing() const { return shared_.timing; }  // of the last ACK, if operations are explained
    const Pool<Ccc>& cccs() const { return cccs_; }
    const Pool<Pdc>& pdcs() const { return pdcs_; }
    std::size_t pages() const {
        return std::size_t{shared_.sent_pages.pages.size()} + shared_.response_pages.pages.size() +
               shared_.response_pages.elements.size() + shared_.answers.size() + shared_.early.size();
    }

    // ---- For our operations.

    // The PDC for a new one, if one is there and is fit for it.
    static Pdc* current(const Peer& peer, std::uint8_t traffic_class, Kind kind, Time now) {
        const Ccc* ccc = find_ccc(peer, traffic_class, kind == kLocal);
        Pdc* pdc = ccc != nullptr ? ccc->initiated[kind] : nullptr;
        return pdc != nullptr && pdc->takes_operations(now) ? pdc : nullptr;
    }
    // For when there is none. Null if the operation has to wait; another PDC may then start to close, to make room.
    // Silent peers keep their PDCs for peer-timeout, so the last of the pool is for those that have `answered` lately.
    Pdc* open(Peer& peer, std::uint8_t traffic_class, Kind kind, bool answered, Time now);
    bool has_short_id() const { return rodls_.size() < rodls_.capacity(); }
    // Needs no PDC. Any peer refuses it with a NACK that has this PSN and no id of its own.
    void ping(const Peer& peer, Psn psn);

    // ---- For packets that arrive. Each gives the PDC that it concerned, or null. That PDC may be new, or have a fate.

    // The PDC with this id, if the packet comes from its peer's address.
    [[gnu::always_inline]] Pdc* find(std::uint16_t id, const IpAddress& source, bool local = false) const {
        Pdc* pdc = shared_.by_id[id];
        return pdc != nullptr && pdc->peer_ip_ == source && (pdc->mode_ == Mode::rodl) == local ? pdc : nullptr;
    }
    // The same for a request that needs no other check of its PDC.
    [[gnu::always_inline]] Pdc* find_open(wire::ConnectedView header, const IpAddress& source, Mode mode,
                                          Pdc::Role role) const {
        Pdc* pdc = shared_.by_id[header.dpdcid()];
        const bool open = pdc != nullptr && pdc->peer_ip_ == source && pdc->peer_id_ == header.spdcid() &&
                          pdc->state_ == Pdc::State::open && pdc->role_ == role && pdc->mode_ == mode &&
                          pdc->fast_paths_;
        return open ? pdc : nullptr;
    }
    // Until the target's id is known, any will do, and the PSNs alone vouch for the packet.
    [[gnu::always_inline]] Pdc* find_answered(const IpAddress& source, wire::ConnectedView header, bool may_lack_id) {
        Pdc* pdc = find(header.dpdcid(), source);
        const std::uint16_t id = header.spdcid();
        if (pdc != nullptr && (id == 0 ? may_lack_id : id == pdc->peer_id_ || pdc->state_ == Pdc::State::opening))
            return pdc;
        ++shared_.counters.drop_no_connection;
        return nullptr;
    }
    // For a packet that takes a PSN.
    Pdc* find_or_accept(const wire::Envelope& envelope, const wire::Packet& packet, Time now);
    // The same, and it must be of the request's mode and direction.
    bool fits(const Pdc& pdc, const wire::Envelope& envelope, const wire::Packet& packet, Time now);
    Pdc* take_nack(const wire::Envelope& envelope, wire::NackView nack, Time arrived, Time now);
    Pdc* take_control(const wire::Envelope& envelope, const wire::Packet& packet, Time arrived, Time now);
    void take_trimmed(const wire::Envelope& envelope, const wire::Packet& packet, Time now);
    void take_cnp(const wire::Envelope& envelope, Time now);
    void note_too_big(const IpAddress& peer, std::uint32_t mtu, Time now) {
        shared_.narrow_hops[shared_.narrow_hop_of(peer)] = {peer, mtu, now};
    }

    // RUDI and UUD. A response settles the packet that it answers.
    Pdc* take_rudi_response(const IpAddress& source, wire::RudiView header, Time arrived, Time now,
                            PacketDescriptor& answered);
    bool admits_connectionless(const IpAddress& source, Time now);
    void note_bad_key(const IpAddress& source, Time now) { shared_.admission.note_bad_key(source, now); }
    Recipient recipient_at(const PeerAddress& address) const;

    // Under TSS: gives whether a frame in clear is a standard peer's NACK, as some send one that has no PDC.
    bool take_cleartext(const wire::Envelope& envelope);
    // Under TSS: who sealed the packet at hand, and whether that was its PDC's peer, since that PDC began.
    void set_origin(wire::Origin origin) { shared_.origin = origin; }
    bool is_current(const IpAddress& source, const wire::Packet& packet);

    // The same for RODL. An ACK may be the welcome, which tells the peer's id.
    [[gnu::always_inline]] Pdc* find_local(std::uint16_t id, std::uint16_t sender_id, const LocalArrival& arrival,
                                           bool is_ack = false) {
        Pdc* pdc = find(id, arrival.source, true);
        if (pdc != nullptr && (pdc->state_ == Pdc::State::opening
                                   ? is_ack
                                   : pdc->peer_id_ == sender_id && pdc->rodl_->framer_.carrier() == arrival.carrier)) {
            if (!pdc->peer_origin_ || pdc->is_from_bound_sender()) [[likely]]
                return pdc;
            ++shared_.counters.drop_replayed;
        } else {
            ++shared_.counters.drop_no_connection;
        }
        return nullptr;
    }
    Pdc* take_hello(const wire::RodlRequest& header, Bytes messages, const LocalArrival& arrival);
    Pdc* take_local_nack(wire::NackView nack, const LocalArrival& arrival);
    Pdc* take_local_control(wire::ControlView control, const LocalArrival& arrival);

    // ---- For frames that leave.

    // From now on, packets for that endpoint go into this ring, or with null by the network.
    void set_ring(const PeerAddress& address, wire::RingWriter* ring, Time now);
    bool wants_transmit() const {
        return shared_.scheduler.has_context() || !shared_.ack_pending.empty() || !shared_.replies.empty();
    }
    Pdc* next_to_acknowledge() const { return shared_.ack_pending.front(); }
    Pdc* next_to_send() const {
        return shared_.scheduler.has_context() ? static_cast<Ccc&>(shared_.scheduler.next()).ready.front() : nullptr;
    }
    // Whether all that is owed is an ACK that nobody waits for.
    bool has_only_delayed_ack() const {
        const auto& pending = shared_.ack_pending;
        return shared_.delayed_ack && shared_.replies.empty() && !pending.empty() && !pending.has_several() &&
               pending.front()->mode_ != Mode::rodl &&
               pending.front()->unreported_.latest().psn == *shared_.delayed_ack;
    }
    void end_ack_delay() { shared_.delayed_ack.reset(); }

    // ---- Time, and endings.

    Time next_deadline() const {
        return earliest(shared_.idle_timers.next(), shared_.recovery_timers.next(), shared_.cnp_timers.next(),
                        shared_.scheduler.next_deadline());
    }
    // `fired` gets each PDC whose timer has run, with what that found.
    void expire(Time now, const std::function<void(Pdc&, Pdc::Lapse)>& fired);
    // Gives every PDC of our own a fate, and asks the initiators of the others to close them.
    void shut_down(Time now);
    // A PDC with a fate stays as it was, so that its unsettled packets can be seen, until that is carried out.
    bool has_ended() const { return !shared_.ended.empty(); }
    Pdc* take_ended() { return shared_.ended.pop_front(); }
    // Gives whether the PDC is still there.
    bool carry_out_fate(Pdc& pdc, Time now);

    // Changes a table of programs, and restarts each CCC for which it now names another.
    cc::ProgramPtr set_program(bool of_paths, const IpPrefix& peers, cc::ProgramPtr program, Time now);

private:
    struct Hash {
        std::size_t operator()(const PeerAddress& address) const { return address.hash(0); }
    };

    std::uint64_t opening_hash(const IpAddress& source, std::uint16_t peer_id, Psn start) const {
        return source.hash(shared_.salt ^ (std::uint64_t{peer_id} << 32 | start.raw));
    }
    Pdc* find_sequenced(const IpAddress& source, wire::SequencedView header) const;
    Ccc& find_or_add_ccc(Peer& peer, std::uint8_t traffic_class, bool local, Time now);
    Pdc& add(Peer& peer, std::uint8_t traffic_class, Mode mode, Pdc::Role role, Psn start, Time now);
    Pdc* accept(const PeerAddress& address, Mode mode, std::uint8_t dscp, std::uint16_t peer_id, Psn start, Time now);
    Pdc* accept_hello(const PeerAddress& address, const wire::RodlRequest& header, std::uint64_t nonce,
                      const LocalArrival& arrival);
    bool starts_fresh(const wire::Envelope& envelope, wire::SequencedView header, Time now);
    void refuse_local(const LocalArrival& arrival, std::uint16_t endpoint, wire::NackCode code, Psn psn,
                      std::uint16_t sender_id);
    void choose_routes(Peer& peer, Time now);
    void make_room(bool for_hello, Time now);
    void leave_inbound(Pdc& pdc);
    void release(Pdc& pdc, Time now);

    Shared shared_;
    const std::uint32_t first_short_id_;
    std::uint32_t next_short_id_;
    std::uint32_t next_to_evict_ = 0;
    Pool<Ccc> cccs_;
    Pool<Pdc> pdcs_;
    Pool<Rodl> rodls_;
    HashIndex<Pdc, &Pdc::next_in_bucket> by_opening_;  // those that peers opened, except under RODL
    EndedPdcs ended_;
    const FindPeer find_peer_;
    const cc::ProgramPtr no_controller_ = cc::controller("fixed");
    const cc::ProgramPtr one_path_ = cc::path_policy("ecmp");
    std::array<cc::ProgramPtr, SPINDRIFT_TRAFFIC_CLASSES> ring_controllers_;  // by the number of classes that share it
    std::unordered_map<PeerAddress, wire::RingWriter*, Hash> rings_;
};

}  // namespace spindrift::pds
