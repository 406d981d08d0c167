#pragma once

#include "base/hash_index.hpp"
#include "base/pool.hpp"
#include "engine/engine.hpp"
#include "ses/operation.hpp"

namespace spindrift::engine {

struct Ccc;

// All that an idle peer costs.
struct Peer {
    // What the program has had to do with it, which decides how long it is kept.
    enum class Known : std::uint8_t {
        no,     // it called us, and is forgotten with its last PDC
        shown,  // in a completion: it gives way when the table is full
        used,   // in a post: the same, but after those that were only shown
        named,  // by its address or in a receive: for good
    };

    void know(Known how) { known = std::max(known, how); }

    [[no_unique_address]] PeerAddress address;  // so that the next three fill its padding
    Known known = Known::no;
    bool has_our_key = false;  // it has sent an authentic packet, and has not timed out since
    spindrift_peer id = 0;
    Time alive_by = kNever;  // the earliest time at which we know it to have run
    Peer* next_in_bucket = nullptr;
    ses::Ordering ordering;
    std::array<Ccc*, SPINDRIFT_TRAFFIC_CLASSES> cccs{};
};
static_assert(sizeof(Peer) <= 96);

// An id is a slot, and above it how often that slot has changed hands. So an old id never leads to another peer.
class Peers {
public:
    Peers(std::uint32_t capacity, std::uint64_t salt)
        : pool_{capacity}, slot_mask_{std::bit_ceil(capacity) - 1}, index_{capacity}, salt_{salt} {}

    Peer* find(spindrift_peer id) const {
        Peer* peer = pool_.find(id & slot_mask_);
        return peer != nullptr && peer->id == id ? peer : nullptr;
    }

    Peer* find(const PeerAddress& address) const {
        return index_.find(hash(address), [&](const Peer& other) { return other.address == address; });
    }

    // Null if it is new and there is no room. For that, up to `effort` peers are asked whether they are `idle`.
    template <typename Idle>
    Peer* find_or_add(const PeerAddress& address, std::uint32_t effort, Idle idle) {
        if (Peer* known = find(address)) return known;
        spindrift_peer id = pool_.next_index();
        if (pool_.full()) {
            Peer* victim = find_victim(effort, idle);
            if (victim == nullptr) return nullptr;
            id = victim->id + slot_mask_ + 1;
            remove(*victim);
        }
        Peer* peer = pool_.acquire(address);
        peer->id = id;
        index_.insert(hash(address), *peer);
        return peer;
    }

    // A slot that has changed hands stays taken, to keep its count.
    void forget_if_unused(Peer& peer) {
        if (peer.known == Peer::Known::no && peer.cccs == decltype(peer.cccs){} && peer.id <= slot_mask_) remove(peer);
    }

private:
    static constexpr std::uint32_t kCandidates = 64;

    std::uint64_t hash(const PeerAddress& address) const { return address.ip.hash(salt_ + address.endpoint); }

    void remove(Peer& peer) {
        index_.remove(hash(peer.address), peer);
        pool_.release(peer);
    }

    template <typename Idle>
    Peer* find_victim(std::uint32_t effort, Idle idle) {
        Peer* victim = nullptr;
        for (std::uint32_t looked = 0; looked < std::min(effort, pool_.capacity()); ++looked) {
            Peer& peer = pool_[hand_ = (hand_ + 1) % pool_.capacity()];
            if (peer.known < (victim != nullptr ? victim->known : Peer::Known::named) && idle(peer)) victim = &peer;
            if (victim != nullptr && (victim->known < Peer::Known::used || looked >= kCandidates)) break;
        }
        return victim;
    }

    Pool<Peer> pool_;
    std::uint32_t slot_mask_;
    std::uint32_t hand_ = 0;
    HashIndex<Peer, &Peer::next_in_bucket> index_;
    std::uint64_t salt_;
};

}  // namespace spindrift::engine
