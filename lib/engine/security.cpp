#include "engine/security.hpp"

#include "base/error.hpp"
#include "base/random.hpp"

namespace spindrift::engine {
namespace {

tss::Key draw_key(const Config& config) {
    tss::Key key;
    for (std::size_t at = 0; at < sizeof key; at += 8) store_be(key.data() + at, config.draw_key());
    return key;
}

}  // namespace

Security::Security(const Config& config)
    : address_{config.address},
      most_bad_tags_{config.security.max_bad_tags},
      keyring_{std::make_unique<tss::Keyring>(*config.security.keys)},
      sealer_{*keyring_,
              address_,
              {static_cast<std::uint32_t>(config.security.draw_secret()), config.security.draw_secret()}},
      opener_{*keyring_, config.limits.connections, mix_bits(config.seed + 1)},
      secret_{draw_key(config)} {
    if (!keyring_->can_name(address_)) throw InputError{"direct mode over IPv6 needs source ids"};
}

pds::Signer Security::signer() const {
    return {[this](Bytes text) { return load_be<std::uint64_t>(secret_.tag(text).data()); },
            [this](Bytes claim) { return keyring_->cnp_tag(claim); },
            [this](Bytes claim, const std::byte* tag) { return keyring_->cnp_tag_holds(claim, tag); }};
}

void Security::set_keys(const tss::Domain& keys) {
    auto keyring = std::make_unique<const tss::Keyring>(keys);
    if (keys.source_ids != keyring_->domain().source_ids || !keyring->can_name(address_))
        throw InputError{"new keys cannot change how a packet names its sender"};
    sealer_.use(*keyring);
    opener_.use(*keyring);
    keyring_ = std::move(keyring);
    bad_tags_ = 0;
}

}  // namespace spindrift::engine
