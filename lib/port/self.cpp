#include "port/self.hpp"

#include "port/frames.hpp"
#include "wire/ufh.hpp"

namespace spindrift::port {
namespace {

class SelfPort final : public PortLayer {
public:
    SelfPort(std::unique_ptr<Port> lower, const IpAddress& address, std::uint16_t endpoint, HandoffRings& rings,
             FindOwner find_owner)
        : PortLayer{std::move(lower)},
          address_{address},
          endpoint_{endpoint},
          find_owner_{std::move(find_owner)},
          rings_{rings},
          own_{rings.of(endpoint)} {}

    // The two sources take turns at going first.
    std::span<const RxPacket> receive(Time now) override {
        for (int tried = 0; tried < 2; ++tried) {
            from_self_ = !from_self_;
            if (const auto burst = from_self_ ? own_.receive() : lower().receive(now); !burst.empty()) return burst;
        }
        return {};
    }

    void release() override { from_self_ ? own_.release() : lower().release(); }

    std::span<TxSlot> lend() override { return lent_ = lower().lend(); }

    void transmit(std::size_t count, Time now) override {
        std::size_t outward = 0;
        for (const TxSlot& slot : lent_.first(count)) {
            const Bytes frame = frame_in(slot);
            if (wire::IpView ip{};
                wire::parse_forwarding(frame, ip) == wire::Reject::none && ip.destination() == address_) {
                deliver({frame, now});
            } else if (TxSlot& next = lent_[outward++]; &next != &slot) {
                fill(next, frame);
            }
        }
        lower().transmit(outward, now);
    }

    void add_counters(PortCounters& totals) const override {
        lower().add_counters(totals);
        totals.drop_stray += dropped_;
    }

private:
    void deliver(const RxPacket& packet) {
        const std::uint16_t owner = find_owner_(packet.frame).value_or(endpoint_);
        if (!(rings_.is_open(owner) ? rings_.of(owner) : own_).push(packet)) ++dropped_;
    }

    const IpAddress address_;
    const std::uint16_t endpoint_;
    const FindOwner find_owner_;
    HandoffRings& rings_;
    HandoffRing& own_;
    bool from_self_ = false;
    std::span<TxSlot> lent_;
    std::uint64_t dropped_ = 0;
};

}  // namespace

std::unique_ptr<Port> with_delivery_to_self(std::unique_ptr<Port> lower, const IpAddress& address,
                                            std::uint16_t endpoint, HandoffRings& rings, FindOwner find_owner) {
    return std::make_unique<SelfPort>(std::move(lower), address, endpoint, rings, std::move(find_owner));
}

}  // namespace spindrift::port
