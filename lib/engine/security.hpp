#pragma once

#include "engine/config.hpp"
#include "tss/opener.hpp"
#include "tss/sealer.hpp"

namespace spindrift::engine {

// An endpoint's keys: it seals what leaves, opens what arrives, and stops after max-bad-tags forgeries.
class Security {
public:
    explicit Security(const Config& config);  // throws InputError

    bool is_stopped() const { return most_bad_tags_ != 0 && bad_tags_ >= most_bad_tags_; }

    // On success the envelope's body lies in the opener's buffer, and origin() says who sealed it.
    wire::Reject open(wire::Envelope& envelope) {
        const wire::Reject reject = opener_.open(envelope);
        bad_tags_ += reject == wire::Reject::bad_tag ? 1 : 0;
        return reject;
    }
    wire::Origin origin() const { return {opener_.header().source_id, opener_.header().sequence}; }
    wire::Reject peek(wire::Envelope& envelope) { return opener_.peek(envelope); }
    void seal(MutableBytes frame, Bytes payload = {}) { sealer_.seal(frame, payload); }

    pds::Signer signer() const;
    void set_keys(const tss::Domain& keys);  // throws InputError

private:
    const IpAddress address_;
    const std::uint64_t most_bad_tags_;
    std::uint64_t bad_tags_ = 0;  // since the keys were set
    std::unique_ptr<const tss::Keyring> keyring_;
    tss::Sealer sealer_;
    tss::Opener opener_;
    const tss::CmacKey secret_;  // our own, which no peer knows
};

}  // namespace spindrift::engine
