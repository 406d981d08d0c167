#include <immintrin.h>
#include <intel-ipsec-mb.h>

#include <algorithm>
#include <cassert>
#include <memory>

#include "base/error.hpp"
#include "tss/cipher.hpp"
#include "tss/traces.hpp"

namespace spindrift::tss {
namespace {

// The direct API: functions without state, which any thread may call. A manager is needed only to choose them.
struct Functions {
    aes_gcm_pre_t prepare;
    aes_gcm_enc_dec_t encrypt;
    aes_gcm_enc_dec_t decrypt;
    aes_gcm_init_t begin;
    aes_gcm_enc_dec_update_t encrypt_part;
    aes_gcm_enc_dec_finalize_t finish;
    keyexp_t expand;
    cmac_subkey_gen_t cmac_subkeys;
};

Functions choose_functions() {
    const std::unique_ptr<IMB_MGR, void (*)(IMB_MGR*)> manager{alloc_mb_mgr(0), free_mb_mgr};
    if (!manager) throw std::bad_alloc{};
    if ((manager->features & IMB_CPUFLAGS_SSE) != IMB_CPUFLAGS_SSE) {
        throw InputError{"key-file needs a CPU with AES-NI and PCLMULQDQ, and this one lacks them"};
    }
    init_mb_mgr_auto(manager.get(), nullptr);
    return {manager->gcm256_pre,  manager->gcm256_enc,         manager->gcm256_dec,
            manager->gcm256_init, manager->gcm256_enc_update,  manager->gcm256_enc_finalize,
            manager->keyexp_256,  manager->cmac_subkey_gen_256};
}

const Functions& library() {
    static const Functions functions = choose_functions();
    return functions;
}

const std::uint8_t* raw(const std::byte* bytes) { return reinterpret_cast<const std::uint8_t*>(bytes); }
std::uint8_t* raw(std::byte* bytes) { return reinterpret_cast<std::uint8_t*>(bytes); }
__m128i load(const std::byte* block) { return _mm_loadu_si128(reinterpret_cast<const __m128i*>(block)); }

// Below this, a copy and one call cost less than four calls.
constexpr std::size_t kWorthNoCopy = 1024;

// A CMAC schedule has the round keys, and then the key of the last block.
constexpr std::size_t kRounds = 14;
constexpr std::size_t kLastBlockKeyAt = (kRounds + 1) * sizeof(Block);

}  // namespace

void require_cipher() { library(); }

// IPsec-MB 1.4 made its schedule larger and kept its library's name, so a build against 1.3 leaves room for that.
GcmKey::GcmKey() : schedule_{std::max<std::size_t>(sizeof(gcm_key_data), 1280)} {}

void GcmKey::set(const Key& key) { library().prepare(key.data(), reinterpret_cast<gcm_key_data*>(schedule_.data())); }

void GcmKey::seal(const Nonce& nonce, Bytes aad, MutableBytes text, Bytes more) const {
    const Functions& aes = library();
    const auto* key = reinterpret_cast<const gcm_key_data*>(schedule_.data());
    std::uint8_t* const start = raw(text.data());
    std::uint8_t* const tag = start + text.size() + more.size();
    gcm_context_data context;
    if (more.size() < kWorthNoCopy) {
        if (!more.empty()) std::memcpy(start + text.size(), more.data(), more.size());
        aes.encrypt(key, &context, start, start, text.size() + more.size(), raw(nonce.data()), raw(aad.data()),
                    aad.size(), tag, sizeof(Block));
        return;
    }
    aes.begin(key, &context, raw(nonce.data()), raw(aad.data()), aad.size());
    aes.encrypt_part(key, &context, start, start, text.size());
    aes.encrypt_part(key, &context, start + text.size(), raw(more.data()), more.size());
    aes.finish(key, &context, tag, sizeof(Block));
}

bool GcmKey::open(const Nonce& nonce, Bytes aad, Bytes ciphertext, const std::byte* tag, std::byte* plaintext) const {
    gcm_context_data context;
    Block right;
    library().decrypt(reinterpret_cast<const gcm_key_data*>(schedule_.data()), &context, raw(plaintext),
                      raw(ciphertext.data()), ciphertext.size(), raw(nonce.data()), raw(aad.data()), aad.size(),
                      raw(right.data()), right.size());
    return same_tag(right.data(), tag);
}

CmacKey::CmacKey(const Key& key) {
    const WipeTraces wipe;
    alignas(16) Secret<240> unused;
    library().expand(key.data(), schedule_.data(), unused.data());
    library().cmac_subkeys(schedule_.data(), schedule_.data() + kLastBlockKeyAt, unused.data());
}

// The library's direct API makes CMAC's keys, but runs CMAC only as a job, on a large manager for each thread.
[[gnu::target("aes")]] Block CmacKey::tag(Bytes blocks) const {
    assert(!blocks.empty() && blocks.size() % sizeof(Block) == 0);
    __m128i state = _mm_setzero_si128();
    for (; !blocks.empty(); blocks = blocks.subspan(sizeof(Block))) {
        state ^= load(blocks.data()) ^ load(schedule_.data());
        if (blocks.size() == sizeof(Block)) state ^= load(schedule_.data() + kLastBlockKeyAt);
        for (std::size_t round = 1; round < kRounds; ++round) {
            state = _mm_aesenc_si128(state, load(schedule_.data() + round * sizeof(Block)));
        }
        state = _mm_aesenclast_si128(state, load(schedule_.data() + kRounds * sizeof(Block)));
    }
    return std::bit_cast<Block>(state);
}

}  // namespace spindrift::tss
