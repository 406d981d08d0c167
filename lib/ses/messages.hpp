#pragma once

#include <map>
#include <optional>
#include <vector>

#include "base/hash_index.hpp"
#include "base/random.hpp"
#include "ses/matcher.hpp"
#include "ses/target.hpp"
#include "ses/unexpected_buffer.hpp"

namespace spindrift::ses {

class Initiator;

constexpr bool is_send(wire::Opcode opcode) {
    using enum wire::Opcode;
    return opcode >= send && opcode <= deferrable_tagged_send && opcode != datagram_send;
}

// Of a request that is_send(), or of a datagram.
[[gnu::always_inline]] inline MatchHeader match_header_of(spindrift_peer peer, bool standard, const Request& request,
                                                          const wire::Packet& packet) {
    const bool tagged = request.opcode >= wire::Opcode::tagged_send;
    return {.tag = tagged ? request.key : 0,
            .value = request.value,
            .length = request.length,
            .peer = peer,
            .queue = packet.ses_request().resource_index(),
            .peer_queue = standard ? std::uint16_t{0} : sending_queue(packet),
            .flags = static_cast<std::uint8_t>((tagged ? SPINDRIFT_TAGGED : 0) |
                                               (request.has_value ? SPINDRIFT_HAS_VALUE : 0))};
}

// The key of a deferred send. No rendezvous has it, and it is never zero.
constexpr std::uint64_t token_key(const Request& request) { return memory::kKeyHints | request.buffer_offset >> 32; }

// A message that has begun to arrive, and that is not yet complete in a receive's buffer.
struct Arrival {
    MatchHeader match_header;
    Link<Arrival> link;
    Place place;                  // once it is matched
    UnexpectedBuffer::Text text;  // until then
    std::uint32_t received = 0;
    std::uint8_t traffic_class = 0;
    std::uint8_t status = SPINDRIFT_OK;
    bool unexpected = false;  // it counts against unexpected-memory
    bool reset = false;       // an internal operation for it has met a PDC that its sender did not know
    bool fetched = false;     // of a rendezvous: all that remains is the receipt
    // Of a deferred send, which stays until the first packet of its restart takes its place.
    enum class Restart : std::uint8_t { none, unmatched, asking, awaited, over };
    Restart restart = Restart::none;
    // Of a rendezvous: where its bytes wait at the sender. Of a deferred send: its token, and its `ses.initiator` until
    // it is awaited, and then the time at which it is given up.
    std::uint64_t key = 0;
    std::uint64_t offset = 0;
    Arrival* next_in_bucket = nullptr;
};

// The receiving side of messages. An ordered PDC has one under way at most, and its bytes come front to back. On an
// unordered PDC it is Target that tells one message's packets from another's.
//
// A rendezvous brings only a header, and so does a message whose bytes find no room. Once that is matched we read the
// bytes, and then send a receipt. The reads, the receipts and the questions to watched peers are internal operations:
// operations of our own, which the engine posts for us.
class Messages {
public:
    Messages(const Settings& settings, Initiator& initiator, Matcher& matcher, Completions& completions,
             Counters& counters, std::uint64_t salt);

    // Asked of an ordered PDC's requests.
    static bool owns(const TargetState& state, const wire::Packet& packet) {
        const wire::Opcode opcode = packet.ses_request().opcode();
        return is_send(opcode) || is_signal(packet) || (opcode == wire::Opcode::message_error && state.in_message);
    }
    static bool is_signal(const wire::Packet& packet) {
        return wire::is_one_of<wire::Opcode::no_op, wire::Opcode::ready_to_restart>(packet.ses_request().opcode()) &&
               request_of(packet).alone();
    }
    // The common case in few steps: a message of one packet whose receive is waiting. For any other it does nothing.
    [[gnu::always_inline]] bool try_fast_path(TargetState& state, const wire::Packet& packet) {
        using enum wire::Opcode;
        const Request request = request_of<false>(packet);
        if (!wire::is_one_of<send, tagged_send, deferrable_send, deferrable_tagged_send>(request.opcode) ||
            !request.alone() || state.in_message || state.failed || admit(packet, settings_) != Code::ok ||
            !request.holds(packet.payload.size())) {
            return false;
        }
        const MatchHeader match_header = match_header_of(state.peer, false, request, packet);
        Receive* receive = matcher_.find(match_header);
        if (receive == nullptr || receive->is_multi()) return false;
        state.peer_reported = true;
        matcher_.deliver(*receive, match_header, packet.payload);
        return true;
    }
    Verdict execute(TargetState& state, const wire::Packet& packet, pds::Response& response, Time now);
    void abandon(TargetState& state, spindrift_status status);

    // The steps of that, for a send on an unordered PDC. `incoming` points at the message for as long as it lacks
    // bytes.
    bool takes_unordered(const TargetState& state, const Request& request, const wire::Packet& packet);
    std::optional<wire::ReturnCode> begin(TargetState& state, const Request& request, const wire::Packet& packet,
                                          Arrival*& incoming);
    wire::ReturnCode go_on(Arrival*& incoming, const Request& request, Bytes payload, bool in_order);
    void abandon(Arrival*& incoming, spindrift_status status);

    // Gives whether a receive took it.
    bool take_datagram(spindrift_peer peer, bool standard, const wire::Packet& packet);

    [[gnu::always_inline]] void post_receive(const spindrift_op& request, Time now) {
        ++receives_posted_;
        if ((request.flags & (SPINDRIFT_PEEK | SPINDRIFT_CLAIM | SPINDRIFT_WATCH)) != 0 || unexpected_ != 0)
            return post_and_search(request, now);
        matcher_.post(request, static_cast<std::uint32_t>(request.length), now);
    }

    void post_watch(const spindrift_op& request, Time now);
    void shut_down();
    // Completions that found no room.
    bool has_backlog() const { return !unreported_.empty(); }
    void report_backlog();

    bool has_internal() const { return !internals_.empty() || !unasked_.empty(); }
    // Nothing if all that are left must wait for others to end.
    std::optional<spindrift_op> take_internal(std::uint32_t room);
    void internal_ended(std::uint64_t context, spindrift_status status, Time now);
    std::uint32_t receipts_owed() const { return receipts_owed_; }

    // The peer that an internal operation has asked whether it lives, if it was of that kind.
    static std::optional<spindrift_peer> asked_peer(std::uint64_t context);
    // Fails the receives that have watched a peer since before `time`.
    void fail_watchers(spindrift_peer peer, Time time, spindrift_status status);

    // May also be true because of another peer.
    bool has_message_from(spindrift_peer peer) const { return sources_[peer % sources_.size()].arrivals != 0; }

    Time next_deadline() const { return next_deadline_; }
    void expire(Time now);

    std::size_t arrivals() const { return arrivals_.size(); }

private:
    using Code = wire::ReturnCode;
    using Arrivals = List<Arrival, &Arrival::link>;

    // What one peer has here. Peers that share an entry share their allowance.
    struct Source {
        Arrivals parked;  // internal operations beyond its share
        std::uint32_t arrivals = 0;
        std::uint32_t internals = 0;
    };
    Source& source_of(spindrift_peer peer) { return sources_[peer % sources_.size()]; }

    Arrival& add_arrival(const MatchHeader& header, std::uint8_t traffic_class, bool unexpected);
    void watch_by(Time time) { next_deadline_ = std::min(next_deadline_, next_watch_ = std::min(next_watch_, time)); }
    void ask_watched_peers(Time now);

    // deferral.cpp
    static Generation& generation_of(TargetState& state, const Request& request) {
        return state.generations[request.opcode >= wire::Opcode::tagged_send ? 1 : 0];
    }
    Code check_generation(TargetState& state, const Request& request, const wire::Packet& packet) const;
    Code refuse_unexpected(TargetState& state, const Request& request, const wire::Packet& packet) const;
    Arrival* find_deferred(const MatchHeader& header, const Request& request) const;
    Arrival& take_over(Arrival& deferred);
    void await_restart(Arrival& arrival, spindrift_status status, Time now);
    void give_up_restarts(Time until, spindrift_status status);

    Code take_signal(const TargetState& state, const Request& request, pds::Response& response, Time now);
    void keep_header(Arrival& arrival, std::uint64_t key, Receive* receive);
    void post_and_search(const spindrift_op& request, Time now);
    void peek(const spindrift_op& request);
    void receive_claimed(const spindrift_op& request, Time now);
    bool match(Arrival& arrival, Receive& receive);
    void discard(Arrival& arrival);
    void stop_waiting(Arrival& arrival, MutableBytes into);
    void finish(Arrival& arrival, spindrift_status status);
    void retire(Arrival& arrival);
    void release(Arrival& arrival);
    void give_up_on(spindrift_peer peer, spindrift_status status);
    std::uint64_t hash_of(spindrift_peer peer, std::uint64_t key) const {
        return mix_bits(mix_bits(salt_ + peer) ^ key);
    }
    bool knows(spindrift_peer peer, std::uint64_t key) const;
    const Settings settings_;
    Initiator& initiator_;
    Completions& completions_;
    Counters& counters_;
    Matcher& matcher_;
    bool shut_ = false;

    const std::uint32_t most_whole_;    // unexpected messages that are kept with their bytes
    const std::uint32_t most_headers_;  // and all of them
    std::uint32_t whole_ = 0;
    std::uint32_t unexpected_ = 0;
    Pool<Arrival> arrivals_;
    UnexpectedBuffer buffer_;
    UnexpectedMessages<Arrival> waiting_;
    std::array<Source, 1024> sources_{};
    std::multimap<std::uint64_t, Arrival*> claimed_;  // by context
    Arrivals unreported_;

    Arrivals internals_;
    std::uint64_t salt_;
    HashIndex<Arrival, &Arrival::next_in_bucket> by_key_;
    std::uint32_t receipts_owed_ = 0;
    Arrivals awaited_;  // restarts, oldest first
    std::uint64_t receives_posted_ = 0;
    Time next_deadline_ = kNever;
    Time next_watch_ = kNever;
    std::vector<spindrift_peer> watched_;  // sorted: those that are being asked whether they live
    std::vector<spindrift_peer> unasked_;  // the part of those whose question is still to be posted
};

}  // namespace spindrift::ses
