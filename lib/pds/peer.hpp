#pragma once

#include "base/address.hpp"
#include "base/time.hpp"

namespace spindrift::pds {

struct PeerAddress {
    static constexpr std::uint16_t kNoIndex = 0xffff;
    static constexpr std::uint16_t kUntoldIndex =
        0xfffe;  // of a standard peer that calls: we learn only its IP address

    IpAddress ip;
    std::uint16_t endpoint = 0;      // 12 bits
    std::uint16_t index = kNoIndex;  // the resource index, which only a standard peer's address has
    std::uint32_t life = 0;          // zero for whoever is there: see wire/opening.hpp

    bool has_index() const { return index != kNoIndex; }
    PeerAddress place() const { return {ip, endpoint}; }
    std::uint64_t hash(std::uint64_t salt) const { return ip.hash(salt + (has_index() ? 0 : endpoint)); }
    friend bool operator==(const PeerAddress&, const PeerAddress&) = default;
};

struct Ccc;

// What PDS knows of a remote endpoint, also while there is no PDC with it.
struct Peer {
    // What the program has had to do with it, which decides how long it is kept.
    enum class Known : std::uint8_t {
        no,     // it called us, and is forgotten with its last PDC
        shown,  // in a completion: it gives way when the table is full
        used,   // in a post: the same, but after those that were only shown
        named,  // by its address or in a receive: for good
    };

    void know(Known how) { known = std::max(known, how); }

    PeerAddress address;
    Time alive_by = kNever;  // the earliest time at which we know it to have run
    Ccc* cccs = nullptr;     // a list
    Known known = Known::no;
    bool has_our_key : 1 = false;  // it has sent an authentic packet, and has not timed out since
    bool in_pod : 1 = false;       // it is reached by the Unified Local profile
    bool gone : 1 = false;         // its life has ended, or the program has removed it
    bool standard : 1 = false;     // it keeps to UET, without Spindrift's extensions: see standard_peers.cpp
};

}  // namespace spindrift::pds
