#pragma once

#include "base/address.hpp"
#include "base/time.hpp"

namespace spindrift::pds {

struct PeerAddress {
    IpAddress ip;
    std::uint16_t endpoint = 0;  // 12 bits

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

    [[no_unique_address]] PeerAddress address;  // so that the next three fill its padding
    Known known = Known::no;
    bool has_our_key = false;  // it has sent an authentic packet, and has not timed out since
    bool in_pod = false;       // it is reached by the Unified Local profile
    Time alive_by = kNever;    // the earliest time at which we know it to have run
    Ccc* cccs = nullptr;       // a list
};

}  // namespace spindrift::pds
