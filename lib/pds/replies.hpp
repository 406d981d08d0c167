#pragma once

#include "base/counters.hpp"
#include "base/fifo.hpp"
#include "base/rate_limit.hpp"
#include "pds/peer.hpp"
#include "pds/settings.hpp"
#include "wire/framer.hpp"
#include "wire/local_framer.hpp"
#include "wire/opening.hpp"
#include "wire/packet_ring.hpp"

namespace spindrift::pds {

struct Recipient {
    PeerAddress address;
    wire::RingWriter* ring = nullptr;  // null for the network
};

// A finished frame without user data. One of no length holds the description of a RUDI read's data instead.
struct Reply {
    static constexpr std::size_t kLargest = 200;

    Recipient to;
    std::uint32_t length;
    std::uint16_t entropy;
    bool in_clear;  // even under TSS
    std::array<std::byte, kLargest> frame;
};

inline wire::Route route_to(const Settings& settings, const IpAddress& peer) {
    return {settings.mac, settings.next_hop, settings.vlan, settings.address, peer};
}

inline wire::Framer framer_to(const Settings& settings, const PeerAddress& peer,
                              std::optional<wire::Protection> protection = {}) {
    wire::Format format = wire::format_towards(settings.format, peer.endpoint);
    format.protection = protection.value_or(format.protection);
    return {route_to(settings, peer.ip), format};
}

inline wire::Framer framer_to(const Settings& settings, const Recipient& to) {
    if (to.ring == nullptr) return framer_to(settings, to.address);
    return {{.source = settings.address, .destination = to.address.ip}, wire::shared_memory_format(settings.format)};
}

// Of an opening packet, or of one without a PDC.
inline PeerAddress sender_of(const IpAddress& source, const wire::Packet& packet) {
    if (!wire::says_extended(packet)) return {.ip = source, .index = PeerAddress::kUntoldIndex};
    return {.ip = source, .endpoint = sending_endpoint(packet), .life = sending_life(packet)};
}

// The ACKs, NACKs and control packets that wait for a transmit slot. None is kept or resent. A full queue drops them,
// and the protocol recovers as from any loss.
class Replies {
public:
    Replies(const Settings& settings, Counters& counters) : settings_{settings}, counters_{counters} {}

    bool empty() const { return queue_.empty(); }
    bool is_half_full() const { return queue_.size() >= kCapacity / 2; }
    const Reply& front() const { return queue_.front(); }
    void pop() { queue_.pop(); }
    void drop_for(const wire::RingWriter* ring);
    // `make` takes a buffer and gives the frame's length. False if there is no room.
    template <typename Make>
    [[gnu::always_inline]] bool add(const Recipient& to, std::uint16_t entropy, Make make, bool in_clear = false) {
        if (queue_.full()) [[unlikely]] {
            ++counters_.replies_suppressed;
            return false;
        }
        Reply& reply = queue_.push();
        reply.to = to;
        reply.entropy = entropy;
        reply.in_clear = in_clear;
        reply.length = make(reply.frame.data());
        return true;
    }

    void add_control(const Recipient& to, const wire::Framer& framer, const wire::Control& control, wire::Stamp stamp);
    // A reflection that is not zero takes the CSIG tag of the packet back.
    void add_nack(const Recipient& to, const wire::Framer& framer, wire::Nack nack, std::uint16_t entropy,
                  std::uint64_t reflection = 0);

    // The rest answer packets that match no PDC. Their source is unproven, so these are limited in rate.
    bool may_answer_stray(const IpAddress& source, Time now, bool trimmed = false);
    void refuse_stray(const wire::Envelope& envelope, wire::NackCode code, Time now, std::uint32_t payload = 0,
                      std::uint8_t vendor_code = 0);

    // So that a peer whose `crc` or `key-file` differs from ours can say so in its status: mismatch.cpp.
    // The first is for an end without a CRC, and gives whether the frame had one.
    bool refuse_opening_with_crc(const wire::Envelope& envelope, Time now);
    void answer_if_without_crc(const wire::Envelope& envelope, Time now);
    void hint_at_key(const wire::Envelope& envelope, Time now);

private:
    void refuse_crc(const wire::Envelope& envelope, Bytes body, wire::Protection theirs, Time now);

    static constexpr std::uint32_t kCapacity = 2048;

    Fifo<Reply> queue_{kCapacity};
    const Settings& settings_;
    Counters& counters_;
    // Those to trimmed packets, which anyone can forge, cannot crowd out the others. The burst is generous, because an
    // incast gets thousands of opening packets trimmed.
    RateLimit<200, 32768> strays_, trimmed_strays_;
    RateLimit<10'000'000, 16> hints_;
};

}  // namespace spindrift::pds
