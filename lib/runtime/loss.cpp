#include "runtime/loss.hpp"

#include "base/random.hpp"
#include "runtime/frames.hpp"

namespace spindrift::runtime {
namespace {

// A port cannot skip a buffer that it has lent. So the fate of the next frames is drawn ahead, and a doomed one is
// built in a buffer that goes nowhere.
class LossyPort final : public PortLayer {
public:
    LossyPort(std::unique_ptr<Port> lower, const Faults& faults, std::uint32_t frame_bytes)
        : PortLayer{std::move(lower)},
          chance_{faults.loss},
          in_{faults.seed},
          out_{~faults.seed},
          nowhere_{frame_bytes} {
        draw_fates(kBurst);
    }

    std::span<const RxPacket> receive(Time now) override {
        const std::span<const RxPacket> burst = lower().receive(now);
        std::size_t kept = 0;
        for (const RxPacket& packet : burst) {
            if (!in_.chance(chance_)) packets_[kept++] = packet;
        }
        lost_ += burst.size() - kept;
        if (kept == 0 && !burst.empty()) lower().release();
        return {packets_.data(), kept};
    }

    std::span<TxSlot> lend() override {
        lent_ = lower().lend();
        for (std::size_t i = 0, next = 0; i < lent_.size(); ++i)
            slots_[i].data = is_doomed(i) ? nowhere_.first(kBurst)[i].data : lent_[next++].data;
        return {slots_.data(), lent_.size()};
    }

    void transmit(std::size_t count, Time now) override {
        std::size_t kept = 0;
        for (std::size_t i = 0; i < count; ++i) {
            if (!is_doomed(i)) lent_[kept++] = slots_[i];
        }
        lower().transmit(kept, now);
        lost_ += count - kept;
        draw_fates(count);
    }

    void add_counters(PortCounters& totals) const override {
        lower().add_counters(totals);
        totals.link_lost += lost_;
    }

private:
    bool is_doomed(std::size_t slot) const { return (doomed_ >> slot & 1) != 0; }
    void draw_fates(std::size_t count) {
        for (; count > 0; --count)
            doomed_ = doomed_ >> 1 | (out_.chance(chance_) ? std::uint64_t{1} << (kBurst - 1) : 0);
    }

    double chance_;
    Random in_;
    Random out_;
    std::uint64_t doomed_ = 0;  // a bit for each of the next kBurst frames
    std::uint64_t lost_ = 0;
    std::span<TxSlot> lent_;
    std::array<TxSlot, kBurst> slots_{};
    std::array<RxPacket, kBurst> packets_{};
    ScratchSlots nowhere_;
};

}  // namespace

std::unique_ptr<Port> with_loss(std::unique_ptr<Port> lower, const Faults& faults, std::uint32_t frame_bytes) {
    return std::make_unique<LossyPort>(std::move(lower), faults, frame_bytes);
}

}  // namespace spindrift::runtime
