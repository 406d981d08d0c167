#include "port/faults.hpp"

#include "port/frames.hpp"
#include "port/loss.hpp"
#include "wire/transit.hpp"

namespace spindrift::port {
namespace {

using namespace std::chrono_literals;

// A reordered frame waits until up to this many later ones have passed, or for this long if none come.
constexpr std::uint32_t kMostOvertakers = 8;
constexpr Duration kLongestDelay = 20us;

// One direction of the link. It takes a burst whenever it has no frame ready, and works on copies.
class FaultyWire {
public:
    FaultyWire(const Faults& faults, std::uint64_t seed, std::uint32_t frame_bytes, PortCounters& counters)
        : faults_{faults},
          random_{seed},
          frame_bytes_{frame_bytes},
          storage_(kBuffers * frame_bytes),
          counters_{counters} {
        for (std::size_t i = 0; i < kBuffers; ++i) free_.push_back(&storage_[i * frame_bytes]);
        ready_.reserve(kBuffers);
        delayed_.reserve(kBuffers);
    }

    void push(const RxPacket& packet, Time now) {
        if (packet.frame.empty() || packet.frame.size() > frame_bytes_) {
            ++counters_.drop_oversize;
        } else if (!strikes(faults_.loss, counters_.link_lost)) {
            if (strikes(faults_.duplicate, counters_.link_duplicated)) carry(packet, now);
            carry(packet, now);
        }
    }

    std::span<const RxPacket> ready(Time now) {
        end_delays(now);
        return {ready_.data(), std::min(ready_.size(), kBurst)};
    }

    void pop(std::size_t count) {
        for (const RxPacket& packet : std::span{ready_}.first(count))
            free_.push_back(const_cast<std::byte*>(packet.frame.data()));
        ready_.erase(ready_.begin(), ready_.begin() + static_cast<std::ptrdiff_t>(count));
    }

    void set_faults(const Faults& faults) { faults_ = faults; }
    bool has_ready() const { return !ready_.empty(); }
    bool empty() const { return free_.size() == kBuffers; }

private:
    static constexpr std::size_t kBuffers = 2 * kBurst + kMostOvertakers + 1;

    struct Delayed {
        Bytes frame;
        std::uint64_t until_carried;
        Time until;
    };

    bool strikes(double chance, std::uint64_t& counter) {
        const bool struck = random_.chance(chance);
        counter += struck ? 1 : 0;
        return struck;
    }

    void carry(const RxPacket& packet, Time now) {
        const MutableBytes copy{free_.back(), packet.frame.size()};
        free_.pop_back();
        std::ranges::copy(packet.frame, copy.begin());
        if (wire::IpView ip{}; random_.chance(faults_.mark) && wire::parse_forwarding(copy, ip) == wire::Reject::none) {
            counters_.link_marked += wire::mark_congested(copy.data(), ip) ? 1 : 0;
        }
        if (strikes(faults_.corrupt, counters_.link_corrupted)) {
            const std::uint32_t bit = random_.below(static_cast<std::uint32_t>(copy.size() * 8));
            copy[bit / 8] ^= std::byte{1} << bit % 8;
        }
        ++carried_;
        if (strikes(faults_.reorder, counters_.link_reordered)) {
            delayed_.push_back({copy, carried_ + 1 + random_.below(kMostOvertakers), now + kLongestDelay});
        } else {
            ready_.push_back({copy, packet.arrived});
        }
        end_delays(now);
    }

    void end_delays(Time now) {
        std::erase_if(delayed_, [&](const Delayed& delayed) {
            const bool over = carried_ >= delayed.until_carried || now >= delayed.until;
            if (over) ready_.push_back({delayed.frame, std::min(now, delayed.until)});
            return over;
        });
    }

    Faults faults_;
    Random random_;
    std::uint32_t frame_bytes_;
    std::uint64_t carried_ = 0;
    std::vector<std::byte> storage_;
    std::vector<std::byte*> free_;
    std::vector<RxPacket> ready_;
    std::vector<Delayed> delayed_;
    PortCounters& counters_;
};

class FaultyPort final : public PortLayer {
public:
    FaultyPort(std::unique_ptr<Port> lower, const Faults& faults, std::uint32_t frame_bytes)
        : PortLayer{std::move(lower)},
          in_{faults, faults.seed, frame_bytes, counters_},
          out_{faults, ~faults.seed, frame_bytes, counters_},
          scratch_{frame_bytes} {}

    std::span<const RxPacket> receive(Time now) override {
        flush(now);
        if (!in_.has_ready()) {
            const auto burst = lower().receive(now);
            for (const RxPacket& packet : burst) in_.push(packet, now);
            if (!burst.empty()) lower().release();
        }
        const auto burst = in_.ready(now);
        received_ = burst.size();
        return burst;
    }

    void release() override { in_.pop(std::exchange(received_, 0)); }

    std::span<TxSlot> lend() override { return scratch_.first(out_.has_ready() ? 0 : kBurst); }

    void transmit(std::size_t count, Time now) override {
        for (const TxSlot& slot : scratch_.first(count)) out_.push({frame_in(slot), now}, now);
        flush(now);
    }

    bool drained() const override { return out_.empty() && lower().drained(); }

    void add_counters(PortCounters& totals) const override {
        lower().add_counters(totals);
        for (const PortCounterInfo& counter : kPortCounters) totals.*counter.field += counters_.*counter.field;
    }

    void set_faults(const Faults& faults) override {
        in_.set_faults(faults);
        out_.set_faults(faults);
    }

private:
    void flush(Time now) {
        for (auto frames = out_.ready(now); !frames.empty(); frames = out_.ready(now)) {
            const std::span<TxSlot> slots = lower().lend();
            if (slots.empty()) return;
            const std::size_t count = std::min(frames.size(), slots.size());
            for (std::size_t i = 0; i < count; ++i) fill(slots[i], frames[i].frame);
            lower().transmit(count, now);
            out_.pop(count);
        }
    }

    PortCounters counters_;
    FaultyWire in_;
    FaultyWire out_;
    ScratchSlots scratch_;
    std::size_t received_ = 0;
};

}  // namespace

std::unique_ptr<Port> with_faults(std::unique_ptr<Port> lower, const Faults& faults, std::uint32_t frame_bytes) {
    if (!faults.adjustable && faults.duplicate + faults.reorder + faults.corrupt + faults.mark == 0)
        return with_loss(std::move(lower), faults, frame_bytes);
    return std::make_unique<FaultyPort>(std::move(lower), faults, frame_bytes);
}

}  // namespace spindrift::port
