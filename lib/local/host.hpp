#pragma once

#include <array>
#include <optional>
#include <vector>

#include "ses/initiator.hpp"
#include "ses/regions.hpp"
#include "wire/framer.hpp"

// What the Unified Local profile needs of the endpoint that it is a part of.
namespace spindrift::local {

struct Address {
    IpAddress ip;
    std::uint16_t endpoint = 0;

    friend bool operator==(const Address&, const Address&) = default;
};

struct TrafficClass {
    std::uint8_t dscp;
    bool carried;  // otherwise our operations in it travel as ordinary UET
};

struct Config {
    wire::Route route;            // its destination is not used
    wire::Format format;          // of the endpoint's ordinary UET
    std::vector<IpPrefix> peers;  // empty for all
    bool port_carries_ufh;
    std::uint16_t endpoints;
    std::array<TrafficClass, SPINDRIFT_TRAFFIC_CLASSES> classes;
    std::uint8_t control_dscp;
    Duration base_rtt;
    Duration idle_timeout;
    std::uint32_t psns_per_connection;
    std::uint64_t seed;
};

// Both transports work on the same operations, regions and completions, so fences and counters span them.
struct Shared {
    const ses::Settings& settings;
    ses::Initiator& initiator;
    const ses::Regions& regions;
    ses::Completions& completions;
    Counters& counters;
    ses::Timelines* timelines;  // null unless operations are explained
};

class Host {
public:
    Host() = default;
    Host(const Host&) = delete;
    Host& operator=(const Host&) = delete;
    virtual ~Host() = default;

    virtual bool allows(const IpAddress& source) const = 0;
    virtual void note_bad_key(const IpAddress& source, Time now) = 0;
    virtual bool may_try_key(const IpAddress& source, Time now) const = 0;
    // Gives the name under which the user is to hear of a peer, or nothing if there is no room for it.
    virtual std::optional<spindrift_peer> introduce(const Address& peer) = 0;

    // Only under TSS. Takes a frame that is complete but for its TSS header and tag.
    virtual void encrypt(MutableBytes frame) = 0;
    // Whether the peer's silence is probably owed to the keys. `answered` says that it has ever been heard.
    virtual bool keys_differ(const Address& peer, bool answered, Time last_heard) const = 0;
    // A PDC has failed for the peer's silence, and the operations of others need not wait as long again.
    virtual void on_silence(const Address& peer, spindrift_status status, Time now) = 0;
};

}  // namespace spindrift::local
