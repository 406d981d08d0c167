#pragma once

#include <utility>
#include <vector>

#include "pds/settings.hpp"
#include "pds/window_layout.hpp"

namespace spindrift::pds {

// The target may choose the first PSN of a PDC, so that a copy of an old one opens nothing. Under TSS it always
// does. Without a key it does when the initiator's choice may have been used before.
//
// An offer is computed and not stored, so replayed packets use nothing up. The offers for one address and id walk
// through all 2^32 values from a secret place, a step for each period and two for each PDC that is accepted.
// Only the last two steps hold: an offer opens one PDC at most, and once it has been refused it stays refused.
class FreshStarts {
public:
    // The salt stands in for a secret where there are only accidents to guard against.
    FreshStarts(const Settings& settings, std::uint64_t salt)
        : secret_{settings.signer.secret_hash},
          salt_{salt},
          period_{std::max(settings.peer_timeout / 8, 4 * settings.base_rtt)},
          steps_((secret_ ? 16 : 1) * std::size_t{settings.connections}),
          taken_(settings.connections) {}

    // The target's side.
    wire::Psn offer(const IpAddress& initiator, std::uint16_t id, Time now) const {
        const std::uint64_t place = place_of(initiator, id, {});
        const auto steps = static_cast<std::uint32_t>(now.time_since_epoch() / period_) + steps_[slot_of(place)];
        return {static_cast<std::uint32_t>(place) + steps * kStep};
    }
    // Without a key the initiator may have a whole window out, which must fit the same pages under its new PSNs.
    wire::Psn aligned(wire::Psn offer, wire::Psn start) const {
        return secret_ ? offer : pds::page_start(offer) + pds::slot_of(start);
    }
    bool holds(wire::Psn start, wire::Psn offer) const {
        return start == aligned(offer, start) || start == aligned({offer.raw - kStep}, start);
    }
    void use_up(const IpAddress& initiator, std::uint16_t id) { steps_[slot_of(place_of(initiator, id, {}))] += 2; }

    // The initiator's side. If it gave up a PDC that never opened, the next under that id gets the same offer,
    // and must wait for another: packets of the first may still be on their way.
    bool take(const IpAddress& target, std::uint16_t id, wire::Psn offered) {
        const std::uint64_t mark = place_of(target, id, offered);
        return std::exchange(taken_[mark % taken_.size()], mark) != mark;
    }

private:
    static constexpr std::uint32_t kStep = 0x9e37'79b9;  // odd, and its multiples stay far apart

    std::uint64_t place_of(const IpAddress& address, std::uint16_t id, wire::Psn psn) const {
        if (!secret_) return address.hash(salt_ + (std::uint64_t{id} << 32 | psn.raw));
        std::array<std::byte, 32> input{};
        store_be(input.data(), std::uint64_t{id} << 32 | psn.raw);
        std::memcpy(&input[16], address.bytes().data(), address.bytes().size());
        return secret_(input);
    }
    std::size_t slot_of(std::uint64_t place) const { return (place >> 32) % steps_.size(); }

    const std::function<std::uint64_t(Bytes)>& secret_;
    std::uint64_t salt_;
    Duration period_;
    std::vector<std::uint32_t> steps_;
    std::vector<std::uint64_t> taken_;
};

}  // namespace spindrift::pds
