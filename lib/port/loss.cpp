#include "port/loss.hpp"

#include <cmath>

#include "base/random.hpp"
#include "port/frames.hpp"

namespace spindrift::port {
namespace {

// The fate of each frame in turn. Drawing the distance to the next loss costs nothing for the frames between.
class Fates {
public:
    Fates(double chance, std::uint64_t seed) : log_survival_{std::log1p(-chance)}, random_{seed} { draw(); }

    // Passes over `count` frames, if none of them is lost.
    bool all_survive(std::size_t count) {
        if (survivors_ < count) return false;
        survivors_ -= count;
        return true;
    }
    bool next_survives() {
        if (all_survive(1)) return true;
        draw();
        return false;
    }

private:
    void draw() {
        constexpr double kEndless = 0x1p62;
        const double survivors = log_survival_ < 0 ? std::log1p(-random_.fraction()) / log_survival_ : kEndless;
        survivors_ = static_cast<std::uint64_t>(std::min(survivors, kEndless));
    }

    double log_survival_;
    Random random_;
    std::uint64_t survivors_ = 0;
};

// A port cannot skip a buffer that it has lent. So the fate of the next frames is drawn ahead, and a doomed one is
// built in a buffer that goes nowhere.
class LossyPort final : public PortLayer {
public:
    LossyPort(std::unique_ptr<Port> lower, const Faults& faults, std::uint32_t frame_bytes)
        : PortLayer{std::move(lower)},
          in_{faults.loss, faults.seed},
          out_{faults.loss, ~faults.seed},
          nowhere_{frame_bytes} {
        draw_fates(kBurst);
    }

    std::span<const RxPacket> receive(Time now) override {
        const std::span<const RxPacket> burst = lower().receive(now);
        if (in_.all_survive(burst.size())) return burst;
        std::size_t kept = 0;
        for (const RxPacket& packet : burst) {
            if (in_.next_survives()) packets_[kept++] = packet;
        }
        lost_ += burst.size() - kept;
        if (kept == 0) lower().release();
        return {packets_.data(), kept};
    }

    std::span<TxSlot> lend() override {
        lent_ = lower().lend();
        if (doomed_ == 0) return lent_;
        for (std::size_t i = 0, next = 0; i < lent_.size(); ++i)
            slots_[i].data = is_doomed(i) ? nowhere_.first(kBurst)[i].data : lent_[next++].data;
        return {slots_.data(), lent_.size()};
    }

    void transmit(std::size_t count, Time now) override {
        std::size_t kept = doomed_ == 0 ? count : 0;
        for (std::size_t i = kept; i < count; ++i) {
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
        doomed_ >>= count;
        if (out_.all_survive(count)) return;
        for (std::size_t slot = kBurst - count; slot < kBurst; ++slot)
            doomed_ |= out_.next_survives() ? 0 : std::uint64_t{1} << slot;
    }

    Fates in_;
    Fates out_;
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

}  // namespace spindrift::port
