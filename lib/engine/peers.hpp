#pragma once

#include "base/hash_index.hpp"
#include "pds/peer.hpp"
#include "pds/settings.hpp"
#include "ses/sublayer.hpp"

namespace spindrift::engine {

// All that an idle peer costs.
struct Peer : pds::Peer {
    bool counted = false;  // against max-peers. One that has only said hello is not, and has no id for the program.
    bool removed = false;  // by the program. It stays only until nothing refers to it.
    spindrift_peer id = 0;
    Peer* next_in_bucket = nullptr;
    ses::Ordering ordering;
};
static_assert(sizeof(Peer) <= 72);

// An id is a slot, and above it how often that slot has changed hands. So an old id never leads to another peer.
class Peers {
public:
    Peers(const pds::Settings& settings, ses::Sublayer& ses, std::uint64_t salt)
        : settings_{settings}, ses_{ses}, salt_{salt} {}

    Peer* find(spindrift_peer id) const {
        Peer* peer = pool_.find(id & slot_mask_);
        return peer != nullptr && peer->id == id && peer->counted ? peer : nullptr;
    }
    // An address without a life means whoever is there. Once the program has named it, it stands for every life.
    Peer* find(const pds::PeerAddress& address) const {
        if (Peer* exact = find_if(address, [&](const Peer& other) { return other.address == address; })) return exact;
        if (address.life == 0) return nullptr;
        return find_if(address, [&](const Peer& other) {
            return other.address == address.place() && other.known == Peer::Known::named;
        });
    }

    // A standard peer that calls is the one that the program has named at its IP address, or else endpoint zero there.
    pds::PeerAddress resolve(const pds::PeerAddress& sender) const {
        if (sender.index != pds::PeerAddress::kUntoldIndex) return sender;
        const Peer* named = find_if(
            sender, [&](const Peer& other) { return other.address.ip == sender.ip && other.address.has_index(); });
        return named != nullptr ? named->address : pds::PeerAddress{sender.ip};
    }

    // For the program. The latest life at an address becomes the peer for that address without a life.
    Peer* name(const pds::PeerAddress& address) {
        release_removed();
        if (Peer* caller = address.has_index() && find(address) == nullptr ? find({address.ip}) : nullptr) {
            if (caller->standard && caller->known != Peer::Known::named) caller->address = address;
        }
        const auto is_there = [&](const Peer& other) { return other.address.place() == address && !other.gone; };
        if (Peer* latest = find(address) == nullptr ? find_if(address, is_there) : nullptr) latest->address.life = 0;
        Peer* peer = find_or_add(address, UINT32_MAX);
        if (peer != nullptr) peer->know(Peer::Known::named);
        return peer;
    }
    // It must have no PDC. Its address leads to a new peer from now on.
    void remove(Peer& peer) {
        peer.removed = true;
        peer.know(Peer::Known::named);
        removed_.push_back(&peer);
        release_removed();
    }
    // Null if it is new and there is no room. For that, up to `effort` peers are asked whether they are idle.
    Peer* find_or_add(const pds::PeerAddress& address, std::uint32_t effort = kUsualEffort) {
        Peer* peer = find(address);
        if (peer != nullptr && peer->counted) return peer;
        if (!make_room(effort)) return nullptr;
        if (peer == nullptr) peer = &find_or_add_caller(address);
        peer->counted = true;
        --room_;
        return peer;
    }

    // There is room for as many as there can be PDCs.
    Peer& find_or_add_caller(const pds::PeerAddress& address) {
        if (Peer* known = find(address)) return *known;
        const std::uint32_t slot = pool_.next_index();
        if (slot == pool_.extent()) ids_[slot] = slot;
        Peer& peer = *pool_.acquire();
        peer.address = address;
        peer.standard = address.has_index();
        peer.in_pod = !peer.standard && settings_.is_in_pod(address.ip);
        peer.id = ids_[slot];
        index_.insert(hash(address), peer);
        return peer;
    }

    bool has_room() const { return room_ != 0; }
    bool make_room(std::uint32_t effort = kUsualEffort) {
        if (!has_room()) release_removed();
        if (has_room()) return true;
        Peer* victim = nullptr;
        for (std::uint32_t looked = 0; looked < std::min(effort, pool_.extent()); ++looked) {
            Peer* peer = pool_.find(hand_ = (hand_ + 1) % pool_.extent());
            if (peer != nullptr && peer->known < (victim != nullptr ? victim->known : Peer::Known::named) &&
                is_idle(*peer))
                victim = peer;
            if (victim != nullptr && (victim->known < Peer::Known::used || looked >= kCandidates)) break;
        }
        if (victim == nullptr) return false;
        retire(*victim);
        return true;
    }

    void forget_if_unused(Peer& peer) {
        if (peer.known == Peer::Known::no && peer.cccs == nullptr) release(peer);
    }

private:
    static constexpr std::uint32_t kUsualEffort = 256;
    static constexpr std::uint32_t kCandidates = 64;

    std::uint64_t hash(const pds::PeerAddress& address) const { return address.hash(salt_); }
    template <typename Predicate>
    Peer* find_if(const pds::PeerAddress& address, Predicate matches) const {
        return index_.find(hash(address), [&](const Peer& other) { return !other.removed && matches(other); });
    }

    bool is_idle(const Peer& peer) const {
        const ses::Ordering& ordering = peer.ordering;
        return peer.cccs == nullptr && ordering.under_way + ordering.inactive == 0 &&
               !ses_.messages.has_message_from(peer.id) &&
               (ordering.backlog == nullptr || ses_.initiator.release_if_empty(*ordering.backlog));
    }

    void release_removed() {
        std::erase_if(removed_, [&](Peer* peer) {
            const bool idle = is_idle(*peer);
            if (idle) retire(*peer);
            return idle;
        });
    }
    void retire(Peer& peer) {
        ids_[peer.id & slot_mask_] += slot_mask_ + 1;
        release(peer);
    }
    void release(Peer& peer) {
        room_ += peer.counted ? 1 : 0;
        index_.remove(hash(peer.address), peer);
        pool_.release(peer);
    }

    const pds::Settings& settings_;
    ses::Sublayer& ses_;
    std::uint64_t salt_;
    std::uint32_t room_ = ses_.settings.peers;
    Pool<Peer> pool_{room_ + (settings_.local ? settings_.connections : 0)};
    std::uint32_t slot_mask_ = std::bit_ceil(pool_.capacity()) - 1;
    std::uint32_t hand_ = 0;
    std::unique_ptr<spindrift_peer[]> ids_{new spindrift_peer[pool_.capacity()]};  // that each slot has or will have
    HashIndex<Peer, &Peer::next_in_bucket> index_{pool_.capacity()};
    std::vector<Peer*> removed_;
};

}  // namespace spindrift::engine
