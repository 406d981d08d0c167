#pragma once

#include <algorithm>

#include "engine/config.hpp"
#include "spindrift/messages.h"
#include "tests/model/memory.hpp"
#include "tests/model/network.hpp"
#include "tss/domain.hpp"

// What the test knows of one run: all that it has asked for, and all that it has seen.
namespace spindrift::model {

using namespace std::chrono_literals;

// The test's own, for operations that have no completion.
inline constexpr int kUnderWay = -1;
inline constexpr int kNotPosted = -2;
inline constexpr int kAbandoned = 255;  // its endpoint went first

inline constexpr Duration kPeerTimeout = 20ms;
inline constexpr Duration kCancelGrace = 2ms;
inline constexpr Duration kLongestStep = kPeerTimeout / 64;

// Residents know each other, and the ghosts, where nobody answers. Nobody adds the visitor, which has a new address in
// each life.
inline constexpr std::uint32_t kResidents = 3;
inline constexpr std::uint32_t kVisitor = 3;
inline constexpr std::uint32_t kHosts = 4;
inline constexpr std::uint32_t kGhosts = 4;
inline constexpr std::uint32_t kSparePeers = 2;  // room for visitors in a resident's table

// A receive must be able to tell which message it got. On one queue the payload begins with the send's id. On the
// others the tag or the value holds it, so they can be peeked at, and be empty.
enum Queue : std::uint16_t { kIdInPayload, kIdInHeader, kPaired, kQueues };
inline constexpr std::uint32_t kIdSize = 4;
inline constexpr std::uint32_t kShortReceive = 64;  // of the verb SPINDRIFT_RECEIVE

// What a seed chooses once.
struct Plan {
    bool local, keyed, replays, counts_regions;
    bool few_connections;
    std::uint32_t payload_mtu;
    Duration idle_timeout;
    engine::Limits limits;
    bool shares_memory = false;  // between all hosts but the first
    bool mixes_sizes = false;    // each host has another payload-mtu, and a port that takes no more
};

struct Key;

struct Op {
    std::uint32_t id;
    std::uint32_t from, to;  // a receive's `to` is its FROM_PEER
    spindrift_op request{};
    std::uint32_t length = 0;
    MutableBytes buffer;
    MutableBytes pieces;
    std::uint32_t rotation = 0;  // a scattered operation's first byte is this far from the buffer's end
    Key* key = nullptr;          // each operation has a range of that key's regions to itself
    int refusal = SPINDRIFT_OK;  // that it was made to draw
    bool hopeless = false;       // a receive that no message fits
    Op* partner = nullptr;       // of a send, the receive posted for it; of a claim, the peek; of that peek, the claim

    Time posted{}, deadline = kNever, cancelled = kNever, ended = kNever;
    Time orphaned = kNever;  // when a watched receive's peer restarted
    std::uint8_t sender = 0;
    std::uint32_t target_life = 0;
    bool acquainted = false;   // a receive's peer had answered by then, in its present life
    std::uint32_t fences = 0;  // posted on its path so far, itself included
    Op* next_on_path = nullptr;
    bool unfenced = false;
    bool follows_fence = false;

    int status = kNotPosted;
    const Op* failed_root = nullptr;  // it depends on this one, so nothing of it may be applied
    bool may_fail_with_root = false;
    bool touched = false;  // some of it was applied
    bool whole = false;    // all of it was, to one region
    bool split = false;
    std::uint32_t touched_life = 0;
    std::uint32_t delivered_life = 0;  // in which its message or notification was last seen
    const Op* due = nullptr;           // a message that shows that this receive cannot have stayed unmatched
    Op* match = nullptr;               // a send's first receive, or a peek's message

    bool is(int verb) const { return request.verb == verb; }
    bool has(unsigned flags) const { return (request.flags & flags) != 0; }
    bool live() const { return status == kUnderWay; }
    bool is_atomic() const { return is(SPINDRIFT_ATOMIC) || is(SPINDRIFT_FETCH_ATOMIC); }
    bool writes() const { return is(SPINDRIFT_WRITE) || is(SPINDRIFT_WRITE_NOTIFY) || is_atomic(); }
    bool is_rma() const { return writes() || is(SPINDRIFT_READ); }
    bool is_send() const { return is(SPINDRIFT_SEND) || is(SPINDRIFT_MESSAGE_SEND); }
    bool is_receive() const { return is(SPINDRIFT_RECEIVE) || is(SPINDRIFT_MESSAGE_RECEIVE); }
    bool in_order() const { return has(SPINDRIFT_ORDERED) || is(SPINDRIFT_MESSAGE_SEND); }
    bool unconfirmed() const { return status >= SPINDRIFT_CANCELLED_UNCONFIRMED; }
};

struct Exposure {
    std::uint32_t id;
    std::uint32_t first_op, end_op;  // the operations that were posted during it
};

struct Key {
    std::uint64_t value;
    bool chosen;
    unsigned rights;
    std::uint32_t used = 0;
    std::uint32_t under_way = 0;
    std::vector<Op*> ops;
    std::vector<Exposure> exposures;
    MutableBytes memory;  // empty while it is revoked
    spindrift_op_counter counter = 0;
};

// From one endpoint to one peer.
struct Path {
    bool ends_with_fence = false;
    spindrift_peer peer = 0;
    std::vector<Op*> live;
    Op* newest = nullptr;
    std::uint32_t fences = 0;
    Time oldest_since{};
    Time ordered_notify_ended{};
    std::uint32_t answered_life = 0;  // the peer's, in which it last answered on the ip profile
};

struct Host {
    std::uint32_t index = 0;
    std::uint8_t address = 0;
    bool has_doorman = false;  // endpoint 0 only answers, and so is there to say that endpoint 1 is not
    spindrift_node* node = nullptr;
    spindrift_endpoint* doorman = nullptr;
    spindrift_endpoint* endpoint = nullptr;
    std::uint32_t life = 0;

    bool frozen = false, cut = false, closing = false;
    std::size_t reaps = 64;  // completions in a poll
    // The last time at which each was so.
    Time down_at{};                   // without an endpoint
    Time silent_at{}, frozen_at{};    // cut off or not polled; not polled
    Time hoarded_at{}, reaping_at{};  // polled without, or with, room for completions
    Time reachable_at{};
    Time dry_at{};        // a poll left no completion behind
    bool reaped = false;  // and nothing was posted or cancelled since
    Time next_audit{};

    std::array<Path, kHosts + kGhosts> paths;
    std::vector<Op*> receives, quiet, ended_fences, claims;
    std::vector<const Op*> lingering;  // have ended for the program, and may still hold room in the library
    std::vector<Op*> watchers;         // other hosts' receives that must notice its next life
    std::size_t live = 0;
    std::vector<Key*> keys;
    std::vector<Op*> owed;   // messages and notifications on their way here
    std::vector<Op*> flags;  // writes on their way here that depend on others
    std::vector<std::pair<spindrift_peer, std::uint8_t>> visitors_seen;

    bool runs() const { return endpoint != nullptr && !frozen && !closing; }
};

struct Violation {
    std::string name;
    std::string trace;
};

struct Model {
    explicit Model(std::uint64_t seed) : random{seed}, network{random.next()} {}

    Time now() const { return network.now(); }
    // The time in which connections and timers may still show an earlier trouble.
    Duration aftermath() const { return 2 * plan.idle_timeout + 2 * kPeerTimeout; }

    Random random;
    Network network;
    Plan plan{};
    bool used_shared_memory = false;
    tss::DomainPtr domain;
    Arena arena;
    std::array<Host, kHosts> hosts;
    std::deque<Op> ops;
    std::deque<Key> keys;
    std::uint32_t exposures = 0;
    std::uint64_t posted = 0;
    std::vector<Violation> violations;
};

inline std::string address_text(std::uint8_t address, bool has_doorman = false) {
    return "198.18.0." + std::to_string(address) + (has_doorman ? "#1" : "");
}

}  // namespace spindrift::model
