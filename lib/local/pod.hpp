#pragma once

#include "base/hash_index.hpp"
#include "base/rate_limit.hpp"
#include "local/pdc.hpp"

namespace spindrift::local {

// PDC ids fit UFH_16. Endpoints at one address divide them, and ordinary UET keeps to those above.
inline constexpr std::uint16_t kLastId = wire::kUfh16MaxId;

// A finished frame without user data, waiting for a transmit slot.
struct Reply {
    std::uint32_t length;
    std::array<std::byte, wire::Framer::kMaxOverhead + 48> frame;
};

// One endpoint's state on the Unified Local profile. Like the engine around it, it has no I/O and no clock. Its
// behaviour is in the files beside this one: inbound and outbound are its edges, sender and receiver the two
// directions of RODL, packer and executor those of the messages, and lifecycle opens and closes.
struct Pod : Shared {
    Pod(Config chosen, const Shared& shared, Host& owner);

    bool contains(const IpAddress& peer) const;
    Carrier carrier_to(const IpAddress& peer) const;
    wire::Format format_of(Carrier carrier) const;
    Path path_to(const IpAddress& peer, Carrier carrier);

    Pdc* find(std::uint32_t id) const { return id - first_id < by_id.size() ? by_id[id - first_id] : nullptr; }
    std::uint64_t hash(const Address& peer) const { return peer.ip.hash(salt + peer.endpoint); }
    // The visitor gives true to stop at a PDC.
    template <typename Visitor>
    Pdc* find_with(const Address& peer, Visitor stop) const {
        return by_peer.find(hash(peer), [&](Pdc& each) { return each.peer == peer && stop(each); });
    }

    // Addresses share these counts by a salted hash.
    std::uint32_t& inbound_from(const IpAddress& source) {
        return inbound_by_source[source.hash(salt) % inbound_by_source.size()];
    }

    bool has_request() const { return ready_classes != 0; }
    bool wants_transmit() const { return has_request() || !ack_pending.empty() || !replies.empty(); }
    unsigned top_class() const { return static_cast<unsigned>(std::bit_width(ready_classes)) - 1; }
    Time next_deadline() const { return std::min(recovery_timers.next(), idle_timers.next()); }
    // `make` takes a buffer and gives the frame's length.
    template <typename Make>
    void reply(Make make) {
        if (replies.full()) {
            ++counters.replies_suppressed;
            return;
        }
        Reply& next = replies.push();
        next.length = make(next.frame.data());
    }

    // Where the operations to a peer in a class went last: null for a peer outside the pod.
    struct Recent {
        std::uint64_t tag = ~std::uint64_t{0};
        Pdc* pdc = nullptr;
    };
    static std::uint64_t tag_of(spindrift_peer peer, std::uint64_t traffic_class) { return peer | traffic_class << 32; }
    Recent& recent_for(spindrift_peer peer, unsigned traffic_class) {
        return recent[(peer + 61 * traffic_class) % recent.size()];
    }

    const Config config;
    Host& host;
    Random random;
    const std::uint64_t salt;
    const std::uint32_t first_id;
    const std::uint16_t own_short_address;
    const std::uint32_t shared_packets;  // beyond these, each PDC can still have one in each direction
    bool shut = false;
    bool answers_next = true;
    unsigned ready_classes = 0;
    std::uint32_t inbound = 0;  // PDCs that peers opened
    std::uint32_t next_id = 0;
    std::uint32_t next_to_evict = 0;
    RateLimit<1000, 4096> stray_replies;

    std::vector<Pdc*> by_id;
    Pool<Pdc> pdcs;
    HashIndex<Pdc, &Pdc::next_in_bucket> by_peer;
    Pool<Sent> sent;
    Pool<Answers> answers;
    Fifo<Reply> replies;
    std::array<List<Pdc, &Pdc::ready>, SPINDRIFT_TRAFFIC_CLASSES> ready;
    List<Pdc, &Pdc::ack_pending> ack_pending;
    List<Pdc, &Pdc::unconfirmed> unconfirmed;  // the oldest first
    Timers<Pdc, &Pdc::recovery_timer> recovery_timers;
    Timers<Pdc, &Pdc::idle_timer> idle_timers;
    std::array<Recent, 256> recent;
    std::array<std::uint32_t, 256> inbound_by_source{};
};

// What the envelope says of a packet whose CRC or tag holds.
struct Arrival {
    IpAddress source;
    Carrier carrier;
    std::uint8_t dscp;
    std::optional<tss::Origin> origin;
    Time earliest;  // that it can have arrived
    Time now;
};

}  // namespace spindrift::local
