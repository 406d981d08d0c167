#pragma once

#include "local/host.hpp"
#include "local/path.hpp"
#include "pds/round_trip.hpp"
#include "tss/origin.hpp"

namespace spindrift::local {

// The key that the target has been told to use, if any. Copies of a std::optional would stall.
struct Selected {
    std::uint64_t key = 0;
    bool any = false;

    bool is(std::uint64_t other) const { return any && key == other; }
};

using wire::Psn;

inline constexpr std::uint32_t kWindow = 256;        // packets that we have outstanding
inline constexpr std::int32_t kWidestWindow = 1024;  // that a peer may have

// A packet that awaits its result. It holds no bytes: a resend is built again from the operations.
struct Sent {
    Link<Sent> link;
    Link<Sent> due;  // to be sent again
    Psn psn;
    std::uint32_t order;  // of its latest transmission, among the PDC's
    Time at;
    Selected selected;  // the region, before its first message
    // Every copy tells the same of the other direction. The peer thus sees each step, and can extend the low bits.
    std::optional<Psn> reverse_cack;
    std::uint16_t size;  // of its requests and the data that they ask for
    std::uint8_t count;  // zero if it does no more than select that region
    bool resent;
    std::array<pds::PacketDescriptor, wire::kMaxPacked> descriptor;
};

// What one request is answered with, if not a plain success.
struct Answer {
    enum class Kind : std::uint8_t { code, element, read };

    Kind kind;
    wire::ReturnCode code;
    std::uint16_t length;
    std::uint64_t value;  // the element, or where the read begins
    std::uint64_t key;    // of a read, which looks its region up for every transmission
};

// The responses to one packet. Without any, it stands for a plain ACK of that packet alone, and is not kept.
struct Answers {
    Link<Answers> kept;
    Link<Answers> unsent;
    Psn psn;
    std::uint16_t present = 0;  // a bit for each request that has an entry
    std::uint8_t count = 0;
    bool retx = false;
    std::array<Answer, wire::kMaxPacked> entries;
};

// The direction in which we send requests.
struct Outgoing {
    explicit Outgoing(Psn start)
        : next{start + 1}, clear_wanted{start}, clear_told{start}, cack_told{start}, cack_heard{start} {}

    Psn clear() const { return (window.empty() ? next : window.front()->psn) - 1; }
    bool owes_clear() const { return precedes(clear_told, clear_wanted); }

    List<Sent, &Sent::link> window;  // by PSN; a packet leaves as it is settled
    List<Sent, &Sent::due> due;
    std::uint32_t in_flight = 0;
    std::uint32_t eighths = 8 * kWindow;  // of the packets that may be in flight
    std::uint32_t order = 0;
    Psn next;
    Psn clear_wanted;
    Psn clear_told;
    Psn cack_told;   // by our latest request, of the other direction
    Psn cack_heard;  // from the peer's latest request, of this one
    Selected selected;
    Time paused_until{};  // by a NACK; zero when not paused
    std::uint8_t pauses = 0;
};

// The direction in which we execute them.
struct Incoming {
    explicit Incoming(Psn start) : expected{start + 1} {}

    // It never passes a kept response, or a lost error would read as a success.
    Psn cack() const { return (kept.empty() ? expected : kept.front()->psn) - 1; }

    Psn expected;
    std::uint64_t selected = 0;
    List<Answers, &Answers::kept> kept;  // by PSN, until the peer has cleared them
    List<Answers, &Answers::unsent> unsent;
    std::optional<Psn> beyond_gap;                          // the latest arrival, while the expected packet is missing
    std::optional<std::uint32_t> probe;                     // to be answered, once all else has been
    wire::ReturnCode earlier_parts = wire::ReturnCode::ok;  // of the split operation that is under way
    std::optional<std::uint16_t> parts_generation;          // of the region that it began with
    bool owes_ack = false;
    bool throttled = false;  // it has named a bad key
};

struct Pdc;

struct Queue : ses::SendQueue {
    explicit Queue(Pdc& of) : pdc{of} { unified = true; }

    Pdc& pdc;
};

// A RODL packet delivery context: ordered, and for the requests of both ends. Only its initiator closes it.
struct Pdc {
    enum class State : std::uint8_t {
        opening,      // we have sent the hello
        unconfirmed,  // we have answered a hello, which may have been a recording
        open,
        closing,  // we have sent the close command, and still serve the peer
    };

    Pdc(const Address& with, std::uint8_t in_class, const Path& by, Duration base_rtt)
        : peer{with}, traffic_class{in_class}, path{by}, round_trip{base_rtt, false} {}

    std::uint32_t operations() const { return small.operations + bulk.operations; }
    bool waiting() const { return !out.window.empty() || state == State::opening || state == State::closing; }

    Address peer;
    std::uint8_t traffic_class;
    State state = State::opening;
    bool initiates = true;
    bool retired = false;  // it takes no more operations, and closes once neither end has any
    bool bulk_first = false;
    bool asked_to_close = false;
    std::uint8_t answers_over_ip = 0;  // while opening: that say that the peer has this profile
    std::uint8_t probes = 0;           // since the last progress
    std::uint16_t id = 0;
    std::uint16_t peer_id = 0;
    Psn start{};
    // Operations of one packet do not queue behind bulk. The two take turns by the packet.
    Queue small{*this};
    Queue bulk{*this};
    Outgoing out{start};
    Incoming in{start};
    Path path;

    Time last_request{};  // in either direction
    Time last_sent{};     // a request or a probe
    Time last_heard{};
    Time last_progress{};
    Time last_refused{};
    Time last_silent{};  // we had then heard nothing for a quarter of peer-timeout
    Time last_sample{};
    Time answered_over_ip{};
    pds::RoundTrip round_trip;
    std::uint64_t nonce = 0;
    std::uint64_t cookie = 0;
    std::optional<tss::Origin> peer_origin;  // under TSS, of the peer's packet that began the PDC
    std::optional<spindrift_peer> name;      // the peer's, once the user may know it

    std::uint64_t packets = 0;
    std::uint64_t bytes = 0;
    std::uint64_t retransmits = 0;
    std::uint64_t losses = 0;

    Link<Pdc> ready;
    Link<Pdc> ack_pending;
    Link<Pdc> unconfirmed;
    Timer recovery_timer;
    Timer idle_timer;
    Pdc* next_in_bucket = nullptr;
};

}  // namespace spindrift::local
