#pragma once

#include <utility>
#include <vector>

#include "base/address.hpp"
#include "base/time.hpp"
#include "tss/cipher.hpp"
#include "wire/psn.hpp"

namespace spindrift::engine {

// Under TSS the target chooses the first PSN of a connection, so that a recording of an old one opens nothing.
//
// An offer is computed and not stored, so replayed packets use nothing up. The offers for one address and id walk
// through all 2^32 values from a secret place, a step for each period and two for each connection that is accepted.
// Only the last two steps hold: an offer opens one connection at most, and once it has been refused it stays refused.
class FreshStarts {
public:
    FreshStarts(const tss::Key& secret, std::uint32_t connections, Duration period)
        : secret_{secret}, period_{period}, steps_(16 * std::size_t{connections}), taken_(connections) {}

    // The target's side.
    wire::Psn offer(const IpAddress& initiator, std::uint16_t id, Time now) const {
        const std::uint64_t place = place_of(initiator, id, {});
        const auto steps = static_cast<std::uint32_t>(now.time_since_epoch() / period_) + steps_[slot_of(place)];
        return {static_cast<std::uint32_t>(place) + steps * kStep};
    }
    static bool holds(wire::Psn start, wire::Psn offer) { return start == offer || start.raw == offer.raw - kStep; }
    void use_up(const IpAddress& initiator, std::uint16_t id) { steps_[slot_of(place_of(initiator, id, {}))] += 2; }

    // The initiator's side. If it gave up a connection that never opened, the next under that id gets the same offer,
    // and must wait for another: packets of the first may still be on their way.
    bool take(const IpAddress& target, std::uint16_t id, wire::Psn offered) {
        const std::uint64_t mark = place_of(target, id, offered);
        return std::exchange(taken_[mark % taken_.size()], mark) != mark;
    }

private:
    static constexpr std::uint32_t kStep = 0x9e37'79b9;  // odd, and its multiples stay far apart

    std::uint64_t place_of(const IpAddress& address, std::uint16_t id, wire::Psn psn) const {
        std::array<std::byte, 2 * sizeof(tss::Block)> input{};
        store_be(input.data(), std::uint64_t{id} << 32 | psn.raw);
        std::memcpy(&input[sizeof(tss::Block)], address.bytes().data(), address.bytes().size());
        return load_be<std::uint64_t>(secret_.tag(input).data());
    }
    std::size_t slot_of(std::uint64_t place) const { return (place >> 32) % steps_.size(); }

    tss::CmacKey secret_;
    Duration period_;
    std::vector<std::uint32_t> steps_;
    std::vector<std::uint64_t> taken_;
};

}  // namespace spindrift::engine
