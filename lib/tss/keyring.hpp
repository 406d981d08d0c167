#pragma once

#include "base/address.hpp"
#include "tss/cipher.hpp"
#include "tss/domain.hpp"
#include "wire/tss.hpp"

namespace spindrift::tss {

// Names the key of a packet.
struct KeyName {
    IpAddress sender;  // a source id is held as if it were an IPv4 address
    std::uint32_t rekey = 0;
    std::uint16_t epoch = 0;
    std::uint8_t association = 0;

    friend bool operator==(const KeyName&, const KeyName&) = default;
};

struct PacketKey {
    KeyName name;
    IvMask iv_mask;
    GcmKey cipher;
};

// A domain with its keys expanded: what sealing and opening have in common.
class Keyring {
public:
    explicit Keyring(const Domain& domain);  // throws InputError

    const Domain& domain() const { return *domain_; }
    bool has(std::uint8_t association) const { return domain_->associations[association].has_value(); }

    KeyName name_of(const wire::Tss& header, const IpAddress& source) const {
        if (domain_->mode == Mode::direct) return {.association = header.association};
        return {header.has_source_id ? IpAddress::v4(header.source_id) : source, domain_->rekey_word(header.sequence),
                static_cast<std::uint16_t>(header.sequence >> 48), header.association};
    }
    void make(const KeyName& name, PacketKey& out) const;

    // Direct mode has nothing to tell senders apart by, if their addresses are too long for the nonce.
    bool can_name(const IpAddress& source) const {
        return domain_->source_ids || source.is_v4() || domain_->mode == Mode::cluster;
    }

    static Nonce nonce_of(const wire::Tss& header, const IpAddress& source, const PacketKey& key) {
        const std::uint32_t sender = header.has_source_id ? header.source_id
                                     : source.is_v4()     ? load_be<std::uint32_t>(source.bytes().data())
                                                          : header.domain;
        Nonce nonce;
        store_be(nonce.data(), sender ^ load_be<std::uint32_t>(key.iv_mask.data()));
        store_be(nonce.data() + 4, header.sequence ^ load_be<std::uint64_t>(key.iv_mask.data() + 4));
        return nonce;
    }

    // A CNP has room for a tag and none for a nonce, so it gets a CMAC of whole blocks, under a key of its own.
    Block cnp_tag(Bytes claim) const { return cnp_keys_[domain_->send_with]->tag(claim); }
    bool cnp_tag_holds(Bytes claim, const std::byte* tag) const;

private:
    DomainPtr domain_;
    std::array<std::optional<CmacKey>, 2> domain_keys_;
    std::array<std::optional<CmacKey>, 2> cnp_keys_;
};

}  // namespace spindrift::tss
