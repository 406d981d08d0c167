#pragma once

#include <algorithm>
#include <vector>

#include "base/hash_index.hpp"
#include "base/pool.hpp"
#include "pds/fragments.hpp"

namespace spindrift::pds {

// Copies of requests that must not be executed before those with lower PSNs, and that their senders cannot be asked
// to repeat. They are not acknowledged meanwhile, so one that finds no room is simply lost.
class EarlyPackets {
public:
    struct Packet {
        const Pdc* pdc;
        Packet* next_in_bucket;
        Trigger trigger;
        std::uint32_t nominal_size;
        std::vector<std::byte> body;
    };

    std::uint32_t size() const { return pool_.size(); }

    Packet* find(const Pdc& pdc, Psn psn) const {
        return index_.find(hash(pdc, psn),
                           [&](const Packet& each) { return each.pdc == &pdc && each.trigger.psn == psn; });
    }

    bool add(const Pdc& pdc, const Trigger& trigger, std::uint32_t nominal_size, Bytes headers, Bytes payload) {
        const std::size_t size = headers.size() + payload.size();
        if (pool_.full() || bytes_ + size > kMostBytes) return false;
        Packet& packet = *pool_.acquire(&pdc, nullptr, trigger, nominal_size, std::vector<std::byte>(size));
        std::ranges::copy(payload, std::ranges::copy(headers, packet.body.begin()).out);
        bytes_ += size;
        index_.insert(hash(pdc, trigger.psn), packet);
        return true;
    }

    void remove(Packet& packet) {
        bytes_ -= packet.body.size();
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
    static constexpr std::size_t kMostBytes = std::size_t{512} << 10;

    static std::uint64_t hash(const Pdc& pdc, Psn psn) { return mix_bits(pdc.id()) + psn.raw; }

    std::size_t bytes_ = 0;
    Pool<Packet> pool_{kCapacity};
    HashIndex<Packet, &Packet::next_in_bucket> index_{kCapacity};
};

}  // namespace spindrift::pds
