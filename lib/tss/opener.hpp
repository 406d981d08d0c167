#pragma once

#include "base/hash_index.hpp"
#include "base/list.hpp"
#include "base/pool.hpp"
#include "tss/keyring.hpp"
#include "wire/envelope.hpp"

namespace spindrift::tss {

// Decrypts frames into a buffer of its own, and keeps the keys of the senders that it heard last.
//
// A key is kept only once a tag has held under it. So a forged source id costs one derivation and evicts nobody.
class Opener {
public:
    Opener(const Keyring& keys, std::uint32_t senders, std::uint64_t salt);

    void use(const Keyring& keys);

    // On success the envelope's body is the plaintext, until the next call. A trimmed packet has lost its tag: it
    // gives its first headers, and nothing vouches for them.
    wire::Reject open(wire::Envelope& envelope);
    // The same first headers of any packet, just as unproven.
    wire::Reject peek(wire::Envelope& envelope);

    const wire::Tss& header() const { return header_; }  // of the packet that was opened last
    std::uint64_t derivations() const { return derivations_; }

private:
    static constexpr std::size_t kLargestBody = 8192 + 128;
    static constexpr std::size_t kPeeked = 96;

    struct Kept {
        PacketKey key;
        Kept* next_in_bucket = nullptr;
        Link<Kept> age;
    };

    wire::Reject read_header(const wire::Envelope& envelope);
    std::uint64_t hash(const KeyName& name) const;
    Kept* find_key(const IpAddress& source);
    void keep(Kept* kept);
    void evict_oldest();

    const Keyring* keys_;
    std::uint64_t salt_;
    std::uint64_t derivations_ = 0;
    wire::Tss header_;
    Kept* latest_ = nullptr;
    Pool<Kept> pool_;
    HashIndex<Kept, &Kept::next_in_bucket> index_;
    List<Kept, &Kept::age> by_age_;
    PacketKey on_trial_;
    alignas(64) Secret<kLargestBody> plaintext_;
};

}  // namespace spindrift::tss
