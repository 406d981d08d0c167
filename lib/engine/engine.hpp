#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/counters.hpp"
#include "base/histogram.hpp"
#include "cc/anomalies.hpp"
#include "cc/flow_statistics.hpp"
#include "cc/round_trip.hpp"
#include "engine/config.hpp"
#include "pds/peer.hpp"
#include "ses/timelines.hpp"
#include "spindrift/messages.h"
#include "wire/frame.hpp"
#include "wire/packet_ring.hpp"

namespace spindrift::engine {

using cc::Anomalies;
using cc::Anomaly;
using cc::FlowCounters;
using cc::PathCounters;
using cc::PathTable;
using pds::PeerAddress;
using wire::RxPacket;
using wire::TxRun;
using wire::TxSlot;

struct Posted {
    std::size_t accepted;
    spindrift_status status;  // why the next operation was not accepted, if one remains
};

// For a program whose completions pass through a queue of its own.
struct Poster {
    std::uint64_t polled;        // how many completions had left that queue when it posted
    std::uint32_t unpolled = 0;  // operations whose completion is still in it
    bool accepted = false;       // it has seen to max-operations itself, so there is room
};

// One congestion context at one moment.
struct FlowReport {
    PeerAddress peer;
    std::uint8_t traffic_class;
    cc::ProgramPtr controller;
    cc::ProgramPtr paths;
    std::uint64_t window;
    std::uint64_t rate;
    std::uint64_t in_flight;
    Duration min_rtt;
    Duration smoothed_rtt;
    cc::RoundTrip::Observed observed_rtt;  // the two above are what the sender acts on
    std::array<std::int64_t, SPINDRIFT_CC_EXPORTS> controller_exports;
    std::array<std::int64_t, SPINDRIFT_CC_EXPORTS> path_exports;
    FlowCounters counters;
    wire::SourcePorts source_ports;  // that the entropies travel as
    spindrift_cc_link link;          // as set, or as learnt
    PathTable by_path;               // by entropy; all zero for a CCC beyond Limits::path_tables
    Profile profile = Profile::ip;   // a local one has no programs and no paths
};

// How much of each pool is taken. All zero once every completion is polled and every PDC has closed.
struct Usage {
    std::size_t operations, connections, flows, window_pages, messages, reads;

    friend bool operator==(const Usage&, const Usage&) = default;
};

// One endpoint's protocol. Frames and the time go in; frames, completions and the next deadline come out.
// It has no I/O, clock, thread or lock: one caller at a time, with a time that never goes back.
// A turn of the caller's loop is receive, expire, post, transmit, poll.
class Engine {
public:
    explicit Engine(Config config);  // throws InputError
    Engine(Engine&&) noexcept;
    Engine& operator=(Engine&&) noexcept;
    ~Engine();

    // The network's side.
    void receive(std::span<const RxPacket> burst, Time now);  // borrows the bytes for this call only
    void expire(Time now);
    bool wants_transmit() const;
    // Whether all that waits is an ACK which had better follow the application's answer. It is due on the next turn.
    bool may_put_off_transmit() const;
    std::size_t transmit(std::span<TxSlot> slots, Time now);  // replies first, then data
    std::span<const TxRun> runs() const;                      // the frames of the last transmit(), in order
    Time next_deadline() const;                               // when expire() next has work, or kNever
    std::size_t max_frame() const;
    // Which engine of this process a frame belongs to, counted from the first; nothing if any of them can deal with it.
    std::optional<std::uint16_t> owner_of(Bytes frame);

    // Shared memory with a peer on this host. While a ring is set, transmit() writes that peer's packets straight into
    // it.
    void set_ring(const PeerAddress& peer, wire::RingWriter* ring, Time now);
    std::size_t receive(const IpAddress& peer, wire::RingReader& ring, Time arrived,
                        Time now);                         // gives how many it took
    void note_gone(const PeerAddress& address, Time now);  // that life has ended

    // The application's side.
    std::optional<spindrift_peer> add_peer(const PeerAddress& address);  // one address always gives the same peer
    bool remove_peer(spindrift_peer id, Time now);
    std::optional<PeerAddress> address_of(spindrift_peer peer) const;
    std::optional<std::uint64_t> add_region(MutableBytes memory, unsigned rights);  // gives its key
    spindrift_status add_region_as(std::uint64_t key, MutableBytes memory, unsigned rights);
    bool revoke(std::uint64_t key);  // from now on the memory is never touched
    Posted post(std::span<const spindrift_op> operations, Time now);
    Posted post(std::span<const spindrift_op> operations, Poster poster, Time now);
    // Gives an operation that post() has refused its completion, if the program was told that it was accepted.
    void refuse(const spindrift_op& operation, spindrift_status status, Time now);
    bool cancel(std::uint64_t context, Time now);  // every operation with this context; gives whether there was one
    bool has_completion() const;
    std::uint64_t polled() const;  // completions so far
    std::size_t poll(std::span<spindrift_completion> completions);
    std::uint64_t ended_quietly() const;  // operations that gave no completion
    std::uint32_t lingering() const;      // operations that keep their room for a while after their completion
    spindrift_op_counter open_counter();  // zero if there is no room
    bool close_counter(spindrift_op_counter counter);
    std::optional<spindrift_counts> read_counter(spindrift_op_counter counter) const;
    bool count_region(std::uint64_t key, unsigned accesses, spindrift_op_counter counter);

    // Injected and quiet operations, and receipts for large messages, which the application has no reason to wait for.
    bool has_unseen_work() const;
    std::int64_t remaining_work() const;  // falls as long as peers take what has been posted

    // A router says that the path to an address takes no IP packet above this size.
    void note_too_big(const IpAddress& address, std::uint32_t mtu, Time now);
    // Completes all operations with SPINDRIFT_CLOSED, revokes all regions and starts to close every PDC.
    // The engine still answers repeats of what it has executed.
    void shut_down(Time now);
    bool closing() const;  // whether a close that we sent is still unanswered

    // Sets the controller or the path policy for peers in a prefix. The longest prefix wins.
    // Gives what was set for exactly that prefix before, or null; setting null removes the prefix.
    cc::ProgramPtr set_program(spindrift_program_kind kind, const IpPrefix& peers, cc::ProgramPtr program, Time now);
    cc::ProgramPtr last_faulted_program() const;  // for a log line, when program_faults has risen

    // Replaces the keys of an engine that has some. No PDC notices. Throws InputError.
    void set_keys(const tss::Domain& keys);

    const Config& config() const;
    const Counters& counters() const;
    // From post to completion, in nanoseconds, of every seventeenth successful operation.
    const Histogram& latency() const;
    std::vector<FlowReport> flows() const;
    // The same in slices, without allocating. Start `cursor` at zero; a short slice is the last.
    std::size_t flows(std::span<FlowReport> into, std::size_t& cursor) const;
    // With Config::explain: one for each successful operation but receives and fences, in the order of completion.
    std::size_t explain(std::span<ses::Explanation> explanations);
    const Anomalies& anomaly_log() const;  // can be copied without allocating
    Usage usage() const;

private:
    struct Parts;
    std::unique_ptr<Parts> parts_;
};

// What post() would say of the operation's own fields. Safe on any thread.
spindrift_status check(const spindrift_op& operation);

}  // namespace spindrift::engine
