#pragma once

#include "base/rate_limit.hpp"
#include "cc/scheduler.hpp"
#include "pds/peer.hpp"
#include "pds/replies.hpp"
#include "pds/send_window.hpp"
#include "pds/unreported.hpp"
#include "wire/cnp.hpp"
#include "wire/packet.hpp"

namespace spindrift::pds {

// The delivery modes. Each has a file of its name, for what sets it apart.
enum class Mode : std::uint8_t {
    rud,   // reliable unordered: sprayed, with selective ACKs
    rod,   // reliable ordered: one path, and goes back after a loss
    rodl,  // Unified Local: the same, with several messages in a packet, and for the requests of both ends
    // These two have no PDC on the wire. The initiator has one for itself, to schedule, time and resend their packets.
    rudi,  // reliable unordered, for idempotent operations: each packet is answered alone
    uud,   // unreliable unordered
};

// Which of its PDCs a CCC uses for an operation. Messages never interleave on a PDC, so those of one packet get their
// own, and so do those of a few, and neither wait for bulk.
enum Kind : std::uint8_t { kSmall, kMedium, kBulk, kOrdered, kLocal, kRudi, kUud };

constexpr Mode mode_of(Kind kind) {
    constexpr std::array kModes{Mode::rud, Mode::rud, Mode::rud, Mode::rod, Mode::rodl, Mode::rudi, Mode::uud};
    return kModes[kind];
}

inline constexpr std::uint32_t kMediumBytes = 128 * 1024;
inline constexpr std::size_t kLargestHeaders =
    wire::Request::kSize + wire::RequestCredit::kSize + wire::StandardRequest::kSize;
inline constexpr Duration kFirstReminder = std::chrono::milliseconds{1};  // to close, after we have shut down
inline constexpr std::uint32_t kAlwaysFits = 512;  // no path drops a packet of this size for its size

// The packets whose results an ACK has brought, oldest first. They are valid until the next ACK is taken.
struct Settled {
    std::span<const PacketDescriptor> packets;
    const PacketDescriptor* answered = nullptr;  // the one that the ACK's response is for; the others have the default
};

struct Shared;
class Rodl;

// A packet delivery context (PDC), from its opening to its close. Under RUD and ROD the initiator sends requests on it,
// and the target sends read data back. It knows nothing of operations: a call returns what happened, and a PDC that
// ends gets a fate, for its table's owner to take up.
class Pdc {
public:
    enum class Role : std::uint8_t { initiator, target };
    enum class State : std::uint8_t {
        opening,      // the target's id is not known yet
        unconfirmed,  // RODL: we have answered a hello, which may have been a recording
        open,
        closing,  // we have sent the close command
    };
    enum class Fate : std::uint8_t {
        none,
        close,    // all its operations fail, and it closes in order
        reopen,   // those that have begun fail, and it opens again for the rest
        release,  // all fail, and it is gone
    };
    // What a timer has found that the layer above has to act on.
    enum class Lapse : std::uint8_t {
        none,
        silent_initiator,  // it has been asked to close
        stalled,           // its operations have waited for a rate limit or a higher class for `idle-timeout`
        psn_limit,
    };

    Pdc(Shared& shared, Ccc& ccc, Mode mode, Role role, Psn start, Time now);

    // Whoever gets a new PDC from the table gives it the two sources of its packets: our operations, and then the
    // read data that we owe or, under RODL, the second queue of operations.
    bool has_demands() const { return demands_[0] != &no_demand_; }
    void set_demands(Demand& first, Demand& second) {
        demands_ = {&first, &second};
        first.standard = second.standard = standard_;
        tell_payload_mtu();
    }
    Demand& first_demand() const { return *demands_[0]; }

    Ccc& ccc() const { return ccc_; }
    Mode mode() const { return mode_; }
    bool is_connectionless() const { return mode_ >= Mode::rudi; }
    bool is_standard() const { return standard_; }  // its peer lacks Spindrift's extensions
    Rodl& rodl() const { return *rodl_; }
    bool initiates() const { return role_ == Role::initiator; }
    bool is_opening() const { return state_ == State::opening; }
    bool is_closing() const { return state_ == State::closing; }
    bool was_heard_after(Time time) const { return state_ != State::opening && last_heard_ > time; }
    std::uint16_t id() const { return id_; }
    const SendWindow& send_window() const { return out_; }

    // ---- Sending: rud.hpp. `queued` says whether the layer above has a packet.

    bool has_packet(bool queued) const;
    bool is_scheduled() const { return ready.linked(); }
    void reschedule(bool queued, Time now);  // after anything that may have changed has_packet(), or the CCC's controls
    bool is_steady() const;                  // only a window governs it, and it has lost nothing

    // ---- Receiving: rud.hpp and rud.cpp. A request is admitted, executed by the caller, and accepted or refused.

    bool is_from_bound_sender() const;                                       // under TSS, of the packet at hand
    bool admit(wire::RequestView header, const Trigger& trigger, Time now);  // gives whether its PSN is new
    bool can_store(Psn psn) const { return in_.can_store(psn); }
    bool is_oldest(Psn psn) const { return psn == in_.cack() + 1; }
    bool is_throttled() const { return throttled_; }
    bool takes_fast_paths() const { return fast_paths_; }
    bool may_try_key(Time now) const;
    void note_bad_key(Time now);
    void note_progress(Time now) { last_progress_ = now; }  // read data has come
    // Read data that answers no read. The read that it was meant for would wait for as long as the peer lives.
    void note_stray_data();
    void note_unawaited(Psn psn) const;  // its ACK may follow the application's answer
    void accept(const Trigger& trigger, std::uint32_t size, bool asked, Time now);

    void answer(const Trigger& trigger, std::uint32_t size, bool asked, const Response& response, Time now);
    void refuse(wire::NackCode code, const Trigger& trigger, std::uint32_t payload = 0,
                std::uint64_t reflection = 0) const;
    // What else an accepted request may carry: a CSIG tag before accept(), and a mark or a credit target after it.
    void reflect(const wire::Envelope& envelope);
    void take_signals(const wire::Envelope& envelope, const wire::Packet& packet, Time now);
    // Reports all that is unreported, with a default response unless one is given. Gives the frame's length.
    std::uint32_t write_ack(std::byte* frame, Time now, const Response* response = nullptr);
    std::uint16_t ack_port() const;  // the source port of that ACK

    // ---- Requests that must wait for all before them: rod.cpp.

    bool is_early(Psn psn) const { return psn != in_.first_missing(); }
    void hold(const wire::Packet& packet, const Trigger& trigger, std::uint32_t size);  // or drops it
    // Gives false unless one is due. `execute` gets it as hold() did.
    bool holds_any() const { return early_ != 0; }
    bool release_held(const std::function<void(const wire::Packet&, const Trigger&, std::uint32_t)>& execute);

    // ---- Standard peers: standard_peers.cpp.

    // Whether its one packet must be a no-op, since a refusal that nothing vouches for may make it open again.
    bool opens_with_no_op() const;
    void accept_read_data(const Trigger& trigger, std::uint32_t size, wire::DataResponseView data, Time now);

    // ---- RUDI and UUD: connectionless.cpp.

    PacketDescriptor settle_datagram();  // the one that has just been sent

    // ---- ACKs: acks.hpp.

    // `Common` promises NSCC state from a peer with our extensions, and that it answers a first transmission which was
    // not marked.
    template <bool Common>
    Settled take_ack(const wire::Packet& packet, Time arrived, Time now);
    // Due after an ACK of any mode, once the settled packets have been dealt with.
    void follow_ack(bool queued, Time now);

    // Makes the later packets of its CCC no larger than this: routes.cpp.
    void narrow(std::uint32_t payload_mtu, Time now);

    // ---- Its life: pdc.cpp.

    bool takes_operations(Time now) const;
    // For an initiator between messages: ends it, and opens it again for what is queued. False while it is waiting.
    bool renew(Time now);
    void fail(spindrift_status status, Time now);
    void abort(spindrift_status status) { meet(Fate::close, status); }
    void give_up(spindrift_status status);  // without a word to the peer
    Fate fate() const { return fate_; }
    spindrift_status status() const { return static_cast<spindrift_status>(status_); }

    // The hooks by which lists and timers hold it.
    Link<Pdc> ready;        // it has a packet to send
    Link<Pdc> ack_pending;  // it owes an ACK
    Timer recovery_timer;
    Timer idle_timer;

private:
    friend class PdcTable;
    friend class Rodl;
    friend struct Ccc;
    template <bool Steady>
    friend class Run;

    std::uint32_t operations() const { return demands_[0]->operations + demands_[1]->operations; }
    // Whether we depend on hearing from the peer.
    bool waiting() const {
        return !out_.empty() || out_.owes_clear() || demands_[0]->reads_due > 0 || state_ == State::closing ||
               (mode_ == Mode::rodl && state_ == State::opening);
    }
    void hear(std::uint16_t peer_id, Time now);  // a valid packet came; `peer_id` may be zero

    void choose_paths() { fast_paths_ = !throttled_ && !standard_ && early_ == 0; }
    void end_turn(std::size_t packets, std::uint32_t bytes, Time now);
    Time last_request() const { return mode_ == Mode::rodl ? last_request_ : last_sent_; }

    // rud.cpp
    void accept_any(const Trigger& trigger, std::uint32_t size, bool asked, Time now);
    bool screen(const Trigger& trigger, Time now);
    void queue_ack(Time now, const Response* response = nullptr);
    void repeat_ack(const Trigger& trigger, Time now);
    void queue_state(const wire::Ack& ack, Psn sack_psn, std::uint16_t entropy);
    void queue_status(wire::AckRequest request);
    std::byte* write_state(std::byte* at, wire::Ack ack, Psn sack_psn, Duration service) const;
    std::uint16_t random_port() const;
    void queue_control(const wire::Control& control) const { queue_control(control, peer_id_); }
    void queue_control(wire::Control control, std::uint16_t dpdcid) const;
    void take_control(wire::ControlView header, Trigger trigger, Time now);
    void take_trimmed(const wire::Envelope& envelope, const wire::Packet& packet, wire::NackCode code, Time now);
    void take_credit_target(const wire::Envelope& envelope, const wire::Packet& packet, Time now);
    void ask_credit(std::uint8_t ccc_id, std::uint32_t target, const cc::Signal& signal, Time now);
    void send_credit() const;
    void take_credit(std::uint32_t units, Time now);

    // acks.hpp and nacks.cpp
    template <bool Common>
    void describe_trigger(const wire::Packet& packet, const Sent& sent, Time arrived, Time now, cc::Signal& signal,
                          Arrivals& arrivals);
    Settled settle(const wire::Packet& packet, Psn psn, Psn cack, bool has_trigger, Arrivals& arrivals);
    void time_answer(const Sent* sent, std::uint16_t service, Time arrived, Time now) const;
    void take_marks_and_losses(bool marked, std::uint32_t spurious, std::uint32_t entropy, Duration rtt, Time now);
    std::uint32_t take_reflection(std::uint8_t ccx_type, std::uint64_t reflection);
    void take_nack(wire::NackView nack, Time arrived, Time now);
    void take_trim(wire::NackView nack, Time arrived, Time now);
    void withdraw(Psn psn, bool may_still_arrive);

    // rod.cpp
    bool arrives_in_order(const Trigger& trigger);
    void take_gap_report(wire::NackView nack, Time now);
    void go_back(Psn lost);

    // standard_peers.cpp
    void learn_extensions(const wire::Packet& ack, Time now);
    void keep_to_standard(Time now);
    void send_close_request();
    void take_cleartext_start(wire::NackView nack);

    // connectionless.cpp
    void write_connectionless(std::byte* at, Sent& sent, Psn psn);
    PacketDescriptor take_rudi_response(Psn psn, wire::RudiView header, Time arrived, Time now);

    // loss_detection.cpp
    bool has_probes() const { return !standard_ && !is_connectionless(); }
    Time retransmission_time() const;
    void retransmit_oldest(Time now);
    Time probe_time() const;
    void watch();  // arms the recovery timer of a PDC that is waiting()
    Lapse on_recovery_timer(Time deadline, Time now);
    void find_losses(Time now);
    void report_loss(const Sent& sent, bool is_tail, Time now);
    void probe(Time now);
    void ping(std::uint16_t number) const;
    void pause(Time now);

    void send_clear();
    bool was_sent_while_opening(Psn psn) const;
    bool take_ping_answer(wire::NackView nack, Time now);
    spindrift_status diagnose(Time now) const;

    // routes.cpp
    void tell_payload_mtu();
    void suspect_size(const Sent& sent, Time now);

    // cnp.cpp
    void note_mark(const wire::Envelope& envelope, Psn psn, Time now);
    void send_cnp(Time now);
    void take_cnp(wire::CnpView cnp, Time now);

    // replay.cpp
    bool take_new_start(wire::NackView nack, Time now);
    void bind_to_sender();

    // pdc.cpp
    void start_at(Psn start, Time now);
    void withdraw_all();
    void drop_window(Psn next);
    void take_no_more();
    void reopen(Time now);
    void retire(Time now);
    void close_if_done(Time now);
    void begin_close(Time now);
    void send_close(Time now);
    void end_closed();
    void request_close();
    bool ask_to_close(Time now);
    void ask_to_leave(Time now);
    Lapse on_idle_timer(Time now);
    void meet(Fate fate, spindrift_status status);

    static inline Demand no_demand_;  // never written

    Shared& shared_;
    Ccc& ccc_;
    std::array<Demand*, 2> demands_{&no_demand_, &no_demand_};
    const IpAddress peer_ip_;
    std::uint16_t id_ = 0;
    std::uint16_t last_size_ = 0;  // stands in for the next packet's, to test the congestion window before building it
    std::uint16_t peer_id_ = 0;
    State state_ = State::opening;
    Role role_;
    const Mode mode_;
    bool throttled_ = false;  // it has named a bad key, or was opened by an address that tries many
    bool standard_;
    bool fast_paths_ = !standard_;  // none of those two, and it holds no packet
    std::uint8_t early_ = 0;        // packets that it holds
    bool retiring_ = false;         // it takes no more operations, and closes once it has none
    bool had_stray_data_ = false;
    std::uint8_t probes_ = 0;         // since the peer last reported an arrival
    std::uint8_t pauses_ = 0;         // in a row
    std::uint8_t deferred_acks_ = 0;  // that the controller has not heard of
    std::uint8_t entropy_ = 0;        // ROD
    bool gap_reported_again_ = false;
    std::uint32_t unasked_bytes_ = 0;  // sent since we last asked for an ACK
    Time last_sent_{};                 // a packet with a PSN, or a probe
    Time last_heard_{};
    Time last_progress_{};  // since then, the oldest thing that we wait for has not moved
    Time paused_until_{};   // by a NACK; zero when not paused
    Time loss_check_ = kNever;
    SendWindow out_;
    ReceiveWindow in_;
    Unreported unreported_;
    std::uint64_t received_bytes_ = 0;  // for pds.rcvd_bytes
    std::uint64_t reflection_ = 0;      // of the latest CSIG tag, until an ACK has taken it; zero for none
    Rodl* rodl_ = nullptr;
    Time last_request_{};  // RODL: in either direction

    Psn start_{};
    Psn gap_{};  // ROD: where we last went back to
    Time opened_{};
    Time last_refused_{};  // by a NACK
    Time last_silent_{};   // we had then heard nothing for a quarter of peer-timeout
    Time asked_to_close_{};
    std::optional<wire::Origin> peer_origin_;  // under TSS, of the peer's packet that began the PDC
    Fate fate_ = Fate::none;
    std::uint8_t status_ = SPINDRIFT_OK;
    std::uint8_t losses_in_a_row_ = 0;
    bool cnps_to_uet_port_ = false;
    Psn lost_psn_{};  // that they were of
    std::optional<Psn> close_request_;
    std::uint8_t refused_starts_ = 0;

    // Congestion notification: what we last sent or will send, and what we last obeyed.
    Psn marked_psn_{};
    Psn obeyed_psn_{};
    Time next_cnp_{};
    Time next_cnp_obeyed_{};

public:
    Timer cnp_timer;
    Link<Pdc> sibling;
    Link<Pdc> ended;
    Link<Pdc> unconfirmed;
    Pdc* next_in_bucket = nullptr;
};

// A congestion control context with its PDCs. It lives while it has one. RODL has a window of its own, so its PDCs with
// a peer in a class get a second context, whose controller never holds them back.
struct Ccc : cc::Context {
    Ccc(Peer& with, std::uint8_t in_class, bool of_rodl, Shared& shared, const cc::ProgramPtr& controller, Time now);

    Recipient recipient() const { return {peer.address, ring}; }
    void set_payload_mtu(std::uint32_t size);
    void set_controller(const cc::ProgramPtr& program, Time now);
    void do_without_credit(Time now);  // for PDCs whose target would grant none
    std::uint16_t port_of(std::uint8_t entropy) const { return source_ports.of_path(entropy); }

    [[gnu::always_inline]] void reschedule(cc::Scheduler& scheduler, Time now) {
        scheduler.place(*this, ready.empty() ? std::nullopt : std::optional<std::uint32_t>{ready.front()->last_size_},
                        now);
    }
    // Tells the controller how much is waiting, ahead of an event.
    void update_demand(const cc::Scheduler& scheduler) {
        const std::uint64_t mtu = scheduler.host().link.mtu;
        const std::uint64_t payload = scheduler.host().link.payload;
        std::uint64_t backlog = 0;
        for (const Pdc* each = pdcs.front(); each != nullptr; each = each->sibling.next) {
            backlog += std::uint64_t{each->out_.lost_count()} * mtu;
            const Demand& demand = *each->demands_[each->initiates() ? 0 : 1];
            if ((demand.unsent_bytes | demand.queued) == 0) continue;
            const std::uint64_t packets = std::max(demand.queued, 1U) + demand.unsent_bytes / payload;
            backlog += demand.unsent_bytes - demand.unsent_reads + packets * (mtu - payload);
        }
        congestion.set_demand(backlog, scheduler.sharing_with(*this));
    }

    Peer& peer;
    Ccc* next_of_peer;
    const bool local;
    const std::uint8_t dscp;
    const wire::SourcePorts source_ports;
    const std::uint8_t context_id;           // pds.ccc_id
    std::array<Pdc*, kUud + 1> initiated{};  // that take operations, by their kind
    List<Pdc, &Pdc::ready> ready;
    List<Pdc, &Pdc::sibling> pdcs;
    wire::Framer framer;
    wire::RingWriter* ring = nullptr;  // in shared memory; null for the network
    std::uint16_t payload_mtu;
    bool peer_told_size = false;
    bool may_use_credit = true;
    Time narrowed_at{};
    std::uint32_t inbound = 0;    // PDCs that the peer opened
    Pdc* credit_route = nullptr;  // where the peer last asked for credit
    RateLimit<100, 2 * kWindowPsns> trim_replies;
};

inline Ccc* find_ccc(const Peer& peer, std::uint8_t traffic_class, bool local) {
    Ccc* ccc = peer.cccs;
    while (ccc != nullptr && (ccc->traffic_class != traffic_class || ccc->local != local)) ccc = ccc->next_of_peer;
    return ccc;
}

// The visitor gives true to stop at a PDC.
template <typename Visitor>
Pdc* find_pdc_with(const Peer& peer, Visitor stop) {
    for (const Ccc* ccc = peer.cccs; ccc != nullptr; ccc = ccc->next_of_peer) {
        for (Pdc* pdc = ccc->pdcs.front(); pdc != nullptr; pdc = pdc->sibling.next) {
            if (stop(*pdc)) return pdc;
        }
    }
    return nullptr;
}

bool heard_since(const Peer& peer, Time since);

}  // namespace spindrift::pds
