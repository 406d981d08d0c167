#pragma once

#include "base/hash_index.hpp"
#include "base/pool.hpp"
#include "pds/fragments.hpp"

namespace spindrift::pds {

// Copies of requests that must not be executed before those with lower PSNs, and that their senders cannot be asked
// to repeat. They are not acknowledged meanwhile, so one that finds no room is simply lost.
class EarlyPackets {
public:
    struct Packet {
        Packet() {}  // NOLINT: leaves the bytes unset, so that only those in use take memory

        const Pdc* pdc;
        Packet* next_in_bucket;
        Trigger trigger;
        std::uint32_t nominal_size;
        std::uint32_t length;
        std::array<std::byte, kLargestFrame> body;
    };

    std::uint32_t size() const { return pool_.size(); }

    Packet* find(const Pdc& pdc, Psn psn) const {
        return index_.find(hash(pdc, psn),
                           [&](const Packet& each) { return each.pdc == &pdc && each.trigger.psn == psn; });
    }

    Packet* add(const Pdc& pdc, const Trigger& trigger) {
        Packet* const packet = pool_.acquire();
        if (packet == nullptr) return nullptr;
        packet->pdc = &pdc;
        packet->trigger = trigger;
        index_.insert(hash(pdc, trigger.psn), *packet);
        return packet;
    }

    void remove(Packet& packet) {
        index_.remove(hash(*packet.pdc, packet.trigger.psn), packet);
        pool_.release(packet);
    }

    void remove_all(const Pdc& pdc) {
        pool_.for_each([&](Packet& packet) {
            if (packet.pdc == &pdc) remove(packet);
        });
    }

private:
    static constexpr std::uint32_t kCapacity = 1024;

    static std::uint64_t hash(const Pdc& pdc, Psn psn) { return mix_bits(pdc.id()) + psn.raw; }

    Pool<Packet> pool_{kCapacity};
    HashIndex<Packet, &Packet::next_in_bucket> index_{kCapacity};
};

}  // namespace spindrift::pds
