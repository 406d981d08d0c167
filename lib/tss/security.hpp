#pragma once

#include "base/error.hpp"
#include "tss/opener.hpp"
#include "tss/sealer.hpp"

namespace spindrift::tss {

// An endpoint's keys: it seals what leaves, opens what arrives, and stops after max-bad-tags forgeries.
class Security {
public:
    // Throws InputError. `first` is as for Sealer, and `senders` and `salt` are as for Opener.
    Security(const Domain& keys, const IpAddress& address, Origin first, std::uint32_t senders, std::uint64_t salt,
             std::uint64_t most_bad_tags, ReserveCounters reserve_counters = {})
        : address_{address},
          most_bad_tags_{most_bad_tags},
          keyring_{std::make_unique<Keyring>(keys)},
          sealer_{*keyring_, address, first, std::move(reserve_counters)},
          opener_{*keyring_, senders, salt} {
        if (!keyring_->can_name(address_)) throw InputError{"direct mode over IPv6 needs source ids"};
    }

    bool is_stopped() const { return most_bad_tags_ != 0 && bad_tags_ >= most_bad_tags_; }
    const Keyring& keyring() const { return *keyring_; }

    // On success the envelope's body lies in the opener's buffer, and origin() says who sealed it.
    wire::Reject open(wire::Envelope& envelope) {
        const wire::Reject reject = opener_.open(envelope);
        bad_tags_ += reject == wire::Reject::bad_tag ? 1 : 0;
        return reject;
    }
    Origin origin() const { return {opener_.header().source_id, opener_.header().sequence}; }
    wire::Reject peek(wire::Envelope& envelope) { return opener_.peek(envelope); }
    void seal(MutableBytes frame, Bytes payload = {}) { sealer_.seal(frame, payload); }

    // Throws InputError.
    void set_keys(const Domain& keys) {
        auto keyring = std::make_unique<const Keyring>(keys);
        if (keys.source_ids != keyring_->domain().source_ids || !keyring->can_name(address_))
            throw InputError{"new keys cannot change how a packet names its sender"};
        if (keys.epoch != keyring_->domain().epoch) throw InputError{"new keys cannot change the epoch"};
        sealer_.use(*keyring);
        opener_.use(*keyring);
        keyring_ = std::move(keyring);
        bad_tags_ = 0;
    }

private:
    const IpAddress address_;
    const std::uint64_t most_bad_tags_;
    std::uint64_t bad_tags_ = 0;  // since the keys were set
    std::unique_ptr<const Keyring> keyring_;
    Sealer sealer_;
    Opener opener_;
};

}  // namespace spindrift::tss
