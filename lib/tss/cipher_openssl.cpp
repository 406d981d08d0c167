// OpenSSL keeps its key schedules in ordinary memory. So keys stay in ours, and it has one only during a call.
#include <openssl/evp.h>
#include <pthread.h>

#include <cstdlib>

#include "base/error.hpp"
#include "tss/cipher.hpp"
#include "tss/traces.hpp"

namespace spindrift::tss {
namespace {

const unsigned char* raw(const std::byte* bytes) { return reinterpret_cast<const unsigned char*>(bytes); }
unsigned char* raw(std::byte* bytes) { return reinterpret_cast<unsigned char*>(bytes); }

// Nothing may be sent after a failure, which only a lack of memory causes.
void require(bool done) {
    if (!done) std::abort();
}

// Neither OpenSSL nor the main thread's context is ever cleaned up: a static node closes after main().
struct Library {
    Library() {
        OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr);
        gcm = EVP_CIPHER_fetch(nullptr, "AES-256-GCM", nullptr);
        if (gcm == nullptr) throw InputError{"key-file needs AES-256-GCM, which OpenSSL's configuration leaves out"};
        require(pthread_key_create(
                    &contexts, [](void* context) { EVP_CIPHER_CTX_free(static_cast<EVP_CIPHER_CTX*>(context)); }) == 0);
    }

    EVP_CIPHER* gcm;
    pthread_key_t contexts{};
};

const Library& library() {
    static const Library only;
    return only;
}

// This thread's context, keyed for one packet.
class Pass {
public:
    Pass(const std::byte* key, const Nonce& nonce, Bytes aad, bool encrypts)
        : context_{static_cast<EVP_CIPHER_CTX*>(pthread_getspecific(library().contexts))} {
        if (context_ == nullptr) {
            context_ = EVP_CIPHER_CTX_new();
            require(context_ != nullptr &&
                    EVP_CipherInit_ex2(context_, library().gcm, nullptr, nullptr, 1, nullptr) == 1 &&
                    pthread_setspecific(library().contexts, context_) == 0);
        }
        require(EVP_CipherInit_ex2(context_, nullptr, raw(key), raw(nonce.data()), encrypts ? 1 : 0, nullptr) == 1);
        add(aad, nullptr);
    }
    Pass(const Pass&) = delete;
    Pass& operator=(const Pass&) = delete;
    ~Pass() {
        constexpr std::array<unsigned char, sizeof(Key)> kNoKey{};
        require(EVP_CipherInit_ex2(context_, nullptr, kNoKey.data(), kNoKey.data(), 1, nullptr) == 1);
    }

    void add(Bytes from, std::byte* to) const {
        int size = static_cast<int>(from.size());
        require(from.empty() || EVP_CipherUpdate(context_, raw(to), &size, raw(from.data()), size) == 1);
    }
    bool finish() const {
        int size = 0;
        Block nothing;
        return EVP_CipherFinal_ex(context_, raw(nothing.data()), &size) == 1;
    }
    void pass_tag(int direction, std::byte* tag) const {
        require(EVP_CIPHER_CTX_ctrl(context_, direction, sizeof(Block), tag) == 1);
    }

private:
    EVP_CIPHER_CTX* context_;
};

}  // namespace

void require_cipher() { library(); }

GcmKey::GcmKey() : schedule_{sizeof(Key)} {}

void GcmKey::set(const Key& key) { std::memcpy(schedule_.data(), key.data(), sizeof key); }

void GcmKey::seal(const Nonce& nonce, Bytes aad, MutableBytes text, Bytes more) const {
    const Pass pass{schedule_.data(), nonce, aad, true};
    pass.add(text, text.data());
    pass.add(more, text.data() + text.size());
    require(pass.finish());
    pass.pass_tag(EVP_CTRL_AEAD_GET_TAG, text.data() + text.size() + more.size());
}

bool GcmKey::open(const Nonce& nonce, Bytes aad, Bytes ciphertext, const std::byte* tag, std::byte* plaintext) const {
    const Pass pass{schedule_.data(), nonce, aad, false};
    pass.add(ciphertext, plaintext);
    pass.pass_tag(EVP_CTRL_AEAD_SET_TAG, const_cast<std::byte*>(tag));  // which it only reads
    return pass.finish();
}

CmacKey::CmacKey(const Key& key) {
    require_cipher();
    const WipeTraces wipe;
    std::memcpy(schedule_.data(), key.data(), sizeof key);
}

Block CmacKey::tag(Bytes blocks) const {
    Block tag;
    require(EVP_Q_mac(nullptr, "CMAC", nullptr, "AES-256-CBC", nullptr, schedule_.data(), sizeof(Key),
                      raw(blocks.data()), blocks.size(), raw(tag.data()), tag.size(), nullptr) != nullptr);
    return tag;
}

}  // namespace spindrift::tss
