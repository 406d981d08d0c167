#pragma once

#include "base/hash_index.hpp"
#include "base/pool.hpp"
#include "engine/engine.hpp"
#include "ses/operation.hpp"

namespace spindrift::engine {

struct Flow;

// All that an idle peer costs.
struct Peer {
    PeerAddress address;
    bool known_to_user = false;  // otherwise it called us, and is forgotten with its last connection
    bool has_our_key = false;    // it has sent an authentic packet, and has not timed out since
    Peer* next_in_bucket = nullptr;
    ses::Ordering ordering;
    std::array<Flow*, SPINDRIFT_TRAFFIC_CLASSES> flows{};
};

static_assert(sizeof(Peer) <= 96);

class Peers {
public:
    Peers(std::uint32_t capacity, std::uint64_t salt) : pool_{capacity}, index_{capacity}, salt_{salt} {}

    Peer* find(spindrift_peer id) const { return pool_.find(id); }
    spindrift_peer id_of(const Peer& peer) const { return pool_.index_of(peer); }

    Peer* find(const PeerAddress& address) const {
        return index_.find(hash(address), [&](const Peer& other) { return other.address == address; });
    }

    // Null if it is new and there is no room.
    Peer* find_or_add(const PeerAddress& address) {
        Peer* peer = find(address);
        if (peer != nullptr || pool_.full()) return peer;
        peer = pool_.acquire(address);
        index_.insert(hash(address), *peer);
        return peer;
    }

    void forget_if_unused(Peer& peer) {
        if (peer.known_to_user || peer.flows != decltype(peer.flows){}) return;
        index_.remove(hash(peer.address), peer);
        pool_.release(peer);
    }

private:
    std::uint64_t hash(const PeerAddress& address) const { return address.ip.hash(salt_ + address.endpoint); }

    Pool<Peer> pool_;
    HashIndex<Peer, &Peer::next_in_bucket> index_;
    std::uint64_t salt_;
};

}  // namespace spindrift::engine
