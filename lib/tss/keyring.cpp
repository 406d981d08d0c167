#include "tss/keyring.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "tss/derive.hpp"
#include "tss/traces.hpp"

namespace spindrift::tss {

Keyring::Keyring(const Domain& domain) : domain_{locked_copy(domain)} {
    const WipeTraces wipe;
    if (domain.id == 0 || domain.id >= 1U << 24 || domain.rekey_shift >= 64 || domain.send_with > 1 ||
        !has(domain.send_with)) {
        throw InputError{"a secure domain needs an id from 1 to 16777215 and a key to send with: run spindrift keygen"};
    }
    for (std::uint8_t association = 0; association < 2; ++association) {
        if (!has(association)) continue;
        const CmacKey& root = domain_keys_[association].emplace(domain.associations[association]->key);
        cnp_keys_[association].emplace(derive(root, Label::cnp, 0, 0, IpAddress::v4(domain.id).bytes()).key);
    }
}

void Keyring::make(const KeyName& name, PacketKey& out) const {
    const WipeTraces wipe;
    const Association made = domain_->mode == Mode::direct ? *domain_->associations[name.association]
                                                           : derive(*domain_keys_[name.association], Label::cluster,
                                                                    name.epoch, name.rekey, name.sender.bytes());
    out.name = name;
    out.iv_mask = made.iv_mask;
    out.cipher.set(made.key);
}

bool Keyring::cnp_tag_holds(Bytes claim, const std::byte* tag) const {
    return std::ranges::any_of(
        cnp_keys_, [&](const std::optional<CmacKey>& key) { return key && same_tag(key->tag(claim).data(), tag); });
}

}  // namespace spindrift::tss
