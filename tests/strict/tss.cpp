#include "tss.hpp"

#include <openssl/evp.h>

#include <memory>
#include <stdexcept>

namespace strict {
namespace {

constexpr size_t header_at = 12, icv_size = 16;
constexpr int oldest_epoch = 16, most_bad_icvs = 1000;

void must(bool worked) {
    if (!worked) throw std::runtime_error("OpenSSL failed");
}

// The GCM key, then the IV mask.
Bytes key_and_mask(const Domain& domain, uint32_t source, uint64_t tsc) {
    if (!domain.cluster) {
        Bytes material(domain.key.begin(), domain.key.end());
        material.resize(44);
        return material;
    }
    Bytes material(48);
    for (uint8_t block = 0; block < 3; ++block) {
        Bytes input = {static_cast<uint8_t>(block + 1), 'U', '1', 0};
        append(input, tsc >> 48, 2);
        append(input, (tsc & domain.rekey_mask) >> domain.rekey_shift, 4);
        append(input, source, 4);
        append(input, 44 * 8, 2);
        must(EVP_Q_mac(nullptr, "CMAC", nullptr, "AES-256-CBC", nullptr, domain.key.data(), domain.key.size(),
                       input.data(), input.size(), &material.at(size_t{16} * block), 16, nullptr));
    }
    return material;
}

// Works on `text` in place. Sealing fills in `icv`; opening returns whether it is right.
bool gcm(bool sealing, const Domain& domain, uint32_t source, uint64_t tsc, View aad, Bytes& text, Bytes& icv) {
    const Bytes material = key_and_mask(domain, source, tsc);
    Bytes iv;
    append(iv, source, 4);
    append(iv, tsc, 8);
    for (size_t i = 0; i < iv.size(); ++i) iv[i] ^= material[32 + i];

    const std::unique_ptr<EVP_CIPHER_CTX, void (*)(EVP_CIPHER_CTX*)> owner(EVP_CIPHER_CTX_new(), EVP_CIPHER_CTX_free);
    EVP_CIPHER_CTX* context = owner.get();
    int size = 0;
    must(context && EVP_CipherInit_ex(context, EVP_aes_256_gcm(), nullptr, material.data(), iv.data(), sealing));
    must(EVP_CipherUpdate(context, nullptr, &size, aad.data(), static_cast<int>(aad.size())));
    must(EVP_CipherUpdate(context, text.data(), &size, text.data(), static_cast<int>(text.size())));
    if (!sealing) must(EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_GCM_SET_TAG, icv_size, icv.data()));
    if (EVP_CipherFinal_ex(context, text.data(), &size) <= 0) return false;
    if (sealing) must(EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_GCM_GET_TAG, icv_size, icv.data()));
    return true;
}

}  // namespace

size_t Tss::overhead() const { return (domain_.ssi ? 16 : 12) + icv_size; }

void Tss::seal(Bytes& packet, View plaintext) {
    const uint64_t tsc = uint64_t{domain_.epoch} << 48 | counter_++;
    append(packet, domain_.ssi ? 0x0C : 0x08, 1);
    append(packet, domain_.sdi, 3);
    if (domain_.ssi) append(packet, *domain_.ssi, 4);
    append(packet, tsc, 8);
    Bytes text(plaintext.begin(), plaintext.end()), icv(icv_size);
    must(gcm(true, domain_, domain_.ssi.value_or(load(packet, 0, 4)), tsc, packet, text, icv));
    packet.insert(packet.end(), text.begin(), text.end());
    packet.insert(packet.end(), icv.begin(), icv.end());
}

std::string Tss::open(View packet, Bytes& plaintext) {
    if (bad_icvs_ > most_bad_icvs) return "the domain has stopped after too many bad ICVs";
    if (((packet[header_at] & 0x04) != 0) != domain_.ssi.has_value()) return "tss.sp contradicts the domain";
    if (packet.size() <= header_at + overhead()) return "a secured packet is cut short";
    if (load(packet, header_at + 1, 3) != domain_.sdi) return "unknown SDI";

    const size_t text_at = header_at + overhead() - icv_size;
    const auto source = static_cast<uint32_t>(load(packet, domain_.ssi ? header_at + 4 : 0, 4));
    const uint64_t tsc = load(packet, text_at - 8, 8);
    if (static_cast<int16_t>(domain_.epoch - (tsc >> 48)) > oldest_epoch) return "the epoch is too old";

    const View text = packet.first(packet.size() - icv_size).subspan(text_at), tag = packet.last(icv_size);
    plaintext.assign(text.begin(), text.end());
    Bytes icv(tag.begin(), tag.end());
    if (!gcm(false, domain_, source, tsc, packet.first(text_at), plaintext, icv)) {
        ++bad_icvs_;
        return "bad ICV";
    }
    const uint64_t mark = load(icv, 0, 8);
    return icvs_.try_emplace({source, tsc}, mark).first->second == mark ? "" : "two packets share an IV";
}

}  // namespace strict
