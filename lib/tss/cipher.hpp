#pragma once

#include "tss/locked.hpp"
#include "tss/secret.hpp"

// AES-256, on Intel IPsec-MB. It picks its code for the CPU at run time.
namespace spindrift::tss {

using Block = std::array<std::byte, 16>;
using Nonce = std::array<std::byte, 12>;

// Throws InputError if this CPU cannot encrypt. The first key in a process does the same.
void require_cipher();

// In constant time.
bool same_tag(const std::byte* a, const std::byte* b);

class GcmKey {
public:
    GcmKey();
    void set(const Key& key);

    // Encrypts `text` where it lies, then `more` from elsewhere to just behind it, and appends the tag.
    void seal(const Nonce& nonce, Bytes aad, MutableBytes text, Bytes more) const;
    // Gives the tag that the ciphertext must have. The plaintext is not to be trusted until that is compared.
    Block open(const Nonce& nonce, Bytes aad, Bytes ciphertext, std::byte* plaintext) const;

private:
    LockedBytes schedule_;
};

// CMAC (NIST SP 800-38B) of whole blocks, which is all that TSS needs.
class CmacKey {
public:
    explicit CmacKey(const Key& key);
    Block tag(Bytes blocks) const;

private:
    LockedBytes round_keys_{240};
    LockedBytes last_block_key_{sizeof(Block)};
};

}  // namespace spindrift::tss
