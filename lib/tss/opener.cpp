#include "tss/opener.hpp"

#include "tss/aad.hpp"
#include "tss/traces.hpp"

namespace spindrift::tss {

using wire::Reject;

Opener::Opener(const Keyring& keys, std::uint32_t senders, std::uint64_t salt)
    : keys_{&keys}, salt_{salt}, pool_{senders}, index_{senders} {}

void Opener::use(const Keyring& keys) {
    keys_ = &keys;
    while (!by_age_.empty()) evict_oldest();
    latest_ = nullptr;
    on_trial_ = {};
}

Reject Opener::open(wire::Envelope& envelope) {
    if (envelope.trimmed()) [[unlikely]]
        return peek(envelope);
    if (const Reject reason = read_header(envelope); reason != Reject::none) [[unlikely]]
        return reason;
    const Bytes sealed = envelope.body.subspan(wire::Tss::size(header_.has_source_id));
    if (sealed.size() < wire::Tss::kTagSize) [[unlikely]]
        return Reject::truncated;
    const Bytes ciphertext = sealed.first(sealed.size() - wire::Tss::kTagSize);
    if (ciphertext.size() > kLargestBody) [[unlikely]]
        return Reject::too_long;

    const IpAddress source = envelope.source();
    Kept* const kept = find_key(source);
    const PacketKey& key = kept != nullptr ? kept->key : on_trial_;
    AadCopy copy;
    if (!key.cipher.open(Keyring::nonce_of(header_, source, key), aad_of(envelope, sealed.data(), copy), ciphertext,
                         sealed.data() + ciphertext.size(), plaintext_.data())) [[unlikely]]
        return Reject::bad_tag;
    if (kept == nullptr || kept != latest_) keep(kept);
    envelope.body = {plaintext_.data(), ciphertext.size()};
    return Reject::none;
}

Reject Opener::peek(wire::Envelope& envelope) {
    if (const Reject reason = read_header(envelope); reason != Reject::none) return reason;
    const Bytes sealed = envelope.body.subspan(wire::Tss::size(header_.has_source_id));
    const Bytes ciphertext = sealed.first(std::min(sealed.size(), kPeeked));
    const Kept* const kept = find_key(envelope.source());
    const PacketKey& key = kept != nullptr ? kept->key : on_trial_;
    key.cipher.open(Keyring::nonce_of(header_, envelope.source(), key), {}, ciphertext, Block{}.data(),
                    plaintext_.data());
    envelope.body = {plaintext_.data(), ciphertext.size()};
    return Reject::none;
}

Reject Opener::read_header(const wire::Envelope& envelope) {
    if (!wire::starts_with_tss(envelope.body)) return Reject::cleartext;
    if (!read(envelope.body, header_)) return Reject::truncated;
    const Domain& domain = keys_->domain();
    const bool ours = header_.domain == domain.id && header_.has_source_id == domain.source_ids &&
                      keys_->has(header_.association) && keys_->can_name(envelope.source());
    return ours ? Reject::none : Reject::unknown_key;
}

std::uint64_t Opener::hash(const KeyName& name) const {
    return name.sender.hash(salt_ ^
                            (std::uint64_t{name.rekey} << 32 | std::uint64_t{name.epoch} << 1 | name.association));
}

// Null if the key is not kept. It is then put on trial.
Opener::Kept* Opener::find_key(const IpAddress& source) {
    const KeyName name = keys_->name_of(header_, source);
    if (latest_ != nullptr && latest_->key.name == name) return latest_;
    Kept* const kept = index_.find(hash(name), [&](const Kept& each) { return each.key.name == name; });
    if (kept == nullptr) {
        keys_->make(name, on_trial_);
        ++derivations_;
    }
    return kept;
}

void Opener::keep(Kept* kept) {
    if (kept != nullptr) {
        by_age_.remove(*kept);
    } else {
        if (pool_.full()) evict_oldest();
        const WipeTraces wipe;
        kept = pool_.acquire(on_trial_);
        index_.insert(hash(kept->key.name), *kept);
    }
    by_age_.push_back(*kept);
    latest_ = kept;
}

void Opener::evict_oldest() {
    Kept& oldest = *by_age_.pop_front();
    index_.remove(hash(oldest.key.name), oldest);
    pool_.release(oldest);
}

}  // namespace spindrift::tss
