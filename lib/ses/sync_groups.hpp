#pragma once

#include <optional>

#include "base/hash_index.hpp"
#include "base/list.hpp"
#include "base/pool.hpp"
#include "base/random.hpp"
#include "pds/response.hpp"
#include "ses/request.hpp"
#include "spindrift/verbs.h"

namespace spindrift::ses {

// The synchronised groups that peers have begun here, by peer and number.
class SyncGroups {
public:
    static constexpr std::uint32_t kCapacity = 1024;
    static constexpr std::uint16_t kMostOfPeer = 256;
    static constexpr Duration kLife = std::chrono::seconds{60};

    struct WithheldAtomic {
        Request request;
        std::array<std::byte, wire::Atomic::kSize> header;
        std::array<std::byte, 2 * pds::kLargestElement> operands;
        std::size_t size;
    };

    struct Group {
        spindrift_peer peer;
        std::uint16_t number;
        Time expires;
        std::uint32_t complete = 0;  // messages
        std::uint16_t count = 0;     // zero until its end has come
        bool failed = false;
        std::optional<spindrift_completion> notification;  // holds room for that
        std::optional<WithheldAtomic> atomic;
        Link<Group> age;
        Group* next_in_bucket = nullptr;
    };

    explicit SyncGroups(std::uint64_t salt) : salt_{salt} {}

    std::uint32_t size() const { return pool_.size(); }
    Time next_deadline() const { return next_deadline_; }
    Group* oldest() const { return by_age_.front(); }

    Group* find(spindrift_peer peer, std::uint16_t number) const {
        return index_.find(hash(peer, number),
                           [&](const Group& each) { return each.peer == peer && each.number == number; });
    }
    bool has_room_for(spindrift_peer peer, std::uint16_t number) const {
        return (!pool_.full() && of_peer_[peer % of_peer_.size()] < kMostOfPeer) || find(peer, number) != nullptr;
    }

    // Null if there is no room.
    Group* find_or_add(spindrift_peer peer, std::uint16_t number, Time now) {
        Group* group = find(peer, number);
        if (group != nullptr || !has_room_for(peer, number)) return group;
        group = pool_.acquire(peer, number, now + kLife);
        ++of_peer_[peer % of_peer_.size()];
        index_.insert(hash(peer, number), *group);
        by_age_.push_back(*group);
        next_deadline_ = oldest()->expires;
        return group;
    }

    void remove(Group& group) {
        --of_peer_[group.peer % of_peer_.size()];
        index_.remove(hash(group.peer, group.number), group);
        by_age_.remove(group);
        pool_.release(group);
        next_deadline_ = by_age_.empty() ? kNever : oldest()->expires;
    }

private:
    std::uint64_t hash(spindrift_peer peer, std::uint16_t number) const {
        return mix_bits(salt_ ^ (std::uint64_t{peer} << 16 | number));
    }

    std::uint64_t salt_;
    Time next_deadline_ = kNever;
    Pool<Group> pool_{kCapacity};
    HashIndex<Group, &Group::next_in_bucket> index_{kCapacity};
    List<Group, &Group::age> by_age_;
    std::array<std::uint16_t, 256> of_peer_{};  // peers that share an entry share their allowance
};

}  // namespace spindrift::ses
