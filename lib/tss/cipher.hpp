#pragma once

#include "tss/locked.hpp"
#include "tss/secret.hpp"

// AES-256, on Intel IPsec-MB, or on OpenSSL where that is missing. Each picks its code for the CPU at run time.
namespace spindrift::tss {

using Block = std::array<std::byte, 16>;
using Nonce = std::array<std::byte, 12>;

// Throws InputError if this CPU cannot encrypt. The first key in a process does the same.
void require_cipher();

// In constant time.
inline bool same_tag(const std::byte* a, const std::byte* b) {
    std::array<std::uint64_t, 4> words;
    std::memcpy(words.data(), a, sizeof(Block));
    std::memcpy(&words[2], b, sizeof(Block));
    std::uint64_t difference = (words[0] ^ words[2]) | (words[1] ^ words[3]);
    asm("" : "+r"(difference));  // or the compiler may compare the halves in turn
    return difference == 0;
}

class GcmKey {
public:
    GcmKey();
    void set(const Key& key);

    // Encrypts `text` where it lies, then `more` from elsewhere to just behind it, and appends the tag.
    void seal(const Nonce& nonce, Bytes aad, MutableBytes text, Bytes more) const;
    // Gives whether the tag holds. The plaintext is written either way.
    bool open(const Nonce& nonce, Bytes aad, Bytes ciphertext, const std::byte* tag, std::byte* plaintext) const;

private:
    LockedBytes schedule_;
};

// CMAC (NIST SP 800-38B) of whole blocks, which is all that TSS needs.
class CmacKey {
public:
    explicit CmacKey(const Key& key);
    Block tag(Bytes blocks) const;

private:
    LockedBytes schedule_{16 * sizeof(Block)};
};

}  // namespace spindrift::tss
