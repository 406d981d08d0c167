#pragma once

#include "base/address.hpp"
#include "base/rate_limit.hpp"

namespace spindrift::pds {

// What each source address may do to us. Addresses share accounts by a salted hash, so a new one costs no memory.
class Admission {
public:
    // Peers may take three quarters of the pool, so that they can never keep us from opening our own PDCs.
    Admission(std::uint32_t connections, std::uint64_t salt) : room_{connections - connections / 4}, salt_{salt} {}

    // The last quarter of the room is not for an address that holds much of it, however many endpoints it claims.
    // The last sixteenth is for established peers: those that the application has added or heard from.
    bool has_room_for(const IpAddress& source, bool established) const {
        const std::uint32_t left = room_ - connections_;
        if (accounts_[index_of(source)].connections > room_ / 4 && left <= room_ / 4) return false;
        return left > (established ? 0 : room_ / 16);
    }
    std::uint32_t connections() const { return connections_; }
    void opened(const IpAddress& source) {
        ++connections_;
        ++accounts_[index_of(source)].connections;
    }
    void closed(const IpAddress& source) {
        --connections_;
        --accounts_[index_of(source)].connections;
    }

    void note_bad_key(const IpAddress& source, Time now) { accounts_[index_of(source)].bad_keys.take(now); }
    bool may_try_key(const IpAddress& source, Time now) const {
        return accounts_[index_of(source)].bad_keys.allows(now);
    }

private:
    struct Account {
        // The burst is two windows, which an honest peer can have in flight when a region is revoked.
        RateLimit<100'000, 16384> bad_keys;
        std::uint32_t connections = 0;
    };

    std::size_t index_of(const IpAddress& source) const { return source.hash(salt_) % accounts_.size(); }

    std::uint32_t room_;
    std::uint32_t connections_ = 0;
    std::uint64_t salt_;
    std::array<Account, 256> accounts_{};
};

}  // namespace spindrift::pds
