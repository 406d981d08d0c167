#include "runtime/self.hpp"

#include "runtime/frames.hpp"
#include "wire/ufh.hpp"

namespace spindrift::runtime {
namespace {

class SelfPort final : public PortLayer {
public:
    SelfPort(std::unique_ptr<Port> lower, const engine::Config& config, Inboxes& inboxes, FindOwner find_owner)
        : PortLayer{std::move(lower)},
          config_{config},
          find_owner_{std::move(find_owner)},
          inboxes_{inboxes},
          own_{inboxes.of(config.endpoint)} {}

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
                wire::parse_forwarding(frame, ip) == wire::Reject::none && ip.destination() == config_.address) {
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
        const std::uint16_t owner = find_owner_(packet.frame).value_or(config_.endpoint);
        if (!(inboxes_.is_open(owner) ? inboxes_.of(owner) : own_).push(packet)) ++dropped_;
    }

    const engine::Config& config_;
    const FindOwner find_owner_;
    Inboxes& inboxes_;
    Inbox& own_;
    bool from_self_ = false;
    std::span<TxSlot> lent_;
    std::uint64_t dropped_ = 0;
};

}  // namespace

std::unique_ptr<Port> with_delivery_to_self(std::unique_ptr<Port> lower, const engine::Config& config, Inboxes& inboxes,
                                            FindOwner find_owner) {
    return std::make_unique<SelfPort>(std::move(lower), config, inboxes, std::move(find_owner));
}

}  // namespace spindrift::runtime
