#include "port/neighbour_port.hpp"

#include <fmt/core.h>

#include <thread>

#include "base/error.hpp"

namespace spindrift::port {
namespace {

using namespace std::chrono_literals;

class NeighbourPort final : public PortLayer {
public:
    NeighbourPort(std::unique_ptr<Port> lower, NeighbourConfig config)
        : PortLayer{std::move(lower)}, neighbours_{std::move(config)} {}

    std::span<const RxPacket> receive(Time now) override {
        std::span<const RxPacket> burst = lower().receive(now);
        if (std::ranges::any_of(burst, wire::is_for_neighbours, &RxPacket::frame)) [[unlikely]]
            burst = sift(burst, now);
        if (neighbours_.wants_transmit()) [[unlikely]]
            flush(now);
        return burst;
    }

    std::span<TxSlot> lend() override { return lent_ = lower().lend(); }

    void transmit(std::size_t count, Time now) override {
        std::size_t kept = 0;
        for (const TxSlot& slot : lent_.first(count)) {
            if (!neighbours_.address({slot.data, slot.length}, now)) continue;
            // The buffers are the lower port's and keep their order, so a gap is closed by copying.
            if (TxSlot& gap = lent_[kept++]; &gap != &slot) {
                std::memcpy(gap.data, slot.data, slot.length);
                gap = {gap.data, slot.length, slot.payload};
            }
        }
        lower().transmit(kept, now);
        if (neighbours_.wants_transmit()) [[unlikely]]
            flush(now);
    }

    bool drained() const override { return !neighbours_.wants_transmit() && lower().drained(); }

    void add_counters(PortCounters& totals) const override {
        totals.drop_no_neighbour += neighbours_.dropped();
        lower().add_counters(totals);
    }

private:
    std::span<const RxPacket> sift(std::span<const RxPacket> burst, Time now) {
        std::size_t kept = 0;
        for (const RxPacket& packet : burst) {
            if (wire::is_for_neighbours(packet.frame)) {
                neighbours_.receive(packet.frame, now);
            } else {
                sifted_[kept++] = packet;
            }
        }
        if (kept == 0) lower().release();
        return std::span{sifted_}.first(kept);
    }

    void flush(Time now) {
        while (neighbours_.wants_transmit()) {
            const std::span<TxSlot> slots = lower().lend();
            if (slots.empty()) return;
            lower().transmit(neighbours_.transmit(slots), now);
        }
    }

    Neighbours neighbours_;
    std::span<TxSlot> lent_;
    std::array<RxPacket, kBurst> sifted_{};
};

// The MAC address of another host that has our address, or is probing for it too.
std::optional<MacAddress> rival_on(Port& queue, const wire::Station& self, Time now) {
    std::optional<MacAddress> rival;
    const std::span<const RxPacket> burst = queue.receive(now);
    for (const RxPacket& packet : burst) {
        const auto message = wire::parse_discovery(packet.frame);
        if (!message || message->mac == self.mac || !wire::may_be_on_vlan(packet.frame, self.vlan)) continue;
        if ((message->sender ? message->sender : message->wanted) == self.address) rival = message->mac;
    }
    if (!burst.empty()) queue.release();
    return rival;
}

}  // namespace

std::unique_ptr<Port> with_neighbours(std::unique_ptr<Port> lower, NeighbourConfig config) {
    return std::make_unique<NeighbourPort>(std::move(lower), std::move(config));
}

void require_address_free(std::span<const std::unique_ptr<Port>> queues, const wire::Station& self,
                          const Clock& clock) {
    constexpr int kProbes = 3;
    constexpr int kLooksPerProbe = 10;
    for (int look = 0; look < kProbes * kLooksPerProbe; ++look) {
        if (look % kLooksPerProbe == 0) {
            if (const std::span<TxSlot> slots = queues.front()->lend(); !slots.empty()) {
                slots.front().length = wire::write_probe(slots.front().data, self);
                queues.front()->transmit(1, clock.now());
            }
        }
        std::this_thread::sleep_for(1ms);
        for (const auto& queue : queues) {
            if (const std::optional<MacAddress> mac = rival_on(*queue, self, clock.now())) {
                throw InputError{fmt::format("address: {} is in use by the host at {}: choose another",
                                             self.address.to_string(), to_string(*mac))};
            }
        }
    }
}

}  // namespace spindrift::port
