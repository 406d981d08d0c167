#pragma once

#include <memory>
#include <optional>

#include "tss/locked.hpp"
#include "tss/secret.hpp"

namespace spindrift::tss {

enum class Mode : std::uint8_t {
    direct,   // every member encrypts with the domain's key
    cluster,  // each sender encrypts with a key derived from it
};

struct Association {
    Key key;
    IvMask iv_mask;  // in cluster mode it is derived instead

    friend bool operator==(const Association&, const Association&) = default;
};

// A secure domain: what its members agree on.
struct Domain {
    std::uint32_t id = 1;  // 24 bits, not zero
    Mode mode = Mode::cluster;
    bool source_ids = true;  // whether packets carry one; if not, the IP address stands in
    // A sender's derived key changes whenever these bits of its sequence number do: every 2^32 packets.
    std::uint64_t rekey_mask = 0xffff'0000'0000;
    std::uint8_t rekey_shift = 32;
    std::optional<std::uint16_t> epoch;  // for members that refuse any other; otherwise each sender draws its own

    // Both are accepted, so that keys can change under traffic.
    std::array<std::optional<Association>, 2> associations;
    std::uint8_t send_with = 0;

    // Whether too few bits of a nonce are the sender's to draw for chance to keep senders apart.
    bool has_few_nonces() const { return !source_ids || epoch; }

    std::uint32_t rekey_word(std::uint64_t sequence) const {
        return static_cast<std::uint32_t>((sequence & rekey_mask) >> rekey_shift);
    }

    friend bool operator==(const Domain&, const Domain&) = default;
};

using DomainPtr = std::shared_ptr<const Domain>;

inline DomainPtr locked_copy(const Domain& domain) {
    const auto memory = std::make_shared<LockedBytes>(sizeof(Domain));
    return {memory, new (memory->data()) Domain{domain}};  // the memory wipes itself, so no destructor is needed
}

}  // namespace spindrift::tss
