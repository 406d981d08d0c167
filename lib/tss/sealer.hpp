#pragma once

#include "tss/keyring.hpp"
#include "tss/origin.hpp"

namespace spindrift::tss {

// Encrypts one sender's frames. The sequence number rises with every frame, through every change of keys, and its
// counter carries into its epoch. A sender that starts at a random origin thus needs no memory of its earlier lives.
class Sealer {
public:
    Sealer(const Keyring& keys, const IpAddress& address, Origin first) : address_{address}, next_{first} { use(keys); }
    Sealer(const Sealer&) = delete;  // a copy would repeat nonces
    Sealer& operator=(const Sealer&) = delete;

    void use(const Keyring& keys);

    // Takes a frame from a wire::Framer for TSS, which leaves three gaps: the TSS header, the payload and the tag.
    void seal(MutableBytes frame, Bytes payload);

private:
    const Keyring* keys_ = nullptr;
    IpAddress address_;
    Origin next_;
    PacketKey key_;
};

}  // namespace spindrift::tss
