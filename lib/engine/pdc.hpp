#pragma once

#include "base/rate_limit.hpp"
#include "engine/anomalies.hpp"
#include "engine/peers.hpp"
#include "pds/credit_pacer.hpp"
#include "pds/send_window.hpp"
#include "pds/unreported.hpp"
#include "ses/target.hpp"
#include "tss/origin.hpp"
#include "wire/framer.hpp"

namespace spindrift::engine {

using wire::Psn;

constexpr bool is_ordered(wire::PdsType type) {
    return type == wire::PdsType::rod_request || type == wire::PdsType::rod_cc_request;
}
constexpr bool asks_credit(wire::PdsType type) {
    return type == wire::PdsType::rud_cc_request || type == wire::PdsType::rod_cc_request;
}
constexpr bool is_request(wire::PdsType type) {
    using enum wire::PdsType;
    return wire::is_one_of<rud_request, rud_cc_request, rod_request, rod_cc_request>(type);
}

inline constexpr std::uint16_t kDynamicPorts = 0xc000;
inline constexpr std::uint32_t kAlwaysFits = 512;  // no path drops a packet of this size for its size

// A packet delivery context (PDC). The initiator sends requests on it, and the target sends read data back.
struct Pdc : ses::SendQueue {
    enum class Role : std::uint8_t { initiator, target };
    enum class State : std::uint8_t {
        opening,  // the target's id is not known yet
        open,
        closing,  // of an initiator: it has sent the close command
    };

    Pdc(Ccc& owner, Role as, Psn first, pds::PagePool<pds::SentPage>& sent_pages,
        pds::PagePool<pds::ResponsePage>& response_pages)
        : ccc{owner}, role{as}, start{first}, out{sent_pages, first}, in{response_pages, first} {}

    bool initiates() const { return role == Role::initiator; }
    // Whether we depend on hearing from the peer.
    bool waiting() const { return !out.empty() || out.owes_clear() || reads_due > 0 || awaits_close(); }
    bool awaits_close() const { return state == State::closing; }
    bool is_drained() const { return unsent.empty() && target_state.unsent.empty() && out.lost_count() == 0; }

    Ccc& ccc;
    Role role;
    State state = State::opening;
    std::uint16_t id = 0;
    std::uint16_t peer_id = 0;
    std::uint16_t last_size = 0;  // stands in for the next packet's, to test the congestion window before building it
    Psn start;
    std::uint32_t unasked_bytes = 0;   // sent since we last asked for an ACK
    std::uint64_t received_bytes = 0;  // for pds.rcvd_bytes
    std::uint64_t reflection = 0;      // of the latest CSIG tag, until an ACK has taken it; zero for none

    Time last_sent{};  // a packet with a PSN, or a probe
    Time last_heard{};
    Time last_progress{};  // since then, the oldest thing that we wait for has not moved
    Time last_refused{};   // by a NACK
    Time last_silent{};    // we had then heard nothing for a quarter of peer-timeout
    Time loss_check = kNever;
    Time paused_until{};      // by a NACK; zero when not paused
    std::uint8_t probes = 0;  // since the peer last reported an arrival
    std::uint8_t pauses = 0;
    bool retiring = false;   // another needs its place: it takes no more operations, and closes once it has none
    bool throttled = false;  // it has named a bad key, or was opened by an address that tries many

    bool ordered = false;  // ROD; the rest of this group is for that mode only
    bool gap_reported_again = false;
    std::uint8_t entropy = 0;
    Psn gap{};  // where we last went back to

    Link<Pdc> ready;        // it has a packet to send
    Link<Pdc> ack_pending;  // it owes an ACK
    Timer recovery_timer;
    pds::Unreported unreported;
    pds::SendWindow out;
    pds::ReceiveWindow in;
    ses::TargetState target_state;

    Link<Pdc> sibling;
    Pdc* next_in_bucket = nullptr;
    Timer idle_timer;
    Time opened{};
    Time asked_to_close{};
    std::optional<tss::Origin> peer_origin;  // under TSS, of the peer's packet that began the PDC

    // Congestion notification: what we last sent or will send, and what we last obeyed.
    Timer cnp_timer;
    Time next_cnp{};
    Psn marked_psn{};
    Time next_cnp_obeyed{};
    Psn obeyed_psn{};
};

// A congestion control context (CCC): all traffic with one peer in one class. It lives while it has a PDC.
struct Ccc : pds::CreditAccount {
    // Messages never interleave on a PDC, so those of one packet get their own and do not wait for bulk.
    enum Kind : std::uint8_t { kSmall, kBulk, kOrdered };

    Ccc(Peer& with, std::uint8_t in_class, const wire::Framer& envelope, pds::CongestionHost& host,
        const cc::ProgramPtr& controller, const cc::ProgramPtr& paths, Time now)
        : peer{with}, traffic_class{in_class}, framer{envelope}, congestion{host, controller, paths, now} {}

    std::uint16_t port_of(std::uint8_t entropy) const { return first_port | entropy; }

    // A running total of the time for which it had a packet and its controller allowed none. Kept only to explain.
    Duration time_held(Time now) const { return held_before + (held_since == kNever ? Duration{0} : now - held_since); }
    void set_held(bool held, Time now) {
        held_before = time_held(now);
        held_since = held ? now : kNever;
    }

    // Counts news of one packet, for the CCC and for its path.
    void count(std::uint64_t FlowCounters::*total, std::uint32_t PathCounters::*of_path, std::uint32_t entropy) {
        ++(counters.*total);
        if (by_path != nullptr && entropy < by_path->size()) ++((*by_path)[entropy].*of_path);
    }

    Peer& peer;
    std::uint8_t traffic_class;
    std::uint8_t dscp = 0;
    std::uint8_t context_id = 0;  // pds.ccc_id
    std::uint16_t first_port = 0;
    std::array<Pdc*, 3> initiated{};
    Pdc* credit_route = nullptr;  // where the peer last asked for credit
    List<Pdc, &Pdc::ready> ready;
    List<Pdc, &Pdc::sibling> pdcs;
    std::uint32_t inbound = 0;  // PDCs that the peer opened
    Link<Ccc> turn;
    Timer timer;
    FlowCounters counters;
    PathTable* by_path = nullptr;
    Duration held_before{0};
    Time held_since = kNever;
    wire::Framer framer;
    pds::Congestion congestion;
    RateLimit<100, 2 * pds::kWindowPsns> trim_replies;
    FlowWatch watch;
};

}  // namespace spindrift::engine
