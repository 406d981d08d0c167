#include "port/neighbour_port.hpp"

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
            burst = filter_.apply(lower(), burst, [&](const RxPacket& packet) { return !takes(packet.frame, now); });
        if (neighbours_.wants_transmit()) [[unlikely]]
            flush(now);
        return burst;
    }

    void transmit(std::span<const TxRun> runs, Time now) override {
        for_each_frame(runs, [&](TxSlot& slot, const Destination& to) { neighbours_.address(slot, to, now); });
        lower().transmit(runs, now);
        if (neighbours_.wants_transmit()) [[unlikely]]
            flush(now);
    }

    bool drained() const override { return !neighbours_.wants_transmit() && lower().drained(); }

    void add_counters(PortCounters& totals) const override {
        totals.drop_no_neighbour += neighbours_.dropped();
        lower().add_counters(totals);
    }

private:
    bool takes(Bytes frame, Time now) {
        if (!wire::is_for_neighbours(frame)) return false;
        neighbours_.receive(frame, now);
        return true;
    }

    void flush(Time now) {
        while (neighbours_.wants_transmit() && writer_.borrow(lower())) {
            neighbours_.transmit(writer_.room(), [&](const OutgoingFrame& frame) { writer_.add(frame); });
            writer_.transmit(lower(), now);
        }
    }

    Neighbours neighbours_;
    BurstWriter writer_;
    BurstFilter filter_;
};

// The MAC address of another host that has our address, or is probing for it too.
std::optional<MacAddress> rival_on(Port& queue, const wire::LinkAddress& self, Time now) {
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

void require_address_free(std::span<const std::unique_ptr<Port>> queues, const wire::LinkAddress& self,
                          const Clock& clock) {
    constexpr int kProbes = 3;
    constexpr int kLooksPerProbe = 10;
    for (int look = 0; look < kProbes * kLooksPerProbe; ++look) {
        if (look % kLooksPerProbe == 0) {
            if (const std::span<TxSlot> slots = queues.front()->lend(); !slots.empty()) {
                slots.front().length = wire::write_probe(slots.front().data, self);
                queues.front()->transmit_run({kWholeLink, slots.first(1)}, clock.now());
            }
        }
        std::this_thread::sleep_for(1ms);
        for (const auto& queue : queues) {
            if (const std::optional<MacAddress> mac = rival_on(*queue, self, clock.now())) {
                throw InputError{"address: {} is in use by the host at {}: choose another", self.address.to_string(),
                                 to_string(*mac)};
            }
        }
    }
}

}  // namespace spindrift::port
