#pragma once

#include <functional>

#include "tss/keyring.hpp"

namespace spindrift::tss {

using wire::Origin;
using ReserveCounters = std::function<std::uint64_t()>;  // as in counter_file.hpp

// Encrypts one sender's frames. The sequence number rises with every frame, through every change of keys, and its
// counter carries into its epoch. A sender that starts at a random origin thus needs no memory of its earlier lives.
// The copy in a forked child leaps ahead by a random amount, and so repeats no nonce of its parent's.
//
// Given a way to reserve counters, it uses only those, under the domain's epoch.
class Sealer {
public:
    Sealer(const Keyring& keys, const IpAddress& address, Origin first, ReserveCounters reserve_counters = {});
    Sealer(const Sealer&) = delete;  // a copy would repeat nonces
    Sealer& operator=(const Sealer&) = delete;

    void use(const Keyring& keys);

    // Takes a frame from a wire::Framer for TSS, which leaves three gaps: the TSS header, the payload and the tag.
    void seal(MutableBytes frame, Bytes payload);

private:
    void reserve();
    bool move_on();

    const Keyring* keys_ = nullptr;
    IpAddress address_;
    Origin next_;
    ReserveCounters reserve_;
    std::uint64_t left_ = UINT64_MAX;  // of the sequence numbers that are ours
    unsigned forks_;                   // behind this process, when it last sealed
    PacketKey key_;
};

}  // namespace spindrift::tss
